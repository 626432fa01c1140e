"""Support vector classification."""

from fastclf._mirror import mirror as _mirror
from fastclf.svm._linear_svc import LinearSVC
from fastclf.svm._svc import SVC

__all__ = ["SVC", "LinearSVC"]
__getattr__ = _mirror(__name__)
