"""The random choices of a tree's nodes: features, and cuts.

Each derives from the node's seed, which derives from its path. So the order in which nodes grow,
and whether their children ever do, changes nothing.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.random import derive_seed
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.context import Context, Node

NODE_STREAM, ROW_STREAM, _FEATURE_STREAM = range(3)


def unit_random(seed: Value, task: Index) -> Value:
    """A float64 in [0, 1)."""
    return cast(cast(derive_seed(seed, task) >> 11, types.int64), types.float64) * 2.0**-53


def random_below(seed: Value, task: Index, bound: Index) -> Value:
    return cast((derive_seed(seed, task) >> 32) * cast(bound, types.uint64) >> 32, types.int64)


def reset_features(context: Context, seed: Value) -> None:
    """Put the features that the tree may use at the front of the pool."""
    features, constant_until, _ = context.pool
    n_features = features.size >> 1
    for feature in loop(0, n_features):
        features[feature] = feature
    for feature in loop(0, constant_until.size):
        constant_until[feature] = 0
    with when(context.rules.pool_size < n_features):
        for at in loop(0, context.rules.pool_size):
            other = at + random_below(derive_seed(seed, _FEATURE_STREAM), at, n_features - at)
            features[at], features[other] = features[other], features[at]


class FeatureDraws:
    """A node's candidates, by a partial shuffle: `n_candidates`, and more until one varies."""

    def __init__(self, context: Context, node: Node) -> None:
        self._context, self._node = context, node
        self._n_drawn, self._any_varies = Variable(0), Variable(False)

    def has_enough(self) -> Value:
        return self._n_drawn.value >= self._context.rules.n_candidates

    def goes_on(self) -> Value:
        is_done = self.has_enough() & self._any_varies.value
        return ~is_done & (self._n_drawn.value < self._context.rules.pool_size)

    def draw(self) -> Value:
        pool, at = self._context.pool.features, self._n_drawn.value
        other = at + random_below(self._node.seed, at + 2, self._context.rules.pool_size - at)
        feature = cast(pool[other], types.int64)
        pool[other], pool[at], pool[(pool.size >> 1) + at] = pool[at], feature, other
        self._n_drawn.value += 1
        return feature

    def may_vary(self, feature: Value) -> Value:
        """Nodes grow from left to right, so one that ends no later is a descendant."""
        return self._node.stop > self._context.pool.constant_until[feature]

    def note(self, feature: Value, varies: Value) -> None:
        self._any_varies.value |= varies
        if not self._context.sparse:
            self._context.pool.constant_until[feature] = simd.select(varies, 0, self._node.stop)

    def put_back(self) -> None:
        pool = self._context.pool.features
        for at in loop(self._n_drawn.value - 1, -1, -1):
            other = pool[(pool.size >> 1) + at]
            pool[other], pool[at] = pool[at], pool[other]


class Extent(NamedTuple):
    """The ranks that a feature has in a node."""

    feature: Value
    lowest: Value
    highest: Value  # of those that are not missing, if there are any
    top: Value  # of all


class RandomCut(NamedTuple):
    cut: Value
    variant: Value  # 1 if missing values go left
    threshold: Value


def draw_cuts(context: Context, node: Node, extents: Sequence[Extent]) -> list[RandomCut]:
    """For each feature, a threshold that is uniform between its least and its greatest value.

    The searches for the cuts go in step, so that their cache misses overlap.
    """
    thresholds, variants, bounds = [], [], []
    for feature, lowest, highest, top in extents:
        seed = derive_seed(node.seed, ~feature)
        least, most = context.level(feature, lowest), context.level(feature, highest)
        fraction = unit_random(seed, 0)
        drawn = least * (1.0 - fraction) + most * fraction
        drawn = simd.select((drawn >= least) & (drawn < most), drawn, least)
        thresholds.append(simd.select(lowest < highest, drawn, float("inf")))
        has_choice = (lowest < highest) & (highest < top)
        variants.append(simd.select(has_choice, random_below(seed, 1, 2), 0))
        bounds.append(
            (context.info(feature, layout.LEVELS_AT), Variable(lowest), Variable(highest))
        )
    widest = reduce(simd.maximum, [extent.highest - extent.lowest for extent in extents])
    for _ in loop(0, simd.bit_length(widest)):
        for threshold, (first, low, high) in zip(thresholds, bounds, strict=True):
            middle = (low.value + high.value) >> 1
            is_above = context.columns.levels[first + middle] > threshold
            low.value = simd.select(is_above, low.value, middle)
            high.value = simd.select(is_above, middle, high.value)
    return list(map(RandomCut, [low.value + 1 for _, low, _ in bounds], variants, thresholds))
