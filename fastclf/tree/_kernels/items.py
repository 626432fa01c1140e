"""Collect a node's items by one feature, and sort them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, when
from fastclf._compute.values import Memory, Value, as_value, cast, llvm_call
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.context import Context, Node, Run
from fastclf.tree._kernels.flow import each, either
from fastclf.tree._kernels.vectors import LANES, compress, count_lanes, prefix_sums

ALL_RANKS = 2**32
_INDEX_BITS = layout.FEW_ITEMS.bit_length()
_KEY_LANES = 2 * LANES


def _entries(context: Context, feature: Value) -> Iterator[tuple[Value, Value]]:
    """The rows and ranks that a sparse column stores."""
    first = context.fact(feature, layout.RANKS_AT)
    for entry in each(first, first + context.fact(feature, layout.N_ENTRIES)):
        word = simd.reinterpret(simd.load(context.columns.ranks, entry * 4, 4), types.int32)
        yield context.columns.entry_rows[entry], simd.lane(word, 0)


@contextlib.contextmanager
def rank_reader(context: Context, node: Node, feature: Value) -> Iterator[Callable[[Value], Any]]:
    """Yield a function that looks up `feature` for the node's items, given where they start.

    That returns another, from a place to the vector of ranks there. Plain loads in a pass of their
    own beat vector gathers. They run a little past the node, where items still name some row.
    """
    found = context.work.tags

    def look_up(start: Value, array: Memory, first: Any, stride: Any) -> Callable[[Value], Value]:
        for at in each(0, node.n_rows, LANES):
            rows = [context.row(context.items[start + at + lane]) for lane in range(LANES)]
            words = [
                simd.load(array, first + row * stride, 4 // (array.dtype.bitwidth // 8))
                for row in rows
            ]
            for lane, word in enumerate(words):
                found[at + lane] = simd.lane(simd.reinterpret(word, found), 0)
        return lambda at: cast(simd.load(found, at - start, LANES), types.int64)

    if context.is_sparse:
        column, zero = context.extras.row_ranks, context.fact(feature, layout.RANK_OF_ZERO)
        for row, rank in _entries(context, feature):
            column[row] = rank ^ zero

        def read_sparse(start: Value) -> Callable[[Value], Value]:
            words = look_up(start, column, 0, 1)
            return lambda at: words(at) ^ zero

        yield read_sparse
        for row, _ in _entries(context, feature):
            column[row] = 0
        return
    columns, size = context.columns, context.fact(feature, layout.RANK_SIZE)
    by_rows = node.n_rows < columns.by_rows_below
    first = context.fact(feature, simd.select(by_rows, layout.RANK_IN_ROW_AT, layout.RANKS_AT))
    stride, mask = simd.select(by_rows, columns.row_bytes, 1 << size), (1 << (8 << size)) - 1

    def read(start: Value) -> Callable[[Value], Value]:
        words = look_up(start, columns.ranks, first, stride)
        return lambda at: words(at) & mask

    yield read


def _collect_by_row(context: Context, node: Node, feature: Value, low: Any, high: Any) -> Run:
    end = Variable(context.buffer_at)
    lowest = Variable(simd.splat(context.items, ALL_RANKS))
    highest = Variable(simd.splat(context.items, 0))
    stop = context.list_at(0) + node.stop
    with rank_reader(context, node, feature) as read:
        ranks_at = read(context.list_at(0) + node.start)
        for at in each(context.list_at(0) + node.start, stop, LANES):
            items, inside = context.load(at, stop)
            ranks = ranks_at(at)
            kept = inside & (ranks >= low)
            if high is not None:
                kept &= ranks < high
            ranked = items & context.rankless_mask | ranks << context.rules.rank_shift
            simd.store(context.items, end.value, compress(ranked, kept))
            end.value += count_lanes(kept)
            lowest.value = simd.select(kept, simd.minimum(ranks, lowest.value), lowest.value)
            highest.value = simd.select(kept, simd.maximum(ranks, highest.value), highest.value)
    count = end.value - context.buffer_at
    return Run(context.buffer_at, count, simd.min_lane(lowest.value), simd.max_lane(highest.value))


def _collect_by_entry(context: Context, feature: Value, low: Any, high: Any) -> Run:
    count, lowest, highest = Variable(0), Variable(ALL_RANKS), Variable(0)
    for row, rank in _entries(context, feature):
        item = context.extras.row_items[row]
        with when((item != 0) & (rank >= low) & (rank < high)):
            context.items[context.buffer_at + count.value] = item | rank << context.rules.rank_shift
            count.value += 1
            lowest.value = simd.minimum(rank, lowest.value)
            highest.value = simd.maximum(rank, highest.value)
    return Run(context.buffer_at, count.value, lowest.value, highest.value)


class RunVariable:
    def __init__(self) -> None:
        self._parts = [Variable(0) for _ in Run._fields]

    @property
    def value(self) -> Run:
        return Run(*(part.value for part in self._parts))

    @value.setter
    def value(self, run: Run) -> None:
        for part, new in zip(self._parts, run, strict=True):
            part.value = new


def collect(context: Context, node: Node, feature: Value, low: Any, high: Any = None) -> Run:
    """Copy to the buffer the node's items whose rank in `feature` is in [low, high)."""
    if not context.is_sparse:
        return _collect_by_row(context, node, feature, low, high)
    run = RunVariable()
    with either(context.fact(feature, layout.RANK_OF_ZERO) < low) as (without_zeros, with_zeros):
        with without_zeros:
            run.value = _collect_by_entry(context, feature, low, high)
        with with_zeros:
            run.value = _collect_by_row(context, node, feature, low, high)
    return run.value


