"""Decision trees, and their rules as text and as graphs."""

from fastclf.tree._classifier import DecisionTreeClassifier

__all__ = ["DecisionTreeClassifier"]
