"""How well scores rank: areas under the ROC and precision-recall curves, and top-k accuracy."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastclf._compute import Array
from fastclf._estimator.parameters import FLAG, NONE, integer, one_of, real
from fastclf._typing import Label, VectorLike
from fastclf._warnings import warn
from fastclf.metrics import _inputs
from fastclf.metrics._inputs import side_by_side
from fastclf.metrics._kernels.sweep import area
from fastclf.metrics._ratios import Scores, mean, unit_scale
from fastclf.metrics._sweep import Sweep, read_scored, sweep

_AVERAGE = NONE | one_of("micro", "macro", "weighted", "samples")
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
    partial = area(fpr[: stop + 1], tpr[: stop + 1], 1.0, 1.0)
    return 0.5 + 0.5 * (partial - chance) / (max_fpr - chance)


def _over_columns(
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
        if weights is not None:
            weights = np.repeat(weights * unit_scale(n_columns), n_columns)
        return measure(sweep(marks.ravel(), scores.ravel(), weights))
    if average == "samples":
        values = np.array([measure(sweep(*row, None)) for row in zip(marks, scores, strict=True)])
        return mean(values, weights)

    def measure_column(at: int) -> float:
        return measure(sweep(marks[:, at], scores[:, at], weights))

    values = np.array(side_by_side(measure_column, range(n_columns), n_rows * min(n_columns, 10)))
    if average == "weighted":
        row_weights = np.ones(n_rows) if weights is None else weights
        return mean(values, np.einsum("i,ij->j", row_weights, marks))
    return values if average is None else float(values.mean())


def _over_pairs(codes: Array, scores: Array, weights: Array | None, average: str | None) -> float:
    """Hand and Till (2001): the mean AUC of each class against each other one."""
    if average not in ("macro", "weighted"):
        kind = NotImplementedError if average is None else ValueError  # as in scikit-learn
        raise kind("average must be 'macro' or 'weighted' for multi_class='ovo'.")
    members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    sizes = np.bincount(codes, weights)
    pairs = list(itertools.permutations(np.flatnonzero(sizes).tolist(), 2))

    def pair_area(pair: tuple[int, int]) -> float:
        positive, negative = pair
        rows = np.concatenate((members[positive], members[negative]))
        pair_weights = None if weights is None else weights[rows]
        return roc_area(sweep(codes[rows] == positive, scores[rows, positive], pair_weights))

    values = side_by_side(pair_area, pairs, len(codes) // len(sizes) * min(len(pairs), 10))
    shares = np.array([sizes[list(pair)].sum() for pair in pairs]) / sizes.sum()
    return mean(np.array(values), shares if average == "weighted" else None)


def _one_hot(codes: Array, n_columns: int) -> Array:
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
    _AVERAGE.check("average", average, "roc_auc_score")
    _MAX_FPR.check("max_fpr", max_fpr, "roc_auc_score")
    _MULTI_CLASS.check("multi_class", multi_class, "roc_auc_score")
    target, scores, weights = read_scored(y_true, y_score, sample_weight)
    measure = functools.partial(roc_area, max_fpr=max_fpr)
    if target.ndim == 2:
        result = _over_columns(measure, target, scores, weights, average)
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
            marks = _one_hot(codes, scores.shape[1])
            result = _over_columns(measure, marks, scores, weights, average)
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


def average_precision_score(
    y_true: VectorLike,
    y_score: VectorLike,
    *,
    average: str | None = "macro",
    pos_label: Label = 1,
    sample_weight: VectorLike | None = None,
) -> Scores:
    """The mean precision at the score of each positive row: the area under precision by recall.

    Parameters
    ----------
    y_true, y_score, average, sample_weight
        As for `roc_auc_score`. More than two classes are taken each against the rest.
    pos_label : label, default=1
        The positive one of two classes.

    Returns
    -------
    float, or ndarray of shape (n_classes,) for ``average=None``
        0, with a warning, where there are no positives.
    """
    _AVERAGE.check("average", average, "average_precision_score")
    target, scores, weights = read_scored(y_true, y_score, sample_weight)
    lacking = []

    def measure(curve: Sweep) -> float:
        _, fp, tp = curve
        if tp[-1] == 0:
            lacking.append(curve)
            return 0.0
        return min(float((np.diff(tp) / tp[-1] * (tp[1:] / (tp[1:] + fp[1:]))).sum()), 1.0)

    actual = None if target.ndim == 2 else _inputs.encode(target, "y_true")
    if actual and len(actual.classes) <= 2:
        is_positive = _inputs.positive_rows(actual, pos_label)
        result: Scores = measure(
            sweep(is_positive, _inputs.one_per_row(scores, "y_score"), weights)
        )
    elif pos_label != 1:
        raise ValueError("pos_label is for two classes; with more, choose from average=None.")
    else:
        marks = _one_hot(actual.codes, len(actual.classes)) if actual else target
        result = _over_columns(measure, marks, scores, weights, average)
    if lacking:
        warn(
            "No positive class found in y_true, so average precision is undefined and set to 0.",
            UndefinedMetricWarning,
        )
    # With no positives at all, the labels have no weights to average by.
    return 0.0 if average == "weighted" and np.isnan(result) else result


def top_k_accuracy_score(
    y_true: VectorLike,
    y_score: VectorLike,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: VectorLike | None = None,
    labels: VectorLike | None = None,
) -> float:
    """The share of rows whose class is among the k that score highest. Later columns win ties.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        Actual labels.
    y_score : array-like of shape (n_samples, n_classes) or (n_samples,)
        A column per class in sorted order. For two classes also the greater one's scores alone,
        which are cut at 0.5 if they all lie in [0, 1], else at 0.
    k : int, default=2
    normalize : bool, default=True
        False gives the number, or total weight, of those rows.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    labels : array-like, optional
        The class of each column, when `y_true` lacks some.

    Returns
    -------
    float
    """
    integer(1).check("k", k, "top_k_accuracy_score")
    FLAG.check("normalize", normalize, "top_k_accuracy_score")
    target, scores, weights = read_scored(y_true, y_score, sample_weight)
    if scores.ndim == 1:
        cut = 0.5 if 0 <= scores.min() <= scores.max() <= 1 else 0
        scores = np.column_stack([scores <= cut, scores > cut])
    n_rows, n_classes = scores.shape
    codes = _inputs.column_codes(_inputs.encode(target, "y_true"), labels, n_classes, "y_score")
    if k >= n_classes:
        warn(f"k={k} covers all {n_classes} classes, so every row counts.", UndefinedMetricWarning)
    own, is_later = scores[np.arange(n_rows), codes, None], np.arange(n_classes) > codes[:, None]
    hits = np.count_nonzero((scores > own) | ((scores == own) & is_later), axis=1) < k
    if normalize:
        return mean(hits, weights)
    return float(hits.sum() if weights is None else weights[hits].sum())
