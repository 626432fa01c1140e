"""Score every cut of one feature, in one of three ways that give the same answer.

A cut sends the ranks from it upwards to the right. Scans run downwards and add up the right
side; the left is the rest of the node. So a run can omit the rows of the lowest rank, which in
counts, pixels and sparse data are most of them. Among equal scores the lowest cut wins.
"""

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.lanes import first_lane_everywhere, suffix_sums
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, either, loop, when
from fastclf._compute.values import Value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.bins import add_feature, add_run
from fastclf.tree._kernels.context import NO_SCORE, Context, Node, Run, RunVariable
from fastclf.tree._kernels.items import sort
from fastclf.tree._kernels.screening import Buckets, is_worth_screening, screen


class _Argmax:
    """The best score so far and its tag, in each lane or as scalars."""

    def __init__(self, tag: Value) -> None:
        score = simd.splat(types.float64, NO_SCORE, tag.lanes) if tag.lanes else NO_SCORE
        self.score, self.tag = Variable(score), Variable(tag)

    def offer(self, is_allowed: Value, score: Value, tag: Value) -> None:
        score = simd.select(is_allowed, score, NO_SCORE)
        self.tag.value = simd.select(score >= self.score.value, tag, self.tag.value)
        self.score.value = simd.maximum(score, self.score.value)

    def result(self) -> tuple[Value, Value]:
        tags = self.tag.value
        if not tags.lanes:
            return self.score.value, tags
        best = simd.max_lane(self.score.value)
        unwanted = 2 ** (tags.bits - 1) - 1
        return best, simd.min_lane(simd.select(self.score.value == best, tags, unwanted))


def _allowed_places(
    context: Context, node: Node, run: Run, is_listed: Value
) -> tuple[Value, Value]:
    """The first and last item that may start the right side."""
    fewest = context.rules.min_leaf_rows
    # Before a buffer lies an item of rank 0, but before a list's run lies another node.
    first = simd.maximum(fewest - (node.n_rows - run.length), cast(is_listed, types.int64))
    return run.start + first, run.start + run.length - fewest


def _scan_two_classes(
    context: Context,
    node: Node,
    run: Run,
    places: tuple[Value, Value],
    direction: Value,
    buckets: Buckets,
) -> tuple[Value, Value]:
    first, last = places
    second_class = context.classes.present[1]
    carries = [Variable(context.no_weights()) for _ in range(2)]
    leader = _Argmax(simd.splat(context.items, 0))

    def summed(weights: Value, carry: Variable) -> Value:
        sums, before = suffix_sums(weights), carry.value
        carry.value += first_lane_everywhere(sums)
        return sums + before

    for at in loop(run.start + run.length - LANES, first - LANES, -LANES):
        place = simd.lane_numbers(context.items) + at
        items = simd.select(place >= first, simd.load(context.items, at), 0)
        weights, is_second = context.weight(items), context.label(items) == second_class
        if context.is_weighted:
            right = summed(weights, carries[0])
            right_second = summed(simd.select(is_second, weights, 0), carries[1])
        else:
            paired = simd.select(is_second, weights | weights << 32, weights)
            both = Variable(summed(paired, carries[0]))
            with when(buckets.shift >= 0):
                both.value += simd.select(place >= first, buckets.dropped_above(context, items), 0)
            right, right_second = context.unpaired(both.value)
        left = context.amount(node.weight) - right
        starts_level = (items ^ simd.load(context.items, at - 1)) > context.rankless_mask
        is_allowed = Variable(
            starts_level & (place >= first) & (place <= last) & context.heavy_enough(left, right)
        )
        with when(direction != 0):
            is_allowed.value &= context.obeys(node, direction, right, right_second)
        leader.offer(is_allowed.value, context.two_class_score(node, right, right_second), items)
    score, item = leader.result()
    return score, context.rank(item)


def _scan_many_classes(
    context: Context, node: Node, run: Run, places: tuple[Value, Value]
) -> tuple[Value, Value]:
    """Moving a row changes one term on each side, however many classes there are."""
    first, last = places
    term, amount = context.term, context.amount
    for slot in loop(0, node.n_present):
        context.classes.running[context.classes.present[slot]] = 0
    total = amount(node.weight)
    right = Variable(amount(context.no_weight()))
    left_terms, right_terms = Variable(node.term_sum), Variable(0.0)
    leader = _Argmax(cast(0, types.int64))
    for at in loop(run.start + run.length - 1, first - 1, -1):
        item = context.items[at]
        label, weight = context.label(item), context.weight(item)
        moved = context.classes.running[label]
        context.classes.running[label] = moved + weight
        on_left = amount(context.classes.totals[label] - moved)
        on_right, step = amount(moved), amount(weight)
        right.value += step
        if context.is_entropy:
            left_terms.value += term(on_left - step) - term(on_left)
            right_terms.value += term(on_right + step) - term(on_right)
        else:
            left_terms.value += step * (step - 2.0 * on_left)
            right_terms.value += step * (step + 2.0 * on_right)
        left, left_sum = total - right.value, left_terms.value
        if context.is_weighted and not context.is_entropy:
            left_sum = simd.minimum(left_sum, left * left)  # rounding, beside a very light side
        starts_level = (item ^ context.items[at - 1]) > context.rankless_mask
        is_allowed = starts_level & (at <= last) & context.heavy_enough(left, right.value)
        score = context.score(left, left_sum, right.value, right_terms.value)
        leader.offer(is_allowed, score, item)
    score, item = leader.result()
    return score, context.rank(item)


