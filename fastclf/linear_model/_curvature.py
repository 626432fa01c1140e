"""Approximations of the Hessian that precondition L-BFGS.

A fit starts with the diagonal. It moves to a dearer approximation, or renews the one it has, only
after the passes since the last have cost about as much, so an easy problem never pays for one.
"""

import numpy as np
from scipy.linalg import blas

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty
from fastclf._compute.threads import chunk_size, run_chunks
from fastclf.linear_model._kernels import algebra, sample
from fastclf.linear_model._kernels.moments import INVERSE, MEAN, RIDGE, SQUARE
from fastclf.linear_model._kernels.products import round_up
from fastclf.linear_model._newton import damped_cholesky
from fastclf.linear_model._passes import PRODUCT_NS, count_pairs
from fastclf.linear_model._problem import NO_CHANCES, Rows

_MOST_COUPLED = 2500  # parameters in one factorisation, which Ctrl-C must wait for
_SUBSPACE_COUPLED = 640
_SUBSPACE_RANK = 128
_DRAWS_PER_COLUMN = 16
_SCAN_NS = 0.3  # for one pair of classes to look at one row
_PATIENCE = 0.6  # the share of an approximation's cost that steps must have cost first
_NEAR_STEPS = 10  # credited at a start near the optimum, where a Hessian stays useful for long
_MOST_SUBSPACE_COLUMNS = 20_000
# Damping in proportion to the gradient's length keeps steps out of the flat directions that
# outliers and rare classes end abruptly (Doikov, "Minimizing quasi-self-concordant functions by
# gradient regularization of Newton method", 2023).
_DAMPING = 0.05
# Rows near a border vary more along the minor directions than the mean row does.
_REMAINDER_FACTOR = 3.0


def chances_for(rows: Rows) -> Array:
    """Room for a pass to leave each row's probabilities, or none if they would go unused."""
    if not isinstance(rows.X, np.ndarray):
        return NO_CHANCES
    chances = aligned_empty((rows.n_outputs, round_up(len(rows.codes), 32)), np.float32)
    chances[:, -32:] = 0
    return chances


def _without_common_part(vector: Array) -> Array:
    """Adding one vector to every class changes no probability, so steps leave that out."""
    if len(vector) > 1:
        vector -= vector.sum(0) / len(vector)
    return vector


def _sampling_cost(rows: Rows, width: int) -> float:
    n_rows, size = len(rows.codes), rows.n_outputs * width
    products = min(n_rows, _DRAWS_PER_COLUMN * width) * (width + 8) ** 2
    sampling = count_pairs(rows.n_classes) * (n_rows * _SCAN_NS + products * PRODUCT_NS)
    return sampling + size**3 / 6 * PRODUCT_NS + 2 * size**2


class SampledHessian:
    """The Hessian for the columns of a dense matrix, estimated afresh by `estimate`."""

    def __init__(self, rows: Rows, scaling: Array, chances: Array, budget: float) -> None:
        (n_rows, n_features), self._rows = rows.X.shape, rows
        table = aligned_empty((3, chances.shape[1]), np.float32)
        table[:, n_rows:] = 0
        lengths = table[sample.LENGTH, :n_rows]
        run_chunks(
            lambda start, stop, _: sample.measure_rows(rows.X, scaling, start, stop, lengths),
            n_rows,
            chunk_size(n_rows, 1 + 0.2 * n_features),
            rows.n_threads,
        )
        table[sample.MASS, :n_rows] = lengths * (rows.weights * n_rows if len(rows.weights) else 1)
        np.random.default_rng(0).random(dtype=np.float32, out=table[sample.DRAW])
        self._inputs, self._budget = (rows.X, scaling, chances, table), float(budget)
        self._pairs = np.ascontiguousarray(np.transpose(np.tril_indices(rows.n_classes, -1)))

    def estimate(self, damping: float) -> Array:
        """The lower half, penalty included, at the point of the last pass."""
        rows, (_, scaling, chances, _) = self._rows, self._inputs
        width, n_pairs = scaling.shape[1], len(self._pairs)
        stride, most_drawn = round_up(width, sample.TILE), sample.BATCH + sample.SPARE_ROWS
        blocks = np.zeros((n_pairs, stride, stride))

        def add(start: int, stop: int, _: int) -> None:
            traces = np.empty(chances.shape[1], np.float32)
            scratch = traces, np.empty(most_drawn, np.int64), np.empty((most_drawn, stride))
            sample.add_pairs(*self._inputs, self._pairs[start:stop], self._budget, scratch, blocks)

        pair_ns = chances.shape[1] * _SCAN_NS + self._budget * stride**2 / 2 * PRODUCT_NS
        run_chunks(add, n_pairs, chunk_size(n_pairs, pair_ns / 2), rows.n_threads)
        hessian = np.empty((rows.n_outputs * width,) * 2)
        algebra.assemble(blocks.ravel(), stride, rows.n_outputs, scaling, hessian)
        hessian.ravel()[:: len(hessian) + 1] += damping * np.tile(scaling[SQUARE], rows.n_outputs)
        return hessian


