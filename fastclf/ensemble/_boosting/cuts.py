"""Where to cut a column into bins. A value equal to a cut lies below it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf.ensemble._boosting._kernels.layout import BINS

_LEAST_CUTS = 16
_DEPTH = BINS.bit_length() - 1
# For each node of a complete binary tree, numbered from 1 level by level: its rank among them.
_RANKS = np.concatenate(
    [(2 * np.arange(2**level) + 1 << _DEPTH - level - 1) - 1 for level in range(_DEPTH)]
)


class ColumnCuts(NamedTuple):
    cuts: Array  # ascending
    common_bin: int  # that of the median row, which is the likeliest to hold most rows
    has_missing: bool


def _between(low: Array, high: Array) -> Array:
    with np.errstate(invalid="ignore"):
        middle = low / 2 + high / 2
    return np.where((low <= middle) & (middle < high), middle, low)


def _quantiles(values: Array, weights: Array | None, n_bins: int) -> Array:
    """The inverse of the distribution function, and the middle of a stretch where that is flat."""
    totals = None if weights is None else np.cumsum(weights)
    targets = np.arange(1, n_bins) * (len(values) if totals is None else totals[-1]) / n_bins
    at = np.ceil(targets).astype(np.intp) - 1 if totals is None else totals.searchsorted(targets)
    is_flat = (at + 1 if totals is None else totals[at]) == targets
    return _between(values[at], values[np.minimum(at + is_flat, len(values) - 1)])


def _sorted_cuts(values: Array, weights: Array | None, max_bins: int) -> Array:
    rises = values[1:] != values[:-1]
    if np.count_nonzero(rises) < max_bins:
        return _between(values[:-1][rises], values[1:][rises])
    quantiles = _quantiles(values, weights, max_bins)
    cuts = np.unique(quantiles[quantiles < values[-1]])
    if len(cuts) < min(_LEAST_CUTS, (max_bins - 1) // 2):
        # A few values take nearly all the quantiles. Set the commonest apart, and cut the rest.
        commonest = quantiles[len(quantiles) // 2]
        first, stop = values.searchsorted(commonest), values.searchsorted(commonest, "right")
        edges = np.array([at for at in (first, stop) if 0 < at < len(values)], np.intp)
        others = np.r_[:first, stop : len(values)]
        n_bins = min(_LEAST_CUTS, (max_bins - 1) // 2 - 1)
        rest = _sorted_cuts(values[others], None if weights is None else weights[others], n_bins)
        cuts = np.unique(np.concatenate([cuts, _between(values[edges - 1], values[edges]), rest]))
    return cuts[: max_bins - 1]


def find_cuts(values: Array, weights: Array | None, max_bins: int) -> ColumnCuts:
    """With at most `max_bins` distinct values, each gets a bin. Otherwise bins weigh the same.

    `values` is float64, and is reordered. No weight is zero.
    """
    if weights is None:
        values.sort()
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
    count = values.searchsorted(np.inf, "right")  # NaN comes last
    present = values[:count], None if weights is None else weights[:count]
    cuts, middle = _sorted_cuts(*present, max_bins), len(values) // 2
    common_bin = int(cuts.searchsorted(values[middle])) + 1 if middle < count else 0
    return ColumnCuts(cuts, common_bin, bool(count < len(values)))


def bins_of(values: Array, cuts: Array) -> Array:
    return np.where(np.isnan(values), 0, cuts.searchsorted(values) + 1).astype(np.uint8)


def search_trees(all_cuts: Sequence[Array]) -> Array:
    """A row for each column, as `binning.find_bins` reads it."""
    trees = np.full((len(all_cuts), BINS), np.inf)
    for tree, cuts in zip(trees, all_cuts, strict=True):
        tree[: len(cuts)] = cuts
        tree[1:], tree[0] = tree[_RANKS], len(cuts).bit_length()
    return trees
