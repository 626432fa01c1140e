"""Exact nearest neighbours."""

from fastclf._mirror import mirror as _mirror
from fastclf.neighbors._classifier import KNeighborsClassifier
from fastclf.neighbors._graphs import kneighbors_graph, radius_neighbors_graph
from fastclf.neighbors._unsupervised import NearestNeighbors

__all__ = ["KNeighborsClassifier", "NearestNeighbors", "kneighbors_graph", "radius_neighbors_graph"]
__getattr__ = _mirror(__name__)
