"""Score every cut of one feature, in one of three ways that give the same answer.

A cut sends the ranks from it upwards to the right. Scans run downwards and add up the right
side; the left is the rest of the node. So a run can omit the rows of the lowest rank, which in
counts, pixels and sparse data are most of them. Among equal scores the lowest cut wins.
"""

from typing import Any

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, when
from fastclf._compute.values import Value, cast
from fastclf.tree._kernels.context import NO_SCORE, Context, Node, Run
from fastclf.tree._kernels.flow import each, either
from fastclf.tree._kernels.items import sort
from fastclf.tree._kernels.vectors import LANES, first_lane_everywhere, suffix_sums, to_real


class _Leader:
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


def _allowed_places(context: Context, node: Node, run: Run, is_listed: Value) -> tuple[Any, Any]:
    """The first and last item that may start the right side."""
    fewest = context.rules.min_leaf_rows
    # Before a buffer lies an item of rank 0, but before a list's run lies another node.
    first = simd.maximum(fewest - (node.n_rows - run.count), cast(is_listed, types.int64))
    return run.start + first, run.start + run.count - fewest


def _obeys(node: Node, direction: Value, left_share: Value, right_share: Value) -> Value:
    is_within = (simd.minimum(left_share, right_share) >= node.lowest_share) & (
        simd.maximum(left_share, right_share) <= node.highest_share
    )
    return is_within & ((right_share - left_share) * direction >= 0.0)


def _scan_two_classes(
    context: Context, node: Node, run: Run, places: tuple[Value, Value], direction: Value
) -> tuple[Value, Value]:
    first, last = places
    second_class = context.work.present[1]
    total = context.amount(node.weight)
    total_second = context.amount(context.work.totals[second_class])
    carries = [Variable(context.no_weights()) for _ in range(2)]
    leader = _Leader(simd.splat(context.items, 0))

    def summed(weights: Value, carry: Variable) -> Value:
        sums, before = suffix_sums(weights), carry.value
        carry.value += first_lane_everywhere(sums)
        return sums + before

    for at in each(run.start + run.count - LANES, first - LANES, -LANES):
        place = simd.lane_numbers(context.items) + at
        items = simd.select(place >= first, simd.load(context.items, at), 0)
        weights, is_second = context.weight(items), context.label(items) == second_class
        if context.is_weighted:
            right = summed(weights, carries[0])
            right_second = summed(simd.select(is_second, weights, 0), carries[1])
        else:
            both = summed(simd.select(is_second, weights | weights << 32, weights), carries[0])
            right = context.amount(both & 0xFFFFFFFF)
            high_half = simd.reinterpret(simd.reinterpret(both, types.uint64) >> 32, both)
            right_second = context.amount(high_half)
        left, left_second = total - right, total_second - right_second
        left_terms = context.term(left_second) + context.term(left - left_second)
        right_terms = context.term(right_second) + context.term(right - right_second)
        starts_level = (items ^ simd.load(context.items, at - 1)) > context.rankless_mask
        is_allowed = Variable(
            starts_level & (place >= first) & (place <= last) & context.heavy_enough(left, right)
        )
        if context.extras is not None:
            with when(direction != 0):
                left_share = to_real(left_second) / to_real(left)
                right_share = to_real(right_second) / to_real(right)
                is_allowed.value &= _obeys(node, direction, left_share, right_share)
        leader.offer(is_allowed.value, context.score(left, left_terms, right, right_terms), items)
    score, item = leader.result()
    return score, context.rank(item)


def _scan_many_classes(
    context: Context, node: Node, run: Run, places: tuple[Value, Value]
) -> tuple[Value, Value]:
    """Moving a row changes one term on each side, however many classes there are."""
    first, last = places
    work, term, amount = context.work, context.term, context.amount
    for slot in each(0, node.n_present):
        work.running[work.present[slot]] = 0
    total = amount(node.weight)
    right = Variable(amount(context.no_weight()))
    left_terms, right_terms = Variable(node.term_sum), Variable(0.0)
    leader = _Leader(cast(0, types.int64))
    for at in each(run.start + run.count - 1, first - 1, -1):
        item = context.items[at]
        label, weight = context.label(item), context.weight(item)
        moved = work.running[label]
        work.running[label] = moved + weight
        on_left, on_right, step = amount(work.totals[label] - moved), amount(moved), amount(weight)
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


