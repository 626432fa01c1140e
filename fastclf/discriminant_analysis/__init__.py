"""Discriminant analysis: each class is a multivariate normal distribution."""

from fastclf._mirror import mirror as _mirror
from fastclf.discriminant_analysis._linear import LinearDiscriminantAnalysis
from fastclf.discriminant_analysis._quadratic import QuadraticDiscriminantAnalysis

__all__ = ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]
__getattr__ = _mirror(__name__)
