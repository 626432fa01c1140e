"""Turn a column of many categories into one number per category, without leaking the labels.

A search over subsets of many categories fits any labels, so a useless column wins the splits
(Wright and König, PeerJ 2019). Here each category is scored once, by the class that it favours
and by how much, and trees cut the scores as they cut numbers. Three things keep that honest:

- A training row of a rare category gets the score that the other folds give to its category.
- Scores shrink by how well rows of one category agree, as in a one-way random-effects model.
- If they agree no better than chance, rare categories score alike and frequent ones keep an
  order that owes nothing to the labels, so that trees can still find their interactions.
"""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._trees._kernels.hashing import hash_rows, scrambled
from fastclf._trees.categories import as_codes

FEW_CATEGORIES = 16  # up to here, a search over subsets is hardly greedier than one over cuts
_FOLDS = 5
_FREQUENT = 100  # rows, among which one label hardly moves a score
_WORTH_ISOLATING = 16  # rows of a category whose interactions a tree could learn
_SIGNIFICANT = 3.0  # standard deviations
_LEAST_RELIABILITY = 0.1  # of a score worth telling from that of an unseen category
_TIE_BREAK = 2.0**-40


class CategoryScores(NamedTuple):
    by_code: Array  # the last one is for missing and unseen values
    by_row: Array  # what to train on


class _Records(NamedTuple):
    """The training rows of positive weight, with copies of one record merged."""

    level: Array
    label: Array
    fold: Array
    weight: Array
    unit: Array  # the weight of one observation: the record's, or 1 if its weight is a frequency


def _levels(cells: Array, weights: Array) -> tuple[Array, Array]:
    """Each row's level, counting only those with weight, and the code + 1 of each; 0 is missing."""
    codes = as_codes(cells) + 1
    is_present = np.bincount(codes, weights) > 0
    return (np.cumsum(is_present) - 1)[codes], np.flatnonzero(is_present)


def _count_distinct(words: Array) -> int:
    return int(np.count_nonzero(np.diff(np.sort(words)))) + 1


def _distinct(numbers: Array) -> tuple[Array, Array]:
    """The distinct ones and each one's position among them, with no sort if they lie close."""
    if numbers.max() > 4 * len(numbers):
        return np.unique(numbers, return_inverse=True)
    is_present = np.bincount(numbers) > 0
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[numbers]


def _hashed(cells: Array, first_column: int) -> Array:
    """Of one column, or of several from that one on."""
    matrix = cells if cells.ndim == 2 else cells.astype(np.float64)[:, None]
    hashes = np.empty(len(cells), np.uint64)
    hash_rows(np.ascontiguousarray(matrix), first_column, hashes)
    return hashes


def _records(level: Array, labels: Array, weights: Array, others: Array) -> tuple[_Records, Array]:
    """Also each row's record. `others` is a hash of each row's other cells.

    Where those cells tell the rows apart, equal rows are copies, as oversampling makes them: they
    share a fold and count as one observation. Otherwise rows are equal by chance.
    """
    keys = scrambled(others + level.astype(np.uint64))
    n_keys = _count_distinct(keys)
    if 2 * _count_distinct(others) > n_keys:
        if n_keys == len(keys):
            folds = (keys % _FOLDS).astype(np.intp)
            return _Records(level, labels, folds, weights, weights), np.arange(n_keys)
        _, first, owner = np.unique(keys + labels.astype(np.uint64), True, True)
        merged, folds = np.bincount(owner, weights), (keys[first] % _FOLDS).astype(np.intp)
        return _Records(level[first], labels[first], folds, merged, merged), owner
    is_identifier = level.max() > 0.9 * len(level) and others.min() < others.max()
    are_frequencies = not is_identifier and np.array_equal(weights, np.rint(weights))
    unit, rows = np.ones(len(level)) if are_frequencies else weights, np.arange(len(level))
    folds = (scrambled(scrambled(rows.astype(np.uint64))) % _FOLDS).astype(np.intp)
    return _Records(level, labels, folds, weights, unit), rows


