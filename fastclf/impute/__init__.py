"""Filling missing values."""

from fastclf.impute._knn import KNNImputer

__all__ = ["KNNImputer"]
