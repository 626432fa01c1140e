"""Preconditioned L-BFGS (Liu and Nocedal, 1989), for many parameters.

With an L1 penalty, each step stays within one orthant, where the objective is smooth (Andrew and
Gao, "Scalable training of L1-regularized log-linear models", 2007).
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf.linear_model._curvature import Curvature
from fastclf.linear_model._kernels import algebra
from fastclf.linear_model._kernels.moments import LASSO
from fastclf.linear_model._kernels.steps import LEAST_OBJECTIVE, SUFFICIENT_DECREASE
from fastclf.linear_model._newton import SAFE_STEP
from fastclf.linear_model._passes import PanelPass, StandardisedPass
from fastclf.linear_model._problem import Limits, Solution

STEPS_PER_ITERATION = 20  # they do about the work, and make about the progress, of a Newton step
_MEMORY = 16
_MOST_TRIALS = 40


class _Point(NamedTuple):
    theta: Array
    objective: float
    gradient: Array


class _History:
    """The latest steps and the changes of gradient that they caused."""

    def __init__(self, size: int) -> None:
        self._steps, self._changes = np.empty((2, _MEMORY, size), np.float32)
        self._products, self._shares = np.empty((2, _MEMORY))
        self.clear()

    def clear(self) -> None:
        self.order: list[int] = []
        self._scale = 1.0

    def add(self, step: Array, change: Array, foreseen: float, curvature: Curvature) -> None:
        """`foreseen` is the product of step and change that the direction was chosen for."""
        product = float(np.vdot(step, change))
        if not product > 1e-30:
            return
        slot = self.order.pop(0) if len(self.order) == _MEMORY else len(self.order)
        self.order.append(slot)
        self._steps[slot], self._changes[slot] = step.ravel(), change.ravel()
        self._products[slot] = product
        if curvature.model is None:
            self._scale = product / max(float(np.vdot(change, curvature.solve(change))), 1e-300)
        elif not curvature.is_whole:  # this serves as well, and spares a dear solve
            self._scale *= math.sqrt(min(max(foreseen / product, 0.5), 2))

    def direction(self, slopes: Array, curvature: Curvature) -> Array:
        order = np.array(self.order, np.int64)
        pairs = self._steps, self._changes, order, self._products, self._shares
        vector = -slopes
        algebra.unwind(*pairs, vector)
        vector = curvature.solve(vector)
        vector *= self._scale
        algebra.rewind(*pairs, vector)
        return vector


def _steepest_slopes(point: _Point, l1: Array) -> Array:
    """The subgradient of least length."""
    at_zero = np.clip(-point.gradient, -l1, l1)
    return point.gradient + np.where(point.theta == 0, at_zero, np.copysign(l1, point.theta))


def _move(theta: Array, step: Array, l1: Array | None) -> Array:
    moved = theta + step
    if l1 is not None:
        moved[(moved * theta < 0) & (l1 > 0)] = 0
    return moved


def _shortening(promise: float, rise: float, bend: float) -> float:
    """The share to keep of a failed step, over which the slope grew by `bend`."""
    if not (rise < math.inf and bend > 0 and rise + promise > 0):
        return 0.1
    # The tangents at both ends meet halfway on a parabola, but far from its optimum the log loss
    # is more like two straight lines, with the minimum near their corner.
    corner = 1 - (rise + promise) / bend
    share = promise / (2 * (rise + promise)) if 0.45 < corner < 0.55 else 0.7 * corner
    return min(max(share, 0.02), 0.7)


def _search(
    passes: PanelPass | StandardisedPass,
    point: _Point,
    direction: Array,
    slope: float,
    l1: Array | None,
    noise: float,
) -> _Point | None:
    """Backtrack to a point that is better; below the objective's noise, the slope decides."""
    size = 1.0
    for _ in range(_MOST_TRIALS):
        theta = _move(point.theta, size * direction, l1)
        trial = _Point(theta, *passes.evaluate(theta))
        rise = trial.objective - point.objective
        bend = float(np.vdot(trial.gradient - point.gradient, theta - point.theta))
        if abs(rise) <= noise:
            rise = bend / 2 - size * slope
        if rise <= -SUFFICIENT_DECREASE * size * slope:
            return trial
        size *= _shortening(size * slope, rise, bend)
    return None


def _enough(limits: Limits, n_steps: int) -> float:
    """The relative gain at which to stop: what converges quickly is cheap to polish further."""
    slack = max(((n_steps + 5) / 25) ** 4, 0 if limits.polishes else 100)
    return limits.tol * min(limits.tol * slack, 0.01)


def minimise(
    passes: PanelPass | StandardisedPass,
    curvature: Curvature,
    theta: Array,
    has_l1: bool,
    limits: Limits,
) -> Solution:
    tol, max_iter, report, _ = limits
    l1 = passes.scaling[LASSO] if has_l1 else None
    curvature.begin()
    point, history = _Point(theta, *passes.evaluate(theta)), _History(theta.size)
    earlier_gain, gain, rounding = math.inf, math.inf, passes.rounding
    for n_steps in range(max_iter * STEPS_PER_ITERATION):
        n_iter = n_steps // STEPS_PER_ITERATION + 1
        if curvature.update(point.gradient, is_slow=gain >= 0.1 * earlier_gain):
            history.clear()
        slopes = point.gradient if l1 is None else _steepest_slopes(point, l1)
        direction = history.direction(slopes, curvature)
        if l1 is not None:
            direction[(point.theta == 0) & (direction * slopes >= 0)] = 0
            direction[:, -1] -= direction[:, -1].mean() * (len(theta) > 1)
        slope = -float(np.vdot(direction, slopes))
        earlier_gain, gain = gain, slope / (point.objective + LEAST_OBJECTIVE)
        # One step's promise may be a fluke of the approximate Hessian; two in a row are not.
        promise = max(gain, earlier_gain / 10) * curvature.staleness
        if promise <= max(_enough(limits, n_steps), rounding**2) or gain == 0:
            last = _move(point.theta, direction, l1)
            is_safe = np.vdot(direction, direction) < SAFE_STEP
            is_better = is_safe or passes.evaluate(last)[0] <= point.objective
            return Solution(last if is_better else point.theta, n_iter, True)
        noise = rounding * (1 + point.objective)
        found = _search(passes, point, direction, slope, l1, noise) if slope > 0 else None
        if found is None:
            if not history.order:
                return Solution(point.theta, n_iter, gain <= max(tol * tol, rounding))
            history.clear()
            continue
        step, change = found.theta - point.theta, found.gradient - point.gradient
        if l1 is not None:
            change[step == 0] = 0  # learn the Hessian of the free parameters alone
        history.add(step, change, np.vdot(step, slopes) ** 2 / slope, curvature)
        point = found
        report(n_iter, objective=point.objective)
    return Solution(point.theta, max_iter, False)
