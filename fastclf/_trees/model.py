"""A tree model of any kind: a topology, and a table of what its leaves put out."""

from typing import Generic, NamedTuple

from fastclf._compute import Array
from fastclf._compute.values import Cells
from fastclf._trees.topology import Topology


class LeafValues(NamedTuple, Generic[Cells]):
    """A sparse table with a row for each leaf and a column for each of the model's outputs."""

    n_entries: Cells  # by leaf; at least 1
    output: Cells  # by entry
    value: Cells  # by entry


class Ensemble(NamedTuple):
    """A model that puts out `baseline` plus the values of the leaves that a row reaches."""

    topology: Topology
    leaves: LeafValues
    cover: Array  # by leaf: the weight of its training rows; `Links.summed` gives it by node
    baseline: Array  # by output
    n_features: int
