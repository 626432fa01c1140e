"""Approximations of the Hessian that precondition L-BFGS.

A fit starts with the diagonal. It moves to a dearer approximation, or renews the one it has, only
after the passes since the last have cost about as much, so an easy problem never pays for one.
"""

import math
from dataclasses import replace

import numpy as np

from fastclf._compute import Array, blas
from fastclf._compute.blas import matmul
from fastclf._compute.simd import aligned_empty, round_up
from fastclf._compute.threads import map_rows, thread_count
from fastclf._data import Dense
from fastclf._data.rows import contiguous
from fastclf._linear._kernels import derivatives, products, sample
from fastclf._linear._kernels.moments import INVERSE, MEAN, RIDGE, SQUARE
from fastclf._linear._kernels.sparse import LEAST_RIDGE
from fastclf._linear.dense import PRODUCT_NS, DenseObjective, count_pairs
from fastclf._linear.samples import Samples
from fastclf._optimize.lbfgs import ScaledDiagonal

_MOST_COUPLED = 2500  # parameters in one factorisation, which Ctrl-C must wait for
_SUBSPACE_COUPLED = 640
_SUBSPACE_RANK = 96
_DRAWS_PER_COLUMN = 8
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
_REMAINDER_FACTOR = 2.5


def _without_common_part(vector: Array) -> Array:
    """Adding one vector to every class changes no probability, so steps leave that out."""
    if len(vector) > 1:
        vector -= vector.sum(0) / len(vector)
    return vector


def _sampling_cost(samples: Samples, width: int) -> float:
    n_rows, size = len(samples.codes), samples.n_outputs * width
    n_products = min(n_rows, _DRAWS_PER_COLUMN * width) * (width + 8) ** 2
    sampling = count_pairs(samples.n_classes) * (n_rows * _SCAN_NS + n_products * PRODUCT_NS)
    return sampling + size**3 / 6 * PRODUCT_NS + 2 * size**2


class SampledHessian:
    """The Hessian for the columns of a dense matrix, estimated afresh by `estimate`."""

    def __init__(self, samples: Samples, scaling: Array, curvatures: Array, budget: float) -> None:
        X, self._samples, self._budget = samples.values, samples, float(budget)
        n_rows, table = len(X), aligned_empty((3, samples.n_padded), np.float32)
        table[:, n_rows:] = 0
        lengths = table[sample.LENGTH, :n_rows]
        map_rows(
            lambda start, stop: sample.measure_rows(X, scaling, start, stop, lengths),
            n_rows,
            1 + 0.2 * X.shape[1],
            samples.n_jobs,
        )
        table[sample.MASS, :n_rows] = lengths * samples.row_weights() * n_rows
        np.random.default_rng(0).random(dtype=np.float32, out=table[sample.DRAW])
        self._inputs, self._scaling = (X, scaling, curvatures, table), scaling
        self._pairs = np.ascontiguousarray(np.transpose(np.tril_indices(samples.n_classes, -1)))

    def estimate(self, damping: float, dtype: type = np.float64) -> Array:
        """The lower half, penalty included, at the point of the last pass."""
        samples, scaling, pairs, budget = self._samples, self._scaling, self._pairs, self._budget
        n_outputs, width = samples.n_outputs, scaling.shape[1]
        stride, most_drawn = round_up(width, sample.TILE), sample.BATCH + sample.SPARE_ROWS
        blocks = np.zeros((len(pairs), stride, stride))
        map_rows(
            lambda start, stop, scratch: sample.add_pairs(
                *self._inputs, pairs[start:stop], budget, scratch, blocks
            ),
            len(pairs),
            (samples.n_padded * _SCAN_NS + budget * stride**2 / 2 * PRODUCT_NS) / 2,
            samples.n_jobs,
            scratch=lambda: sample.Scratch[Array](
                np.empty(samples.n_padded, np.float32),
                np.empty(most_drawn, np.int64),
                np.empty((most_drawn, stride)),
            ),
        )
        hessian: Array = np.empty((n_outputs * width,) * 2, dtype)
        derivatives.assemble(blocks.ravel(), stride, n_outputs, scaling, hessian)
        hessian.ravel()[:: len(hessian) + 1] += damping * np.tile(scaling[SQUARE], n_outputs)
        return hessian


