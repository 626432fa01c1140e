"""Pictures of classifiers. Each function draws on `ax` or a new figure, and returns the axes."""

try:
    import matplotlib as _matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "fastclf.plot needs matplotlib: pip install 'fastclf[plot]'", name=error.name
    ) from error

from fastclf.plot._confusion import confusion_matrix
from fastclf.plot._features import feature_importances, odds_ratios
from fastclf.plot._scores import calibration, precision_recall, roc, score_histogram
from fastclf.plot._surfaces import decision_surface, decision_surfaces, svm_margin
from fastclf.plot._training import loss_curves
from fastclf.plot._tree import tree

__all__ = [
    "calibration",
    "confusion_matrix",
    "decision_surface",
    "decision_surfaces",
    "feature_importances",
    "loss_curves",
    "odds_ratios",
    "precision_recall",
    "roc",
    "score_histogram",
    "svm_margin",
    "tree",
]
