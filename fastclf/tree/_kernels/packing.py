"""Lay out stored trees as the table that `walking` describes."""

from typing import Any

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, traced, when
from fastclf._compute.values import Memory, Value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.flow import each, either
from fastclf.tree._kernels.vectors import ordered_bits
from fastclf.tree._kernels.walking import CLASS_BITS, LEAF_MARK, MISSING_RIGHT


def _leaf_payload(trees: Any, first: Value, count: Value, shares: Memory, n_mixed: Variable) -> Any:
    payload = Variable(cast(trees.leaf_class[first], types.int64))
    with when(count > 1):
        total, most = Variable(0.0), Variable(-1.0)
        for entry in each(first, first + count):
            total.value += trees.leaf_weight[entry]
        for entry in each(first, first + count):
            label, share = trees.leaf_class[entry], trees.leaf_weight[entry] / total.value
            shares[n_mixed.value * shares.shape[1] + label] = share
            leads = (share > most.value) | ((share == most.value) & (label < payload.value))
            payload.value = simd.select(leads, label, payload.value)
            most.value = simd.maximum(share, most.value)
        n_mixed.value += 1
        payload.value |= n_mixed.value << CLASS_BITS
    return payload.value


@traced
def _pack(trees: Any, table: Any, first_word: Value, first_mixed: Value, places: Memory) -> None:
    words, n_nodes = table.words, trees.feature.size
    n_splits, n_entries, n_mixed = Variable(0), Variable(0), Variable(first_mixed)
    # The right children that wait their turn are stacked after the nodes' places.
    free, top, place = Variable(first_word), Variable(n_nodes), Variable(0)
    for node in each(0, n_nodes):
        with when(top.value == n_nodes):
            places[n_nodes] = free.value
            words[free.value + 1], words[free.value + 3] = LEAF_MARK, free.value + 1
            top.value += 1
            free.value += 4
        top.value -= 1
        place.value = places[node] = places[top.value]
        at, feature = place.value, cast(trees.feature[node], types.int64)
        with either(feature == layout.LEAF) as (leaf, split):
            with leaf:
                count = trees.n_leaf_classes[node - n_splits.value]
                payload = _leaf_payload(trees, n_entries.value, count, table.shares, n_mixed)
                words[at], words[at + 2] = payload | LEAF_MARK, at
                n_entries.value += count
            with split:
                words[at] = ordered_bits(trees.threshold[n_splits.value])
                words[at + 2] = feature << 32 | free.value
                table.flags[at] = simd.select(trees.missing_left[n_splits.value], 0, MISSING_RIGHT)
                places[top.value], places[top.value + 1] = free.value + 1, free.value
                top.value += 2
                free.value += 4
                n_splits.value += 1


@kernel
def pack(trees: Any, table: Any, first_word: int, first_mixed: int, places: Array) -> None:
    """Pack some trees as if all their splits were numeric, and note each node's place.

    A tree takes four words per leaf, the first for its root; the root's sibling is a spare leaf.
    `places` needs twice as many elements as there are nodes, plus one.
    """
    _pack(trees, table, first_word, first_mixed, places)
