"""Forests of decision trees."""

from fastclf.ensemble._forest import RandomForestClassifier

__all__ = ["RandomForestClassifier"]
