"""Training rows made ready for search, by whichever route suits them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf.neighbors import _tables
from fastclf.neighbors._chunks import for_chunks
from fastclf.neighbors._kernels import measures
from fastclf.neighbors._kernels.rows import largest_magnitude
from fastclf.neighbors._metric import HUGE, Metric
from fastclf.neighbors._screen import ScreenSearch, screening_cost
from fastclf.neighbors._shortlists import Shortlists
from fastclf.neighbors._tree import TreeSearch

Route = TreeSearch | ScreenSearch | _tables.Table
# Receives the positions of some queries (a slice or an array), their distances and their rows.
Consumer = Callable[[Any, Array, Array], object]

_ALWAYS_TREE_COLUMNS = 4
_NEVER_TREE_COLUMNS = 64
_FEW_ROWS = 512
_BRIEF_CELLS = 2**17  # queries times training cells: less work than planning a search
_CHUNK_CELLS = 2**21  # in a chunk's dense queries, and in its shortlists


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
        self.route: Route
        if self._is_measured:
            self._X = metric.prepare(X, are_queries=False)
            self._table = _tables.LazyTables(self._X).get
            metric = metric.suited_to(self._X)
            is_wide = self._X.shape[1] > measures.MOST_NARROW_COLUMNS
            if is_wide and isinstance(metric.measure, measures.Euclidean):
                metric = metric._replace(measure=measures.WideEuclidean())
            self.route = self._choose(metric, algorithm, leaf_size, usual_k, n_threads)
        elif metric.name == "precomputed":
            self.route = _tables.Table(self.n_rows)
        elif metric.function is not None:
            self.route = _tables.FunctionTable(X, metric.function)
        else:
            self.route = _tables.SparseTable(X, metric)
        self.metric = metric
        self._few_queries = _BRIEF_CELLS // (X.shape[0] * X.shape[1]) * self._is_measured

    def _choose(
        self, metric: Metric, algorithm: str, leaf_size: int, k: int, n_threads: int
    ) -> Route:
        (n_rows, n_columns), measure = self._X.shape, metric.measure
        can_screen = isinstance(measure, measures.Euclidean | measures.WideEuclidean)
        if algorithm != "brute" and (algorithm != "auto" or n_columns <= _NEVER_TREE_COLUMNS):
            tree = TreeSearch(self._X, measure, leaf_size, n_threads)
            if algorithm != "auto" or n_columns <= _ALWAYS_TREE_COLUMNS or n_rows <= _FEW_ROWS:
                return tree
            k = min(k, 100)
            tree.probe(self._X, k)
            if not can_screen:  # the table would do a tree's arithmetic, but on every block
                return tree if tree.visited_share < 0.4 else self._table(metric, n_threads)
            if tree.cost(k).usual_ns < screening_cost(n_rows, n_columns, k).usual_ns:
                return tree
        if can_screen:
            return ScreenSearch(self._X, functools.partial(self._table, metric), n_threads)
        return self._table(metric, n_threads)

    def _nearest(
        self, route: Route, metric: Metric, queries: Array, k: int, finished: bool = True
    ) -> Shortlists:
        """For prepared queries."""
        if metric.may_overflow and largest_magnitude(queries) > HUGE:
            is_huge = np.abs(queries).max(axis=1) > HUGE
            distances, rows = self._nearest(route, metric, queries * ~is_huge[:, None], k)
            careful = metric.careful()
            for query in np.flatnonzero(is_huge):
                table, one = self._table(careful), slice(query, query + 1)
                distances[one], rows[one] = self._nearest(table, careful, queries[one], k)
            return distances, rows
        found = route.nearest(queries, k)
        if finished:
            metric.finish(found[0], self._n_columns)
        return found

    def search(
        self,
        queries: Any,
        k: int,
        consume: Consumer,
        n_threads: int,
        verbose: int,
        finished: bool = True,
    ) -> None:
        """Hand `consume` the k nearest rows of each chunk of finite queries, on any thread.

        Unless `finished`, it may get any numbers in place of their distances.
        """
        route, metric, order = self.route, self.metric, None
        is_dense = isinstance(queries, np.ndarray)
        if is_dense and len(queries) <= self._few_queries and k <= _FEW_ROWS and not verbose:
            route = self._table(metric) if isinstance(route, ScreenSearch) else route
            prepared = metric.prepare(dense_rows(queries), are_queries=True)
            consume(slice(None), *self._nearest(route, metric, prepared, k, finished))
            return
        if isinstance(route, TreeSearch) and is_dense and route.wants_order(len(queries)):
            order = route.visiting_order(
                lambda where: metric.prepare(dense_rows(queries[where]), are_queries=True),
                len(queries),
                n_threads,
            )
        elif metric.name == "precomputed" and sparse.issparse(queries):
            route = _tables.GraphTable(self.n_rows)
        elif metric.function is not None:
            n_threads = 1

        def search_chunk(start: int, stop: int) -> None:
            where = slice(start, stop) if order is None else order[start:stop]
            chunk = queries[where] if order is None else queries.take(where, axis=0)
            if self._is_measured:
                chunk = metric.prepare(dense_rows(chunk), are_queries=True)
                consume(where, *self._nearest(route, metric, chunk, k, finished))
            else:
                consume(where, *route.nearest(dense_rows(chunk) if is_dense else chunk, k))

        cost = route.cost(k)
        most = min(cost.most, _CHUNK_CELLS // max(k, self._n_columns * self._is_measured))
        for_chunks(search_chunk, queries.shape[0], cost._replace(most=most), n_threads, verbose)

    def nearest(self, queries: Any, k: int, n_threads: int, verbose: int) -> Shortlists:
        """Distances and rows in exactly k columns."""
        shape = queries.shape[0], k
        all_distances, all_rows = np.empty(shape), np.empty(shape, np.int64)

        def keep(where: Any, distances: Array, rows: Array) -> None:
            all_distances[where], all_rows[where] = distances[:, :k], rows[:, :k]

        self.search(queries, k, keep, n_threads, verbose)
        return all_distances, all_rows
