"""Order rows as a kd-tree does, and bound the blocks that result with boxes.

Each split halves a power-of-two span of rows along its most spread column (Friedman, Bentley and
Finkel, ACM TOMS 3(3), 1977), so leaves are full and the tree needs no pointers. Three levels of
splits make one node of eight boxes. Boxes are measured from the rows, so a search is exact
whatever the order, and splits can compare short keys: 32 bits of value above the row number.
"""

import math

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Index, Memory, Value
from fastclf.neighbors._kernels.measures import BLOCK
from fastclf.neighbors._kernels.rows import ROW_BITS
from fastclf.neighbors._kernels.selection import select
from fastclf.neighbors._kernels.shortlist import NO_ROW

FAN = 8  # children of a node


def _widest_column(X: Memory, keys: Memory, start: Index, stop: Index) -> tuple[Value, Value]:
    """The column whose sample deviates most from its mean, and that mean."""
    n_columns, width = X.shape[1], 8
    count = simd.minimum(stop - start, simd.minimum(16 + ((stop - start) >> 5), 128))
    stride = (stop - start) // count
    best, best_spread, best_mean = Variable(0), Variable(-1.0), Variable(0.0)
    for first in loop(0, n_columns, width):

        def sample(index: Index, first: Index = first) -> Value:
            row = keys[start + index * stride] & ROW_BITS
            return simd.load_first(X, (row, first), n_columns - first, width)

        means, spreads = Variable(simd.splat(X, 0, width)), Variable(simd.splat(X, 0, width))
        for index in loop(0, count):
            means.value += sample(index)
        means.value /= count
        for index in loop(0, count):
            spreads.value += simd.absolute(sample(index) - means.value)
        spread = simd.max_lane(spreads.value)
        with when(spread > best_spread.value):
            lane = simd.lowest_bit(simd.mask_bits(spreads.value == spread))
            best.value, best_spread.value = first + lane, spread
            best_mean.value = simd.lane(means.value, lane)
    return best.value, best_mean.value


@traced
def _make_keys(X: Memory, keys: Memory, start: Index, stop: Index) -> None:
    column, centre = _widest_column(X, keys, start, stop)
    for at in loop(start, stop, unroll=True):
        row = keys[at] & ROW_BITS
        bits = simd.reinterpret(X[row, column] - centre, types.int64)
        keys[at] = ((bits ^ ((bits >> 63) & (2**63 - 1))) & ~ROW_BITS) | row


@kernel
def split(X: Array, keys: Array, span: int, least_span: int) -> None:
    """Halve at most `span` keys again and again, down to spans of `least_span`."""
    last = len(keys)
    while span > least_span:
        half = span >> 1
        for start in range(0, last - half, span):
            stop = min(start + span, last)
            _make_keys(X, keys, start, stop)
            select(keys, start, start + half, stop)
        span = half


@traced
def _partition_stably(keys: Memory, spare: Memory, half: Index) -> None:
    """Move forward the keys that `spare` has before `half`, keeping the order of both parts."""
    border = Variable(spare[half])
    for at in loop(half, keys.size, unroll=True):
        border.value = simd.minimum(spare[at], border.value)
    n_lesser = Variable(0)
    for at in loop(0, keys.size, unroll=True):
        key = keys[at]
        keys[n_lesser.value] = spare[at - n_lesser.value] = key
        n_lesser.value += simd.convert(key < border.value, types.int64)
    for at in loop(half, keys.size, unroll=True):
        keys[at] = spare[at - half]


@kernel
def halve_in_order(X: Array, keys: Array, half: int, spare: Array) -> None:
    """One split that keeps the rows in rising order, so that the next reads X from end to end."""
    _make_keys(X, keys, 0, len(keys))
    for at in range(len(keys)):
        spare[at] = keys[at]
    select(spare, 0, half, len(keys))
    _partition_stably(keys, spare, half)


def _bound(
    source: Memory, start: Index, step: int, highs: int, width: int, boxes: Memory, slot: Index
) -> None:
    """Set box `slot` to the extremes of `width` lows, and of as many highs, in each column."""
    n_columns = boxes.shape[1]
    for column in loop(0, n_columns):
        at = ((slot // FAN) * n_columns + column) * 2 * FAN + (slot & (FAN - 1))
        boxes[at] = simd.min_lane(simd.load(source, start + column * step, width))
        boxes[at + FAN] = simd.max_lane(simd.load(source, start + column * step + highs, width))


@traced_kernel
def bound(
    blocks: Memory, keys: Memory, levels: Memory, rows: Memory, boxes: Memory, first_rows: Memory
) -> None:
    """Fill the last three arrays, which `tree_search.KdTree` describes."""
    n_blocks, n_columns, _ = blocks.shape
    for at in loop(0, rows.size):
        rows[at] = keys[simd.minimum(at, keys.size - 1)] & ROW_BITS
    for at in loop(0, boxes.size, 2 * FAN):
        simd.store(boxes, at, simd.splat(boxes, math.inf, FAN))
        simd.store(boxes, at + FAN, simd.splat(boxes, -math.inf, FAN))
    for at in loop(0, first_rows.size):
        first_rows[at] = NO_ROW
    for block in loop(0, n_blocks):
        _bound(blocks, block * n_columns * BLOCK, BLOCK, 0, BLOCK, boxes, block)
        first_rows[block] = simd.min_lane(simd.load(rows, block * BLOCK, BLOCK))
    for level in loop(1, levels.size):
        for node in loop(levels[level - 1], levels[level]):
            slot = levels[level] * FAN + node - levels[level - 1]
            _bound(boxes, node * n_columns * 2 * FAN, 2 * FAN, FAN, FAN, boxes, slot)
            first_rows[slot] = simd.min_lane(simd.load(first_rows, node * FAN, FAN))
