"""Decision values and labels from support vectors, in layouts packed on first use."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.threads import run_chunks, thread_count
from fastclf._estimator.features import contiguous
from fastclf.svm._gram import (
    ALL_ROWS,
    RESCALE,
    DenseGram,
    Form,
    Kernel,
    densified,
    even_chunks,
    keep_columns,
    sparse_norms,
    typical_row,
)
from fastclf.svm._kernels import votes
from fastclf.svm._kernels.functions import BLOCK_SOURCES, Terms
from fastclf.svm._kernels.panels import Points
from fastclf.svm._series import Series

_FEW_OPERATIONS = 1_000_000  # up to here, rows are taken singly
_FEW_ROWS = 4
_CHUNK_CELLS = 2**19
_NO_DUAL = np.empty((0, 0))


def pair_coefficients(dual: Array, starts: Array) -> Any:
    """LIBSVM's layout as a sparse matrix of pairs by support vectors."""
    n_classes = len(starts) - 1
    levels, columns = np.nonzero(dual)
    own = np.searchsorted(starts, columns, "right") - 1
    other = levels + (levels >= own)
    first, second = np.minimum(own, other), np.maximum(own, other)
    pairs = first * (2 * n_classes - first - 3) // 2 + second - 1
    shape = n_classes * (n_classes - 1) // 2, dual.shape[1]
    return sparse.csr_array((dual[levels, columns], (pairs, columns)), shape)


def linear_weights(coefficients: Any, vectors: Any) -> Any:
    """Each pair's weight vector. Coefficients that sum to zero cancel any offset exactly."""
    if sparse.issparse(vectors):
        return coefficients @ vectors
    centre, sums = typical_row(vectors), coefficients.sum(axis=1)
    sums[np.abs(sums) <= 1e-9 * abs(coefficients).sum(axis=1)] = 0
    return coefficients @ (vectors - centre) + sums[:, None] * centre


