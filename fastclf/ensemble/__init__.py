"""Ensembles of decision trees."""

from fastclf._mirror import mirror as _mirror
from fastclf.ensemble._boosting.classifier import HistGradientBoostingClassifier
from fastclf.ensemble._extra_trees import ExtraTreesClassifier
from fastclf.ensemble._random_forest import RandomForestClassifier

__all__ = ["ExtraTreesClassifier", "HistGradientBoostingClassifier", "RandomForestClassifier"]
__getattr__ = _mirror(__name__)
