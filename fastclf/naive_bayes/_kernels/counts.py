"""Weighted sums of each feature in each class, which check the values in the same pass.

The sums have one more feature, which receives the class's weight. All are added in the same order,
so a feature that is always 1 sums to exactly the class's weight.
"""

import math
import sys
from typing import NamedTuple

from numba.core import types

from fastclf._compute import simd, vmath
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Memory, Value
from fastclf._data.access import TracedCsr, row_cells, row_weight, vectors


class Reading(NamedTuple):
    """The values that X may hold, and the threshold above which one counts as 1, unless NaN."""

    lowest: float = 0.0
    highest: float = sys.float_info.max
    threshold: float = math.nan

    def accepts(self, cells: Value) -> Value:
        return (cells >= self.lowest) & (cells <= self.highest)

    def amount(self, cells: Value) -> Value:
        return simd.select(
            self.threshold >= 0.0, simd.convert(cells > self.threshold, cells), cells
        )


@traced_kernel
def add_dense(X: Memory, codes: Memory, weights: Memory, reading: Reading, sums: Memory) -> Value:
    """Whether all values were accepted. `sums` has a row per class, padded by a vector or more."""
    n_features, pitch = X.shape[1], sums.shape[1]
    faults = Variable(simd.splat(sums, 0))
    for row in loop(0, X.shape[0]):
        weight, first = row_weight(weights, row), codes[row] * pitch
        sums[first + pitch - 1] += weight
        for column, cells in vectors(X, row * n_features, n_features):
            faults.value = simd.select(reading.accepts(cells), faults.value, 1.0)
            at = first + column
            simd.store(sums, at, simd.load(sums, at) + reading.amount(cells) * weight)
    return simd.max_lane(faults.value) == 0.0


@traced_kernel
def add_sparse(
    X: TracedCsr, codes: Memory, weights: Memory, reading: Reading, sums: Memory
) -> Value:
    """The same, but `sums` has a row per feature."""
    is_valid = Variable(True)
    for row in loop(0, codes.size):
        weight, code = row_weight(weights, row), codes[row]
        sums[X.n_columns, code] += weight
        for column, cell in row_cells(X, row):
            value = simd.convert(cell, sums)
            is_valid.value &= reading.accepts(value)
            sums[column, code] += reading.amount(value) * weight
    return is_valid.value


@traced_kernel
def binarise(values: Memory, threshold: float, out: Memory) -> Value:
    """Whether all values were finite; `out` is longer than they are by a vector or more."""
    faults = Variable(simd.splat(types.float64, 0))
    for offset, cells in vectors(values, 0, values.size):
        faults.value = simd.select(simd.absolute(cells) < math.inf, faults.value, 1.0)
        simd.store(out, offset, Reading(threshold=threshold).amount(cells))
    return simd.max_lane(faults.value) == 0.0


@traced_kernel
def log_shares(
    counts: Memory,
    by_feature: Value,
    sign: Value,
    pooled: Memory,
    alpha: Memory,
    log_totals: Memory,
    start: Value,
    stop: Value,
    out: Memory,
) -> None:
    """out = sign x (log(pooled + sign x counts + alpha) - log_totals), for some rows of `counts`.

    Those are classes, or with `by_feature` features. `log_totals` alone has a number per class.
    """
    width = counts.shape[1]

    def spread(terms: Memory, along_row: bool, row: Value, column: Value) -> Value:
        return simd.load_first(terms, column, width - column) if along_row else terms[row]

    for layout in (False, True):
        with when(by_feature if layout else ~by_feature):
            for row in loop(start, stop):
                for column in loop(0, width, LANES):
                    cells = simd.load_first(counts, (row, column), width - column)
                    share = simd.fma(sign, cells, spread(pooled, not layout, row, column))
                    logs = vmath.log(share + spread(alpha, not layout, row, column))
                    logs = (logs - spread(log_totals, layout, row, column)) * sign
                    simd.store_first(out, (row, column), logs, width - column)
