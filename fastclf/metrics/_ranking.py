"""How near the top scores put the right rows, or the right class."""

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastclf._estimator.parameters import FLAG, integer
from fastclf._typing import Label, VectorLike
from fastclf._warnings import warn
from fastclf.metrics import _inputs
from fastclf.metrics._auc import AVERAGE, one_hot, over_columns
from fastclf.metrics._ratios import Scores, mean
from fastclf.metrics._sweep import Sweep, read_scored, sweep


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
    AVERAGE.check("average", average, "average_precision_score")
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
        marks = one_hot(actual.codes, len(actual.classes)) if actual else target
        result = over_columns(measure, marks, scores, weights, average)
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
