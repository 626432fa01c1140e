"""How boosting sees categorical columns.

A column whose categories have enough rows each is split by subsets. Any other is replaced by its
categories' scores (see `_trees.category_scores`), and is a column of numbers to the trees.
"""

from collections.abc import Sequence

import numpy as np

from fastclf._compute import Array
from fastclf._data import Dense
from fastclf._trees.categories import ScoredColumn, as_codes
from fastclf._trees.category_scores import FEW_CATEGORIES, score_categories
from fastclf.ensemble._boosting._kernels.layout import BINS
from fastclf.ensemble._boosting.binning import Part

_ROWS_PER_CATEGORY = 40  # with fewer, most of a node's categories are too rare to be ranked


def choose_scored(training: Part, n_codes: Array) -> list[int]:
    counts = {
        column: np.count_nonzero(np.bincount(as_codes(training.column(column)) + 1)[1:])
        for column in np.flatnonzero(n_codes > FEW_CATEGORIES).tolist()
    }
    most = min(max(len(training.labels) // _ROWS_PER_CATEGORY, FEW_CATEGORIES), BINS - 1)
    return [column for column, count in counts.items() if count > most]


def score_columns(
    parts: Sequence[Part],
    columns: Sequence[int],
    n_codes: Array,
    n_classes: int,
    earlier: Sequence[ScoredColumn],
) -> tuple[list[Part], list[ScoredColumn]]:
    """Write scores into the parts: for training rows, those that owe nothing to their own labels.

    The categories of an `earlier` fit keep their scores, which its trees cut.
    """
    if not columns:
        return list(parts), []
    training, counts = parts[0], np.zeros_like(n_codes)
    counts[columns] = n_codes[columns]
    parts = [p._replace(X=Dense(np.asarray(p.taken().to_array(), float)), rows=None) for p in parts]
    X = parts[0].X.to_array()
    found, scored = score_categories(X, counts, training.labels, n_classes, training.weights), []
    for at, column in enumerate(columns):
        codes, fresh = as_codes(X[:, column]), found.get(column)
        scores = fresh.by_code.copy() if fresh else np.zeros(n_codes[column] + 1)
        if earlier:
            np.copyto(scores, earlier[at].scores, where=~np.isnan(earlier[at].scores))
        for cells in (part.X.to_array()[:, column] for part in parts):
            cells[:] = scores[as_codes(cells)]
        if fresh:
            np.copyto(X[:, column], fresh.by_row, where=fresh.by_row != fresh.by_code[codes])
        scored.append(ScoredColumn(column, scores))
    return parts, scored


def number_commonest(
    parts: Sequence[Part], columns: Sequence[int], n_codes: Array
) -> dict[int, Array]:
    """Give as many categories as there are bins a position, and write those in place of the codes.

    The others count as missing. Returns the codes by position.
    """
    chosen, matrices = {}, {id(part.X): part.X.to_array() for part in parts}
    for column in columns:
        codes = as_codes(parts[0].column(column))
        totals = np.bincount(codes + 1, parts[0].weights, n_codes[column] + 1)[1:]
        commonest = np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals), BINS - 1)]
        chosen[column] = np.sort(commonest)
        positions = np.full(len(totals) + 1, np.nan)
        positions[chosen[column]] = np.arange(len(commonest))
        if len(commonest) < len(totals):
            for X in matrices.values():
                X[:, column] = positions[as_codes(X[:, column])]
    return chosen