def _factor(hessian: Array) -> Array:
    return damped_cholesky(hessian, 1e-9)


def _solve_factored(factor: Array, vector: Array) -> Array:
    halfway = blas.dtrsv(factor, vector.ravel(), trans=1)
    return blas.dtrsv(factor, halfway, overwrite_x=True).reshape(vector.shape)


def _class_curvatures(rows: Rows, chances: Array) -> Array:
    """Each output's mean second derivative of the loss, as a column."""
    step = max(len(rows.codes) // 4096, 1)
    some = chances[:, : len(rows.codes) : step]
    each = some if len(some) == 1 else some * (1 - some)
    weights = rows.weights[::step] if len(rows.weights) else None
    means = np.average(each, 1, weights).astype(np.float64)
    return (means + 0.1 * means.mean() + 1e-15)[:, None]


def _reciprocal(diagonal: Array) -> Array:
    return np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 1e-30)


class _Whole:
    """Every parameter coupled with every other."""

    def __init__(self, rows: Rows, scaling: Array, chances: Array, pass_ns: float) -> None:
        width = scaling.shape[1]
        affordable = pass_ns / 2 / (count_pairs(rows.n_classes) * (width + 8) ** 2 * PRODUCT_NS)
        budget = max(_DRAWS_PER_COLUMN * width, affordable)
        self._sampled = SampledHessian(rows, scaling, chances, budget)

    def renew(self, damping: float) -> None:
        self._factor = _factor(self._sampled.estimate(damping))

    def solve(self, vector: Array) -> Array:
        return _solve_factored(self._factor, vector)


class _Subspace:
    """Parameters coupled along X's leading principal directions, and a diagonal for the rest.

    The directions come from a sample, by subspace iteration (Halko, Martinsson and Tropp, 2011).
    """

    def __init__(
        self, rows: Rows, scaling: Array, chances: Array, rank: int, n_coupled: int
    ) -> None:
        X, (mean, inverse) = rows.X, scaling[[MEAN, INVERSE], :-1]
        self._rows, self._chances, self._n_coupled = rows, chances, n_coupled
        generator = np.random.default_rng(0)
        chosen = generator.choice(len(X), min(len(X), 12 * rank), replace=False)
        Z = X[np.sort(chosen)]
        Z -= mean.astype(X.dtype)
        Z *= inverse.astype(X.dtype)
        Z = Z.astype(np.float32, copy=False)
        basis = Z.T @ (Z @ Z[generator.permutation(len(Z))[:rank]].T)
        basis = np.linalg.qr(basis.astype(np.float64))[0]
        scores = Z @ basis.astype(np.float32)
        variances, axes = np.linalg.eigh((scores.T @ scores).astype(np.float64) / len(Z))
        basis = axes[:, ::-1].T @ basis.T
        self._basis, self._columns = basis.astype(np.float32), basis.T.astype(np.float32, "C")
        squares, self._ridge = scaling[SQUARE, :-1], scaling[RIDGE, :-1]
        self._variances = np.maximum(variances[::-1], 1e-7 * max(variances[-1], squares.max()))
        explained = self._variances @ basis**2
        self._remainders = np.maximum(squares - explained, 0.01 * squares) * _REMAINDER_FACTOR
        self._basis_ridge = (basis * self._ridge) @ basis.T
        if n_coupled:
            self._sampled = self._project(scaling, n_coupled)

    def _project(self, scaling: Array, rank: int) -> SampledHessian:
        X = self._rows.X
        directions = self._basis[:rank] * scaling[INVERSE, :-1]
        projected, right = np.empty((len(X), rank), X.dtype), directions.T.astype(X.dtype)
        run_chunks(
            lambda start, stop, _: np.matmul(X[start:stop], right, out=projected[start:stop]),
            len(X),
            chunk_size(len(X), right.size * PRODUCT_NS / 4),
            self._rows.n_threads,
        )
        own = np.zeros((len(scaling), rank + 1))
        own[MEAN, :-1], own[INVERSE] = directions @ scaling[MEAN, :-1], 1
        own[SQUARE] = np.append(self._variances[:rank], scaling[SQUARE, -1])
        rows = self._rows._replace(X=projected)
        return SampledHessian(rows, own, self._chances, _DRAWS_PER_COLUMN * (rank + 1))

    def renew(self, damping: float) -> None:
        curvatures, rank = _class_curvatures(self._rows, self._chances), self._n_coupled
        self._inside = _reciprocal(
            curvatures * self._variances + self._basis_ridge.diagonal()
        ).astype(np.float32)
        self._outside = _reciprocal(curvatures * self._remainders + self._ridge).astype(np.float32)
        self._intercepts = 1 / curvatures[:, 0]
        if rank:
            hessian = self._sampled.estimate(damping)
            for first in range(0, len(hessian), rank + 1):
                block = slice(first, first + rank)
                hessian[block, block] += self._basis_ridge[:rank, :rank]
            self._factor = _factor(hessian)

    def solve(self, vector: Array) -> Array:
        rank, solution = self._n_coupled, np.empty_like(vector)
        coef = vector[:, :-1].astype(np.float32)
        along = coef @ self._columns
        outside = (coef - along @ self._basis) * self._outside
        inside, solution[:, -1] = along * self._inside, vector[:, -1] * self._intercepts
        if rank:
            coupled = _solve_factored(self._factor, np.hstack([along[:, :rank], vector[:, -1:]]))
            inside[:, :rank], solution[:, -1] = coupled[:, :-1], coupled[:, -1]
        solution[:, :-1] = outside + (inside - outside @ self._columns) @ self._basis
        return solution