def rerank(context: Context, run: Run, new_ranks: Callable[[Value], Any]) -> None:
    for at in each(run.start, run.start + run.count, LANES):
        items, _ = context.load(at, run.start + run.count)
        ranks = new_ranks(context.rank(items))
        ranked = items & context.rankless_mask | ranks << context.rules.rank_shift
        simd.store(context.items, at, ranked)


def bit_length(number: Value) -> Value:
    return 64 - llvm_call("llvm.ctlz.i64", types.int64, number, as_value(False))


def _sort_by_counting(context: Context, run: Run) -> None:
    """Put each item after as many as have a smaller key. Quadratic, but without a branch."""
    keys, places_at = context.work.keys, 2 * layout.FEW_ITEMS
    for at in each(0, run.count, LANES):
        ranks = context.rank(simd.load(context.items, run.start + at)) - run.lowest
        simd.store(keys, at, ranks << _INDEX_BITS | (simd.lane_numbers(ranks) + at))
    for at in each(0, run.count, 2 * _KEY_LANES):
        own = simd.load(keys, at, 2 * _KEY_LANES)
        places = Variable(simd.splat(own, 0))
        for other in each(0, run.count):
            places.value += cast(own > keys[other], types.int32)
        simd.store(keys, places_at + at, places.value)
    for at in each(0, run.count):
        context.items[context.spare_at + keys[places_at + at]] = context.items[run.start + at]


def _sort_by_digits(context: Context, run: Run) -> Value:
    """Radix sort, lowest digit first, to and fro between the buffers; returns where it ends."""
    counts, items = context.work.keys, context.items
    n_bits = bit_length(run.highest - run.lowest)
    widest = simd.minimum(bit_length(run.count) + 1, layout.DIGIT_BITS)
    n_passes = simd.maximum((n_bits + widest - 1) // widest, 1)
    digit_bits = simd.maximum((n_bits + n_passes - 1) // n_passes, 1)
    n_digits, origin = 1 << digit_bits, run.lowest << context.rules.rank_shift
    source, target = Variable(run.start), Variable(context.spare_at)
    for shift in each(context.rules.rank_shift, context.rules.rank_shift + n_bits, digit_bits):

        def digit(item: Value, shift: Value = shift) -> Value:
            return (item - origin) >> shift & (n_digits - 1)

        for at in each(0, n_digits, _KEY_LANES):
            simd.store(counts, at, simd.splat(counts, 0))
        for at in each(source.value, source.value + run.count):
            counts[digit(items[at])] += 1
        before = Variable(simd.splat(counts, 0))
        for at in each(0, n_digits, _KEY_LANES):
            own = simd.load(counts, at)
            sums = prefix_sums(own)
            simd.store(counts, at, before.value + sums - own)
            before.value += simd.lane(sums, _KEY_LANES - 1)
        for at in each(source.value, source.value + run.count):
            item = items[at]
            place = counts[digit(item)]
            counts[digit(item)] = place + 1
            items[target.value + place] = item
        source.value, target.value = target.value, source.value
    return source.value


def sort(context: Context, run: Run) -> Value:
    """Sort a collected run by rank; return where it now starts."""
    start = Variable(context.spare_at)
    is_small = (run.count <= layout.FEW_ITEMS) & (run.highest - run.lowest < 1 << 31 - _INDEX_BITS)
    with either(is_small) as (small, large):
        with small:
            _sort_by_counting(context, run)
        with large:
            start.value = _sort_by_digits(context, run)
    return start.value
