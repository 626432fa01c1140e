"""Exact nearest neighbours."""

from fastclf._mirror import mirror as _mirror
from fastclf.neighbors._classifier import KNeighborsClassifier
from fastclf.neighbors._unsupervised import NearestNeighbors

__all__ = ["KNeighborsClassifier", "NearestNeighbors"]
__getattr__ = _mirror(__name__)
