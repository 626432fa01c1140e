"""The objective over sparse rows, whose Hessian is known by its products and its diagonal.

The parameters are the coefficients themselves, laid out as `_kernels.sparse` says. Conjugate
gradients are preconditioned by the diagonal (Hsia, Chiang and Lin, "Preconditioned conjugate
gradient methods in truncated Newton frameworks for large-scale linear classification", 2018).
"""

import functools
import threading
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from fastclf._compute import Array
from fastclf._compute.blas import dot
from fastclf._compute.simd import round_up
from fastclf._compute.threads import map_rows, reduce_rows
from fastclf._data import Csr
from fastclf._linear._kernels import lasso, sparse
from fastclf._linear.losses import Loss
from fastclf._linear.objective import FREE_INTERCEPT, LinearObjective, Recoding, power_of_two
from fastclf._linear.penalties import Penalty
from fastclf._linear.samples import NO_CURVATURES, Model, Samples
from fastclf._optimize.conjugate import ImplicitQuadratic

_STORED_CELL_NS = 2.0
_LEAST_USED_SHARE = 0.7  # of the columns; hashing leaves most of them empty
_LARGEST_SIZE = 1e20
_LARGEST_OFFSET = 3.0  # a column's mid-range, in units of its range


class Survey(NamedTuple):
    """Of each column's stored cells: their number, and a row with their least and greatest."""

    n_rows: int
    counts: Array
    extremes: Array

    @classmethod
    def of(cls, X: Csr) -> "Survey":
        counts = np.zeros(X.n_columns, np.int32)
        extremes = np.tile([np.inf, -np.inf], (X.n_columns, 1))
        sparse.survey_columns(X, counts, extremes)
        return cls(X.shape[0], counts, extremes)

    def merged(self, other: "Survey") -> "Survey":
        signs = np.array([1, -1])
        extremes = np.minimum(self.extremes * signs, other.extremes * signs) * signs
        return Survey(
            self.n_rows + other.n_rows, self.counts.astype(np.int64) + other.counts, extremes
        )

    def choose_recoding(self, dtype: np.dtype, may_shift: bool) -> Recoding:
        """Drop empty columns, rescale extreme ones, and centre full ones that lie far from zero."""
        n_rows, counts, extremes = self
        recoding = Recoding(len(counts))
        if np.count_nonzero(counts) < _LEAST_USED_SHARE * len(counts):
            kept = np.flatnonzero(counts)
            counts, extremes, recoding = counts[kept], extremes[kept], recoding._replace(kept=kept)
        extremes[counts == 0] = 0
        low, high = extremes.T
        sizes = np.maximum(high, -low)
        is_extreme = (sizes > _LARGEST_SIZE) | ((sizes > 0) & (sizes < 1 / _LARGEST_SIZE))
        if is_extreme.any():
            units = np.where(is_extreme, power_of_two(sizes), 1)
            low, high, dtype = low / units, high / units, units.dtype
            recoding = recoding._replace(units=units)
        if may_shift and (is_full := counts == n_rows).any():
            middle = ((low + high) / 2).astype(dtype)
            shift = middle * (is_full & (abs(middle) > _LARGEST_OFFSET * (high - low)))
            recoding = recoding._replace(shift=shift if shift.any() else None)
        return recoding


def recoded(samples: Samples, recoding: Recoding) -> Samples:
    X, (_, kept, units, shift) = cast(Csr, samples.X), recoding
    if kept is not None:
        numbers = np.zeros(X.n_columns, np.int32)
        numbers[kept] = np.arange(len(kept))
        X = X._replace(indices=numbers[X.indices], n_columns=len(kept))
    if units is not None:
        X = X._replace(data=X.data / units[X.indices])
    if shift is not None:
        X = X._replace(data=X.data - shift[X.indices])
    return samples._replace(X=X)


class _Columns:
    """X transposed, with the intercept's ones last; made once, for whichever class asks first."""

    def __init__(self, X: Csr, n_jobs: int | None) -> None:
        self._X, self._n_jobs, self._lock = X, n_jobs, threading.Lock()
        self._transposed: Csr | None = None

    def get(self) -> Csr:
        with self._lock:
            self._transposed = self._transposed or self._transpose()
            return self._transposed

    @functools.cached_property
    def sizes(self) -> Array:
        data, _, indptr, _ = self.get()
        return np.maximum(
            np.maximum.reduceat(data, indptr[:-1]), -np.minimum.reduceat(data, indptr[:-1])
        )

    def _transpose(self) -> Csr:
        X, (n_rows, n_features) = self._X, self._X.shape
        places: dict[int, Array] = {}  # by a run's first row: where its cells of each column go

        def count(start: int, stop: int) -> None:
            places[start] = np.zeros(n_features, np.int64)
            lasso.count_columns(X, start, stop, places[start])

        # A run must have more cells than its counters cost.
        runs = n_rows, 10 * X.row_cells, self._n_jobs
        least = int(8 * n_features / (X.row_cells + 1)) + 1
        map_rows(count, *runs, least=least)
        indptr = np.cumsum(np.r_[0, sum(places.values()), n_rows])
        free = indptr[:-2]
        for start in sorted(places):
            places[start], free = free.copy(), free + places[start]
        data, rows = np.empty(indptr[-1], np.float32), np.empty(indptr[-1], np.int32)
        data[-n_rows:], rows[-n_rows:] = 1, np.arange(n_rows)
        map_rows(
            lambda *run: lasso.transpose(X, *run, places[run[0]], data, rows), *runs, least=least
        )
        return Csr(data, rows, indptr, n_rows)


