"""The losses of linear classifiers.

A loss is a named tuple of its constants. Kernels take it as an argument, and are compiled once for
each class of loss: `at` is traced code, for scalars and vectors alike. A margin is a row's score,
negated if the row is not of the class that the score speaks for. With several outputs, a margin
loss pits each class against the rest.
"""

from typing import NamedTuple, Protocol, TypeAlias

from fastclf._compute import simd, vmath
from fastclf._compute.values import Operand, Value

# Odds beyond e ** 50 change no sum, and their products would be slow denormals.
LEAST_LOG_ODDS = -50.0


class Derivatives(NamedTuple):
    """A loss, and its first two derivatives in the margin.

    With `factor`, the loss is `value + log(factor)`: many rows can then share one logarithm.
    """

    value: Value
    slope: Value
    curvature: Operand
    factor: Value | None = None


class MarginLoss(Protocol):
    """Convex and not negative. `Solver` also needs a continuous slope."""

    def at(self, margin: Value) -> Derivatives: ...


class Softmax(NamedTuple):
    """The log loss of several classes, which no sum of margin losses gives."""


Loss: TypeAlias = MarginLoss | Softmax


class Log(NamedTuple):
    """log(1 + exp(-margin))."""

    def at(self, margin: Value) -> Derivatives:
        odds = vmath.exp(simd.maximum(LEAST_LOG_ODDS, -simd.absolute(margin)))
        likelier = 1.0 / (odds + 1.0)
        rarer = odds * likelier
        slope = -simd.select(margin < 0.0, likelier, rarer)
        return Derivatives(simd.maximum(0.0, -margin), slope, likelier * rarer, odds + 1.0)


def log_loss(n_classes: int) -> Loss:
    return Log() if n_classes == 2 else Softmax()


class Hinge(NamedTuple):
    """max(0, threshold - margin); a threshold of zero gives the perceptron's."""

    threshold: float = 1.0

    def at(self, margin: Value) -> Derivatives:
        slope = -simd.convert(margin <= self.threshold, margin)
        return Derivatives(simd.maximum(0.0, self.threshold - margin), slope, 0.0)


class SquaredHinge(NamedTuple):
    """max(0, 1 - margin) ** 2."""

    def at(self, margin: Value) -> Derivatives:
        slack = simd.maximum(0.0, 1.0 - margin)
        return Derivatives(slack * slack, -2.0 * slack, simd.select(slack > 0.0, 2.0, slack))


class ModifiedHuber(NamedTuple):
    """The squared hinge, continued as a straight line below a margin of -1."""

    def at(self, margin: Value) -> Derivatives:
        slack = simd.maximum(0.0, 1.0 - margin)
        capped = simd.minimum(2.0, slack)
        curvature = 2.0 * simd.convert((slack > 0.0) & (slack < 2.0), margin)
        return Derivatives(capped * (2.0 * slack - capped), -2.0 * capped, curvature)


class SquaredError(NamedTuple):
    """(1 - margin) ** 2 / 2: least squares with targets of -1 and 1."""

    def at(self, margin: Value) -> Derivatives:
        error = margin - 1.0
        return Derivatives(0.5 * error * error, error, 1.0)


class Huber(NamedTuple):
    """The squared error, continued as straight lines beyond an error of `epsilon`."""

    epsilon: float

    def at(self, margin: Value) -> Derivatives:
        error = margin - 1.0
        slope = simd.minimum(self.epsilon, simd.maximum(-self.epsilon, error))
        return Derivatives(
            slope * (error - 0.5 * slope), slope, simd.convert(slope == error, error)
        )


class EpsilonInsensitive(NamedTuple):
    """max(0, |1 - margin| - epsilon)."""

    epsilon: float

    def at(self, margin: Value) -> Derivatives:
        excess = simd.maximum(0.0, simd.absolute(margin - 1.0) - self.epsilon)
        slope = simd.copysign(simd.convert(excess > 0.0, margin), margin - 1.0)
        return Derivatives(excess, slope, 0.0)


class SquaredEpsilonInsensitive(NamedTuple):
    """max(0, |1 - margin| - epsilon) ** 2."""

    epsilon: float

    def at(self, margin: Value) -> Derivatives:
        excess = simd.maximum(0.0, simd.absolute(margin - 1.0) - self.epsilon)
        slope = simd.copysign(2.0 * excess, margin - 1.0)
        return Derivatives(excess * excess, slope, simd.select(excess > 0.0, 2.0, excess))
