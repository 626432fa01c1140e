"""Searches that tabulate the distances from a few queries to every row, and pick the smallest."""

from collections.abc import Callable

import numpy as np

from fastclf._compute import Array
from fastclf._compute.cpu import VECTOR_BYTES
from fastclf._compute.simd import aligned_empty, round_up
from fastclf._compute.threads import cancel_flag, map_rows, raise_if_cancelled
from fastclf._data import Csr, Dense, Rows, inverted
from fastclf._typing import Sparse
from fastclf.neighbors._kernels import measures, rows, sparse, table
from fastclf.neighbors._kernels.measures import BLOCK, Measure, in_summing_order
from fastclf.neighbors._kernels.shortlist import Shortlists
from fastclf.neighbors._kernels.table import Filters
from fastclf.neighbors._metric import Metric, as_sparse, cells
from fastclf.neighbors._requests import Cost, Found, Request, insertion_ns, n_insertions
from fastclf.neighbors._tree import empty_blocks

_TABLE_CELLS = 2**19


def as_allowed(marks: Array) -> Array:
    """Boolean lines in the form that `Filters` takes."""
    return np.pad(marks, [(0, 0), (0, -marks.shape[1] % BLOCK)]).astype(np.uint8, order="C")


def dense_pair_ns(n_columns: int, measure: Measure | None = None) -> float:
    return 0.3 + n_columns * (3 if isinstance(measure, measures.Minkowski) else 3 / VECTOR_BYTES)


def _n_lists(queries: Rows, filters: Filters | None) -> int:
    return queries.shape[0] if filters is None else len(filters.queries)


