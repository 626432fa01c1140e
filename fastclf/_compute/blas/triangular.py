"""Cholesky's factorisation and triangular systems, a panel of rows at a time.

A matrix product takes the earlier panels out of a panel, and a kernel finishes it (the
left-looking order: Golub and Van Loan, Matrix Computations, chapter 4).
"""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array, linalg, simd, tile
from fastclf._compute.blas.products import HEIGHT, add_product
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Memory, Value, as_value

_VECTORS = 4


class Cholesky(NamedTuple):
    lower: Array
    n_good: int  # the leading pivots that were positive; only with all of them is `lower` valid


def _eliminate(
    rows: Memory,
    at: Value,
    count: Value,
    depth: Value,
    factors: Memory,
    factors_at: Value,
    step: Index,
    scale: Value,
) -> None:
    """From `count` cells of a row, subtract multiples of the `depth` rows above; scale them."""
    lanes, pitch = simd.lanes(rows), rows.shape[1]
    above, done = at - depth * pitch, as_value(0)
    # No masked loads: they would wait for the stores of the row above to reach the cache.
    for vectors in (_VECTORS, 1):
        whole = count & -(vectors * lanes)
        for j in loop(done, whole, vectors * lanes):
            left = factors, [factors_at], step
            for v, total in enumerate(
                tile.multiply(*left, rows, above + j, pitch, depth, vectors)[0]
            ):
                place = at + j + v * lanes
                simd.store(rows, place, (simd.load(rows, place) - total) * scale)
        done = whole
    for j in loop(done, count):
        rest = Variable(rows[at + j])
        for k in loop(0, depth):
            rest.value -= factors[factors_at + k * step] * rows[above + k * pitch + j]
        rows[at + j] = rest.value * scale


@traced_kernel
def _factor_panel(upper: Memory, start: Value, stop: Value, corner: Memory) -> Value:
    """Factor the block on the diagonal, then solve for the rest of its rows."""
    size, height, n_good = upper.shape[0], stop - start, Variable(start)
    for i in loop(0, height):
        for j in loop(0, height):
            corner[i * height + j] = simd.select(j < i, 0.0, upper[start + i, start + j])
    linalg.cholesky(corner, height, 0.0)
    for i in loop(0, height):
        row, reciprocal = start + i, corner[i * height + i]
        with when((reciprocal > 0.0) & (n_good.value == row)):
            n_good.value = row + 1
        for j in loop(0, stop):
            upper[row, j] = simd.select(
                j > row, corner[i * height + simd.maximum(j - start, 0)], 0.0
            )
        upper[row, row] = 1.0 / reciprocal
        _eliminate(
            upper, row * size + stop, size - stop, i, upper, start * size + row, size, reciprocal
        )
    return n_good.value


@traced_kernel
def _substitute(corner: Memory, rows: Memory, count: Value) -> None:
    """Solve for the first `count` columns of `rows`, in place."""
    height = corner.shape[0]
    for i in loop(0, height):
        _eliminate(rows, i * rows.shape[1], count, i, corner, i * height, 1, 1.0 / corner[i, i])


@traced_kernel
def _solve_twice(upper: Memory, vector: Memory) -> None:
    linalg.cholesky_solve(upper, vector.size, vector, reciprocals=False)


def _check_square(matrix: Array, size: int) -> None:
    if matrix.shape != (size, size):
        raise ValueError(f"Expected a matrix of {size} x {size}, got {matrix.shape}.")


def cholesky(matrix: Array, n_threads: int = 1) -> Cholesky:
    """The L with L L' = `matrix`, of which only the lower half matters."""
    size = len(matrix)
    _check_square(matrix, size)
    upper = np.array(matrix.T, order="C")
    corner = np.zeros(linalg.cholesky_room(min(size, HEIGHT)))
    for start in range(0, size, HEIGHT):
        stop = min(start + HEIGHT, size)
        if start:
            above = upper[:start, start:]
            add_product(upper[start:stop, start:], above[:, :HEIGHT].T, above, -1, n_threads)
        if (n_good := _factor_panel(upper, start, stop, corner)) < stop:
            return Cholesky(upper.T, n_good)
    return Cholesky(upper.T, size)


def cho_solve(lower: Array, vector: Array) -> Array:
    """The x with L L' x = `vector`, in the type of L. `vector` may have any shape."""
    _check_square(lower, vector.size)
    solution = np.array(vector, lower.dtype, order="C")
    _solve_twice(np.ascontiguousarray(lower.T), solution.reshape(-1))
    return solution


def _solve_in_place(lower: Array, rows: Array, is_triangle: bool, n_threads: int) -> Array:
    _check_square(lower, len(rows))
    for start in range(0, len(rows), HEIGHT):
        stop = min(start + HEIGHT, len(rows))
        count = stop if is_triangle else rows.shape[1]
        _substitute(np.ascontiguousarray(lower[start:stop, start:stop]), rows[start:stop], count)
        if stop < len(rows):
            solved = rows[start:stop, :count]
            add_product(rows[stop:, :count], lower[stop:, start:stop], solved, -1, n_threads)
    return rows


def solve_lower(lower: Array, right: Array, n_threads: int = 1) -> Array:
    """The X with L X = `right`, a matrix, in the type of L."""
    return _solve_in_place(lower, np.array(right, lower.dtype, order="C"), False, n_threads)


def invert_lower(lower: Array, n_threads: int = 1) -> Array:
    """The inverse of a lower triangle, whose upper half is not read."""
    return _solve_in_place(lower, np.eye(len(lower), dtype=lower.dtype), True, n_threads)
