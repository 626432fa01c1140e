"""The metrics of predicted labels, one function each."""

import itertools
import math
from typing import NamedTuple, Protocol

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastclf._compute import Array
from fastclf._estimator.parameters import FLAG, NONE, one_of, real
from fastclf._typing import Label, VectorLike
from fastclf._warnings import warn
from fastclf.metrics import _inputs, _ratios
from fastclf.metrics._counts import Outcomes, Pair, count_cells, count_outcomes, read_pair
from fastclf.metrics._ratios import BETA, RATIOS, ZERO_DIVISION, Ratio, Scores, ZeroDivision

_OVER_CLASSES = NONE | one_of("micro", "macro", "weighted", "samples")
_AVERAGE = one_of("binary") | _OVER_CLASSES
_AVERAGE_OR_OVERALL = one_of("overall") | _OVER_CLASSES


class ClassCounts(NamedTuple):
    """The counts that an average needs, from which any ratio follows."""

    labels: list[Label]
    counts: Outcomes
    average: str | None
    is_averaged: Array | None = None  # which classes take part in an average, if not all
    row_weights: Array | None = None  # for "samples"

    def score(self, ratio: Ratio, zero_division: ZeroDivision) -> Scores:
        counts, average, labels = self.counts, self.average, self.labels
        if average is not None and self.is_averaged is not None:
            counts = Outcomes(*(count[self.is_averaged] for count in counts))
            labels = list(itertools.compress(labels, self.is_averaged))
        named = labels if average in (None, "macro", "weighted") else None
        counts = _ratios.pooled(counts) if average == "micro" else counts
        values = _ratios.filled(ratio, counts, zero_division, named)
        weights = counts.tp + counts.fn if average == "weighted" else self.row_weights
        return values if average is None else _ratios.mean_of_defined(values, weights)


def count_classes(
    pair: Pair, labels: VectorLike | None, pos_label: Label, average: str | None
) -> ClassCounts:
    is_flat = pair.actual.ndim == 1
    if average == "binary":
        cells = count_cells(pair) if is_flat else None
        if cells is None or len(cells.classes) > 2:
            raise ValueError(
                f"Target is {'multiclass' if cells else 'multilabel-indicator'} but"
                " average='binary'. Choose average='macro', 'micro', 'weighted', or None for a"
                " value per class."
            )
        _inputs.check_pos_label(pos_label, cells.classes)
        return ClassCounts([pos_label], cells.outcomes([pos_label]), average)
    found, counts = count_outcomes(pair, labels, average == "samples")
    if labels is None and is_flat and pair.weights is not None:
        return ClassCounts(found, counts, average, counts.occurring())  # weight 0 adds no class
    return ClassCounts(
        found, counts, average, row_weights=pair.weights if average == "samples" else None
    )


def check_average(
    name: str, average: str | None, pos_label: Label, zero_division: ZeroDivision
) -> None:
    _AVERAGE.check("average", average, name)
    ZERO_DIVISION.check("zero_division", zero_division, name)
    if average != "binary" and pos_label not in (None, 1):
        warn(
            f"pos_label={pos_label!r} is ignored when average={average!r}; for that class alone,"
            f" pass labels=[{pos_label!r}]."
        )


class _RatioScore(Protocol):
    def __call__(
        self,
        y_true: VectorLike,
        y_pred: VectorLike,
        *,
        labels: VectorLike | None = ...,
        pos_label: Label = ...,
        average: str | None = ...,
        sample_weight: VectorLike | None = ...,
        zero_division: ZeroDivision = ...,
    ) -> Scores: ...


_PARAMETERS = """

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        Actual and predicted labels, or 0/1 matrices for a multilabel target.
    labels : array-like, optional
        The classes to report or average, unless ``average="binary"``. By default every class
        of either argument, sorted.
    pos_label : label, default=1
        The positive class, for ``average="binary"``.
    average : {"binary", "micro", "macro", "weighted", "samples"} or None, default="binary"
        "binary" reports `pos_label`. The others take each class against the rest: None gives
        all values, "macro" their mean, "weighted" their mean by actual class size, and "micro"
        the ratio of the summed counts. "samples" averages the rows of a multilabel target.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    zero_division : {"warn", 0, 1, nan}, default="warn"
        The value of 0 / 0. "warn" gives 0 and a warning; nan is left out of averages.

    Returns
    -------
    float, or ndarray of shape (n_classes,) for ``average=None``
    """


def _metric(name: str, ratio: Ratio, summary: str) -> _RatioScore:
    def metric(
        y_true: VectorLike,
        y_pred: VectorLike,
        *,
        labels: VectorLike | None = None,
        pos_label: Label = 1,
        average: str | None = "binary",
        sample_weight: VectorLike | None = None,
        zero_division: ZeroDivision = "warn",
    ) -> Scores:
        check_average(name, average, pos_label, zero_division)
        pair = read_pair(y_true, y_pred, sample_weight)
        return count_classes(pair, labels, pos_label, average).score(ratio, zero_division)

    metric.__name__ = metric.__qualname__ = name  # by which pickle finds it
    metric.__doc__ = summary + _PARAMETERS
    return metric


