"""What every part of the growing kernel shares: its arguments, the item format, the criterion.

With class weights c and their sum n, a side of a split scores sum(c^2) / n under Gini and
sum(c log c) - n log n under entropy. Either is minus n times the impurity, up to a constant, so
the best split has the highest total. Weights are whole numbers, which makes their sums exact.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from numba.core import types

from fastclf._compute import simd, vmath
from fastclf._compute.lanes import gather
from fastclf._compute.simd import LANES, to_real
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Memory, Value, as_value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.layout import Grower, RowSample, Rules

NO_SCORE = float("-inf")
LOG2_E = 1.4426950408889634
ROUNDING = 2.0**-40  # of a score, as a share of the weight
ALL_RANKS, NO_RANK = 2**32, 2**31 - 1
BATCH = 8  # scalar loops take this many items a turn, running a little past the end
_SCATTERED = 4  # a node with under one in this many rows touches fewer cache lines row by row


class Node(NamedTuple):
    start: Value
    stop: Value
    n_rows: Value
    seed: Value
    weight: Value
    heaviest: Value  # the weight of one class
    lightest: Value
    second: Value  # the weight of the last class present
    n_present: Value
    term_sum: Value  # of `Context.term` over the classes
    lowest_share: Value  # of the second class, under monotonic constraints
    highest_share: Value


class Run(NamedTuple):
    """Items of one node by one feature. The node's other rows go left at every cut."""

    start: Value
    length: Value
    lowest: Value
    highest: Value


class RunVariable:
    def __init__(self) -> None:
        self._parts = [Variable(0) for _ in Run._fields]

    @property
    def value(self) -> Run:
        return Run(*(part.value for part in self._parts))

    @value.setter
    def value(self, run: Run) -> None:
        for part, new in zip(self._parts, run, strict=True):
            part.value = new


class Extreme:
    """The least or the greatest of the ranks shown to it; AVX2 has no minimum of int64s."""

    def __init__(self, is_least: bool) -> None:
        self._pick = simd.minimum if is_least else simd.maximum
        self._fold = simd.min_lane if is_least else simd.max_lane
        self._blank = NO_RANK if is_least else -1
        self._lanes = Variable(simd.splat(types.int32, self._blank, LANES))

    def show(self, ranks: Value, mask: Value) -> None:
        shown = simd.select(mask, cast(ranks, types.int32), self._blank)
        self._lanes.value = self._pick(shown, self._lanes.value)

    @property
    def value(self) -> Value:
        return cast(self._fold(self._lanes.value), types.int64)


