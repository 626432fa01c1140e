"""Dense algebra on stretches of arrays, for kernels and traced code."""

import operator

from numba.core import types

from fastclf._compute import simd, tile
from fastclf._compute.simd import LANES, Count
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Index, Memory, Operand, Value

TILE_WIDTH = tile.TILE_VECTORS * LANES


@traced
def dot(first: Memory, first_at: Index, second: Memory, second_at: Index, count: Index) -> Value:
    """The dot product of `count` elements from two flat offsets, summed in float64."""

    def add(total: Value, left: Value, right: Value) -> Value:
        return simd.fma(simd.convert(left, types.float64), simd.convert(right, total), total)

    span = 4 * LANES  # independent sums hide the latency of each addition
    long = Variable(simd.splat(types.float64, 0, span))
    whole = count // span * span
    for at in loop(0, whole, span):
        cells = simd.load(first, first_at + at, span), simd.load(second, second_at + at, span)
        long.value = add(long.value, *cells)
    rest = Variable(simd.splat(types.float64, 0))
    for at in loop(whole, count, LANES):
        left = simd.load_first(first, first_at + at, count - at, LANES)
        right = simd.load_first(second, second_at + at, count - at, LANES)
        rest.value = add(rest.value, left, right)
    quarters = (range(start, start + LANES) for start in range(0, span, LANES))
    a, b, c, d = (simd.shuffle(long.value, long.value, quarter) for quarter in quarters)
    return simd.sum_lanes((a + b) + (c + d) + rest.value)


@traced
def axpy(
    out: Memory, out_at: Index, factor: Operand, source: Memory, at: Index, count: Index
) -> None:
    """out[out_at:][:count] += factor * source[at:][:count], in `out`'s type."""
    width, factor = simd.lanes(out), simd.convert(factor, out)
    whole = count // width * width
    for i in loop(0, whole, width, unroll=True):
        cells = simd.convert(simd.load(source, at + i, width), out)
        simd.store(out, out_at + i, simd.fma(factor, cells, simd.load(out, out_at + i)))
    for i in loop(whole, count):
        out[out_at + i] = simd.fma(factor, simd.convert(source[at + i], out), out[out_at + i])


@traced
def add_gramian(
    out: Memory, size: Index, top: Index, rows: Memory, stride: Index, count: Index, sign: Operand
) -> None:
    """Add sign * R'R to `TILE_ROWS` rows, from `top` on, of an upper triangle of float64.

    R is the first `count` of `rows`, which are read up to `TILE_WIDTH` past their ends.
    """
    starts = [simd.minimum(top + row, size - 1) for row in range(tile.TILE_ROWS)]
    for column in loop(top & -LANES, size, TILE_WIDTH):
        lines = tile.multiply(rows, starts, stride, rows, column, stride, count)
        for row, line in enumerate(lines):
            for v, sums in enumerate(line):
                first = column + v * LANES
                at = (top + row) * size + first
                left = simd.select(top + row < size, size - first, 0)
                total = simd.fma(sums, sign, simd.load_first(out, at, left))
                simd.store_first(out, at, total, left)


def cholesky_room(size: Count) -> Count:
    """The length of the flat array that `cholesky` needs."""
    return size * size + size + TILE_WIDTH


@traced
def cholesky(matrix: Memory, size: Index, damping: Operand) -> None:
    """Factor a semidefinite matrix as U'U in place, with reciprocals on U's diagonal.

    Only the upper triangle is read; the lower one is spoilt. Each pivot gains `damping` times its
    diagonal element, so that redundant unknowns share their effect; a row of zeros stays.
    """
    for i in loop(0, size):
        matrix[size * size + i] = matrix[i * size + i] * damping
    for top in loop(0, size, tile.TILE_ROWS):
        add_gramian(matrix, size, top, matrix, size, top, -1.0)
        bottom = simd.minimum(top + tile.TILE_ROWS, size)
        for i in loop(top, bottom):
            own, rest = i * size + i, size - i - 1
            pivot = simd.maximum(0.0, matrix[own]) + matrix[size * size + i]
            matrix[own] = inverse = simd.select(pivot <= 0.0, 0.0, 1.0 / simd.sqrt(pivot))
            for k in loop(0, rest, LANES):
                cells = simd.load_first(matrix, own + 1 + k, rest - k)
                simd.store_first(matrix, own + 1 + k, cells * inverse, rest - k)
            for j in loop(i + 1, bottom):
                axpy(matrix, j * size + j, -matrix[i * size + j], matrix, i * size + j, size - j)


@traced
def cholesky_solve(factor: Memory, size: Index, vector: Memory, reciprocals: bool = True) -> Value:
    """Replace b in `vector` by x with U'U x = b, and return b'x.

    U has `reciprocals` on its diagonal, as `cholesky` leaves it, or else the pivots themselves.
    """
    divide = operator.mul if reciprocals else operator.truediv
    for i in loop(0, size):
        vector[i] = divide(vector[i], factor[i * size + i])
        axpy(vector, i + 1, -vector[i], factor, i * size + i + 1, size - i - 1)
    product = dot(vector, 0, vector, 0, size)
    for i in loop(size - 1, -1, -1):
        known = dot(factor, i * size + i + 1, vector, i + 1, size - i - 1)
        vector[i] = divide(vector[i] - known, factor[i * size + i])
    return product