class _LevelWeights:
    """Weights by level and by (level, class) pair: in all, then without each fold in turn."""

    def __init__(self, records: _Records, n_classes: int) -> None:
        level, label, fold, weight, unit = records
        # No square then overflows, and whole weights add up exactly in any order.
        scale = np.ldexp(0.5, np.frexp(unit.max())[1])
        weight, unit = weight / scale, np.maximum(unit / scale, 1e-60)
        weight = np.maximum(weight, unit)
        pairs, pair = _distinct(level * n_classes + label)
        self.owner, self.label = np.divmod(pairs, n_classes)
        self.starts = np.searchsorted(self.owner, np.arange(self.owner[-1] + 1))
        self.prior = np.bincount(label, weight, n_classes) / weight.sum()

        def tally(group: Array, factor: Array | float) -> Array:
            size = (group.max() + 1) * _FOLDS
            held = np.bincount(group * _FOLDS + fold, unit * factor, size).reshape(-1, _FOLDS).T
            visible = np.bincount(group, (weight - unit) * factor)
            return visible + np.vstack([held.sum(axis=0), (1 - np.eye(_FOLDS)) @ held])

        self.by_pair, self.by_level = tally(pair, 1.0), tally(level, 1.0)
        squares = tally(level, unit)
        self.sizes = _ratio(self.by_level**2, squares)  # Kish's effective number of rows
        self._squares, self._fourths = squares[0], np.bincount(level, weight * unit**3)
        misses = 1 - 2 * self.prior + self.prior @ self.prior
        self._own_products = np.bincount(
            self.owner, np.bincount(pair, weight * unit) * misses[self.label]
        )

    def agreement(self) -> float:
        """The correlation between the labels of two rows of a level; 0 if chance explains it."""
        own, total, prior = self.by_pair[0], self.by_level[0], self.prior
        purity = prior @ prior
        cross = own * (own - 2 * total[self.owner] * prior[self.label])
        products = np.add.reduceat(cross, self.starts) + total**2 * purity - self._own_products
        evidence = (products / self._squares).sum()
        spread = purity - 2 * (prior**3).sum() + purity**2
        variance = 2 * spread * (1 - self._fourths / self._squares**2).sum()
        if variance < 1e-12 or evidence < _SIGNIFICANT * np.sqrt(variance):
            return 0.0
        return min(evidence / ((1 - purity) * (self.sizes[0] - 1).sum()), 1.0)

    def scores(self, agreement: float) -> Array:
        """The favoured class and its shrunken excess share, as one number; 0 favours none.

        Class 0 takes (-1, 0), and class k the interval (k - 1, k).
        """
        prior = self.prior[self.label]
        excess = _ratio(self.by_pair, self.by_level[:, self.owner]) - prior
        surprise = excess / np.sqrt(prior)
        is_best = surprise == np.maximum.reduceat(surprise, self.starts, axis=1)[:, self.owner]
        best = np.maximum.reduceat(is_best * np.arange(len(prior)), self.starts, axis=1)
        reliability = _ratio(self.sizes * agreement, self.sizes * agreement + 1 - agreement)
        shift, label = np.take_along_axis(excess, best, 1) * reliability, self.label[best]
        scores = np.where(label == 0, -shift, label - 1 + shift)
        return np.where((shift > 0) & (reliability[0] >= _LEAST_RELIABILITY), scores, 0.0)


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)


def score_categories(
    X: Array, n_categories: Array, labels: Array, n_classes: int, weights: Array | None
) -> dict[int, CategoryScores]:
    """Scores for each column in which rows with weight have over `FEW_CATEGORIES` values.

    `n_categories` is 0 for numeric columns. The others hold codes, and NaN where missing.
    """
    if n_categories.max() <= FEW_CATEGORIES:
        return {}
    rows = slice(None) if weights is None else np.flatnonzero(weights)
    cells, labels = X[rows], labels[rows]
    weights = np.ones(len(labels)) if weights is None else weights[rows]
    levels = {at: _levels(cells[:, at], weights) for at in np.flatnonzero(n_categories).tolist()}
    hashed = {at: _hashed(level, at) for at, (level, _) in levels.items()}
    whole, found = _hashed(cells, 0), {}
    for at, by_level in hashed.items():  # codes, unlike levels, depend on rows without weight
        whole += by_level - _hashed(cells[:, at], at)
    for column, (level, codes) in levels.items():
        if np.count_nonzero(codes) <= FEW_CATEGORIES:
            continue
        records, owner = _records(level, labels, weights, whole - hashed[column])
        tally = _LevelWeights(records, n_classes)
        scores = tally.scores(agreement := tally.agreement())
        frequent = np.flatnonzero(tally.sizes[0] >= (_FREQUENT if agreement else _WORTH_ISOLATING))
        scores[:, frequent] = scores[0, frequent] + _TIE_BREAK * np.arange(1, len(frequent) + 1)
        by_code = np.zeros(n_categories[column] + 1)
        by_code[codes - 1] = scores[0]
        by_row = by_code[as_codes(X[:, column])]
        by_row[rows] = scores[1 + records.fold[owner], level]
        found[column] = CategoryScores(by_code, by_row)
    return found
