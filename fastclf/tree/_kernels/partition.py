"""Carry out a split: divide the node's lists, keeping their order, and find the threshold."""

from typing import Any, NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, when
from fastclf._compute.values import Value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.categories import order_categories, place_of
from fastclf.tree._kernels.context import Context, Node
from fastclf.tree._kernels.flow import each, either, repeat_while
from fastclf.tree._kernels.items import ALL_RANKS, NO_RANK, collect, read_ranks
from fastclf.tree._kernels.search import Split, random_threshold
from fastclf.tree._kernels.vectors import LANES, compress, count_lanes, fetch


class Division(NamedTuple):
    n_left: Value
    threshold: Value  # without extras, the bits of the ranks on either side of it
    missing_left: Value
    n_categories: Value  # in `category_order`; 0 for a numeric split


def _divide_list(context: Context, node: Node, number: Any, choose: Any) -> Value:
    """Move to the front the items that `choose(place in the node, inside)` picks; count them."""
    memory, first = context.items, context.list_at(number) + node.start
    stop = first + node.n_rows
    left_end, right_end = Variable(first), Variable(context.spare_at)

    def divide(at: Value, inside: Value, is_last: bool) -> None:
        items, goes_left = simd.load(memory, at), choose(at - first, inside) & inside
        n_left = count_lanes(goes_left)
        if is_last:  # beyond the node, another thread may be at work
            simd.store_first(memory, left_end.value, compress(items, goes_left), n_left)
        else:
            simd.store(memory, left_end.value, compress(items, goes_left))
        simd.store(memory, right_end.value, compress(items, ~goes_left))
        left_end.value += n_left
        right_end.value += LANES - n_left

    last = first + ((node.n_rows - 1) & -LANES)
    for at in each(first, last, LANES):
        divide(at, simd.splat(types.boolean, True, LANES), False)
    divide(last, context.load(last, stop)[1], True)
    n_right = stop - left_end.value
    whole = n_right & -LANES
    for at in each(0, whole, LANES):
        simd.store(memory, left_end.value + at, simd.load(memory, context.spare_at + at))
    rest = simd.load(memory, context.spare_at + whole)
    simd.store_first(memory, left_end.value + whole, rest, n_right - whole)
    return left_end.value - first


def _follow(context: Context, node: Node, leader: Value, n_left: Value, n_lists: Value) -> None:
    """Divide the other lists as the leader is. A bit for each row stays in the cache."""
    sides, first = context.work.sides, context.list_at(leader) + node.start
    marks_left = 2 * n_left <= node.n_rows
    start = simd.select(marks_left, first, first + n_left)
    stop = first + simd.select(marks_left, n_left, node.n_rows)

    for at in each(start, stop):
        row = context.row(context.items[at])
        sides[row >> 3] |= 1 << (row & 7)
    for number in each(0, n_lists):

        def goes_left(at: Value, _: Value, number: Value = number) -> Value:
            at += context.list_at(number) + node.start
            rows = [context.row(context.items[at + lane]) for lane in range(LANES)]
            marks = cast(fetch(sides, [row >> 3 for row in rows]), types.int64)
            bits = 1 << (context.row(simd.load(context.items, at)) & 7)
            return (marks & bits == 0) ^ marks_left

        with when(number != leader):
            _divide_list(context, node, number, goes_left)
    for at in each(start, stop):
        sides[context.row(context.items[at]) >> 3] = 0


def _count_below(context: Context, start: Value, count: Value, cut: Value) -> Value:
    """By bisection of a sorted list, whose first rank is below the cut."""
    low, left = Variable(start), Variable(count)
    with repeat_while(lambda: left.value > 1):
        half = left.value >> 1
        low.value += simd.select(context.rank(context.items[low.value + half]) < cut, half, 0)
        left.value -= half
    return low.value + 1 - start