def _damped_cholesky(matrix: Array, damping: float, n_threads: int) -> Array:
    """The factor of a matrix given by its lower half, damped until there is one."""
    diagonal = matrix.diagonal().copy()
    while True:
        np.fill_diagonal(matrix, np.where(diagonal > 0, diagonal * (1 + damping), 1.0))
        lower, n_good = blas.cholesky(matrix, n_threads)
        if n_good == len(matrix) or damping > 1:
            return lower
        damping *= 100


def _class_curvatures(samples: Samples, curvatures: Array) -> tuple[Array, Array]:
    """The eigenvalues, as a column, and the axes of the loss's mean Hessian in the scores."""
    step = max(len(samples.codes) // 2048, 1)
    some = curvatures[:, : len(samples.codes) : step].astype(np.float64)
    weights = samples.row_weights()[::step]
    weighted = some * (weights / weights.sum())
    mean = np.diag(weighted.sum(1)) - (matmul(weighted, some.T) if len(some) > 1 else 0)
    values, axes = blas.eigh(mean)
    values = values.clip(0)
    return (values + 0.1 * values.mean() + 1e-15)[:, None], axes.astype(np.float32)


def _times_transpose(left: Array, right: Array, n_threads: int = 1) -> Array:
    out = np.empty((len(left), len(right)), left.dtype)

    def fill(start: int, stop: int) -> None:
        products.times_transpose(contiguous(left[start:stop]), right, out[start:stop])

    map_rows(fill, len(left), right.size * PRODUCT_NS, n_threads, least=32, most=32)
    return out


def _reciprocal(diagonal: Array) -> Array:
    return np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 1e-30)


class _Whole:
    """Every parameter coupled with every other."""

    def __init__(self, objective: DenseObjective) -> None:
        samples, width = objective.samples, objective.shape[1]
        row_ns = count_pairs(samples.n_classes) * (width + 8) ** 2 * PRODUCT_NS
        budget = max(_DRAWS_PER_COLUMN * width, len(objective.X) * objective.row_ns / 2 / row_ns)
        self._sampled = SampledHessian(
            samples, objective.scaling, objective.keep_curvatures(), budget
        )
        self._n_threads = thread_count(samples.n_jobs)

    def renew(self, damping: float) -> None:
        self._factor = np.empty(0)  # its room serves the next
        self._factor = _damped_cholesky(self._sampled.estimate(damping), 1e-9, self._n_threads)

    def solve(self, vector: Array) -> Array:
        return blas.cho_solve(self._factor, vector)


