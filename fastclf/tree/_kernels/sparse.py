"""Growth on sparse data, at a cost that follows the cells that are not zero.

A split on a word takes a few rows from a large node, so nothing here passes over a whole node.
A second list holds each row's item with its place in the first list, plus 1, for a rank. It tells
which of a column's entries lie in the node, and lets a split move just those.
"""

from collections.abc import Callable

from numba.core import types

from fastclf._compute import simd, vmath
from fastclf._compute.lanes import vector_of
from fastclf._compute.tracing import Variable, either, loop, when
from fastclf._compute.values import Index, Value, as_value, cast
from fastclf._trees._kernels.bisection import last_where
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.context import (
    ALL_RANKS,
    LOG2_E,
    NO_RANK,
    NO_SCORE,
    ROUNDING,
    Context,
    Node,
    Run,
)
from fastclf.tree._kernels.draws import draw_thresholds
from fastclf.tree._kernels.splits import Sides, Split

_ENTRIES_PER_SEARCH = 10  # reading this many of a column costs as much as one search in a row


def _put(context: Context, place: Value, item: Value) -> None:
    context.items[context.list_at(0) + place] = item & context.rankless_mask
    context.items[context.list_at(1) + context.row(item)] = context.ranked(item, place + 1)


def _place_of(context: Context, item: Value) -> Value:
    return context.rank(context.items[context.list_at(1) + context.row(item)]) - 1


def place_rows(context: Context, n_drawn: Value) -> None:
    for row in loop(0, context.columns.orders.shape[1]):
        context.items[context.list_at(1) + row] = 0
    for place in loop(0, n_drawn):
        _put(context, place, context.items[context.list_at(0) + place])


class CoveredSpan:
    """The rows that `stored_weights` counts. A left child costs only the rows that it lost."""

    def __init__(self, context: Context) -> None:
        self._context, self._start, self._stop = context, Variable(0), Variable(0)

    def _add(self, start: Index, stop: Index, sign: int) -> None:
        context, cells = self._context, self._context.sparse
        assert cells
        for place in loop(start, stop):
            item = context.items[context.list_at(0) + place]
            row, weight = context.row(item), context.weight(item) * sign
            for entry in loop(cells.row_starts[row], cells.row_starts[row + 1]):
                context.pool.stored_weights[cells.row_features[entry]] += weight

    def move_to(self, start: Index, stop: Index) -> None:
        is_prefix = (self._start.value == start) & (self._stop.value >= stop)
        self._add(simd.select(is_prefix, stop, self._start.value), self._stop.value, -1)
        self._add(start, simd.select(is_prefix, start, stop), 1)
        self._start.value, self._stop.value = start, stop


class GainBound:
    """Rules out, unread, the features that are zero in too many of a node's rows to win.

    One side of any cut holds no zeros. With weight w, of the node's W, it gains at most
    w W d / (W - w) under Gini, where d is the greatest squared distance from the node's class
    shares to a pure class, and at most w log(e / p) under entropy, where p is the least share.
    """

    def __init__(self, context: Context, node: Node) -> None:
        self._context, self._node, self._too_light = context, node, Variable(0.0)
        whole = cast(node.weight, types.float64)
        if context.is_entropy:
            self._rate = (vmath.log(whole / node.lightest) + 1.0) * LOG2_E
        else:
            self._rate = 1.0 + (node.term_sum / whole - 2.0 * node.lightest) / whole

    def raise_to(self, score: Value) -> None:
        context, node = self._context, self._node
        gain = simd.maximum(score - context.unsplit_score(node) - ROUNDING * node.weight, 0.0)
        rate = self._rate if context.is_entropy else self._rate + gain / node.weight
        self._too_light.value = gain / rate

    def may_win(self, feature: Value) -> Value:
        return self._context.pool.stored_weights[feature] > self._too_light.value


def collect_stored(context: Context, node: Node, feature: Value, high: Index = ALL_RANKS) -> Run:
    """Copy to the buffer the node's items that are not zero in `feature`, and rank below `high`."""
    items, cells = context.items, context.sparse
    assert cells
    end, lowest, highest = Variable(context.buffer_at), Variable(NO_RANK), Variable(0)

    def keep(item: Value, rank: Value, is_stored: Value) -> None:
        is_kept = is_stored & (rank < high)
        items[end.value] = context.ranked(item, rank)
        end.value += is_kept
        lowest.value = simd.minimum(simd.select(is_kept, rank, NO_RANK), lowest.value)
        highest.value = simd.maximum(simd.select(is_kept, rank, 0), highest.value)

    first, count = (context.info(feature, word) for word in (layout.RANKS_AT, layout.N_ENTRIES))
    with either(count <= node.n_rows * _ENTRIES_PER_SEARCH) as (by_column, by_row):
        with by_column:
            for entry in loop(first, first + count):
                item = items[context.list_at(1) + cells.entry_rows[entry]]
                is_inside = (context.rank(item) > node.start) & (context.rank(item) <= node.stop)
                keep(item, context.rank_word(entry * 4), is_inside)
        with by_row:
            for place in loop(node.start, node.stop):
                item = items[context.list_at(0) + place]
                start, stop = (cells.row_starts[context.row(item) + end] for end in (0, 1))
                at = last_where(lambda at: cells.row_features[at] <= feature, start, stop - start)
                with when(start < stop):
                    keep(item, cells.row_ranks[at], cells.row_features[at] == feature)
    return Run(context.buffer_at, end.value - context.buffer_at, lowest.value, highest.value)


