"""Curves traced by lowering a threshold through the scores."""

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastclf._compute import Array
from fastclf._estimator.parameters import FLAG
from fastclf._typing import Label, VectorLike
from fastclf._warnings import warn
from fastclf.metrics._sweep import Sweep, read_binary, sweep


def _keep_inner(curve: Sweep, is_kept: Array) -> Sweep:
    """Thin out the points between the highest threshold and the lowest."""
    points = np.flatnonzero(np.concatenate(([True, True], is_kept, [True])))
    return Sweep(curve.thresholds[points[1:] - 1], curve.fp[points], curve.tp[points])


def _rate(counts: Array, kind: str, name: str) -> Array:
    if counts[-1] > 0:
        return counts / counts[-1]
    warn(
        f"No {kind} samples in y_true, so the {name} rate is undefined and set to NaN.",
        UndefinedMetricWarning,
    )
    return np.full(len(counts), np.nan)


def roc_curve(
    y_true: VectorLike,
    y_score: VectorLike,
    *,
    pos_label: Label = None,
    sample_weight: VectorLike | None = None,
    drop_intermediate: bool = True,
) -> tuple[Array, Array, Array]:
    """False and true positive rates of the rule ``score >= threshold``, at every threshold.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        Actual labels.
    y_score : array-like of shape (n_samples,)
        Probabilities of the positive class, or any scores that rise with it.
    pos_label : label, optional
        The positive class, set against all others. Needed unless labels are 0/1 or -1/1.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    drop_intermediate : bool, default=True
        Leave out points midway between their neighbours, which change no plot.

    Returns
    -------
    fpr, tpr, thresholds : ndarray of shape (n_points,)
        Thresholds descend from infinity, where no row is positive.
    """
    FLAG.check("drop_intermediate", drop_intermediate, "roc_curve")
    curve = sweep(*read_binary(y_true, y_score, pos_label, sample_weight))
    if drop_intermediate and len(curve.thresholds) > 2:
        right, up = np.diff(curve.fp[1:]), np.diff(curve.tp[1:])
        curve = _keep_inner(curve, (right[1:] != right[:-1]) | (up[1:] != up[:-1]))
    return (
        _rate(curve.fp, "negative", "false positive"),
        _rate(curve.tp, "positive", "true positive"),
        np.concatenate(([np.inf], curve.thresholds)),
    )


def precision_recall_curve(
    y_true: VectorLike,
    y_score: VectorLike,
    *,
    pos_label: Label = None,
    sample_weight: VectorLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[Array, Array, Array]:
    """Precision and recall of the rule ``score >= threshold``, at every threshold.

    Parameters
    ----------
    y_true, y_score, pos_label, sample_weight
        As for `roc_curve`.
    drop_intermediate : bool, default=False
        Leave out points whose neighbours both have the same recall.

    Returns
    -------
    precision, recall : ndarray of shape (n_thresholds + 1,)
        They end with precision 1 at recall 0, which has no threshold.
    thresholds : ndarray of shape (n_thresholds,)
        Ascending.
    """
    FLAG.check("drop_intermediate", drop_intermediate, "precision_recall_curve")
    curve = sweep(*read_binary(y_true, y_score, pos_label, sample_weight))
    if drop_intermediate and len(curve.thresholds) > 2:
        curve = _keep_inner(curve, curve.tp[1:-2] != curve.tp[3:])
    fp, tp = curve.fp[:0:-1], curve.tp[:0:-1]
    if tp[0] == 0:
        warn(
            "No positive class found in y_true, so recall is undefined and set to one.",
            UndefinedMetricWarning,
        )
    recall = tp / tp[0] if tp[0] else np.ones(len(tp))
    return np.append(tp / (tp + fp), 1.0), np.append(recall, 0.0), curve.thresholds[::-1].copy()
