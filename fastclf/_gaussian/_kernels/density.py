"""Gaussian log densities of every class, turned into the answer while a block is in the cache.

A block of rows is transposed, so that a vector holds one column of several rows and any number of
columns or classes fills the lanes. The mean is subtracted before anything is squared: expanding
the square would allow a matrix product, but would cancel on columns with a large offset.
"""

import math

from numba.core import types

from fastclf._compute import lanes, simd, tile
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.softmax import write_rows
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Memory, Value

BLOCK = 4 * LANES
_TILE_ROWS = 4


def _transpose(X: Memory, row: Value, last: Value, scratch: Memory, panel: Value) -> None:
    """Store `LANES` rows by column; the last row stands in for any beyond it."""
    n_features = X.shape[1]
    starts = [simd.minimum(row + r, last) * n_features for r in range(LANES)]
    whole = n_features & -LANES
    for column in loop(0, whole, LANES):
        square = lanes.transpose([simd.load(X, start + column, LANES) for start in starts])
        for offset, cells in enumerate(square):
            simd.store(scratch, panel + (column + offset) * BLOCK, cells)
    for column in loop(whole, n_features):
        cells = lanes.fetch(X, [start + column for start in starts])
        simd.store(scratch, panel + column * BLOCK, cells)


def _diagonal_distances(
    scratch: Memory, panel: Value, offsets: range, means: Memory, precisions: Memory, code: Value
) -> list[Value]:
    n_features = means.shape[1]
    sums = [Variable(simd.splat(scratch, 0)) for _ in offsets]
    for column in loop(0, n_features, unroll=True):
        at = code * n_features + column
        for offset, total in zip(offsets, sums, strict=True):
            gap = simd.load(scratch, panel + column * BLOCK + offset) - means[at]
            total.value = simd.fma(gap * precisions[at], gap, total.value)
    return [total.value for total in sums]


def _full_distances(
    scratch: Memory, panel: Value, offsets: range, means: Memory, whitenings: Memory, code: Value
) -> list[Value]:
    n_features = means.shape[1]
    gaps, first = panel + n_features * BLOCK, code * n_features
    for column in loop(0, n_features):
        mean = means[first + column]
        for offset in offsets:
            at = column * BLOCK + offset
            simd.store(scratch, gaps + at, simd.load(scratch, panel + at) - mean)
    sums = [Variable(simd.splat(scratch, 0)) for _ in offsets]
    vectors = min(tile.TILE_VECTORS, len(sums))

    def add_squares(top: Value, height: int) -> None:
        starts = [(first + top + r) * n_features for r in range(height)]
        for v in range(0, len(sums), vectors):
            at, depth = gaps + offsets[v], top + height
            for line in tile.multiply(whitenings, starts, 1, scratch, at, BLOCK, depth, vectors):
                for total, white in zip(sums[v:], line, strict=False):
                    total.value = simd.fma(white, white, total.value)

    # The matrix is lower triangular, so the rows left over from whole tiles are best its first.
    n_single = n_features & (_TILE_ROWS - 1)
    for top in loop(0, n_single):
        add_squares(top, 1)
    for top in loop(n_single, n_features, _TILE_ROWS):
        add_squares(top, _TILE_ROWS)
    return [total.value for total in sums]


@traced_kernel
def evaluate(
    X: Memory,
    means: Memory,
    shapes: Memory,
    constants: Memory,
    scratch: Memory,
    form: Value,
    out: Memory,
) -> Value:
    """Whether each row had a finite score, which one that holds NaN or infinity cannot have.

    `scratch` holds 1 + classes + 2 x features blocks. An int64 `out` receives class codes.
    """
    distances = _diagonal_distances if len(shapes.shape) == 2 else _full_distances
    scores = simd.first_aligned(scratch)
    panel = scores + constants.size * BLOCK
    lowest_best = Variable(simd.splat(scratch, 0))

    def score_block(row: Value, count: Value, offsets: range) -> None:
        best = [Variable(simd.splat(scratch, -math.inf)) for _ in offsets]
        winners = [Variable(simd.splat(types.int64, 0)) for _ in offsets]
        for code in loop(0, constants.size):
            squares = distances(scratch, panel, offsets, means, shapes, code)
            for offset, square, top, winner in zip(offsets, squares, best, winners, strict=True):
                score = simd.fma(square, -0.5, constants[code])
                winner.value = simd.select(score > top.value, code, winner.value)
                top.value = simd.maximum(score, top.value)
                if out.dtype != types.int64:
                    at = scores + code * BLOCK + offset
                    simd.store(scratch, at, simd.maximum(score, -math.inf))  # NaN means overflow
        for offset, top, winner in zip(offsets, best, winners, strict=True):
            lowest_best.value = simd.minimum(top.value, lowest_best.value)
            if out.dtype == types.int64:
                with when(count - offset >= LANES):
                    simd.store(out, row + offset, winner.value)
                with when(count - offset < LANES):
                    simd.store_first(out, row + offset, winner.value, count - offset)

    n_rows = X.shape[0]
    for row in loop(0, n_rows, BLOCK):
        count = simd.minimum(n_rows - row, BLOCK)
        is_short = count <= LANES
        for offset in loop(0, simd.select(is_short, LANES, BLOCK), LANES):
            _transpose(X, row + offset, n_rows - 1, scratch, panel + offset)
        with when(is_short):
            score_block(row, count, range(0, LANES, LANES))
        with when(~is_short):
            score_block(row, count, range(0, BLOCK, LANES))
        if out.dtype != types.int64:
            write_rows(scratch, scores, BLOCK, form, out, row, count)
    return simd.min_lane(lowest_best.value) > -math.inf
