"""Choosing t for the rule "positive when score >= t"."""

import numpy as np

from fastclf._estimator.parameters import one_of, real
from fastclf._typing import Label, VectorLike
from fastclf.metrics import _inputs
from fastclf.metrics._costs import CostTable, check_sums, read_costs
from fastclf.metrics._ratios import RATIOS, evaluate
from fastclf.metrics._sweep import read_scored, sweep, sweep_both_classes


def threshold_for_tpr(
    y_true: VectorLike,
    y_score: VectorLike,
    tpr: float,
    *,
    pos_label: Label = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """The highest threshold that finds at least a given share of the positives.

    Parameters
    ----------
    y_true, y_score, pos_label, sample_weight
        As for `roc_curve`. Use rows that the model was not fitted on.
    tpr : float in [0, 1]
        The true positive rate required.

    Returns
    -------
    float
        One of the scores, or infinity to call no row positive.
    """
    real(0, 1).check("tpr", tpr, "threshold_for_tpr")
    curve = sweep_both_classes(y_true, y_score, pos_label, sample_weight)
    return curve.threshold(np.searchsorted(curve.tp / curve.tp[-1], tpr))


def threshold_for_fpr(
    y_true: VectorLike,
    y_score: VectorLike,
    fpr: float,
    *,
    pos_label: Label = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """The highest threshold that finds the most positives within a false positive rate.

    Parameters
    ----------
    y_true, y_score, pos_label, sample_weight
        As for `roc_curve`. Use rows that the model was not fitted on.
    fpr : float in [0, 1]
        The false positive rate allowed.

    Returns
    -------
    float
        One of the scores, or infinity to call no row positive.
    """
    real(0, 1).check("fpr", fpr, "threshold_for_fpr")
    curve = sweep_both_classes(y_true, y_score, pos_label, sample_weight)
    n_allowed = np.searchsorted(curve.fp / curve.fp[-1], fpr, "right")
    return curve.threshold(curve.tp[:n_allowed].argmax())


def threshold_for_best(
    y_true: VectorLike,
    y_score: VectorLike,
    metric: str = "f1",
    *,
    pos_label: Label = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """The highest threshold at which a metric is at its best.

    Parameters
    ----------
    y_true, y_score, pos_label, sample_weight
        As for `roc_curve`. Use rows that the model was not fitted on.
    metric : {"f1", "mcc", "accuracy"}, default="f1"
        An undefined MCC counts as 0.

    Returns
    -------
    float
        One of the scores, or infinity to call no row positive.
    """
    one_of("f1", "mcc", "accuracy").check("metric", metric, "threshold_for_best")
    curve = sweep_both_classes(y_true, y_score, pos_label, sample_weight)
    return curve.threshold(np.nan_to_num(evaluate(RATIOS[metric], curve.outcomes())).argmax())


def threshold_for_cost(
    y_true: VectorLike,
    y_score: VectorLike,
    *,
    costs: CostTable,
    pos_label: Label = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """The highest threshold at which `total_cost` is least.

    Parameters
    ----------
    y_true, y_score, pos_label, sample_weight
        As for `roc_curve`, but of exactly two classes.
    costs : table of shape (2, 2)
        As for `total_cost`: classes are in sorted order, whichever is the positive one.

    Returns
    -------
    float
        One of the scores, or infinity to call no row positive.
    """
    target, scores, weights = read_scored(y_true, y_score, sample_weight)
    actual = _inputs.encode(target, "y_true")
    if len(actual.classes) != 2:
        raise ValueError(
            f"A threshold is chosen on rows of two classes, but y_true has {len(actual.classes)};"
            " for more, use least_cost_decision."
        )
    is_positive = _inputs.positive_rows(actual, pos_label)
    positive = actual.codes[is_positive.argmax()]
    table = read_costs(costs, actual.classes, len(target))
    # With each row weighing what it costs to flag it, the sweep adds up the change in cost.
    changes = table.of(actual.codes, positive) - table.of(actual.codes, 1 - positive)
    scores = _inputs.one_per_row(scores, "y_score")
    curve = sweep(is_positive, scores, changes if weights is None else changes * weights)
    totals = curve.fp + curve.tp
    check_sums(totals)
    return curve.threshold(totals.argmin())
