"""Logistic regression."""

from fastclf._mirror import mirror as _mirror
from fastclf.linear_model._logistic import LogisticRegression
from fastclf.linear_model._logistic_cv import LogisticRegressionCV
from fastclf.linear_model._perceptron import Perceptron
from fastclf.linear_model._ridge import RidgeClassifier
from fastclf.linear_model._sgd import SGDClassifier

__all__ = [
    "LogisticRegression",
    "LogisticRegressionCV",
    "Perceptron",
    "RidgeClassifier",
    "SGDClassifier",
]
__getattr__ = _mirror(__name__)
