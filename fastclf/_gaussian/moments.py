"""Each class's total weight, mean and spread."""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty, round_up
from fastclf._compute.threads import Report, reduce_rows, row_parts
from fastclf._data import Dense
from fastclf._data.checks import check_finite, column_title
from fastclf._gaussian._kernels import moments as kernels
from fastclf._gaussian._kernels.scatter import DEPTH, PANEL, add_scatter

MAX_COVARIANCE_CELLS = 500_000_000
MOST_NARROW = 16  # up to here, the pass that finds the means can afford all products too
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

    def merged(self, other: "Moments") -> "Moments":
        """Those of both sets of rows."""
        both = Moments(*(np.array(part, order="C") for part in self))
        kernels.merge(*kernels.as_records(*other), *both)
        return both


def add_rows(
    moments: Moments,
    X: Dense,
    codes: Array,
    weights: Array,
    n_jobs: int | None,
    report: Report | None,
) -> None:
    """Update `moments` in place. Rows of weight zero are not read."""
    is_full = moments.spreads.ndim == 3
    pitch, record = kernels.record_layout(X.shape[1], is_full)
    add = kernels.add_products if is_full else kernels.add_squares

    def add_chunk(start: int, stop: int, part: Array) -> None:
        for rows, block in X.blocks(start, stop):
            add(block.values, codes[rows], weights[rows], part, pitch)

    shape = len(moments.weights), record
    for part in row_parts(add_chunk, len(codes), 2 + 0.08 * record, shape, n_jobs, report=report):
        kernels.merge(part, pitch, *moments)


def scatter(
    X: Array,
    codes: Array,
    means: Array,
    factors: Array,
    weights: Array,
    rows: Array,
    n_jobs: int | None,
    report: Report | None = None,
) -> Array:
    """The sum over `rows` of weight x the class's factor x g g', for g = row - the class's mean."""
    n_features, pitch = X.shape[1], round_up(X.shape[1], PANEL)
    data = X, codes, means, factors, weights
    sums = reduce_rows(
        lambda start, stop, *room: add_scatter(*data, rows[start:stop], *room),
        len(rows),
        pitch * (0.5 + 0.022 * pitch),
        (pitch, pitch),
        n_jobs,
        multiple=DEPTH,
        scratch=lambda: aligned_empty(DEPTH * pitch, np.float64),
        report=report,
    )[:n_features, :n_features]
    return np.where(np.tri(n_features, dtype=bool), sums, sums.T)


def check_covariance_size(n_matrices: int, n_features: int, cure: str) -> None:
    if n_matrices * n_features**2 > MAX_COVARIANCE_CELLS:
        raise ValueError(
            f"X has {n_features:,} columns, so the fit would hold {n_matrices} x {n_features:,} x"
            f" {n_features:,} covariances, over the limit of {MAX_COVARIANCE_CELLS:,}. Select or"
            f" project the columns first, or {cure}."
        )


def check_not_huge(moments: Moments, X: Dense, names: Array | None) -> None:
    """Raise for NaN or infinity in X, which the moments betray, and for overflow."""
    sizes, variances = np.abs(moments.means), moments.variances
    if sizes.max() < _LARGEST_MEAN and variances.max() < _LARGEST_VARIANCE:
        return
    check_finite(X, names)
    column = int(((sizes < _LARGEST_MEAN) & (variances < _LARGEST_VARIANCE)).all(0).argmin())
    raise ValueError(
        f"The values in {column_title(column, names)} of X, or their weights, are too"
        f" large to square: the limit is about {_LARGEST_MEAN:g}. Rescale them."
    )


def check_not_tiny(moments: Moments, names: Array | None) -> None:
    """Raise for a column whose variance vanishes only because its squares underflow."""
    sizes = np.abs(moments.means).max(0)
    is_tiny = (moments.variances.max(0) < SMALLEST_VARIANCE) & (sizes > 0) & (sizes < 1e-130)
    if is_tiny.any():
        raise ValueError(
            f"The values in {column_title(int(is_tiny.argmax()), names)} of X are too"
            " small to square: the limit is about 1e-145. Rescale them."
        )
