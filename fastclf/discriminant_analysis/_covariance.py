"""Covariances of the classes: empirical, pooled, shrunk, or from the user's estimator."""

import functools
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from sklearn.base import clone

from fastclf._compute import Array
from fastclf._compute.threads import map_rows, raise_if_cancelled
from fastclf._data import Dense
from fastclf._estimator.progress import Report, progress
from fastclf._gaussian import moments
from fastclf._gaussian._kernels import scatter
from fastclf._gaussian._kernels.rows import UNWEIGHTED

_BLOCK_CELLS = 2**18


class CovarianceEstimator(Protocol):
    """One of `sklearn.covariance`, or anything else whose `fit` sets `covariance_`."""

    def fit(self, X: Array, /) -> object: ...


class ClassRows:
    """The training rows by class. Building it reads X once, for the means, and checks X."""

    def __init__(
        self,
        X: Dense,
        codes: Array,
        n_classes: int,
        names: Array | None,
        verbose: int,
        threads: int,
    ) -> None:
        self.shape, self.codes, self.names = X.shape, codes, names
        self.verbose, self.n_threads = verbose, threads
        self.is_narrow = X.shape[1] <= moments.MOST_NARROW
        self._given = X = X if self.is_narrow else X.take(slice(None))
        found = moments.Moments.zeros(n_classes, X.shape[1], self.is_narrow)
        with progress(verbose, "Class means", len(codes), "row") as report:
            moments.add_rows(found, X, codes, UNWEIGHTED, threads, report)
        moments.check_not_huge(found, X, names)
        moments.check_not_tiny(found, names)
        self.counts, self.means, self._spreads = found
        self.variances = found.variances
        self.keeps_covariances = False  # each class's: worth the memory only for several fits
        self._kept: dict[int | bytes, Array] = {}

    @functools.cached_property
    def X(self) -> Array:
        """As kernels read it, which may take a copy. Most fits on narrow data never ask."""
        return self._given.to_array()

    @functools.cached_property
    def as_one_class(self) -> "ClassRows":
        codes = np.zeros_like(self.codes)
        merged = ClassRows(self._given, codes, 1, self.names, self.verbose, self.n_threads)
        merged.keeps_covariances = True
        return merged

    @functools.cached_property
    def _members(self) -> list[Array]:
        short_codes = self.codes.astype(np.min_scalar_type(len(self.counts)))  # for a radix sort
        ends = np.cumsum(self.counts[:-1]).astype(np.int64)
        return np.split(np.argsort(short_codes, kind="stable"), ends)

    def of_class(self, code: int) -> Array:
        return self.X[self._members[code]]

    def centred_blocks(self, code: int) -> Iterator[Array]:
        rows, n_features = self._members[code], self.X.shape[1]
        size = max(_BLOCK_CELLS // n_features, n_features)
        for start in range(0, len(rows), size):
            raise_if_cancelled()
            yield self.X[rows[start : start + size]] - self.means[code]

    def _scatter(self, rows: Array, shares: Array, report: Report | None = None) -> Array:
        data = self.X, self.codes, self.means, shares / self.counts, UNWEIGHTED
        return moments.scatter(*data, rows, self.n_threads, report)

    def covariance(self, code: int) -> Array:
        if self.is_narrow:
            return self._spreads[code]
        if code in self._kept:
            return self._kept[code]
        covariance = self._scatter(self._members[code], np.ones(len(self.counts)))
        if self.keeps_covariances:
            self._kept[code] = covariance
        return covariance

    def pooled_covariance(self, shares: Array) -> Array:
        """The classes' covariances, weighted by `shares`."""
        if self.is_narrow:
            return (shares[:, None, None] * self._spreads).sum(0)
        if (key := shares.tobytes()) not in self._kept:
            with progress(self.verbose, "Covariance", len(self.X), "row") as report:
                self._kept[key] = self._scatter(np.arange(len(self.X)), shares, report)
        return self._kept[key]

    def mean_fourth_power(self, code: int, variances: Array) -> float:
        """The mean of |(row - mean) / sqrt(variances)| ** 4 over a class."""
        rows, data = self._members[code], (self.X, self.means, code, 1 / variances)
        sums = map_rows(
            lambda start, stop: scatter.sum_fourth_powers(*data, rows[start:stop]),
            len(rows),
            3 + 0.4 * len(variances),
            self.n_threads,
        )
        return sum(sums) / len(rows)


class Estimate(NamedTuple):
    """matrix = kept x the class's empirical covariance + diag(ridge), unless `kept` is None."""

    matrix: Array
    kept: float | None = 1.0
    ridge: Array | float = 0.0

    def blend(self, share: float, target: Array | float) -> "Estimate":
        """Move `share` of the way to the diagonal matrix `target`."""
        if not share:
            return self
        matrix = (1 - share) * self.matrix
        matrix[np.diag_indices_from(matrix)] += share * target
        kept = None if self.kept is None else (1 - share) * self.kept
        return Estimate(matrix, kept, (1 - share) * self.ridge + share * target)


def shrink(covariance: Array, shrinkage: float | str | None) -> Estimate:
    if not shrinkage:
        return Estimate(covariance)
    return Estimate(covariance).blend(float(shrinkage), covariance.trace() / len(covariance))


def _ledoit_wolf(rows: ClassRows, code: int) -> Estimate:
    """Shrink the standardised covariance as in Ledoit and Wolf, J. Multivar. Anal. 88, 2004."""
    covariance = rows.covariance(code)
    variances = covariance.diagonal()
    is_varying = variances >= moments.SMALLEST_VARIANCE
    variances = np.where(is_varying, variances, 1.0)
    scales, level = np.sqrt(variances), is_varying.mean()
    square_norm = np.square(covariance / scales / scales[:, None]).sum()
    distance = square_norm - len(scales) * level**2
    noise = (rows.mean_fourth_power(code, variances) - square_norm) / rows.counts[code]
    if min(distance, noise * rows.counts[code]) <= 1e-12 * square_norm:  # zero but for rounding
        return Estimate(covariance)
    return Estimate(covariance).blend(min(noise / distance, 1.0), level * variances)


def _ask_estimator(estimator: CovarianceEstimator, X: Array) -> Estimate:
    fitted = clone(estimator, safe=False)
    fitted.fit(X)
    name = type(estimator).__name__
    if not hasattr(fitted, "covariance_"):
        raise ValueError(
            f"{name} does not have a covariance_ attribute after fit; take covariance_estimator"
            " from sklearn.covariance."
        )
    matrix = np.array(fitted.covariance_, np.float64, ndmin=2)
    if matrix.shape != (X.shape[1],) * 2 or not np.isfinite(matrix).all():
        raise ValueError(
            f"covariance_estimator must give a finite matrix of shape {(X.shape[1],) * 2}, but"
            f" {name} did not; its covariance_ has shape {matrix.shape}."
        )
    return Estimate(matrix, None)


def estimate_class(
    rows: ClassRows, code: int, shrinkage: float | str | None, estimator: CovarianceEstimator | None
) -> Estimate:
    raise_if_cancelled()
    if estimator is not None:
        return _ask_estimator(estimator, rows.of_class(code))
    if shrinkage == "auto":
        return _ledoit_wolf(rows, code)
    return shrink(rows.covariance(code), shrinkage)


def estimate_pooled(
    rows: ClassRows,
    shares: Array,
    shrinkage: float | str | None,
    estimator: CovarianceEstimator | None,
) -> Array:
    if estimator is None and shrinkage != "auto":
        return shrink(rows.pooled_covariance(shares), shrinkage).matrix
    pooled = np.zeros((rows.shape[1],) * 2)
    with progress(rows.verbose, "Covariance", len(shares), "class") as report:
        for code, share in enumerate(shares):
            pooled += share * estimate_class(rows, code, shrinkage, estimator).matrix
            report(code + 1)
    return pooled