class _Extreme:
    """The least or the greatest of the ranks shown to it."""

    def __init__(self, is_least: bool) -> None:
        self._pick = simd.minimum if is_least else simd.maximum
        self._fold = simd.min_lane if is_least else simd.max_lane
        self._blank = NO_RANK if is_least else -1
        self._lanes = Variable(simd.splat(types.int32, self._blank, LANES))

    def show(self, ranks: Value, mask: Value) -> None:
        shown = simd.select(mask, cast(ranks, types.int32), self._blank)
        self._lanes.value = self._pick(shown, self._lanes.value)

    @property
    def value(self) -> Value:
        return cast(self._fold(self._lanes.value), types.int64)


def midpoint(context: Context, feature: Value, below: Value, above: Value) -> Value:
    low, high = context.level(feature, below), context.level(feature, above)
    middle = low * 0.5 + high * 0.5
    return simd.select((middle >= low) & (middle < high), middle, low)


def divide_node(context: Context, node: Node, split: Split, has_leaves_only: Value) -> Division:
    extras, feature = context.extras, split.feature
    missing = context.fact(feature, layout.N_LEVELS)
    is_categorical = context.fact(feature, layout.IS_CATEGORICAL) != 0
    n_categories = Variable(0)
    if extras is not None:
        with when(is_categorical):
            run = collect(context, node, feature, 0, ALL_RANKS)
            n_categories.value = order_categories(context, node, feature, run, split.variant)

    def is_left(ranks: Value) -> Value:
        if extras is None:
            return ranks < split.cut
        sent_left = simd.select(split.variant == 1, missing, -1)
        mask = Variable((ranks < split.cut) | (ranks == sent_left))
        with when(is_categorical):
            mask.value = place_of(context, ranks) < split.cut
        return mask.value

    is_sorted = (node.n_rows >= context.rules.presorted_from) & (split.variant == 0)
    own = simd.select(is_sorted, context.fact(feature, layout.LIST), -1)
    n_left, below, above, top, lowest, highest = (Variable(0) for _ in range(6))
    with either(own >= 0) as (listed, unlisted):
        with listed:  # the feature's own list is divided already
            start = context.list_at(own) + node.start
            n_left.value = _count_below(context, start, node.n_rows, split.cut)
            for rank, at in (
                (below, n_left.value - 1),
                (above, n_left.value),
                (top, node.n_rows - 1),
            ):
                rank.value = context.rank(context.items[start + at])
        with unlisted:
            ranks_at = read_ranks(context, node, feature)
            extremes = [_Extreme(is_least) for is_least in (False, True, False, True, False)]

            def choose_and_measure(at: Value, inside: Value) -> Value:
                ranks = ranks_at(at)
                masks = ranks < split.cut, ranks >= split.cut, inside, inside, ranks != missing
                for extreme, mask in zip(extremes, masks, strict=True):
                    extreme.show(ranks, inside & mask)
                return is_left(ranks)

            n_left.value = _divide_list(context, node, 0, choose_and_measure)
            for rank, extreme in zip((below, above, top, lowest, highest), extremes, strict=True):
                rank.value = extreme.value
    keeps_lists = (node.n_rows > context.rules.presorted_from) & ~has_leaves_only
    n_lists = simd.select(keeps_lists, context.n_lists, 1)
    with when((n_lists > 1) | (own > 0)):
        _follow(context, node, simd.maximum(own, 0), n_left.value, n_lists)
    left_is_larger = 2 * n_left.value > node.n_rows
    if extras is None:
        ranks = simd.reinterpret(above.value << 32 | below.value, types.float64)
        return Division(n_left.value, ranks, left_is_larger, cast(0, types.int64))
    threshold, missing_left = Variable(0.0), Variable(split.variant == 1)
    with when(~is_categorical):
        threshold.value = midpoint(context, feature, simd.maximum(below.value, 0), above.value)
        drawn = random_threshold(context, node, feature, lowest.value, highest.value)
        threshold.value = simd.select(extras.is_random, drawn, threshold.value)
        threshold.value = simd.select(above.value == missing, float("inf"), threshold.value)
        threshold.value = simd.select(below.value < 0, float("-inf"), threshold.value)
    with when(is_categorical):
        missing_left.value = extras.places[missing] < split.cut
    missing_left.value = simd.select(top.value == missing, missing_left.value, left_is_larger)
    return Division(n_left.value, threshold.value, missing_left.value, n_categories.value)
