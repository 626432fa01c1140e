"""Ridge regression on targets of -1 and 1, by three routes that a sweep along alpha can reuse.

Each minimises  weighted mean of (y - x coef - intercept) ** 2 + alpha |coef| ** 2  for every class
(Hoerl and Kennard, Technometrics 12, 1970; the dual form is in Saunders et al., ICML 1998).
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array, blas
from fastclf._compute.routes import RouteChoice
from fastclf._compute.simd import LANES, aligned_empty, round_up
from fastclf._compute.threads import (
    map_rows,
    raise_if_cancelled,
    reduce_rows,
    run_tasks,
    thread_count,
)
from fastclf._data import Dense
from fastclf._gaussian import moments
from fastclf._linear.gram import blend_rows, row_products
from fastclf._linear.recoding import Recoding, used_columns
from fastclf._linear.samples import Model, Samples
from fastclf._optimize.objective import Limits
from fastclf.linear_model import _groups
from fastclf.linear_model._kernels import ridge

_EPSILON = np.finfo(np.float64).eps
_LEAST_PIVOT = 1e-12  # relative to the diagonal; a smaller one is mostly rounding
_ROUNDING = 1e-26  # of the first objective: a squared residual that no step can lower
_MOST_EXCHANGES = 3  # that gain nothing, before variables change sides one at a time


class RidgeFit(NamedTuple):
    model: Model
    n_iter: Array  # for each output
    is_converged: bool = True


def _solve_semidefinite(
    matrix: Array, penalty: Array | float, right: Array, n_threads: int
) -> Array:
    """The shortest X with (matrix + diag(penalty)) X = right, or the nearest to that."""
    matrix = matrix.copy()
    matrix[np.diag_indices_from(matrix)] += penalty
    lower, n_good = blas.cholesky(matrix, n_threads)
    if n_good == len(matrix) and (lower.diagonal() ** 2 > _LEAST_PIVOT * matrix.diagonal()).all():
        halfway = blas.solve_lower(lower, right, n_threads)
        # Read backwards, the transpose is a lower triangle too.
        return blas.solve_lower(lower.T[::-1, ::-1], halfway[::-1], n_threads)[::-1]
    values, vectors = blas.eigh(matrix, n_threads)
    is_kept = values > (len(values) + 100) * _EPSILON * values[-1]
    along = blas.matmul(vectors[:, is_kept].T, right, n_threads) / values[is_kept, None]
    return blas.matmul(vectors[:, is_kept], along, n_threads)


def _solve_non_negative(matrix: Array, penalty: Array, right: Array, n_threads: int) -> Array:
    """By block principal pivoting (Judice and Pires, Computers & Operations Research 21, 1994)."""
    is_free, solution = np.zeros(len(right), bool), np.zeros(len(right))
    fewest, n_spare, noise = len(right) + 1, 0, 1e-10 * np.abs(right).max()
    while True:
        slopes = blas.matmul(matrix, solution) - right
        wrong = np.flatnonzero(np.where(is_free, solution, slopes) < -noise)
        if not len(wrong):
            return np.maximum(solution, 0)
        n_spare = _MOST_EXCHANGES if len(wrong) < fewest else n_spare - 1
        fewest = min(fewest, len(wrong))
        is_free[wrong if n_spare >= 0 else wrong[-1]] ^= True
        free = np.flatnonzero(is_free)
        # The floor keeps the matrix definite, without which the exchanges might never end.
        system = matrix[np.ix_(free, free)], np.maximum(penalty[free], 1e-10), right[free, None]
        solution[:] = 0
        solution[free] = _solve_semidefinite(*system, n_threads)[:, 0]
        raise_if_cancelled()


def _dense_spans(samples: Samples) -> Iterator[tuple[Array, Array, Array]]:
    """Cells, codes and weights. Sparse rows are made dense a few at a time."""
    X, codes, weights = samples.X, samples.codes, samples.targets.weights
    size = max(X.shape[1], 2**20 // X.shape[1]) if samples.is_sparse else len(codes)
    for first in range(0, len(codes), size):
        rows = slice(first, first + size)
        yield X.take(rows).to_array(), codes[rows], weights[rows]


def _class_moments(samples: Samples) -> moments.Moments:
    n_features = samples.X.shape[1]
    found = moments.Moments.zeros(samples.n_classes, n_features, n_features <= moments.MOST_NARROW)
    for cells, codes, weights in _dense_spans(samples):
        moments.add_rows(found, Dense(cells), codes, weights, samples.n_jobs, None)
    return found


def _scatter(samples: Samples, means: Array, factors: Array) -> Array:
    within = np.zeros((samples.X.shape[1],) * 2)
    for cells, codes, weights in _dense_spans(samples):
        rows = np.arange(len(codes))
        within += moments.scatter(cells, codes, means, factors, weights, rows, samples.n_jobs)
    return within


class LeastSquares:
    """A route's sums over the rows. `centre` is the columns' means, or zeros without intercept."""

    name = "cholesky"
    centre: Array

    def __init__(self, samples: Samples, fit_intercept: bool) -> None:
        self.samples, self.n_threads = samples, thread_count(samples.n_jobs)
        totals = samples.class_totals()
        self.total, self.shares = totals.sum(), totals / totals.sum()
        self.own = np.arange(samples.n_classes)[-samples.n_outputs :]  # each output's class
        self.mean_targets = (2 * self.shares[self.own] - 1) * fit_intercept

    def solve(self, alphas: Array, limits: Limits) -> RidgeFit:
        """An output for each of `alphas`, which run through the classes once or several times."""
        coef = _groups.new_result(self.samples.X, len(alphas))
        for alpha in sorted(set(alphas.tolist())):
            chosen = np.flatnonzero(alphas == alpha)
            coef[chosen] = self._solve(alpha, chosen % len(self.own))
        return RidgeFit(self._with_intercepts(coef), np.ones(len(alphas), np.int32))

    def _solve(self, alpha: float, outputs: Array) -> Array:
        """The coefficients, by a direct method."""
        raise NotImplementedError

    def _with_intercepts(self, coef: Array) -> Model:
        return Model(coef, np.resize(self.mean_targets, len(coef)) - blas.matmul(coef, self.centre))

    def _check_sums(self, sums: Array) -> None:
        if not np.isfinite(sums).all():
            self.samples.check_finite()
            raise ValueError("The values of X are too large to square; rescale them.")


class NormalEquations(LeastSquares):
    """From the classes' means and the covariance of the columns."""

    _cure_for_width = "use SGDClassifier"

    def __init__(self, samples: Samples, fit_intercept: bool) -> None:
        super().__init__(samples, fit_intercept)
        moments.check_covariance_size(1, samples.shape[1], self._cure_for_width)
        found = samples.reduce(_class_moments, combine=moments.Moments.merged)
        self._check_sums(found.variances + found.means)
        if found.spreads.ndim == 3:
            covariance = np.einsum("k,kij->ij", self.shares, found.spreads)
        else:
            factors = np.full(samples.n_classes, 1 / self.total)
            covariance = samples.reduce(_scatter, found.means, factors)
        # To that within the classes, add that between them.
        self.centre = blas.matmul(self.shares, found.means) * fit_intercept
        gaps = found.means - self.centre
        weighted = gaps * self.shares[:, None]
        blas.add_product(covariance, weighted.T, gaps, 1, self.n_threads)
        self._check_sums(variances := covariance.diagonal())
        # On standardised columns, the test of rank does not depend on units.
        self.scales = np.sqrt(np.where(variances > moments.SMALLEST_VARIANCE, variances, 1))
        covariance /= self.scales
        covariance /= self.scales[:, None]
        self.matrix = covariance
        self.right = ((2 * weighted[self.own] - weighted.sum(0)) / self.scales).T

    def _solve(self, alpha: float, outputs: Array) -> Array:
        with np.errstate(over="ignore"):
            penalty = np.minimum(alpha / self.scales**2, 1e300)
        return self._solve_scaled(penalty, self.right[:, outputs]) / self.scales

    def _solve_scaled(self, penalty: Array, right: Array) -> Array:
        return _solve_semidefinite(self.matrix, penalty, right, self.n_threads).T


