"""Lay out stored trees as the table that `table` describes."""

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, either, loop, when
from fastclf._compute.values import Memory, Value
from fastclf._trees._kernels.table import LEAF_MARK, MISSING_RIGHT, OUTPUT_BITS, TracedTable
from fastclf._trees.model import LeafValues


def _write_values(
    leaves: LeafValues[Memory], start: Value, stop: Value, are_votes: Value, out: Memory
) -> Value:
    """Return the output with the greatest value, and the lowest among equals."""
    total, most, leader = Variable(0.0), Variable(float("-inf")), Variable(leaves.output[start])
    for entry in loop(start, stop):
        total.value += leaves.value[entry]
    for entry in loop(start, stop):
        output, value = leaves.output[entry], leaves.value[entry]
        value = simd.select(are_votes, value / total.value, value)
        out[simd.select(are_votes, output, 0)] = value
        with when((value > most.value) | ((value == most.value) & (output < leader.value))):
            most.value, leader.value = value, output
    return leader.value


@traced_kernel
def pack(
    feature: Memory,
    threshold: Memory,
    missing_left: Memory,
    leaves: LeafValues[Memory],
    are_votes: Value,
    table: TracedTable,
    first_word: Value,
    first_value: Value,
    places: Memory,
) -> None:
    """Pack some trees as if all splits were numeric, and note each node's place.

    A tree takes four words per leaf, the first for its root; the root's sibling is a spare leaf.
    `places` needs twice as many elements as there are nodes, plus one: the right children that wait
    their turn are stacked after the nodes.
    """
    assert table.flags is not None
    words, free, n_values = table.words, Variable(first_word), Variable(first_value)
    top, split, entry = Variable(feature.size), Variable(0), Variable(0)
    for node in loop(0, feature.size):
        with when(top.value == feature.size):
            places[top.value] = free.value
            words[free.value + 1], words[free.value + 3] = LEAF_MARK, free.value + 1
            top.value, free.value = top.value + 1, free.value + 4
        top.value -= 1
        at = places[node] = places[top.value]
        with either(feature[node] >= 0) as (at_split, at_leaf):
            with at_split:
                words[at] = simd.ordered_bits(threshold[split.value])
                words[at + 2] = feature[node] << 32 | free.value
                table.flags[at] = simd.select(missing_left[split.value], 0, MISSING_RIGHT)
                places[top.value], places[top.value + 1] = free.value + 1, free.value
                top.value, free.value, split.value = top.value + 2, free.value + 4, split.value + 1
            with at_leaf:
                start, payload = entry.value, Variable(leaves.output[entry.value] + 0)
                entry.value += leaves.n_entries[node - split.value]
                with when((entry.value > start + 1) | ~are_votes):
                    out = table.values.view((n_values.value, 0))
                    n_values.value += 1
                    leader = _write_values(leaves, start, entry.value, are_votes, out)
                    payload.value = n_values.value << OUTPUT_BITS | leader
                words[at], words[at + 2] = payload.value | LEAF_MARK, at
