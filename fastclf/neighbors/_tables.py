"""Searches that tabulate the distances from a few queries to every row, and pick the smallest."""

from typing import Any

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.cpu import VECTOR_BYTES
from fastclf._compute.simd import aligned_empty, round_up
from fastclf._compute.threads import cancel_flag, chunk_size, raise_if_cancelled, run_chunks
from fastclf.neighbors._chunks import Cost
from fastclf.neighbors._kernels import measures, rows, table
from fastclf.neighbors._kernels.measures import BLOCK
from fastclf.neighbors._kernels.table import Demands
from fastclf.neighbors._metric import Metric
from fastclf.neighbors._shortlists import (
    Shortlists,
    empty_shortlists,
    in_order,
    insertion_ns,
    n_insertions,
)
from fastclf.neighbors._tree import empty_blocks

_TABLE_CELLS = 2**19


def as_allowed(marks: Array) -> Array:
    """Boolean lines in the form that `Demands` takes."""
    n_lines, n_rows = marks.shape
    allowed = np.zeros((n_lines, round_up(n_rows, BLOCK)), np.uint8)
    allowed[:, :n_rows] = marks
    return allowed


def dense_pair_ns(n_columns: int, measure: Any = None) -> float:
    return 0.3 + n_columns * (3 if isinstance(measure, measures.Minkowski) else 3 / VECTOR_BYTES)


