"""Each class's total weight, mean and spread."""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._estimator import features
from fastclf._estimator.progress import Report
from fastclf._gaussian._kernels import moments as kernels
from fastclf._gaussian.blocks import check_finite, float_blocks
from fastclf._gaussian.chunks import UNWEIGHTED, fold_chunks

# Beyond these, variances or their sums and reciprocals leave the range of float64.
SMALLEST_VARIANCE = 1e-290
_LARGEST_VARIANCE = 1e290
_LARGEST_MEAN = 1e145


class Moments(NamedTuple):
    weights: Array
    means: Array
    spreads: Array  # variances, or a covariance matrix per class; divided by the weight

    @classmethod
    def zeros(cls, n_classes: int, n_features: int, is_full: bool = False) -> "Moments":
        shape = (n_classes, n_features)
        spreads = np.zeros((*shape, n_features) if is_full else shape)
        return cls(np.zeros(n_classes), np.zeros(shape), spreads)

    @property
    def variances(self) -> Array:
        return self.spreads if self.spreads.ndim == 2 else self.spreads.diagonal(0, 1, 2)


def add_rows(
    moments: Moments, X: Array, codes: Array, weights: Array | None, n_threads: int, report: Report
) -> None:
    """Update `moments` in place. Rows of weight zero are not read."""
    n_rows, n_features = X.shape
    is_full = moments.spreads.ndim == 3
    pitch, record = kernels.record_layout(n_features, is_full)
    add = kernels.add_products if is_full else kernels.add_squares
    weights = UNWEIGHTED if weights is None else weights

    def add_chunk(start: int, stop: int, part: Array) -> None:
        for rows, block in float_blocks(X, start, stop):
            add((block, codes[rows], weights[rows]), part, pitch)

    fold_chunks(
        add_chunk,
        lambda part: kernels.merge(part, pitch, *moments),
        n_rows,
        2 + 0.08 * record,
        (len(moments.weights), record),
        n_threads,
        report,
    )


def check_not_huge(moments: Moments, X: Array, names: Array | None) -> None:
    """Raise for NaN or infinity in X, which the moments betray, and for overflow."""
    sizes, variances = np.abs(moments.means), moments.variances
    if sizes.max() < _LARGEST_MEAN and variances.max() < _LARGEST_VARIANCE:
        return
    check_finite(X, names)
    column = int(((sizes < _LARGEST_MEAN) & (variances < _LARGEST_VARIANCE)).all(0).argmin())
    raise ValueError(
        f"The values in {features.column_title(column, names)} of X, or their weights, are too"
        f" large to square: the limit is about {_LARGEST_MEAN:g}. Rescale them."
    )


def check_not_tiny(moments: Moments, names: Array | None) -> None:
    """Raise for a column whose variance vanishes only because its squares underflow."""
    sizes = np.abs(moments.means).max(0)
    is_tiny = (moments.variances.max(0) < SMALLEST_VARIANCE) & (sizes > 0) & (sizes < 1e-130)
    if is_tiny.any():
        raise ValueError(
            f"The values in {features.column_title(int(is_tiny.argmax()), names)} of X are too"
            " small to square: the limit is about 1e-145. Rescale them."
        )
