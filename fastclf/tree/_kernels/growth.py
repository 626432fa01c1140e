"""Grow trees depth first, as CART does (Breiman, Friedman, Olshen and Stone 1984)."""

from typing import Any

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.atomics import is_cancelled
from fastclf._compute.jit import kernel
from fastclf._compute.random import derive_seed
from fastclf._compute.tracing import Variable, traced, when
from fastclf._compute.values import Memory, Value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.bins import unpack_node
from fastclf.tree._kernels.categories import put_heaviest_classes_first
from fastclf.tree._kernels.context import NO_SCORE, ROUNDING, Context, Node
from fastclf.tree._kernels.flow import each, either, repeat_while
from fastclf.tree._kernels.layout import Columns, Extras, Rules, Sample, Trees, Work
from fastclf.tree._kernels.partition import Division, divide_node, midpoint
from fastclf.tree._kernels.sampling import NODE_STREAM, fill_lists, reset_features
from fastclf.tree._kernels.search import Split, best_split
from fastclf.tree._kernels.vectors import LANES, compress, count_lanes


def _class_weights(context: Context, start: Value, stop: Value) -> tuple[Value, Value]:
    """The weight of some rows of the first list, and the part of it that has label 1."""
    total, second = Variable(context.no_weights()), Variable(context.no_weights())
    for at in each(context.list_at(0) + start, context.list_at(0) + stop, LANES):
        items, _ = context.load(at, context.list_at(0) + stop)
        weights = context.weight(items)
        total.value += weights
        second.value += simd.select(context.label(items) == 1, weights, 0)
    return simd.sum_lanes(total.value), simd.sum_lanes(second.value)


def _tally(context: Context, start: Value, stop: Value) -> None:
    totals = context.work.totals
    with either(context.n_classes == 2) as (two, many):
        with two:
            total, second = _class_weights(context, start, stop)
            totals[0], totals[1] = total - second, second
        with many:
            for label in each(0, context.n_classes, LANES):
                simd.store(totals, label, simd.splat(totals, 0))
            for place in each(context.list_at(0) + start, context.list_at(0) + stop):
                item = context.items[place]
                totals[context.label(item)] += context.weight(item)


def _saved_at(context: Context, at: Value) -> Value:
    return at // layout.ENTRY_WORDS * context.work.totals.size


def _find_totals(context: Context, at: Value, start: Value, stop: Value) -> None:
    """Of two large siblings, tally only the smaller; the other is the rest of their parent."""
    stack, totals, saved = context.work.stack, context.work.totals, context.work.saved
    is_left, is_known = (
        stack[at + layout.SAVED] == kind for kind in (layout.PARENT, layout.ITSELF)
    )
    right = simd.select(is_left, at - layout.ENTRY_WORDS, at)
    end = stack[right + layout.STOP]
    is_rest = is_known | (is_left & (end - stop < stop - start))
    _tally(context, simd.select(is_rest, stop, start), simd.select(is_rest, end, stop))
    with when(is_left | is_known):
        for label in each(0, context.n_classes, LANES):
            place, tallied = _saved_at(context, right) + label, simd.load(totals, label)
            rest = simd.load(saved, place) - tallied
            simd.store(totals, label, simd.select(is_rest, rest, tallied))
            simd.store(saved, place, simd.select(is_rest, tallied, rest))


def _save_totals(context: Context, node: Node, at: Value) -> Value:
    """Keep a node's totals for its children, if that pays and there is room."""
    work, place = context.work, _saved_at(context, at)
    is_saved = (node.n_rows > 64 + context.n_classes) & (place < work.saved.size)
    with when(is_saved):
        for label in each(0, context.n_classes, LANES):
            simd.store(work.saved, place + label, simd.load(work.totals, label))
    return is_saved


def _open_node(context: Context, at: Value) -> Node:
    """The node at a place in the stack, with its totals and classes filled in."""
    stack, totals, present = context.work.stack, context.work.totals, context.work.present
    start, stop = stack[at + layout.START], stack[at + layout.STOP]
    _find_totals(context, at, start, stop)
    n_present, term_sum = Variable(0), Variable(0.0)
    weight, heaviest = Variable(context.no_weight()), Variable(context.no_weight())
    with either(context.n_classes <= 4) as (few, many):
        with few:
            for label in each(0, context.n_classes):
                present[n_present.value] = label
                n_present.value += totals[label] > 0
        with many:
            for label in each(0, context.n_classes, LANES):
                labels, is_present = (
                    simd.lane_numbers(context.items) + label,
                    simd.load(totals, label) > 0,
                )
                simd.store(present, n_present.value, compress(labels, is_present))
                n_present.value += count_lanes(is_present)
    last = Variable(context.no_weight())
    for slot in each(0, n_present.value):
        last.value = totals[present[slot]]
        weight.value += last.value
        heaviest.value = simd.maximum(last.value, heaviest.value)
        term_sum.value += context.term(context.amount(last.value))
    lowest, highest = (_real(stack[at + w]) for w in (layout.LOWEST_SHARE, layout.HIGHEST_SHARE))
    figures = weight.value, heaviest.value, last.value, n_present.value, term_sum.value
    return Node(start, stop, stop - start, stack[at + layout.SEED], *figures, lowest, highest)