def _as_terms(coefficients: Any) -> Terms:
    entries = coefficients.tocoo()
    order = np.argsort(entries.col // BLOCK_SOURCES, kind="stable")
    outputs = entries.row[order].astype(np.int64)
    blocks, places = np.divmod(entries.col[order].astype(np.int64), BLOCK_SOURCES)
    runs = np.flatnonzero(np.diff(blocks * coefficients.shape[0] + outputs, prepend=-1))
    n_blocks = -(-coefficients.shape[1] // BLOCK_SOURCES)
    block_starts = np.searchsorted(blocks[runs], np.arange(n_blocks + 1))
    run_starts = np.append(runs, len(order))
    return Terms(block_starts, run_starts, outputs[runs], places, entries.data[order])


class _Summary(NamedTuple):
    """The support vectors folded into a series, and the terms of any that it cannot cover."""

    series: Series
    weights: Array
    sources: Array
    terms: Terms


class Decider:
    """Pair values without intercepts, as (pairs, rows) arrays. Safe to share between threads."""

    n_columns: int | None = None  # the width that compiled code takes for granted

    def __init__(self, dual: Array, starts: Array) -> None:
        self.dual, self.starts, self.n_classes = dual, starts, len(starts) - 1
        self.n_pairs = self.n_classes * (self.n_classes - 1) // 2
        self.no_bounds = np.zeros(self.n_pairs)

    @functools.cached_property
    def coefficients(self) -> Any:
        return pair_coefficients(self.dual, self.starts)

    def quick_values(self, X: Any) -> Array | None:
        """The values of a small and finite X, without any set-up."""
        return None

    def values(self, X: Any) -> Array:
        raise NotImplementedError

    def screen(self, X: Any) -> tuple[Array, Array]:
        """Cheaper values, and a bound on each pair's error."""
        return self.values(X), self.no_bounds

    def chunk_rows(self, n_rows: int, n_threads: int) -> int:
        return _CHUNK_CELLS // (self.dual.shape[1] + self.n_pairs) + 1

    def each_chunk(self, X: Any, task: Callable[[Any, slice], None], n_jobs: int | None) -> None:
        n_threads = thread_count(n_jobs)
        run_chunks(
            lambda start, stop, _: task(X[start:stop], slice(start, stop)),
            X.shape[0],
            self.chunk_rows(X.shape[0], n_threads),
            n_threads,
        )

    def elect(self, values: Array, intercepts: Array, labels: Array) -> Array:
        if votes.vote(values, intercepts, self.no_bounds, self.n_classes, labels):
            raise_overflow()
        return labels

    def labels(self, X: Any, intercepts: Array, n_jobs: int | None) -> Array:
        """Screen all rows, and evaluate in full those whose label the bounds leave open."""
        labels, doubts = np.empty(X.shape[0], np.int64), []

        def screen(part: Any, span: slice) -> None:
            values, bounds = self.screen(part)
            if votes.vote(values, intercepts, bounds, self.n_classes, labels[span]):
                doubts.append(span.start + np.flatnonzero(labels[span] == votes.UNDECIDED))

        self.each_chunk(X, screen, n_jobs)
        if doubts:
            rows = np.sort(np.concatenate(doubts))
            settled = np.empty(len(rows), np.int64)

            def settle(part: Any, span: slice) -> None:
                self.elect(self.values(part), intercepts, settled[span])

            self.each_chunk(X[rows], settle, n_jobs)
            labels[rows] = settled
        return labels


def raise_overflow() -> None:
    raise ValueError(f"The decision function overflows on X; {RESCALE}.")


class PrecomputedDecider(Decider):
    def __init__(self, dual: Array, starts: Array, support: Array) -> None:
        super().__init__(dual, starts)
        self.support = support

    def values(self, X: Any) -> Array:
        return np.ascontiguousarray(self.coefficients @ X.take(self.support, axis=1).T)


class SparseDecider(Decider):
    def __init__(self, dual: Array, starts: Array, kernel: Kernel, vectors: Any) -> None:
        super().__init__(dual, starts)
        self.kernel, self.columns = kernel, np.unique(vectors.indices)
        self.norms = sparse_norms(vectors)
        vectors = keep_columns(vectors, self.columns)
        if kernel.name == "linear":
            vectors = self.coefficients @ vectors
        self.transposed = vectors.T.tocsr()

    def chunk_rows(self, n_rows: int, n_threads: int) -> int:
        return _CHUNK_CELLS // (self.transposed.shape[1] + self.n_pairs) + 1

    def values(self, X: Any) -> Array:
        X = sparse.csr_array(X)
        products = (keep_columns(X, self.columns) @ self.transposed).toarray().T
        if self.kernel.name != "linear":
            block = self.kernel.from_products(products, self.norms[:, None], sparse_norms(X))
            products = self.coefficients @ block
        return np.ascontiguousarray(products)


class DenseDecider(Decider):
    def __init__(self, dual: Array, starts: Array, kernel: Kernel, vectors: Array) -> None:
        super().__init__(dual, starts)
        self.kernel, self.function, self.row_dual = kernel, kernel.compiled(), dual
        if kernel.name == "linear":  # the weight vectors stand in for the support vectors
            vectors = linear_weights(self.coefficients, vectors)
            self.row_dual = _NO_DUAL
        self.vectors, self.all_vectors = vectors, np.arange(len(vectors))
        self.n_columns, self.origin = vectors.shape[1], np.zeros(vectors.shape[1])
        operations = (len(vectors) + 32) * (vectors.shape[1] + len(self.row_dual) + 16)
        self._n_threads = 1
        self.few_rows = max(_FEW_OPERATIONS // operations, _FEW_ROWS)

    @functools.cached_property
    def _plain(self) -> Form:
        return Form(self.function, Points(self.vectors, self.origin, 1.0), np.float64)

    @functools.cached_property
    def _panels(self) -> Array:
        return self._plain.panels(self.all_vectors)

    @functools.cached_property
    def _gram(self) -> DenseGram:
        return DenseGram(self.kernel, self.vectors, 1)

    @functools.cached_property
    def _terms(self) -> Terms:
        is_linear = self.kernel.name == "linear"
        return _as_terms(sparse.eye_array(self.n_pairs) if is_linear else self.coefficients)

    @functools.cached_property
    def _exact(self) -> tuple[Form, Array]:
        form = self._gram.exact if self.kernel.name == "rbf" else self._plain
        return form, form.sources(self.all_vectors)

    @functools.cached_property
    def _rough(self) -> tuple[Form, Array, Array] | None:
        if (form := self._gram.rough) is None:
            return None
        sizes = abs(self.coefficients)
        # The constant covers coefficients and values that underflow in float32.
        bounds = sizes @ self._gram.sum_rounding(slice(None)) + 1e-30
        return (form, form.sources(self.all_vectors), bounds) if bounds.max() < 0.5 else None

    @functools.cached_property
    def _summary(self) -> _Summary | None:
        gram, coefficients = self._gram, self.coefficients
        if self.kernel.name == "linear" or not len(self.vectors):
            return None
        rival_ns = len(self.vectors) * gram.direct_ns(True)
        if (chosen := gram.choose_series(self.all_vectors, self.n_pairs, rival_ns)) is None:
            return None
        series, covered = chosen
        weights = np.empty((self.n_pairs, len(series.factors)))
        for pair, (start, stop) in enumerate(itertools.pairwise(coefficients.indptr)):
            rows, beta = coefficients.indices[start:stop], coefficients.data[start:stop]
            kept = covered[rows]
            weights[pair] = series.moments(rows[kept].astype(np.int64), beta[kept], self._n_threads)
        with np.errstate(over="ignore", invalid="ignore"):
            weights *= series.factors
        others = np.flatnonzero(~covered)
        return _Summary(
            series, weights, gram.exact.sources(others), _as_terms(coefficients[:, others])
        )

    def quick_values(self, X: Any) -> Array | None:
        if X.shape[0] > self.few_rows:
            return None
        X = X if type(X) is np.ndarray else X.toarray()
        panels, out = self._panels, np.empty((self.n_pairs, len(X)))
        line = np.empty(len(panels) * panels.shape[2])
        is_finite = votes.decide_rows(
            self.function, X, panels, self.row_dual, self.starts, line, out
        )
        return out if is_finite else None

    def chunk_rows(self, n_rows: int, n_threads: int) -> int:
        self._n_threads = n_threads  # for the summary, which is made here and not in every task
        row_ns = (len(self.vectors) + 8) * self._plain.value_ns() / 2 + self.n_pairs
        if (summary := self._summary) is not None:
            row_ns = (
                summary.series.row_ns * self.n_pairs + len(summary.sources) * self._plain.value_ns()
            )
        fitting = _CHUNK_CELLS // max(self.n_pairs * 8, self.vectors.shape[1]) // 64 * 64
        return min(even_chunks(n_rows, row_ns, 64), max(fitting, 64))

    def _expand(self, form: Form, sources: Array, terms: Terms, X: Array) -> Array:
        form = Form(form.function, Points(X, *form.points[1:]), form.dtype)
        return form.expand(ALL_ROWS, sources, terms, np.empty((self.n_pairs, len(X))), 1)

    def values(self, X: Any) -> Array:
        X = as_dense(X)
        if (summary := self._summary) is None:
            return self._expand(*self._exact, self._terms, X)
        if len(summary.sources):
            out = self._expand(self._gram.exact, summary.sources, summary.terms, X)
        else:
            out = np.zeros((self.n_pairs, len(X)))
        return summary.series.add_values(X, ALL_ROWS, summary.weights, out, 1)

    def screen(self, X: Any) -> tuple[Array, Array]:
        if self._summary is not None or self._rough is None:
            return super().screen(X)
        form, sources, bounds = self._rough
        return self._expand(form, sources, self._terms, as_dense(X)), bounds


def as_dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def make_decider(
    kernel: Kernel, dual: Array, starts: Array, vectors: Any, support: Array
) -> Decider:
    if kernel.name == "precomputed":
        return PrecomputedDecider(dual, starts, support)
    vectors = densified(vectors)
    if sparse.issparse(vectors):
        return SparseDecider(dual, starts, kernel, sparse.csr_array(vectors))
    return DenseDecider(dual, starts, kernel, contiguous(vectors, np.float64))