class NonNegative(NormalEquations):
    _cure_for_width = "leave out positive=True"

    def _solve_scaled(self, penalty: Array, right: Array) -> Array:
        system = self.matrix, penalty
        return np.array([_solve_non_negative(*system, side, self.n_threads) for side in right.T])


class RowProducts(LeastSquares):
    """With more columns than rows, the coefficients are a blend of the rows."""

    def __init__(self, samples: Samples, fit_intercept: bool) -> None:
        super().__init__(samples, fit_intercept)
        weights, first = samples.row_weights(), samples.values[0].astype(np.float64)
        self.roots = np.sqrt(weights)[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            self.centre = (first + blend_rows(samples, first, weights[None])[0]) * fit_intercept
            self.gram = row_products(samples, self.centre) * self.roots * self.roots.T
        self._check_sums(self.gram.diagonal())
        targets = np.where(samples.codes[:, None] == self.own, 1.0, -1.0)
        self.right = (targets - self.mean_targets) * self.roots

    def _solve(self, alpha: float, outputs: Array) -> Array:
        found = _solve_semidefinite(self.gram, alpha, self.right[:, outputs], self.n_threads)
        return blend_rows(self.samples, self.centre, (found * self.roots).T)


def _column_sums(samples: Samples, centres: Array) -> Array:
    sums = np.zeros((3, len(centres)))
    ridge.add_column_sums(samples.X, samples.targets.weights, centres, sums)
    return sums


def _right_sides(samples: Samples, own: Array, mean_targets: Array) -> Array:
    sums = _groups.new_coefficients(samples.X.shape[1], own)
    ridge.add_targets(samples.X, samples.targets.weights, samples.codes, own, mean_targets, sums)
    return sums


def _multiply(samples: Samples, state: ridge.Iterates, zeros: Array | None) -> Array:
    """On one thread, the product can be added to the `zeros` that the last step left."""
    multiply = functools.partial(ridge.multiply, samples.X, samples.targets.weights, state)
    n_rows, row_ns = len(samples.codes), 5 + 2 * samples.X.row_cells
    if zeros is None:
        size = state.coef.size + ridge.SPARE_FEATURES * len(state.alpha)
        return reduce_rows(multiply, n_rows, row_ns, (size,), samples.n_jobs)
    map_rows(multiply, n_rows, row_ns, 1, least=2**16, scratch=zeros.view)
    return zeros


class ConjugateGradients(LeastSquares):
    """With a diagonal preconditioner, on sparse rows that are centred implicitly.

    They stop once no more than tol ** 2 of the objective can be left to gain, which the penalty
    proves from the residual; with next to no penalty, once the residual has fallen by tol ** 2.
    """

    name = "sparse_cg"

    def __init__(self, samples: Samples, fit_intercept: bool) -> None:
        super().__init__(samples, fit_intercept)
        self.recoding = Recoding.of_used(samples.reduce(lambda block: used_columns(block.X)))
        self.used = samples.changed(self.recoding.apply)
        n_rows, n_used = self.used.shape
        self.means = np.zeros(round_up(n_used, LANES))
        self._check_sums(sums := self.used.reduce(_column_sums, self.means))
        if fit_intercept:  # once more, about the means, so that an offset costs no digits
            self.means = sums[1] / self.total
            sums = self.used.reduce(_column_sums, self.means)
        self.centre = self.means[:n_used]
        self.squares = sums[2] + np.maximum(self.total - sums[0], 0) * self.means**2
        if n_used > n_rows:
            # Most directions then have only the penalty's curvature. Plain steps never enter them,
            # and scaling the rare columns would spread that one eigenvalue into many.
            common = len(self.squares) - n_rows // 10 - 1
            self.squares = np.maximum(self.squares, np.partition(self.squares, common)[common])

    def _solve_group(
        self, alphas: Array, members: Array, shares_rows: bool, limits: Limits
    ) -> ridge.Iterates:
        used, outputs = self.used, members % len(self.own)
        mean_targets = self.mean_targets[outputs]
        residual = used.reduce(_right_sides, self.own[outputs].astype(np.float64), mean_targets)
        coef, direction = (_groups.new_coefficients(used.shape[1], members) for _ in range(2))
        numbers = np.zeros((len(ridge.Iterates._fields) - 3, len(members)))
        state = ridge.Iterates(coef, residual, direction, *numbers)
        state.alpha[:] = alphas[members] * self.total
        product = aligned_empty(state.coef.size + ridge.SPARE_FEATURES * len(members), np.float64)
        product.fill(0)
        # The targets are -1 and 1, which gives the objective of zero coefficients.
        state.objective[:] = self.total * (1 - mean_targets**2)
        state.goal[:] = limits.tol**2 * state.alpha
        state.floor[:] = max(limits.tol**4, _ROUNDING) * state.objective
        sent = state._replace(coef=direction, residual=direction)  # all that a product reads
        n_steps = 0
        while ridge.advance(state, product, self.means, self.squares) and n_steps < limits.max_iter:
            product = used.reduce(_multiply, sent, None if shares_rows else product)
            limits.report(n_steps := n_steps + 1)
        return state

    def solve(self, alphas: Array, limits: Limits) -> RidgeFit:
        coef = _groups.new_result(self.used.X, len(alphas))
        groups = _groups.form_groups(len(alphas))
        n_iter, is_open = np.zeros((2, len(alphas)), np.int32)
        shares_rows = len(groups) == 1 or self.samples.in_blocks  # among threads, or else groups

        def run_group(index: int, _: int) -> None:
            members = groups[index]
            state = self._solve_group(alphas, members, shares_rows, limits)
            _groups.copy_out(state.coef, members, coef)
            n_iter[members], is_open[members] = state.n_steps, state.is_open

        run_tasks(
            run_group, len(groups), 1 if shares_rows else self.n_threads, long=not shares_rows
        )
        return RidgeFit(
            self.recoding.decode(self._with_intercepts(coef)), n_iter, not is_open.any()
        )


@RouteChoice
def choose_route(
    shape: tuple[int, int], is_sparse: bool, positive: bool, in_blocks: bool
) -> type[LeastSquares]:
    if positive:
        return NonNegative
    if is_sparse:
        return ConjugateGradients
    return NormalEquations if in_blocks or shape[1] <= shape[0] else RowProducts
