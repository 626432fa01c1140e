"""Grow trees depth first, as CART does (Breiman, Friedman, Olshen and Stone 1984)."""

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.atomics import is_cancelled
from fastclf._compute.jit import traced_kernel
from fastclf._compute.lanes import compress
from fastclf._compute.random import derive_seed
from fastclf._compute.simd import LANES, count_lanes
from fastclf._compute.tracing import Variable, either, loop, repeat_while, when
from fastclf._compute.values import Index, Memory, Operand, Value, cast
from fastclf.tree._kernels import layout, sparse
from fastclf.tree._kernels.bins import unpack_node
from fastclf.tree._kernels.categories import put_heaviest_classes_first
from fastclf.tree._kernels.context import NO_SCORE, ROUNDING, Context, Node
from fastclf.tree._kernels.draws import NODE_STREAM, reset_features
from fastclf.tree._kernels.layout import Grower, RowSample, Rules, Trees
from fastclf.tree._kernels.partition import divide_node
from fastclf.tree._kernels.random_cuts import best_random_split
from fastclf.tree._kernels.samples import fill_lists
from fastclf.tree._kernels.search import best_split
from fastclf.tree._kernels.splits import Split
from fastclf.tree._kernels.writing import Writer


def _tally(context: Context, start: Value, stop: Value) -> None:
    totals = context.classes.totals
    with either(context.n_classes == 2) as (two, many):
        with two:
            total, second = context.class_weights(start, stop)
            totals[0], totals[1] = total - second, second
        with many:
            for label in loop(0, context.n_classes, LANES):
                simd.store(totals, label, simd.splat(totals, 0))
            for place in loop(context.list_at(0) + start, context.list_at(0) + stop):
                item = context.items[place]
                totals[context.label(item)] += context.weight(item)


def _saved_at(context: Context, at: Value) -> Value:
    return at // layout.ENTRY_WORDS * context.classes.totals.size


def _find_totals(context: Context, at: Value, start: Value, stop: Value) -> None:
    """Of two large siblings, tally only the smaller; the other is the rest of their parent."""
    stack, totals, saved = context.stack.entries, context.classes.totals, context.stack.saved
    is_left, is_known = (
        stack[at + layout.SAVED] == kind for kind in (layout.PARENT, layout.ITSELF)
    )
    right = simd.select(is_left, at - layout.ENTRY_WORDS, at)
    end = stack[right + layout.STOP]
    is_rest = is_known | (is_left & (end - stop < stop - start))
    _tally(context, simd.select(is_rest, stop, start), simd.select(is_rest, end, stop))
    with when(is_left | is_known):
        for label in loop(0, context.n_classes, LANES):
            place, tallied = _saved_at(context, right) + label, simd.load(totals, label)
            rest = simd.load(saved, place) - tallied
            simd.store(totals, label, simd.select(is_rest, rest, tallied))
            simd.store(saved, place, simd.select(is_rest, tallied, rest))


def _save_totals(context: Context, node: Node, at: Value) -> Value:
    """Keep a node's totals for its children, if that pays and there is room."""
    place = _saved_at(context, at)
    is_saved = (node.n_rows > 64 + context.n_classes) & (place < context.stack.saved.size)
    with when(is_saved):
        for label in loop(0, context.n_classes, LANES):
            simd.store(context.stack.saved, place + label, simd.load(context.classes.totals, label))
    return is_saved


def _open_node(context: Context, at: Value) -> Node:
    """The node at a place in the stack, with its totals and classes filled in."""
    stack, totals, present = context.stack.entries, context.classes.totals, context.classes.present
    start, stop = stack[at + layout.START], stack[at + layout.STOP]
    _find_totals(context, at, start, stop)
    n_present, term_sum = Variable(0), Variable(0.0)
    weight, heaviest = Variable(context.no_weight()), Variable(context.no_weight())
    for label in loop(0, context.n_classes, LANES):
        is_present = simd.load(totals, label) > 0
        labels = compress(simd.lane_numbers(context.items) + label, is_present)
        simd.store(present, n_present.value, labels)
        n_present.value += count_lanes(is_present)
    last, lightest = Variable(context.no_weight()), Variable(context.no_weight() + 2**53)
    for slot in loop(0, n_present.value):
        last.value = totals[present[slot]]
        weight.value += last.value
        heaviest.value = simd.maximum(last.value, heaviest.value)
        lightest.value = simd.minimum(last.value, lightest.value)
        term_sum.value += context.term(context.amount(last.value))
    lowest, highest = (_real(stack[at + w]) for w in (layout.LOWEST_SHARE, layout.HIGHEST_SHARE))
    weights = weight.value, heaviest.value, lightest.value, last.value
    sums, seed = (n_present.value, term_sum.value), stack[at + layout.SEED]
    return Node(start, stop, stop - start, seed, *weights, *sums, lowest, highest)


def _real(word: Value) -> Value:
    return simd.reinterpret(word, types.float64)


