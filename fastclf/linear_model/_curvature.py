"""Approximations of the Hessian that precondition L-BFGS.

A fit starts with the diagonal. It moves to a dearer approximation, or renews the one it has, only
after the passes since the last have cost about as much, so an easy problem never pays for one.
"""

import numpy as np
from scipy import linalg

from fastclf._compute import Array, tile
from fastclf._compute.simd import aligned_empty, lanes, round_up
from fastclf._compute.threads import chunk_size, run_chunks
from fastclf.linear_model._kernels import algebra, matmul, sample
from fastclf.linear_model._kernels.moments import INVERSE, MEAN, RIDGE, SQUARE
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
_MOST_STALENESS = 30.0
_MOST_SUBSPACE_COLUMNS = 20_000
_MOST_SUBSPACE_CLASSES = 1000
# Damping in proportion to the gradient's length keeps steps out of the flat directions that
# outliers and rare classes end abruptly (Doikov, "Minimizing quasi-self-concordant functions by
# gradient regularization of Newton method", 2023).
_DAMPING = 0.02
# Rows near a border vary more along the minor directions than the mean row does.
_REMAINDER_FACTOR = 5.0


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

    def estimate(self, damping: float, dtype: type = np.float64) -> Array:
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
        hessian: Array = np.empty((rows.n_outputs * width,) * 2, dtype)
        algebra.assemble(blocks.ravel(), stride, rows.n_outputs, scaling, hessian)
        hessian.ravel()[:: len(hessian) + 1] += damping * np.tile(scaling[SQUARE], rows.n_outputs)
        return hessian


def _solve_factored(factor: Array, vector: Array) -> Array:
    solve = linalg.blas.strsv if factor.dtype == np.float32 else linalg.blas.dtrsv
    halfway = solve(factor, vector.ravel(), trans=1)
    return solve(factor, halfway, overwrite_x=True).reshape(vector.shape)


def product(left: Array, right: Array, n_threads: int) -> Array:
    """left @ right in the type of `left`, which is contiguous in either order."""
    (n_rows, depth), n_columns = left.shape, right.shape[1]
    stored, steps = (left, (depth, 1)) if left.flags.c_contiguous else (left.T, (1, n_rows))
    stride = round_up(n_columns, tile.TILE_VECTORS * lanes(left))
    padded, out = (
        aligned_empty((depth, stride), left.dtype),
        np.empty((n_rows, n_columns), left.dtype),
    )
    padded[:, :n_columns], padded[:, n_columns:] = right, 0
    run_chunks(
        lambda start, stop, _: matmul.multiply(stored, steps, padded, start, stop, out),
        n_rows,
        chunk_size(n_rows, right.size * PRODUCT_NS / 8, tile.TILE_ROWS),
        n_threads,
    )
    return out


