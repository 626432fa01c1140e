"""Single passes that inspect, normalise and lay out rows."""

import math
from typing import Any

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Memory, Value
from fastclf.neighbors._kernels.measures import BLOCK

ROW_BITS = 0xFFFFFFFF  # the part of a sort key that holds the row number


@traced
def _largest_in(values: Memory, start: Any, stop: Any) -> Value:
    largest = Variable(simd.splat(values, 0))
    for at in loop(start, stop, simd.lanes(values)):
        sizes = simd.absolute(simd.load_first(values, at, stop - at))
        largest.value = simd.maximum(sizes, largest.value)
    return simd.max_lane(largest.value)


@kernel
def largest_magnitude(X: Array) -> float:
    """NaN is skipped."""
    return _largest_in(X, 0, X.size)


@kernel
def normalise(X: Array, marker: int, units: Array) -> None:
    """Scale rows to length one, in zeroed `units`; a row of zeros gets a 1 in column `marker`."""
    n_rows, n_columns = X.shape
    for row in range(n_rows):
        largest = _largest_in(X, row * n_columns, (row + 1) * n_columns)
        if largest == 0:
            units[row, marker] = 1.0
            continue
        squares = simd.splat(units, 0, 8)
        source, target = X[row], units[row]
        for at in range(0, n_columns, 8):
            scaled = simd.convert(simd.load_first(source, at, n_columns - at, 8), units) / largest
            simd.store_first(target, at, scaled, n_columns - at)
            squares = simd.fma(scaled, scaled, squares)
        factor = 1 / math.sqrt(simd.sum_lanes(squares))
        for column in range(n_columns):
            target[column] *= factor


@traced
def _fill_block(X: Memory, keys: Memory, block: Any, blocks: Memory) -> None:
    n_columns = X.shape[1]
    for slot in loop(0, BLOCK):
        row = keys[simd.minimum(block * BLOCK + slot, keys.size - 1)] & ROW_BITS
        for column in loop(0, n_columns):
            blocks[(block * n_columns + column) * BLOCK + slot] = X[row * n_columns + column]


@kernel
def fill_blocks(X: Array, keys: Array, blocks: Array) -> None:
    """Store the rows that `keys` names by column, in blocks; the last row pads the last block."""
    for block in range(len(blocks)):
        _fill_block(X, keys, block, blocks)