recall_score = _metric(
    "recall_score",
    RATIOS["tpr"],
    "Recall, or true positive rate: TP / (TP + FN), the positives found.",
)
true_negative_rate = _metric(
    "true_negative_rate",
    RATIOS["tnr"],
    "TNR, or specificity: TN / (TN + FP), the negatives let pass.",
)
false_negative_rate = _metric(
    "false_negative_rate", RATIOS["fnr"], "FNR, or miss rate: FN / (TP + FN), the positives missed."
)
false_positive_rate = _metric(
    "false_positive_rate", RATIOS["fpr"], "FPR, or fall-out: FP / (TN + FP), the negatives flagged."
)
precision_score = _metric(
    "precision_score", RATIOS["ppv"], "Precision, or PPV: TP / (TP + FP), the flags that are right."
)
negative_predictive_value = _metric(
    "negative_predictive_value", RATIOS["npv"], "NPV: TN / (TN + FN), the passes that are right."
)
false_discovery_rate = _metric(
    "false_discovery_rate", RATIOS["fdr"], "FDR: FP / (TP + FP), the flags that are wrong."
)
false_omission_rate = _metric(
    "false_omission_rate", RATIOS["for"], "FOR: FN / (TN + FN), the passes that are wrong."
)
f1_score = _metric(
    "f1_score",
    RATIOS["f1"],
    "F1: 2 TP / (2 TP + FP + FN), the harmonic mean of precision and recall.",
)
jaccard_score = _metric(
    "jaccard_score", _ratios.JACCARD, "Jaccard index: TP / (TP + FP + FN), intersection over union."
)


def fbeta_score(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    beta: float,
    labels: VectorLike | None = None,
    pos_label: Label = 1,
    average: str | None = "binary",
    sample_weight: VectorLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> Scores:
    """The harmonic mean of precision and recall, with recall `beta` times as important.

    Parameters
    ----------
    beta : float
        0 gives precision, 1 gives F1, and infinity gives recall.
    y_true, y_pred, labels, pos_label, average, sample_weight, zero_division
        As for `f1_score`.

    Returns
    -------
    float, or ndarray of shape (n_classes,) for ``average=None``
    """
    BETA.check("beta", beta, "fbeta_score")
    check_average("fbeta_score", average, pos_label, zero_division)
    pair = read_pair(y_true, y_pred, sample_weight)
    return count_classes(pair, labels, pos_label, average).score(
        _ratios.f_ratio(beta), zero_division
    )


def _check_overall(name: str, average: str | None, labels: VectorLike | None) -> None:
    _AVERAGE_OR_OVERALL.check("average", average, name)
    if average == "overall" and labels is not None:
        raise ValueError(f"{name} takes labels only with another average, such as None.")


def accuracy_score(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    normalize: bool = True,
    sample_weight: VectorLike | None = None,
    labels: VectorLike | None = None,
    average: str | None = "overall",
) -> Scores:
    """The share of rows predicted rightly.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        Actual and predicted labels, or 0/1 matrices, whose rows must then match entirely.
    normalize : bool, default=True
        False gives the number, or total weight, of those rows.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    labels, average : default None and "overall"
        Any other `average` of `f1_score` but "binary" takes each class against the rest.

    Returns
    -------
    float, or ndarray of shape (n_classes,) for ``average=None``
    """
    FLAG.check("normalize", normalize, "accuracy_score")
    _check_overall("accuracy_score", average, labels)
    actual, predicted, weights = pair = read_pair(y_true, y_pred, sample_weight)
    if average != "overall":
        if not normalize:
            raise ValueError("For counts per class, use multilabel_confusion_matrix.")
        return count_classes(pair, labels, None, average).score(RATIOS["accuracy"], "warn")
    if actual.ndim == 1:
        cells = count_cells(pair)
        is_right, counts = cells.actual == cells.predicted, cells.counts
    else:
        is_right = (actual == predicted).all(axis=1)
        counts = np.ones(len(actual)) if weights is None else weights
    right = float((counts * is_right).sum())
    return right / float(counts.sum()) if normalize else right


def matthews_corrcoef(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    sample_weight: VectorLike | None = None,
    labels: VectorLike | None = None,
    average: str | None = "overall",
    zero_division: ZeroDivision = "warn",
) -> Scores:
    """MCC, the correlation of actual and predicted classes: 1 is perfect and 0 is chance.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Actual and predicted labels.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    labels, average : default None and "overall"
        "overall" is the one coefficient of the whole confusion matrix. Any other `average` of
        `f1_score` but "binary" takes each class against the rest.
    zero_division : {"warn", 0, 1, nan}, default="warn"
        The value when the actual or the predicted class never varies. "warn" gives 0.

    Returns
    -------
    float, or ndarray of shape (n_classes,) for ``average=None``
    """
    _check_overall("matthews_corrcoef", average, labels)
    ZERO_DIVISION.check("zero_division", zero_division, "matthews_corrcoef")
    pair = read_pair(y_true, y_pred, sample_weight)
    if average == "overall" and pair.actual.ndim == 2:
        raise ValueError("A multilabel target has no overall MCC; choose average='macro' or None.")
    ratio = _ratios.OVERALL_MCC if average == "overall" else RATIOS["mcc"]
    return count_classes(pair, labels, None, average).score(ratio, zero_division)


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
    _, fp, fn, tp = count_cells(read_pair(y_true, y_pred, sample_weight)).outcomes()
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
    replacement = real(-1, 1) | _ratios.NAN
    replacement.check("replace_undefined_by", replace_undefined_by, "cohen_kappa_score")
    order, first, second, counts = count_cells(read_pair(y1, y2, sample_weight)).among(
        labels, "At least one label in labels must be present in y1"
    )
    shares = counts / (counts.sum() or 1)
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
