"""Values for missing cells, from the nearest rows that have them.

The method is that of Troyanskaya et al., Bioinformatics 17(6), 2001. One line of distances serves
all the gaps in a row; each gap picks its donors from it, among the rows that have its column.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf.neighbors import _metric, _tables
from fastclf.neighbors._chunks import for_chunks
from fastclf.neighbors._election import call_weights, check_weights

_MOST_DONATIONS = 2**21  # held at once by a thread


def _shrink(count: int) -> float:
    """An exact factor after which a sum of `count` finite numbers cannot overflow."""
    return 0.5 ** count.bit_length()


def _strengths(weights: Any, distances: Array, is_donor: Array) -> Array:
    """Each donor's weight, at most 1, and zero in empty places."""
    if callable(weights):
        given = call_weights(weights, np.where(is_donor, distances, np.nan))
        given = np.where(is_donor, given, 0.0)
        check_weights(given)
        largest = given.max(axis=1, keepdims=True)
        if (is_donor[:, :1] & (largest == 0)).any():
            raise ValueError(
                "The weights function gave zero to all donors of some cell; give one a weight."
            )
        return np.divide(given, largest, out=given, where=largest > 0)
    strengths = is_donor.astype(np.float64)
    if weights == "distance":
        nearest = distances[:, :1]
        np.divide(nearest, distances, out=strengths, where=is_donor & (distances > nearest))
    return strengths


class Donors:
    """Training rows, in which NaN marks the missing cells."""

    def __init__(self, X: Array) -> None:
        self._X = X
        is_present = ~np.isnan(X)
        self._has_column = _tables.as_allowed(is_present.T)
        shrink = _shrink(len(X))
        totals = np.multiply(X, shrink, dtype=np.float64).sum(axis=0, where=is_present)
        self._means = totals / np.maximum(is_present.sum(axis=0), 1) / shrink
        self._extremes = np.array([[np.fmin.reduce(X, None), np.fmax.reduce(X, None)]], X.dtype)
        self._tables = _tables.LazyTables(X)

    def _average(self, columns: Array, distances: Array, rows: Array, weights: Any) -> Array:
        is_donor = rows < len(self._X)
        strengths = _strengths(weights, distances, is_donor) * _shrink(rows.shape[1])
        gifts = np.where(is_donor, self._X[rows * is_donor, columns[:, None]], 0.0)
        totals = (strengths * gifts).sum(axis=1)
        return np.divide(totals, strengths.sum(1), out=self._means[columns], where=is_donor[:, 0])

    def fill(
        self,
        queries: Array,
        is_gap: Array,
        k: int,
        weights: Any,
        function: Callable[[Any, Any], float] | None,
        n_threads: int,
        verbose: int,
    ) -> Array:
        """The values for `queries[is_gap]`; a column's mean where no donor can be compared."""
        counts = is_gap.sum(axis=1)
        needy = np.flatnonzero(counts)
        starts = np.concatenate([[0], np.cumsum(counts[needy])])
        values, k = np.empty(starts[-1]), min(k, len(self._X))
        table: _tables.Table
        if function is not None:
            metric = _metric.Metric("callable", function=function)
            table = _tables.FunctionTable(self._X, function, allow_nan=True)
        else:
            metric = _metric.resolve("nan_euclidean", {}, queries.shape[1])
            metric = metric.suited_to(self._extremes, queries)
            table = self._tables.get(metric, n_threads)

        def fill_chunk(start: int, stop: int) -> None:
            chunk = needy[start:stop]
            lines, columns = map(np.ascontiguousarray, np.nonzero(is_gap[chunk]))
            demands = _tables.Demands(lines, columns, self._has_column)
            found = table.nearest(np.asarray(queries[chunk], np.float64), k, demands)
            distances, rows = (shortlists[:, :k] for shortlists in found)
            metric.finish(distances, queries.shape[1])
            values[starts[start] : starts[stop]] = self._average(columns, distances, rows, weights)

        cost = table.cost(k, int(counts.max()))
        most = max(min(cost.most, _MOST_DONATIONS // (k * int(counts.max()))), 1)
        if function is not None or callable(weights):
            n_threads = 1  # the user's code may not be safe on more
        for_chunks(fill_chunk, len(needy), cost._replace(most=most), n_threads, verbose)
        return values
