"""Exact nearest neighbours."""

from fastclf.neighbors._classifier import KNeighborsClassifier

__all__ = ["KNeighborsClassifier"]
