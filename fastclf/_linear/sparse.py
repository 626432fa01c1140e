"""The objective over sparse rows, whose Hessian is known by its products and its diagonal.

The parameters are the coefficients themselves, laid out as `_kernels.sparse` says. Conjugate
gradients are preconditioned by the diagonal (Hsia, Chiang and Lin, "Preconditioned conjugate
gradient methods in truncated Newton frameworks for large-scale linear classification", 2018).
"""

import functools
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from fastclf._compute import Array
from fastclf._compute.blas import dot
from fastclf._compute.simd import round_up
from fastclf._compute.threads import map_rows, reduce_rows
from fastclf._data import Csr
from fastclf._linear._kernels import lasso, sparse
from fastclf._linear.losses import Loss
from fastclf._linear.objective import LinearObjective
from fastclf._linear.penalties import Penalty
from fastclf._linear.recoding import Recoding
from fastclf._linear.samples import NO_CURVATURES, Model, Samples
from fastclf._optimize.conjugate import ImplicitQuadratic

_STORED_CELL_NS = 2.0


def _sum_rows(
    samples: Samples, add: Callable[..., object], shape: tuple[int, ...], room: int = 0
) -> Array:
    row_ns = 8 + _STORED_CELL_NS * samples.X.row_cells * max(math.prod(shape[1:]) / 2, 1)
    scratch = functools.partial(np.zeros, room) if room else None
    return reduce_rows(
        add,
        len(samples.codes),
        row_ns,
        shape,
        samples.n_jobs,
        multiple=sparse.BLOCK,
        scratch=scratch,
    )


def _loss_sums(samples: Samples, loss: Loss, theta: Array, curvatures: Array) -> Array:
    """The gradient, and the loss at the start of a further row."""
    inputs = samples.X, samples.targets, loss, theta, samples.n_outputs, curvatures
    shape, room = (len(theta) + 1, *theta.shape[1:]), sparse.scratch_size(theta[0].size)
    return _sum_rows(samples, functools.partial(sparse.accumulate, *inputs), shape, room)


def _hessian_sums(
    samples: Samples, loss: Loss, theta: Array, curvatures: Array, vector: Array | None
) -> Array:
    """The loss's Hessian times `vector`, or its diagonal."""
    if not curvatures.size:  # a block of a collection keeps nothing between passes
        curvatures = np.empty((len(samples.codes), theta[0].size), np.float32)
        _loss_sums(samples, loss, theta, curvatures)
    rows = samples.X, samples.targets, curvatures
    if vector is None:
        return _sum_rows(samples, functools.partial(sparse.add_diagonal, *rows), theta.shape)
    add = functools.partial(sparse.add_product, *rows, vector)
    return _sum_rows(samples, add, theta.shape, theta[0].size)


def _transposed(X: Csr) -> Csr:
    """In float32, with the intercept's ones last."""
    n_rows = X.shape[0]
    indptr = np.cumsum(np.r_[0, np.bincount(X.indices, minlength=X.n_columns), n_rows])
    data, rows = np.ones(indptr[-1], np.float32), np.empty(indptr[-1], np.int32)
    rows[-n_rows:] = np.arange(n_rows)
    fill = functools.partial(lasso.transpose, X, indptr.copy(), data, rows)
    map_rows(fill, n_rows, 10 * X.row_cells, 1)
    return Csr(data, rows, indptr, n_rows)


class _Columns:
    """X transposed; made once, for whichever class asks first."""

    def __init__(self, X: Csr) -> None:
        self._X, self._lock = X, threading.Lock()
        self._transposed: Csr | None = None

    def get(self) -> Csr:
        with self._lock:
            self._transposed = self._transposed or _transposed(self._X)
            return self._transposed

    @functools.cached_property
    def sizes(self) -> Array:
        data, starts = self.get().data, self.get().indptr[:-1]
        return np.maximum(np.maximum.reduceat(data, starts), -np.minimum.reduceat(data, starts))


