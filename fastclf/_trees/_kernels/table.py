"""Trees laid out for walking, and one step down them.

A *table* holds trees as uint64 words, four for each pair of siblings: their thresholds, then
their links (feature << 32 | left child). A node's *place* is the index of its threshold, so a
step is one comparison and one add-with-carry. Thresholds and cells are compared as ordered
integers, or *keys*. A leaf links to itself, under a threshold that no cell exceeds and that holds
a *payload*: (its row of `NodeTable.values` plus 1, or 0 for one whole vote) | its leading output.
"""

from typing import Generic, NamedTuple, TypeAlias

import numpy as np
from numba.core import types

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, when
from fastclf._compute.values import Cells, Memory, Value, cast
from fastclf._trees._kernels.bisection import last_where

LEAF_MARK = 0xFFF8 << 48
ZERO_KEY = 1 << 63
MISSING_KEY = (0xFFF0 << 48) + 1  # just above infinity
OUTPUT_BITS = 20
COUNT_BITS = 24  # a long list of categories is its start | its length
WORD_CODES = 63  # a list of lower codes is the bits of a word

# Bits of `NodeTable.flags`. Listed categories go the other way than missing values.
MISSING_RIGHT, LISTED_IN_WORD, LISTED_APART = 1, 2, 4


class NodeTable(NamedTuple, Generic[Cells]):
    words: Cells
    roots: Cells
    values: Cells  # a row has all outputs, or only its leaf's leading one
    flags: Cells | None  # by place; None if there are no categories and no cell is missing
    listed: Cells


TracedTable: TypeAlias = NodeTable[Memory]


def cell_key(values: Value) -> Value:
    return simd.select(values != values, MISSING_KEY, simd.ordered_bits(values))


def _code(key: Value, most: float) -> Value:
    """`most` for a missing value."""
    bits = simd.minimum(key ^ ZERO_KEY, int(np.float64(most).view(np.int64)))
    return cast(cast(simd.reinterpret(bits, types.float64), types.int64), types.uint64)


def _is_listed(table: TracedTable, word: Value, flags: Value, key: Value) -> Value:
    found = Variable(word >> _code(key, WORD_CODES) & 1 != 0)
    with when(flags & LISTED_APART != 0, likely=False):
        code, span = cast(_code(key, 2**31), types.int64), cast(word, types.int64)
        start, count = span >> COUNT_BITS, span & (1 << COUNT_BITS) - 1
        at = last_where(lambda at: code >= table.listed[at], start, count)
        found.value = code == table.listed[at]
    return found.value


def _link_half(table: TracedTable, place: Value, half: int) -> Value:
    link = simd.reinterpret(simd.load(table.words, place + 2, 1), types.uint32)
    return simd.lane(link, half)


def feature_at(table: TracedTable, place: Value) -> Value:
    """0 at a leaf."""
    return cast(_link_half(table, place, 1), types.int64)


def is_leaf(table: TracedTable, place: Value) -> Value:
    return _link_half(table, place, 0) == place


def leading_output(table: TracedTable, place: Value) -> Value:
    return cast(table.words[place], types.int64) & (1 << OUTPUT_BITS) - 1


def step(table: TracedTable, place: Value, key: Value) -> Value:
    """The place of the child that a cell leads to; its sibling's differs in the lowest bit."""
    word = table.words[place]
    goes_right = key > word
    if table.flags is not None:
        flags = table.flags[place]
        by_default = flags & MISSING_RIGHT != 0
        goes_right = simd.select(key == MISSING_KEY, by_default, goes_right)
        by_category = by_default ^ _is_listed(table, word, flags, key)
        goes_right = simd.select(flags > MISSING_RIGHT, by_category, goes_right)
    return cast(_link_half(table, place, 0), types.int64) + goes_right