def _real(word: Value) -> Value:
    return simd.reinterpret(word, types.float64)


def _set_entry(context: Context, at: Any, *words: Any) -> None:
    for offset, word in enumerate(words):
        if offset >= layout.LOWEST_SHARE:
            word = simd.reinterpret(cast(word, types.float64), types.int64)
        context.work.stack[at + offset] = word


class _Writer:
    def __init__(self, context: Context, out: Any) -> None:
        self.context, self.out = context, out
        self.counts = [Variable(0) for _ in range(4)]
        self.n_splits, self.n_leaves, self.n_leaf_classes, self.n_listed = self.counts

    def leaf(self, node: Node) -> None:
        out, work, at = self.out, self.context.work, self.n_leaves.value
        out.feature[self.n_splits.value + at] = layout.LEAF
        out.leaf_rows[at], out.n_leaf_classes[at] = node.n_rows, node.n_present
        for slot in each(0, node.n_present):
            label = work.present[slot]
            out.leaf_class[self.n_leaf_classes.value + slot] = label
            out.leaf_weight[self.n_leaf_classes.value + slot] = work.totals[label]
        self.n_leaf_classes.value += node.n_present
        self.n_leaves.value += 1

    def split(self, split: Split, division: Division) -> None:
        context, out, at = self.context, self.out, self.n_splits.value
        out.feature[at + self.n_leaves.value] = split.feature
        out.threshold[at], out.missing_left[at] = division.threshold, division.missing_left
        self.n_splits.value += 1
        if context.extras is None:
            out.n_listed[at] = split.feature  # for `finish`
            return
        first = simd.select(division.missing_left, split.cut, 0)
        stop = simd.select(division.missing_left, division.n_categories, split.cut)
        count = simd.select(division.n_categories > 0, stop - first, 0)
        for place in each(0, count):
            rank = context.extras.category_order[first + place]
            out.listed[self.n_listed.value + place] = context.level(split.feature, rank)
        out.n_listed[at] = count
        self.n_listed.value += count

    def finish(self) -> None:
        """Turn pairs of ranks into thresholds. In one pass, the cache misses overlap."""
        out = self.out
        for at in each(0, self.n_splits.value if self.context.extras is None else 0):
            ranks = simd.reinterpret(out.threshold[at], types.int64)
            below, above = ranks & 0xFFFFFFFF, ranks >> 32
            out.threshold[at] = midpoint(self.context, out.n_listed[at], below, above)


def _gain_to_beat(context: Context) -> Any:
    """Under `max_leaf_nodes`, the least gain on a path that best-first growth could still take."""
    return context.extras.best_gains[0]


def _note_gain(context: Context, gain: Value) -> None:
    """Replace the least of the best gains, unless there is no limit on leaves."""
    heap = context.extras.best_gains
    size, hole, is_sinking = heap.size - 1, Variable(0), Variable(True)
    with when((size > 0) & (gain > heap[0])):
        with repeat_while(lambda: is_sinking.value & (2 * hole.value + 1 < size)):
            child = 2 * hole.value + 1
            child += (child + 1 < size) & (heap[child + 1] < heap[child])
            is_sinking.value = heap[child] < gain
            with when(is_sinking.value):
                heap[hole.value] = heap[child]
                hole.value = child
        heap[hole.value] = gain


def _child_bounds(context: Context, node: Node, split: Split, middle: Value) -> list[list[Any]]:
    """A constrained split keeps its sides' shares apart, at the mean of the two."""
    bounds = [[Variable(node.lowest_share), Variable(node.highest_share)] for _ in range(2)]
    direction = context.fact(split.feature, layout.DIRECTION)
    if context.extras is not None:
        with when(direction != 0):
            total, second = _class_weights(context, node.start, middle)
            left_share = cast(second, types.float64) / total
            right_second = cast(context.work.totals[1] - second, types.float64)
            mean = (left_share + right_second / (node.weight - total)) * 0.5
            with either(direction > 0) as (rising, falling):
                with rising:
                    bounds[0][1].value = bounds[1][0].value = mean
                with falling:
                    bounds[0][0].value = bounds[1][1].value = mean
    return [[bound.value for bound in side] for side in bounds]