class SparseObjective(LinearObjective):
    def __init__(
        self, samples: Samples, loss: Loss, intercept_scale: float, recoding: Recoding | None = None
    ) -> None:
        super().__init__(samples, loss, intercept_scale, recoding)
        n_outputs, width = samples.n_outputs, samples.X.shape[1] + 1
        self.shape = (width,) if n_outputs == 1 else (width, round_up(n_outputs, sparse.GROUP))
        self._curvatures = NO_CURVATURES  # rows x outputs, at the point that was evaluated last
        self._columns = _Columns(cast(Csr, samples.X))

    def penalise(self, penalty: Penalty) -> bool:
        self.penalty = penalty
        self.ridge, self.lasso = weights = np.repeat(np.array([penalty]).T, self.shape[0], 1)
        if (units := self.recoding.units) is not None:
            with np.errstate(over="ignore"):
                weights[:, :-1] /= units
                weights[0, :-1] /= units
            weights.clip(max=1e300, out=weights)
        weights[:, -1] = self.intercept_penalty()
        return True

    def _sum(self, task: Callable[..., Array], theta: Array, *given: Array | None) -> Array:
        sums = self.samples.reduce(task, self.loss, theta, self._curvatures, *given)
        sums[len(theta) - 1] *= self.intercept_scale > 0
        return sums

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        sums = self._sum(_loss_sums, theta)
        sparse.add_ridge(theta, self.ridge, sums[:-1])
        matrix = theta.reshape(len(theta), -1)
        value = sums.flat[theta.size] + np.einsum("j,jk,jk", self.ridge, matrix, matrix) / 2
        if self.penalty.l1:
            value += np.einsum("j,jk->", self.lasso, abs(matrix))
        return float(value), sums[:-1]

    def expand(self, theta: Array) -> ImplicitQuadratic:
        if not self._curvatures.size:
            self._curvatures = np.empty((len(self.samples.codes), theta[0].size), np.float32)
        sums = functools.partial(self._sum, _hessian_sums, theta)
        hessian = _Hessian(sums, self.ridge, self.samples.n_outputs)
        return ImplicitQuadratic(theta, *self.evaluate(theta), hessian)

    def against_rest(self, code: int) -> "SparseObjective":
        samples = self.samples.against_rest(code)
        other = SparseObjective(samples, self.loss, self.intercept_scale, self.recoding)
        other._columns = self._columns
        return other

    def columns(self, wanted: Array) -> tuple[Csr, Array]:
        return self._columns.get(), wanted

    def column_sizes(self, wanted: Array) -> Array:
        return self._columns.sizes[wanted]

    def by_output(self, theta: Array) -> Array:
        return theta.reshape(len(theta), -1).T[: self.samples.n_outputs]

    def zeros(self) -> Array:
        return np.zeros(self.shape)

    def class_shares(self) -> Array:
        totals = self.samples.class_totals()
        return totals / totals.sum()

    def to_recoded(self, by_output: Array) -> Model:
        """The coefficients stay feature-major, as sparse predictions want them."""
        return Model(by_output[:, :-1].copy("F"), by_output[:, -1].copy())

    def from_recoded(self, model: Model) -> Array:
        theta = self.zeros()
        view = self.by_output(theta)
        view[:, :-1], view[:, -1] = model
        return theta


@dataclass
class _Hessian:
    sums: Callable[[Array | None], Array]  # of the loss: a vector's product, or the diagonal
    ridge: Array
    n_outputs: int

    def gap(self, gradient: Array) -> float:
        self._inverse = self.sums(None)
        matrices = (array.reshape(len(gradient), -1) for array in (self._inverse, gradient))
        return sparse.invert_diagonal(*matrices, self.ridge)

    def multiply(self, vector: Array) -> Array:
        product = self.sums(vector)
        sparse.add_ridge(vector, self.ridge, product)
        return product

    def precondition(self, vector: Array, out: Array) -> float:
        sparse.precondition(vector, self._inverse, self.n_outputs, out)
        return dot(vector, out)
