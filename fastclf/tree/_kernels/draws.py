"""The random choices of a tree's nodes: features, and cuts.

Each derives from the node's seed, which derives from its path. So the order in which nodes grow,
and whether their children ever do, changes nothing.
"""

from collections.abc import Sequence

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.lanes import vector_of
from fastclf._compute.random import derive_seed
from fastclf._compute.tracing import Variable, either, loop, repeat_while, when
from fastclf._compute.values import Index, Value, cast
from fastclf.tree._kernels.context import Context, Node

NODE_STREAM, ROW_STREAM, _FEATURE_STREAM = range(3)
_WIDE = 1024  # features
_MIXER = 0x2545F4914F6CDD1D
_UNMIXER = pow(_MIXER, -1, 2**32)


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


class _Permutation:
    """A random order of the numbers below a power of two, that can be read either way."""

    def __init__(self, seed: Value, count: Value) -> None:
        n_bits = simd.bit_length(count - 1)
        self.mask, self._shift = (1 << n_bits) - 1, (n_bits + 1) >> 1
        word = cast(derive_seed(seed, -(2**62)), types.int64)
        self._keys = word, word >> 32

    def position_of(self, number: Value) -> Value:
        for key in self._keys:
            number = (number + key) * _MIXER & self.mask
            number ^= number >> self._shift
        return number

    def number_at(self, position: Value) -> Value:
        for key in reversed(self._keys):
            position = (position ^ position >> self._shift) * _UNMIXER - key & self.mask
        return position


class FeatureDraws:
    """A node's candidates, by a partial shuffle: `n_candidates`, and more until one varies.

    On wide data the further ones follow a `_Permutation`. A few sparse rows then find the next
    among their own cells, where the shuffle would pass thousands of empty columns.
    """

    def __init__(self, context: Context, node: Node) -> None:
        self._context, self._node = context, node
        self._n_drawn, self._any_varies = Variable(0), Variable(False)
        self._position, self._is_spent = Variable(-1), Variable(False)

    def has_enough(self) -> Value:
        return self._n_drawn.value >= self._context.rules.n_candidates

    def goes_on(self) -> Value:
        return ~(self.has_enough() & self._any_varies.value | self._is_spent.value)

    def draw(self) -> Value:
        pool, size = self._context.pool.features, self._context.rules.pool_size
        feature, n_features = Variable(0), pool.size >> 1
        is_wide = (n_features >= _WIDE) & (n_features == size)
        with either(self.has_enough() & is_wide) as (permuted, shuffled):
            with permuted:
                feature.value = self._next_in_order(n_features)
            with shuffled:
                at = self._n_drawn.value
                other = at + random_below(self._node.seed, at + 2, size - at)
                feature.value = pool[other]
                pool[other], pool[at], pool[n_features + at] = pool[at], feature.value, other
                self._n_drawn.value += 1
                self._is_spent.value = self._n_drawn.value == size
        return feature.value

    def _next_in_order(self, n_features: Value) -> Value:
        """After the last feature comes the first, once more."""
        context, node, position = self._context, self._node, self._position
        order = _Permutation(node.seed, n_features)
        if cells := context.sparse:
            last, position.value = position.value, order.mask + 1
            for place in loop(node.start, node.stop):
                row = context.row(context.items[context.list_at(0) + place])
                for entry in loop(cells.row_starts[row], cells.row_starts[row + 1]):
                    own = order.position_of(cells.row_features[entry])
                    later = simd.select(own > last, own, position.value)
                    position.value = simd.minimum(later, position.value)
        else:
            position.value += 1
            with repeat_while(lambda: order.number_at(position.value & order.mask) >= n_features):
                position.value += 1
        self._is_spent.value = position.value > order.mask
        return simd.select(self._is_spent.value, 0, order.number_at(position.value))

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


def draw_thresholds(
    node: Node, features: Sequence[Value], least: Value, most: Value, has_missing: Value
) -> tuple[Value, Value]:
    """A lane for each feature: uniform between its extremes, and 1 if missing values go left."""
    seeds = [derive_seed(node.seed, ~feature) for feature in features]
    fraction = vector_of([unit_random(seed, 0) for seed in seeds])
    drawn = least * (1.0 - fraction) + most * fraction
    drawn = simd.select((drawn >= least) & (drawn < most), drawn, least)
    variants = Variable(simd.splat(types.int32, 0, len(seeds)))
    with when(simd.mask_bits(has_missing) != 0):
        coins = cast(vector_of([random_below(seed, 1, 2) for seed in seeds]), types.int32)
        variants.value = simd.select(has_missing & (least < most), coins, 0)
    return simd.select(least < most, drawn, float("inf")), variants.value
