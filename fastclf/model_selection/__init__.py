"""Comparing families, tuning one, and seeing how it scales. Splitters are scikit-learn's."""

from fastclf._mirror import mirror as _mirror
from fastclf.model_selection._compare import compare
from fastclf.model_selection._comparison import Comparison
from fastclf.model_selection._prepare import TablePreparer
from fastclf.model_selection._scaling import ScalingCurve, scaling_curve
from fastclf.model_selection._search import GridSearchCV, RandomizedSearchCV
from fastclf.model_selection._validation import cross_val_score, cross_validate

__all__ = [
    "Comparison",
    "GridSearchCV",
    "RandomizedSearchCV",
    "ScalingCurve",
    "TablePreparer",
    "compare",
    "cross_val_score",
    "cross_validate",
    "scaling_curve",
]
__getattr__ = _mirror(__name__)
