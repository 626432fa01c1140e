"""Carry out a split: divide the node's lists, keeping their order, and find the threshold."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, when
from fastclf._compute.values import Value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.categories import order_categories, place_of
from fastclf.tree._kernels.context import Context, Node
from fastclf.tree._kernels.flow import each
from fastclf.tree._kernels.items import ALL_RANKS, collect, rank_reader
from fastclf.tree._kernels.search import Split, random_threshold
from fastclf.tree._kernels.vectors import LANES, compress, count_lanes


class Division(NamedTuple):
    n_left: Value
    threshold: Value
    missing_left: Value
    n_categories: Value  # in `category_order`; 0 for a numeric split


def _divide_list(
    context: Context, node: Node, number: Value, read: Any, choose: Callable[[Value, Any], Value]
) -> Value:
    """Move the items that `choose(ranks, inside)` picks to the front; return how many."""
    memory, first = context.items, context.list_at(number) + node.start
    stop, ranks_at = first + node.n_rows, read(first)
    left_end, right_end = Variable(first), Variable(context.spare_at)

    def divide(at: Value, inside: Value, is_last: bool) -> None:
        items, goes_left = simd.load(memory, at), choose(ranks_at(at), inside) & inside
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


class _Extreme:
    """The least or the greatest of the ranks shown to it."""

    def __init__(self, context: Context, is_least: bool) -> None:
        self._pick = simd.minimum if is_least else simd.maximum
        self._fold = simd.min_lane if is_least else simd.max_lane
        self._lanes = Variable(simd.splat(context.items, ALL_RANKS if is_least else -1))

    def show(self, ranks: Value, mask: Value) -> None:
        held = self._lanes.value
        self._lanes.value = simd.select(mask, self._pick(ranks, held), held)

    @property
    def value(self) -> Value:
        return self._fold(self._lanes.value)


def _midpoint(context: Context, feature: Value, below: Value, above: Value) -> Value:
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

    below, highest, top = (_Extreme(context, is_least=False) for _ in range(3))
    above, lowest = (_Extreme(context, is_least=True) for _ in range(2))
    keeps_lists = (node.n_rows > context.rules.presorted_from) & ~has_leaves_only
    n_lists = simd.select(keeps_lists, context.n_lists, 1)
    # The feature's own list is divided already, unless its missing rows go left.
    is_sorted = (node.n_rows >= context.rules.presorted_from) & (split.variant == 0)
    own = simd.select(is_sorted, context.fact(feature, layout.LIST), -1)
    first = simd.select((own == 0) & (n_lists > 1), 1, 0)
    with rank_reader(context, node, feature) as read:

        def choose_and_measure(ranks: Value, inside: Value) -> Value:
            below.show(ranks, inside & (ranks < split.cut))
            above.show(ranks, inside & (ranks >= split.cut))
            if extras is not None:
                top.show(ranks, inside)
                lowest.show(ranks, inside)
                highest.show(ranks, inside & (ranks != missing))
            return is_left(ranks)

        n_left = _divide_list(context, node, first, read, choose_and_measure)
        for number in each(first + 1, n_lists):
            with when(number != own):
                _divide_list(context, node, number, read, lambda ranks, _: is_left(ranks))
    left_is_larger = 2 * n_left > node.n_rows
    if extras is None:
        threshold = _midpoint(context, feature, below.value, above.value)
        return Division(n_left, threshold, left_is_larger, cast(0, types.int64))
    threshold, missing_left = Variable(0.0), Variable(split.variant == 1)
    with when(~is_categorical):
        threshold.value = _midpoint(context, feature, simd.maximum(below.value, 0), above.value)
        drawn = random_threshold(context, node, feature, lowest.value, highest.value)
        threshold.value = simd.select(extras.is_random, drawn, threshold.value)
        threshold.value = simd.select(above.value == missing, float("inf"), threshold.value)
        threshold.value = simd.select(below.value < 0, float("-inf"), threshold.value)
    with when(is_categorical):
        missing_left.value = extras.places[missing] < split.cut
    missing_left.value = simd.select(top.value == missing, missing_left.value, left_is_larger)
    return Division(n_left, threshold.value, missing_left.value, n_categories.value)