def _class_curvatures(rows: Rows, chances: Array) -> tuple[Array, Array]:
    """The eigenvalues, as a column, and the axes of the loss's mean Hessian in the scores."""
    step = max(len(rows.codes) // 2048, 1)
    some = chances[:, : len(rows.codes) : step].astype(np.float64)
    weights = rows.weights[::step] if len(rows.weights) else np.ones(some.shape[1])
    weighted = some * (weights / weights.sum())
    mean = np.diag(weighted.sum(1)) - (weighted @ some.T if len(some) > 1 else 0)
    values, axes = np.linalg.eigh(mean)
    values = values.clip(0)
    return (values + 0.1 * values.mean() + 1e-15)[:, None], axes.astype(np.float32)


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
        self._factor = damped_cholesky(self._sampled.estimate(damping), 1e-9)

    def solve(self, vector: Array) -> Array:
        return _solve_factored(self._factor, vector)


class _Subspace:
    """Parameters coupled along X's leading principal directions, and classes along the rest.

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
        scores = product(Z, Z[generator.permutation(len(Z))[:rank]].T, rows.n_threads)
        basis = product(Z.T, scores, rows.n_threads)
        basis = linalg.qr(basis, mode="economic", check_finite=False)[0]
        scores = product(Z, basis, rows.n_threads)
        variances, axes = np.linalg.eigh((scores.T @ scores).astype(np.float64) / len(Z))
        self._columns = basis @ axes[:, ::-1].astype(np.float32)
        self._basis = basis = np.ascontiguousarray(self._columns.T)
        squares, self._ridge = scaling[SQUARE, :-1], scaling[RIDGE, :-1]
        self._variances = np.maximum(variances[::-1], 1e-7 * max(variances[-1], squares.max()))
        explained = self._variances @ basis**2
        self._remainders = np.maximum(squares - explained, 0.01 * squares) * _REMAINDER_FACTOR
        if n_coupled:
            self._sampled = self._project(scaling, n_coupled)

    def _project(self, scaling: Array, rank: int) -> SampledHessian:
        directions = self._basis[:rank] * scaling[INVERSE, :-1]
        projected = product(self._rows.X, directions.T, self._rows.n_threads)
        own = np.zeros((len(scaling), rank + 1))
        own[MEAN, :-1], own[INVERSE] = directions @ scaling[MEAN, :-1], 1
        own[SQUARE] = np.append(self._variances[:rank], scaling[SQUARE, -1])
        rows = self._rows._replace(X=projected)
        return SampledHessian(rows, own, self._chances, _DRAWS_PER_COLUMN * (rank + 1))

    def renew(self, damping: float) -> None:
        curvatures, self._axes = _class_curvatures(self._rows, self._chances)
        ridge = (self._basis * self._ridge.astype(np.float32)) @ self._columns
        inside = curvatures * self._variances + ridge.diagonal()
        self._inside = _reciprocal(inside).astype(np.float32)
        self._outside = _reciprocal(curvatures * self._remainders + self._ridge).astype(np.float32)
        self._intercepts = 1 / curvatures[:, 0]
        if rank := self._n_coupled:
            hessian = self._sampled.estimate(damping, np.float32)
            for first in range(0, len(hessian), rank + 1):
                block = slice(first, first + rank)
                hessian[block, block] += ridge[:rank, :rank]
            self._factor = damped_cholesky(hessian, 1e-5)

    def solve(self, vector: Array) -> Array:
        rank, axes = self._n_coupled, self._axes
        turned = axes.T @ vector.astype(np.float32)
        coef, intercept = turned[:, :-1], turned[:, -1]
        along = coef @ self._columns
        outside = (coef - along @ self._basis) * self._outside
        inside = along * self._inside
        if rank:
            leading = axes @ np.column_stack([along[:, :rank], intercept])
            coupled = axes.T @ _solve_factored(self._factor, leading)
            inside[:, :rank], intercept[:] = coupled[:, :-1], coupled[:, -1]
        else:
            intercept *= self._intercepts
        np.add(outside, (inside - outside @ self._columns) @ self._basis, out=coef)
        return (axes @ turned).astype(np.float64)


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
        self.model: _Whole | _Subspace | None = None
        # A model made under a stronger penalty understates gains, at most by their ratio.
        self.staleness, self._model_ridge = 1.0, 0.0
        self._spent, self._renewal_due = is_near * _NEAR_STEPS * self._step_ns, np.inf
        self._whole_ns = self._subspace_ns = self._renewal_ns = np.inf
        if chances.size and size <= _MOST_COUPLED:
            self._whole_ns = _sampling_cost(rows, n_features + 1)
        if 0 < len(chances) <= _MOST_SUBSPACE_CLASSES and n_features <= _MOST_SUBSPACE_COLUMNS:
            self._rank = min(_SUBSPACE_RANK, n_features, n_rows)
            coupled = min(_SUBSPACE_COUPLED // rows.n_outputs - 1, self._rank)
            self._n_coupled = coupled if coupled >= 8 else 0
            self._coupling_ns = _sampling_cost(rows, coupled + 1) if self._n_coupled else 0.0
            products = n_features * (n_rows * self._n_coupled / 2 + 30 * self._rank**2)
            if (cost := products * PRODUCT_NS + self._coupling_ns) < self._whole_ns / 3:
                self._subspace_ns = cost

    def begin(self) -> None:
        """Prepare for a fit, which may have another penalty than the last and keeps its model."""
        rows, scaling, _ = self._inputs
        self._diagonal = _reciprocal(scaling[SQUARE] / (2 * rows.n_classes) + scaling[RIDGE])
        self._settling, self._ridge = 1.0, float(scaling[RIDGE].max())
        if self.model is not None and self._ridge:
            self.staleness = min(self._model_ridge / self._ridge, _MOST_STALENESS)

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
        self._model_ridge, self.staleness = self._ridge, 1.0
        self._settling *= 1.2  # the Hessian changes ever less
        self._renewal_due = self._spent + self._renewal_ns * self._settling * _PATIENCE
        return self.is_whole or earlier is None

    def solve(self, vector: Array) -> Array:
        """A new array: the inverse of the approximation times `vector`."""
        if self.model is None:
            return vector * self._diagonal
        return _without_common_part(self.model.solve(_without_common_part(vector.copy())))
