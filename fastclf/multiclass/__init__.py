"""Many classes from classifiers that each tell a few apart."""

from fastclf._mirror import mirror as _mirror
from fastclf.multiclass._hierarchical import HierarchicalClassifier
from fastclf.multiclass._one_vs_one import OneVsOneClassifier
from fastclf.multiclass._one_vs_rest import OneVsRestClassifier

__all__ = ["HierarchicalClassifier", "OneVsOneClassifier", "OneVsRestClassifier"]
__getattr__ = _mirror(__name__)
