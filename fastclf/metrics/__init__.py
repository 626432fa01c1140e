"""Judging a classifier: counts, ratios, curves, thresholds and costs."""

from typing import Any as _Any

from fastclf.metrics._auc import auc_grade, roc_auc_score
from fastclf.metrics._confusion import confusion_matrix, multilabel_confusion_matrix
from fastclf.metrics._costs import least_cost_decision, total_cost
from fastclf.metrics._curves import precision_recall_curve, roc_curve
from fastclf.metrics._probabilities import brier_score_loss, calibration_curve, log_loss
from fastclf.metrics._report import MetricReport, metric_report
from fastclf.metrics._scores import (
    accuracy_score,
    f1_score,
    false_discovery_rate,
    false_negative_rate,
    false_omission_rate,
    false_positive_rate,
    matthews_corrcoef,
    negative_predictive_value,
    precision_score,
    recall_score,
    true_negative_rate,
)
from fastclf.metrics._thresholds import (
    threshold_for_best,
    threshold_for_cost,
    threshold_for_fpr,
    threshold_for_tpr,
)

__all__ = [
    "MetricReport",
    "accuracy_score",
    "auc_grade",
    "brier_score_loss",
    "calibration_curve",
    "confusion_matrix",
    "f1_score",
    "false_discovery_rate",
    "false_negative_rate",
    "false_omission_rate",
    "false_positive_rate",
    "least_cost_decision",
    "log_loss",
    "matthews_corrcoef",
    "metric_report",
    "multilabel_confusion_matrix",
    "negative_predictive_value",
    "pairwise_distances",
    "precision_recall_curve",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "threshold_for_best",
    "threshold_for_cost",
    "threshold_for_fpr",
    "threshold_for_tpr",
    "total_cost",
    "true_negative_rate",
]


def __getattr__(name: str) -> _Any:
    # Every estimator's `score` imports this package, so it loads no family until asked.
    if name == "pairwise_distances":
        from fastclf.neighbors._pairwise import pairwise_distances

        return pairwise_distances
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
