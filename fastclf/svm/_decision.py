"""Decision values and labels from support vectors, in layouts packed on first use."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.simd import LANES, aligned_empty
from fastclf._compute.threads import map_rows, thread_count
from fastclf._data import Csr, Dense, Rows
from fastclf._data.checks import as_csr
from fastclf._data.rows import as_rows, contiguous
from fastclf._linear.dual import project_rows, squared_norms
from fastclf._typing import Sparse
from fastclf.svm._dense import ALL_ROWS, DenseGram, Form, single_sum, typical_row
from fastclf.svm._function import RESCALE, KernelSpec
from fastclf.svm._kernels import blocks, votes
from fastclf.svm._kernels.functions import BLOCK_SOURCES, KernelSums
from fastclf.svm._kernels.panels import Points
from fastclf.svm._series import LEAST_CHUNK_NS, Series
from fastclf.svm._sparse import BLOCK_CELLS, SparseKernel, compressed, sparse_rounding

_FEW_OPERATIONS = 1_000_000  # up to here, rows are taken singly
_FEW_ROWS = 4
TOURNAMENT_CLASSES = 40  # from here on, labels come from a few of the pairs
_CHUNK_CELLS = 2**19
_MOST_COLUMNS = 2**22  # of sparse rows; more are renumbered, so that no table is as wide as they
_NO_DUAL = np.empty((0, 0))


def pair_coefficients(dual: Array, starts: Array) -> sparse.csr_array:
    """LIBSVM's layout as a sparse matrix of pairs by support vectors."""
    n_classes = len(starts) - 1
    levels, columns = np.nonzero(dual)
    own = np.searchsorted(starts, columns, "right") - 1
    other = levels + (levels >= own)
    first, second = np.minimum(own, other), np.maximum(own, other)
    pairs = first * (2 * n_classes - first - 3) // 2 + second - 1
    shape = n_classes * (n_classes - 1) // 2, dual.shape[1]
    return sparse.csr_array((dual[levels, columns], (pairs, columns)), shape)


def linear_weights(coefficients: sparse.csr_array, vectors: Array) -> Array:
    """Each pair's weight vector. Coefficients that sum to zero cancel any offset exactly."""
    centre, sums = typical_row(vectors), coefficients.sum(axis=1)
    sums[np.abs(sums) <= 1e-9 * abs(coefficients).sum(axis=1)] = 0
    return coefficients @ (vectors - centre) + sums[:, None] * centre


