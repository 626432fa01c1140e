"""Access to the kernel matrix of dense, sparse or precomputed input, which is never stored."""

import functools
import math
from typing import TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty, round_up
from fastclf._compute.threads import map_rows
from fastclf._data import Csr, Dense, Rows
from fastclf._data.inverted import PANEL
from fastclf._linear.dual import combine_rows, project_rows, squared_norms
from fastclf.svm._dense import DenseGram
from fastclf.svm._function import KernelRows, KernelSpec
from fastclf.svm._kernels import blocks
from fastclf.svm._series import Series
from fastclf.svm._sparse import BLOCK_CELLS, SparseKernel, compressed, sparse_rounding

_PRECISIONS = np.float64, np.float32  # by whether they are rough
_NO_PANELS = [np.empty((0, 0, PANEL), dtype) for dtype in _PRECISIONS]


class _BlockGram:
    """A kernel matrix that comes in batches of rows."""

    rough: Array | None = None  # each row's error in float32, if that may be used
    prefers_blocks = False
    value_cost = 3.0  # in SMO steps per row of the kernel

    def among(self, rows: Array, rough: bool = False, sources: Array | None = None) -> KernelRows:
        raise NotImplementedError

    def origin_values(self, rows: Array) -> Array:
        return np.zeros(len(rows))

    def times(
        self, targets: Array, sources: Array, beta: Array, rough: bool, n_threads: int
    ) -> tuple[Array, float]:
        out = np.zeros(len(targets))
        if not len(sources) or not len(targets):
            return out, 0.0
        against, length = self.among(sources, rough, targets), round_up(len(sources), PANEL)
        most, padded = min(BLOCK_CELLS // length + 1, len(out)), np.zeros(length)
        padded[: len(beta)] = beta

        def multiply(start: int, stop: int, block: Array) -> None:
            slots = np.arange(stop - start)
            against.fill(start + slots, slots, block, 1)
            out[start:stop] = project_rows(Dense(block), slots, padded)

        scratch = functools.partial(aligned_empty, (most, length), against.panels.dtype)
        map_rows(multiply, len(out), 2 * length, n_threads, least=most, most=most, scratch=scratch)
        return out, float((against.rounding * np.abs(beta)).sum())


class PrecomputedGram(_BlockGram):
    def __init__(self, kernel: KernelSpec, matrix: Array) -> None:
        self.kernel, self.matrix = kernel, matrix

    def among(self, rows: Array, rough: bool = False, sources: Array | None = None) -> KernelRows:
        sources = rows if sources is None else sources

        def fill(wanted: Array, slots: Array, cache: Array, n_threads: int) -> None:
            blocks.copy_rows(self.matrix, sources[wanted], rows, slots, cache)

        return KernelRows(None, _NO_PANELS[False], self.matrix[rows, rows], 0.0, fill)


class SparseGram(_BlockGram):
    def __init__(self, kernel: KernelSpec, rows: Csr, n_threads: int) -> None:
        self.kernel, self.rows, self.squares = kernel, rows, squared_norms(rows, n_threads)
        self.rough = sparse_rounding(kernel, rows, self.squares)

    def among(self, rows: Array, rough: bool = False, sources: Array | None = None) -> KernelRows:
        own = self.rows.take(rows)
        against = SparseKernel(self.kernel, own, _PRECISIONS[rough])
        fill = against.filler(own if sources is None else self.rows.take(sources))
        rounding = self.rough[rows] if rough and self.rough is not None else 0.0
        diagonal = self.kernel.diagonal(self.squares[rows])
        return KernelRows(None, _NO_PANELS[rough], diagonal, rounding, fill)

    def times(
        self, targets: Array, sources: Array, beta: Array, rough: bool, n_threads: int
    ) -> tuple[Array, float]:
        if self.kernel.name != "linear":
            return super().times(targets, sources, beta, rough, n_threads)
        weights = combine_rows(self.rows, sources, beta, n_threads)
        return project_rows(self.rows, targets, weights, n_threads), 0.0

    @functools.cached_property
    def power_series(self) -> Series:
        """For Newton's method, which needs a dense copy."""
        return DenseGram(self.kernel, self.rows.to_array(), 1).power_series


Gram: TypeAlias = DenseGram | SparseGram | PrecomputedGram


def make_gram(kernel: KernelSpec, X: Rows, n_pairs: int, n_threads: int) -> Gram:
    if kernel.name == "precomputed":
        return PrecomputedGram(kernel, X.to_array())
    X = compressed(X)
    if isinstance(X, Dense):
        return DenseGram(kernel, X.values, n_threads)
    if X.n_columns * n_pairs > 20 * len(X.data):  # every pair would pay for the empty columns
        X = X.with_columns(np.unique(X.indices))
    return SparseGram(kernel, X, n_threads)


def kernel_block(gram: Gram, sources: Array, rows: Array, n_threads: int) -> Array:
    """K[sources, rows]."""
    block = aligned_empty((len(sources), round_up(len(rows), PANEL)), np.float64)
    slots = np.arange(len(sources))
    gram.among(rows, False, sources).fill(slots, slots, block, n_threads)
    return block[:, : len(rows)]


def cell_variance(X: Rows, weights: Array | None, n_threads: int) -> float:
    """The variance of all cells; NaN if they differ but it is not a normal float64."""
    n_columns, n_cells = X.shape[1], math.prod(X.shape)
    values = X.values.reshape(-1) if isinstance(X, Dense) else X.data
    # A heavy row lies near the mean, so the sums about one of its cells hardly cancel.
    heaviest = 0 if weights is None else int(weights.argmax())
    shift = float(values[heaviest * n_columns]) if len(values) == n_cells else 0.0
    shares = None if weights is None else weights / weights.mean()

    @np.errstate(all="ignore")
    def measure(start: int, stop: int) -> tuple[float, float, bool]:
        rows = X.take(slice(start, stop))
        cells = rows.values.reshape(-1) if isinstance(rows, Dense) else rows.data
        counted = deviations = np.subtract(cells, shift, dtype=np.float64)
        if shares is not None:
            lengths = n_columns if isinstance(rows, Dense) else np.diff(rows.indptr)
            counted = deviations * shares[start:stop].repeat(lengths)
        squares = float(np.einsum("i,i", counted, deviations))
        return float(np.einsum("i->", counted)), squares, bool(squares or deviations.any())

    parts = map_rows(
        measure, X.shape[0], X.row_cells / 2, n_threads, most=int(2**16 / (X.row_cells + 1)) + 1
    )
    total, squares, differs = (sum(part) / n_cells for part in zip(*parts, strict=True))
    variance = squares - total * total
    return variance if 1e-300 < variance < 1e300 else math.nan if differs else 0.0
