"""How far predicted probabilities can be taken at their word."""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.parameters import FLAG, integer, one_of
from fastclf._typing import Label, VectorLike
from fastclf.metrics import _inputs
from fastclf.metrics._ratios import mean

_MOST_BINS = 1_000_000


def _is_marks(target: Array, proba: Array, labels: VectorLike | None) -> bool:
    """Whether the target is a 0/1 matrix with a mark for each probability."""
    return target.ndim == 2 and target.shape == proba.shape and labels is None


def _classes_of(target: Array) -> _inputs.Coded:
    if target.ndim == 2 and (target.sum(axis=1) == 1).all():  # one-hot labels
        return _inputs.Coded(list(range(target.shape[1])), target.argmax(axis=1))
    return _inputs.encode(target, "y_true")


def _surprise(proba: Array, given_as: np.dtype) -> Array:
    epsilon = float(np.finfo(given_as).eps)
    return -np.log(proba.astype(np.float64, copy=False).clip(epsilon, 1 - epsilon))


def _positive_of_two(actual: _inputs.Coded, pos_label: Label) -> Array:
    if len(actual.classes) > 2:
        raise ValueError(
            f"y_true has {len(actual.classes)} classes, but one probability per row describes only"
            " a binary target; for one class against the rest, pass y_true == label."
        )
    return _inputs.positive_rows(actual, pos_label)


def log_loss(
    y_true: VectorLike,
    y_proba: VectorLike | None = None,
    *,
    normalize: bool = True,
    sample_weight: VectorLike | None = None,
    labels: VectorLike | None = None,
    y_pred: VectorLike | None = None,
) -> float:
    """Cross-entropy: the mean of -ln(probability given to the actual class).

    Probabilities are kept one machine epsilon from 0 and 1, so the loss is finite.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        Actual labels, or a 0/1 matrix.
    y_proba : array-like of shape (n_samples, n_classes) or (n_samples,)
        A column per class in sorted order, or the probability of the greater of two labels.
    normalize : bool, default=True
        False gives the sum instead of the mean.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    labels : array-like, optional
        The class of each column, when `y_true` lacks some.
    y_pred : array-like, optional
        The name of `y_proba` in scikit-learn before 1.9.

    Returns
    -------
    float
    """
    FLAG.check("normalize", normalize, "log_loss")
    given_once = [given for given in (y_proba, y_pred) if given is not None]
    if len(given_once) != 1:
        raise ValueError("log_loss needs the probabilities once, as y_proba or as y_pred.")
    proba = _inputs.read_probabilities(given_once[0], "y_proba")
    target, weights = _inputs.read_truth(y_true, sample_weight, proba, "y_proba")
    if _is_marks(target, proba, labels):
        losses = np.einsum("ij,ij->i", _surprise(proba, proba.dtype), target)
    else:
        codes = _inputs.column_codes(_classes_of(target), labels, max(proba[0].size, 2), "y_proba")
        if proba.ndim == 1:
            given = np.abs((codes == 0) - proba.astype(np.float64))
        else:
            given = proba[np.arange(len(codes)), codes]
        losses = _surprise(given, proba.dtype)
    if normalize:
        return mean(losses, weights)
    return float((losses if weights is None else losses * weights).sum())


