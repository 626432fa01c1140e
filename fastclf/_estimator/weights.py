"""Sample and class weights."""

from collections.abc import Mapping

import numpy as np

from fastclf._compute import Array
from fastclf._data.rows import contiguous
from fastclf._estimator.labels import as_array
from fastclf._typing import ClassWeight, VectorLike


def as_sample_weight(sample_weight: VectorLike | None, n_rows: int) -> Array | None:
    """Finite, non-negative float64 weights, not all zero. May be the caller's own array."""
    if sample_weight is None:
        return None
    try:
        if np.iscomplexobj(given := as_array(sample_weight)):
            raise ValueError("Complex data not supported")
        weights = contiguous(given, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold one number per row: {error}") from error
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, expected ({n_rows},): one weight per row."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        total = weights.sum()
    if not np.isfinite(total):
        raise ValueError(
            "sample_weight contains NaN or infinity, or its sum overflows; rescale it."
        )
    if weights.min(initial=0) < 0:
        raise ValueError(
            f"Negative values in sample_weight (row {weights.argmin()}); use 0 to leave a row out."
        )
    if total == 0:
        raise ValueError("Every sample_weight is zero; at least one weight must be non-zero.")
    return weights


def weighted_median(values: Array, weights: Array | None) -> float:
    """With whole weights, the median of that many copies of each value. None may be zero."""
    if weights is None:
        return float(np.median(values))
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    middle = [np.searchsorted(totals, totals[-1] / 2, side) for side in ("left", "right")]
    return float(values[order[middle]].mean())


def class_weights(
    class_weight: ClassWeight, classes: Array, codes: Array, weights: Array | None
) -> Array:
    """One factor per class. "balanced" gives every class the same total weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        totals = np.bincount(codes, weights, len(classes)).astype(np.float64)
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.zeros(len(classes)), where=totals > 0)
    labels = classes.tolist()
    # A fold may lack a class; but unused keys beside unweighted classes suggest a misspelling.
    unused = class_weight.keys() - set(labels)
    if unused and (unweighted := [label for label in labels if label not in class_weight]):
        raise ValueError(
            f"The classes, {unweighted[:10]}, are not in class_weight, which names {list(unused)}"
            " instead; use the labels of y as its keys."
        )
    factors = [class_weight.get(label, 1.0) for label in labels]
    if not all(isinstance(f, int | float | np.number) and 0 <= f < np.inf for f in factors):
        raise ValueError(f"class_weight must hold finite numbers >= 0, got {class_weight!r}.")
    return np.array(factors, np.float64)


def row_weights(
    sample_weight: VectorLike | None, class_weight: ClassWeight, classes: Array, codes: Array
) -> Array | None:
    """Sample weights times class weights, or None when every row counts once."""
    weights = as_sample_weight(sample_weight, len(codes))
    if class_weight is None:
        return weights
    factors = class_weights(class_weight, classes, codes, weights)[codes]
    combined = factors if weights is None else factors * weights
    if not 0 < combined.sum() < np.inf:
        raise ValueError("class_weight makes every weight zero, or their sum overflow; rescale it.")
    return combined