class Table:
    """Distances that the caller has computed; subclasses compute their own."""

    pair_ns = 0.5

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows

    def measure(self, queries: Any) -> Array:
        """Reduced distances, one line for each prepared query."""
        return queries

    def nearest(self, queries: Any, k: int, demands: Demands | None = None) -> Shortlists:
        """Places that stay empty, for lack of rows, hold infinity and NO_ROW."""
        distances = self.measure(queries)
        found = empty_shortlists(len(distances if demands is None else demands.queries), k)
        table.select_smallest(distances, demands, k, *found, cancel_flag())
        return in_order(found, k)

    def cost(self, k: int, n_shortlists: int = 1) -> Cost:
        picking_ns = 0.1 * self.n_rows + n_insertions(k, self.n_rows) * insertion_ns(k)
        query_ns = self.n_rows * self.pair_ns + n_shortlists * picking_ns
        return Cost(query_ns, query_ns, 1, max(_TABLE_CELLS // self.n_rows, 1))


class GraphTable(Table):
    """A sparse matrix of precomputed distances, in which only stored entries are candidates."""

    def nearest(self, queries: Any, k: int, demands: Demands | None = None) -> Shortlists:
        counts = np.diff(queries.indptr)
        if counts.min() < k:
            raise ValueError(
                f"{k} neighbors per samples are required, but some samples have only"
                f" {counts.min()} in the precomputed graph; lower n_neighbors or store more."
            )
        order = np.lexsort((queries.data, np.repeat(np.arange(len(counts)), counts)))
        picks = order[queries.indptr[:-1, None] + np.arange(k)]
        return queries.data[picks].astype(np.float64), queries.indices[picks].astype(np.int64)

    def cost(self, k: int, n_shortlists: int = 1) -> Cost:
        return Cost(200.0 * k, 200.0 * k)


class DenseTable(Table):
    def __init__(self, X: Array, measure: Any, n_threads: int) -> None:
        super().__init__(len(X))
        self._measure = measure
        self._blocks = empty_blocks(X)
        self.pair_ns = dense_pair_ns(X.shape[1], measure)

        def fill(start: int, stop: int, _: int) -> None:
            keys = np.arange(start, stop, dtype=np.int64)
            rows.fill_blocks(X, keys, self._blocks[start // BLOCK : -(-stop // BLOCK)])

        run_chunks(fill, len(X), chunk_size(len(X), X.shape[1], BLOCK), n_threads)

    def measure(self, queries: Array, out: Array | None = None) -> Array:
        distances = np.empty((len(queries), self.n_rows)) if out is None else out
        table.measure_dense(self._measure, self._blocks, queries, distances, cancel_flag())
        raise_if_cancelled()
        return distances

    def nearest(self, queries: Array, k: int, demands: Demands | None = None) -> Shortlists:
        found = empty_shortlists(len(queries if demands is None else demands.queries), k)
        scratch = aligned_empty((len(queries), BLOCK), np.float64)
        stored = self._measure, self._blocks, self.n_rows
        table.search_dense(*stored, queries, demands, k, *found, scratch, cancel_flag())
        return in_order(found, k)

    def cost(self, k: int, n_shortlists: int = 1) -> Cost:
        # Enough queries to pay for reading a block from memory, and few enough to stay cached.
        cost = super().cost(k, n_shortlists)
        return cost._replace(multiple=8 * table.GROUP, most=max(cost.most, 128))


class _CarefulNanTable(DenseTable):
    """Gives finished nan_euclidean distances, by a measure that skips NaN but does not count it."""

    def __init__(self, X: Array, measure: Any, n_threads: int) -> None:
        super().__init__(X, measure, n_threads)
        self._is_present = (~np.isnan(X)).astype(np.float64)

    def measure(self, queries: Array, out: Array | None = None) -> Array:
        distances = super().measure(queries, out)
        shared = ~np.isnan(queries) @ self._is_present.T
        with np.errstate(all="ignore"):  # no shared column gives 0 times infinity: NaN
            distances *= np.sqrt(queries.shape[1] / shared)
        return distances

    nearest = Table.nearest
    cost = Table.cost


def dense_table(X: Array, metric: Metric, n_threads: int) -> DenseTable:
    """The table whose lines `metric.finish` turns into distances."""
    is_careful = metric.name == "nan_euclidean" and isinstance(metric.measure, measures.Minkowski)
    return (_CarefulNanTable if is_careful else DenseTable)(X, metric.measure, n_threads)


class LazyTables:
    """The dense tables of some rows, each built when first needed."""

    def __init__(self, X: Array) -> None:
        self._X = X
        self._built: dict[type, DenseTable] = {}

    def get(self, metric: Metric, n_threads: int = 1) -> DenseTable:
        kind = type(metric.measure)
        if kind not in self._built:
            self._built[kind] = dense_table(self._X, metric, n_threads)
        return self._built[kind]


def _arrays(X: Any) -> table.Compressed:
    return table.Compressed(
        X.indptr.astype(np.int64), X.indices.astype(np.int32, copy=False), X.data
    )


class SparseTable(Table):
    """Gives finished distances, from queries that need no preparing."""

    def __init__(self, X: Any, metric: Metric) -> None:
        if metric.name not in ("euclidean", "sqeuclidean", "manhattan", "cosine") or (
            metric.column_scales is not None
        ):
            raise ValueError(
                "Sparse X needs the metric euclidean, sqeuclidean, manhattan or cosine, without"
                " weights; for others, pass X.toarray()."
            )
        super().__init__(X.shape[0])
        self._name, self._power = metric.name, 1 if metric.name == "manhattan" else 2
        X, self._sizes = self._prepare(X)
        self._rows, self._columns = _arrays(X), _arrays(X.tocsc())
        self.pair_ns = 3 + X.nnz / self.n_rows / 4

    def _prepare(self, X: Any) -> tuple[Any, Array]:
        """X in float64, and each row's sum of powers."""
        X = sparse.csr_array(X, dtype=np.float64, copy=True)
        X.eliminate_zeros()
        n_rows = X.shape[0]
        owners = np.repeat(np.arange(n_rows), np.diff(X.indptr))
        if self._name != "cosine":
            with np.errstate(over="ignore"):
                powers = np.abs(X.data) ** self._power
            return X, np.bincount(owners, powers, n_rows).astype(np.float64)
        largest = np.zeros(n_rows)
        np.maximum.at(largest, owners, np.abs(X.data))
        X.data /= largest[owners]
        X.data /= np.sqrt(np.bincount(owners, X.data**2, n_rows))[owners]
        return X, np.ones(n_rows)  # a row of zeros is then at a right angle to every other

    def measure(self, queries: Any) -> Array:
        queries, sizes = self._prepare(queries)
        distances = np.empty((len(sizes), self.n_rows))
        stored = self._rows, self._columns, self._sizes
        table.measure_sparse(
            *stored, _arrays(queries), sizes, self._power, distances, cancel_flag()
        )
        raise_if_cancelled()
        if self._name == "cosine":
            distances /= np.sqrt(2)
        if self._name in ("cosine", "sqeuclidean"):
            with np.errstate(over="ignore"):
                np.square(distances, out=distances)
        return distances

    def cost(self, k: int, n_shortlists: int = 1) -> Cost:
        cost = super().cost(k, n_shortlists)
        # Slicing sparse queries is slow, so chunks should not be short.
        return cost._replace(worst_ns=100 * cost.worst_ns, multiple=min(max(cost.most, 1), 64))


def each_row(X: Any) -> list[Any]:
    """Rows for the user's function, which may write to them."""
    return [X[[row]] for row in range(X.shape[0])] if sparse.issparse(X) else list(X.copy())


class FunctionTable(Table):
    """Calls the user's function for each pair. Run it on one thread: it may not be safe on more."""

    pair_ns = 2000.0

    def __init__(self, X: Any, function: Any, allow_nan: bool = False) -> None:
        super().__init__(X.shape[0])
        self._rows, self._function, self._allow_nan = each_row(X), function, allow_nan

    def measure(self, queries: Any) -> Array:
        distances = np.empty((queries.shape[0], self.n_rows))
        for line, query in zip(distances, each_row(queries), strict=True):
            for index, row in enumerate(self._rows):
                raise_if_cancelled()
                line[index] = self._function(query, row)
        if not self._allow_nan and np.isnan(distances).any():
            raise ValueError("The metric function returned NaN; it must return a distance.")
        return distances
