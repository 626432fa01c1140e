"""The best of one random cut for each candidate feature (Geurts, Ernst and Wehenkel 2006).

Nothing is sorted. A few features go abreast, one in each lane of a vector, so that a node makes
two passes for all of them: one finds their extents, and one adds up the right sides.
"""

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
from fastclf.tree._kernels.draws import Extent, FeatureDraws, draw_cuts, random_below
from fastclf.tree._kernels.items import collect
from fastclf.tree._kernels.layout import ABREAST, RandomCuts
from fastclf.tree._kernels.splits import Contest, Split


def _narrow(scalars: list[Value]) -> Value:
    return vector_of([cast(scalar, types.int32) for scalar in scalars])


def _read_ranks(context: Context, node: Node, features: list[Value], out: Memory) -> list[Extent]:
    starts = [context.ranks_of(node, feature) for feature in features]
    masks = _narrow([context.rank_mask(feature) for feature in features])
    missing = _narrow([context.info(feature, layout.N_LEVELS) for feature in features])
    lowest, highest, top = (Variable(simd.splat(masks, blank)) for blank in (NO_RANK, 0, 0))
    for at in loop(0, node.n_rows):
        offset = cast(context.rows.offsets[at], types.int64)
        words = [context.rank_word(first + (offset << shift)) for first, shift in starts]
        ranks = vector_of(words) & masks
        simd.store(out, at * ABREAST, ranks)
        lowest.value, top.value = simd.minimum(ranks, lowest.value), simd.maximum(ranks, top.value)
        highest.value = simd.maximum(simd.select(ranks == missing, 0, ranks), highest.value)
    bounds = lowest.value, simd.maximum(highest.value, lowest.value), top.value
    return [
        Extent(feature, *(cast(simd.lane(bound, lane), types.int64) for bound in bounds))
        for lane, feature in enumerate(features)
    ]


def _cut_categories(
    context: Context, node: Node, space: RandomCuts[Memory], cuts: Variable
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
            cuts.value = simd.select(simd.lane_numbers(cuts.value) == lane, cut, cuts.value)


def _add_right_sides(
    context: Context, node: Node, ranks: Memory, cuts: Value, sent_left: Value
) -> Value:
    """Fill the histogram by class and lane; return the rows that go right."""
    rows, bins = context.rows, context.scans.histogram
    n_right = Variable(simd.splat(cuts, 0))

    def amounts_right(at: Value) -> Value:
        own = simd.load(ranks, at * ABREAST, ABREAST)
        goes_right = (own >= cuts) & (own != sent_left)
        n_right.value += cast(goes_right, types.int32)
        return simd.select(goes_right, simd.splat(bins, rows.amounts[at], ABREAST), 0)

    with either(node.n_present == 2) as (two, many):
        with two:  # in registers, since neighbours would queue for the same bins
            first_at, second_at = (context.classes.present[slot] * ABREAST for slot in (0, 1))
            total, second = (Variable(simd.splat(bins, 0, ABREAST)) for _ in range(2))
            for at in loop(0, node.n_rows):
                amounts = amounts_right(at)
                total.value += amounts
                is_second = simd.splat(cuts, rows.first_bins[at]) == second_at
                second.value += simd.select(is_second, amounts, 0)
            simd.store(bins, first_at, total.value - second.value)
            simd.store(bins, second_at, second.value)
        with many:
            for at in loop(0, node.n_rows):
                place = rows.first_bins[at]
                simd.store(bins, place, simd.load(bins, place, ABREAST) + amounts_right(at))
    return n_right.value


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
    extents = _read_ranks(context, node, features, space.ranks)
    drawn = draw_cuts(context, node, extents)
    cuts = Variable(_narrow([each.cut for each in drawn]))
    variants = [
        simd.select(context.is_categorical(feature), 0, each.variant)
        for feature, each in zip(features, drawn, strict=True)
    ]
    tops = _narrow([extent.top for extent in extents])
    if context.categories:
        with when(context.categories.order.size > 0):
            _cut_categories(context, node, space, cuts)
    sent_left = simd.select(_narrow(variants) == 1, tops, -1)
    n_right = _add_right_sides(context, node, space.ranks, cuts.value, sent_left)
    scores, right = _scores(context, node, features, n_right)
    scores = simd.select(simd.lane_numbers(tops) < count, scores, NO_SCORE)
    for lane, (feature, lowest, _, top) in enumerate(extents):
        draws.note(feature, lowest < top)
        score, cut = simd.lane(scores, lane), simd.lane(cuts.value, lane)
        split = Split(score, feature, cut, variants[lane], drawn[lane].threshold)
        contest.enter(split, simd.lane(right, lane))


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