def spread_ranks(context: Context, node: Node, feature: Value) -> None:
    """Put the rank of each of the node's items in `tags`, for cuts that lie below zero."""
    tags, run = context.unpacked.tags, collect_stored(context, node, feature)
    for at in loop(0, node.n_rows, simd.lanes(tags)):
        simd.store(tags, at, simd.splat(tags, context.info(feature, layout.RANK_OF_ZERO)))
    for at in loop(run.start, run.start + run.length):
        item = context.items[at]
        tags[_place_of(context, item) - node.start] = context.rank(item)


def _extremes(
    context: Context, node: Node, feature: Value, run: Run, cut: Value
) -> tuple[Value, Value, Value, Value]:
    """The node's lowest rank, the last below `cut`, the first from it on, and the highest."""
    zero, has_zeros = context.info(feature, layout.RANK_OF_ZERO), run.length < node.n_rows
    below = Variable(simd.select(has_zeros & (zero < cut), zero, -1))
    above = Variable(simd.select(has_zeros & (zero >= cut), zero, NO_RANK))
    for at in loop(run.start, run.start + run.length):
        rank = context.rank(context.items[at])
        below.value = simd.maximum(simd.select(rank < cut, rank, -1), below.value)
        above.value = simd.minimum(simd.select(rank < cut, NO_RANK, rank), above.value)
    lowest = simd.minimum(simd.select(has_zeros, zero, NO_RANK), run.lowest)
    top = simd.maximum(simd.select(has_zeros, zero, 0), run.highest)
    return lowest, below.value, above.value, top


def _keep_moving(context: Context, run: Run, moves: Callable[[Value], Value]) -> Run:
    """The items of a run whose rank `moves` picks, all with rank 1."""
    end = Variable(run.start)
    for at in loop(run.start, run.start + run.length):
        item = context.items[at]
        context.items[end.value] = context.ranked(item, 1)
        end.value += moves(context.rank(item))
    return Run(run.start, end.value - run.start, as_value(1), as_value(1))


def random_side(context: Context, node: Node, feature: Value) -> tuple[Run, Split, Value]:
    """A run of the side that has no zeros, the random split, and whether that is the left side."""
    run, missing = collect_stored(context, node, feature), context.info(feature, layout.N_LEVELS)
    low, high, _, top = _extremes(context, node, feature, run, missing)
    high = simd.maximum(high, low)
    least, most = (vector_of([context.level(feature, rank)]) for rank in (low, high))
    drawn = draw_thresholds(node, [feature], least, most, vector_of([high < top]))
    threshold, variant = (simd.lane(part, 0) for part in drawn)
    cut = last_where(lambda at: context.level(feature, at) <= threshold, low, high - low + 1) + 1

    def is_right(rank: Value) -> Value:
        return (rank >= cut) & ((rank != missing) | (variant == 0))

    zeros_go_right = is_right(context.info(feature, layout.RANK_OF_ZERO))
    run = _keep_moving(context, run, lambda rank: is_right(rank) ^ zeros_go_right)
    return run, Split(as_value(NO_SCORE), feature, cut, variant, threshold), zeros_go_right


def divide(context: Context, node: Node, split: Split, is_left: Callable[[Value], Value]) -> Sides:
    """Swap the rows that part from the zeros to one end of the node."""
    run = collect_stored(context, node, split.feature)
    _, below, above, top = _extremes(context, node, split.feature, run, split.cut)
    zeros_go_left = is_left(context.info(split.feature, layout.RANK_OF_ZERO))
    run = _keep_moving(context, run, lambda rank: is_left(rank) ^ zeros_go_left)
    first = simd.select(zeros_go_left, node.stop - run.length, node.start)
    for at in loop(0, run.length):
        item = context.items[run.start + at]
        _put(context, _place_of(context, item), context.items[context.list_at(0) + first + at])
        _put(context, first + at, item)
    return Sides(
        simd.select(zeros_go_left, node.n_rows - run.length, run.length), below, above, top
    )
