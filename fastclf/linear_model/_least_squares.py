"""Ridge regression on targets of -1 and 1, by three routes that a sweep along alpha can reuse.

Each minimises  weighted mean of (y - x coef - intercept) ** 2 + alpha |coef| ** 2  for every class
(Hoerl and Kennard, Technometrics 12, 1970; the dual form is in Saunders et al., ICML 1998).
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from fastclf._compute import Array, blas
from fastclf._compute.routes import RouteChoice
from fastclf._compute.simd import aligned_empty
from fastclf._compute.threads import (
    map_rows,
    raise_if_cancelled,
    reduce_rows,
    run_tasks,
    thread_count,
)
from fastclf._data import Csr, Dense, Rows
from fastclf._estimator.progress import Report
from fastclf._gaussian import moments
from fastclf._linear.samples import SampleBlocks, Samples
from fastclf.linear_model import _groups
from fastclf.linear_model._kernels import ridge

_EPSILON = np.finfo(np.float64).eps
_LEAST_PIVOT = 1e-12  # relative to the diagonal; a smaller one is mostly rounding
_ROUNDING = 1e-26  # of the first objective: a squared residual that no step can lower
_BLOCK_COLUMNS = 960
_MOST_EXCHANGES = 3  # that gain nothing, before variables change sides one at a time


class Options(NamedTuple):
    fit_intercept: bool
    positive: bool
    tol: float
    max_iter: int | None


class Solution(NamedTuple):
    coef: Array
    n_iter: Array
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
        fewest, n_spare = (
            min(fewest, len(wrong)),
            _MOST_EXCHANGES if len(wrong) < fewest else n_spare - 1,
        )
        is_free[wrong if n_spare >= 0 else wrong[-1]] ^= True
        free = np.flatnonzero(is_free)
        # The floor keeps the matrix definite, without which the exchanges might never end.
        system = matrix[np.ix_(free, free)], np.maximum(penalty[free], 1e-10), right[free, None]
        solution[:] = 0
        solution[free] = _solve_semidefinite(*system, n_threads)[:, 0]
        raise_if_cancelled()


def _dense_spans(X: Rows, codes: Array, weights: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Sparse rows are made dense a few at a time."""
    size = max(X.shape[1], 2**20 // X.shape[1]) if isinstance(X, Csr) else len(codes)
    for first in range(0, len(codes), size):
        rows = slice(first, first + size)
        yield X.take(rows).to_array(), codes[rows], weights[rows]


def _measure(n_classes: int, n_jobs: int, X: Rows, codes: Array, weights: Array) -> moments.Moments:
    found = moments.Moments.zeros(n_classes, X.shape[1], X.shape[1] <= moments.MOST_NARROW)
    for cells, own, shares in _dense_spans(X, codes, weights):
        moments.add_rows(found, Dense(cells), own, shares, n_jobs, None)
    return found


def _scatter(
    means: Array, factors: Array, n_jobs: int, X: Rows, codes: Array, weights: Array
) -> Array:
    within = np.zeros((X.shape[1],) * 2)
    for cells, own, shares in _dense_spans(X, codes, weights):
        within += moments.scatter(cells, own, means, factors, shares, np.arange(len(own)), n_jobs)
    return within


def _column_sums(centres: Array, X: Rows, codes: Array, weights: Array) -> Array:
    sums = np.zeros((3, len(centres)))
    ridge.add_column_sums(X, weights, centres, sums)
    return sums


def _right_sides(
    members: Array, own: Array, mean_targets: Array, X: Rows, codes: Array, weights: Array
) -> Array:
    sums = _groups.new_coefficients(X.shape[1], members)
    ridge.add_targets(X, weights, codes, own, mean_targets, sums)
    return sums


def _multiply(
    state: ridge.Iterates, n_jobs: int, zeros: Array | None, X: Rows, codes: Array, weights: Array
) -> Array:
    """On one thread, the product can be added to the `zeros` that the last step left."""
    multiply, row_ns = functools.partial(ridge.multiply, X, weights, state), 5 + 2 * X.row_cells
    if zeros is None:
        size = state.coef.size + ridge.SPARE_FEATURES * len(state.alpha)
        return reduce_rows(multiply, X.shape[0], row_ns, (size,), n_jobs)
    map_rows(multiply, X.shape[0], row_ns, 1, least=2**16, scratch=zeros.view)
    return zeros


class LeastSquares:
    """A route's sums over the rows. `centre` is the columns' means, or zeros without intercept."""

    name = "cholesky"
    centre: Array

    def __init__(self, samples: Samples | SampleBlocks, options: Options) -> None:
        self.samples, self.options, self.n_threads = samples, options, thread_count(samples.n_jobs)
        self.block_jobs = self.n_threads if isinstance(samples, Samples) else 1
        totals = samples.class_totals()
        self.total, self.shares = totals.sum(), totals / totals.sum()
        self.own = np.arange(samples.n_classes)[-samples.n_outputs :]  # each model's class
        self.mean_targets = (2 * self.shares[self.own] - 1) * options.fit_intercept

    def solve(self, alphas: Array, report: Report) -> Solution:
        """A model for each of `alphas`, which run through the classes once or several times."""
        raise NotImplementedError

    def _new_result(self, n_models: int) -> Array:
        return np.zeros(
            (n_models, self.samples.shape[1]), order="F" if self.samples.is_sparse else "C"
        )

    def _check_sums(self, sums: Array) -> None:
        if not np.isfinite(sums).all():
            if isinstance(self.samples, Samples):
                self.samples.check_finite()
            raise ValueError("The values of X are too large to square; rescale them.")

    def _by_alpha(self, alphas: Array) -> Iterator[tuple[float, Array, Array]]:
        """Each distinct alpha, its models, and their outputs."""
        for alpha in sorted(set(alphas.tolist())):
            models = np.flatnonzero(alphas == alpha)
            yield alpha, models, models % len(self.own)


class Primal(LeastSquares):
    """The normal equations, from the classes' means and the covariance of the columns."""

    def __init__(self, samples: Samples | SampleBlocks, options: Options) -> None:
        super().__init__(samples, options)
        cure = "leave out positive=True" if options.positive else "use SGDClassifier"
        moments.check_covariance_size(1, samples.shape[1], cure)
        means, covariance = self._class_moments()
        self.centre = blas.matmul(self.shares, means) * options.fit_intercept
        gaps = means - self.centre
        weighted = gaps * self.shares[:, None]
        blas.add_product(covariance, weighted.T, gaps, 1, self.n_threads)
        self._check_sums(covariance.diagonal())
        # On standardised columns, the test of rank does not depend on units.
        variances = covariance.diagonal()
        self.scales = np.sqrt(np.where(variances > moments.SMALLEST_VARIANCE, variances, 1))
        covariance /= self.scales
        covariance /= self.scales[:, None]
        self.matrix, self.right = (
            covariance,
            ((2 * weighted[self.own] - weighted.sum(0)) / self.scales).T,
        )

    def _class_moments(self) -> tuple[Array, Array]:
        """The classes' means, and the covariance within the classes."""
        samples, n_jobs = self.samples, self.block_jobs
        measure = functools.partial(_measure, samples.n_classes, n_jobs)
        found = samples.reduce(measure, moments.Moments.merged)
        self._check_sums(found.variances + found.means)
        if found.spreads.ndim == 3:
            return found.means, np.einsum("k,kij->ij", self.shares, found.spreads)
        factors = np.full(samples.n_classes, 1 / self.total)
        return found.means, samples.reduce(
            functools.partial(_scatter, found.means, factors, n_jobs)
        )

    def solve(self, alphas: Array, report: Report) -> Solution:
        coef = self._new_result(len(alphas))
        for alpha, models, outputs in self._by_alpha(alphas):
            with np.errstate(over="ignore"):
                system = self.matrix, np.minimum(alpha / self.scales**2, 1e300)
            if self.options.positive:
                rights = self.right.T[outputs]
                found = np.array([_solve_non_negative(*system, r, self.n_threads) for r in rights])
            else:
                found = _solve_semidefinite(*system, self.right[:, outputs], self.n_threads).T
            coef[models] = found / self.scales
        return Solution(coef, np.ones(len(alphas), np.int32))


class Dual(LeastSquares):
    """With more columns than rows, the coefficients are a blend of the rows."""

    def __init__(self, samples: Samples, options: Options) -> None:
        super().__init__(samples, options)
        self.X, weights = samples.X.to_array(), samples.row_weights()
        self.roots = np.sqrt(weights)[:, None]
        self.gram = np.zeros((len(weights),) * 2)
        with np.errstate(over="ignore", invalid="ignore"):
            self.centre = np.einsum("i,ij->j", weights, self.X) * options.fit_intercept
            for _, block in self._centred_blocks():
                blas.add_product(self.gram, block, block.T, 1, self.n_threads, lower=True)
        self._check_sums(self.gram.diagonal())
        targets = np.where(samples.codes[:, None] == self.own, 1.0, -1.0)
        self.right = (targets - self.mean_targets) * self.roots

    def _centred_blocks(self) -> Iterator[tuple[slice, Array]]:
        for first in range(0, self.X.shape[1], _BLOCK_COLUMNS):
            columns = slice(first, first + _BLOCK_COLUMNS)
            block = self.X[:, columns] - self.centre[columns]
            block *= self.roots
            yield columns, block

    def solve(self, alphas: Array, report: Report) -> Solution:
        blends, coef = (
            np.empty((len(alphas), len(self.X))),
            np.zeros((len(alphas), self.X.shape[1])),
        )
        for alpha, models, outputs in self._by_alpha(alphas):
            found = _solve_semidefinite(self.gram, alpha, self.right[:, outputs], self.n_threads)
            blends[models] = found.T
        for columns, block in self._centred_blocks():
            blas.add_product(coef[:, columns], blends, block, 1, self.n_threads)
        return Solution(coef, np.ones(len(alphas), np.int32))


class Conjugate(LeastSquares):
    """Conjugate gradients with a diagonal preconditioner, on sparse rows centred implicitly.

    They stop once no more than tol ** 2 of the objective can be left to gain, which the penalty
    proves from the residual; with next to no penalty, once the residual has fallen by tol ** 2.
    """

    name = "sparse_cg"

    def __init__(self, samples: Samples | SampleBlocks, options: Options) -> None:
        super().__init__(samples, options)
        self.used, self.columns = samples, cast("Array | slice", slice(None))
        if isinstance(samples, Samples):
            X, self.columns = _groups.used_columns(samples.X)
            self.used = samples._replace(X=X)
        n_rows, n_used = self.used.shape
        self.tol, self.max_iter = (
            options.tol,
            options.max_iter or 10 * min(n_rows, n_used) + 100,
        )
        self.means = _groups.new_coefficients(n_used, np.zeros(1))
        sums = self.used.reduce(functools.partial(_column_sums, self.means))
        self._check_sums(sums)
        if options.fit_intercept:  # once more, about the means, so that an offset costs no digits
            self.means = sums[1] / self.total
            sums = self.used.reduce(functools.partial(_column_sums, self.means))
        self.squares = sums[2] + np.maximum(self.total - sums[0], 0) * self.means**2
        if n_used > n_rows:
            # Most directions then have only the penalty's curvature. Plain steps never enter them,
            # and scaling the rare columns would spread that one eigenvalue into many.
            common = len(self.squares) - n_rows // 10 - 1
            self.squares = np.maximum(self.squares, np.partition(self.squares, common)[common])
        self.centre = np.zeros(samples.shape[1])
        self.centre[self.columns] = self.means[:n_used]

    def _solve_group(
        self, alphas: Array, members: Array, shares_rows: bool, report: Report
    ) -> ridge.Iterates:
        used, outputs = self.used, members % len(self.own)
        targets = self.own[outputs].astype(np.float64), self.mean_targets[outputs]
        residual = used.reduce(functools.partial(_right_sides, members, *targets))
        coef, direction = (_groups.new_coefficients(used.shape[1], members) for _ in range(2))
        numbers = np.zeros((len(ridge.Iterates._fields) - 3, len(members)))
        state = ridge.Iterates(coef, residual, direction, *numbers)
        state.alpha[:] = alphas[members] * self.total
        product = aligned_empty(state.coef.size + ridge.SPARE_FEATURES * len(members), np.float64)
        product.fill(0)
        # The targets are -1 and 1, which gives the objective of zero coefficients.
        state.objective[:] = self.total * (1 - self.mean_targets[outputs] ** 2)
        state.goal[:] = self.tol**2 * state.alpha
        state.floor[:] = max(self.tol**4, _ROUNDING) * state.objective
        goes_on = ridge.advance(state, product, self.means, self.squares)
        sent = state._replace(coef=direction, residual=direction)  # all that a product reads
        for n_steps in range(self.max_iter):
            if not goes_on:
                break
            zeros = None if shares_rows else product
            product = used.reduce(functools.partial(_multiply, sent, self.block_jobs, zeros))
            goes_on = ridge.advance(state, product, self.means, self.squares)
            report(n_steps + 1)
        return state

    def solve(self, alphas: Array, report: Report) -> Solution:
        coef, n_iter = (
            self._new_result(len(alphas)),
            np.empty(len(alphas), np.int32),
        )
        groups, is_open = _groups.form_groups(len(alphas)), np.zeros(len(alphas))

        shares_rows = len(groups) == 1 or isinstance(self.samples, SampleBlocks)

        def run_group(index: int, _: int) -> None:
            members = groups[index]
            state = self._solve_group(alphas, members, shares_rows, report)
            _groups.copy_out(state.coef, members, coef, self.columns)
            n_iter[members] = state.n_steps
            is_open[members] = state.is_open

        run_tasks(run_group, len(groups), self.block_jobs, long=not shares_rows)
        return Solution(coef, n_iter, not is_open.any())


@RouteChoice
def choose_route(
    shape: tuple[int, int], is_sparse: bool, positive: bool, in_blocks: bool = False
) -> type[LeastSquares]:
    if positive or (not is_sparse and (in_blocks or shape[1] <= shape[0])):
        return Primal
    return Conjugate if is_sparse else Dual
