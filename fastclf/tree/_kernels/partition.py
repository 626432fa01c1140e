"""Carry out a split: divide the node's lists, and find the ranks beside the cut."""

from collections.abc import Callable
from typing import NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.lanes import compress, fetch
from fastclf._compute.simd import LANES, count_lanes
from fastclf._compute.tracing import Variable, either, loop, when
from fastclf._compute.values import Index, Value, cast
from fastclf._trees._kernels.bisection import last_where
from fastclf.tree._kernels import layout, sparse
from fastclf.tree._kernels.bins import unpack_node
from fastclf.tree._kernels.categories import order_categories, place_of
from fastclf.tree._kernels.context import Context, Extreme, Node
from fastclf.tree._kernels.items import collect, read_ranks
from fastclf.tree._kernels.splits import Sides, Split


class Division(NamedTuple):
    n_left: Value
    below: Value  # the ranks on either side of the cut; -1 if only missing values go left
    above: Value
    missing_left: Value
    n_categories: Value  # in their order; 0 for a numeric split


def _divide_list(
    context: Context, node: Node, number: Index, choose: Callable[[Value, Value], Value]
) -> Value:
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
    for at in loop(first, last, LANES):
        divide(at, simd.splat(types.boolean, True, LANES), False)
    divide(last, context.load(last, stop)[1], True)
    n_right = stop - left_end.value
    whole = n_right & -LANES
    for at in loop(0, whole, LANES):
        simd.store(memory, left_end.value + at, simd.load(memory, context.spare_at + at))
    rest = simd.load(memory, context.spare_at + whole)
    simd.store_first(memory, left_end.value + whole, rest, n_right - whole)
    return left_end.value - first


def _follow(context: Context, node: Node, leader: Value, n_left: Value, n_lists: Value) -> None:
    """Divide the other lists as the leader is. A bit for each row stays in the cache."""
    sides, first = context.lists.sides, context.list_at(leader) + node.start
    marks_left = 2 * n_left <= node.n_rows
    start = simd.select(marks_left, first, first + n_left)
    stop = first + simd.select(marks_left, n_left, node.n_rows)

    for at in loop(start, stop):
        row = context.row(context.items[at])
        sides[row >> 3] |= 1 << (row & 7)
    for number in loop(0, n_lists):

        def goes_left(at: Value, _: Value, number: Value = number) -> Value:
            at += context.list_at(number) + node.start
            rows = [context.row(context.items[at + lane]) for lane in range(LANES)]
            marks = cast(fetch(sides, [row >> 3 for row in rows]), types.int64)
            bits = 1 << (context.row(simd.load(context.items, at)) & 7)
            return (marks & bits == 0) ^ marks_left

        with when(number != leader):
            _divide_list(context, node, number, goes_left)
    for at in loop(start, stop):
        sides[context.row(context.items[at]) >> 3] = 0


def _divide_dense(
    context: Context, node: Node, split: Split, is_left: Callable[[Value], Value], is_last: Value
) -> Sides:
    own = simd.select(split.variant == 0, context.info(split.feature, layout.LIST), -1)
    n_left, below, above, top = (Variable(0) for _ in Sides._fields)
    with either(own >= 0) as (listed, unlisted):
        with listed:  # the feature's own list is divided already
            start = context.list_at(own) + node.start

            def rank_at(at: Value) -> Value:
                return context.rank(context.items[start + at])

            n_left.value = last_where(lambda at: rank_at(at) < split.cut, 0, node.n_rows) + 1
            below.value, above.value = rank_at(n_left.value - 1), rank_at(n_left.value)
            top.value = rank_at(node.n_rows - 1)
        with unlisted:
            if context.options:
                with when(context.is_all_listed):
                    unpack_node(context, node)
            ranks_at = read_ranks(context, node, split.feature, split.threshold)
            extremes = [Extreme(is_least) for is_least in (False, True, False)]

            def choose_and_measure(at: Value, inside: Value) -> Value:
                ranks = ranks_at(at)
                masks = ranks < split.cut, ranks >= split.cut, inside
                for extreme, mask in zip(extremes, masks, strict=True):
                    extreme.show(ranks, inside & mask)
                return is_left(ranks)

            n_left.value = _divide_list(context, node, 0, choose_and_measure)
            below.value, above.value, top.value = (extreme.value for extreme in extremes)
    n_lists = simd.select(is_last, 1, context.n_lists)
    with when((n_lists > 1) | (own > 0)):
        _follow(context, node, simd.maximum(own, 0), n_left.value, n_lists)
    return Sides(n_left.value, below.value, above.value, top.value)


def _left_is_larger(context: Context, node: Node, n_left: Value) -> Value:
    has_more_rows, middle = 2 * n_left > node.n_rows, node.start + n_left
    is_larger = Variable(has_more_rows)
    with when(context.rules.compares_weights):
        start = simd.select(has_more_rows, middle, node.start)
        weight, _ = context.class_weights(start, simd.select(has_more_rows, node.stop, middle))
        is_larger.value = 2 * simd.select(has_more_rows, node.weight - weight, weight) > node.weight
    return is_larger.value


def divide_node(context: Context, node: Node, split: Split, is_last: Value) -> Division:
    """`is_last` says that the children will be leaves."""
    missing = context.info(split.feature, layout.N_LEVELS)
    is_categorical = context.is_categorical(split.feature)
    n_categories, missing_left = Variable(0), Variable(split.variant == 1)
    if context.categories:
        with when(is_categorical):
            run = collect(context, node, split.feature, 0)
            n_categories.value = order_categories(context, node, split.feature, run, split.variant)
            missing_left.value = context.categories.places[missing] < split.cut

    def is_left(ranks: Value) -> Value:
        mask = Variable(ranks < split.cut)
        if context.options:
            mask.value |= ranks == simd.select(split.variant == 1, missing, -1)
        if context.categories:
            with when(is_categorical):
                mask.value = place_of(context, ranks) < split.cut
        return mask.value

    if context.sparse:
        sides = sparse.divide(context, node, split, is_left)
    else:
        sides = _divide_dense(context, node, split, is_left, is_last)
    goes_left = _left_is_larger(context, node, sides.n_left)
    if context.options:
        goes_left = simd.select(sides.top == missing, missing_left.value, goes_left)
    return Division(sides.n_left, sides.below, sides.above, goes_left, n_categories.value)
