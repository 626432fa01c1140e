"""Weighted sums of each feature in each class, which check the values in the same pass.

`rows` is X, the class codes and the weights, which are empty if every row counts once. `sums` has
a row per class, whose last cell receives the class's weight. The weight and the features are added
in the same order, so a feature that is always 1 sums to exactly the class's weight.
"""

import math
from collections.abc import Iterator
from typing import Any

from numba.core import types

from fastclf._compute import Array, cpu, simd
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value

_LANES = cpu.VECTOR_BYTES // 8
LARGEST = 1.7976931348623157e308


def row_weight(weights: Memory, row: Value) -> Value:
    weight = Variable(1.0)
    with when(weights.size > 0):
        weight.value = weights[row]
    return weight.value


def _vectors(array: Memory, at: Any, count: Value) -> Iterator[tuple[Value, Value]]:
    """`count` cells as (offset, float64 vector) pairs, the last one padded with zeros."""
    whole = count // _LANES * _LANES
    for offset in loop(0, whole, _LANES):
        yield offset, simd.convert(simd.load(array, at + offset, _LANES), types.float64)
    with when(whole < count):
        rest = simd.load_first(array, at + whole, count - whole, _LANES)
        yield whole, simd.convert(rest, types.float64)


def _binary(cells: Value, threshold: Any) -> Value:
    return simd.select(cells > threshold, simd.splat(cells, 1), 0.0)


@traced
def _add_dense(rows: Any, start: Value, stop: Value, reading: Any, sums: Memory) -> Value:
    X, codes, weights = rows
    lowest, highest, threshold = reading
    n_features, pitch = X.shape[1], sums.shape[1]
    faults = Variable(simd.splat(sums, 0))
    for row in loop(start, stop):
        weight, first = row_weight(weights, row), codes[row] * pitch
        sums[first + pitch - 1] += weight
        for column, cells in _vectors(X, row * n_features, n_features):
            faults.value = simd.select((cells >= lowest) & (cells <= highest), faults.value, 1.0)
            counts = cells if threshold is None else _binary(cells, threshold)
            at = first + column
            simd.store(sums, at, simd.load(sums, at) + counts * weight)
    return simd.max_lane(faults.value) == 0.0


@kernel
def add_dense(
    rows: tuple[Array, Array, Array], start: int, stop: int, reading: Any, sums: Array
) -> bool:
    """Whether all values lay in the range of `reading`; `sums` is padded by a vector or more."""
    return _add_dense(rows, start, stop, reading, sums)


@traced
def _add_sparse(
    rows: Any, start: Value, stop: Value, reading: Any, is_mine: Memory, sums: Memory
) -> Value:
    (data, indices, indptr), codes, weights = rows
    lowest, highest, threshold = reading
    pitch, is_valid = sums.shape[1], Variable(True)
    for row in loop(start, stop):
        with when(is_mine[codes[row]]):
            weight, first = row_weight(weights, row), codes[row] * pitch
            sums[first + pitch - 1] += weight
            for cell in loop(indptr[row], indptr[row + 1]):
                value = simd.convert(data[cell], sums)
                is_valid.value &= (value >= lowest) & (value <= highest)
                count = value if threshold is None else simd.select(value > threshold, 1.0, 0.0)
                sums[first + indices[cell]] += count * weight
    return is_valid.value


@kernel
def add_sparse(rows: Any, start: int, stop: int, reading: Any, is_mine: Array, sums: Array) -> bool:
    """X is CSR's three arrays. Only the classes marked in `is_mine` are added."""
    return _add_sparse(rows, start, stop, reading, is_mine, sums)


@traced
def _binarise(values: Memory, threshold: Value, out: Memory) -> Value:
    faults = Variable(simd.splat(types.float64, 0))
    for offset, cells in _vectors(values, 0, values.size):
        faults.value = simd.select(simd.absolute(cells) < math.inf, faults.value, 1.0)
        simd.store(out, offset, _binary(cells, threshold))
    return simd.max_lane(faults.value) == 0.0


@kernel
def binarise(values: Array, threshold: float, out: Array) -> bool:
    """Whether all values were finite; `out` is longer than they are by a vector or more."""
    return _binarise(values, threshold, out)
