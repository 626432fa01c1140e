"""Write grown nodes as stored trees."""

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Memory, Value
from fastclf._trees.topology import LEAF
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.context import Context, Node
from fastclf.tree._kernels.layout import Trees
from fastclf.tree._kernels.partition import Division
from fastclf.tree._kernels.splits import Split


def _threshold(context: Context, feature: Value, below: Value, above: Value) -> Value:
    """Midway between two ranks, or infinite if one side has only missing values."""
    low, high = context.level(feature, simd.maximum(below, 0)), context.level(feature, above)
    middle = low * 0.5 + high * 0.5
    middle = simd.select((middle >= low) & (middle < high), middle, low)
    middle = simd.select(above == context.info(feature, layout.N_LEVELS), float("inf"), middle)
    return simd.select(below < 0, float("-inf"), middle)


class Writer:
    def __init__(self, context: Context, out: Trees[Memory]) -> None:
        self.context, self.out = context, out
        self.counts = [Variable(0) for _ in range(4)]
        self.n_splits, self.n_leaves, self.n_leaf_classes, self.n_listed = self.counts

    def leaf(self, node: Node) -> None:
        out, classes, at = self.out, self.context.classes, self.n_leaves.value
        out.feature[self.n_splits.value + at] = LEAF
        out.leaf_rows[at], out.n_leaf_classes[at] = node.n_rows, node.n_present
        for slot in loop(0, node.n_present):
            label = classes.present[slot]
            out.leaf_class[self.n_leaf_classes.value + slot] = label
            out.leaf_weight[self.n_leaf_classes.value + slot] = classes.totals[label]
        self.n_leaf_classes.value += node.n_present
        self.n_leaves.value += 1

    def split(self, split: Split, division: Division) -> None:
        """For `finish`, a midpoint is left as two ranks, and `n_listed` as the inverted feature."""
        context, out, at = self.context, self.out, self.n_splits.value
        out.feature[at + self.n_leaves.value] = split.feature
        ranks = simd.reinterpret(division.above << 32 | division.below + 1, types.float64)
        out.threshold[at] = simd.select(context.is_random, split.threshold, ranks)
        out.n_listed[at] = simd.select(context.is_random, 0, ~split.feature)
        out.missing_left[at] = division.missing_left
        self.n_splits.value += 1
        if context.categories is None:
            return
        with when(division.n_categories > 0):
            first = simd.select(division.missing_left, split.cut, 0)
            count = simd.select(division.missing_left, division.n_categories, split.cut) - first
            for place in loop(0, count):
                rank = context.categories.order[first + place]
                out.listed[self.n_listed.value + place] = context.level(split.feature, rank)
            out.threshold[at], out.n_listed[at] = 0.0, count
            self.n_listed.value += count

    def finish(self) -> None:
        """Turn pairs of ranks into thresholds. In one pass, the cache misses overlap."""
        out = self.out
        for at in loop(0, self.n_splits.value):
            with when(out.n_listed[at] < 0):
                feature = ~simd.convert(out.n_listed[at], types.int64)
                ranks = simd.reinterpret(out.threshold[at], types.int64)
                below, above = (ranks & 0xFFFFFFFF) - 1, ranks >> 32
                out.threshold[at] = _threshold(self.context, feature, below, above)
                out.n_listed[at] = 0
