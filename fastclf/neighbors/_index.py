"""Training rows made ready for search, by whichever route suits them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.threads import raise_if_cancelled
from fastclf.neighbors import _tables
from fastclf.neighbors._chunks import for_chunks
from fastclf.neighbors._kernels import measures
from fastclf.neighbors._kernels.rows import largest_magnitude
from fastclf.neighbors._metric import HUGE, Metric
from fastclf.neighbors._screen import ScreenSearch, screening_cost
from fastclf.neighbors._shortlists import Shortlists, sorting_is_quicker
from fastclf.neighbors._tree import TreeSearch

Route = TreeSearch | ScreenSearch | _tables.Table
# Receives the positions of some queries (a slice or an array), their distances and their rows.
Consumer = Callable[[Any, Array, Array], object]

_ALWAYS_TREE_COLUMNS = 4
_NEVER_TREE_COLUMNS = 64
_FEW_ROWS = 512


def dense_rows(X: Any) -> Array:
    return np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64, order="C")


class Index:
    """Every route finds the same rows at the same distances; the lower row wins a tie.

    X must be finite, and stay unchanged. Searching changes nothing that another search reads.
    """

    def __init__(
        self, X: Any, metric: Metric, algorithm: str, leaf_size: int, usual_k: int, n_threads: int
    ) -> None:
        self.n_rows, self._n_columns = X.shape
        self._is_measured = metric.measure is not None and isinstance(X, np.ndarray)
        self._tables: dict[Any, _tables.DenseTable] = {}
        self.route: Route
        if self._is_measured:
            self._X = metric.prepare(X, are_queries=False)
            metric = metric.suited_to(self._X)
            is_wide = self._X.shape[1] > measures.MOST_NARROW_COLUMNS
            if is_wide and isinstance(metric.measure, measures.Euclidean):
                metric = metric._replace(measure=measures.WideEuclidean())
            self.route = self._choose(metric.measure, algorithm, leaf_size, usual_k, n_threads)
        elif metric.name == "precomputed":
            self.route = _tables.Table(self.n_rows)
        elif metric.function is not None:
            self.route = _tables.FunctionTable(X, metric.function)
        else:
            self.route = _tables.SparseTable(X, metric)
        self.metric = metric

    def _choose(
        self, measure: Any, algorithm: str, leaf_size: int, k: int, n_threads: int
    ) -> Route:
        n_rows, n_columns = self._X.shape
        can_screen = isinstance(measure, measures.Euclidean | measures.WideEuclidean)
        if algorithm != "brute" and (algorithm != "auto" or n_columns <= _NEVER_TREE_COLUMNS):
            tree = TreeSearch(self._X, measure, leaf_size, n_threads)
            if algorithm != "auto" or n_columns <= _ALWAYS_TREE_COLUMNS or n_rows <= _FEW_ROWS:
                return tree
            k = min(k, 100)
            tree.probe(self._X, k)
            if not can_screen:  # the table would do a tree's arithmetic, but on every block
                return tree if tree.visited_share < 0.4 else self._table(measure, n_threads)
            if tree.cost(k).usual_ns < screening_cost(n_rows, n_columns, k).usual_ns:
                return tree
        return ScreenSearch(self._X, n_threads) if can_screen else self._table(measure, n_threads)

    def _table(self, measure: Any, n_threads: int) -> _tables.DenseTable:
        kind = type(measure)
        if kind not in self._tables:
            self._tables[kind] = _tables.DenseTable(self._X, measure, n_threads)
        return self._tables[kind]

    def _nearest(self, route: Route, metric: Metric, queries: Array, k: int) -> Shortlists:
        """Finished distances for prepared queries."""
        if metric.may_overflow and largest_magnitude(queries) > HUGE:
            is_huge = np.abs(queries).max(axis=1) > HUGE
            distances, rows = self._nearest(route, metric, queries * ~is_huge[:, None], k)
            careful = metric.careful()
            for query in np.flatnonzero(is_huge):
                table, one = self._table(careful.measure, 1), slice(query, query + 1)
                distances[one], rows[one] = self._nearest(table, careful, queries[one], k)
            return distances, rows
        found = route.nearest(queries, k)
        raise_if_cancelled()  # a cancelled kernel leaves its shortlists unfinished
        metric.finish(found[0], self._n_columns)
        return found

    def search(self, queries: Any, k: int, consume: Consumer, n_threads: int, verbose: int) -> None:
        """Hand `consume` the k nearest rows of each chunk of finite queries, on any thread."""
        route, metric, order = self.route, self.metric, None
        is_dense = isinstance(queries, np.ndarray)
        if self._is_measured and sorting_is_quicker(k, self.n_rows):
            route = self._table(metric.measure, n_threads)
        elif isinstance(route, TreeSearch) and is_dense:
            order = route.visiting_order(queries, n_threads)
        elif metric.name == "precomputed" and sparse.issparse(queries):
            route = _tables.GraphTable(self.n_rows)
        elif metric.function is not None:
            n_threads = 1

        def search_chunk(start: int, stop: int) -> None:
            where = slice(start, stop) if order is None else order[start:stop]
            chunk = queries[where] if order is None else queries.take(where, axis=0)
            if self._is_measured:
                chunk = metric.prepare(dense_rows(chunk), are_queries=True)
                consume(where, *self._nearest(route, metric, chunk, k))
            else:
                consume(where, *route.nearest(dense_rows(chunk) if is_dense else chunk, k))

        for_chunks(search_chunk, queries.shape[0], route.cost(k), n_threads, verbose)

    def nearest(self, queries: Any, k: int, n_threads: int, verbose: int) -> Shortlists:
        """Distances and rows in exactly k columns."""
        shape = queries.shape[0], k
        all_distances, all_rows = np.empty(shape), np.empty(shape, np.int64)

        def keep(where: Any, distances: Array, rows: Array) -> None:
            all_distances[where], all_rows[where] = distances[:, :k], rows[:, :k]

        self.search(queries, k, keep, n_threads, verbose)
        return all_distances, all_rows
