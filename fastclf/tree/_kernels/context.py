"""What every part of the growing kernel shares: its arguments, the item format, the criterion.

With class weights c and their sum n, a side of a split scores sum(c^2) / n under Gini and
sum(c log c) - n log n under entropy. Either is minus n times the impurity, up to a constant, so
the best split has the highest total. Weights are whole numbers, which makes their sums exact.
"""

from typing import Any, NamedTuple

from numba.core import types

from fastclf._compute import simd, vmath
from fastclf._compute.values import Memory, Value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.vectors import LANES, gather, to_real

NO_SCORE = float("-inf")
ROUNDING = 2.0**-40  # of a score, as a share of the weight
BATCH = 8  # scalar loops take this many items a turn, running a little past the end


class Node(NamedTuple):
    start: Value
    stop: Value
    n_rows: Value
    seed: Value
    weight: Value
    heaviest: Value  # the weight of one class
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


class Context:
    def __init__(self, columns: Any, rules: Any, sample: Any, work: Any, extras: Any) -> None:
        self.columns, self.rules, self.sample = columns, rules, sample
        self.work, self.extras = work, extras
        self.items: Memory = work.items
        self.n_classes = work.running.size
        self.n_lists = columns.orders.shape[0]
        self.buffer_at = work.buffer_at + layout.PADDING
        self.spare_at = self.buffer_at + work.list_length
        self.is_weighted = sample.weights is not None
        self.is_sparse = columns.entry_rows is not None
        self.is_entropy = rules.entropy_terms is not None
        self.tag_mask = (1 << rules.row_shift) - 1
        self.rankless_mask = (1 << rules.rank_shift) - 1
        self.allows_any_size = (rules.min_leaf_rows == 1) & (rules.min_leaf_weight <= 1.0)

    def fact(self, feature: Value, which: Any) -> Value:
        return self.columns.facts[feature * layout.N_FACTS + which]

    def level(self, feature: Value, rank: Value) -> Value:
        return self.columns.levels[self.fact(feature, layout.LEVELS_AT) + rank]

    def reads_by_rows(self, node: Node) -> Value:
        return node.n_rows < self.columns.by_rows_below

    def ranks_of(self, node: Node, feature: Value) -> tuple[Value, Value]:
        """A dense feature's rank lies at byte `first + (offset << shift)`; return the two."""
        by_rows = self.reads_by_rows(node)
        first = self.fact(feature, simd.select(by_rows, layout.RANK_IN_ROW_AT, layout.RANKS_AT))
        return first, simd.select(by_rows, 0, self.fact(feature, layout.RANK_SIZE))

    def list_at(self, number: Any) -> Value:
        return number * self.work.list_length + layout.PADDING

    def load(self, at: Value, stop: Value) -> tuple[Value, Value]:
        """A vector of items, zero from `stop` on, and the mask of the others."""
        inside = simd.lane_numbers(self.items) < stop - at
        return simd.select(inside, simd.load(self.items, at), 0), inside

    def rank(self, item: Value) -> Value:
        return shifted_down(item, self.rules.rank_shift)

    def row(self, item: Value) -> Value:
        return shifted_down(item & self.rankless_mask, self.rules.row_shift)

    def label(self, item: Value) -> Value:
        return item & ((1 << self.rules.label_bits) - 1)

    def weight(self, item: Value) -> Value:
        """Zero for the zero item, which stands in for absent lanes."""
        if not self.is_weighted:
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
        if not self.is_entropy:
            return amount * amount
        if self.is_weighted:
            return amount * vmath.log(simd.maximum(amount, 1.0)) * 1.4426950408889634
        table = self.rules.entropy_terms
        return gather(table, amount) if amount.lanes else table[amount]

    def score(self, left: Value, left_terms: Value, right: Value, right_terms: Value) -> Value:
        """The score of two sides, from their amounts and their sums of terms."""
        if self.is_entropy:
            return (left_terms - self.term(left)) + (right_terms - self.term(right))
        return (left_terms * right + right_terms * left) / (left * right)

    def unpaired(self, paired: Value) -> tuple[Value, Value]:
        """Two amounts from one word: a weight, and in the high half its second class's part."""
        return self.amount(paired & 0xFFFFFFFF), self.amount(shifted_down(paired, 32))

    def two_class_score(self, node: Node, right: Value, right_second: Value) -> Value:
        left = self.amount(node.weight) - right
        left_second = self.amount(node.second) - right_second
        left_terms = self.term(left_second) + self.term(left - left_second)
        right_terms = self.term(right_second) + self.term(right - right_second)
        return self.score(left, left_terms, right, right_terms)

    def unsplit_score(self, node: Node) -> Value:
        amount = self.amount(node.weight)
        return node.term_sum - self.term(amount) if self.is_entropy else node.term_sum / amount

    def perfect_score(self, node: Node) -> Value:
        return cast(0.0 if self.is_entropy else node.weight, types.float64)

    def heavy_enough(self, left: Value, right: Value) -> Value:
        return simd.minimum(left, right) >= cast(self.rules.min_leaf_weight, left.dtype)


def shifted_down(item: Value, shift: Any) -> Value:
    """Items are never negative, and AVX2 has only the unsigned shift."""
    return simd.reinterpret(simd.reinterpret(item, types.uint64) >> shift, types.int64)
