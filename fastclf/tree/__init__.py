"""Decision trees, and their rules as text and as graphs."""

from fastclf._mirror import mirror as _mirror
from fastclf.tree._classifier import DecisionTreeClassifier
from fastclf.tree._extra_tree import ExtraTreeClassifier
from fastclf.tree._graphviz import export_graphviz, plot_tree
from fastclf.tree._text import export_rules, export_text

__all__ = [
    "DecisionTreeClassifier",
    "ExtraTreeClassifier",
    "export_graphviz",
    "export_rules",
    "export_text",
    "plot_tree",
]
__getattr__ = _mirror(__name__)
