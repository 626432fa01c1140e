"""What follows from stored trees: weights, impurities, and the bounds on shares."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._trees.model import Ensemble, LeafValues
from fastclf._trees.topology import LEAF, Links, starts_of
from fastclf._trees.walker import Walker
from fastclf.tree._kernels import layout, nodes
from fastclf.tree._kernels.layout import Trees
from fastclf.tree._trees import topology_of, widened


class FittedTrees(NamedTuple):
    """Trees, with all that it takes to interpret them."""

    trees: Trees
    n_features: int
    n_classes: int
    is_entropy: bool
    directions: Array | None  # the monotonic constraints

    def votes(self) -> LeafValues:
        """The weight of each class in each leaf, as the trees predict."""
        trees = self.trees
        if self.directions is None:
            return LeafValues(trees.n_leaf_classes, trees.leaf_class, trees.leaf_weight)
        shares = Nodes(self).class_shares()[trees.feature == LEAF]
        return LeafValues(np.full(len(shares), 2), np.tile([0, 1], len(shares)), shares.ravel())

    def walker(self, n_jobs: int | None) -> Walker:
        return Walker(topology_of(self.trees), self.votes(), self.n_classes, True, n_jobs)

    def ensemble(self) -> Ensemble:
        """The same trees, with leaves that add up to the mean of their class shares."""
        trees, votes = self.trees, self.votes()
        firsts = starts_of(trees.n_leaf_classes)[:-1]
        cover = np.add.reduceat(trees.leaf_weight, firsts, dtype=np.float64)
        totals = np.repeat(cover, votes.n_entries) if self.directions is None else 1.0
        leaves = votes._replace(value=votes.value / (totals * len(trees.sizes)))
        baseline = np.zeros(self.n_classes)
        return Ensemble(topology_of(trees), leaves, cover, baseline, self.n_features)


class Nodes(Links):
    """Arrays with an element for each node of each tree, worked out on first use."""

    def __init__(self, model: FittedTrees) -> None:
        super().__init__(topology_of(model.trees))
        self.model, self.trees = model, widened(model.trees)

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

    def class_shares(self) -> Array:
        """A row for each node, clipped as any monotonic constraints demand."""
        trees = self.trees
        if self.model.directions is None:
            by_leaf = np.zeros((len(trees.leaf_rows), self.model.n_classes))
            owners = np.repeat(np.arange(len(by_leaf)), trees.n_leaf_classes)
            by_leaf[owners, trees.leaf_class] = trees.leaf_weight
            return self.summed(by_leaf) / self.weights[:, None]
        directions = np.full(len(self.ends), LEAF, np.int8)
        directions[self.splits] = self.model.directions[trees.feature[self.splits]]
        second, low, high = self._figures[2], np.zeros(len(self.ends)), np.ones(len(self.ends))
        nodes.bound_shares(directions, self.ends, second, low, high)
        second = second.clip(low, high)
        return np.column_stack([1 - second, second])

    def importance_sums(self) -> Array:
        """Each feature's share of a tree's gains, summed over the trees."""
        totals = np.add.reduceat(self.gains, self.bounds[:-1])
        totals = np.repeat(np.where(totals > 0, totals, 1), self.trees.sizes[:, layout.N_SPLITS])
        shares = self.gains[self.splits] / totals
        sums = np.bincount(self.trees.feature[self.splits], shares, self.model.n_features)
        return sums.astype(np.float64)