def _scan_histogram(context: Context, node: Node, run: Run, n_bins: Value) -> tuple[Value, Value]:
    """One bin for each rank and class, so nothing is approximated and nothing sorted."""
    work, bins = context.work, context.work.histogram
    width, fewest = simd.lanes(bins), context.rules.min_leaf_rows
    row_counts_at = context.n_classes * n_bins
    for at in each(run.start, run.start + run.count):
        item = context.items[at]
        bins[context.label(item) * n_bins + context.rank(item) - run.lowest] += context.weight(item)
    with when(fewest > 1):
        for at in each(run.start, run.start + run.count):
            bins[row_counts_at + context.rank(context.items[at]) - run.lowest] += 1
    leader = _Leader(simd.splat(types.int32, 0, width))
    zeros, rows_above = simd.splat(bins, 0), Variable(cast(0, bins.dtype))
    total = context.amount(node.weight)

    def take_sums(at: Value, above: Value) -> Value:
        sums = suffix_sums(simd.load(bins, at)) + above
        simd.store(bins, at, zeros)
        return sums

    for at in each(n_bins - width, -1, -width):
        right_weights = Variable(zeros)
        left_terms, right_terms = (Variable(simd.splat(types.float64, 0, width)) for _ in range(2))
        for slot in each(0, node.n_present):
            label = work.present[slot]
            above = simd.select(at == n_bins - width, 0, work.running[slot])
            sums = take_sums(label * n_bins + at, above)
            work.running[slot] = simd.lane(sums, 0)
            right_weights.value += sums
            on_right = context.amount(sums)
            right_terms.value += context.term(on_right)
            left_terms.value += context.term(context.amount(work.totals[label]) - on_right)
        right = context.amount(right_weights.value)
        left = total - right
        is_allowed = Variable(context.heavy_enough(left, right))
        with when(fewest > 1):
            n_right = take_sums(row_counts_at + at, rows_above.value)
            rows_above.value = simd.lane(n_right, 0)
            is_allowed.value &= (n_right >= fewest) & (n_right <= node.n_rows - fewest)
        score = context.score(left, left_terms.value, right, right_terms.value)
        leader.offer(is_allowed.value, score, simd.lane_numbers(types.int32, width) + at)
    score, offset = leader.result()
    return score, run.lowest + offset


def _histogram_is_quicker(context: Context, node: Node, run: Run, n_bins: Value) -> Value:
    """Compare rough costs in processor cycles."""
    per_class, per_vector, per_pair_item = (56, 70, 12) if context.is_entropy else (14, 30, 8)
    histogram_cost = n_bins * (node.n_present * per_class + per_vector) // 16
    sorting_cost = run.count * simd.select(node.n_present == 2, per_pair_item, 14) + 60
    fits = n_bins * (context.n_classes + 1) <= context.work.histogram.size
    return fits & (histogram_cost < sorting_cost)


def best_cut(
    context: Context, node: Node, run: Run, is_listed: Value, direction: Value
) -> tuple[Value, Value]:
    """The best score and its cut. `is_listed` says that the run lies in a presorted list."""
    width = simd.lanes(context.work.histogram)
    n_bins = (run.highest - run.lowest + width) & -width
    score, cut, start = Variable(NO_SCORE), Variable(0), Variable(run.start)
    by_histogram = ~is_listed & (direction == 0) & _histogram_is_quicker(context, node, run, n_bins)
    with either(by_histogram) as (binned, ordered):
        with binned:
            score.value, cut.value = _scan_histogram(context, node, run, n_bins)
        with ordered:
            with when(~is_listed):
                start.value = sort(context, run)
            in_order = run._replace(start=start.value)
            places = _allowed_places(context, node, in_order, is_listed)
            with either(node.n_present == 2) as (two, many):
                with two:
                    found = _scan_two_classes(context, node, in_order, places, direction)
                    score.value, cut.value = found
                with many:
                    score.value, cut.value = _scan_many_classes(context, node, in_order, places)
    return score.value, cut.value