def _scan_histogram(
    context: Context, node: Node, run: Run, n_bins: Value, stride: Value
) -> tuple[Value, Value]:
    """One bin for each rank and class, so nothing is approximated and nothing sorted."""
    bins = context.scans.histogram
    width, fewest = simd.lanes(bins), context.rules.min_leaf_rows
    row_counts_at = context.n_classes * n_bins

    def bin_of(items: Value) -> Value:
        label = cast(context.label(items), types.int32)
        return label * n_bins + cast(context.rank(items), types.int32) - run.lowest

    add_run(context, run, bin_of)
    with when(fewest > 1):
        for at in loop(run.start, run.start + run.length):
            bins[row_counts_at + context.rank(context.items[at]) - run.lowest] += 1
    leader = _Argmax(simd.splat(types.int32, 0, width))
    zeros, rows_above = simd.splat(bins, 0), Variable(cast(0, bins.dtype))

    def take_sums(at: Value, above: Value) -> Value:
        sums = suffix_sums(simd.load(bins, at)) + above
        simd.store(bins, at, zeros)
        return sums

    for at in loop(n_bins - width, -1, -width):

        def on_right(slot: Value) -> Value:
            above = simd.select(at == n_bins - width, 0, context.classes.running[slot])
            sums = take_sums(context.classes.present[slot] * stride + at, above)
            context.classes.running[slot] = simd.lane(sums, 0)
            return sums

        score, _ = context.class_score(node, on_right, width)
        is_allowed = Variable(simd.splat(types.boolean, True, width))
        with when(fewest > 1):
            n_right = take_sums(row_counts_at + at, rows_above.value)
            rows_above.value = simd.lane(n_right, 0)
            is_allowed.value = (n_right >= fewest) & (n_right <= node.n_rows - fewest)
        leader.offer(is_allowed.value, score, simd.lane_numbers(types.int32, width) + at)
    score, offset = leader.result()
    return score, run.lowest + offset


def _histogram_cost(context: Context, node: Node, n_bins: Value) -> Value:
    """Of a scan, roughly, in processor cycles."""
    per_class, per_vector = (56, 70) if context.is_entropy else (14, 30)
    return n_bins * (node.n_present * per_class + per_vector) // 16


def _histogram_is_quicker(context: Context, node: Node, run: Run, n_bins: Value) -> Value:
    per_item = simd.select(node.n_present == 2, 12 if context.is_entropy else 8, 14)
    fits = n_bins * (context.n_classes + 1) <= context.scans.histogram.size
    return fits & (_histogram_cost(context, node, n_bins) < run.length * per_item + 60)


def _bins_for(context: Context, n_levels: Value) -> Value:
    width = simd.lanes(context.scans.histogram)
    return (n_levels + width - 1) & -width


def needs_no_collecting(context: Context, node: Node, feature: Value) -> Value:
    """Whether a bin for every level is cheaper than finding out which levels the node spans."""
    n_bins = _bins_for(context, context.info(feature, layout.N_LEVELS))
    fits = (n_bins <= layout.CLASS_BINS) & (
        context.n_classes * layout.CLASS_BINS <= context.scans.histogram.size
    )
    is_full = 2 * context.info(feature, layout.N_LOWEST) < context.columns.orders.shape[1]
    is_cheap = _histogram_cost(context, node, n_bins) < 3 * node.n_rows + 100
    return context.allows_any_size & fits & is_full & is_cheap


def binned_run(context: Context, node: Node, feature: Value) -> Run:
    """Put the node in the histogram. The run that stands for this has no items."""
    n_levels, zero = context.info(feature, layout.N_LEVELS), cast(0, types.int64)
    add_feature(context, node, feature)
    return Run(context.buffer_at, zero, zero, n_levels - 1)


def _best_in_order(
    context: Context, node: Node, given: Run, is_listed: Value, direction: Value, to_beat: Value
) -> tuple[Value, Value]:
    score, cut, run, shift = Variable(NO_SCORE), Variable(0), RunVariable(), Variable(-1)
    run.value = given
    with when(~is_listed):
        if not context.is_weighted:
            with when((direction == 0) & is_worth_screening(context, node, given)):
                run.value, shift.value = screen(context, node, given, to_beat)
        with when(run.value.length > 0):
            run.value = run.value._replace(start=sort(context, run.value))
    places = _allowed_places(context, node, run.value, is_listed)
    with when(run.value.length > 0), either(node.n_present == 2) as (two, many):
        with two:
            buckets = Buckets(given.lowest, shift.value)
            best = _scan_two_classes(context, node, run.value, places, direction, buckets)
            score.value, cut.value = best
        with many:
            score.value, cut.value = _scan_many_classes(context, node, run.value, places)
    return score.value, cut.value


def best_cut(
    context: Context, node: Node, run: Run, is_listed: Value, direction: Value, to_beat: Value
) -> tuple[Value, Value]:
    """The best score and its cut, or anything lower if that falls short of `to_beat`.

    `is_listed` says that the run lies in a presorted list.
    """
    n_bins, is_binned = _bins_for(context, run.highest - run.lowest + 1), run.length == 0
    score, cut = Variable(to_beat), Variable(0)
    by_histogram = ~is_listed & (direction == 0) & _histogram_is_quicker(context, node, run, n_bins)
    with either(is_binned | by_histogram) as (binned, ordered):
        with binned:
            stride = simd.select(is_binned, layout.CLASS_BINS, n_bins)
            score.value, cut.value = _scan_histogram(context, node, run, n_bins, stride)
        with ordered:
            found = _best_in_order(context, node, run, is_listed, direction, to_beat)
            score.value, cut.value = found
    return score.value, cut.value
