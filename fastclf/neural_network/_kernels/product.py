"""Matrix products of any size on the shared register tile, and those with a single column.

Each sum is taken in one order however the rows are cut, so threads cannot change its bits. The
tile lays units across a vector, and the one output of a two-class network would use one lane of
it; there the lanes hold the inputs instead.
"""

from collections.abc import Callable

from fastclf._compute import simd, tile
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Operand, Value
from fastclf.neural_network._kernels.layout import Matrix
from fastclf.neural_network._kernels.ownership import Tile

GRADIENT_VECTORS = 3  # which may reach past the last input, so buffers leave room for them


def multiply(
    out: Matrix,
    left: Matrix,
    right: Matrix,
    *,
    biased: bool = False,
    prepare: Callable[[Tile], None] = lambda place: None,
    finish: Callable[[Value, Index], Value] = lambda total, at: total,
    height: int = tile.TILE_ROWS,
) -> None:
    """out = left @ right, in tiles of `height` rows; if `biased`, plus `right`'s next row.

    `prepare` runs before each tile, and `finish` on each vector of sums on its way to offset `at`.
    """
    lanes, depth = simd.lanes(out.array), right.n_rows
    n_vectors = (out.width + (lanes - 1)) // lanes
    for first in loop(0, n_vectors, tile.TILE_VECTORS):
        column = first * lanes
        for vectors in range(1, tile.TILE_VECTORS + 1):
            offsets = range(0, vectors * lanes, lanes)
            with when(simd.minimum(n_vectors - first, tile.TILE_VECTORS) == vectors):
                for top in loop(0, out.n_rows, height):
                    prepare(Tile(top, simd.minimum(top + height, out.n_rows), column, offsets.stop))
                    rows = [simd.minimum(top + row, out.n_rows - 1) for row in range(height)]
                    biases = [right.load(depth, column + offset) for offset in offsets if biased]
                    lefts = left.array, [left.at(row) for row in rows], left.column_step
                    rights = right.array, right.at(0, column), right.row_step
                    initial = [biases] * height if biased else None
                    sums = tile.multiply(*lefts, *rights, depth, vectors, initial)
                    for row, totals in zip(rows, sums, strict=True):
                        start = out.at(row, column)
                        for offset, total in zip(offsets, totals, strict=True):
                            simd.store(out.array, start + offset, finish(total, start + offset))


def add_scaled_row(out: Matrix, row: Index, factor: Operand, source: Matrix, at: Index) -> None:
    """out[row] += factor * source[at]."""
    for column in out.columns():
        out.store(row, column, simd.fma(factor, source.load(at, column), out.load(row, column)))


def unit_logits(out: Matrix, inputs: Matrix, weights: Matrix) -> None:
    """out = inputs @ weights + bias, for one unit. Its padding holds partial sums."""
    for column in inputs.columns():
        factors = Variable(simd.splat(out.array, 0))
        for lane in loop(0, simd.minimum(inputs.width - column, factors.value.lanes)):
            is_here = simd.lane_numbers(out.array) == lane
            factors.value = simd.select(is_here, weights.cell(column + lane), factors.value)
        for row in loop(0, out.n_rows):
            earlier = simd.select(column > 0, out.load(row, 0), 0)
            out.store(row, 0, simd.fma(inputs.load(row, column), factors.value, earlier))
    bias = weights.cell(inputs.width)
    for row in loop(0, out.n_rows):
        out.array[out.at(row)] = simd.sum_lanes(out.load(row, 0)) + bias


def unit_gradient(out: Matrix, inputs: Matrix, deltas: Matrix) -> None:
    """out = inputs @ deltas, for one unit and transposed `inputs`."""
    lanes = simd.lanes(out.array)
    for first in loop(0, out.n_rows, GRADIENT_VECTORS * lanes):
        left = deltas.array, [deltas.start], deltas.row_step
        right = inputs.array, inputs.at(first), inputs.column_step
        (sums,) = tile.multiply(*left, *right, deltas.n_rows, GRADIENT_VECTORS)
        for index, total in enumerate(sums):
            top = first + index * lanes
            for lane in loop(0, simd.minimum(out.n_rows - top, lanes)):
                padded = simd.select(simd.first_lanes(total, 1), simd.lane(total, lane), 0.0)
                out.store(top + lane, 0, padded)