def _as_terms(coefficients: sparse.csr_array) -> KernelSums:
    entries = coefficients.tocoo()
    order = np.argsort(entries.col // BLOCK_SOURCES, kind="stable")
    outputs = entries.row[order].astype(np.int64)
    turns, places = np.divmod(entries.col[order].astype(np.int64), BLOCK_SOURCES)
    runs = np.flatnonzero(np.diff(turns * coefficients.shape[0] + outputs, prepend=-1))
    n_blocks = -(-coefficients.shape[1] // BLOCK_SOURCES)
    block_starts = np.searchsorted(turns[runs], np.arange(n_blocks + 1))
    run_starts = np.append(runs, len(order))
    return KernelSums(block_starts, run_starts, outputs[runs], places, entries.data[order])


class _FoldedSeries(NamedTuple):
    """The support vectors folded into a series, and the terms of any that it cannot cover."""

    series: Series
    weights: Array
    sources: Array
    terms: KernelSums


class Decider:
    """Pair values without intercepts, as (pairs, rows) arrays. Safe to share between threads."""

    n_columns: int | None = None  # the width that compiled code takes for granted

    def __init__(self, dual: Array, starts: Array) -> None:
        self.dual, self.starts, self.n_classes = dual, starts, len(starts) - 1
        self.n_pairs = self.n_classes * (self.n_classes - 1) // 2
        self.no_bounds, self._tallies = np.zeros(self.n_pairs), (self.n_classes, LANES)

    @functools.cached_property
    def coefficients(self) -> sparse.csr_array:
        return pair_coefficients(self.dual, self.starts)

    def quick_values(self, X: Rows) -> Array | None:
        """The values of a small and finite X, without any set-up."""
        return None

    def factors(self, X: Rows) -> tuple[Array, Array]:
        """The rows' kernel values and `dual`; or the rows themselves and the weight vectors."""
        raise NotImplementedError

    def values(self, X: Rows) -> Array:
        return self._sum_pairs(self.factors(X)[0])

    def screen(self, X: Rows) -> tuple[Array, Array]:
        """Cheaper values, and a bound on each pair's error."""
        return self.values(X), self.no_bounds

    def chunking(self, X: Rows, n_threads: int) -> tuple[float, int]:
        """The rough cost of a row, and the most rows whose values may be held at once."""
        row_ns = self.dual.shape[1] * (2 + len(self.dual) / 4) + 4 * self.n_pairs
        return row_ns, 4 * BLOCK_CELLS // (self.dual.shape[1] + self.n_pairs) + 1

    def each_chunk(self, X: Rows, task: Callable[[Rows, slice], None], n_jobs: int | None) -> None:
        def run(start: int, stop: int) -> None:
            task(X.take(slice(start, stop)), slice(start, stop))

        row_ns, most = self.chunking(X, thread_count(n_jobs))
        least = int(LEAST_CHUNK_NS / row_ns)
        map_rows(run, X.shape[0], row_ns, n_jobs, multiple=64, least=least, most=most)

    def _bounds(self, rounding: Array) -> Array | None:
        """Each pair's error, from each support vector's; None if a screen would settle little."""
        # The constant covers coefficients and values that underflow in float32.
        if self.n_pairs == 1:
            bounds = (np.abs(self.dual) * rounding).sum(1) + 1e-30
        else:
            bounds = abs(self.coefficients) @ rounding + 1e-30
        return bounds if bounds.max() < 0.5 else None

    def _sum_pairs(self, block: Array) -> Array:
        out = np.empty((self.n_pairs, len(block)))
        votes.sum_pairs(block, self.dual, self.starts, out)
        return out

    def _vote(self, values: Array, intercepts: Array, bounds: Array, labels: Array) -> int:
        return votes.vote(values, intercepts, bounds, np.empty(self._tallies, np.int64), labels)

    def elect(self, values: Array, intercepts: Array, labels: Array) -> Array:
        if self._vote(values, intercepts, self.no_bounds, labels):
            raise_overflow()
        return labels

    def tournament(self, X: Rows, intercepts: Array, n_jobs: int | None) -> Array:
        labels, length = np.empty(X.shape[0], np.int64), self.dual.shape[1] + X.row_cells

        def elect(start: int, stop: int) -> None:
            factors = self.factors(X.take(slice(start, stop)))
            if not votes.hold_tournament(*factors, self.starts, intercepts, labels[start:stop]):
                raise_overflow()

        row_ns = length * (3 + X.row_cells / 20) + 100 * self.n_classes
        most = max(int(BLOCK_CELLS // length), BLOCK_SOURCES)
        map_rows(elect, len(labels), row_ns, n_jobs, least=BLOCK_SOURCES, most=most)
        return labels

    def labels(self, X: Rows, intercepts: Array, n_jobs: int | None) -> Array:
        """Screen all rows, and evaluate in full those whose label the bounds leave open."""
        labels, doubts = np.empty(X.shape[0], np.int64), []

        def screen(part: Rows, span: slice) -> None:
            values, bounds = self.screen(part)
            if self._vote(values, intercepts, bounds, labels[span]):
                doubts.append(span.start + np.flatnonzero(labels[span] == votes.UNDECIDED))

        self.each_chunk(X, screen, n_jobs)
        if doubts:
            rows = np.sort(np.concatenate(doubts))
            settled = np.empty(len(rows), np.int64)

            def settle(part: Rows, span: slice) -> None:
                self.elect(self.values(part), intercepts, settled[span])

            self.each_chunk(X.take(rows), settle, n_jobs)
            labels[rows] = settled
        return labels


def raise_overflow() -> None:
    raise ValueError(f"The decision function overflows on X; {RESCALE}.")


class PrecomputedDecider(Decider):
    def __init__(self, dual: Array, starts: Array, support: Array) -> None:
        super().__init__(dual, starts)
        self.support = support

    def factors(self, X: Rows) -> tuple[Array, Array]:
        rows, block = np.arange(X.shape[0]), np.empty((X.shape[0], len(self.support)))
        blocks.copy_rows(X.to_array(), rows, self.support, rows, block)
        return block, self.dual


class SparseDecider(Decider):
    def __init__(self, dual: Array, starts: Array, kernel: KernelSpec, vectors: Csr) -> None:
        super().__init__(dual, starts)
        self.kernel, self.vectors, self.columns = kernel, vectors, None
        if vectors.n_columns > _MOST_COLUMNS:
            self.columns = np.unique(vectors.indices)
            self.vectors = vectors.with_columns(self.columns)

    @functools.cached_property
    def _weights(self) -> Dense | SparseKernel | None:
        """Under a linear kernel, the weight vectors stand in for the support vectors."""
        if self.kernel.name != "linear":
            return None
        weights = Csr.of(
            (self.coefficients @ self.vectors.to_matrix()).sorted_indices()
        ).densified()
        return weights if isinstance(weights, Dense) else SparseKernel(self.kernel, weights)

    @functools.cached_property
    def _exact(self) -> SparseKernel:
        return SparseKernel(self.kernel, self.vectors)

    @functools.cached_property
    def _rough(self) -> tuple[SparseKernel, Array] | None:
        rounding = sparse_rounding(self.kernel, self.vectors, squared_norms(self.vectors))
        if rounding is None or (bounds := self._bounds(rounding)) is None:
            return None
        return SparseKernel(self.kernel, self.vectors, np.float32), bounds

    def chunking(self, X: Rows, n_threads: int) -> tuple[float, int]:
        if self._weights is None:
            return super().chunking(X, n_threads)
        return self.n_pairs * (4 + X.row_cells), 4 * BLOCK_CELLS // (self.n_pairs + 8) + 1

    def _read(self, X: Rows) -> tuple[Csr, Array | None]:
        """In the vectors' columns; and if that drops any, the squared norms that count them."""
        X = X if isinstance(X, Csr) else Csr.of(sparse.csr_array(X.values))
        return (
            (X, None) if self.columns is None else (X.with_columns(self.columns), squared_norms(X))
        )

    def factors(self, X: Rows) -> tuple[Array, Array]:
        return self._exact.block(*self._read(X)), self.dual

    def values(self, X: Rows) -> Array:
        if (weights := self._weights) is None:
            return super().values(X)
        if isinstance(weights, SparseKernel):
            return weights.block(*self._read(X))[:, : self.n_pairs].T.copy()
        X, rows = self._read(X)[0], np.arange(X.shape[0])
        return np.array([project_rows(X, rows, vector) for vector in weights.values])

    def screen(self, X: Rows) -> tuple[Array, Array]:
        if self._rough is None:
            return super().screen(X)
        return self._sum_pairs(self._rough[0].block(*self._read(X))), self._rough[1]


class DenseDecider(Decider):
    def __init__(self, dual: Array, starts: Array, kernel: KernelSpec, vectors: Array) -> None:
        super().__init__(dual, starts)
        self.kernel, self.function, self.row_dual = kernel, kernel.compiled(), dual
        if kernel.name == "linear":  # the weight vectors stand in for the support vectors
            vectors = linear_weights(self.coefficients, vectors)
            self.row_dual = _NO_DUAL
        self.vectors, self.all_vectors = vectors, np.arange(len(vectors))
        self.origin = np.zeros(vectors.shape[1])
        operations = (len(vectors) + 32) * (vectors.shape[1] + len(self.row_dual) + 16)
        self._n_threads = 1
        self.few_rows = max(_FEW_OPERATIONS // operations, _FEW_ROWS)

    @functools.cached_property
    def _plain(self) -> Form:
        return Form(self.function, Points(self.vectors, self.origin, 1.0), np.float64)

    @functools.cached_property
    def _panels(self) -> tuple[Array, int]:
        panels = self._plain.panels(self.all_vectors)
        return panels, len(panels) * panels.shape[2]

    @functools.cached_property
    def _gram(self) -> DenseGram:
        return DenseGram(self.kernel, self.vectors, 1)

    @functools.cached_property
    def _terms(self) -> KernelSums:
        is_linear = self.kernel.name == "linear"
        if self.n_pairs == 1 and not is_linear:  # SciPy's set-up would outlast a small prediction
            return single_sum(self.dual[0])
        return _as_terms(sparse.eye_array(self.n_pairs) if is_linear else self.coefficients)

    @functools.cached_property
    def _exact(self) -> tuple[Form, Array]:
        form = self._gram.exact if self.kernel.name == "rbf" else self._plain
        return form, form.sources(self.all_vectors)

    @functools.cached_property
    def _rough(self) -> tuple[Form, Array, Array] | None:
        if (form := self._gram.rough) is None:
            return None
        bounds = self._bounds(self._gram.sum_rounding(slice(None)))
        return None if bounds is None else (form, form.sources(self.all_vectors), bounds)

    @functools.cached_property
    def _summary(self) -> _FoldedSeries | None:
        gram = self._gram
        if self.kernel.name == "linear" or not len(self.vectors):
            return None
        rival_ns = len(self.vectors) * gram.direct_ns(True)
        if (chosen := gram.choose_series(self.all_vectors, self.n_pairs, rival_ns)) is None:
            return None
        (series, covered), coefficients = chosen, self.coefficients
        weights = np.empty((self.n_pairs, len(series.factors)))
        for pair, (start, stop) in enumerate(itertools.pairwise(coefficients.indptr)):
            rows, beta = coefficients.indices[start:stop], coefficients.data[start:stop]
            kept = covered[rows]
            weights[pair] = series.moments(rows[kept].astype(np.int64), beta[kept], self._n_threads)
        with np.errstate(over="ignore", invalid="ignore"):
            weights *= series.factors
        others = np.flatnonzero(~covered)
        return _FoldedSeries(
            series, weights, gram.exact.sources(others), _as_terms(coefficients[:, others])
        )

    def quick_values(self, X: Rows) -> Array | None:
        n_rows = len(X.values) if type(X) is Dense else X.shape[0]
        if n_rows > self.few_rows:
            return None
        cells = X.values if type(X) is Dense else X.to_array()
        (panels, length), out = self._panels, np.empty((self.n_pairs, n_rows))
        line = np.empty(length)
        is_finite = votes.decide_rows(
            self.function, cells, panels, self.row_dual, self.starts, line, out
        )
        return out if is_finite else None

    def chunking(self, X: Rows, n_threads: int) -> tuple[float, int]:
        self._n_threads = n_threads  # for the summary, which is made here and not in every task
        row_ns = (len(self.vectors) + 8) * self._plain.value_ns() / 2 + self.n_pairs
        if (summary := self._summary) is not None:
            row_ns = (
                summary.series.row_ns * self.n_pairs + len(summary.sources) * self._plain.value_ns()
            )
        return row_ns, max(_CHUNK_CELLS // max(self.n_pairs * 8, self.vectors.shape[1]), 64)

    def factors(self, X: Rows) -> tuple[Array, Array]:
        cells, rows = X.to_array(), np.arange(X.shape[0])
        if self.kernel.name == "linear":
            return cells.astype(np.float64, copy=False), self.vectors
        (panels, length), form = self._panels, self._plain
        block = aligned_empty((len(rows), length), np.float64)
        form._replace(points=form.points._replace(X=cells)).fill(rows, rows, panels, block, 1)
        return block, self.dual

    def _expand(self, form: Form, sources: Array, terms: KernelSums, X: Array) -> Array:
        form = Form(form.function, Points(X, *form.points[1:]), form.dtype)
        return form.expand(ALL_ROWS, sources, terms, np.empty((self.n_pairs, len(X))), 1)

    def values(self, X: Rows) -> Array:
        cells = X.to_array()
        if (summary := self._summary) is None:
            return self._expand(*self._exact, self._terms, cells)
        if len(summary.sources):
            out = self._expand(self._gram.exact, summary.sources, summary.terms, cells)
        else:
            out = np.zeros((self.n_pairs, len(cells)))
        return summary.series.add_values(cells, ALL_ROWS, summary.weights, out, 1)

    def screen(self, X: Rows) -> tuple[Array, Array]:
        if self._summary is not None or self._rough is None:
            return super().screen(X)
        form, sources, bounds = self._rough
        return self._expand(form, sources, self._terms, X.to_array()), bounds


def make_decider(
    kernel: KernelSpec, dual: Array, starts: Array, vectors: Array | Sparse, support: Array
) -> Decider:
    if kernel.name == "precomputed":
        return PrecomputedDecider(dual, starts, support.astype(np.int64))
    rows = compressed(as_rows(vectors))
    if isinstance(rows, Dense):
        return DenseDecider(dual, starts, kernel, contiguous(rows.values, np.float64))
    return SparseDecider(dual, starts, kernel, as_csr(rows.to_matrix()))