def brier_score_loss(
    y_true: VectorLike,
    y_proba: VectorLike,
    *,
    sample_weight: VectorLike | None = None,
    pos_label: Label = None,
    labels: VectorLike | None = None,
    scale_by_half: bool | str = "auto",
) -> float:
    """The mean squared distance between the predicted probabilities and what happened.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        Actual labels, or a 0/1 matrix.
    y_proba : array-like of shape (n_samples, n_classes) or (n_samples,)
        A column per class in sorted order, or the probability of the positive class.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    pos_label : label, optional
        The positive class, for one probability per row. Of two numbers, by default the greater.
    labels : array-like, optional
        The class of each column, when `y_true` lacks some.
    scale_by_half : bool or "auto", default="auto"
        Halve the sum over classes, so that it lies in [0, 1]. "auto" does so for two classes.

    Returns
    -------
    float
    """
    (FLAG | one_of("auto")).check("scale_by_half", scale_by_half, "brier_score_loss")
    proba = _inputs.read_probabilities(y_proba, "y_proba")
    target, weights = _inputs.read_truth(y_true, sample_weight, proba, "y_proba")
    errors = proba.astype(np.float64)
    if _is_marks(target, proba, labels):
        losses = ((errors - target) ** 2).sum(axis=1)
    elif proba.ndim == 1:
        actual = _classes_of(target)
        has_no_greater = isinstance(actual.classes[-1], str) or actual.classes in ([0], [-1])
        if pos_label is None and not has_no_greater:
            pos_label = actual.classes[-1]
        losses = 2 * (errors - _positive_of_two(actual, pos_label)) ** 2
    else:
        codes = _inputs.column_codes(_classes_of(target), labels, proba.shape[1], "y_proba")
        errors[np.arange(len(codes)), codes] -= 1
        losses = np.einsum("ij,ij->i", errors, errors)
    is_halved = proba[0].size <= 2 if scale_by_half == "auto" else scale_by_half
    return mean(losses, weights) / (2 if is_halved else 1)


def _quantiles(values: Array, weights: Array | None, shares: Array) -> Array:
    if weights is None:
        return np.percentile(values, shares * 100)
    if (weights % 1).any():
        return np.quantile(values, shares, weights=weights, method="inverted_cdf")
    # Whole weights are copies: interpolate between the two that each share falls between.
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    places = shares * (totals[-1] - 1)
    low, high = (
        values[order[np.searchsorted(totals, rank + 1)]] for rank in (places // 1, np.ceil(places))
    )
    return low + places % 1 * (high - low)


class CalibrationBins(NamedTuple):
    prob_true: Array
    prob_pred: Array
    totals: Array  # each bin's rows, or their weight


def calibration_bins(
    y_true: VectorLike,
    y_prob: VectorLike,
    pos_label: Label,
    n_bins: int,
    strategy: str,
    sample_weight: VectorLike | None,
) -> CalibrationBins:
    integer(1, _MOST_BINS).check("n_bins", n_bins, "calibration_curve")
    one_of("uniform", "quantile").check("strategy", strategy, "calibration_curve")
    proba = _inputs.one_per_row(_inputs.read_probabilities(y_prob, "y_prob"), "y_prob")
    target, weights = _inputs.read_truth(y_true, sample_weight, proba, "y_proba")
    is_positive = _positive_of_two(_classes_of(target), pos_label)
    edges = np.linspace(0, 1, n_bins + 1)[1:-1]
    if strategy == "quantile" and n_bins > 1:
        edges = _quantiles(proba, weights, edges)
    bins = np.searchsorted(edges, proba)
    factors = np.ones(len(proba)) if weights is None else weights
    totals, positives, predicted = (np.bincount(bins, factors * v) for v in (1, is_positive, proba))
    filled = totals > 0
    totals = totals[filled]
    return CalibrationBins(positives[filled] / totals, predicted[filled] / totals, totals)


def calibration_curve(
    y_true: VectorLike,
    y_prob: VectorLike,
    *,
    pos_label: Label = None,
    n_bins: int = 5,
    strategy: str = "uniform",
    sample_weight: VectorLike | None = None,
) -> tuple[Array, Array]:
    """Bin the rows by predicted probability, and compare it with the share that is positive.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        Actual labels, of two classes.
    y_prob : array-like of shape (n_samples,)
        Probabilities of the positive class.
    pos_label : label, optional
        The positive class. Needed unless labels are 0/1 or -1/1.
    n_bins : int, default=5
        At most 1,000,000.
    strategy : {"uniform", "quantile"}, default="uniform"
        Bins of equal width, or of equal weight.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.

    Returns
    -------
    prob_true, prob_pred : ndarray
        For each bin that is not empty, the share of positives and the mean probability.
    """
    return calibration_bins(y_true, y_prob, pos_label, n_bins, strategy, sample_weight)[:2]
