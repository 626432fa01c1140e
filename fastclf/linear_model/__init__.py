"""Logistic regression."""

from fastclf.linear_model._logistic import LogisticRegression

__all__ = ["LogisticRegression"]
