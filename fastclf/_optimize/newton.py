"""Newton's method: step to the minimum of a quadratic model, and shorten the step until it gains.

How the model is minimised is its own affair: `quadratic` factors the Hessian, and `conjugate`
only multiplies by it, which makes this Newton-CG.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from fastclf._compute import Array
from fastclf._compute.threads import raise_if_cancelled
from fastclf._optimize.objective import ROUNDING, SAFE_STEP, SUFFICIENT_DECREASE, Limits, Solution

_MOST_TRIALS = 60
_LOOSENING = 0.2
_SHORTENING = 0.4


class Step(NamedTuple):
    target: Array
    slope: float  # down to the target: about twice the gain that the model promises
    square: float  # of the step's length
    damping: float = 0.0  # what was added to the Hessian's diagonal
    is_last: bool = False

    def shortened(self, origin: Array) -> "Step":
        target = origin + _SHORTENING * (self.target - origin)
        return Step(target, self.slope * _SHORTENING, self.square * _SHORTENING**2)


class Quadratic(Protocol):
    """A convex, non-negative objective to second order about one point."""

    value: float

    def step(self, damping: float, earlier_slope: float, limits: Limits) -> Step:
        """Towards the model's minimum. It is asked for before any other point is expanded."""

    def shorten(self, failed: Step) -> Step: ...


def minimise(
    expand: Callable[[Array], Quadratic], theta: Array, limits: Limits, n_taken: int = 0
) -> Solution:
    """`n_taken` iterations have led to `theta`."""
    model, damping, slope = expand(theta), 0.0, 0.0
    for n_iter in range(n_taken + 1, limits.max_iter + 1):
        limits.report(n_iter, objective=model.value)
        step = model.step(damping, slope, limits)
        if step.is_last:
            is_better = step.square < SAFE_STEP or expand(step.target).value <= model.value
            return Solution(step.target if is_better else theta, n_iter, True)
        for _ in range(_MOST_TRIALS):
            found = expand(step.target)
            decrease = model.value - found.value
            if decrease >= SUFFICIENT_DECREASE * step.slope - ROUNDING * (1 + model.value):
                break
            raise_if_cancelled()
            step = model.shorten(step)
        else:
            return Solution(theta, n_iter, False)
        theta, model, slope, damping = step.target, found, step.slope, step.damping
        if decrease > 0.35 * slope:
            damping *= _LOOSENING
        raise_if_cancelled()
    return Solution(theta, limits.max_iter, False)
