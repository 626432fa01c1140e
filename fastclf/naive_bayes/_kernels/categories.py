"""Counts and scores for columns of category codes.

The columns' categories are laid end to end: column j's take the places from starts[j] up to
starts[j + 1]. A missing cell is NaN.
"""

import math

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Memory, Value
from fastclf._data.access import row_weight

NOT_A_CODE, FRACTIONAL = 1, 2  # the bits of a kernel's result
_CEILING = 2.0**52


def _whole(cell: Value) -> Value:
    """The cell as an int64; negative if it is missing or negative."""
    if not cell.is_real:
        return simd.convert(cell, types.int64)
    return simd.convert(simd.minimum(simd.select(cell >= 0, cell, -1), _CEILING), types.int64)


def _faults(cell: Value) -> Value:
    if not cell.is_real:
        return simd.select(cell < 0, NOT_A_CODE, 0)
    is_fractional = (cell < _CEILING) & (cell != simd.convert(_whole(cell), cell))
    is_no_code = (cell < 0) | (cell == math.inf)
    return simd.select(is_no_code, NOT_A_CODE, simd.select(is_fractional, FRACTIONAL, 0))


def _place(cell: Value, starts: Memory, column: Value) -> Value:
    """The cell's place; a missing or unknown category gets the one after all the others."""
    code, first = _whole(cell), starts[column]
    is_known = (code >= 0) & (code < starts[column + 1] - first)
    return simd.select(is_known, first + code, starts[starts.size - 1])


@traced_kernel
def find_lengths(X: Memory, weights: Memory, lengths: Memory) -> Value:
    """Raise each of the float64 `lengths` beyond its column's highest code of some weight."""
    faults = Variable(0)
    for row in loop(0, X.shape[0]):
        is_counted = row_weight(weights, row) > 0.0
        for column in loop(0, X.shape[1], unroll=True):
            cell = X[row, column]
            faults.value |= _faults(cell)
            with when((cell >= lengths[column]) & is_counted, likely=False):
                lengths[column] = simd.convert(_whole(cell), lengths) + 1.0
    return faults.value


@traced_kernel
def count(X: Memory, codes: Memory, weights: Memory, starts: Memory, sums: Memory) -> None:
    """A class's row of `sums` has two more cells: for missing values, and for its weight."""
    for row in loop(0, X.shape[0]):
        weight, code = row_weight(weights, row), codes[row]
        sums[code, sums.shape[1] - 1] += weight
        for column in loop(0, X.shape[1], unroll=True):
            sums[code, _place(X[row, column], starts, column)] += weight


@traced_kernel
def score(
    X: Memory, starts: Memory, table: Memory, constants: Memory, places: Memory, out: Memory
) -> Value:
    """Write scores, or to an int64 `out` the best class's code.

    `table` is places x classes. It is padded to whole vectors, and ends with a row of zeros.
    """
    n_features, n_classes, pitch = X.shape[1], constants.size, table.shape[1]
    faults = Variable(0)
    for row in loop(0, X.shape[0]):
        for column in loop(0, n_features, unroll=True):
            cell = X[row, column]
            faults.value |= _faults(cell)
            places[column] = _place(cell, starts, column) * pitch
        best, winner = Variable(-math.inf), Variable(0)
        for first in loop(0, n_classes, LANES):
            left = n_classes - first
            total = Variable(simd.load_first(constants, first, left))
            for column in loop(0, n_features, unroll=True):
                total.value += simd.load(table, places[column] + first)
            if out.dtype == types.int64:
                scores = simd.select(simd.first_lanes(table, left), total.value, -math.inf)
                top = simd.max_lane(scores)
                leader = first + simd.lowest_bit(simd.mask_bits(scores == top))
                winner.value = simd.select(top > best.value, leader, winner.value)
                best.value = simd.maximum(top, best.value)
            else:
                simd.store_first(out, row * n_classes + first, total.value, left)
        if out.dtype == types.int64:
            out[row] = winner.value
    return faults.value
