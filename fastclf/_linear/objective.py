"""The objective over rows, as far as dense and sparse ones have it in common.

    sum_i weight_i * loss_i + l2 / 2 * |coef|_2^2 + l1 * |coef|_1,    sum_i weight_i = 1

Every derivative is a sum over blocks of rows. The parameters `theta` are the model in coordinates
that suit the minimisers. The penalty is transformed to match, so the optimum is the same model.
"""

import abc
import math
from dataclasses import replace

import numpy as np

from fastclf._compute import Array
from fastclf._data import Rows
from fastclf._linear.losses import Log, Loss, Softmax
from fastclf._linear.penalties import Penalty
from fastclf._linear.recoding import Recoding
from fastclf._linear.samples import Model, Samples
from fastclf._optimize.newton import Quadratic

# The intercept is the coefficient of a constant column, whose value is its scale. The greater
# that is, the less the penalty weighs on it.
NO_INTERCEPT, FREE_INTERCEPT = 0.0, math.inf


class LinearObjective(abc.ABC):
    """`ridge` and `lasso` are the penalty's weights for each feature and, last, the intercept."""

    ridge: Array
    lasso: Array

    def __init__(
        self, samples: Samples, loss: Loss, intercept_scale: float, recoding: Recoding | None = None
    ) -> None:
        """`samples` have had the `recoding`, if there is one."""
        self.samples, self.loss, self.intercept_scale = samples, loss, intercept_scale
        self.recoding, self.penalty = recoding or Recoding(samples.X.shape[1]), Penalty()

    @abc.abstractmethod
    def penalise(self, penalty: Penalty) -> bool:
        """Set the penalty; return whether parameters still mean what they did."""

    @abc.abstractmethod
    def evaluate(self, theta: Array) -> tuple[float, Array]:
        """The value, and the gradient of all but the L1 penalty."""

    @abc.abstractmethod
    def expand(self, theta: Array) -> Quadratic: ...

    @abc.abstractmethod
    def against_rest(self, code: int) -> "LinearObjective":
        """For one class against the others, sharing any copy of X."""

    @abc.abstractmethod
    def by_output(self, theta: Array) -> Array:
        """A view of the parameters as outputs x (features + 1)."""

    @abc.abstractmethod
    def columns(self, wanted: Array) -> tuple[Rows, Array]:
        """Columns as the parameters see them, as float32 rows; and each wanted one's place."""

    def column_sizes(self, wanted: Array) -> Array:
        """The greatest magnitudes in those columns, or one if they are standardised."""
        return np.ones(len(wanted))

    @abc.abstractmethod
    def zeros(self) -> Array: ...

    @abc.abstractmethod
    def class_shares(self) -> Array: ...

    @abc.abstractmethod
    def to_recoded(self, by_output: Array) -> Model:
        """The model for the columns of `samples`, from parameters with any number of outputs."""

    @abc.abstractmethod
    def from_recoded(self, model: Model) -> Array: ...

    def to_model(self, theta: Array) -> Model:
        model = self.recoding.decode(self.to_recoded(self.by_output(theta)))
        if self.recoding.units is not None and not np.isfinite(model.coef).all():
            raise ValueError(
                "X is so small that the coefficients overflow; rescale it, or use a finite C."
            )
        return model

    def from_model(self, model: Model) -> Array:
        """A model far from the data's scale may come out as NaN or infinity."""
        with np.errstate(over="ignore", invalid="ignore"):
            theta = self.from_recoded(self.recoding.encode(model))
            if not self.intercept_scale:
                self.by_output(theta)[:, -1] = 0
            return self.centred(theta)

    def centred(self, theta: Array) -> Array:
        """Drop in place what all classes share, where no L1 penalty gives that a best value."""
        if len(view := self.by_output(theta)) > 1:
            view -= view.mean(0) * (self.lasso == 0)
        return theta

    def start(self) -> Array:
        """About the best parameters that ignore X."""
        theta = self.zeros()
        if not self.intercept_scale or self.ridge[-1] + self.lasso[-1] > 0.01:
            return theta
        shares, intercepts = self.class_shares().tolist(), self.by_output(theta)[:, -1]
        if isinstance(self.loss, Softmax):
            logs = np.log(np.add(shares, 1e-15))
            intercepts[:] = logs - logs.mean()
        elif isinstance(self.loss, Log):
            intercepts[0] = math.log((shares[1] + 1e-15) / (shares[0] + 1e-15))
        else:
            intercepts[0] = shares[1] - shares[0]
        return theta

    def intercept_penalty(self) -> Penalty:
        scale = self.intercept_scale
        if scale in (NO_INTERCEPT, FREE_INTERCEPT):
            return Penalty()
        once = self.penalty.divided(scale)
        return Penalty(once.divided(scale).l2, once.l1)

    def keep_curvatures(self) -> Array:
        """From now on `evaluate` leaves each row's second derivative, or probabilities, here."""
        if not self.samples.targets.curvatures.size:
            self.samples = self.samples.with_curvatures()
        return self.samples.targets.curvatures

    def offset_scores(self, offsets: Array) -> None:
        """Add these, outputs x padded rows, to the rows' scores from now on."""
        self.samples = replace(self.samples, targets=self.samples.targets._replace(offsets=offsets))
