"""Traced access to the coefficients of a group of models that share their passes over the rows.

A group of `WIDTH` models keeps a features x `WIDTH` matrix, so that one cell of X meets one cache
line, and a number per model is a vector. A lone model keeps a vector, padded to whole registers,
and its numbers are scalars. The same traced code serves both.
"""

from collections.abc import Iterator
from typing import NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Index, Memory, Operand, Value, as_value
from fastclf._data.access import TracedRows, is_sparse, row_cells, row_dot

WIDTH = 8
_CHAINS = 4  # independent sums hide the latency of each addition


class Slot(NamedTuple):
    """`width` neighbouring numbers in any of a group's arrays."""

    at: Index
    width: int

    def load(self, array: Memory) -> Value:
        return array[self.at] if self.width == 1 else simd.load(array, self.at, self.width)

    def store(self, array: Memory, value: Value) -> None:
        if self.width == 1:
            array[self.at] = value
        else:
            simd.store(array, self.at, value)

    def add(self, array: Memory, factor: Value, value: Operand) -> None:
        self.store(array, simd.fma(factor, value, self.load(array)))


class ModelGroup:
    def __init__(self, coef: Memory) -> None:
        self.is_lone, self._n_features = len(coef.shape) == 1, coef.shape[0]
        self.models = Slot(0, 1 if self.is_lone else WIDTH)  # in arrays with a number per model

    def each(self, number: float) -> Value:
        return as_value(number) if self.is_lone else simd.splat(types.float64, number, WIDTH)

    def any(self, mask: Value) -> Value:
        return mask if self.is_lone else simd.mask_bits(mask) != 0

    def features(self) -> Iterator[Slot]:
        """A run-time loop over all coefficients."""
        for column in loop(0, self._n_features, LANES if self.is_lone else 1):
            yield Slot(column, LANES) if self.is_lone else Slot(column * WIDTH, WIDTH)

    def of_feature(self, slot: Slot, array: Memory) -> Value:
        """From an array with a number per feature, padded as a lone model's coefficients are."""
        return slot.load(array) if self.is_lone else array[slot.at >> WIDTH.bit_length() - 1]

    def new_sum(self) -> Variable:
        """For a sum over `features`, which `total` completes."""
        return Variable(simd.splat(types.float64, 0, LANES if self.is_lone else WIDTH))

    def total(self, sums: Variable) -> Value:
        return simd.sum_lanes(sums.value) if self.is_lone else sums.value

    def cells(self, X: TracedRows, row: Value) -> Iterator[tuple[Slot, Value]]:
        """A run-time loop over the coefficients that a row meets, and its values."""
        if self.is_lone and not is_sparse(X):
            n_columns = X.values.shape[1]
            for column in loop(0, n_columns, LANES):
                cells = simd.load_first(X.values, (row, column), n_columns - column, LANES)
                yield Slot(column, LANES), simd.convert(cells, types.float64)
        else:
            for column, value in row_cells(X, row):
                width = self.models.width
                yield Slot(column * width, width), simd.convert(value, types.float64)

    def dot(self, X: TracedRows, row: Value, coef: Memory) -> Value:
        if self.is_lone:
            return row_dot(X, row, coef)
        sums = [Variable(self.each(0.0)) for _ in range(_CHAINS)]

        def add(total: Variable, column: Value, value: Operand) -> None:
            total.value = simd.fma(value, Slot(column * WIDTH, WIDTH).load(coef), total.value)

        if is_sparse(X):
            for column, value in row_cells(X, row):
                add(sums[0], column, value)
            return sums[0].value
        n_columns = X.values.shape[1]
        for first in loop(0, n_columns & -_CHAINS, _CHAINS):
            for offset, total in enumerate(sums):
                add(total, first + offset, X.values[row, first + offset])
        for column in loop(n_columns & -_CHAINS, n_columns):
            add(sums[0], column, X.values[row, column])
        return (sums[0].value + sums[1].value) + (sums[2].value + sums[3].value)
