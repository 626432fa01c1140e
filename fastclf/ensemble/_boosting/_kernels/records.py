"""Rows of int64 tables with named fields, for traced code."""

from typing import ClassVar

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.values import Index, Memory, Operand, Value, cast
from fastclf.ensemble._boosting._kernels.layout import BINS


class Record:
    WORDS: ClassVar[int] = 0

    def __init__(self, table: Memory, row: Index) -> None:
        self.words, self.row = table.view(row * self.WORDS), row


class Field:
    """An int64 or a float64, or the first of several `words`."""

    def __init__(self, dtype: types.Type = types.int64, words: int = 1) -> None:
        self._dtype, self._words = dtype, words

    def __set_name__(self, owner: type[Record], name: str) -> None:
        self._at, owner.WORDS = owner.WORDS, owner.WORDS + self._words

    def __get__(self, record: Record, owner: type) -> Value:
        if self._words > 1:
            return simd.load(record.words, self._at, self._words)
        return simd.reinterpret(record.words[self._at], self._dtype)

    def __set__(self, record: Record, value: Operand) -> None:
        bits = simd.reinterpret(cast(value, self._dtype), types.int64)
        if self._words > 1:
            simd.store(record.words, self._at, bits)
        else:
            record.words[self._at] = bits


class Split(Record):
    score = Field(types.float64)
    gain = Field(types.float64)
    column = Field()
    last_left_bin = Field()
    missing_left = Field()  # in an offer, -1 if nothing is missing
    left_totals = Field(words=2)  # as in a histogram
    left_bins = Field(words=BINS // 64)  # bits, for a split on categories
    _rest_of_cache_line = Field(words=5)

    def copy(self, other: "Split") -> None:
        simd.store(self.words, 0, simd.load(other.words, 0, self.WORDS))


class Node(Record):
    parent = Field()
    left = Field()  # 0 for a leaf; the right child is the next node
    depth = Field()
    leaf = Field()  # its row of `Workspace.ranges`, which a left child takes over
    slot = Field()  # its row of `Workspace.histograms`, or -1
    totals = Field(words=2)
    value = Field(types.float64)
    low = Field(types.float64)  # the bounds that monotonic constraints put on values
    high = Field(types.float64)
    is_open = Field()  # whether the limits allow a split
    size = Field()  # of its subtree
    position = Field()  # in preorder


class Job(Record):
    """What a team is working on."""

    kind = Field()
    first_item = Field()  # shards, or columns
    n_items = Field()
    divided = Field()  # the node whose rows go to its children; WHOLE_TREE to start anew
    built = Field()  # the node whose histogram is built from its rows
    sibling = Field()  # the node that holds the parent's histogram, and gets the difference
    by_shards = Field()  # whether workers build whole histograms of some rows, or columns of all
    n_nodes = Field()
    round = Field()
    output = Field()  # the class whose tree is growing
    gradient_unit = Field(types.float64)
    hessian_unit = Field(types.float64)
    noise = Field(types.float64)  # the mean gain of a random split
