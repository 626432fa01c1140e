"""The problem that the solvers minimise, in coordinates that do not depend on X's units.

    sum_i weight_i * log_loss_i + l2 / 2 * |coef|_2^2 + l1 * |coef|_1,    sum_i weight_i = 1

Parameters `theta` are outputs x (features + 1): the coefficients of the standardised columns,
then the intercept. The penalty is transformed to match, so the optimum is the same model.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._estimator.progress import Report
from fastclf.linear_model._kernels import moments
from fastclf.linear_model._kernels.moments import INVERSE, LASSO, MEAN, RIDGE
from fastclf.linear_model._kernels.products import LANES
from fastclf.linear_model._sums import RowSums

NOTHING = np.empty(0)
NO_CHANCES = np.empty((0, 0), np.float32)
MOST_PANEL_COLUMNS = 40  # wider rows are read in place, in their own type and units
# By item size: the magnitudes, and the means in units of spread, that such a pass can take.
_LARGEST_SIZE = {4: 1e12, 8: 1e100}
_LARGEST_OFFSET = {4: 30.0, 8: 1e4}
_MOST_WEAKENING = 2e4  # of the penalty, before the coordinates are chosen anew


class Rows(NamedTuple):
    """Training rows. Weights are positive and sum to one, or are empty if all are equal."""

    X: Any
    codes: Array
    weights: Array
    n_classes: int
    has_intercept: bool
    n_threads: int

    @property
    def n_outputs(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    def labels(self, chances: Array = NO_CHANCES) -> tuple[Array, Array, float, Array]:
        return self.codes, self.weights, 1 / len(self.codes), chances

    def take(self, chosen: Array) -> "Rows":
        weights = self.weights
        if len(weights):
            weights = weights[chosen] / weights[chosen].sum()
        X = self.X.take(chosen, 0) if isinstance(self.X, np.ndarray) else self.X[chosen]
        return self._replace(X=X, codes=self.codes.take(chosen), weights=weights)


class Limits(NamedTuple):
    tol: float
    max_iter: int
    report: Report
    polishes: bool = True  # whether to go well past `tol` where that comes cheaply


class Solution(NamedTuple):
    theta: Array
    n_iter: int
    is_converged: bool


def _dense_moments(rows: Rows) -> tuple[Array, Array]:
    X, labels = rows.X, rows.labels()
    size = 3 * X.shape[1] + LANES + rows.n_classes
    sums = RowSums(len(X), 1 + 0.2 * X.shape[1], size, rows.n_threads).total(
        lambda start, stop, _, sums: moments.add_dense(X, labels, start, stop, sums)
    )
    return X[0].astype(np.float64), sums


def _sparse_moments(rows: Rows) -> tuple[Array, Array]:
    X, labels = rows.X, rows.labels()
    n_rows, n_features = X.shape
    origin, parts = np.zeros(n_features), (X.data, X.indices, X.indptr)
    origin[X.indices[: X.indptr[1]]] = X.data[: X.indptr[1]]
    size = 5 * n_features + LANES + rows.n_classes
    sums = RowSums(n_rows, 2 + 3 * X.nnz / n_rows, size, rows.n_threads).total(
        lambda start, stop, _, sums: moments.add_sparse(parts, labels, origin, start, stop, sums)
    )
    stored_weight, n_stored = sums[-2 * n_features :].reshape(2, -1)
    with np.errstate(over="ignore", invalid="ignore"):
        zeros = np.where(n_stored < n_rows, np.maximum(1 - stored_weight, 0), 0) * origin
        sums[: 3 * n_features] += np.r_[-zeros, zeros * origin, (n_rows - n_stored) * abs(origin)]
    return origin, sums


class Problem:
    """Rows, and the change of coordinates for the present penalty.

    X is copied only if its magnitudes or offsets are beyond what a pass can take. `check_finite`
    must raise if X holds NaN or infinity, and is called only if it may.
    """

    def __init__(self, rows: Rows, check_finite: Callable[[], object]) -> None:
        self.shape = rows.n_outputs, rows.X.shape[1] + 1
        self.is_dense = isinstance(rows.X, np.ndarray)
        self.is_narrow = self.is_dense and rows.X.shape[1] <= MOST_PANEL_COLUMNS
        self._check_finite = check_finite
        self._units = self._shift = NOTHING
        self._adopt(rows)

    def _adopt(self, rows: Rows) -> None:
        self.rows = rows
        self._moments = (_dense_moments if self.is_dense else _sparse_moments)(rows)

    def penalise(self, l2: float, l1: float) -> None:
        self.has_l1, X = l1 > 0, self.rows.X
        self._strength = self._chosen_strength = l2 + l1
        self.scaling = np.zeros((5, self.shape[1]))
        centre = self.rows.has_intercept
        offset, size = moments.choose_scaling(
            *self._moments, self._units, l2, l1, centre, self.scaling
        )
        if size > _LARGEST_SIZE[X.dtype.itemsize] and not len(self._units):
            self._check_finite()
            self._change_units()
            self.penalise(l2, l1)
        elif offset > _LARGEST_OFFSET[X.dtype.itemsize] and self._can_shift():
            self._shift = self.scaling[MEAN, :-1].astype(X.dtype)
            self._adopt(self.rows._replace(X=X - self._shift))
            self.penalise(l2, l1)

    def can_weaken(self, strength: float) -> bool:
        return self._chosen_strength / _MOST_WEAKENING < strength <= self._strength

    def weaken(self, strength: float) -> None:
        """Scale the penalty down, and keep the coordinates."""
        self.scaling[RIDGE : LASSO + 1] *= strength / self._strength
        self._strength = strength

    def _can_shift(self) -> bool:
        return self.is_dense and not self.is_narrow and not len(self._shift)

    def _change_units(self) -> None:
        """Divide each column by a power of two near its largest magnitude, which is exact."""
        X = self.rows.X.astype(np.float64)
        largest = abs(X).max(axis=0)
        largest = largest if self.is_dense else largest.toarray().ravel()
        self._units = np.ldexp(0.5, np.frexp(largest)[1])
        if self.is_dense:
            X /= self._units
        else:
            X.data /= self._units[X.indices]
        if len(self._shift):
            self._shift = self._shift / self._units
        self._adopt(self.rows._replace(X=X))

    def start(self) -> Array:
        """The best parameters that ignore X."""
        theta = np.zeros(self.shape)
        if self.rows.has_intercept:
            shares = self._moments[1][3 * (self.shape[1] - 1) + LANES :][: self.rows.n_classes]
            moments.start_at_priors(shares, theta)
        return theta

    def to_model(self, theta: Array) -> tuple[Array, Array]:
        """Coefficients and intercepts in X's own units, where they may overflow."""
        n_outputs, n_features = len(theta), self.shape[1] - 1
        coef, intercept = np.empty((n_outputs, n_features)), np.empty(n_outputs)
        moments.to_model(theta, self.scaling, (n_features, 1), coef, intercept)
        if len(self._shift):
            intercept -= (coef * self._shift).sum(1)
        if len(self._units):
            with np.errstate(over="ignore"):
                coef /= self._units
        return coef, intercept

    def from_model(self, coef: Array, intercept: Array) -> Array:
        """The reverse; a model far from the data's scale may come out as NaN or infinity."""
        means, inverses = self.scaling[MEAN, :-1], self.scaling[INVERSE, :-1]
        theta = np.zeros(self.shape)
        with np.errstate(over="ignore", invalid="ignore"):
            if len(self._units):
                coef = coef * self._units
            np.divide(coef, inverses, out=theta[:, :-1], where=inverses > 0)
            if self.rows.has_intercept:
                centre = means + self._shift if len(self._shift) else means
                theta[:, -1] = intercept + (coef * centre).sum(1)
            return self.centred(theta)

    def centred(self, theta: Array) -> Array:
        """Without what all classes share: the L2 penalty's optimum has none, and steps keep it."""
        return theta - theta.mean(0) if len(theta) > 1 and not self.has_l1 else theta


def with_constant_column(X: Any, value: float) -> Any:
    column = np.full((X.shape[0], 1), value, X.dtype)
    if isinstance(X, np.ndarray):
        return np.hstack([X, column])
    return sparse.hstack([X, sparse.csr_array(column)], format="csr")
