"""Build, merge and subtract histograms."""

from typing import NamedTuple

from numba.core import types

from fastclf._compute import lanes, simd
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Memory, Value, cast
from fastclf.ensemble._boosting._kernels.layout import Binned, DenseCells, SparseCells

ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the low bits
_ROUNDER_BITS = 0x4338 << 48
_PASS_COLUMNS = 8  # their histograms stay in the first cache
_PASS_ROWS = 2048  # their cells stay in the second, for the other passes
_AHEAD = 16


class Units(NamedTuple):
    """What 1 stands for in a histogram's sums; both are powers of two."""

    gradient: Value
    hessian: Value
    count_bits: Index

    def n_rows(self, totals: Value) -> Value:
        return simd.lane(totals, 1) & (1 << self.count_bits) - 1

    def real(self, totals: Value) -> tuple[Value, Value]:
        gradient, hessian = simd.lane(totals, 0), simd.lane(totals, 1) >> self.count_bits
        return gradient * self.gradient, hessian * self.hessian


class Run(NamedTuple):
    """Some rows of a shard: its first row plus each of `order[start:stop]`."""

    first_row: Value
    order: Memory
    start: Value
    stop: Value


class FixedPoint:
    """Turns (gradient, hessian) pairs into what their rows add to a histogram."""

    def __init__(self, units: Units, n_rows: int = 1) -> None:
        zero = cast(0, types.int64)
        self._factors = lanes.vector_of([1.0 / units.gradient, 1.0 / units.hessian] * n_rows)
        self._shifts = lanes.vector_of([zero, zero + units.count_bits] * n_rows)
        # A hessian gets one unit more, so that rounding never makes a Newton step longer.
        extra = lanes.vector_of([zero, (zero + 1 << units.count_bits) + 1] * n_rows)
        self._offsets = extra - (simd.splat(extra, _ROUNDER_BITS) << self._shifts)

    def __call__(self, gradients: Memory, row: Value) -> Value:
        pairs = cast(simd.load(gradients, 2 * row, self._factors.lanes), types.float64)
        rounded = simd.reinterpret(simd.fma(pairs, self._factors, ROUNDER), types.int64)
        return (rounded << self._shifts) + self._offsets


def _fold_pairs(pairs: Value) -> Value:
    return simd.shuffle(pairs, pairs, [0, 1]) + simd.shuffle(pairs, pairs, [2, 3])


def bin_at(histogram: Memory, at: Index) -> Value:
    return simd.load(histogram, 2 * at, 2)


def _add(histogram: Memory, at: Index, pair: Value) -> None:
    simd.store(histogram, 2 * at, bin_at(histogram, at) + pair)


def total_rows(gradients: Memory, start: Value, stop: Value, units: Units) -> Value:
    two_rows, total = FixedPoint(units, 2), Variable(simd.splat(types.int64, 0, 4))
    for row in loop(start, stop - 1, 2):
        total.value += two_rows(gradients, row)
    odd_one = FixedPoint(units)(gradients, stop - 1)
    return _fold_pairs(total.value) + odd_one * ((stop - start) & 1)


def _add_dense(
    binned: Binned[Memory],
    columns: tuple[Value, Value],
    gradients: Memory,
    run: Run,
    fixed_point: FixedPoint,
    histogram: Memory,
) -> None:
    assert isinstance(binned.cells, DenseCells)
    by_row, (first_column, stop_column) = binned.cells.by_row, columns
    width, n_columns = by_row.shape[1], stop_column - first_column
    n_passes = (n_columns + _PASS_COLUMNS - 1) // _PASS_COLUMNS
    per_pass = (n_columns + n_passes - 1) // n_passes

    def add_columns(column: Value, count: int, start: Value, stop: Value) -> None:
        cells = by_row.view((run.first_row, column))
        targets = [histogram.view(2 * binned.first_bins[column + at]) for at in range(count)]
        for at in loop(start, stop):
            row, later = (cast(run.order[at + ahead], types.int64) for ahead in (0, _AHEAD))
            simd.prefetch(cells, later * width + count - 1)
            simd.prefetch(gradients, 2 * later)
            pair, own = fixed_point(gradients, row), cells.view(row * width)
            for offset, target in enumerate(targets):
                _add(target, own[offset], pair)

    for start in loop(run.start, run.stop, _PASS_ROWS):
        stop = simd.minimum(start + _PASS_ROWS, run.stop)
        for column in loop(first_column, stop_column, per_pass):
            for count in range(1, _PASS_COLUMNS + 1):
                with when(simd.minimum(stop_column - column, per_pass) == count):
                    add_columns(column, count, start, stop)


def add_rows(
    binned: Binned[Memory],
    columns: tuple[Value, Value],
    gradients: Memory,
    run: Run,
    units: Units,
    histogram: Memory,
) -> None:
    """To the bins of a run of `columns`, which is all of them if the cells are sparse."""
    cells, fixed_point = binned.cells, FixedPoint(units)
    gradients = gradients.view(2 * run.first_row)
    if not isinstance(cells, SparseCells):
        _add_dense(binned, columns, gradients, run, fixed_point, histogram)
        return
    starts = cells.row_starts.view(run.first_row)
    for at in loop(run.start, run.stop):
        row = run.order[at]
        pair = fixed_point(gradients, row)
        for cell in loop(starts[row], starts[row + 1]):
            _add(histogram, cells.row_bins[cell], pair)


def _take(partial: Memory, at: Value) -> Value:
    pairs = simd.load(partial, at, 4)
    simd.store(partial, at, simd.splat(pairs, 0))
    return pairs


def collect(partials: Memory, worker: Value, first: Value, stop: Value) -> None:
    """Move some bins of the other workers' histograms into this worker's."""
    own = partials.view((worker, 0))
    for other in loop(0, partials.shape[0]):
        for at in loop(2 * first, simd.select(other == worker, 0, 2 * stop), 4):
            simd.store(own, at, simd.load(own, at, 4) + _take(partials.view((other, 0)), at))


def move_bins(
    partial: Memory, n_bins: Value, common: Value, totals: Value, built: Memory, parent: Memory
) -> None:
    """Move a column's bins to `built`, and take them from `parent`, which may be the same memory.

    The `common` bin also gets what the others lack of the `totals`: the cells that are not stored.
    """
    seen = Variable(simd.splat(built, 0, 4))
    for at in loop(0, 2 * n_bins, 4):
        pairs = _take(partial, at)
        seen.value += pairs
        simd.store(parent, at, simd.load(parent, at, 4) - pairs)
        simd.store(built, at, pairs)
    rest = totals - _fold_pairs(seen.value)
    whole = bin_at(built, common) + rest
    _add(parent, common, -rest)
    simd.store(built, 2 * common, whole)
