"""The shape of binary trees and their splits, as a few flat arrays however many trees there are."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.state import Flags, Floats, Integers, State, expect
from fastclf._trees._kernels import links

LEAF = -2
WHOLE_TYPES = (np.int32, np.int16, np.int8)  # stored integers take the narrowest that holds them
_KERNEL_TYPES = (np.int64, np.int32, np.float64, np.bool_, np.int32, np.int32)
_BATCH_NODES = 2**17


class Topology(NamedTuple):
    """Trees in preorder, one after another. Splits and leaves are numbered in that order too."""

    n_splits: Array  # by tree
    feature: Array  # by node; LEAF for a leaf
    threshold: Array  # by split; values up to it go left
    missing_left: Array  # by split
    n_listed: Array  # by split, and 0 for one on numbers; empty if no column is categorical
    listed: Array  # the codes of the categories that go the other way than missing values

    @property
    def split_features(self) -> Array:
        return self.feature[self.feature != LEAF]

    def widened(self) -> "Topology":
        """In the types that kernels take."""
        return Topology(*map(np.ascontiguousarray, self, _KERNEL_TYPES))

    def first_nodes(self) -> Array:
        """Each tree's root, and then the number of nodes."""
        return starts_of(2 * self.n_splits + 1)

    def first_leaves(self) -> Array:
        """Each tree's first leaf, and then the number of leaves."""
        return starts_of(self.n_splits + 1)

    def batch_bounds(self) -> list[int]:
        """Bounds that divide the trees into runs of a size to work on at once."""
        groups = self.first_nodes()[:-1] // _BATCH_NODES
        return [0, *(np.flatnonzero(np.diff(groups)) + 1).tolist(), len(groups)]

    def parts(self, bounds: Sequence[int]) -> list["Topology"]:
        """Views of the trees between each two consecutive `bounds`."""
        trees = np.asarray(bounds)
        splits = starts_of(self.n_splits)[trees]
        listed = starts_of(self.n_listed)[splits] if len(self.n_listed) else splits
        marks = zip(trees, 2 * splits + trees, splits, splits, splits, listed, strict=True)
        return [
            Topology(*[array[start:stop] for array, start, stop in zip(self, *pair, strict=True)])
            for pair in itertools.pairwise(marks)
        ]


def starts_of(counts: Array) -> Array:
    """Where each of some runs that lie end to end starts, and then their total length."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, dtype=np.int64, out=starts[1:])
    return starts


class Links:
    """How the nodes of all trees hang together. A split's left child is the next node."""

    def __init__(self, topology: Topology) -> None:
        self.bounds = topology.first_nodes()
        self.is_leaf = topology.feature == LEAF
        # `ends` holds the node after each node's subtree.
        self.ends, self.depths = np.zeros((2, len(self.is_leaf)), np.int64)
        links.link(self.is_leaf, self.ends, self.depths)

    @cached_property
    def splits(self) -> Array:
        return np.flatnonzero(~self.is_leaf)

    @property
    def right_children(self) -> Array:
        """By split."""
        return self.ends[self.splits + 1]

    def summed(self, by_leaf: Array) -> Array:
        """The totals of each node's leaves, as differences of running sums."""
        running = np.zeros((len(by_leaf) + 1, *by_leaf.shape[1:]), by_leaf.dtype)
        np.cumsum(by_leaf, axis=0, out=running[1:])
        leaves_before = starts_of(self.is_leaf)
        return running[leaves_before[self.ends]] - running[leaves_before[:-1]]

    def paths(self, leaves: Array) -> tuple[Array, Array]:
        """The nodes from the root to each of `leaves`, end to end, and where each path starts."""
        parents = np.zeros(len(self.ends), np.int64)
        parents[self.splits + 1] = parents[self.right_children] = self.splits
        starts = starts_of(self.depths[leaves] + 1)
        visited, places = np.empty(starts[-1], np.int64), starts[1:] - 1
        while len(leaves):
            visited[places] = leaves
            climbs = self.depths[leaves] > 0
            leaves, places = parents[leaves[climbs]], places[climbs] - 1
        return visited, starts


def check_topology(topology: Topology, n_categories: Array) -> None:
    """Raise ValueError unless kernels can walk these trees.

    `n_categories` counts each column's known categories, and is -1 for a column of numbers.
    """
    n_splits = topology.n_splits
    Integers(None, most=2**31).check(n_splits, "n_splits", {})
    expect(len(n_splits), "there is a tree")
    total, has_categories = int(n_splits.sum()), bool((n_categories >= 0).any())
    n_nodes, last_feature = 2 * total + len(n_splits), len(n_categories) - 1
    State(
        feature=Integers(n_nodes, dtype=WHOLE_TYPES, least=LEAF, most=last_feature),
        threshold=Floats(total, inf=True),
        missing_left=Flags(total),
        n_listed=Integers(total * has_categories, dtype=WHOLE_TYPES),
        listed=Integers(None, dtype=WHOLE_TYPES),
    ).check(topology._asdict(), "", {})
    is_leaf = topology.feature == LEAF
    expect((is_leaf | (topology.feature >= 0)).all(), "each split has a feature")
    # A tree in preorder ends where its leaves first outnumber its splits.
    excess = np.maximum.accumulate(np.cumsum(np.where(is_leaf, 1, -1)))
    ends = np.searchsorted(excess, np.arange(1, len(n_splits) + 1)) + 1
    expect(np.array_equal(ends, topology.first_nodes()[1:]), "nodes form trees in preorder")
    expect(topology.n_listed.sum(dtype=np.int64) == len(topology.listed), "splits list categories")
    if has_categories:
        known = n_categories[topology.split_features]
        expect(((topology.n_listed > 0) == (known >= 0)).all(), "splits suit their columns")
        expect((topology.n_listed <= np.maximum(known, 0)).all(), "splits list each category once")
        limits = np.repeat(known, topology.n_listed)
        expect((topology.listed < limits).all(), "splits name known categories")
