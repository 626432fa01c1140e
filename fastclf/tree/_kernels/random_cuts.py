"""The best of one random cut for each candidate feature (Geurts, Ernst and Wehenkel 2006).

Nothing is sorted. A few features go abreast, one in each lane of a vector, so that a node makes
two passes for all of them: one finds their extents, and one adds up the right sides.
"""

import math
from collections.abc import Callable

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.atomics import is_cancelled
from fastclf._compute.lanes import vector_of
from fastclf._compute.random import derive_seed
from fastclf._compute.tracing import Variable, either, loop, repeat_while, when
from fastclf._compute.values import Memory, Value, as_value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.categories import order_categories, place_of
from fastclf.tree._kernels.context import NO_RANK, NO_SCORE, Context, Node
from fastclf.tree._kernels.draws import (
    DrawnCuts,
    FeatureDraws,
    draw_cuts,
    draw_thresholds,
    random_below,
)
from fastclf.tree._kernels.items import collect
from fastclf.tree._kernels.layout import ABREAST, RandomCuts
from fastclf.tree._kernels.splits import Contest, Split


def _narrow(scalars: list[Value]) -> Value:
    return vector_of([cast(scalar, types.int32) for scalar in scalars])


def _cut_categories(
    context: Context, node: Node, space: RandomCuts[Memory], cuts: Variable, variants: Variable
) -> None:
    """Put categories in a random order, with places for ranks, and cut that anywhere."""
    for lane in loop(0, ABREAST):
        feature = cast(space.features[lane], types.int64)
        with when(context.is_categorical(feature)):
            run = collect(context, node, feature, 0)
            count = order_categories(context, node, feature, run, as_value(0))
            for at in loop(lane, node.n_rows * ABREAST, ABREAST):
                space.ranks[at] = simd.lane(place_of(context, simd.load(space.ranks, at, 1)), 0)
            cut = 1 + random_below(derive_seed(node.seed, ~feature), -1, count - 1)
            is_own = simd.lane_numbers(cuts.value) == lane
            cuts.value = simd.select(is_own, cut, cuts.value)
            variants.value = simd.select(is_own, 0, variants.value)


def _add_right_sides(context: Context, node: Node, goes_right: Callable[[Value], Value]) -> Value:
    """Fill the histogram by class and lane; return the rows that go right."""
    rows, bins = context.rows, context.scans.histogram
    n_right = Variable(simd.splat(types.int32, 0, ABREAST))

    def counted(at: Value) -> Value:
        mask = goes_right(at)
        n_right.value += cast(mask, types.int32)
        return mask

    def masked(mask: Value, amount: Value) -> Value:
        return simd.select(mask, simd.splat(bins, amount, ABREAST), 0)

    with either(node.n_present == 2) as (two, many):
        with two:  # in registers, since neighbours would queue for the same bins
            first_at, second_at = (context.classes.present[slot] * ABREAST for slot in (0, 1))
            total, second = (Variable(simd.splat(bins, 0, ABREAST)) for _ in range(2))
            for at in loop(0, node.n_rows):
                mask, amount = counted(at), rows.amounts[at]
                of_second = amount * cast(rows.first_bins[at] == second_at, bins.dtype)
                total.value += masked(mask, amount)
                second.value += masked(mask, of_second)
            simd.store(bins, first_at, total.value - second.value)
            simd.store(bins, second_at, second.value)
        with many:
            for at in loop(0, node.n_rows):
                place = rows.first_bins[at]
                simd.store(
                    bins,
                    place,
                    simd.load(bins, place, ABREAST) + masked(counted(at), rows.amounts[at]),
                )
    return n_right.value


def _cut_ranks(
    context: Context, node: Node, features: list[Value], space: RandomCuts[Memory]
) -> tuple[DrawnCuts, Value, Value]:
    """Draw cuts and fill the histogram. Also: which features vary, and the rows that go right."""
    starts = [context.ranks_of(node, feature) for feature in features]
    masks = _narrow([context.rank_mask(feature) for feature in features])
    missing = _narrow([context.info(feature, layout.N_LEVELS) for feature in features])
    low, high, top = (Variable(simd.splat(masks, blank)) for blank in (NO_RANK, 0, 0))
    for at in loop(0, node.n_rows):
        offset = cast(context.rows.offsets[at], types.int64)
        words = [context.rank_word(first + (offset << shift)) for first, shift in starts]
        ranks = vector_of(words) & masks
        simd.store(space.ranks, at * ABREAST, ranks)
        low.value, top.value = simd.minimum(ranks, low.value), simd.maximum(ranks, top.value)
        high.value = simd.maximum(simd.select(ranks == missing, 0, ranks), high.value)
    high.value = simd.maximum(high.value, low.value)
    drawn = draw_cuts(context, node, features, low.value, high.value, top.value)
    cuts, variants = Variable(drawn.cuts), Variable(drawn.variants)
    if context.categories:
        with when(context.categories.order.size > 0):
            _cut_categories(context, node, space, cuts, variants)
    sent_left = simd.select(variants.value == 1, missing, -1)

    def goes_right(at: Value) -> Value:
        ranks = simd.load(space.ranks, at * ABREAST, ABREAST)
        return (ranks >= cuts.value) & (ranks != sent_left)

    drawn = DrawnCuts(cuts.value, variants.value, drawn.thresholds)
    return drawn, low.value < top.value, _add_right_sides(context, node, goes_right)