class Curvature:
    """The present approximation, and the choice of when to pay for another.

    Without `chances` it stays the diagonal.
    """

    def __init__(
        self, rows: Rows, scaling: Array, chances: Array, pass_ns: float, is_near: bool
    ) -> None:
        self._inputs, self._pass_ns = (rows, scaling, chances), pass_ns
        (n_rows, n_features), size = rows.X.shape, rows.n_outputs * scaling.shape[1]
        self._step_ns = pass_ns + 40_000 + 20 * size
        self._diagonal = _reciprocal(scaling[SQUARE] / (2 * rows.n_classes) + scaling[RIDGE])
        self.model: _Whole | _Subspace | None = None
        self._spent, self._renewal_due = is_near * _NEAR_STEPS * self._step_ns, np.inf
        self._whole_ns = self._subspace_ns = self._renewal_ns = np.inf
        if chances.size and size <= _MOST_COUPLED:
            self._whole_ns = _sampling_cost(rows, n_features + 1)
        if chances.size and n_features <= _MOST_SUBSPACE_COLUMNS:
            self._rank = min(_SUBSPACE_RANK, n_features, n_rows)
            coupled = min(_SUBSPACE_COUPLED // rows.n_outputs - 1, self._rank)
            self._n_coupled = coupled if coupled >= 8 else 0
            self._coupling_ns = _sampling_cost(rows, coupled + 1) if self._n_coupled else 0.0
            products = n_features * (n_rows * self._n_coupled / 2 + 30 * self._rank**2)
            if (cost := products * PRODUCT_NS + self._coupling_ns) < self._whole_ns / 3:
                self._subspace_ns = cost

    @property
    def is_whole(self) -> bool:
        return isinstance(self.model, _Whole)

    def update(self, gradient: Array, is_slow: bool) -> bool:
        """Account for one more step; return whether L-BFGS had better forget its history."""
        self._spent += self._step_ns
        earlier = self.model
        if not is_slow:
            return False
        if not self.is_whole and self._spent >= self._whole_ns * _PATIENCE:
            self.model, self._renewal_ns = _Whole(*self._inputs, self._pass_ns), self._whole_ns
        elif earlier is None and self._spent >= self._subspace_ns * _PATIENCE:
            self.model = _Subspace(*self._inputs, self._rank, self._n_coupled)
            self._renewal_ns = max(self._coupling_ns, 12 * self._step_ns)
        if self.model is None or (self.model is earlier and self._spent < self._renewal_due):
            return False
        self.model.renew(_DAMPING * float(np.linalg.norm(gradient)))
        self._renewal_ns *= 1.2  # the Hessian settles
        self._renewal_due = self._spent + self._renewal_ns * _PATIENCE
        return self.is_whole or earlier is None

    def solve(self, vector: Array) -> Array:
        """A new array: the inverse of the approximation times `vector`."""
        if self.model is None:
            return vector * self._diagonal
        return _without_common_part(self.model.solve(_without_common_part(vector.copy())))
