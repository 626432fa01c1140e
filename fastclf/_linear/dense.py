"""The objective over dense rows. Parameters are outputs x (features + 1), the intercept last.

They belong to standardised columns, so the minimisers do not depend on X's units. X is copied
only if its magnitudes or offsets are beyond what a pass can take.
"""

import copy
import functools
import math
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.linalg import cholesky_room
from fastclf._compute.simd import LANES, aligned_empty
from fastclf._compute.threads import map_rows, reduce_rows
from fastclf._data import Dense
from fastclf._linear._kernels import brief, derivatives, lasso, moments, panel, products, wide
from fastclf._linear._kernels.moments import INVERSE, LASSO, MEAN, RIDGE, SQUARE
from fastclf._linear.losses import Loss
from fastclf._linear.objective import FREE_INTERCEPT, LinearObjective
from fastclf._linear.penalties import Penalty
from fastclf._linear.recoding import Recoding, power_of_two
from fastclf._linear.samples import Model, Samples
from fastclf._optimize.objective import Limits, Solution
from fastclf._optimize.quadratic import DenseQuadratic, gain_limits

# Rough costs, which decide how work is divided. They are the same on every machine, so that
# results are too.
PRODUCT_NS = 0.04
_OUTPUT_NS = 1.0
_BRIEF_NS = 50_000
_MOST_FULL_STEPS = 30
_LEAST_SAMPLE = 1024
_MOST_PANEL_COLUMNS = 40  # wider rows are read in place, in their own type and units
# By item size: the magnitudes, and the means in units of spread, that such a pass can take, and
# how far off its value may then be.
_LARGEST_SIZE = {4: 1e12, 8: 1e100}
_LARGEST_OFFSET = {4: 30.0, 8: 1e4}
_ROUNDING = {4: 3e-7, 8: 1e-12}
_MOST_WEAKENING = 2e4  # of the penalty, before the coordinates are chosen anew
_NOTHING, _NO_HESSIAN = np.empty(0), np.empty((0, 0))


def count_pairs(n_classes: int) -> int:
    return n_classes * (n_classes - 1) // 2


def _magnitudes(samples: Samples) -> Array:
    X = samples.values
    return np.maximum(X.max(0), -X.min(0)).astype(np.float64)


class _ColumnSums(NamedTuple):
    """The sums of `moments.accumulate`, about an origin."""

    origin: Array
    sums: Array

    @classmethod
    def of(cls, samples: Samples) -> "_ColumnSums":
        X = samples.values
        add = functools.partial(moments.accumulate, X, samples.targets)
        size, row_ns = 3 * X.shape[1] + LANES + samples.n_classes, 1 + 0.2 * X.shape[1]
        sums = reduce_rows(add, len(X), row_ns, (size,), samples.n_jobs)
        return cls(X[0].astype(np.float64), sums)

    def merged(self, other: "_ColumnSums") -> "_ColumnSums":
        gaps, moved = other.origin - self.origin, other.sums.copy()
        means, squares, sizes = moved[: 3 * len(gaps)].reshape(3, -1)
        share = moved[3 * len(gaps) + LANES :].sum()
        squares += gaps * (2 * means + gaps * share)
        means += gaps * share
        sizes += abs(gaps)
        return _ColumnSums(self.origin, self.sums + moved)


def _panel_cost(samples: Samples, with_hessian: bool) -> tuple[float, int]:
    """The time for a row, and the number of sums."""
    n_outputs, width = samples.n_outputs, samples.X.shape[1] + 1
    cells = count_pairs(samples.n_classes) * width * width * with_hessian
    row_ns = n_outputs * _OUTPUT_NS + PRODUCT_NS * ((2 * n_outputs + 4) * width + cells / 2)
    return row_ns, 1 + n_outputs * width + cells + products.gram_slack(width)


def _panel_sums(
    samples: Samples, loss: Loss, scaling: Array, theta: Array, with_hessian: bool
) -> Array:
    inputs = samples.values, samples.targets, loss, scaling, theta, with_hessian
    row_ns, size = _panel_cost(samples, with_hessian)
    return reduce_rows(
        functools.partial(panel.accumulate, *inputs),
        len(samples.codes),
        row_ns,
        (size,),
        samples.n_jobs,
        multiple=panel.BLOCK,
        scratch=lambda: np.empty(panel.scratch_size(*theta.shape)),
    )