class Context:
    def __init__(
        self, grower: Grower[Memory], rules: Rules[Memory], sample: RowSample[Memory]
    ) -> None:
        self.rules, self.sample, self.columns = rules, sample, grower.columns
        self.lists, self.unpacked, self.stack = grower.lists, grower.unpacked, grower.stack
        self.classes, self.scans, self.pool = grower.classes, grower.scans, grower.pool
        self.sparse, self.categories = grower.sparse, grower.categories
        self.options, self.random_cuts = grower.options, grower.random_cuts
        self.items = self.lists.items
        self.n_classes = self.classes.running.size
        self.n_lists = self.columns.orders.shape[0]
        self.is_all_listed = self.columns.info.shape[0] == self.columns.n_listed
        self.buffer_at = as_value(self.lists.buffer_at) + layout.PADDING
        self.spare_at = self.buffer_at + self.lists.length
        self.is_weighted = sample.weights is not None
        self.is_random = as_value(self.random_cuts is not None)
        if self.sparse and self.options:
            self.is_random = as_value(self.options.is_random)
        self.is_entropy = rules.entropy_terms is not None
        self.tag_mask = (1 << rules.row_shift) - 1
        self.rankless_mask = (1 << rules.rank_shift) - 1
        self.allows_any_size = (rules.min_leaf_rows == 1) & (rules.min_leaf_weight <= 1.0)

    def info(self, feature: Value, which: Index) -> Value:
        return self.columns.info[feature * layout.N_INFO + which]

    def is_categorical(self, feature: Value) -> Value:
        return (self.info(feature, layout.IS_CATEGORICAL) if self.categories else as_value(0)) != 0

    def direction(self, feature: Value) -> Value:
        return self.info(feature, layout.DIRECTION) if self.options else as_value(0)

    def level(self, feature: Value, rank: Value) -> Value:
        return self.columns.levels[self.info(feature, layout.LEVELS_AT) + rank]

    def row_at(self, at: Value) -> Value:
        """Of an unpacked node."""
        return cast(self.unpacked.rows[at], types.int64)

    def cell_readers(self, node: Node) -> Iterator[Callable[[Value, Value], Value]]:
        """For the copy of X that suits the node, a function of a place in it and a feature."""
        assert self.random_cuts
        X, by_column = self.random_cuts.X, self.random_cuts.by_column
        is_large = (by_column.size > 0) & (node.n_rows * _SCATTERED > X.shape[0])
        with when(is_large):
            yield lambda at, feature: by_column.view((feature, 0))[self.row_at(at)]
        with when(~is_large):
            yield lambda at, feature: X.view((self.row_at(at), 0))[feature]

    def rank_word(self, byte: Value) -> Value:
        """Four bytes of ranks, the lowest of which are the one that starts at `byte`."""
        return simd.lane(simd.reinterpret(simd.load(self.columns.ranks, byte, 4), types.int32), 0)

    def list_at(self, number: Index) -> Index:
        return number * self.lists.length + layout.PADDING

    def load(self, at: Value, stop: Value) -> tuple[Value, Value]:
        """A vector of items, zero from `stop` on, and the mask of the others."""
        inside = simd.lane_numbers(self.items) < stop - at
        return simd.select(inside, simd.load(self.items, at), 0), inside

    def rank(self, item: Value) -> Value:
        return shifted_down(item, self.rules.rank_shift)

    def ranked(self, item: Value, rank: Index) -> Value:
        return item & self.rankless_mask | rank << self.rules.rank_shift

    def row(self, item: Value) -> Value:
        return shifted_down(item & self.rankless_mask, self.rules.row_shift)

    def label(self, item: Value) -> Value:
        return item & ((1 << self.rules.label_bits) - 1)

    def weight(self, item: Value) -> Value:
        """Zero for the zero item, which stands in for absent lanes."""
        if self.sample.weights is None:
            return shifted_down(item & self.tag_mask, self.rules.label_bits)
        if item.lanes:
            return simd.select(item != 0, gather(self.sample.weights, self.row(item)), 0.0)
        return self.sample.weights[self.row(item)]

    def no_weight(self) -> Value:
        return cast(0, types.float64 if self.is_weighted else types.int64)

    def no_weights(self) -> Value:
        return simd.splat(self.no_weight(), 0, LANES)

    def amount(self, weight: Value) -> Value:
        """A weight in the type that `term` takes."""
        return weight if self.is_entropy else to_real(weight)

    def term(self, amount: Value) -> Value:
        if (table := self.rules.entropy_terms) is None:
            return amount * amount
        if self.is_weighted:
            return amount * vmath.log(simd.maximum(amount, 1.0)) * LOG2_E
        return gather(table, amount) if amount.lanes else table[amount]

    def score(self, left: Value, left_terms: Value, right: Value, right_terms: Value) -> Value:
        """The score of two sides, from their amounts and their sums of terms."""
        if self.is_entropy:
            return (left_terms - self.term(left)) + (right_terms - self.term(right))
        return (left_terms * right + right_terms * left) / (left * right)

    def class_score(
        self, node: Node, on_right: Callable[[Value], Value], width: int
    ) -> tuple[Value, Value]:
        """The scores of a vector of cuts, and the amounts that they send right.

        `on_right` gives the weights that they send of the class at a place in `present`.
        """
        weights = Variable(simd.splat(self.scans.histogram, 0, width))
        left_terms, right_terms = (Variable(simd.splat(types.float64, 0, width)) for _ in range(2))
        for slot in loop(0, node.n_present):
            total, sent = self.classes.totals[self.classes.present[slot]], on_right(slot)
            weights.value += sent
            right_terms.value += self.term(self.amount(sent))
            left_terms.value += self.term(self.amount(total) - self.amount(sent))
        right = self.amount(weights.value)
        left = self.amount(node.weight) - right
        score = self.score(left, left_terms.value, right, right_terms.value)
        return simd.select(self.heavy_enough(left, right), score, NO_SCORE), right

    def unpaired(self, paired: Value) -> tuple[Value, Value]:
        """Two amounts from one word: a weight, and in the high half its second class's part."""
        return self.amount(paired & 0xFFFFFFFF), self.amount(shifted_down(paired, 32))

    def two_class_score(self, node: Node, right: Value, right_second: Value) -> Value:
        left = self.amount(node.weight) - right
        left_second = self.amount(node.second) - right_second
        left_terms = self.term(left_second) + self.term(left - left_second)
        right_terms = self.term(right_second) + self.term(right - right_second)
        return self.score(left, left_terms, right, right_terms)

    def obeys(self, node: Node, direction: Value, right: Value, right_second: Value) -> Value:
        """Whether sending these amounts right keeps to a monotonic constraint."""
        left = self.amount(node.weight) - right
        left_second = self.amount(node.second) - right_second
        shares = to_real(left_second) / to_real(left), to_real(right_second) / to_real(right)
        is_within = (simd.minimum(*shares) >= node.lowest_share) & (
            simd.maximum(*shares) <= node.highest_share
        )
        return is_within & ((shares[1] - shares[0]) * direction >= 0.0)

    def class_weights(self, start: Value, stop: Value) -> tuple[Value, Value]:
        """The weight of some rows of the first list, and the part of it that has label 1."""
        total, second = Variable(self.no_weights()), Variable(self.no_weights())
        for at in loop(self.list_at(0) + start, self.list_at(0) + stop, LANES):
            items, _ = self.load(at, self.list_at(0) + stop)
            weights = self.weight(items)
            total.value += weights
            second.value += simd.select(self.label(items) == 1, weights, 0)
        return simd.sum_lanes(total.value), simd.sum_lanes(second.value)

    def unsplit_score(self, node: Node) -> Value:
        amount = self.amount(node.weight)
        return node.term_sum - self.term(amount) if self.is_entropy else node.term_sum / amount

    def perfect_score(self, node: Node) -> Value:
        return cast(0.0 if self.is_entropy else node.weight, types.float64)

    def heavy_enough(self, left: Value, right: Value) -> Value:
        return simd.minimum(left, right) >= cast(self.rules.min_leaf_weight, left.dtype)


def shifted_down(item: Value, shift: Index) -> Value:
    """Items are never negative, and AVX2 has only the unsigned shift."""
    return simd.reinterpret(simd.reinterpret(item, types.uint64) >> shift, types.int64)
