"""Collect a node's items by one feature, and sort them."""

from collections.abc import Callable

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.lanes import compress, prefix_sums, vector_of
from fastclf._compute.simd import LANES, count_lanes
from fastclf._compute.tracing import Variable, either, loop
from fastclf._compute.values import Index, Operand, Value, cast
from fastclf.tree._kernels import layout, sparse
from fastclf.tree._kernels.context import ALL_RANKS, BATCH, Context, Extreme, Node, Run, RunVariable

_FEW_ITEMS = 96  # up to here, sorting compares every pair
_INDEX_BITS = _FEW_ITEMS.bit_length()
_KEY_LANES = 2 * LANES

Reader = Callable[[Value], Value]  # from a place in the node to a vector


def _copy_ranks(context: Context, node: Node, feature: Value) -> None:
    """Plain loads in a pass of their own beat gathers. Items past the node still name some row."""
    first, size = (context.info(feature, word) for word in (layout.RANKS_AT, layout.RANK_SIZE))
    for at in loop(0, node.n_rows, BATCH):
        places = [first + (context.row_at(at + lane) << size) for lane in range(BATCH)]
        for lane, word in enumerate([context.rank_word(place) for place in places]):
            context.unpacked.tags[at + lane] = word


def _rank_values(context: Context, node: Node, feature: Value, threshold: Operand) -> None:
    missing, is_code = context.info(feature, layout.N_LEVELS), context.is_categorical(feature)
    for read in context.cell_readers(node):
        for at in loop(0, node.n_rows, LANES):
            cells = cast(
                vector_of([read(at + lane, feature) for lane in range(LANES)]), types.float64
            )
            ranks = simd.select(is_code, cells, simd.select(cells > threshold, 1.0, 0.0))
            simd.store(context.unpacked.tags, at, simd.select(cells != cells, missing, ranks))


def read_ranks(context: Context, node: Node, feature: Value, threshold: Operand = 0.0) -> Reader:
    """The ranks of an unpacked node's first list, which are left in `tags`.

    Random cuts on dense data have no ranks but a category's code, or 1 above the threshold.
    """
    mask: Index = -1
    if context.sparse:
        sparse.spread_ranks(context, node, feature)
    elif context.random_cuts:
        _rank_values(context, node, feature, threshold)
    else:
        _copy_ranks(context, node, feature)
        mask = (1 << (8 << context.info(feature, layout.RANK_SIZE))) - 1
    return lambda at: cast(simd.load(context.unpacked.tags, at, LANES), types.int64) & mask


def _collect_by_row(
    context: Context, node: Node, feature: Value, low: Index, high: Index | None
) -> Run:
    end = Variable(context.buffer_at)
    lowest, highest = Extreme(is_least=True), Extreme(is_least=False)
    first, ranks_at = context.list_at(0) + node.start, read_ranks(context, node, feature)
    for at in loop(0, node.n_rows, LANES):
        items, inside = context.load(first + at, first + node.n_rows)
        ranks = ranks_at(at)
        kept = inside & (ranks >= low)
        if high is not None:
            kept &= ranks < high
        simd.store(context.items, end.value, compress(context.ranked(items, ranks), kept))
        end.value += count_lanes(kept)
        lowest.show(ranks, kept)
        highest.show(ranks, kept)
    return Run(context.buffer_at, end.value - context.buffer_at, lowest.value, highest.value)


def collect(
    context: Context, node: Node, feature: Value, low: Index, high: Index | None = None
) -> Run:
    """Copy to the buffer the node's items whose rank in `feature` is in [low, high)."""
    if not context.sparse:
        return _collect_by_row(context, node, feature, low, high)
    run, end = RunVariable(), ALL_RANKS if high is None else high
    with either(context.info(feature, layout.RANK_OF_ZERO) < low) as (without_zeros, with_zeros):
        with without_zeros:
            run.value = sparse.collect_stored(context, node, feature, end)
        with with_zeros:
            run.value = _collect_by_row(context, node, feature, low, high)
    return run.value


def _sort_by_counting(context: Context, run: Run) -> None:
    """Put each item after as many as have a smaller key. Quadratic, but without a branch."""
    keys, places_at = context.scans.keys, 2 * _FEW_ITEMS
    for at in loop(0, run.length, LANES):
        ranks = context.rank(simd.load(context.items, run.start + at)) - run.lowest
        simd.store(keys, at, ranks << _INDEX_BITS | (simd.lane_numbers(ranks) + at))
    for at in loop(0, run.length, 2 * _KEY_LANES):
        own = simd.load(keys, at, 2 * _KEY_LANES)
        places = Variable(simd.splat(own, 0))
        for other in loop(0, run.length):
            places.value += cast(own > keys[other], types.int32)
        simd.store(keys, places_at + at, places.value)
    for at in loop(0, run.length):
        context.items[context.spare_at + keys[places_at + at]] = context.items[run.start + at]


def _sort_by_digits(context: Context, run: Run) -> Value:
    """Radix sort, lowest digit first, to and fro between the buffers; returns where it ends."""
    counts, items = context.scans.keys, context.items
    n_bits = simd.bit_length(run.highest - run.lowest)
    widest = simd.minimum(simd.bit_length(run.length) + 1, layout.DIGIT_BITS)
    n_passes = simd.maximum((n_bits + widest - 1) // widest, 1)
    digit_bits = simd.maximum((n_bits + n_passes - 1) // n_passes, 1)
    n_digits, origin = 1 << digit_bits, run.lowest << context.rules.rank_shift
    source, target = Variable(run.start), Variable(context.spare_at)
    for shift in loop(context.rules.rank_shift, context.rules.rank_shift + n_bits, digit_bits):

        def digit(item: Value, shift: Value = shift) -> Value:
            return (item - origin) >> shift & (n_digits - 1)

        for at in loop(0, n_digits, _KEY_LANES):
            simd.store(counts, at, simd.splat(counts, 0))
        for at in loop(source.value, source.value + run.length):
            counts[digit(items[at])] += 1
        before = Variable(simd.splat(counts, 0))
        for at in loop(0, n_digits, _KEY_LANES):
            own = simd.load(counts, at)
            sums = prefix_sums(own)
            simd.store(counts, at, before.value + sums - own)
            before.value += simd.lane(sums, _KEY_LANES - 1)
        for at in loop(source.value, source.value + run.length):
            item = items[at]
            place = counts[digit(item)]
            counts[digit(item)] = place + 1
            items[target.value + place] = item
        source.value, target.value = target.value, source.value
    return source.value


def sort(context: Context, run: Run) -> Value:
    """Sort a collected run by rank; return where it now starts."""
    start = Variable(context.spare_at)
    is_small = (run.length <= _FEW_ITEMS) & (run.highest - run.lowest < 1 << 31 - _INDEX_BITS)
    with either(is_small) as (small, large):
        with small:
            _sort_by_counting(context, run)
        with large:
            start.value = _sort_by_digits(context, run)
    return start.value
