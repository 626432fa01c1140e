"""Products of matrices and vectors, blocked for the caches as by Goto and van de Geijn."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastclf._compute import Array, linalg, simd, tile
from fastclf._compute.jit import traced_kernel
from fastclf._compute.threads import raise_if_cancelled, run_tasks
from fastclf._compute.tracing import loop, when
from fastclf._compute.values import Cells, Memory, Value

HEIGHT = 96  # rows of the left factor in a block, which stays in the second cache
_DEPTH = 240  # no power of two, or a tile's rows would share their cache sets
_TASK_COLUMNS = 256
_CALL_DEPTH = 64 * _DEPTH  # between checks for Ctrl-C
_FEWEST_PACKED_PRODUCTS = 10_000
_FEWEST_SHARED_PRODUCTS = 2_000_000
Step = TypeVar("Step")


class Strided(NamedTuple, Generic[Step, Cells]):
    """A view of a matrix, whose cell (i, j) is cells[i * down + j * across]. One step is 1."""

    cells: Cells
    down: Step
    across: Step


TracedView = Strided[Value, Memory]


def _strided(matrix: Array) -> Strided[int]:
    """The matrix's own memory if its rows or its columns are contiguous, else a copy's."""
    flags, (n_rows, n_columns) = matrix.flags, matrix.shape
    if flags.aligned and flags.c_contiguous:
        return Strided(matrix.reshape(-1), n_columns, 1)
    if flags.aligned and flags.f_contiguous:
        return Strided(matrix.T.reshape(-1), 1, n_rows)
    down, across = (stride // matrix.itemsize for stride in matrix.strides)
    if not flags.aligned or min(down, across) != 1:
        return _strided(matrix.copy())
    span = (n_rows - 1) * down + (n_columns - 1) * across + 1
    return Strided(as_strided(matrix, (span,), (matrix.itemsize,)), down, across)


def _pack_left(
    left: TracedView, at: Value, height: Value, depth: Value, packed: Memory
) -> list[Value]:
    """Copy a block as it lies, to shed a stride that may thrash the cache; return its steps."""
    by_row = left.across == 1
    n_lines, length = simd.select(by_row, height, depth), simd.select(by_row, depth, height)
    step, pitch = simd.select(by_row, left.down, left.across), simd.select(by_row, _DEPTH, HEIGHT)
    for line in loop(0, n_lines):
        for i in loop(0, length, simd.lanes(packed)):
            cells = simd.load_first(left.cells, at + line * step + i, length - i)
            simd.store(packed, line * pitch + i, cells)
    return [simd.select(by_row, _DEPTH, 1), simd.select(by_row, 1, HEIGHT)]


def _pack_right(right: TracedView, at: Value, depth: Value, width: Value, packed: Memory) -> None:
    """Copy a strip of one tile's width behind the left block. Its last column fills the rest."""
    lanes = simd.lanes(packed)
    pitch, first = tile.TILE_VECTORS * lanes, HEIGHT * _DEPTH
    is_direct = (right.across == 1) & (width >= pitch)
    with when(is_direct):
        for k in loop(0, depth):
            for j in range(0, pitch, lanes):
                cells = simd.load(right.cells, at + k * right.down + j)
                simd.store(packed, first + k * pitch + j, cells)
    with when(~is_direct):
        for place in loop(0, pitch):
            column = at + simd.minimum(place, width - 1) * right.across
            for k in loop(0, depth):
                packed[first + k * pitch + place] = right.cells[column + k * right.down]


@traced_kernel
def _add_block(
    out: TracedView,
    left: TracedView,
    right: TracedView,
    factor: Value,
    bounds: tuple[Value, ...],
    lower: Value,
    packed: Memory,
) -> None:
    """`bounds` are the start and stop of the rows, of the columns and of the inner dimension."""
    top, bottom, first, last, near, far = bounds
    lanes, height = simd.lanes(packed), bottom - top
    pitch = tile.TILE_VECTORS * lanes
    for k in loop(near, far, _DEPTH):
        depth = simd.minimum(far - k, _DEPTH)
        down, across = _pack_left(left, top * left.down + k * left.across, height, depth, packed)
        for column in loop(first, last, pitch):
            width = last - column
            _pack_right(right, k * right.down + column * right.across, depth, width, packed)
            for row in loop(
                simd.select(lower & (column > top), column - top, 0), height, tile.TILE_ROWS
            ):
                starts = [simd.minimum(row + r, height - 1) * down for r in range(tile.TILE_ROWS)]
                found = tile.multiply(packed, starts, across, packed, HEIGHT * _DEPTH, pitch, depth)
                is_whole = (row + tile.TILE_ROWS <= height) & (width >= pitch)
                corner, spill = (top + row) * out.down + column, (HEIGHT + pitch) * _DEPTH
                with when(is_whole):
                    for r, vectors in enumerate(found):
                        for v, vector in enumerate(vectors):
                            at = corner + r * out.down + v * lanes
                            total = simd.fma(factor, vector, simd.load(out.cells, at))
                            simd.store(out.cells, at, total)
                with when(~is_whole):
                    for r, vectors in enumerate(found):
                        for v, vector in enumerate(vectors):
                            simd.store(packed, spill + r * pitch + v * lanes, vector)
                    for line in loop(0, simd.minimum(height - row, tile.TILE_ROWS)):
                        count = simd.minimum(width, pitch)
                        at = corner + line * out.down
                        linalg.axpy(out.cells, at, factor, packed, spill + line * pitch, count)


