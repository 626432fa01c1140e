"""Matrices that whiten a covariance, with tests of rank that do not depend on units."""

import math
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array, blas
from fastclf._compute.linalg import cholesky_room
from fastclf._data.rows import contiguous
from fastclf._gaussian.moments import SMALLEST_VARIANCE
from fastclf.discriminant_analysis._covariance import ClassRows, Estimate, stacked_triangle
from fastclf.discriminant_analysis._kernels.whiten import whiten

_EPSILON = np.finfo(np.float64).eps
# Forming a covariance squares the condition number. Below this residual that costs digits.
_WELL_CONDITIONED = 1e-3
# Linear scores lose all their digits to classes that lie more deviations apart than this.
_FARTHEST = 1e7
_MOST_SMALL = 32  # columns, up to which the blocked routines spend most of their time in Python


class Triangle(NamedTuple):
    """A lower-triangular W with W C W' = I, and the column that the others predict best.

    `residual` is the share of that column's standard deviation that they leave unexplained.
    """

    whitening: Array
    column: int
    residual: float


def _invert(lower: Array, covariance: Array, n_threads: int) -> Triangle:
    """From the L with L L' = covariance."""
    if not lower.diagonal().all():
        return Triangle(lower, int(lower.diagonal().argmin()), 0.0)
    inverse = blas.invert_lower(lower, n_threads)
    inflations = np.einsum("ij,ij,j->j", inverse, inverse, covariance.diagonal())
    column = int(inflations.argmax())
    worst = inflations[column]
    return Triangle(inverse, column, worst**-0.5 if worst < math.inf else 0.0)


def _by_cholesky(covariance: Array, n_threads: int) -> Triangle:
    if len(covariance) <= _MOST_SMALL:
        whitening, factor = np.zeros(covariance.shape), np.zeros(cholesky_room(len(covariance)))
        return Triangle(whitening, *whiten(contiguous(covariance), factor, whitening))
    lower, n_good = blas.cholesky(covariance, n_threads)
    if n_good < len(lower):
        return Triangle(lower, n_good, 0.0)
    return _invert(lower, covariance, n_threads)


def whiten_class(rows: ClassRows, code: int, estimate: Estimate) -> Triangle:
    covariance, kept, ridge = estimate
    variances = covariance.diagonal()
    if variances[lowest := int(variances.argmin())] < SMALLEST_VARIANCE:
        return Triangle(covariance, lowest, 0.0)
    triangle = _by_cholesky(covariance, rows.n_threads)
    if triangle.residual > _WELL_CONDITIONED or kept is None:
        return triangle
    # A QR decomposition of the rows themselves reaches the same factor without squaring.
    upper, scale = np.sqrt(ridge) * np.eye(len(covariance)), math.sqrt(kept / rows.counts[code])
    upper = stacked_triangle(upper, rows.triangle(code) * scale, rows.n_threads)
    return _invert(upper.T * np.copysign(1, upper.diagonal()), covariance, rows.n_threads)


def principal_axes(points: Array, n_threads: int) -> tuple[Array, Array]:
    """The singular values of a matrix, largest first, and its right singular vectors as rows."""
    if len(points) > points.shape[1]:
        axes = blas.eigh(blas.gram(points.T, n_threads), n_threads)[1].T[::-1]
        return np.linalg.norm(blas.matmul(points, axes.T, n_threads), axis=0), axes
    blends = blas.eigh(blas.gram(points, n_threads), n_threads)[1].T[::-1]
    axes = blas.matmul(blends, points, n_threads)
    lengths = np.linalg.norm(axes, axis=1)  # the eigenvalues resolve only half as many digits
    return lengths, axes / np.where(lengths > 0, lengths, 1)[:, None]


def _stand_in_precisions(places: Array, noise: Array | float, n_rows: int) -> Array:
    """1 / deviation for directions that have no spread within the classes; 0 if none between.

    `places` has a column of class means for each direction. A deviation of zero has no finite
    model, so the nearest two classes are put 2 sqrt(rows) deviations apart. No training row lies
    over sqrt(rows) from its class, so this outweighs all other directions together.
    """
    noise = np.maximum(noise, np.ptp(places, axis=0) / _FARTHEST)
    gaps = np.diff(np.sort(places, axis=0), axis=0)
    nearest = gaps.min(axis=0, where=gaps > 10 * noise + 1e-145, initial=np.inf)
    return 1 / np.maximum(nearest / (2 * math.sqrt(n_rows)), noise)


