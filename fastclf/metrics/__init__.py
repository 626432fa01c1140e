"""Judging a classifier: counts, ratios, curves, thresholds and costs."""

from typing import TYPE_CHECKING

from fastclf._mirror import mirror as _mirror
from fastclf.metrics._auc import (
    auc,
    auc_grade,
    average_precision_score,
    roc_auc_score,
    top_k_accuracy_score,
)
from fastclf.metrics._confusion import confusion_matrix, multilabel_confusion_matrix
from fastclf.metrics._costs import least_cost_decision, total_cost
from fastclf.metrics._curves import precision_recall_curve, roc_curve
from fastclf.metrics._probabilities import brier_score_loss, calibration_curve, log_loss
from fastclf.metrics._report import (
    MetricReport,
    classification_report,
    metric_report,
    precision_recall_fscore_support,
)
from fastclf.metrics._scores import (
    accuracy_score,
    balanced_accuracy_score,
    cohen_kappa_score,
    f1_score,
    false_discovery_rate,
    false_negative_rate,
    false_omission_rate,
    false_positive_rate,
    fbeta_score,
    jaccard_score,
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

if TYPE_CHECKING:
    from fastclf.neighbors._pairwise import pairwise_distances

__all__ = [
    "MetricReport",
    "accuracy_score",
    "auc",
    "auc_grade",
    "average_precision_score",
    "balanced_accuracy_score",
    "brier_score_loss",
    "calibration_curve",
    "classification_report",
    "cohen_kappa_score",
    "confusion_matrix",
    "f1_score",
    "false_discovery_rate",
    "false_negative_rate",
    "false_omission_rate",
    "false_positive_rate",
    "fbeta_score",
    "jaccard_score",
    "least_cost_decision",
    "log_loss",
    "matthews_corrcoef",
    "metric_report",
    "multilabel_confusion_matrix",
    "negative_predictive_value",
    "pairwise_distances",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "threshold_for_best",
    "threshold_for_cost",
    "threshold_for_fpr",
    "threshold_for_tpr",
    "top_k_accuracy_score",
    "total_cost",
    "true_negative_rate",
]


_handed_on = _mirror(__name__)


def __getattr__(name: str) -> object:
    # Every estimator's `score` imports this package, so it loads no family until asked.
    if name == "pairwise_distances":
        from fastclf.neighbors._pairwise import pairwise_distances

        return pairwise_distances
    return _handed_on(name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