def _wide_sums(samples: Samples, loss: Loss, scaling: Array, theta: Array, row_ns: float) -> Array:
    X, room = samples.values, wide.scratch_size(len(theta))
    coef, intercept = aligned_empty((len(theta), X.shape[1]), X.dtype), np.empty(len(theta))
    moments.to_model(theta, scaling, coef, intercept)
    inputs = X, samples.targets, loss, coef, intercept
    return reduce_rows(
        lambda start, stop, sums, scratch: wide.accumulate(*inputs, start, stop, sums, *scratch),
        len(X),
        row_ns,
        (1 + theta.size + wide.SPARE_CELLS,),
        samples.n_jobs,
        multiple=wide.BLOCK,
        scratch=lambda: (np.zeros(room), np.zeros(room, X.dtype)),
    )


class DenseObjective(LinearObjective):
    scaling: Array  # as `_kernels.moments` says

    def __init__(
        self, samples: Samples, loss: Loss, intercept_scale: float, recoding: Recoding | None = None
    ) -> None:
        super().__init__(samples, loss, intercept_scale, recoding)
        self.shape = samples.n_outputs, self.X.shape[1] + 1
        self._is_narrow = self.shape[1] - 1 <= _MOST_PANEL_COLUMNS
        self._chosen_strength = 0.0
        self._moments: _ColumnSums | None = None
        self.last_expanded = self._last_sums = _NOTHING

    @property
    def X(self) -> Array:
        return self.samples.values

    @property
    def rounding(self) -> float:
        return _ROUNDING[8 if self._is_narrow else self.X.itemsize]

    @property
    def row_ns(self) -> float:
        """What `evaluate` spends on a row."""
        n_outputs, width = self.shape
        per_cell = 2 * n_outputs + 4 if self._is_narrow else (n_outputs + 2) * self.X.itemsize / 4
        return n_outputs * _OUTPUT_NS + PRODUCT_NS * per_cell * width

    def _measure(self) -> _ColumnSums:
        if self._moments is None:
            self.samples, self._moments = self.samples.explore(_ColumnSums.of, _ColumnSums.merged)
        return self._moments

    def penalise(self, penalty: Penalty) -> bool:
        earlier, self.penalty = self.penalty, penalty
        is_weaker = self._chosen_strength / _MOST_WEAKENING < penalty.strength <= earlier.strength
        if is_weaker and math.isclose(penalty.l1 / penalty.strength, earlier.l1 / earlier.strength):
            self.scaling[RIDGE : LASSO + 1] *= penalty.strength / earlier.strength
            return True
        self._chosen_strength, self.last_expanded = penalty.strength, _NOTHING
        self.scaling = scaling = np.zeros((5, self.shape[1]))
        self.ridge, self.lasso = scaling[RIDGE], scaling[LASSO]
        scaling[SQUARE, -1] = self.intercept_scale > 0
        self.ridge[-1], self.lasso[-1] = self.intercept_penalty()
        self._standardise()
        return False

    def _standardise(self) -> None:
        """Fill the features' part of `scaling`, after any recoding that X turns out to need."""
        X, scaling, (_, _, units, shift) = self.X, self.scaling, self.recoding
        offset, size = moments.choose_scaling(
            *self._measure(),
            _NOTHING if units is None else units,
            *self.penalty,
            self.intercept_scale == FREE_INTERCEPT,
            scaling,
        )
        if size > _LARGEST_SIZE[X.itemsize] and units is None:
            self.samples.check_finite()
            units = power_of_two(self.samples.reduce(_magnitudes, combine=np.maximum))
            change = Recoding(len(units), units=units)
            self.recoding = change._replace(shift=None if shift is None else shift / units)
        elif offset > _LARGEST_OFFSET[X.itemsize] and not self._is_narrow and shift is None:
            change = Recoding(X.shape[1], shift=scaling[MEAN, :-1].astype(X.dtype))
            self.recoding = change._replace(units=units)
        else:
            return
        self.samples, self._moments = self.samples.changed(change.apply), None
        self._standardise()

    def against_rest(self, code: int) -> "DenseObjective":
        (origin, sums), shares = self._measure(), self.class_shares()
        samples = self.samples.against_rest(code)
        other = DenseObjective(samples, self.loss, self.intercept_scale, self.recoding)
        both = np.bincount(np.arange(len(shares)) == code, shares)
        other._moments = _ColumnSums(origin, np.append(sums[: -len(shares)], both))
        return other

    def on_subsample(self) -> "DenseObjective | None":
        """The same coordinates and penalty for a few of the rows, if they can tell enough."""
        if self.samples.targets.offsets.size:
            return None
        samples = self.samples.subsample(max(_LEAST_SAMPLE, 50 * math.prod(self.shape)))
        if samples is None:
            return None
        if np.bincount(samples.codes, minlength=samples.n_classes).min() < 10 * self.shape[1]:
            return None
        part = copy.copy(self)
        part.samples, part.last_expanded = samples, _NOTHING
        return part

    def offset_scores(self, offsets: Array) -> None:
        super().offset_scores(offsets)
        self.last_expanded = _NOTHING

    def take_full_steps(self, theta: Array, limits: Limits) -> Solution:
        """Newton's steps as far as they succeed, if Python would be slower than the passes."""
        samples, (row_ns, n_sums) = self.samples, _panel_cost(self.samples, True)
        if samples.in_blocks or len(samples.codes) * row_ns > _BRIEF_NS or self.penalty.l1:
            return Solution(theta, 0, False)
        theta, target, sums, size = theta.copy(), np.empty(self.shape), np.empty(n_sums), theta.size
        n_taken, value, is_converged = brief.take_full_steps(
            samples.values,
            samples.targets,
            self.loss,
            self.scaling,
            *gain_limits(limits),
            min(limits.max_iter - 1, _MOST_FULL_STEPS),
            theta,
            sums,
            target,
            np.empty((size, size)),
            np.empty(size + n_sums + max(panel.scratch_size(*self.shape), cholesky_room(size))),
        )
        limits.report(n_taken, objective=value)
        self.last_expanded, self._last_sums = theta, sums
        return Solution(target if is_converged else theta, n_taken + is_converged, is_converged)

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        gradient, scaling = np.empty(self.shape), self.scaling
        if not self._is_narrow:
            sums = self.samples.reduce(_wide_sums, self.loss, scaling, theta, self.row_ns)
            return derivatives.finish_wide(sums, theta, scaling, gradient), gradient
        sums = self.samples.reduce(_panel_sums, self.loss, scaling, theta, False)
        return derivatives.finish_panel(sums, theta, scaling, True, gradient, _NO_HESSIAN), gradient

    def expand(self, theta: Array, is_exact: bool = False) -> DenseQuadratic:
        """Unless `is_exact`, a softmax's Hessian is stiffened so that it can be inverted.

        The sums leave out the penalty, so those at `last_expanded` also serve the next penalty.
        """
        if theta is not self.last_expanded:
            sums = self.samples.reduce(_panel_sums, self.loss, self.scaling, theta, True)
            self.last_expanded, self._last_sums = theta, sums
        gradient, hessian = np.empty(self.shape), np.empty((theta.size, theta.size))
        value = derivatives.finish_panel(
            self._last_sums, theta, self.scaling, is_exact, gradient, hessian
        )
        l1 = np.tile(self.lasso, len(theta)) if self.penalty.l1 else None
        return DenseQuadratic(theta, value, gradient, hessian, l1)

    def columns(self, wanted: Array) -> tuple[Dense, Array]:
        distinct, places = np.unique(wanted, return_inverse=True)
        out = np.zeros((len(distinct), self.samples.n_padded), np.float32)
        fill = functools.partial(lasso.copy_columns, self.X, self.scaling, distinct, out)
        map_rows(fill, len(self.X), 2 * len(distinct), self.samples.n_jobs, multiple=16)
        return Dense(out), places

    def by_output(self, theta: Array) -> Array:
        return theta

    def zeros(self) -> Array:
        return np.zeros(self.shape)

    def class_shares(self) -> Array:
        return self._measure().sums[-self.samples.n_classes :]

    def to_recoded(self, by_output: Array) -> Model:
        model = Model(np.empty((len(by_output), self.shape[1] - 1)), np.empty(len(by_output)))
        moments.to_model(by_output, self.scaling, *model)
        return model

    def from_recoded(self, model: Model) -> Array:
        theta, (means, inverses) = self.zeros(), self.scaling[[MEAN, INVERSE], :-1]
        np.divide(model.coef, inverses, out=theta[:, :-1], where=inverses > 0)
        theta[:, -1] = model.intercept + (model.coef * means).sum(1)
        return theta
