"""Boosted trees as they are stored."""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._trees.model import Ensemble, LeafValues
from fastclf._trees.topology import Topology


class BoostedTrees(NamedTuple):
    """Round after round, a tree for each output. A score is the baseline plus its trees' leaves."""

    topology: Topology
    gains: Array  # by split
    values: Array  # by leaf
    covers: Array  # by leaf: the weight of its training rows
    baseline: Array  # by output

    @property
    def n_rounds(self) -> int:
        return len(self.topology.n_splits) // len(self.baseline)

    def leaves(self) -> LeafValues:
        n_leaves = self.topology.n_splits + 1
        outputs = np.repeat(np.arange(len(n_leaves)) % len(self.baseline), n_leaves)
        return LeafValues(np.ones(len(outputs), np.int8), outputs, self.values)

    def ensemble(self, n_features: int) -> Ensemble:
        return Ensemble(self.topology, self.leaves(), self.covers, self.baseline, n_features)

    def first_rounds(self, n_rounds: int) -> "BoostedTrees":
        (topology,) = self.topology.parts([0, n_rounds * len(self.baseline)])
        splits, leaves = slice(len(topology.threshold)), slice(topology.first_leaves()[-1])
        arrays = self.gains[splits], self.values[leaves], self.covers[leaves]
        return BoostedTrees(topology, *arrays, self.baseline)

    def followed_by(self, later: "BoostedTrees") -> "BoostedTrees":
        topology = Topology(*map(np.concatenate, zip(self.topology, later.topology, strict=True)))
        arrays = map(np.concatenate, zip(self[1:4], later[1:4], strict=True))
        return BoostedTrees(topology, *arrays, self.baseline)  # type: ignore[call-arg]