class _Subspace:
    """Parameters coupled along X's leading principal directions, and classes along the rest.

    The directions come from a sample, by subspace iteration (Halko, Martinsson and Tropp, 2011).
    """

    def __init__(self, objective: DenseObjective, rank: int, n_coupled: int) -> None:
        X, scaling = objective.X, objective.scaling
        self._objective, self._n_coupled = objective, n_coupled
        self._n_threads = n_threads = thread_count(objective.samples.n_jobs)
        generator = np.random.default_rng(0)
        Z = X[np.sort(generator.choice(len(X), min(len(X), 12 * rank), replace=False))]
        Z -= scaling[MEAN, :-1].astype(X.dtype)
        Z *= scaling[INVERSE, :-1].astype(X.dtype)
        Z = Z.astype(np.float32, copy=False)
        scores = matmul(Z, Z[generator.permutation(len(Z))[:rank]].T, n_threads)
        basis = blas.qr(matmul(Z.T, scores, n_threads), n_threads)[0].astype(np.float32)
        scores = matmul(Z, basis, n_threads)
        variances, axes = blas.eigh(blas.gram(scores.T, n_threads) / len(Z), n_threads)
        self._columns = matmul(basis, axes[:, ::-1].astype(np.float32), n_threads)
        self._basis = np.ascontiguousarray(self._columns.T)
        squares = scaling[SQUARE, :-1]
        self._variances = np.maximum(variances[::-1], 1e-7 * max(variances[-1], squares.max()))
        explained = matmul(self._variances, self._basis**2)
        self._remainders = np.maximum(squares - explained, 0.01 * squares) * _REMAINDER_FACTOR
        if n_coupled:
            self._sampled = self._project(n_coupled)

    def _project(self, rank: int) -> SampledHessian:
        objective, X, scaling = self._objective, self._objective.X, self._objective.scaling
        directions = self._basis[:rank] * scaling[INVERSE, :-1]
        projected = _times_transpose(X, directions.astype(X.dtype), self._n_threads)
        own = np.zeros((len(scaling), rank + 1))
        own[MEAN, :-1], own[INVERSE] = matmul(directions, scaling[MEAN, :-1]), 1
        own[SQUARE] = np.append(self._variances[:rank], scaling[SQUARE, -1])
        samples = replace(objective.samples, X=Dense(projected))
        budget = _DRAWS_PER_COLUMN * (rank + 1)
        return SampledHessian(samples, own, objective.keep_curvatures(), budget)

    def renew(self, damping: float) -> None:
        objective, rank = self._objective, self._n_coupled
        curvatures, self._axes = _class_curvatures(objective.samples, objective.keep_curvatures())
        ridge, ridged = objective.ridge[:-1], np.zeros((rank + 1, rank + 1), np.float32)
        inside = curvatures * self._variances + matmul(self._basis**2, ridge)
        self._inside = _reciprocal(inside).astype(np.float32)
        self._outside = _reciprocal(curvatures * self._remainders + ridge).astype(np.float32)
        self._intercepts = 1 / (curvatures[:, 0] + objective.ridge[-1])
        if rank:
            ridged[:-1, :-1] = matmul(self._basis[:rank] * ridge, self._columns[:, :rank])
            ridged[-1, -1] = min(objective.ridge[-1], 1e30)
            hessian = self._sampled.estimate(damping, np.float32)
            for first in range(0, len(hessian), rank + 1):
                hessian[first : first + rank + 1, first : first + rank + 1] += ridged
            self._factor = _damped_cholesky(hessian, 1e-5, self._n_threads)

    def solve(self, vector: Array) -> Array:
        rank, axes, basis, columns = self._n_coupled, self._axes, self._basis, self._columns
        turned = matmul(axes.T, vector.astype(np.float32))
        coef, intercept = turned[:, :-1], turned[:, -1]
        along = _times_transpose(coef, basis)
        outside = (coef - _times_transpose(along, columns)) * self._outside
        inside = along * self._inside
        if rank:
            leading = matmul(axes, np.column_stack([along[:, :rank], intercept]))
            coupled = matmul(axes.T, blas.cho_solve(self._factor, leading))
            inside[:, :rank], intercept[:] = coupled[:, :-1], coupled[:, -1]
        else:
            intercept *= self._intercepts
        inside -= _times_transpose(outside, basis)
        np.add(outside, _times_transpose(inside, columns), out=coef)
        return matmul(axes, turned).astype(np.float64)