def _set_entry(context: Context, at: Index, *words: Operand) -> None:
    for offset, word in enumerate(words):
        if offset >= layout.LOWEST_SHARE:
            word = simd.reinterpret(cast(word, types.float64), types.int64)
        context.stack.entries[at + offset] = word


def _note_gain(heap: Memory, gain: Value) -> None:
    """Replace the least of the best gains, unless there is no limit on leaves."""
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


def _child_bounds(context: Context, node: Node, split: Split, middle: Value) -> list[list[Value]]:
    """A constrained split keeps its sides' shares apart, at the mean of the two."""
    bounds = [[Variable(node.lowest_share), Variable(node.highest_share)] for _ in range(2)]
    direction = context.direction(split.feature)
    if context.options:
        with when(direction != 0):
            total, second = context.class_weights(node.start, middle)
            left_share = cast(second, types.float64) / total
            right_second = cast(context.classes.totals[1] - second, types.float64)
            mean = (left_share + right_second / (node.weight - total)) * 0.5
            with either(direction > 0) as (rising, falling):
                with rising:
                    bounds[0][1].value = bounds[1][0].value = mean
                with falling:
                    bounds[0][0].value = bounds[1][1].value = mean
    return [[bound.value for bound in side] for side in bounds]


def _grow_node(
    context: Context, writer: Writer, covered: sparse.CoveredSpan, top: Variable, cancel: Memory
) -> None:
    """Replace the top of the stack by its children, if it has any."""
    rules, at = context.rules, top.value - layout.ENTRY_WORDS
    depth = context.stack.entries[at + layout.DEPTH]
    path_gain = _real(context.stack.entries[at + layout.PATH_GAIN])
    node = _open_node(context, at)
    may_split = (
        (node.n_present > 1)
        & (node.n_rows >= rules.min_split_rows)
        & (depth < rules.max_depth)
        & (cast(node.heaviest, types.float64) / node.weight < rules.purity)
    )
    slack, is_leaf = ROUNDING * node.weight, Variable(True)
    if context.options:
        # Under `max_leaf_nodes`, best-first growth takes no path with less than the heap's least.
        most_gain = context.perfect_score(node) - context.unsplit_score(node) + slack
        may_split &= simd.minimum(most_gain, path_gain) >= context.options.best_gains[0]
    with when(may_split):
        if context.categories:
            with when(context.categories.order.size > 0):
                put_heaviest_classes_first(context, node.n_present)
        if context.sparse:
            covered.move_to(node.start, node.stop)
        else:
            with when(~context.is_all_listed):
                unpack_node(context, node)
        split = (best_random_split if context.random_cuts else best_split)(context, node, cancel)
        gain = split.score - context.unsplit_score(node)
        is_worthwhile = (rules.min_gain == 0.0) | (gain + slack >= rules.min_gain)
        with when((split.score > NO_SCORE) & is_worthwhile):
            is_last = depth + 1 >= rules.max_depth
            division = divide_node(context, node, split, is_last)
            writer.split(split, division)
            middle = node.start + division.n_left
            if context.options:
                # Both errors favour growing; the exact choice among the nodes comes afterwards.
                least = simd.minimum(gain, path_gain) - 2 * ROUNDING * rules.total
                _note_gain(context.options.best_gains, least)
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


@traced_kernel
def grow(
    grower: Grower[Memory],
    rules: Rules[Memory],
    sample: RowSample[Memory],
    out: Trees[Memory],
    seeds: Memory,
    n_pending: Value,
    most_nodes: Value,
    cancel: Memory,
) -> Value:
    """Grow a tree for each seed; return how many nodes the last one left on the stack.

    Unless `n_pending` is 0, go on from that many nodes on the stack, in lists already filled.
    """
    context = Context(grower, rules, sample)
    writer, covered, top = Writer(context, out), sparse.CoveredSpan(context), Variable(0)
    context.items[context.buffer_at - 1] = context.items[context.spare_at - 1] = 0
    for tree in loop(0, seeds.size):
        reset_features(context, seeds[tree])
        with when(n_pending == 0):
            n_rows = fill_lists(context, seeds[tree], cancel)
            if context.sparse:
                sparse.place_rows(context, n_rows)
            seed = derive_seed(seeds[tree], NODE_STREAM)
            _set_entry(context, 0, 0, n_rows, 0, seed, layout.NOTHING, 0.0, 1.0, float("inf"))
        if context.options:
            for at in loop(0, context.options.best_gains.size):
                context.options.best_gains[at] = NO_SCORE
        before = [count.value for count in writer.counts]
        top.value, n_left = simd.maximum(n_pending, 1) * layout.ENTRY_WORDS, Variable(most_nodes)
        with repeat_while(lambda: (top.value > 0) & (n_left.value > 0) & ~is_cancelled(cancel)):
            _grow_node(context, writer, covered, top, cancel)
            n_left.value -= 1
        if context.sparse:
            covered.move_to(0, 0)
        for column, count in enumerate(writer.counts):
            out.sizes[tree, column] = count.value - before[column]
    writer.finish()
    return top.value // layout.ENTRY_WORDS
