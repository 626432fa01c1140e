"""The objective over dense rows. Parameters are outputs x (features + 1), the intercept last.

They belong to standardised columns, so the minimisers do not depend on X's units. X is copied
only if its magnitudes or offsets are beyond what a pass can take.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from fastclf._compute import Array
from fastclf._compute.linalg import cholesky_room
from fastclf._compute.simd import LANES, aligned_empty
from fastclf._compute.threads import map_rows, reduce_rows
from fastclf._data import Dense
from fastclf._linear._kernels import brief, derivatives, lasso, moments, panel, products, wide
from fastclf._linear._kernels.moments import INVERSE, LASSO, MEAN, RIDGE, SQUARE
from fastclf._linear.losses import Loss
from fastclf._linear.objective import FREE_INTERCEPT, LinearObjective, power_of_two
from fastclf._linear.penalties import Penalty
from fastclf._linear.samples import NO_OFFSETS, NOTHING, Model, Samples
from fastclf._optimize.objective import Limits
from fastclf._optimize.quadratic import DenseQuadratic

# Rough costs, which decide how work is divided. They are the same on every machine, so that
# results are too.
PRODUCT_NS = 0.04
_OUTPUT_NS = 1.0
_BRIEF_NS = 50_000
_MOST_FULL_STEPS = 30
_SAMPLE_SHARE = 32
_LEAST_SAMPLE = 1024
_MOST_PANEL_COLUMNS = 40  # wider rows are read in place, in their own type and units
# By item size: the magnitudes, and the means in units of spread, that such a pass can take, and
# how far off its value may then be.
_LARGEST_SIZE = {4: 1e12, 8: 1e100}
_LARGEST_OFFSET = {4: 30.0, 8: 1e4}
_ROUNDING = {4: 3e-7, 8: 1e-12}
_MOST_WEAKENING = 2e4  # of the penalty, before the coordinates are chosen anew
_NO_HESSIAN = np.empty((0, 0))


def count_pairs(n_classes: int) -> int:
    return n_classes * (n_classes - 1) // 2


def _magnitudes(samples: Samples) -> Array:
    X = samples.X.to_array()
    return np.maximum(X.max(0), -X.min(0)).astype(np.float64)


def spread_sample(n_rows: int, count: int) -> Array:
    """One row from each of `count` equal stretches, at places that follow no short period."""
    order = np.arange(count)
    stretch = n_rows // count
    return order * stretch + ((order * order * 2654435761 >> 8 & 0xFFFF) * stretch >> 16)


class DenseObjective(LinearObjective):
    """With `as_given`, the parameters are the coefficients themselves."""

    def __init__(
        self, samples: Samples, loss: Loss, intercept_scale: float, as_given: bool = False
    ) -> None:
        super().__init__(samples, loss, intercept_scale)
        self.X, self._as_given = samples.X.values, as_given  # type: ignore[union-attr]
        self.shape = n_outputs, width = samples.n_outputs, self.X.shape[1] + 1
        self._hessian_cells = count_pairs(samples.n_classes) * width * width
        self._panel_cells = 1 + n_outputs * width + products.gram_slack(width)
        self._panel_room = panel.scratch_size(n_outputs, width)
        self._is_narrow = self.X.shape[1] <= _MOST_PANEL_COLUMNS
        self._chosen_strength = 0.0
        self._measured: tuple[Array, Array] | None = None
        self.last_expanded = self._last_sums = NOTHING

    @property
    def rounding(self) -> float:
        return _ROUNDING[8 if self._is_narrow else self.X.itemsize]

    @property
    def row_ns(self) -> float:
        """What `evaluate` spends on a row."""
        n_outputs, width = self.shape
        per_cell = 2 * n_outputs + 4 if self._is_narrow else (n_outputs + 2) * self.X.itemsize / 4
        return n_outputs * _OUTPUT_NS + PRODUCT_NS * per_cell * width

    @property
    def pass_ns(self) -> float:
        return len(self.X) * self.row_ns + 40_000

    def _measure(self) -> tuple[Array, Array]:
        """An origin, and the sums of `moments.accumulate` about it."""
        X, targets, (n_rows, n_features) = self.X, self.targets, self.X.shape
        return X[0].astype(np.float64), reduce_rows(
            lambda start, stop, sums: moments.accumulate(X, targets, start, stop, sums),
            n_rows,
            1 + 0.2 * n_features,
            (3 * n_features + LANES + self.samples.n_classes,),
            self.samples.n_jobs,
        )

    @property
    def _moments(self) -> tuple[Array, Array]:
        self._measured = self._measured or self._measure()
        return self._measured

    def _recode(self, change: Callable[[Array], Array]) -> None:
        self.X, self._measured = change(self.X), None
        self.samples = self.samples._replace(X=Dense(self.X))

    def penalise(self, penalty: Penalty) -> bool:
        earlier, self.penalty = self.penalty, penalty
        is_weaker = self._chosen_strength / _MOST_WEAKENING < penalty.strength <= earlier.strength
        if is_weaker and math.isclose(penalty.l1 / penalty.strength, earlier.l1 / earlier.strength):
            self.scaling[RIDGE : LASSO + 1] *= penalty.strength / earlier.strength
            return True
        self._chosen_strength, self.last_expanded = penalty.strength, NOTHING
        self._choose_scaling()
        return False

    def _choose_scaling(self) -> None:
        X, (_, _, units, shift) = self.X, self.recoding
        self.scaling = scaling = np.zeros((5, self.shape[1]))
        self.ridge, self.lasso = scaling[RIDGE], scaling[LASSO]
        scaling[SQUARE, -1] = self.intercept_scale > 0
        self.ridge[-1], self.lasso[-1] = self.intercept_penalty()
        if self._as_given:
            scaling[INVERSE], scaling[RIDGE, :-1], scaling[LASSO, :-1] = 1, *self.penalty
            return
        offset, size = moments.choose_scaling(
            *self._moments,
            NOTHING if units is None else units,
            *self.penalty,
            self.intercept_scale == FREE_INTERCEPT,
            scaling,
        )
        if size > _LARGEST_SIZE[X.itemsize] and units is None:
            self.samples.check_finite()
            units = power_of_two(self.reduce(_magnitudes, np.maximum))
            self.recoding = self.recoding._replace(
                units=units, shift=None if shift is None else shift / units
            )
            self._recode(lambda X: X / units)
            self._choose_scaling()
        elif offset > _LARGEST_OFFSET[X.itemsize] and not self._is_narrow and shift is None:
            shift = scaling[MEAN, :-1].astype(X.dtype)
            self.recoding = self.recoding._replace(shift=shift)
            self._recode(lambda X: X - shift)
            self._choose_scaling()

    def against_rest(self, code: int) -> "DenseObjective":
        other = DenseObjective(self.samples.against_rest(code), self.loss, self.intercept_scale)
        other.recoding = self.recoding
        return other

    def on_samples(self, samples: Samples) -> "DenseObjective":
        """The same coordinates and penalty, for other rows."""
        part = DenseObjective(samples, self.loss, self.intercept_scale)
        part.penalty, part.scaling = self.penalty, self.scaling
        part.ridge, part.lasso = self.ridge, self.lasso
        return part

    def sample(self) -> "DenseObjective | None":
        """For a sample of the rows, if one can be both small beside them and large enough."""
        count = len(self.X) // _SAMPLE_SHARE
        if count < max(_LEAST_SAMPLE, 50 * math.prod(self.shape)) or self.targets.offsets.size:
            return None
        return self.on_samples(self.samples.take(spread_sample(len(self.X), count)))

    def offset_scores(self, offsets: Array = NO_OFFSETS) -> None:
        super().offset_scores(offsets)
        self.last_expanded = NOTHING

    def _panel_ns(self, with_hessian: bool) -> float:
        (n_outputs, width), cells = self.shape, self._hessian_cells * with_hessian
        return n_outputs * _OUTPUT_NS + PRODUCT_NS * ((2 * n_outputs + 4) * width + cells / 2)

    def _panel_sums(self, theta: Array, with_hessian: bool) -> Array:
        inputs = self.X, self.targets, self.loss, self.scaling, theta, with_hessian
        return reduce_rows(
            functools.partial(panel.accumulate, *inputs),
            len(self.X),
            self._panel_ns(with_hessian),
            (self._panel_cells + self._hessian_cells * with_hessian,),
            self.samples.n_jobs,
            multiple=panel.BLOCK,
            scratch=lambda: np.empty(self._panel_room),
        )

    def take_full_steps(self, theta: Array, limits: Limits) -> tuple[Array, int]:
        """Newton's first steps and their number, if Python would be slower than the passes."""
        if len(self.X) * self._panel_ns(True) > _BRIEF_NS or self.penalty.l1:
            return theta, 0
        theta, size = theta.copy(), theta.size
        sums = np.empty(self._panel_cells + self._hessian_cells)
        n_taken = brief.take_full_steps(
            self.X,
            self.targets,
            self.loss,
            self.scaling,
            limits.tol * limits.tol * 1e-5,
            min(limits.max_iter - 1, _MOST_FULL_STEPS),
            theta,
            sums,
            np.empty(self.shape),
            np.empty((size, size)),
            np.empty(size + len(sums) + max(self._panel_room, cholesky_room(size))),
        )
        self.last_expanded, self._last_sums = theta, sums
        return theta, n_taken

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        gradient = np.empty(self.shape)
        if self._is_narrow:
            sums = self._panel_sums(theta, False)
            return derivatives.finish_panel(
                sums, theta, self.scaling, True, gradient, _NO_HESSIAN
            ), gradient
        sums = self._wide_sums(theta)
        return derivatives.finish_wide(sums, theta, self.scaling, gradient), gradient

    def _wide_sums(self, theta: Array) -> Array:
        X, n_outputs, room = self.X, len(theta), wide.scratch_size(len(theta))
        coef, intercept = aligned_empty((n_outputs, X.shape[1]), X.dtype), np.empty(n_outputs)
        moments.to_model(theta, self.scaling, coef, intercept)
        inputs = X, self.targets, self.loss, coef, intercept
        return reduce_rows(
            lambda start, stop, sums, scratch: wide.accumulate(
                *inputs, start, stop, sums, *scratch
            ),
            len(X),
            self.row_ns,
            (1 + theta.size + wide.SPARE_CELLS,),
            self.samples.n_jobs,
            multiple=wide.BLOCK,
            scratch=lambda: (np.zeros(room), np.zeros(room, X.dtype)),
        )

    def expand(self, theta: Array, is_exact: bool = False) -> DenseQuadratic:
        """Unless `is_exact`, a softmax's Hessian is stiffened so that it can be inverted.

        The sums leave out the penalty, so those at `last_expanded` also serve the next penalty.
        """
        if theta is not self.last_expanded:
            self.last_expanded, self._last_sums = theta, self._panel_sums(theta, True)
        gradient, hessian = np.empty(self.shape), np.empty((theta.size, theta.size))
        value = derivatives.finish_panel(
            self._last_sums, theta, self.scaling, is_exact, gradient, hessian
        )
        l1 = np.tile(self.lasso, len(theta)) if self.penalty.l1 else None
        return DenseQuadratic(theta, value, gradient, hessian, l1)

    def columns(self, wanted: Array) -> tuple[Dense, Array]:
        distinct, places = np.unique(wanted, return_inverse=True)
        out = np.zeros((len(distinct), self.samples.n_padded), np.float32)
        map_rows(
            lambda start, stop: lasso.copy_columns(
                self.X, self.scaling, distinct, start, stop, out
            ),
            len(self.X),
            2 * len(distinct),
            self.samples.n_jobs,
            multiple=16,
        )
        return Dense(out), places

    def by_output(self, theta: Array) -> Array:
        return theta

    def zeros(self) -> Array:
        return np.zeros(self.shape)

    def class_shares(self) -> Array:
        return self._moments[1][-self.samples.n_classes :]

    def to_recoded(self, by_output: Array) -> Model:
        model = Model(np.empty((len(by_output), self.shape[1] - 1)), np.empty(len(by_output)))
        moments.to_model(by_output, self.scaling, *model)
        return model

    def from_recoded(self, model: Model) -> Array:
        theta, (means, inverses) = self.zeros(), self.scaling[[MEAN, INVERSE], :-1]
        np.divide(model.coef, inverses, out=theta[:, :-1], where=inverses > 0)
        theta[:, -1] = model.intercept + (model.coef * means).sum(1)
        return theta
