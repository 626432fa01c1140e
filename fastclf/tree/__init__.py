"""Decision trees, and their rules as text and as graphs."""

from fastclf.tree._classifier import DecisionTreeClassifier
from fastclf.tree._graphviz import export_graphviz
from fastclf.tree._text import export_rules, export_text

__all__ = ["DecisionTreeClassifier", "export_graphviz", "export_rules", "export_text"]
