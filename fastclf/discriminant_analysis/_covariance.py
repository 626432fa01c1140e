"""Covariances of the classes: empirical, pooled, shrunk, or from the user's estimator."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from sklearn.base import clone

from fastclf._compute import Array, blas
from fastclf._compute.threads import map_rows, raise_if_cancelled
from fastclf._data import Dense
from fastclf._data.rows import UNWEIGHTED
from fastclf._estimator.blocks import Blocks, Combine
from fastclf._estimator.progress import Report, progress
from fastclf._gaussian import moments
from fastclf._gaussian._kernels import scatter

_BLOCK_CELLS = 2**18
Sum = TypeVar("Sum")


class CovarianceEstimator(Protocol):
    """One of `sklearn.covariance`, or anything else whose `fit` sets `covariance_`."""

    def fit(self, X: Array, /) -> object: ...


def stacked_triangle(first: Array, second: Array, n_threads: int = 1) -> Array:
    return blas.qr_triangle(np.vstack([first, second]), n_threads)


def _measure(
    n_classes: int,
    names: Array | None,
    X: Dense,
    codes: Array,
    weights: Array,
    n_threads: int = 1,
    report: Report | None = None,
) -> moments.Moments:
    found = moments.Moments.zeros(n_classes, X.shape[1], X.shape[1] <= moments.MOST_NARROW)
    moments.add_rows(found, X, codes, weights, n_threads, report)
    moments.check_not_huge(found, X, names)
    return found


@dataclasses.dataclass
class CentredRows:
    """Sums over some rows about their classes' means. `counts` and `means` are of all rows."""

    X: Array
    codes: Array
    counts: Array
    means: Array
    n_threads: int = 1

    @functools.cached_property
    def members(self) -> list[Array]:
        short_codes = self.codes.astype(np.min_scalar_type(len(self.counts)))  # for a radix sort
        ends = np.bincount(self.codes, minlength=len(self.counts))[:-1].cumsum()
        return np.split(np.argsort(short_codes, kind="stable"), ends)

    def triangle(self, code: int) -> Array:
        rows, n_features = self.members[code], self.X.shape[1]
        size, upper = max(_BLOCK_CELLS // n_features, n_features), np.zeros((n_features,) * 2)
        for start in range(0, len(rows), size):
            raise_if_cancelled()
            block = self.X[rows[start : start + size]] - self.means[code]
            upper = stacked_triangle(upper, block, self.n_threads)
        return upper

    def scatter(self, rows: Array, shares: Array | float, report: Report | None = None) -> Array:
        data = self.X, self.codes, self.means, shares / self.counts, UNWEIGHTED
        return moments.scatter(*data, rows, self.n_threads, report)

    def fourth_powers(self, code: int, variances: Array) -> float:
        rows, data = self.members[code], (self.X, self.means, code, 1 / variances)
        sums: list[float] = map_rows(
            lambda start, stop: scatter.sum_fourth_powers(*data, rows[start:stop]),
            len(rows),
            3 + 0.4 * len(variances),
            self.n_threads,
        )
        return sum(sums)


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
        self.shape, self._codes, self.names = X.shape, codes, names
        self.verbose, self.n_threads = verbose, threads
        self._given = X = X if self.is_narrow else X.take(slice(None))
        with progress(verbose, "Class means", len(codes), "row") as report:
            self._set_moments(_measure(n_classes, names, X, codes, UNWEIGHTED, threads, report))

    @property
    def is_narrow(self) -> bool:
        return self.shape[1] <= moments.MOST_NARROW

    @property
    def has_few_rows(self) -> bool:
        """Whether the rows' products with each other are to stand in for the covariance."""
        return self.shape[0] < self.shape[1]

    def _set_moments(self, found: moments.Moments) -> None:
        moments.check_not_tiny(found, self.names)
        self.counts, self.means, self._spreads = found
        self.variances = found.variances
        self.keeps_covariances = False  # each class's: worth the memory only for several fits
        self._kept: dict[int | bytes, Array] = {}

    @functools.cached_property
    def in_memory(self) -> CentredRows:
        """This may take a copy of X. Most fits on narrow data never ask."""
        X = self._given.to_array()
        return CentredRows(X, self._codes, self.counts, self.means, self.n_threads)

    def _reduce(self, task: Callable[[CentredRows], Sum], add: Combine[Sum] = operator.add) -> Sum:
        return task(self.in_memory)

    @functools.cached_property
    def as_one_class(self) -> "ClassRows":
        codes = np.zeros_like(self._codes)
        merged = ClassRows(self._given, codes, 1, self.names, self.verbose, self.n_threads)
        merged.keeps_covariances = True
        return merged

    def of_class(self, code: int) -> Array:
        return self.in_memory.X[self.in_memory.members[code]]

    def triangle(self, code: int) -> Array:
        """The R of a QR decomposition of a class's centred rows."""
        return self._reduce(lambda rows: rows.triangle(code), stacked_triangle)

    def covariance(self, code: int) -> Array:
        if self.is_narrow:
            return self._spreads[code]
        if code in self._kept:
            return self._kept[code]
        covariance = self.in_memory.scatter(self.in_memory.members[code], 1.0)
        if self.keeps_covariances:
            self._kept[code] = covariance
        return covariance

    def pooled_covariance(self, shares: Array) -> Array:
        """The classes' covariances, weighted by `shares`."""
        if self.is_narrow:
            return (shares[:, None, None] * self._spreads).sum(0)
        if (key := shares.tobytes()) not in self._kept:
            with progress(self.verbose, "Covariance", self.shape[0], "row") as report:
                self._kept[key] = self._reduce(
                    lambda rows: rows.scatter(np.arange(len(rows.X)), shares, report)
                )
        return self._kept[key]

    def mean_fourth_power(self, code: int, variances: Array) -> float:
        """The mean of |(row - mean) / sqrt(variances)| ** 4 over a class."""
        return self._reduce(lambda rows: rows.fourth_powers(code, variances)) / self.counts[code]


class ClassBlocks(ClassRows):
    """The same for a Dask collection. Each sum is that of its blocks, about the whole's means."""

    has_few_rows = False

    def __init__(self, blocks: Blocks, n_classes: int, names: Array | None, threads: int) -> None:
        self._blocks, self.shape, self.names = blocks, blocks.shape, names
        self.verbose, self.n_threads = 0, threads
        measure = functools.partial(_measure, n_classes, names)
        self._set_moments(blocks.reduce(measure, moments.Moments.merged))

    def _reduce(self, task: Callable[[CentredRows], Sum], add: Combine[Sum] = operator.add) -> Sum:
        whole = self.counts, self.means
        return self._blocks.reduce(
            lambda X, codes, _: task(CentredRows(X.to_array(), codes, *whole)), add
        )

    @functools.cached_property
    def as_one_class(self) -> ClassRows:
        blocks = self._blocks.map(lambda X, codes, weights: (X, np.zeros_like(codes), weights))
        return ClassBlocks(blocks, 1, self.names, self.n_threads)

    def of_class(self, code: int) -> Array:
        raise ValueError(
            "covariance_estimator needs each class's rows in memory, and X is a Dask collection."
            " Use shrinkage instead, or pass X.compute()."
        )

    @functools.cached_property
    def _covariances(self) -> Array:
        """All in one pass, since passes are dear."""
        moments.check_covariance_size(len(self.counts), self.shape[1], "use GaussianNB")
        return self._reduce(lambda rows: np.array([rows.scatter(own, 1.0) for own in rows.members]))

    def covariance(self, code: int) -> Array:
        return (self._spreads if self.is_narrow else self._covariances)[code]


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
