"""Build, merge and subtract histograms."""

from collections.abc import Iterator
from typing import NamedTuple

from numba.core import types

from fastclf._compute import lanes, simd
from fastclf._compute.tracing import Variable, either, loop
from fastclf._compute.values import Index, Memory, Value, cast, emitter
from fastclf.ensemble._boosting._kernels.layout import (
    BUNDLE_STRIDE,
    Binned,
    SparseBins,
)

ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the low bits
_PASS_BUNDLES = 20  # their histograms stay in the first cache, or nearly
_PASS_ROWS = 2048  # their cells stay in the second, for the other passes
_AHEAD, _NEAR_ROWS, _CACHED_CELLS = 16, 3, 2**19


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


class ShardRows(NamedTuple):
    """Some rows of a shard: its first row plus each of `order[start:stop]`."""

    first_row: Value
    order: Memory
    start: Value
    stop: Value


class FixedPoint:
    """Turns (gradient, hessian) pairs into what their rows add to a histogram."""

    def __init__(self, units: Units) -> None:
        zero, sizes = cast(0, types.int64), lanes.vector_of([units.gradient, units.hessian])
        self._factors = 1.0 / sizes
        # The same number, but LLVM would fetch a constant anew for each row.
        self._rounder = ROUNDER * (self._factors * sizes)
        self._shifts = lanes.vector_of([zero, zero + units.count_bits])
        # A hessian gets one unit more, so that rounding never makes a Newton step longer.
        extra = lanes.vector_of([zero, (zero + 1 << units.count_bits) + 1])
        self._offsets = extra - (simd.reinterpret(self._rounder, zero) << self._shifts)

    def _rounded(self, gradients: Memory, row: Value, n_rows: int) -> Value:
        pairs = cast(simd.load(gradients, 2 * row, 2 * n_rows), types.float64)
        factors, rounder = (
            simd.shuffle(v, v, [0, 1] * n_rows) for v in (self._factors, self._rounder)
        )
        return simd.reinterpret(simd.fma(pairs, factors, rounder), types.int64)

    def __call__(self, gradients: Memory, row: Value) -> Value:
        return (self._rounded(gradients, row, 1) << self._shifts) + self._offsets

    def total(self, gradients: Memory, start: Value, stop: Value) -> Value:
        four_rows, whole = Variable(simd.splat(types.int64, 0, 8)), start + ((stop - start) & -4)
        for row in loop(start, whole, 4):
            four_rows.value += self._rounded(gradients, row, 4)
        total = Variable(fold_pairs(four_rows.value))
        for row in loop(whole, stop):
            total.value += self._rounded(gradients, row, 1)
        return (total.value << self._shifts) + self._offsets * (stop - start)


def fold_pairs(pairs: Value) -> Value:
    first, *others = (simd.shuffle(pairs, pairs, [at, at + 1]) for at in range(0, pairs.lanes, 2))
    return sum(others, first)


def bin_at(histogram: Memory, at: Index) -> Value:
    return simd.load(histogram, 2 * at, 2)


def add_to_bin(histogram: Memory, at: Index, pair: Value) -> None:
    simd.store(histogram, 2 * at, bin_at(histogram, at) + pair)


def _last_of(count: Value, most: int) -> Iterator[int]:
    """Unroll `range(most - 1, -1, -1)`, and jump to its last `count` > 0 turns (Duff's device)."""
    builder = emitter.builder
    turns = [builder.append_basic_block("turn") for _ in range(most + 1)]
    never = builder.append_basic_block("never")
    jump = builder.switch(count.code, never)
    builder.position_at_end(never)
    builder.unreachable()
    for left in range(most, 0, -1):
        jump.add_case(left, turns[left])
        builder.position_at_end(turns[left])
        yield left - 1
        builder.branch(turns[left - 1])
    builder.position_at_end(turns[0])