def _grow_node(context: Context, writer: _Writer, top: Variable, cancel: Memory) -> None:
    """Replace the top of the stack by its children, if it has any."""
    rules, at = context.rules, top.value - layout.ENTRY_WORDS
    depth = context.work.stack[at + layout.DEPTH]
    path_gain = _real(context.work.stack[at + layout.PATH_GAIN])
    node = _open_node(context, at)
    may_split = (
        (node.n_present > 1)
        & (node.n_rows >= rules.min_split_rows)
        & (depth < rules.max_depth)
        & (cast(node.heaviest, types.float64) / node.weight < rules.purity)
    )
    slack, is_leaf = ROUNDING * node.weight, Variable(True)
    if context.extras is not None:
        most_gain = context.perfect_score(node) - context.unsplit_score(node) + slack
        may_split &= simd.minimum(most_gain, path_gain) >= _gain_to_beat(context)
    with when(may_split):
        if context.extras is not None:
            put_heaviest_classes_first(context, node.n_present)
        with when(context.extras is not None or node.n_rows < rules.unpacked_below):
            unpack_node(context, node)
        split = best_split(context, node, cancel)
        gain = split.score - context.unsplit_score(node)
        is_worthwhile = (rules.min_gain == 0.0) | (gain + slack >= rules.min_gain)
        with when((split.score > NO_SCORE) & is_worthwhile):
            is_last = depth + 1 >= rules.max_depth
            division = divide_node(context, node, split, is_last)
            writer.split(split, division)
            middle = node.start + division.n_left
            if context.extras is not None:
                # Both errors favour growing; the exact choice among the nodes comes afterwards.
                _note_gain(context, simd.minimum(gain, path_gain) - 2 * ROUNDING * rules.total)
            onward = simd.minimum(gain + slack, path_gain)
            bounds = _child_bounds(context, node, split, middle)
            is_saved = _save_totals(context, node, at)
            for side, span in enumerate([(node.start, middle), (middle, node.stop)]):
                seed = derive_seed(node.seed, side)
                place = at + (1 - side) * layout.ENTRY_WORDS
                saved = simd.select(is_saved, (layout.PARENT, layout.ITSELF)[side], layout.NOTHING)
                _set_entry(context, place, *span, depth + 1, seed, saved, *bounds[side], onward)
            is_leaf.value = False
    with when(is_leaf.value):
        writer.leaf(node)
    top.value += simd.select(is_leaf.value, -layout.ENTRY_WORDS, layout.ENTRY_WORDS)


def _mark_rows(context: Context, at: Value, is_marked: bool) -> tuple[Value, Value]:
    start, stop = context.work.stack[at + layout.START], context.work.stack[at + layout.STOP]
    _mark_span(context, start, stop, is_marked)
    return start, stop


def _mark_span(context: Context, start: Value, stop: Value, is_marked: bool) -> None:
    """Let sparse columns tell which of their entries belong to the node."""
    for place in each(context.list_at(0) + start, context.list_at(0) + stop):
        item = context.items[place] & context.rankless_mask
        context.extras.row_items[context.row(item)] = item if is_marked else 0


@traced
def _grow(
    arguments: Any, out: Any, seeds: Memory, n_pending: Value, most_nodes: Value, cancel: Memory
) -> Value:
    context = Context(*arguments)
    writer, top = _Writer(context, out), Variable(0)
    context.items[context.buffer_at - 1] = context.items[context.spare_at - 1] = 0
    for tree in each(0, seeds.size):
        reset_features(context, seeds[tree])
        with when(n_pending == 0):
            n_rows = fill_lists(context, seeds[tree], cancel)
            seed = derive_seed(seeds[tree], NODE_STREAM)
            _set_entry(context, 0, 0, n_rows, 0, seed, layout.NOTHING, 0.0, 1.0, float("inf"))
        if context.extras is not None:
            for at in each(0, context.extras.best_gains.size):
                context.extras.best_gains[at] = NO_SCORE
        before = [count.value for count in writer.counts]
        top.value, n_left = simd.maximum(n_pending, 1) * layout.ENTRY_WORDS, Variable(most_nodes)
        with repeat_while(lambda: (top.value > 0) & (n_left.value > 0) & ~is_cancelled(cancel)):
            if context.is_sparse:
                span = _mark_rows(context, top.value - layout.ENTRY_WORDS, True)
            _grow_node(context, writer, top, cancel)
            if context.is_sparse:
                _mark_span(context, *span, False)
            n_left.value -= 1
        for column, count in enumerate(writer.counts):
            out.sizes[tree * len(before) + column] = count.value - before[column]
    writer.finish()
    return top.value // layout.ENTRY_WORDS


@kernel
def grow(
    arguments: tuple[Columns, Rules, Sample, Work, Extras | None],
    out: Trees,
    seeds: Array,
    n_pending: int,
    most_nodes: int,
    cancel: Array,
) -> Any:
    """Grow a tree for each seed; return how many nodes the last one left on the stack.

    Unless `n_pending` is 0, go on from that many nodes on the stack, in lists already filled.
    """
    return _grow(arguments, out, seeds, n_pending, most_nodes, cancel)
