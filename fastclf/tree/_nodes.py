"""What follows from stored trees: links, weights, impurities, and the bounds on shares."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf.tree._kernels import layout, nodes
from fastclf.tree._kernels.layout import LEAF, Trees
from fastclf.tree._trees import first_nodes, widened


class Model(NamedTuple):
    """Trees, with all that it takes to interpret them."""

    trees: Trees
    n_features: int
    n_classes: int
    is_entropy: bool
    directions: Array | None  # the monotonic constraints


class Nodes:
    """Arrays with an element for each node of each tree, worked out on first use."""

    def __init__(self, model: Model) -> None:
        self.model, self.trees = model, widened(model.trees)
        self.bounds = first_nodes(self.trees)
        self.is_leaf = self.trees.feature == LEAF
        self.ends, self.depths = np.zeros((2, len(self.is_leaf)), np.int64)
        nodes.link(self.trees.feature, self.ends, self.depths)

    @cached_property
    def splits(self) -> Array:
        return np.flatnonzero(~self.is_leaf)

    @property
    def right_children(self) -> Array:
        """By split."""
        return self.ends[self.splits + 1]

    def summed(self, by_leaf: Array) -> Array:
        """The totals of each node's leaves. Weights lie on a grid, so this loses nothing."""
        running = np.zeros((len(by_leaf) + 1, *by_leaf.shape[1:]), by_leaf.dtype)
        np.cumsum(by_leaf, axis=0, out=running[1:])
        leaves_before = np.concatenate([[0], np.cumsum(self.is_leaf)])
        return running[leaves_before[self.ends]] - running[leaves_before[:-1]]

    @cached_property
    def rows(self) -> Array:
        return self.summed(self.trees.leaf_rows.astype(np.int64))

    @cached_property
    def _figures(self) -> Array:
        figures = np.empty((3, len(self.ends)))
        stack = np.empty((self.depths.max() + 2, self.model.n_classes))
        nodes.measure(self.trees, self.depths, self.model.is_entropy, stack, figures)
        return figures

    @property
    def weights(self) -> Array:
        return self._figures[0]

    @property
    def impurities(self) -> Array:
        return self._figures[1]

    @cached_property
    def costs(self) -> Array:
        """Impurity times the node's share of its tree's weight."""
        totals = np.repeat(self.weights[self.bounds[:-1]], np.diff(self.bounds))
        return self.weights / totals * self.impurities

    @cached_property
    def gains(self) -> Array:
        """By how much each split lowers the cost; 0 for leaves."""
        gains, costs = np.zeros(len(self.ends)), self.costs
        children = costs[self.splits + 1] + costs[self.right_children]
        gains[self.splits] = np.maximum(costs[self.splits] - children, 0)
        return gains

    def bounded_shares(self) -> Array:
        """The second class's share in each node, clipped as the monotonic constraints demand."""
        assert self.model.directions is not None
        directions = np.full(len(self.ends), LEAF, np.int8)
        directions[self.splits] = self.model.directions[self.trees.feature[self.splits]]
        shares, low, high = self._figures[2], np.zeros(len(self.ends)), np.ones(len(self.ends))
        nodes.bound_shares(directions, self.ends, shares, low, high)
        return shares.clip(low, high)

    def with_bounded_leaves(self) -> Trees:
        """The trees as they predict under monotonic constraints."""
        second = self.bounded_shares()[self.is_leaf]
        sizes = self.trees.sizes.copy()
        sizes[:, layout.N_LEAF_CLASSES] = 2 * sizes[:, layout.N_LEAVES]
        return self.trees._replace(
            sizes=sizes,
            n_leaf_classes=np.full(len(second), 2, np.int32),
            leaf_class=np.tile(np.array([0, 1], np.int32), len(second)),
            leaf_weight=np.column_stack([1 - second, second]).ravel(),
        )

    def importance_sums(self) -> Array:
        """Each feature's share of a tree's gains, summed over the trees."""
        totals = np.add.reduceat(self.gains, self.bounds[:-1])
        totals = np.repeat(np.where(totals > 0, totals, 1), self.trees.sizes[:, layout.N_SPLITS])
        shares = self.gains[self.splits] / totals
        sums = np.bincount(self.trees.feature[self.splits], shares, self.model.n_features)
        return sums.astype(np.float64)

    def paths(self, leaves: Array) -> tuple[Array, Array]:
        """The nodes from the root to each of `leaves`, end to end, and where each path starts."""
        parents = np.zeros(len(self.ends), np.int64)
        parents[self.splits + 1] = parents[self.right_children] = self.splits
        starts = np.concatenate([[0], np.cumsum(self.depths[leaves] + 1)])
        visited, places = np.empty(starts[-1], np.int64), starts[1:] - 1
        while len(leaves):
            visited[places] = leaves
            climbs = self.depths[leaves] > 0
            leaves, places = parents[leaves[climbs]], places[climbs] - 1
        return visited, starts
