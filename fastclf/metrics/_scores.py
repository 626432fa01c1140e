"""The metrics of predicted labels, one function each."""

import warnings
from typing import Any, Protocol

import numpy as np

from fastclf._estimator.parameters import FLAG, NONE, one_of
from fastclf.metrics import _inputs, _ratios
from fastclf.metrics._counts import Outcomes, class_outcomes, count_cells, count_outcomes, read_pair
from fastclf.metrics._ratios import OVERALL_MCC, RATIOS, ZERO_DIVISION, Ratio

_OVER_CLASSES = NONE | one_of("micro", "macro", "weighted", "samples")
_AVERAGE = one_of("binary") | _OVER_CLASSES
_AVERAGE_OR_OVERALL = one_of("overall") | _OVER_CLASSES


def _positive_outcomes(actual: Any, predicted: Any, weights: Any, pos_label: Any) -> Outcomes:
    cells = count_cells(actual, predicted, weights) if actual.ndim == 1 else None
    if cells is None or len(cells.classes) > 2:
        raise ValueError(
            f"Target is {'multiclass' if cells else 'multilabel-indicator'} but average='binary'."
            " Choose average='macro', 'micro', 'weighted', or None for a value per class."
        )
    _inputs.check_pos_label(pos_label, cells.classes)
    return class_outcomes(cells, [pos_label])


def _score(
    ratio: Ratio, pair: Any, labels: Any, pos_label: Any, average: str | None, zero_division: Any
) -> Any:
    actual, predicted, weights = pair
    if average == "binary":
        labels, counts = None, _positive_outcomes(actual, predicted, weights, pos_label)
    else:
        labels, counts = count_outcomes(actual, predicted, weights, labels, average == "samples")
    values = _ratios.evaluate(ratio, _ratios.pooled(counts) if average == "micro" else counts)
    named = labels if average in (None, "macro", "weighted") else None
    if description := _ratios.describe_undefined(ratio, values, named):
        values = _ratios.fill_undefined(values, zero_division)
        if zero_division == "warn":
            _ratios.warn_undefined(description, stacklevel=3)
    if average is None:
        return values
    if average == "weighted":
        return _ratios.mean(values, counts.tp + counts.fn)
    return _ratios.mean(values, weights if average == "samples" else None)


class _Metric(Protocol):
    def __call__(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        labels: Any = ...,
        pos_label: Any = ...,
        average: str | None = ...,
        sample_weight: Any = ...,
        zero_division: Any = ...,
    ) -> Any: ...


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


def _metric(name: str, key: str, summary: str) -> _Metric:
    def metric(
        y_true: Any,
        y_pred: Any,
        *,
        labels: Any = None,
        pos_label: Any = 1,
        average: str | None = "binary",
        sample_weight: Any = None,
        zero_division: Any = "warn",
    ) -> Any:
        _AVERAGE.check("average", average, name)
        ZERO_DIVISION.check("zero_division", zero_division, name)
        if average != "binary" and pos_label not in (None, 1):
            warnings.warn(
                f"pos_label={pos_label!r} is ignored when average={average!r}; for that class"
                f" alone, pass labels=[{pos_label!r}].",
                stacklevel=2,
            )
        pair = read_pair(y_true, y_pred, sample_weight)
        return _score(RATIOS[key], pair, labels, pos_label, average, zero_division)

    metric.__name__ = metric.__qualname__ = name  # by which pickle finds it
    metric.__doc__ = summary + _PARAMETERS
    return metric


recall_score = _metric(
    "recall_score", "tpr", "Recall, or true positive rate: TP / (TP + FN), the positives found."
)
true_negative_rate = _metric(
    "true_negative_rate", "tnr", "TNR, or specificity: TN / (TN + FP), the negatives let pass."
)
false_negative_rate = _metric(
    "false_negative_rate", "fnr", "FNR, or miss rate: FN / (TP + FN), the positives missed."
)
false_positive_rate = _metric(
    "false_positive_rate", "fpr", "FPR, or fall-out: FP / (TN + FP), the negatives flagged."
)
precision_score = _metric(
    "precision_score", "ppv", "Precision, or PPV: TP / (TP + FP), the flags that are right."
)
negative_predictive_value = _metric(
    "negative_predictive_value", "npv", "NPV: TN / (TN + FN), the passes that are right."
)
false_discovery_rate = _metric(
    "false_discovery_rate", "fdr", "FDR: FP / (TP + FP), the flags that are wrong."
)
false_omission_rate = _metric(
    "false_omission_rate", "for", "FOR: FN / (TN + FN), the passes that are wrong."
)
f1_score = _metric(
    "f1_score", "f1", "F1: 2 TP / (2 TP + FP + FN), the harmonic mean of precision and recall."
)


def _check_overall(name: str, average: str | None, labels: Any) -> None:
    _AVERAGE_OR_OVERALL.check("average", average, name)
    if average == "overall" and labels is not None:
        raise ValueError(f"{name} takes labels only with another average, such as None.")


def accuracy_score(
    y_true: Any,
    y_pred: Any,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    average: str | None = "overall",
) -> Any:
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
        return _score(RATIOS["accuracy"], pair, labels, None, average, "warn")
    if actual.ndim == 1:
        cells = count_cells(actual, predicted, weights)
        is_right, counts = cells.actual == cells.predicted, cells.counts
    else:
        is_right = (actual == predicted).all(axis=1)
        counts = np.ones(len(actual)) if weights is None else weights
    right = float((counts * is_right).sum())
    return right / float(counts.sum()) if normalize else right


def matthews_corrcoef(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    labels: Any = None,
    average: str | None = "overall",
    zero_division: Any = "warn",
) -> Any:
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
    if average == "overall" and pair[0].ndim == 2:
        raise ValueError("A multilabel target has no overall MCC; choose average='macro' or None.")
    ratio = OVERALL_MCC if average == "overall" else RATIOS["mcc"]
    return _score(ratio, pair, labels, None, average, zero_division)
