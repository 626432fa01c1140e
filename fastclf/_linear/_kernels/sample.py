"""The Hessian estimated from the rows that matter to it.

The Hessian is a sum over pairs of classes of Z' diag(weight * p_k * p_l) Z, and few rows lie
near the border of any one pair. Each pair therefore draws its own rows, with probability in
proportion to their term's trace, and weights them to keep the sum unbiased (Xu, Yang, Roosta,
Ré and Mahoney, "Sub-sampled Newton methods with non-uniform sampling", 2016).
"""

from typing import Generic, NamedTuple

from fastclf._compute import simd, tile
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES, first_aligned
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Cells, Memory, Value
from fastclf._linear._kernels import products
from fastclf._linear._kernels.moments import INVERSE, MEAN

# Rows of `table`, which is float32 and padded with zeros like the curvatures: a row's squared
# length, that times its relative weight, and a fixed uniform draw.
LENGTH, MASS, DRAW = range(3)
TILE = 8  # blocks are padded to a multiple of this
BATCH = 64  # rows drawn before their products are added
SPARE_ROWS = 2 * LANES + 1


class Scratch(NamedTuple, Generic[Cells]):
    traces: Cells  # a float32 for each padded row
    drawn: Cells  # `BATCH + SPARE_ROWS` row numbers
    batch: Cells  # as many padded rows


def _standardised(X: Memory, scaling: Memory, row: Value, column: Value) -> Value:
    """A vector of one row's cells, with the intercept's one after the last and then zeros."""
    n_features, width = X.shape[1], scaling.shape[1]
    count = n_features - column
    cells = simd.convert(simd.load_first(X, row * n_features + column, count, LANES), scaling)
    mean = simd.load_first(scaling, MEAN * width + column, count)
    scaled = (cells - mean) * simd.load_first(scaling, INVERSE * width + column, count)
    return simd.select(simd.lane_numbers(scaled) == count, 1.0, scaled)


@traced_kernel
def measure_rows(X: Memory, scaling: Memory, start: Value, stop: Value, lengths: Memory) -> None:
    """Each standardised row's squared length, intercept included."""
    for row in loop(start, stop):
        total = Variable(simd.splat(scaling, 0))
        for column in loop(0, scaling.shape[1], LANES):
            cells = _standardised(X, scaling, row, column)
            total.value = simd.fma(cells, cells, total.value)
        lengths[row] = simd.sum_lanes(total.value)


def _add_products(batch: Memory, at: Value, depth: Value, blocks: Memory, pair: Value) -> None:
    stride = blocks.shape[1]
    for i in loop(0, stride, TILE):
        for j in loop(0, i + TILE, LANES):
            starts = [at + i + r for r in range(TILE)]
            found = tile.multiply(batch, starts, stride, batch, at + j, stride, depth, 1)
            for r, vectors in enumerate(found):
                products.add_into(blocks, (pair * stride + i + r) * stride + j, vectors)


def _threshold(traces: Memory, total: Value, budget: Value) -> Value:
    """The trace from which a row is sure to be drawn, so that about `budget` rows are."""
    level = Variable(total / budget)
    for _ in loop(0, 2):  # rows far above the level must not use up the budget
        capped = Variable(simd.splat(traces, 0, 2 * simd.lanes(traces)))
        for row in loop(0, traces.size, capped.value.lanes):
            cells = simd.load(traces, row, capped.value.lanes)
            capped.value += simd.minimum(cells, level.value)
        level.value = simd.sum_lanes(capped.value) / budget
    return level.value


@traced_kernel
def add_pairs(
    X: Memory,
    scaling: Memory,
    curvatures: Memory,
    table: Memory,
    pairs: Memory,
    budget: Value,
    scratch: Scratch[Memory],
    blocks: Memory,
) -> None:
    """Add to the block of each pair of classes (high, low) about `budget` rows' products."""
    traces, drawn, batch = scratch
    (n_outputs, n_rows), stride, span = curvatures.shape, blocks.shape[1], simd.lanes(curvatures)
    for i in loop(0, pairs.shape[0]):
        high, low = pairs[i, 0], pairs[i, 1]
        pair, at = high * (high - 1) // 2 + low, first_aligned(batch)
        total = Variable(simd.splat(traces, 0))
        for row in loop(0, n_rows, span):
            other = simd.load(curvatures, simd.minimum(high, n_outputs - 1) * n_rows + row)
            curvature = simd.load(curvatures, low * n_rows + row) * simd.select(
                n_outputs > 1, other, 1.0
            )
            trace = curvature * simd.load(table, MASS * n_rows + row)
            simd.store(traces, row, trace)
            total.value += trace
        level = simd.convert(_threshold(traces, simd.sum_lanes(total.value), budget), traces)

        count = Variable(0)
        for row in loop(0, n_rows, span):
            bar = simd.load(table, DRAW * n_rows + row) * level
            bits = Variable(simd.mask_bits(simd.load(traces, row) > bar))
            # The first hit is noted without a branch; more in one vector are rare.
            n_hits = simd.count_bits(bits.value)
            drawn[count.value] = row + simd.lowest_bit(bits.value)
            for hit in loop(1, n_hits):
                bits.value &= bits.value - 1
                drawn[count.value + hit] = row + simd.lowest_bit(bits.value)
            count.value += n_hits
            with when((count.value >= BATCH) | (row + span >= n_rows), likely=False):
                for place in loop(0, count.value):
                    source = drawn[place]
                    share = simd.maximum(traces[source], level) / table[LENGTH * n_rows + source]
                    root = simd.sqrt(simd.convert(share, batch) / simd.convert(X.shape[0], batch))
                    for column in loop(0, stride, LANES):
                        cells = _standardised(X, scaling, source, column) * root
                        simd.store(batch, at + place * stride + column, cells)
                _add_products(batch, at, count.value, blocks, pair)
                count.value = 0
