"""Filling missing values."""

from fastclf._mirror import mirror as _mirror
from fastclf.impute._knn import KNNImputer

__all__ = ["KNNImputer"]
__getattr__ = _mirror(__name__)
