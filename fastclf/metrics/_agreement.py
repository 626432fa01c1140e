"""Accuracy, corrected for unequal classes or for chance."""

import math

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastclf._estimator.parameters import FLAG, NONE, Rule, one_of, real
from fastclf._typing import VectorLike
from fastclf._warnings import warn
from fastclf.metrics import _inputs
from fastclf.metrics._counts import class_outcomes, count_cells, read_pair

_REPLACEMENT = real(-1, 1) | Rule("nan", lambda v: isinstance(v, float) and math.isnan(v))


def balanced_accuracy_score(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    sample_weight: VectorLike | None = None,
    adjusted: bool = False,
) -> float:
    """The mean recall of the classes in `y_true`: the accuracy if they were equally common.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Actual and predicted labels.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    adjusted : bool, default=False
        Rescale so that chance is 0 and perfection 1.

    Returns
    -------
    float
    """
    FLAG.check("adjusted", adjusted, "balanced_accuracy_score")
    _, fp, fn, tp = class_outcomes(count_cells(*read_pair(y_true, y_pred, sample_weight)))
    occurs = tp + fn > 0
    if fp[~occurs].any():
        warn("y_pred contains classes not in y_true; they have no recall, and are left out.")
    score, chance = float(np.mean(tp[occurs] / (tp + fn)[occurs])), 1 / int(occurs.sum())
    if adjusted and chance == 1:
        warn("With one class in y_true the adjusted score is NaN.", UndefinedMetricWarning)
        return math.nan
    return (score - chance) / (1 - chance) if adjusted else score


def cohen_kappa_score(
    y1: VectorLike,
    y2: VectorLike,
    *,
    labels: VectorLike | None = None,
    weights: str | None = None,
    sample_weight: VectorLike | None = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """Cohen's kappa (1960, 1968): how far two labellings agree beyond chance. 1 is fully.

    Parameters
    ----------
    y1, y2 : array-like of shape (n_samples,)
        The two labellings, in either order.
    labels : array-like, optional
        The classes in their order; rows with others are left out. By default all, sorted.
    weights : {"linear", "quadratic"}, optional
        Let a disagreement cost the distance between the classes in that order, or its square.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    replace_undefined_by : float, default=nan
        The value, with a warning, when chance alone would give full agreement.

    Returns
    -------
    float
    """
    (NONE | one_of("linear", "quadratic")).check("weights", weights, "cohen_kappa_score")
    _REPLACEMENT.check("replace_undefined_by", replace_undefined_by, "cohen_kappa_score")
    classes, first, second, counts = count_cells(*read_pair(y1, y2, sample_weight))
    order = classes if labels is None else _inputs.read_labels(labels, classes)
    first, second = (_inputs.positions(classes, order)[codes] for codes in (first, second))
    if first.min() == len(order):
        raise ValueError("At least one label in labels must be present in y1; check labels.")
    kept = (np.maximum(first, second) < len(order)) & (counts > 0)
    first, second, shares = first[kept], second[kept], counts[kept] / counts[kept].sum()
    p, q = (np.bincount(codes, shares, len(order)) for codes in (first, second))
    distances, places = np.abs(first - second), np.arange(len(order))
    # The disagreement of independent draws from p and q needs no square table.
    if weights == "quadratic":
        costs, centre = distances**2, (q * places).sum()
        expected = ((p + q) * (places - centre) ** 2).sum()
    elif weights == "linear":
        costs, below_p, below_q = distances, p.cumsum(), q.cumsum()
        expected = (below_p * (1 - below_q) + below_q * (1 - below_p)).sum()
    else:
        costs, expected = distances > 0, (p * (1 - q)).sum()
    if np.count_nonzero(p + q) < 2:
        warn(
            "y1 and y2 have at most one of the labels between them, so kappa is undefined and set"
            f" to replace_undefined_by={replace_undefined_by}.",
            UndefinedMetricWarning,
        )
        return float(replace_undefined_by)
    return float(1 - (shares * costs).sum() / expected)
