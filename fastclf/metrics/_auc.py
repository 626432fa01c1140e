"""The area under the ROC curve: one number for how well scores rank the rows."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastclf._compute import Array
from fastclf._compute.threads import run_tasks
from fastclf._estimator.parameters import NONE, one_of, real
from fastclf._typing import VectorLike
from fastclf._warnings import warn
from fastclf.metrics import _inputs
from fastclf.metrics._kernels.sweep import area
from fastclf.metrics._ratios import Scores, unit_scale
from fastclf.metrics._sweep import Sweep, read_scored, sweep

AVERAGE = NONE | one_of("micro", "macro", "weighted", "samples")
_MULTI_CLASS = one_of("raise", "ovr", "ovo")
_MAX_FPR = NONE | real(0, 1, "(]")
_GRADES = {"excellent": 0.9, "good": 0.8, "fair": 0.7, "poor": 0.6, "fail": 0.0}


def roc_area(curve: Sweep, max_fpr: float | None = None) -> float:
    _, fp, tp = curve
    negatives, positives = float(fp[-1]), float(tp[-1])
    if negatives == 0 or positives == 0:
        return math.nan
    if max_fpr is None or max_fpr == 1:
        x_scale, y_scale = unit_scale(negatives), unit_scale(positives)
        whole = negatives * x_scale * (positives * y_scale)
        return min(area(fp, tp, x_scale, y_scale) / whole, 1.0)
    fpr, tpr = fp / negatives, tp / positives
    stop = np.searchsorted(fpr, max_fpr, "right")
    tpr[stop] = np.interp(max_fpr, fpr[stop - 1 : stop + 1], tpr[stop - 1 : stop + 1])
    fpr[stop] = max_fpr
    # McClish (1989): rescale so that chance is 0.5 and perfection 1, as for the whole curve.
    chance = max_fpr**2 / 2
    return 0.5 + 0.5 * (area(fpr[: stop + 1], tpr[: stop + 1], 1.0, 1.0) - chance) / (
        max_fpr - chance
    )


def _each(measure: Callable[[int], float], count: int, n_rows: int) -> Array:
    values = np.empty(count)

    def fill(index: int, _: int) -> None:
        values[index] = measure(index)

    run_tasks(fill, count, _inputs.threads_for(n_rows * min(count, 10)))
    return values


def _weighted_mean(values: Array, weights: Array) -> float:
    """What weighs nothing is left out, even if it is undefined."""
    counted = weights > 0
    return float(np.average(values[counted], weights=weights[counted])) if counted.any() else np.nan


def over_columns(
    measure: Callable[[Sweep], float],
    marks: Array,
    scores: Array,
    weights: Array | None,
    average: str | None,
) -> Scores:
    """`measure` for each column of `marks` against the rest, averaged."""
    if marks.shape != scores.shape:
        raise ValueError(
            f"y_score has shape {scores.shape}, expected {marks.shape}: a column for each label."
        )
    n_rows, n_columns = marks.shape
    if average == "micro":
        repeated = (
            None if weights is None else np.repeat(weights * unit_scale(n_columns), n_columns)
        )
        return measure(sweep(marks.ravel(), scores.ravel(), repeated))
    row_weights = np.ones(n_rows) if weights is None else weights
    if average == "samples":
        values = np.array([measure(sweep(*row, None)) for row in zip(marks, scores, strict=True)])
        return _weighted_mean(values, row_weights)
    values = _each(lambda c: measure(sweep(marks[:, c], scores[:, c], weights)), n_columns, n_rows)
    if average == "weighted":
        return _weighted_mean(values, np.einsum("i,ij->j", row_weights, marks))
    return values if average is None else float(values.mean())


def _over_pairs(codes: Array, scores: Array, weights: Array | None, average: str | None) -> float:
    """Hand and Till (2001): the mean AUC of each class against each other one."""
    if average not in ("macro", "weighted"):
        kind = NotImplementedError if average is None else ValueError  # as in scikit-learn
        raise kind("average must be 'macro' or 'weighted' for multi_class='ovo'.")
    members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    sizes = np.bincount(codes, weights)
    pairs = list(itertools.permutations(np.flatnonzero(sizes), 2))

    def pair_area(index: int) -> float:
        positive, negative = pairs[index]
        rows = np.concatenate((members[positive], members[negative]))
        pair_weights = None if weights is None else weights[rows]
        return roc_area(sweep(codes[rows] == positive, scores[rows, positive], pair_weights))

    values = _each(pair_area, len(pairs), len(codes) // len(sizes))
    shares = [
        sizes[list(pair)].sum() / sizes.sum() if average == "weighted" else 1 for pair in pairs
    ]
    return _weighted_mean(values, np.array(shares))


def one_hot(codes: Array, n_columns: int) -> Array:
    return (np.arange(n_columns, dtype=codes.dtype)[:, None] == codes).T


def roc_auc_score(
    y_true: VectorLike,
    y_score: VectorLike,
    *,
    average: str | None = "macro",
    sample_weight: VectorLike | None = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: VectorLike | None = None,
) -> Scores:
    """The area under the ROC curve: the chance that a positive row outscores a negative one.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_labels)
        Actual labels, or a 0/1 matrix for a multilabel target.
    y_score : array-like of shape (n_samples,) or (n_samples, n_classes)
        For two classes, scores of the greater label; otherwise a column per class, in sorted
        order. Probabilities and decision values both do. Ties count half.
    average : {"macro", "weighted", "micro", "samples"} or None, default="macro"
        How several columns' areas combine, as for `f1_score`.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    max_fpr : float in (0, 1], optional
        Judge only the curve up to this false positive rate, rescaled so that chance is 0.5.
    multi_class : {"raise", "ovr", "ovo"}, default="raise"
        For more than two classes: each against the rest, or each against each.
    labels : array-like, optional
        The class of each column, when `y_true` lacks some.

    Returns
    -------
    float, or ndarray of shape (n_classes,) for ``average=None``
        NaN, with a warning, where there are no positives or no negatives.
    """
    AVERAGE.check("average", average, "roc_auc_score")
    _MAX_FPR.check("max_fpr", max_fpr, "roc_auc_score")
    _MULTI_CLASS.check("multi_class", multi_class, "roc_auc_score")
    target, scores, weights = read_scored(y_true, y_score, sample_weight)
    measure = functools.partial(roc_area, max_fpr=max_fpr)
    if target.ndim == 2:
        result = over_columns(measure, target, scores, weights, average)
    elif len((actual := _inputs.encode(target, "y_true")).classes) <= 2 and scores[0].size <= 2:
        result = measure(sweep(actual.codes == 1, _inputs.one_per_row(scores, "y_score"), weights))
    else:
        if multi_class == "raise":
            raise ValueError("multi_class must be in ('ovo', 'ovr') for more than two classes.")
        if max_fpr not in (None, 1) or average == "samples":
            raise ValueError("A multiclass AUC takes neither max_fpr nor average='samples'.")
        codes = _inputs.column_codes(actual, labels, scores[0].size, "y_score")
        if multi_class == "ovo":
            result = _over_pairs(codes, scores, weights, average)
        else:
            marks = one_hot(codes, scores.shape[1])
            result = over_columns(measure, marks, scores, weights, average)
    if np.isnan(result).any():
        warn(
            "Only one class is present in y_true, or a class has no rows: its ROC AUC is undefined"
            " and set to NaN. Stratified splits keep every class in every fold.",
            UndefinedMetricWarning,
        )
    return result


def auc(x: VectorLike, y: VectorLike) -> float:
    """The area under any curve, by the trapezoid rule.

    Parameters
    ----------
    x, y : array-like of shape (n_points,)
        At least two points, with x never falling or never rising.

    Returns
    -------
    float
    """
    across, up = np.ravel(np.asarray(x, np.float64)), np.ravel(np.asarray(y, np.float64))
    if len(across) != len(up) or len(up) < 2:
        raise ValueError(
            f"At least 2 points are needed, each with x and y; got {len(across)} and {len(up)}."
        )
    if np.isnan(across + up).any():
        warn("x or y contains NaN, and so the area is NaN.", UndefinedMetricWarning)
    steps = np.diff(across)
    if (steps < 0).any() and (steps > 0).any():
        raise ValueError("x is neither increasing nor decreasing; sort the points by x.")
    return float((np.abs(steps) * (up[1:] + up[:-1])).sum() / 2)


def auc_grade(auc: float) -> str:
    """The customary word for an area under the ROC curve.

    Parameters
    ----------
    auc : float in [0, 1]

    Returns
    -------
    str
        "excellent" from 0.9, "good" from 0.8, "fair" from 0.7, "poor" from 0.6, else "fail".
    """
    real(0, 1).check("auc", auc, "auc_grade")
    return next(grade for grade, least in _GRADES.items() if auc >= least)
