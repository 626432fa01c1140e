"""Comparing families, tuning one, and seeing how it scales. Splitters are scikit-learn's."""

from fastclf.model_selection._compare import compare
from fastclf.model_selection._comparison import Comparison
from fastclf.model_selection._prepare import TablePreparer
from fastclf.model_selection._scaling import ScalingCurve, scaling_curve
from fastclf.model_selection._search import GridSearchCV

__all__ = [
    "Comparison",
    "GridSearchCV",
    "ScalingCurve",
    "TablePreparer",
    "compare",
    "scaling_curve",
]
