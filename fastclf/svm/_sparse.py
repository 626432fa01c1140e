"""Kernel values between sparse rows, through an inverted index."""

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty, round_up
from fastclf._data import Csr, Rows
from fastclf._data.inverted import PANEL, as_terms, invert
from fastclf._linear.dual import squared_norms
from fastclf.svm._function import MOST_ROUNDING, Fill, KernelSpec, gaussian_rounding
from fastclf.svm._kernels import blocks
from fastclf.svm._series import map_panels

BLOCK_CELLS = 2**17
_DENSE_SPEED = 8  # how many cells of a dense row cost as much as one of a sparse row


class SparseKernel:
    """The kernel against some rows."""

    def __init__(self, kernel: KernelSpec, rows: Csr, dtype: type = np.float64) -> None:
        self.function, self.index, self.dtype = kernel.compiled(), invert(rows, dtype), dtype
        self.squares: Array = squared_norms(rows).astype(dtype, copy=False)

    def filler(self, sources: Csr, own_squares: Array | None = None) -> Fill:
        terms = as_terms(self.index, sources)
        own = squared_norms(sources) if own_squares is None else own_squares
        row_ns = len(self.squares) * (1.5 + sources.row_cells / 25) + 5 * sources.row_cells

        def fill(wanted: Array, slots: Array, cache: Array, n_threads: int) -> None:
            def fill_span(start: int, stop: int) -> None:
                queries = terms, own, wanted[start:stop], slots[start:stop]
                blocks.sparse_rows(self.function, self.index, self.squares, *queries, cache)

            map_panels(fill_span, len(wanted), row_ns, n_threads, 1)

        return fill

    def block(self, sources: Csr, own_squares: Array | None) -> Array:
        """K[sources, rows], with padding."""
        slots = np.arange(sources.shape[0])
        block = aligned_empty((len(slots), round_up(len(self.squares), PANEL)), self.dtype)
        self.filler(sources, own_squares)(slots, slots, block, 1)
        return block


def sparse_rounding(kernel: KernelSpec, rows: Csr, squares: Array) -> Array | None:
    """For each row, a bound on float32's error in its kernel values; None unless all are small."""
    if kernel.name != "rbf" or not 1e-12 < kernel.gamma < 1e12 or not squares.max(initial=0) < 1e20:
        return None
    rounding = gaussian_rounding(kernel.gamma * squares, np.diff(rows.indptr), True)
    return rounding if rounding.max(initial=0) < MOST_ROUNDING else None


def compressed(X: Rows) -> Rows:
    """Sparse rows stay so if they are mostly empty, however few: each meets all the others."""
    return X.densified() if X.shape[1] <= _DENSE_SPEED * (X.row_cells + 4) else X