class Curvature:
    """The present approximation, and the choice of when to pay for another."""

    def __init__(self, objective: DenseObjective, is_near: bool) -> None:
        self._objective, samples = objective, objective.samples
        (n_rows, n_features), size = objective.X.shape, math.prod(objective.shape)
        self._step_ns = samples.shape[0] * objective.row_ns + samples.overhead_ns + 20 * size
        self._model: _Whole | _Subspace | None = None
        # A model made under a stronger penalty understates gains, at most by their ratio.
        self.staleness, self._model_ridge = 1.0, 0.0
        self._spent, self._renewal_due = is_near * _NEAR_STEPS * self._step_ns, math.inf
        self._whole_ns = self._subspace_ns = self._renewal_ns = math.inf
        if size <= _MOST_COUPLED:
            self._whole_ns = _sampling_cost(samples, n_features + 1)
        if samples.n_outputs <= _MOST_SUBSPACE_CLASSES and n_features <= _MOST_SUBSPACE_COLUMNS:
            self._rank = min(_SUBSPACE_RANK, n_features, n_rows)
            coupled = min(_SUBSPACE_COUPLED // samples.n_outputs - 1, self._rank)
            self._n_coupled = coupled if coupled >= 8 else 0
            self._coupling_ns = _sampling_cost(samples, coupled + 1) if self._n_coupled else 0.0
            n_products = n_features * (n_rows * self._n_coupled / 2 + 30 * self._rank**2)
            if (cost := n_products * PRODUCT_NS + self._coupling_ns) < self._whole_ns / 3:
                self._subspace_ns = cost
        if min(self._whole_ns, self._subspace_ns) < math.inf:
            objective.keep_curvatures()

    def begin(self) -> None:
        """Prepare for a fit, which may have another penalty than the last and keeps its model."""
        scaling, n_classes = self._objective.scaling, self._objective.samples.n_classes
        self._diagonal = ScaledDiagonal(
            _reciprocal(scaling[SQUARE] / (2 * n_classes) + scaling[RIDGE])
        )
        self._settling, self._scale, self._ridge = 1.0, 1.0, float(scaling[RIDGE].max())
        self._is_slow, self._foreseen = True, math.inf
        if self._model is not None and self._ridge:
            self.staleness = min(self._model_ridge / self._ridge, _MOST_STALENESS)

    def prepare(self, gradient: Array) -> bool:
        self._spent += self._step_ns
        earlier = self._model
        if not self._is_slow:
            return False
        if not isinstance(earlier, _Whole) and self._spent >= self._whole_ns * _PATIENCE:
            self._model, self._renewal_ns = _Whole(self._objective), self._whole_ns
        elif earlier is None and self._spent >= self._subspace_ns * _PATIENCE:
            self._model = _Subspace(self._objective, self._rank, self._n_coupled)
            self._renewal_ns = max(self._coupling_ns, 12 * self._step_ns)
        if self._model is None or (self._model is earlier and self._spent < self._renewal_due):
            return False
        self._model.renew(_DAMPING * math.sqrt(blas.dot(gradient, gradient)))
        self._model_ridge, self.staleness = self._ridge, 1.0
        self._settling *= 1.2  # the Hessian changes ever less
        self._renewal_due = self._spent + self._renewal_ns * self._settling * _PATIENCE
        if is_new := isinstance(self._model, _Whole) or earlier is None:
            self._scale = 1.0
        return is_new

    def solve(self, vector: Array) -> Array:
        if self._model is None:
            return self._diagonal.solve(vector)
        return _without_common_part(self._model.solve(_without_common_part(vector * self._scale)))

    def gap(self, gradient: Array) -> float:
        """The diagonal is blind to correlations, so with it alone the duality gap must be small."""
        if self._model is not None:
            return 0.0
        scaling = self._objective.scaling
        ridge = np.maximum(scaling[RIDGE], LEAST_RIDGE * scaling[SQUARE] / 4)
        return blas.dot(gradient, gradient * _reciprocal(ridge)) / 2

    def learn(self, step: Array, change: Array, foreseen: float) -> None:
        self._is_slow, self._foreseen = foreseen >= 0.1 * self._foreseen, foreseen
        if self._model is None:
            self._diagonal.learn(step, change, foreseen)
        elif isinstance(self._model, _Subspace) and (product := blas.dot(step, change)) > 0:
            # This serves as well as the diagonal's rule, and spares a dear solve.
            self._scale *= math.sqrt(min(max(foreseen / product, 0.5), 2))
