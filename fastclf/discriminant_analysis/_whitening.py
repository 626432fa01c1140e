"""Matrices that whiten a covariance, with tests of rank that do not depend on units."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastclf._compute import Array
from fastclf._gaussian.moments import SMALLEST_VARIANCE
from fastclf.discriminant_analysis._covariance import ClassRows, Estimate

_EPSILON = np.finfo(np.float64).eps
# Forming a covariance squares the condition number. Below this residual that costs digits.
_WELL_CONDITIONED = 1e-3


class Triangle(NamedTuple):
    """A lower-triangular W with W C W' = I, and the column that the others predict best.

    `residual` is the share of that column's standard deviation that they leave unexplained.
    """

    whitening: Array
    column: int
    residual: float


def _invert(factor: Array, covariance: Array) -> Triangle:
    """From the upper-triangular R with R'R = covariance."""
    inverse, zero_pivot = lapack.dtrtri(factor)
    if zero_pivot:
        return Triangle(factor, zero_pivot - 1, 0.0)
    inflations = np.einsum("ij,ij,i->i", inverse, inverse, covariance.diagonal())
    column = int(inflations.argmax())
    worst = inflations[column]
    return Triangle(inverse.T, column, worst**-0.5 if worst < math.inf else 0.0)


def _by_cholesky(covariance: Array) -> Triangle:
    factor, bad_pivot = lapack.dpotrf(covariance)
    return Triangle(factor, bad_pivot - 1, 0.0) if bad_pivot else _invert(factor, covariance)


def whiten_class(rows: ClassRows, code: int, estimate: Estimate) -> Triangle:
    covariance, kept, ridge = estimate
    variances = covariance.diagonal()
    if variances[lowest := int(variances.argmin())] < SMALLEST_VARIANCE:
        return Triangle(covariance, lowest, 0.0)
    triangle = _by_cholesky(covariance)
    if triangle.residual > _WELL_CONDITIONED or kept is None:
        return triangle
    # A QR decomposition of the rows themselves reaches the same factor without squaring.
    factor = np.sqrt(ridge) * np.eye(len(covariance))
    for block in rows.centred_blocks(code):
        factor = np.linalg.qr(np.vstack([factor, block * math.sqrt(kept / rows.counts[code])]), "r")
    return _invert(np.copysign(1, factor.diagonal())[:, None] * factor, covariance)


def _in_all_columns(whitening: Array, is_varying: Array, scales: Array) -> Array:
    full = np.zeros((len(is_varying), whitening.shape[1]))
    full[is_varying] = whitening / scales[:, None]
    return full


def whiten_pooled(covariance: Array, tol: float) -> Array:
    """A features x rank matrix W with W' C W = I.

    It drops the directions in which the standardised columns have a deviation of `tol` or less.
    """
    is_varying = covariance.diagonal() >= SMALLEST_VARIANCE
    if not is_varying.any():
        return np.zeros((len(covariance), 0))
    scales = np.sqrt(covariance.diagonal()[is_varying])
    correlation = covariance[np.ix_(is_varying, is_varying)] / scales / scales[:, None]
    whitening, _, residual = _by_cholesky(correlation)
    # The reciprocal of this sum is a lower bound on the smallest eigenvalue.
    if residual > 1e-5 and np.square(whitening).sum() * tol * tol < 1:
        return _in_all_columns(whitening.T, is_varying, scales)
    values, vectors = np.linalg.eigh(correlation)
    is_kept = values > max(tol * tol, (len(values) + 100) * _EPSILON * values[-1])
    return _in_all_columns(vectors[:, is_kept] / np.sqrt(values[is_kept]), is_varying, scales)


def whiten_few_rows(rows: ClassRows, tol: float) -> Array:
    """`whiten_pooled` for fewer rows than columns, by the rows' inner products instead."""
    n_rows = rows.shape[0]
    variances = rows.counts / n_rows @ rows.variances
    is_varying = variances >= SMALLEST_VARIANCE
    scales = np.sqrt(variances[is_varying])
    standard = (rows.X - rows.means[rows.codes]).compress(is_varying, axis=1)
    standard /= scales * math.sqrt(n_rows)
    values, vectors = np.linalg.eigh(standard @ standard.T)
    is_kept = values > max(tol * tol, (n_rows + 100) * _EPSILON * values[-1])
    whitening = standard.T @ (vectors[:, is_kept] / values[is_kept])
    return _in_all_columns(whitening, is_varying, scales)