@traced_kernel
def _multiply_vector(matrix: TracedView, vector: Memory, out: Memory) -> None:
    with when(matrix.across == 1):
        for i in loop(0, out.size):
            out[i] = linalg.dot(matrix.cells, i * matrix.down, vector, 0, vector.size)
    with when(matrix.across != 1):
        for j in loop(0, vector.size):
            linalg.axpy(out, 0, vector[j], matrix.cells, j * matrix.across, out.size)


@traced_kernel
def _dot(first: Memory, second: Memory) -> Value:
    return linalg.dot(first, 0, second, 0, first.size)


def _check_shapes(agree: bool, *arrays: Array) -> None:
    if not agree:
        raise ValueError(f"The shapes {[array.shape for array in arrays]} make no product.")


def dot(first: Array, second: Array) -> float:
    """The sum of the products of all cells."""
    _check_shapes(first.size == second.size, first, second)
    return _dot(first.ravel(), second.ravel())


def add_product(
    out: Array,
    left: Array,
    right: Array,
    factor: float = 1.0,
    n_threads: int = 1,
    *,
    lower: bool = False,
) -> None:
    """out += factor * left @ right, in the type of `out`, whose rows must be contiguous.

    With `lower`, only the lower half is sure to be updated.
    """
    (n_rows, depth), n_columns = left.shape, right.shape[1]
    _check_shapes(len(right) == depth and out.shape == (n_rows, n_columns), out, left, right)
    if out.size * depth < _FEWEST_PACKED_PRODUCTS:
        small = matmul(left.astype(out.dtype, copy=False), right.astype(out.dtype, copy=False))
        np.add(out, factor * small, out)
        return
    if n_columns > 1 and out.strides[1] != out.itemsize:
        raise ValueError("The rows of out are not contiguous.")
    views = [_strided(matrix.astype(out.dtype, copy=False)) for matrix in (out, left, right)]
    n_across = -(-n_columns // _TASK_COLUMNS)
    n_packed = (HEIGHT + 2 * tile.TILE_VECTORS * 64 // out.itemsize) * _DEPTH
    scratch: dict[int, Array] = {}

    def add_block(index: int, worker: int) -> None:
        if worker not in scratch:
            scratch[worker] = simd.aligned_empty(n_packed, out.dtype)
        top, first = index // n_across * HEIGHT, index % n_across * _TASK_COLUMNS
        bottom = min(top + HEIGHT, n_rows)
        last = min(first + _TASK_COLUMNS, bottom if lower else n_columns, n_columns)
        for near in range(0, depth if first < last else 0, _CALL_DEPTH):
            bounds = top, bottom, first, last, near, min(near + _CALL_DEPTH, depth)
            _add_block(*views, float(factor), bounds, lower, scratch[worker])
            raise_if_cancelled()

    is_shared = out.size * depth >= _FEWEST_SHARED_PRODUCTS
    n_tasks = -(-n_rows // HEIGHT) * n_across
    run_tasks(add_block, n_tasks, n_threads if is_shared else 1, long=depth > 8 * _CALL_DEPTH)


def matmul(left: Array, right: Array, n_threads: int = 1) -> Array:
    """left @ right, of two matrices or of a matrix and a vector; float32 only if both are."""
    dtype = np.float32 if left.dtype == right.dtype == np.float32 else np.float64
    if left.ndim == right.ndim == 2:
        if left.size * right.shape[1] < _FEWEST_PACKED_PRODUCTS:
            _check_shapes(left.shape[1] == len(right), left, right)
            return np.einsum("ik,kj->ij", left, right, dtype=dtype, order="C")
        out: Array = np.zeros((len(left), right.shape[1]), dtype)
        add_product(out, left, right, 1.0, n_threads)
        return out
    matrix, vector = (left, right) if right.ndim == 1 else (right.T, left)
    _check_shapes(matrix.shape[1:] == vector.shape, left, right)
    out = np.zeros(len(matrix), dtype)
    view = _strided(matrix.astype(dtype, copy=False))
    _multiply_vector(view, np.ascontiguousarray(vector, dtype), out)
    return out


def gram(rows: Array, n_threads: int = 1) -> Array:
    """rows @ rows.T, for half the work."""
    out = np.zeros((len(rows), len(rows)), rows.dtype)
    add_product(out, rows, rows.T, 1.0, n_threads, lower=True)
    return np.where(np.tri(len(out), dtype=bool), out, out.T)
