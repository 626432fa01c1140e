"""QR and symmetric eigendecompositions by Householder's reflections, in float64.

See Golub and Van Loan, Matrix Computations, chapters 5 and 8. Vectors lie along the rows here. A
reflection I - u u' is stored as u, over the cells that it was made to clear.
"""

import math

import numpy as np
from scipy.linalg import LinAlgError, eigh_tridiagonal

from fastclf._compute import Array
from fastclf._compute.jit import helper, kernel
from fastclf._compute.linalg import axpy, dot
from fastclf._compute.threads import map_rows, raise_if_cancelled

_PANEL = 32  # reflections that stay in the cache while all rows pass them
_CALL_CELLS = 50_000_000  # between checks for Ctrl-C
# So small a matrix gets the same bits on any BLAS threads (a test holds the installed one to that),
# and LAPACK spares a first fit a second's compiling.
_MOST_UNTHREADED = 24
_NEGLIGIBLE_SQUARE = 1e-305


@helper
def _dot(first: Array, first_at: int, second: Array, second_at: int, count: int) -> float:
    return dot(first, first_at, second, second_at, count)


@helper
def _axpy(out: Array, out_at: int, factor: float, source: Array, at: int, count: int) -> None:
    axpy(out, out_at, factor, source, at, count)


@helper
def _make_reflection(rows: Array, row: int, first: int) -> float:
    """Overwrite a row from `first` on with its u; return what u turns the first cell into."""
    width = rows.shape[1]
    square = _dot(rows, row * width + first, rows, row * width + first, width - first)
    head, scale = rows[row, first], 0.0
    if square > _NEGLIGIBLE_SQUARE:
        length = math.copysign(math.sqrt(square), head)
        rows[row, first] += length
        head, scale = -length, 1 / math.sqrt(square + length * head)
    for column in range(first, width):
        rows[row, column] *= scale
    return head


@helper
def _reflect(reflections: Array, index: int, first: int, rows: Array, row: int) -> None:
    width = rows.shape[1]
    at, own = row * width + first, index * width + first
    along = _dot(reflections, own, rows, at, width - first)
    _axpy(rows, at, -along, reflections, own, width - first)


@kernel
def _reflect_rows(reflections: Array, order: Array, shift: int, rows: Array) -> None:
    """Reflection i starts in column i + `shift`."""
    for row in range(len(rows)):
        for index in order:
            _reflect(reflections, index, index + shift, rows, row)


@kernel
def _triangulate(rows: Array, start: int, stop: int, diagonal: Array) -> None:
    for row in range(start, stop):
        for index in range(start, row):
            _reflect(rows, index, index, rows, row)
        diagonal[row] = _make_reflection(rows, row, row)


@kernel
def _tridiagonalise(upper: Array, start: int, stop: int, beside: Array, update: Array) -> None:
    """Reflect both sides of a symmetric matrix, which is subtracting u w' + w u'; w is `update`."""
    size = len(upper)
    for k in range(start, stop):
        beside[k] = _make_reflection(upper, k, k + 1)
        for i in range(k + 1, size):
            update[i] = 0.0
        for i in range(k + 1, size):
            update[i] += _dot(upper, i * size + i, upper, k * size + i, size - i)
            _axpy(update, i + 1, upper[k, i], upper, i * size + i + 1, size - i - 1)
        along = _dot(update, k + 1, upper, k * size + k + 1, size - k - 1)
        _axpy(update, k + 1, -along / 2, upper, k * size + k + 1, size - k - 1)
        for i in range(k + 1, size):
            _axpy(upper, i * size + i, -upper[k, i], update, i, size - i)
            _axpy(upper, i * size + i, -update[i], upper, k * size + i, size - i)


def _apply(reflections: Array, order: Array, shift: int, rows: Array, n_threads: int) -> None:
    def reflect_chunk(start: int, stop: int) -> None:
        for first in range(0, len(order), _PANEL):
            _reflect_rows(reflections, order[first : first + _PANEL], shift, rows[start:stop])

    map_rows(reflect_chunk, len(rows), 0.2 * len(order) * rows.shape[1], n_threads)


def _factor_columns(matrix: Array, n_threads: int) -> tuple[Array, Array]:
    """The reflections that make a matrix triangular, and that triangle."""
    rows, rank = np.array(matrix.T, np.float64, order="C"), min(matrix.shape)
    diagonal = np.empty(rank)
    for start in range(0, rank, _PANEL):
        stop = min(start + _PANEL, rank)
        _triangulate(rows, start, stop, diagonal)
        _apply(rows, np.arange(start, stop), 0, rows[stop:], n_threads)
    triangle = np.triu(rows[:, :rank].T)
    np.fill_diagonal(triangle, diagonal)
    return rows, triangle


def qr_triangle(matrix: Array, n_threads: int = 1) -> Array:
    """The R of `qr` alone."""
    return _factor_columns(matrix, n_threads)[1]


def qr(matrix: Array, n_threads: int = 1) -> tuple[Array, Array]:
    """Orthonormal columns Q, no more than `matrix` has, and a triangle R with Q R = `matrix`."""
    reflections, triangle = _factor_columns(matrix, n_threads)
    basis = np.eye(len(triangle), len(matrix))
    _apply(reflections, np.arange(len(basis) - 1, -1, -1), 0, basis, n_threads)
    return basis.T, triangle


def eigh(matrix: Array, n_threads: int = 1) -> tuple[Array, Array]:
    """Rising eigenvalues, and eigenvectors as columns, of a matrix given by its lower half."""
    size = len(matrix)
    if matrix.shape != (size, size):
        raise ValueError(f"Expected a square matrix, got {matrix.shape}.")
    if size <= _MOST_UNTHREADED:
        return np.linalg.eigh(np.asarray(matrix, np.float64))
    upper = np.ascontiguousarray(np.triu(matrix.T), np.float64)
    scale = np.abs(upper).max() or 1.0
    upper /= scale
    beside, update, step = np.empty(size - 1), np.empty(size), _CALL_CELLS // size**2 + 1
    for start in range(0, size - 1, step):
        _tridiagonalise(upper, start, min(start + step, size - 1), beside, update)
        raise_if_cancelled()
    # Neither of these two LAPACK routines sums through BLAS. The faster one gives up, rarely.
    try:
        values, vectors = eigh_tridiagonal(upper.diagonal(), beside, lapack_driver="stemr")
    except LinAlgError:
        values, vectors = eigh_tridiagonal(upper.diagonal(), beside, lapack_driver="stev")
    rows = np.ascontiguousarray(vectors.T)
    _apply(upper, np.arange(size - 2, -1, -1), 1, rows, n_threads)
    return values * scale, rows.T
