"""Build, merge and subtract histograms."""

from typing import NamedTuple

from numba.core import types

from fastclf._compute import lanes, simd
from fastclf._compute.tracing import Variable, either, loop, traced, when
from fastclf._compute.values import Memory, Value, cast
from fastclf.ensemble._boosting._kernels.layout import Binned, SparseCells

ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the low bits
_ROUNDER_BITS = 0x4338 << 48
_PASS_COLUMNS = 8  # their histograms stay in the first cache
_PASS_ROWS = 2048  # their cells stay in the second, for the other passes
_AHEAD = 16


class Units(NamedTuple):
    """What 1 stands for in a histogram's sums; both are powers of two."""

    gradient: float
    hessian: float
    count_bits: int


class Run(NamedTuple):
    """Some rows of a shard: its first row plus each of `order[start:stop]`."""

    first_row: int
    start: int
    stop: int


class _FixedPoint:
    """Turns (gradient, hessian) pairs into what their rows add to a histogram."""

    def __init__(self, units: Units, n_rows: int = 1) -> None:
        zero = cast(0, types.int64)
        self._factors = lanes.vector_of([1.0 / units.gradient, 1.0 / units.hessian] * n_rows)
        self._shifts = lanes.vector_of([zero, zero + units.count_bits] * n_rows)
        # A hessian gets one unit more, so that rounding never makes a Newton step longer.
        extra = lanes.vector_of([zero, (1 << units.count_bits) + 1] * n_rows)
        self._offsets = extra - (simd.splat(extra, _ROUNDER_BITS) << self._shifts)

    def __call__(self, gradients: Memory, row: Value) -> Value:
        pairs = cast(simd.load(gradients, 2 * row, self._factors.lanes), types.float64)
        rounded = simd.reinterpret(simd.fma(pairs, self._factors, ROUNDER), types.int64)
        return (rounded << self._shifts) + self._offsets


def _fold_pairs(pairs: Value) -> Value:
    return simd.shuffle(pairs, pairs, [0, 1]) + simd.shuffle(pairs, pairs, [2, 3])


def _add(histogram: Memory, at: Value, pair: Value) -> None:
    simd.store(histogram, 2 * at, simd.load(histogram, 2 * at, 2) + pair)


@traced
def total_rows(gradients: Memory, start: Value, stop: Value, units: Units, out: Memory) -> None:
    two_rows, total = _FixedPoint(units, 2), Variable(simd.splat(out, 0, 4))
    for row in loop(start, stop - 1, 2):
        total.value += two_rows(gradients, row)
    simd.store(out, 0, _fold_pairs(total.value))
    with when((stop - start) & 1):
        _add(out, 0, _FixedPoint(units)(gradients, stop - 1))


@traced
def add_dense(
    binned: Binned,
    first_column: Value,
    stop_column: Value,
    gradients: Memory,
    order: Memory,
    run: Run,
    units: Units,
    histogram: Memory,
) -> None:
    fixed_point, width = _FixedPoint(units), binned.by_row.shape[1]
    gradients, n_columns = gradients.view(2 * run.first_row), stop_column - first_column
    n_passes = (n_columns + _PASS_COLUMNS - 1) // _PASS_COLUMNS
    per_pass = (n_columns + n_passes - 1) // n_passes

    def add_columns(column: Value, count: int, start: Value, stop: Value) -> None:
        cells = binned.by_row.view(run.first_row * width + column)
        targets = [histogram.view(2 * binned.first_bins[column + at]) for at in range(count)]
        for at in loop(start, stop):
            row, later = cast(order[at], types.int64), cast(order[at + _AHEAD], types.int64)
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


@traced
def add_sparse(
    cells: SparseCells, gradients: Memory, order: Memory, run: Run, units: Units, histogram: Memory
) -> None:
    fixed_point = _FixedPoint(units)
    for at in loop(run.start, run.stop):
        row = run.first_row + order[at]
        pair = fixed_point(gradients, row)
        for cell in loop(cells.row_starts[row], cells.row_starts[row + 1]):
            _add(histogram, cells.row_bins[cell], pair)


@traced
def merge(
    partials: Memory,
    first: Value,
    stop: Value,
    common: Value,
    total: tuple[Value, Value],
    built: Memory,
    parent: Memory,
) -> None:
    """Move the sum of some partial histograms' bins to `built`, and take it from any `parent`.

    The `common` bin also gets what the others lack of the `total`: the cells that are not stored.
    """
    zeros = simd.splat(built, 0, 4)
    seen = Variable(zeros)

    def take(worker: Value | int, at: Value) -> Value:
        pairs = simd.load(partials, (worker, at), 4)
        simd.store(partials, (worker, at), zeros)
        return pairs

    def move(subtracts: bool) -> None:
        for at in loop(2 * first, 2 * stop, 4):
            pairs = take(0, at)
            seen.value += pairs
            simd.store(built, at, pairs)
            if subtracts:
                simd.store(parent, at, simd.load(parent, at, 4) - pairs)
        rest = lanes.vector_of(total) - _fold_pairs(seen.value)
        _add(built, first + common, rest)
        if subtracts:
            _add(parent, first + common, -rest)

    for worker in loop(1, partials.shape[0]):
        for at in loop(2 * first, 2 * stop, 4):
            simd.store(partials, at, simd.load(partials, at, 4) + take(worker, at))
    with either(parent.size > 0) as (with_parent, alone):
        with with_parent:
            move(True)
        with alone:
            move(False)
