"""Counts and scores for columns of category codes.

The columns' categories are laid end to end: column j's take the places from starts[j] up to
starts[j + 1]. A missing cell is NaN.
"""

import math
from typing import Any

from numba.core import types

from fastclf._compute import Array, cpu, simd
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value
from fastclf.naive_bayes._kernels.counts import row_weight

LANES = cpu.VECTOR_BYTES // 8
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


@traced
def _find_lengths(X: Memory, start: Value, stop: Value, lengths: Memory) -> Value:
    n_features, faults = X.shape[1], Variable(0)
    for row in loop(start, stop):
        for column in loop(0, n_features):
            cell = X[row * n_features + column]
            faults.value |= _faults(cell)
            with when(cell >= lengths[column], likely=False):
                lengths[column] = simd.convert(_whole(cell), lengths) + 1.0
    return faults.value


@kernel
def find_lengths(X: Array, start: int, stop: int, lengths: Array) -> int:
    """Raise each of the float64 `lengths` beyond its column's highest code."""
    return _find_lengths(X, start, stop, lengths)


@traced
def _count(rows: Any, start: Value, stop: Value, starts: Memory, sums: Memory) -> None:
    X, codes, weights = rows
    n_features, pitch = X.shape[1], sums.shape[1]
    for row in loop(start, stop):
        weight, first = row_weight(weights, row), codes[row] * pitch
        sums[first + pitch - 1] += weight
        for column in loop(0, n_features):
            sums[first + _place(X[row * n_features + column], starts, column)] += weight


@kernel
def count(
    rows: tuple[Array, Array, Array], start: int, stop: int, starts: Array, sums: Array
) -> None:
    """A class's row of `sums` has two more cells: for missing values, and for its weight."""
    _count(rows, start, stop, starts, sums)


@traced
def _score(X: Memory, terms: Any, start: Value, stop: Value, places: Memory, out: Memory) -> Value:
    starts, table, constants = terms
    n_features, n_classes, pitch = X.shape[1], constants.size, table.shape[1]
    faults = Variable(0)
    for row in loop(start, stop):
        for column in loop(0, n_features):
            cell = X[row * n_features + column]
            faults.value |= _faults(cell)
            places[column] = _place(cell, starts, column) * pitch
        best, winner = Variable(-math.inf), Variable(0)
        for first in loop(0, n_classes, LANES):
            left = n_classes - first
            total = Variable(simd.load_first(constants, first, left))
            for column in loop(0, n_features):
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


@kernel
def score(
    X: Array, terms: tuple[Array, Array, Array], start: int, stop: int, places: Array, out: Array
) -> int:
    """Write scores, or to an int64 `out` the best class's code.

    `terms` is `starts`, a table of places x classes, and a constant per class. The table is padded
    to whole vectors, and ends with a row of zeros.
    """
    return _score(X, terms, start, stop, places, out)
