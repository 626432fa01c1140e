"""Values for missing cells, from the nearest rows that have them.

The method is that of Troyanskaya et al., Bioinformatics 17(6), 2001. One line of distances serves
all the gaps in a row; each gap picks its donors from it, among the rows that have its column.
"""

from collections.abc import Callable

import numpy as np

from fastclf._compute import Array
from fastclf._data import Dense
from fastclf.neighbors import _metric, _tables
from fastclf.neighbors._requests import Nearest, map_queries
from fastclf.neighbors._votes import Weights, given_weights

_MOST_DONATIONS = 2**21  # held at once by a thread


def _shrink(count: int) -> float:
    """An exact factor after which a sum of `count` finite numbers cannot overflow."""
    return 0.5 ** count.bit_length()


def _strengths(weights: Weights, distances: Array, is_donor: Array) -> Array:
    """Each donor's weight, at most 1, and zero in empty places."""
    if callable(weights):
        given = given_weights(weights, np.where(is_donor, distances, np.nan), is_donor)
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
        self._largest = _metric.Scanned.of(Dense(X), 1, 0.0).largest
        self._tables = _tables.LazyTables(Dense(X))

    def _average(self, columns: Array, distances: Array, rows: Array, weights: Weights) -> Array:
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
        weights: Weights,
        function: Callable[[Array, Array], float] | None,
        n_jobs: int | None,
        verbose: int,
    ) -> Array:
        """The values for `queries[is_gap]`; a column's mean where no donor can be compared."""
        counts = is_gap.sum(axis=1)
        needy = np.flatnonzero(counts)
        starts = np.concatenate([[0], np.cumsum(counts[needy])])
        values, k = np.empty(starts[-1]), min(k, len(self._X))
        table: _tables.DistanceTable
        if function is not None:
            metric = _metric.Metric("callable", function=function)
            table = _tables.FunctionTable(Dense(self._X), function, allow_nan=True)
        else:
            metric = _metric.resolve("nan_euclidean", {}, queries.shape[1])
            largest = _metric.Scanned.of(Dense(queries), n_jobs, 0.0).largest
            metric = metric.suited_to(max(largest, self._largest))
            table = self._tables.get(metric, n_jobs)

        def fill_chunk(start: int, stop: int) -> None:
            chunk = needy[start:stop]
            lines, columns = map(np.ascontiguousarray, np.nonzero(is_gap[chunk]))
            filters = _tables.Filters(lines, columns, self._has_column)
            found = table.search(_metric.as_dense(Dense(queries[chunk])), Nearest(k), filters)
            distances, rows = found.distances[:, :k], found.rows[:, :k]
            metric.finish(distances, queries.shape[1])
            values[starts[start] : starts[stop]] = self._average(columns, distances, rows, weights)

        most_gaps = int(counts.max())
        cost = table.cost(k, most_gaps).in_chunks_of(_MOST_DONATIONS // (k * most_gaps))
        if function is not None or callable(weights):
            n_jobs = 1  # the user's code may not be safe on more
        map_queries(fill_chunk, len(needy), cost, n_jobs, verbose)
        return values
