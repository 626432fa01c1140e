"""Rows of int64 tables with named fields, for traced code."""

from typing import ClassVar

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.values import Index, Memory, Operand, Value, cast
from fastclf.ensemble._boosting._kernels.layout import BINS


class Struct:
    WORDS: ClassVar[int] = 0

    def __init__(self, table: Memory, row: Index) -> None:
        self.words, self.row = table.view(row * self.WORDS), row


class Word:
    """An int64 or a float64, or the first of several `words`."""

    def __init__(self, dtype: types.Type = types.int64, words: int = 1) -> None:
        self._dtype, self._words = dtype, words

    def __set_name__(self, owner: type[Struct], name: str) -> None:
        self._at, owner.WORDS = owner.WORDS, owner.WORDS + self._words

    def __get__(self, record: Struct, owner: type) -> Value:
        if self._words > 1:
            return simd.load(record.words, self._at, self._words)
        return simd.reinterpret(record.words[self._at], self._dtype)

    def __set__(self, record: Struct, value: Operand) -> None:
        bits = simd.reinterpret(cast(value, self._dtype), types.int64)
        if self._words > 1:
            simd.store(record.words, self._at, bits)
        else:
            record.words[self._at] = bits


class BinSplit(Struct):
    score = Word(types.float64)
    gain = Word(types.float64)
    column = Word()
    last_left_bin = Word()
    missing_left = Word()  # in an offer, -1 if nothing is missing
    left_totals = Word(words=2)  # as in a histogram
    left_bins = Word(words=BINS // 64)  # bits, for a split on categories
    _rest_of_cache_line = Word(words=5)

    def copy(self, other: "BinSplit") -> None:
        simd.store(self.words, 0, simd.load(other.words, 0, self.WORDS))


class GrowingNode(Struct):
    parent = Word()
    left = Word()  # 0 for a leaf; the right child is the next node
    depth = Word()
    leaf = Word()  # its row of `TeamSpace.ranges`, which a left child takes over
    slot = Word()  # its row of `TeamSpace.histograms`, or -1
    totals = Word(words=2)
    value = Word(types.float64)
    low = Word(types.float64)  # the bounds that monotonic constraints put on values
    high = Word(types.float64)
    is_open = Word()  # whether the limits allow a split
    size = Word()  # of its subtree
    position = Word()  # in preorder


class TeamJob(Struct):
    """What a team is working on."""

    kind = Word()
    first_item = Word()  # shards, or columns
    n_items = Word()
    divided = Word()  # the node whose rows go to its children; WHOLE_TREE to start anew
    built = Word()  # the node whose histogram is built from its rows
    sibling = Word()  # the node that holds the parent's histogram, and gets the difference
    by_shards = Word()  # whether workers build whole histograms of some rows, or columns of all
    n_nodes = Word()
    round = Word()
    output = Word()  # the class whose tree is growing
    gradient_unit = Word(types.float64)
    hessian_unit = Word(types.float64)
    noise = Word(types.float64)  # the mean gain of a random split
