"""Single passes that inspect, normalise and lay out rows."""

import math

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Index, Memory, Operand, Value
from fastclf.neighbors._kernels.measures import BLOCK

ROW_BITS = 0xFFFFFFFF  # the part of a sort key that holds the row number
_CACHED_COLUMNS = 64  # of a block, while each of its rows is written


@traced
def _largest_in(values: Memory, start: Index, stop: Index, for_nan: Operand) -> Value:
    width = 2 * simd.lanes(values)
    largest, whole = Variable(simd.splat(values, 0, width)), stop - (stop - start) % width

    def include(vector: Value) -> None:
        sizes = simd.select(vector == vector, simd.absolute(vector), for_nan)
        largest.value = simd.maximum(sizes, largest.value)

    for at in loop(start, whole, width):
        include(simd.load(values, at, width))
    include(simd.load_first(values, whole, stop - whole, width))
    return simd.max_lane(largest.value)


@traced_kernel
def largest_magnitude(X: Memory, for_nan: Value) -> Value:
    """NaN counts as `for_nan`."""
    return _largest_in(X, 0, X.size, for_nan)


@kernel
def normalise(X: Array, marker: int, units: Array) -> None:
    """Scale rows to length one, in zeroed `units`; a row of zeros gets a 1 in column `marker`."""
    n_rows, n_columns = X.shape
    for row in range(n_rows):
        largest = _largest_in(X, row * n_columns, (row + 1) * n_columns, 0.0)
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


@traced_kernel
def normalise_sparse(indptr: Memory, data: Memory) -> None:
    """Scale each row's stored values to length one, in place; zeros stay zeros."""
    for row in loop(0, indptr.size - 1):
        cells, squares = (indptr[row], indptr[row + 1]), Variable(0.0)
        largest = simd.maximum(_largest_in(data, *cells, 0.0), math.ulp(0))
        for at in loop(*cells):
            data[at] /= largest
            squares.value += data[at] * data[at]
        length = simd.sqrt(simd.maximum(squares.value, 1.0))
        for at in loop(*cells):
            data[at] /= length


@traced_kernel
def fill_blocks(X: Memory, keys: Memory, blocks: Memory) -> None:
    """Store the rows that `keys` names by column, in blocks; the last row pads the last block."""
    for block in loop(0, blocks.shape[0]):
        for first in loop(0, X.shape[1], _CACHED_COLUMNS):
            for slot in loop(0, BLOCK):
                row = keys[simd.minimum(block * BLOCK + slot, keys.size - 1)] & ROW_BITS
                for column in loop(first, simd.minimum(first + _CACHED_COLUMNS, X.shape[1])):
                    blocks[block, column, slot] = X[row, column]
