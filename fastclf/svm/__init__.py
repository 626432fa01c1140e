"""Support vector classification."""

from fastclf._mirror import mirror as _mirror
from fastclf.svm._svc import SVC

__all__ = ["SVC"]
__getattr__ = _mirror(__name__)
