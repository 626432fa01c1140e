"""One pass over the rows for the objective and its derivatives, by the kernel that suits X."""

from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty, round_up
from fastclf.linear_model._kernels import algebra, moments, panel, products, steps
from fastclf.linear_model._kernels import rows as in_place
from fastclf.linear_model._problem import NO_CHANCES, NOTHING, Rows
from fastclf.linear_model._sums import RowSums

# Rough costs, which decide how work is divided and which method is used. They are the same on
# every machine, so that results are too.
PRODUCT_NS = 0.04
_OUTPUT_NS = 1.0
_BRIEF_NS = 50_000
_STORED_CELL_NS = 1.5
_ROUNDING = {4: 3e-7, 8: 1e-12}  # how far the objective may be off, by the products' item size


def count_pairs(n_classes: int) -> int:
    return n_classes * (n_classes - 1) // 2


class PanelPass:
    """For dense X: standardises each block of rows, and can sum the exact Hessian too."""

    def __init__(
        self, rows: Rows, scaling: Array, with_hessian: bool, chances: Array = NO_CHANCES
    ) -> None:
        (n_rows, n_features), n_outputs = rows.X.shape, rows.n_outputs
        width = n_features + 1
        cells = count_pairs(rows.n_classes) * width * width if with_hessian else 0
        row_ns = n_outputs * _OUTPUT_NS + PRODUCT_NS * ((2 * n_outputs + 4) * width + cells / 2)
        size = 1 + n_outputs * width + cells + products.gram_slack(width)
        self.cost_ns, self.scaling = n_rows * row_ns, scaling
        self.rounding = _ROUNDING[8]
        self.last_point = self._last_sums = NOTHING
        self._inputs, self._with_hessian = (rows.X, rows.labels(chances), scaling), with_hessian
        self._sums = RowSums(n_rows, row_ns, size, rows.n_threads)
        self.is_brief = self.cost_ns < _BRIEF_NS
        self._size = size
        self._scratch = np.empty((self._sums.n_threads, panel.scratch_size(n_outputs, width)))

    def sums(self, theta: Array) -> Array:
        """They leave out the penalty, so those at `last_point` also serve the next penalty."""

        def add(start: int, stop: int, worker: int, sums: Array) -> None:
            scratch = self._scratch[worker]
            panel.accumulate(*self._inputs, theta, self._with_hessian, start, stop, scratch, sums)

        if theta is not self.last_point:
            self.last_point, self._last_sums = theta, self._sums.total(add)
        return self._last_sums

    def take_steps(
        self, theta: Array, goals: tuple[float, float], most: int, work: Array
    ) -> tuple[int, float, float]:
        """Move `last_point` from `theta` as `steps.take_steps` does, if the pass `is_brief`."""
        state = self.last_point, self._last_sums = theta.copy(), np.empty(self._size)
        trial, scratch = (np.empty(theta.shape), np.empty(self._size)), (self._scratch, work)
        return steps.take_steps(self._inputs, goals, most, state, trial, scratch)

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        """The objective, and the gradient of its smooth part."""
        gradient = np.empty_like(theta)
        return algebra.finish_panel(self.sums(theta), theta, self.scaling, gradient), gradient

    def expand(self, theta: Array, sums: Array | None = None) -> tuple[float, Array, Array]:
        """The objective, the flat gradient and the whole Hessian."""
        sums = self.sums(theta) if sums is None else sums
        gradient, lower = np.empty(theta.size), np.empty((theta.size,) * 2)
        objective = algebra.finish_panel(sums, theta, self.scaling, gradient)
        algebra.assemble(sums[1 + theta.size :], theta.shape[1], len(theta), self.scaling, lower)
        return objective, gradient, lower + np.tril(lower, -1).T


class InPlacePass:
    """For wide or sparse X. Its `sums` are for the model in `coef` and `intercept`."""

    def __init__(self, rows: Rows, chances: Array = NO_CHANCES) -> None:
        X, n_outputs = rows.X, rows.n_outputs
        n_rows, n_features = X.shape
        self._X: Any
        if isinstance(X, np.ndarray):
            self._kernel, self._X, dtype = in_place.accumulate_dense, X, X.dtype
            shape, self.steps = (n_outputs, n_features), (n_features, 1)
            row_ns = PRODUCT_NS * n_features * (n_outputs + 2) * X.itemsize / 4
        else:
            self._kernel, self._X = in_place.accumulate_sparse, (X.data, X.indices, X.indptr)
            stride = 1 if n_outputs == 1 else round_up(n_outputs, in_place.SPARSE_LANES)
            shape, self.steps, dtype = (n_features, stride), (1, stride), np.dtype(np.float64)
            row_ns = 5 + _STORED_CELL_NS * X.nnz / n_rows * max(stride / in_place.SPARSE_LANES, 1)
        row_ns += n_outputs * _OUTPUT_NS
        self.coef, self.intercept = aligned_empty(shape, dtype), np.zeros(n_outputs)
        self.coef.fill(0)
        self.cost_ns, self.size = n_rows * row_ns, 1 + n_outputs + self.coef.size + 16
        self._labels = rows.labels(chances)
        self.rounding = _ROUNDING[dtype.itemsize]
        self.row_sums = RowSums(n_rows, row_ns, self.size, rows.n_threads)
        scratch_size = in_place.scratch_size(n_outputs)
        self.scratch = [
            (np.zeros(scratch_size), np.zeros(scratch_size, dtype))
            for _ in range(self.row_sums.n_threads)
        ]

    def sums(self) -> Array:
        def add(start: int, stop: int, worker: int, sums: Array) -> None:
            model = self.coef, self.intercept
            self._kernel(self._X, self._labels, *model, start, stop, *self.scratch[worker], sums)

        return self.row_sums.total(add)


class StandardisedPass(InPlacePass):
    """The same pass, with the change of coordinates applied to the model and its gradient."""

    def __init__(self, rows: Rows, scaling: Array, chances: Array = NO_CHANCES) -> None:
        super().__init__(rows, chances)
        self.scaling = scaling

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        moments.to_model(theta, self.scaling, self.steps, self.coef, self.intercept)
        gradient = np.empty_like(theta)
        return algebra.finish_rows(self.sums(), self.steps, theta, self.scaling, gradient), gradient