def _add_dense(
    by_row: Memory,
    bundles: tuple[Value, Value],
    gradients: Memory,
    run: ShardRows,
    fixed_point: FixedPoint,
    partial: Memory,
) -> None:
    width, n_bundles = by_row.shape[1], bundles[1] - bundles[0]
    n_passes = (n_bundles + _PASS_BUNDLES - 1) // _PASS_BUNDLES
    per_pass = (n_bundles + n_passes - 1) // n_passes

    def add_bundles(bundle: Value, start: Value, stop: Value, looks_ahead: bool) -> None:
        cells = by_row.view((run.first_row, bundle))
        target = partial.view(2 * BUNDLE_STRIDE * bundle)
        count = simd.minimum(bundles[1] - bundle, per_pass)
        for at in loop(start, stop):
            if looks_ahead:
                later = cast(run.order[at + _AHEAD], types.int64)
                simd.prefetch(cells.view(count - 1), later * width)
                simd.prefetch(gradients, 2 * later)
            row = cast(run.order[at], types.int64)
            pair, own = fixed_point(gradients, row), cells.view(row * width)
            for offset in _last_of(count, _PASS_BUNDLES):
                add_to_bin(target.view(2 * BUNDLE_STRIDE * offset), own[offset], pair)

    # The processor fetches ahead by itself where a run has most of the cache lines.
    span = run.order[run.stop - 1] - run.order[run.start]
    is_scattered = (by_row.size > _CACHED_CELLS) & (span > _NEAR_ROWS * (run.stop - run.start))
    for start in loop(run.start, run.stop, _PASS_ROWS):
        stop = simd.minimum(start + _PASS_ROWS, run.stop)
        for bundle in loop(*bundles, per_pass):
            with either(is_scattered) as (far, near):
                with far:
                    add_bundles(bundle, start, stop, True)
                with near:
                    add_bundles(bundle, start, stop, False)


def add_rows(
    binned: Binned[Memory],
    bundles: tuple[Value, Value],
    gradients: Memory,
    run: ShardRows,
    units: Units,
    histogram: Memory,
) -> None:
    """To the bins of a run of `bundles`, or of all columns if the cells are sparse."""
    cells, fixed_point = binned.cells, FixedPoint(units)
    gradients = gradients.view(2 * run.first_row)
    if not isinstance(cells, SparseBins):
        _add_dense(cells.by_row, bundles, gradients, run, fixed_point, histogram)
        return
    starts = cells.row_starts.view(run.first_row)
    for at in loop(run.start, run.stop):
        row = run.order[at]
        pair = fixed_point(gradients, row)
        for cell in loop(starts[row], starts[row + 1]):
            add_to_bin(histogram, cells.row_bins[cell], pair)


def take(partial: Memory, at: Index, width: int) -> Value:
    pairs = simd.load(partial, at, width)
    simd.store(partial, at, simd.splat(pairs, 0))
    return pairs


def collect(partials: Memory, worker: Value, first: Value, n_bins: Value) -> None:
    """Move some bins of the other workers' histograms into this worker's."""
    own = partials.view((worker, 2 * first))
    for other in loop(0, partials.shape[0]):
        source = partials.view((other, 2 * first))
        for at in loop(0, simd.select(other == worker, 0, 2 * n_bins), 4):
            simd.store(own, at, simd.load(own, at, 4) + take(source, at, 4))


def move_bins(
    partial: Memory, n_bins: Value, common: Value, totals: Value, built: Memory, parent: Memory
) -> None:
    """Move a column's bins to `built`, and take them from `parent`, which may be the same memory.

    The `common` bin also gets what the others lack of the `totals`: the cells that are not stored.
    """
    seen = Variable(simd.splat(built, 0, 4))
    for at in loop(0, 2 * n_bins, 4):
        pairs = take(partial, at, 4)
        seen.value += pairs
        simd.store(parent, at, simd.load(parent, at, 4) - pairs)
        simd.store(built, at, pairs)
    rest = totals - fold_pairs(seen.value)
    whole = bin_at(built, common) + rest
    add_to_bin(parent, common, -rest)
    simd.store(built, 2 * common, whole)
