"""Support vector classification."""

from fastclf.svm._svc import SVC

__all__ = ["SVC"]