def _separating_columns(rows: ClassRows, is_constant: Array) -> Array:
    """Whitened directions for the columns that are constant in each class but differ between."""
    means = rows.means[:, is_constant]
    precisions = _stand_in_precisions(means, 1e-13 * np.abs(means).max(0), rows.shape[0])
    columns, precisions = np.flatnonzero(is_constant)[precisions > 0], precisions[precisions > 0]
    # Only the span of the class means matters, which is small however many the columns are.
    span = blas.qr(((rows.means[1:, columns] - rows.means[0, columns]) * precisions).T)[0]
    directions = np.zeros((rows.shape[1], span.shape[1]))
    directions[columns] = span * precisions[:, None]
    return directions


def _separating_blends(rows: ClassRows, null: Array, noise: float) -> Array:
    """The same for the blends of columns in `null`, whose deviations are at most `noise`."""
    gaps = rows.means - rows.means[0]
    axes = principal_axes(blas.matmul(gaps[1:], null), rows.n_threads)[1]
    directions = blas.matmul(null, axes.T)
    rounding = 1e-13 * blas.matmul(np.abs(rows.means).max(0), np.abs(directions))
    places = blas.matmul(gaps, directions)
    precisions = _stand_in_precisions(places, np.maximum(noise, rounding), rows.shape[0])
    return (directions * precisions)[:, precisions > 0]


class _Standardised:
    """The columns that vary within the classes, and their deviations."""

    def __init__(self, rows: ClassRows, variances: Array) -> None:
        least = np.maximum(np.square(np.ptp(rows.means, axis=0) / _FARTHEST), SMALLEST_VARIANCE)
        self.rows, self.is_varying = rows, variances >= least
        self.scales = np.sqrt(variances[self.is_varying])

    def in_all_columns(self, directions: Array) -> Array:
        full = np.zeros((len(self.is_varying), directions.shape[1]))
        full[self.is_varying] = directions / self.scales[:, None]
        return full

    def complete(self, whitening: Array) -> Array:
        full = self.in_all_columns(whitening)
        if self.is_varying.all():
            return full
        return np.hstack([full, _separating_columns(self.rows, ~self.is_varying)])


def _rounding(values: Array) -> float:
    """The size below which these eigenvalues cannot be told from zero."""
    return (len(values) + 100) * _EPSILON * values[-1]


def whiten_pooled(rows: ClassRows, covariance: Array, tol: float) -> Array:
    """A features x rank matrix W with W' C W = I.

    Directions in which the standardised columns have a deviation of `tol` or less are dropped,
    unless they tell classes apart.
    """
    columns, n_threads = _Standardised(rows, covariance.diagonal()), rows.n_threads
    is_varying, scales = columns.is_varying, columns.scales
    if not len(scales):
        return columns.complete(np.zeros((0, 0)))
    correlation = covariance[np.ix_(is_varying, is_varying)] / scales / scales[:, None]
    whitening, _, residual = _by_cholesky(correlation, n_threads)
    # The reciprocal of this sum is a lower bound on the smallest eigenvalue.
    if residual > 1e-5 and np.square(whitening).sum() * tol * tol < 1:
        return columns.complete(whitening.T)
    values, vectors = blas.eigh(correlation, n_threads)
    is_kept = values > max(tol * tol, _rounding(values))
    whitening = columns.complete(vectors[:, is_kept] / np.sqrt(values[is_kept]))
    # With too few rows some blend of the columns separates any classes, by chance.
    if is_kept.all() or rows.shape[0] - len(rows.counts) < len(scales):
        return whitening
    noise = math.sqrt(max(values[~is_kept].max(), _rounding(values)))
    null = columns.in_all_columns(vectors[:, ~is_kept])
    return np.hstack([whitening, _separating_blends(rows, null, noise)])


def whiten_few_rows(rows: ClassRows, tol: float) -> Array:
    """`whiten_pooled` for fewer rows than columns, by the rows' inner products instead."""
    n_rows, n_threads = rows.shape[0], rows.n_threads
    columns = _Standardised(rows, blas.matmul(rows.counts / n_rows, rows.variances))
    X, codes = rows.in_memory.X, rows.in_memory.codes
    standard = (X - rows.means[codes]).compress(columns.is_varying, axis=1)
    standard /= columns.scales * math.sqrt(n_rows)
    values, vectors = blas.eigh(blas.gram(standard, n_threads), n_threads)
    is_kept = values > max(tol * tol, _rounding(values))
    blends = vectors[:, is_kept] / values[is_kept]
    return columns.complete(blas.matmul(standard.T, blends, n_threads))