class DistanceTable:
    """Distances that the caller has computed; subclasses compute their own."""

    pair_ns = 0.5

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows

    def measure(self, queries: Rows, out: Array) -> Array:
        """Reduced distances, one line for each prepared query, in `out` if they are computed."""
        return cells(queries)

    def search(
        self, queries: Rows, request: Request[Found], filters: Filters | None = None
    ) -> Found:
        lines = self.measure(queries, np.empty((queries.shape[0], self.n_rows)))
        return request.collect(
            _n_lists(queries, filters),
            lambda found: table.select_smallest(lines, filters, found, cancel_flag()),
        )

    def cost(self, k: int, n_shortlists: int = 1) -> Cost:
        picking_ns = 0.1 * self.n_rows + n_insertions(k, self.n_rows) * insertion_ns(k)
        query_ns = self.n_rows * self.pair_ns + n_shortlists * picking_ns
        return Cost(query_ns, query_ns, 1, max(_TABLE_CELLS // self.n_rows, 1))


class GraphSearch:
    """A sparse matrix of precomputed distances, in which only stored entries are candidates."""

    def __init__(self, row_cells: float) -> None:
        self._query_ns = 20 * row_cells + 20

    def search(self, queries: Rows, request: Request[Found]) -> Found:
        return request.collect(queries.shape[0], lambda found: sparse.search_graph(queries, found))

    def cost(self, k: int) -> Cost:
        return Cost(self._query_ns, self._query_ns)


class DenseTable(DistanceTable):
    def __init__(self, X: Array, measure: Measure, n_jobs: int | None) -> None:
        super().__init__(len(X))
        self._measure, self._blocks = measure, empty_blocks(X)
        self.pair_ns = dense_pair_ns(X.shape[1], measure)

        def fill(start: int, stop: int) -> None:
            blocks = self._blocks[start // BLOCK : -(-stop // BLOCK)]
            keys = np.arange(stop - start, dtype=np.int64)
            rows.fill_blocks(in_summing_order(X[start:stop], measure), keys, blocks)

        map_rows(fill, len(X), X.shape[1], n_jobs, multiple=BLOCK)

    def measure(self, queries: Rows, out: Array) -> Array:
        ordered = in_summing_order(cells(queries), self._measure)
        table.measure_dense(self._measure, self._blocks, ordered, out, cancel_flag())
        raise_if_cancelled()
        return out

    def search(
        self, queries: Rows, request: Request[Found], filters: Filters | None = None
    ) -> Found:
        ordered = in_summing_order(cells(queries), self._measure)
        allocate = aligned_empty if len(ordered) > 1 else np.empty  # one row cannot repay it
        lines = allocate((len(ordered), BLOCK), np.float64)
        given = self._measure, self._blocks, self.n_rows, ordered, filters
        return request.collect(
            _n_lists(queries, filters),
            lambda found: table.search_dense(*given, found, lines, cancel_flag()),
        )

    def cost(self, k: int, n_shortlists: int = 1) -> Cost:
        # Enough queries to pay for reading a block from memory, and few enough to stay cached.
        cost = super().cost(k, n_shortlists)
        return cost._replace(multiple=8 * table.GROUP, most=max(cost.most, 128))


class _CarefulNanTable(DenseTable):
    """Gives finished nan_euclidean distances, by a measure that skips NaN but does not count it."""

    def __init__(self, X: Array, measure: Measure, n_jobs: int | None) -> None:
        super().__init__(X, measure, n_jobs)
        self._is_present = (~np.isnan(X)).astype(np.float64)

    def measure(self, queries: Rows, out: Array) -> Array:
        distances = super().measure(queries, out)
        shared = ~np.isnan(cells(queries)) @ self._is_present.T
        with np.errstate(all="ignore"):  # no shared column gives 0 times infinity: NaN
            distances *= np.sqrt(queries.shape[1] / shared)
        return distances

    search = DistanceTable.search
    cost = DistanceTable.cost


class SparseTable(DistanceTable):
    def __init__(self, X: Csr, metric: Metric) -> None:
        super().__init__(X.shape[0])
        self._metric, self._X, self._index = metric, self._sized(X, metric), inverted.invert(X)
        # A query is taken to be like the rows: it has a column as often as they do.
        postings = np.square(np.diff(self._index.starts) / self.n_rows).sum()
        self.pair_ns = 0.5 + 2 * postings + 0.03 * self._index.panels.shape[1]
        self._merging_ns = 5 + 20 * X.row_cells

    @staticmethod
    def _sized(X: Csr, metric: Metric) -> sparse.SizedRows:
        # Under the cosine, a row of zeros is at a right angle to every other.
        rows = sparse.SizedRows(X.data, X.indices, X.indptr, np.ones(round_up(X.shape[0], BLOCK)))
        if metric.name != "cosine":
            sparse.fill_sizes(rows, metric.name != "manhattan")
        return rows

    def _filler(self, queries: Csr) -> Callable[[Shortlists | Array], None]:
        terms, sized = inverted.as_terms(self._index, queries), self._sized(queries, self._metric)
        lines = aligned_empty((sparse.GROUP, sparse.STRIPE), np.float64)
        given = self._metric.measure, self._index, self._X, terms, sized
        return lambda found: sparse.search(*given, found, lines, cancel_flag())

    def measure(self, queries: Rows, out: Array) -> Array:
        self._filler(as_sparse(queries))(out)
        raise_if_cancelled()
        return out

    def search(
        self, queries: Rows, request: Request[Found], filters: Filters | None = None
    ) -> Found:
        return request.collect(queries.shape[0], self._filler(as_sparse(queries)))

    def cost(self, k: int, n_shortlists: int = 1) -> Cost:
        usual_ns = super().cost(k, n_shortlists).usual_ns
        return Cost(usual_ns, self.n_rows * self._merging_ns, 8 * sparse.GROUP, 512)


def table_of(X: Rows, metric: Metric, n_jobs: int | None) -> DistanceTable:
    """For prepared rows, the table whose lines `metric.finish` turns into distances."""
    if isinstance(X, Csr):
        return SparseTable(X, metric)
    is_careful = metric.name == "nan_euclidean" and isinstance(metric.measure, measures.Minkowski)
    return (_CarefulNanTable if is_careful else DenseTable)(X.values, metric.measure, n_jobs)


class LazyTables:
    """The tables of some rows, each built when first needed."""

    def __init__(self, X: Rows) -> None:
        self._X = X
        self._built: dict[type, DistanceTable] = {}

    def get(self, metric: Metric, n_jobs: int | None = 1) -> DistanceTable:
        kind = type(metric.measure)
        if kind not in self._built:
            self._built[kind] = table_of(self._X, metric, n_jobs)
        return self._built[kind]


def each_row(X: Rows) -> list[Array | Sparse]:
    """Rows for the user's function, which may write to them."""
    if isinstance(X, Dense):
        return list(X.values.copy())
    matrix = X.to_matrix()
    return [matrix[[row]] for row in range(X.shape[0])]


class FunctionTable(DistanceTable):
    """Calls the user's function for each pair. Run it on one thread: it may not be safe on more."""

    pair_ns = 2000.0

    def __init__(self, X: Rows, function: Callable[..., float], allow_nan: bool = False) -> None:
        super().__init__(X.shape[0])
        self._rows, self._function, self._allow_nan = each_row(X), function, allow_nan

    def measure(self, queries: Rows, out: Array) -> Array:
        for line, query in zip(out, each_row(queries), strict=True):
            for index, row in enumerate(self._rows):
                raise_if_cancelled()
                line[index] = self._function(query, row)
        if not self._allow_nan and np.isnan(out).any():
            raise ValueError("The metric function returned NaN; it must return a distance.")
        return out
