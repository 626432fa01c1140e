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
from fastclf.tree._kernels.categories import order_categories
from fastclf.tree._kernels.context import NO_SCORE, Context, Node
from fastclf.tree._kernels.draws import FeatureDraws, draw_thresholds, random_below
from fastclf.tree._kernels.items import collect
from fastclf.tree._kernels.layout import ABREAST, RandomCuts
from fastclf.tree._kernels.splits import Split, SplitChoice


def _read_values(
    context: Context, node: Node, features: list[Value], space: RandomCuts[Memory]
) -> tuple[Value, Value, Value]:
    """Fill `values`; return each lane's least and greatest, and whether any is missing."""
    least = Variable(simd.splat(space.values, math.inf, ABREAST))
    most, has_missing = Variable(-least.value), Variable(least.value != least.value)
    for read in context.cell_readers(node):
        for at in loop(0, node.n_rows):
            values = cast(vector_of([read(at, feature) for feature in features]), types.float64)
            simd.store(space.values, at * ABREAST, values)
            least.value = simd.minimum(values, least.value)
            most.value = simd.maximum(values, most.value)
            has_missing.value |= values != values
    return least.value, most.value, has_missing.value


def _cut_categories(context: Context, node: Node, space: RandomCuts[Memory], lane: Value) -> Value:
    """Put a lane's categories in a random order, with places for values; cut that anywhere."""
    assert context.categories
    feature = cast(space.features[lane], types.int64)
    run = collect(context, node, feature, 0)
    count = order_categories(context, node, feature, run, as_value(0))
    for at in loop(0, node.n_rows):
        space.values[at * ABREAST + lane] = context.categories.places[context.unpacked.tags[at]]
    return 1 + random_below(derive_seed(node.seed, ~feature), -1, count - 1)


def _add_right_sides(context: Context, node: Node, goes_right: Callable[[Value], Value]) -> Value:
    """Fill the histogram by class and lane; return the rows that go right."""
    rows, bins = context.unpacked, context.scans.histogram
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
                place, amounts = rows.first_bins[at], masked(counted(at), rows.amounts[at])
                simd.store(bins, place, simd.load(bins, place, ABREAST) + amounts)
    return n_right.value


def _scores(
    context: Context, node: Node, features: list[Value], n_right: Value
) -> tuple[Value, Value]:
    """Empty the histogram; return each lane's score, and the amount that it sends right."""
    bins, fewest = context.scans.histogram, context.rules.min_leaf_rows
    zeros = simd.splat(bins, 0, ABREAST)
    last = Variable(zeros)

    def on_right(slot: Value) -> Value:
        at = context.classes.present[slot] * ABREAST
        last.value = simd.load(bins, at, ABREAST)
        simd.store(bins, at, zeros)
        return last.value

    scores, right = context.class_score(node, on_right, ABREAST)
    is_allowed = Variable((n_right >= fewest) & (n_right <= node.n_rows - fewest))
    directions = vector_of([cast(context.direction(each), types.float64) for each in features])
    with when(simd.mask_bits(directions != 0) != 0, likely=False):
        obeys = context.obeys(node, directions, right, context.amount(last.value))
        is_allowed.value &= obeys | (directions == 0)
    return simd.select(is_allowed.value, scores, NO_SCORE), right


def _try_abreast(
    context: Context, node: Node, count: Value, draws: FeatureDraws, choice: SplitChoice
) -> None:
    """Try the first `count` waiting features. The other lanes repeat the first."""
    space = context.random_cuts
    assert space and context.categories
    for lane in range(1, ABREAST):
        space.features[lane] = space.features[simd.select(count > lane, lane, 0)]
    features = [cast(space.features[lane], types.int64) for lane in range(ABREAST)]
    least, most, has_missing = _read_values(context, node, features, space)
    thresholds, variants = map(Variable, draw_thresholds(node, features, least, most, has_missing))
    cuts, lanes = Variable(simd.splat(variants.value, 1)), simd.lane_numbers(variants.value)
    for own in loop(0, simd.select(context.categories.order.size > 0, count, 0)):
        with when(context.is_categorical(space.features[own])):
            cut = _cut_categories(context, node, space, own)
            for part, new in ((cuts, cut), (thresholds, cut - 0.5), (variants, 0)):
                part.value = simd.select(lanes == own, new, part.value)

    def goes_right(at: Value) -> Value:
        values = simd.load(space.values, at * ABREAST, ABREAST)
        return (values > thresholds.value) | ((values != values) & (variants.value == 0))

    scores, right = _scores(context, node, features, _add_right_sides(context, node, goes_right))
    scores = simd.select(lanes < count, scores, NO_SCORE)
    varies = (least < most) | (has_missing & (least == most))
    for lane, feature in enumerate(features):
        draws.note(feature, simd.lane(varies, lane))
        parts = (simd.lane(part.value, lane) for part in (cuts, variants, thresholds))
        choice.enter(Split(simd.lane(scores, lane), feature, *parts), simd.lane(right, lane))


def best_random_split(context: Context, node: Node, cancel: Memory) -> Split:
    assert context.random_cuts
    choice, draws, count = SplitChoice(context, node), FeatureDraws(context, node), Variable(0)
    is_open = Variable(True)
    with repeat_while(lambda: draws.goes_on() & is_open.value):
        feature = draws.draw()
        context.random_cuts.features[count.value] = feature
        count.value += draws.may_vary(feature)
        with when((count.value == ABREAST) | ((count.value > 0) & draws.has_enough())):
            _try_abreast(context, node, count.value, draws, choice)
            count.value, is_open.value = 0, ~choice.is_settled() & ~is_cancelled(cancel)
    draws.put_back()
    return choice.winner()
