"""Confusion matrices."""

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.parameters import FLAG, NONE, one_of
from fastclf._typing import Label, VectorLike
from fastclf._warnings import warn
from fastclf.metrics._counts import count_cells, count_outcomes, read_pair

MOST_CLASSES = 30_000  # a matrix of 7 GB
_SUMMED_AXES = {"true": 1, "pred": 0, "all": None}
_NORMALIZE = NONE | one_of(*_SUMMED_AXES)


def _whole_if_possible(counts: Array, sample_weight: VectorLike | None) -> Array:
    is_whole = sample_weight is None or (
        np.asarray(sample_weight).dtype.kind in "biu" and counts.sum() < 2**63
    )
    return counts.astype(np.int64) if is_whole else counts.astype(np.float64, copy=False)


def labelled_confusion(
    y_true: VectorLike,
    y_pred: VectorLike,
    labels: VectorLike | None,
    sample_weight: VectorLike | None,
    normalize: str | None,
) -> tuple[list[Label], Array]:
    _NORMALIZE.check("normalize", normalize, "confusion_matrix")
    cells = count_cells(read_pair(y_true, y_pred, sample_weight))
    classes, rows, columns, counts = cells.among(
        labels, "At least one label specified must be in y_true"
    )
    size = len(classes)
    if size > MOST_CLASSES:
        raise ValueError(
            f"There are {size:,} classes, but a confusion matrix takes at most {MOST_CLASSES:,}."
            " Check that the labels are not identifiers, choose some with labels, or use"
            " metric_report, which needs no square table."
        )
    counts = _whole_if_possible(counts, sample_weight)
    matrix = np.zeros((size, size), counts.dtype)
    np.add.at(matrix.reshape(-1), rows * np.int64(size) + columns, counts)
    if normalize is None:
        return classes, matrix
    totals = matrix.sum(axis=_SUMMED_AXES[normalize], keepdims=True)
    return classes, matrix / np.where(totals > 0, totals, 1)


def confusion_matrix(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    labels: VectorLike | None = None,
    sample_weight: VectorLike | None = None,
    normalize: str | None = None,
) -> Array:
    """Count how often each actual class (row) was given each predicted class (column).

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Actual and predicted labels.
    labels : array-like, optional
        The classes to show, in order; rows of other classes are left out. By default every
        class of either argument, sorted.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    normalize : {"true", "pred", "all"}, optional
        Divide by the sum of each row, of each column or of the whole. Empty ones stay zero.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        Integers, unless normalised or weighted by floats.
    """
    classes, matrix = labelled_confusion(y_true, y_pred, labels, sample_weight, normalize)
    if len(classes) == 1 and labels is None:
        warn(
            "A single label was found in 'y_true' and 'y_pred', so the confusion matrix is 1 x 1;"
            " name all classes with labels.",
        )
    return matrix


def multilabel_confusion_matrix(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    sample_weight: VectorLike | None = None,
    labels: VectorLike | None = None,
    samplewise: bool = False,
) -> Array:
    """A binary confusion matrix ``[[TN, FP], [FN, TP]]`` for each class against the rest.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        Actual and predicted labels, or 0/1 matrices for a multilabel target.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    labels : array-like, optional
        The classes, or the columns of a multilabel target, in the order wanted.
    samplewise : bool, default=False
        For a multilabel target, give a matrix per row instead.

    Returns
    -------
    ndarray of shape (n_classes, 2, 2)
    """
    FLAG.check("samplewise", samplewise, "multilabel_confusion_matrix")
    pair = read_pair(y_true, y_pred, sample_weight)
    counts = np.column_stack(count_outcomes(pair, labels, samplewise)[1])
    if samplewise and pair.weights is not None:
        counts *= pair.weights[:, None]
    return _whole_if_possible(counts, sample_weight).reshape(-1, 2, 2)
