"""Training rows made ready for search, by whichever route suits them."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.routes import RouteChoice
from fastclf._data import Csr, Dense, Rows
from fastclf.neighbors import _tables
from fastclf.neighbors._kernels import measures
from fastclf.neighbors._metric import HUGE, Metric, Scanned, as_dense, as_sparse, cells, with_cells
from fastclf.neighbors._requests import Found, Nearest, Neighbors, Request, Result, map_queries
from fastclf.neighbors._screen import ScreenSearch, can_screen, screening_cost
from fastclf.neighbors._tree import TreeSearch, tree_cost

Search = TreeSearch | ScreenSearch | _tables.DistanceTable | _tables.GraphSearch

_BRIEF_CELLS = 2**17  # queries times training cells: less work than planning a search
_UNWATCHED_CELLS = 2**24  # training cells, over which one query cannot delay Ctrl-C
_CHUNK_CELLS = 2**21  # in a chunk's dense queries, and in its results

_ALWAYS_TREE_COLUMNS, _NEVER_TREE_COLUMNS = 4, 64
_FEW_ROWS = 512
_MOST_VISITED = 0.4  # of the blocks; the table does a tree's arithmetic, but on every block


class SearchShape(NamedTuple):
    n_rows: int
    n_columns: int
    k: int
    measure: measures.Measure
    algorithm: str


@RouteChoice
def choose_route(shape: SearchShape, visited: float) -> Literal["tree", "screen", "table"]:
    """For dense rows, of whose blocks a search of the tree visits the share `visited`."""
    n_rows, n_columns, k, measure, algorithm = shape
    is_screened = can_screen(measure, n_columns)
    if algorithm != "auto":
        takes_tree = algorithm != "brute"
    elif n_columns > _NEVER_TREE_COLUMNS:
        takes_tree = False
    elif n_columns <= _ALWAYS_TREE_COLUMNS or n_rows <= _FEW_ROWS:
        takes_tree = True
    elif is_screened:
        screening_ns = screening_cost(n_rows, n_columns, k, measure).usual_ns
        takes_tree = tree_cost(n_rows, n_columns, k, visited).usual_ns < screening_ns
    else:
        takes_tree = visited < _MOST_VISITED
    return "tree" if takes_tree else "screen" if is_screened else "table"


class Index:
    """Every route finds the same rows at the same distances; the lower row wins a tie.

    X must be finite, and stay unchanged. Searching changes nothing that another search reads.
    """

    def __init__(
        self,
        training: Scanned,
        metric: Metric,
        algorithm: str,
        leaf_size: int,
        k: int,
        n_jobs: int | None,
    ) -> None:
        X, largest = training
        (self.n_rows, self._n_columns), self.metric = X.shape, metric
        self._is_dense = isinstance(X, Dense) and metric.is_built_in
        n_cells = self.n_rows * self._n_columns
        self._few_queries = self._unplanned_queries = 0
        if self._is_dense:
            self._few_queries = _BRIEF_CELLS // n_cells
            self._unplanned_queries = max(self._few_queries, n_cells < _UNWATCHED_CELLS)
        self.route: Search = _tables.DistanceTable(self.n_rows)
        if metric.function is not None:
            self.route = _tables.FunctionTable(X, metric.function)
        if not metric.is_built_in:
            return
        X = metric.prepare(X, are_queries=False)
        largest = largest if metric.column_scales is None else Scanned.of(X, n_jobs).largest
        self.metric, self._table = metric.suited_to(largest), _tables.LazyTables(X).get
        if isinstance(X, Csr):
            self.route = self._table(self.metric)
            return
        is_wide = X.shape[1] > measures.MOST_NARROW_COLUMNS
        if is_wide and isinstance(self.metric.measure, measures.Euclidean):
            self.metric = metric._replace(measure=measures.WideEuclidean())
        shape = SearchShape(*X.shape, min(k, 100), self.metric.measure, algorithm)
        self.route = self._build(X.values, shape, leaf_size, n_jobs)

    def _build(self, X: Array, shape: SearchShape, leaf_size: int, n_jobs: int | None) -> Search:
        route = choose_route(shape, 0)
        if route == "tree":
            tree = TreeSearch(X, shape.measure, leaf_size, n_jobs)
            if choose_route(shape, 1) != "tree":  # it depends on how well the tree prunes
                route = choose_route(shape, tree.probe(X, shape.k))
            if route == "tree":
                return tree
        if route == "table":
            return self._table(self.metric, n_jobs)
        unscreened = functools.partial(self._table, self.metric)
        return ScreenSearch(X, shape.measure, shape.k, unscreened, n_jobs)

    def _prepare(self, queries: Rows) -> Rows:
        if not self.metric.is_built_in:
            return with_cells(queries, np.asarray(cells(queries), np.float64))
        queries = as_dense(queries) if self._is_dense else as_sparse(queries)
        return self.metric.prepare(queries, are_queries=True)

    def _search_chunk(
        self, route: Search, queries: Rows, largest: float, request: Request[Found], finished: bool
    ) -> Found:
        metric, queries = self.metric, self._prepare(queries)
        may_be_huge = largest > HUGE or metric.column_scales is not None
        if not (may_be_huge and metric.may_overflow and Scanned.of(queries, 1).largest > HUGE):
            return self._measure(route, metric, queries, request, finished)
        # The usual route gets clipped queries, and the huge ones are searched again, carefully.
        is_huge = (abs(queries.to_matrix()) > HUGE).sum(axis=1) > 0
        careful, huge = metric.careful(), np.flatnonzero(is_huge)
        clipped = with_cells(queries, cells(queries).clip(-HUGE, HUGE))
        found = self._measure(route, metric, clipped, request, finished)
        again = careful, queries.take(huge), request.take(huge), finished
        return request.replace(found, is_huge, self._measure(self._table(careful), *again))

    def _measure(
        self, route: Search, metric: Metric, queries: Rows, request: Request[Found], finished: bool
    ) -> Found:
        found = route.search(queries, request.under(metric, self._n_columns))
        if finished:
            metric.finish(found.distances, self._n_columns)
        return found

    def search(
        self,
        scanned: Scanned,
        request: Request[Found],
        consume: Callable[[slice | Array, Found], Result],
        n_jobs: int | None,
        verbose: int,
        finished: bool = True,
    ) -> list[Result]:
        """Hand `consume` the positions and the results of each chunk of queries, on any thread.

        Unless `finished`, it may get any numbers in place of the distances.
        """
        queries, largest = scanned
        route, metric, order, n_queries = self.route, self.metric, None, queries.shape[0]
        if n_queries <= self._unplanned_queries and request.k <= _FEW_ROWS and not verbose:
            if self._few_queries and isinstance(route, ScreenSearch):
                route = self._table(metric)
            found = self._search_chunk(route, queries, largest, request, finished)
            return [consume(slice(None), found)]
        if isinstance(route, TreeSearch) and isinstance(queries, Dense):
            order = route.visiting_order(queries, self._prepare, n_jobs)
        elif isinstance(route, ScreenSearch) and not route.pays(request.k):
            route = self._table(metric, n_jobs)
        elif metric.name == "precomputed" and isinstance(queries, Csr):
            route = _tables.GraphSearch(queries.row_cells)

        def search_chunk(start: int, stop: int) -> Result:
            where = slice(start, stop) if order is None else order[start:stop]
            chunk = queries.take(where), largest, request.take(where), finished
            return consume(where, self._search_chunk(route, *chunk))

        row_cells = self._n_columns if self._is_dense else int(queries.row_cells)
        cost = route.cost(request.k).in_chunks_of(_CHUNK_CELLS // max(request.k, row_cells))
        return map_queries(search_chunk, n_queries, cost, 1 if metric.function else n_jobs, verbose)

    def nearest(self, queries: Scanned, k: int, n_jobs: int | None, verbose: int) -> Neighbors:
        """In exactly k columns."""
        shape = queries.rows.shape[0], k
        distances, rows = np.empty(shape), np.empty(shape, np.int64)

        def keep(where: slice | Array, found: Neighbors) -> None:
            distances[where], rows[where] = found.distances[:, :k], found.rows[:, :k]

        self.search(queries, Nearest(k), keep, n_jobs, verbose)
        return Neighbors(distances, rows)