def _cut_values(
    context: Context, node: Node, features: list[Value], space: RandomCuts[Memory]
) -> tuple[DrawnCuts, Value, Value]:
    """As `_cut_ranks`, from X itself: on a few rows, the searches for ranks would cost the most."""
    least, most = (
        Variable(simd.splat(space.values, end, ABREAST)) for end in (math.inf, -math.inf)
    )
    has_missing = Variable(least.value != least.value)
    for read in context.value_readers():
        for at in loop(0, node.n_rows):
            values = cast(vector_of([read(at, feature) for feature in features]), types.float64)
            simd.store(space.values, at * ABREAST, values)
            least.value, most.value = (
                simd.minimum(values, least.value),
                simd.maximum(values, most.value),
            )
            has_missing.value |= values != values
    drawn = draw_thresholds(node, features, least.value, most.value, has_missing.value)

    def goes_right(at: Value) -> Value:
        values = simd.load(space.values, at * ABREAST, ABREAST)
        return (values > drawn.thresholds) | ((values != values) & (drawn.variants == 0))

    varies = (least.value < most.value) | (has_missing.value & (least.value == most.value))
    return drawn, varies, _add_right_sides(context, node, goes_right)


def _scores(
    context: Context, node: Node, features: list[Value], n_right: Value
) -> tuple[Value, Value]:
    """Empty the histogram; return each lane's score, and the amount that it sends right."""
    bins, fewest = context.scans.histogram, context.rules.min_leaf_rows
    zeros = simd.splat(bins, 0, ABREAST)
    weights, last = Variable(zeros), Variable(zeros)
    left_terms, right_terms = (Variable(simd.splat(types.float64, 0, ABREAST)) for _ in range(2))
    for slot in loop(0, node.n_present):
        label = context.classes.present[slot]
        last.value = simd.load(bins, label * ABREAST, ABREAST)
        simd.store(bins, label * ABREAST, zeros)
        weights.value += last.value
        on_right = context.amount(last.value)
        right_terms.value += context.term(on_right)
        left_terms.value += context.term(context.amount(context.classes.totals[label]) - on_right)
    right = context.amount(weights.value)
    left = context.amount(node.weight) - right
    is_allowed = Variable(
        (n_right >= fewest) & (n_right <= node.n_rows - fewest) & context.heavy_enough(left, right)
    )
    directions = cast(_narrow([context.direction(each) for each in features]), types.float64)
    with when(simd.mask_bits(directions != 0) != 0, likely=False):
        obeys = context.obeys(node, directions, right, context.amount(last.value))
        is_allowed.value &= obeys | (directions == 0)
    scores = context.score(left, left_terms.value, right, right_terms.value)
    return simd.select(is_allowed.value, scores, NO_SCORE), right


def _try_abreast(
    context: Context, node: Node, count: Value, draws: FeatureDraws, contest: Contest
) -> None:
    """Try the first `count` waiting features. The other lanes repeat the first."""
    space = context.random_cuts
    assert space
    for lane in range(1, ABREAST):
        space.features[lane] = space.features[simd.select(count > lane, lane, 0)]
    features = [cast(space.features[lane], types.int64) for lane in range(ABREAST)]
    cuts, variants, n_right = (Variable(simd.splat(types.int32, 0, ABREAST)) for _ in range(3))
    thresholds, varying = Variable(simd.splat(types.float64, 0, ABREAST)), Variable(0)
    with either(context.reads_values(node)) as branches:
        for branch, cut_by in zip(branches, (_cut_values, _cut_ranks), strict=True):
            with branch:
                drawn, varies, n_right.value = cut_by(context, node, features, space)
                cuts.value, variants.value, thresholds.value = drawn
                varying.value = simd.mask_bits(varies)
    scores, right = _scores(context, node, features, n_right.value)
    scores = simd.select(simd.lane_numbers(cuts.value) < count, scores, NO_SCORE)
    for lane, feature in enumerate(features):
        draws.note(feature, varying.value >> lane & 1 != 0)
        parts = (simd.lane(part.value, lane) for part in (cuts, variants, thresholds))
        contest.enter(Split(simd.lane(scores, lane), feature, *parts), simd.lane(right, lane))


def best_random_split(context: Context, node: Node, cancel: Memory) -> Split:
    assert context.random_cuts
    contest, draws, count = Contest(context, node), FeatureDraws(context, node), Variable(0)
    is_open = Variable(True)
    with repeat_while(lambda: draws.goes_on() & is_open.value):
        feature = draws.draw()
        context.random_cuts.features[count.value] = feature
        count.value += draws.may_vary(feature)
        with when((count.value == ABREAST) | ((count.value > 0) & draws.has_enough())):
            _try_abreast(context, node, count.value, draws, contest)
            count.value, is_open.value = 0, ~contest.is_settled() & ~is_cancelled(cancel)
    draws.put_back()
    return contest.winner()
