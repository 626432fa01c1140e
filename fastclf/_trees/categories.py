"""What the splits of stored trees say about categories, and how to renumber those.

A split on a column of few categories lists their codes. A column of many has a score for each
(see `category_scores`), and its splits cut the rows' scores as they cut numbers.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._trees._kernels.scores import write_scores
from fastclf._trees.topology import Topology, starts_of


def as_codes(cells: Array) -> Array:
    """-1 where missing."""
    return np.fmax(cells, -1).astype(np.intp)


class ScoredColumn(NamedTuple):
    column: int
    scores: Array  # by code, and last for missing and unseen values

    def recoded(self, new_codes: Array, n_codes: int, filler: float) -> "ScoredColumn":
        """`new_codes` is by old code, with -1 to drop one. Added categories score `filler`."""
        scores = np.full(n_codes + 1, filler)
        kept = np.flatnonzero(new_codes[: len(self.scores) - 1] >= 0)
        scores[new_codes[kept]], scores[-1] = self.scores[kept], self.scores[-1]
        return self._replace(scores=scores)


class ScoreTable:
    """Turns a matrix with codes into the features that trees cut, with scores at `targets`."""

    def __init__(self, scored: Sequence[ScoredColumn], targets: Sequence[int]) -> None:
        columns = np.array([each.column for each in scored])
        scores = [np.roll(each.scores, 1) for each in scored]
        starts = starts_of(np.array([*map(len, scores)]))
        self._tables = columns, np.array(targets), starts, np.concatenate(scores)
        self._width = max(targets) + 1

    def __call__(self, X: Array) -> Array:
        """Writes to X itself, if that has room."""
        has_room = X.shape[1] >= self._width and X.dtype == np.float64
        out = X if has_room else np.empty((len(X), max(X.shape[1], self._width)))
        write_scores(X, *self._tables, out)
        return out


def listed_columns(trees: Topology) -> Array:
    """The column that each of `listed` is a category of."""
    return np.repeat(trees.split_features[: len(trees.n_listed)], trees.n_listed)


def needed_codes(
    trees: Topology, scored: Sequence[ScoredColumn], targets: Sequence[int]
) -> dict[int, Array]:
    """By column, the categories that some split sends another way than missing values."""
    owners, features = listed_columns(trees), trees.split_features
    columns = np.flatnonzero(np.bincount(owners)).tolist()
    needed = {column: trees.listed[owners == column] for column in columns}
    for feature, (column, scores) in zip(targets, scored, strict=True):
        intervals = np.unique(trees.threshold[features == feature]).searchsorted(scores)
        codes = np.flatnonzero(intervals[:-1] != intervals[-1])
        needed[column] = np.union1d(codes, needed.get(column, codes))
    return needed


def relisted(trees: Topology, new_codes: Mapping[int, Array]) -> Array:
    """`listed` in other codes, given by old code for each categorical column in turn."""
    starts = starts_of(np.array([len(codes) for codes in new_codes.values()]))
    firsts = starts[np.searchsorted(list(new_codes), listed_columns(trees))]
    return np.concatenate(list(new_codes.values()), dtype=np.int32)[firsts + trees.listed]