class SparseObjective(LinearObjective):
    """With `as_given`, no column is recoded."""

    def __init__(
        self, samples: Samples, loss: Loss, intercept_scale: float, as_given: bool = False
    ) -> None:
        super().__init__(samples, loss, intercept_scale)
        samples.check_finite()
        if not as_given:
            self._recode()
        self.X = cast(Csr, self.samples.X)
        self.n_outputs, width = samples.n_outputs, self.X.n_columns + 1
        self.stride = 1 if self.n_outputs == 1 else round_up(self.n_outputs, sparse.GROUP)
        self.shape = (width,) if self.n_outputs == 1 else (width, self.stride)
        self._by_row, self._columns = NO_CURVATURES, _Columns(self.X, samples.n_jobs)

    def _survey(self) -> Survey:
        return Survey.of(cast(Csr, self.samples.X))

    def _recode(self) -> None:
        may_shift = self.intercept_scale == FREE_INTERCEPT
        self.recoding = self._survey().choose_recoding(self.samples.X.dtype, may_shift)
        self.samples = recoded(self.samples, self.recoding)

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

    def sum_rows(
        self, add: Callable[..., object], n_more: int = 0, room: int | None = None
    ) -> Array:
        """A pass that gives a value for each parameter, in `n_more` further rows."""
        total = reduce_rows(
            add,
            self.X.shape[0],
            8 + _STORED_CELL_NS * self.X.row_cells * max(self.stride / 2, 1),
            (self.shape[0] + n_more, *self.shape[1:]),
            self.samples.n_jobs,
            multiple=sparse.BLOCK,
            scratch=None if room is None else lambda: np.zeros(room),
        )
        total[self.shape[0] - 1] *= self.intercept_scale > 0
        return total

    def _loss_sums(self, theta: Array) -> Array:
        inputs = self.X, self.targets, self.loss, theta, self.n_outputs, self._by_row
        add = functools.partial(sparse.accumulate, *inputs)
        return self.sum_rows(add, 1, sparse.scratch_size(self.stride))

    def _curvatures(self) -> Array:
        """Where passes from now on leave what the Hessian needs of each row."""
        if self.n_outputs > 1 and not self._by_row.size:
            self._by_row = np.empty((self.X.shape[0], self.stride), np.float32)
        return self._by_row if self.n_outputs > 1 else self.keep_curvatures()

    def hessian_sums(self, theta: Array, vector: Array | None) -> Array:
        """The loss's Hessian times `vector`, or its diagonal, at the point expanded last."""
        rows = self.X, self.targets, self._curvatures()
        if vector is None:
            return self.sum_rows(functools.partial(sparse.add_diagonal, *rows))
        return self.sum_rows(functools.partial(sparse.add_product, *rows, vector), room=self.stride)

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        sums = self._loss_sums(theta)
        sparse.add_ridge(theta, self.ridge, sums[:-1])
        matrix = theta.reshape(len(theta), -1)
        value = sums.flat[theta.size] + np.einsum("j,jk,jk", self.ridge, matrix, matrix) / 2
        if self.penalty.l1:
            value += np.einsum("j,jk->", self.lasso, abs(matrix))
        return float(value), sums[:-1]

    def expand(self, theta: Array) -> ImplicitQuadratic:
        self._curvatures()
        return ImplicitQuadratic(theta, *self.evaluate(theta), _Hessian(self, theta))

    def against_rest(self, code: int) -> "SparseObjective":
        samples = self.samples.against_rest(code)
        other = SparseObjective(samples, self.loss, self.intercept_scale, as_given=True)
        other.recoding, other._columns = self.recoding, self._columns
        return other

    def columns(self, wanted: Array) -> tuple[Csr, Array]:
        return self._columns.get(), wanted

    def column_sizes(self, wanted: Array) -> Array:
        return self._columns.sizes[wanted]

    def by_output(self, theta: Array) -> Array:
        return theta.reshape(len(theta), -1).T[: self.n_outputs]

    def zeros(self) -> Array:
        return np.zeros(self.shape)

    def class_shares(self) -> Array:
        return np.bincount(self.samples.codes, self.samples.row_weights(), self.samples.n_classes)

    def to_recoded(self, by_output: Array) -> Model:
        """The coefficients stay feature-major, as sparse predictions want them."""
        return Model(by_output[:, :-1].copy("F"), by_output[:, -1].copy())

    def from_recoded(self, model: Model) -> Array:
        theta = self.zeros()
        view = self.by_output(theta)
        view[:, :-1], view[:, -1] = model
        return theta


class _Hessian:
    """At the point that the objective evaluated last."""

    def __init__(self, objective: SparseObjective, theta: Array) -> None:
        self._objective, self._theta = objective, theta

    def gap(self, gradient: Array) -> float:
        objective = self._objective
        self._inverse = objective.hessian_sums(self._theta, None)
        matrices = (array.reshape(len(gradient), -1) for array in (self._inverse, gradient))
        return sparse.invert_diagonal(*matrices, objective.ridge)

    def multiply(self, vector: Array) -> Array:
        objective = self._objective
        product = objective.hessian_sums(self._theta, vector)
        sparse.add_ridge(vector, objective.ridge, product)
        return product

    def precondition(self, vector: Array, out: Array) -> float:
        sparse.precondition(vector, self._inverse, self._objective.n_outputs, out)
        return dot(vector, out)
