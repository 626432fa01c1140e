"""The leader's bookkeeping: the nodes of the growing tree, and the queue of their best splits."""

import math

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.random import derive_seed
from fastclf._compute.tracing import Variable, either, loop, repeat_while, when
from fastclf._compute.values import Index, Value, cast
from fastclf.ensemble._boosting._kernels import layout
from fastclf.ensemble._boosting._kernels.layout import BINS, NO_NODE, WHOLE_TREE
from fastclf.ensemble._boosting._kernels.records import GrowingNode
from fastclf.ensemble._boosting._kernels.splits import beats
from fastclf.ensemble._boosting._kernels.tasks import TeamState

_ROUNDING = 1e-12  # a gain below this share of the split's score is none
_SUM_BITS = 49  # with a bit to spare, sums convert to float64 exactly


def _unit(total: Value, n_bits: Index) -> Value:
    """The least power of two of which `total` is less than 2 ** n_bits times."""
    exponent = simd.reinterpret(simd.maximum(total, 2.0**-200), types.int64) >> 52
    return simd.reinterpret(exponent + 1 - n_bits << 52, types.float64)


class GrowingTree(TeamState):
    def __init__(self, member: TeamState) -> None:
        super().__init__(**vars(member))
        self.n_open, self._n_free = Variable(0), Variable(0)
        self.waiting = Variable(NO_NODE)  # a node whose histogram must yet be built

    def start(self, output: Value) -> None:
        job, samples, sums = self.job, self.samples, [Variable(0.0) for _ in range(3)]
        for shard in loop(0, samples.n_training_shards):
            for kind, total in enumerate(sums):
                total.value += samples.sums[output, shard, kind]
        hessians = sums[layout.HESSIANS].value
        job.gradient_unit = _unit(sums[layout.ABSOLUTE_GRADIENTS].value, _SUM_BITS)
        job.hessian_unit = _unit(hessians, simd.minimum(62 - self.rules.count_bits, _SUM_BITS))
        squares = sums[layout.SQUARED_GRADIENTS].value
        job.noise = squares / simd.maximum(hessians, self.rules.min_hessian)
        job.output, job.n_nodes, self.n_open.value = output, 0, 0
        job.divided, job.built, job.sibling = WHOLE_TREE, 0, NO_NODE
        self._n_free.value = self.space.free_slots.size
        for slot in loop(0, self._n_free.value):
            self.space.free_slots[slot] = slot
        root = self.node(0)
        root.leaf, root.depth, root.low, root.high = 0, -1, -math.inf, math.inf
        root.totals = simd.splat(root.totals, samples.shards[samples.n_training_shards])
        if self.extras is not None:
            number = (self.rounds.first_round + job.round) * samples.scores.shape[0] + output
            self.extras.stream[0] = derive_seed(self.extras.columns.seed, number)

    def add_root(self) -> None:
        totals = Variable(simd.splat(types.int64, 0, 2))
        for shard in loop(0, self.samples.n_training_shards):
            totals.value += simd.load(self.space.totals, 2 * shard, 2)
        self._add_node(self.node(0), totals.value)
        self.node(0).parent = NO_NODE

    def _add_node(self, parent: GrowingNode, totals: Value) -> None:
        rules, index = self.rules, self.job.n_nodes
        node, (gradient, hessian) = self.node(index), self.units.real(totals)
        node.parent, node.left, node.slot, node.totals = parent.row, 0, -1, totals
        node.depth, node.low, node.high = parent.depth + 1, parent.low, parent.high
        node.leaf = simd.select(index & 1 != 0, parent.leaf, index >> 1)
        step = -gradient / (hessian + rules.l2)
        node.value = simd.minimum(simd.maximum(step, node.low), node.high)
        node.is_open = (
            (self.units.n_rows(totals) >= 2 * rules.min_rows)
            & (hessian >= 2 * rules.min_hessian)
            & (node.depth < rules.max_depth)
            & ((index + 3) >> 1 < rules.max_leaves)
        )
        self.job.n_nodes = index + 1

    def take_slot(self, node: GrowingNode) -> None:
        self._n_free.value -= 1
        node.slot = self.space.free_slots[self._n_free.value]

    def _give_slot_back(self, node: GrowingNode) -> None:
        self.space.free_slots[self._n_free.value], node.slot = node.slot, -1
        self._n_free.value += 1

    def queue(self, node: GrowingNode, side: Value) -> None:
        """Take the best offer. The node keeps its histogram, if that leaves a slot to work in."""
        split, units = self.split(node.row), self.units
        split.score = -1.0
        for worker in loop(0, self.space.partials.shape[0]):
            offer = self.offer(worker, side)
            with when(beats(offer.score, offer.column, split)):
                split.copy(offer)
            offer.score = 0.0
        split.gain = split.score + units.real(node.totals)[0] * node.value
        is_larger = 2 * units.n_rows(split.left_totals) > units.n_rows(node.totals)
        split.missing_left = simd.select(split.missing_left < 0, is_larger, split.missing_left)
        gains = (split.score > 0) & (split.gain > _ROUNDING * split.score)
        with when(gains):
            self._push(node.row)
        with when(~gains | (self._n_free.value == 0)):
            self._give_slot_back(node)

    def _gain(self, place: Value) -> Value:
        return self.split(self.space.open_nodes[place]).gain

    def _push(self, index: Index) -> None:
        heap, at, gain = self.space.open_nodes, Variable(self.n_open.value), self.split(index).gain
        heap[at.value] = index
        with repeat_while(lambda: self._gain(simd.maximum(at.value - 1, 0) >> 1) < gain):
            above = (at.value - 1) >> 1
            heap[at.value], heap[above], at.value = heap[above], index, above
        self.n_open.value += 1

    def _pop(self) -> Value:
        self.n_open.value -= 1
        heap, last, at, best = self.space.open_nodes, self.n_open.value, Variable(-1), Variable(0)
        top, heap[0] = heap[0], heap[last]
        with repeat_while(lambda: best.value != at.value):
            at.value = best.value
            for child in loop(2 * at.value + 1, simd.minimum(2 * at.value + 3, last)):
                best.value = simd.select(
                    self._gain(child) > self._gain(best.value), child, best.value
                )
            heap[at.value], heap[best.value] = heap[best.value], heap[at.value]
        return top

    def split_best(self) -> None:
        """Give the best open node its children, and plan their histograms."""
        job, units = self.job, self.units
        job.divided = self._pop()
        node, split, first = self.node(job.divided), self.split(job.divided), job.n_nodes
        for side in loop(0, 2):
            totals = split.left_totals
            self._add_node(node, simd.select(side == 0, totals, node.totals - totals))
        node.left, left, right = first, self.node(first), self.node(first + 1)
        if self.extras is not None:
            with when(self.extras.directions.size > 0):
                _bound(left, right, self.extras.directions[split.column])
            for at in loop(0, simd.select(self.extras.is_categorical[split.column], BINS, 0)):
                self.extras.goes_left[at] = simd.lane(split.left_bins, at >> 6) >> (at & 63) & 1
        is_right_smaller = units.n_rows(right.totals) < units.n_rows(left.totals)
        smaller, larger = first + is_right_smaller, first + 1 - is_right_smaller
        is_wanted, has_histogram = left.is_open | right.is_open != 0, node.slot >= 0
        job.built = simd.select(is_wanted, smaller, NO_NODE)
        job.sibling = simd.select(has_histogram, larger, NO_NODE)
        self.waiting.value = simd.select(is_wanted & ~has_histogram, larger, NO_NODE)
        self.node(larger).slot = node.slot
        with when(has_histogram & ~is_wanted):
            self._give_slot_back(self.node(larger))

    def write(self) -> None:
        out, covers, n_nodes = self.rounds.trees, self.space.covers, self.job.n_nodes
        tree = self.job.round * self.samples.scores.shape[0] + self.job.output
        for index in loop(n_nodes - 1, -1, -1):
            node = self.node(index)
            below = self.node(node.left).size + self.node(node.left + 1).size
            node.size = 1 + simd.select(node.left != 0, below, 0)
        out.n_nodes[tree], self.node(0).position = n_nodes, 0
        for index in loop(0, n_nodes):
            node, split = self.node(index), self.split(index)
            at = tree * out.column.shape[1] + node.position
            with either(node.left != 0) as (at_split, at_leaf):
                with at_split:
                    left = self.node(node.left)
                    left.position = node.position + 1
                    self.node(node.left + 1).position = left.position + left.size
                    out.column[at], out.amount[at] = split.column, split.gain
                    out.last_left_bin[at] = split.last_left_bin
                    out.missing_left[at] = split.missing_left
                    with when(out.left_bins.size > 0):
                        simd.store(out.left_bins, at * split.left_bins.lanes, split.left_bins)
                with at_leaf:
                    n_rows = cast(self.units.n_rows(node.totals), types.float64)
                    cover = Variable(simd.select(covers.size > 0, 0.0, n_rows))
                    for shard in loop(0, covers.shape[0]):
                        cover.value += covers[shard, node.leaf]
                    out.column[at], out.cover[at] = -1, cover.value
                    out.amount[at] = node.value * self.rules.learning_rate


def _bound(left: GrowingNode, right: GrowingNode, direction: Value) -> None:
    """Keep all values below a monotonic split on their own side of its children's mean."""
    middle = (left.value + right.value) / 2
    with when(direction > 0):
        left.high = right.low = middle
    with when(direction < 0):
        left.low = right.high = middle
