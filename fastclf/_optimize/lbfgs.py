"""Preconditioned L-BFGS (Liu and Nocedal, Mathematical Programming 45, 1989).

The line search brackets the weak Wolfe conditions, which also serves functions that are neither
convex nor quite smooth (Lewis and Overton, Mathematical Programming 141, 2013).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from fastclf._compute import Array
from fastclf._compute.blas import dot
from fastclf._compute.threads import raise_if_cancelled
from fastclf._optimize._kernels import vectors
from fastclf._optimize.objective import SUFFICIENT_DECREASE, Objective

_MEMORY = 16
_MOST_TRIALS = 40
_STILL_STEEP = 0.9  # a step that leaves this share of the slope is too short


class Iterate(NamedTuple):
    theta: Array
    value: float
    gradient: Array
    direction: Array  # of the next step
    slope: float  # down along it: twice the gain that the step promises
    n_evaluations: int


class Preconditioner(Protocol):
    """An approximation of the Hessian, which the latest steps correct."""

    def prepare(self, gradient: Array) -> bool:
        """For the next step; return whether it changed so much that steps had best be forgotten."""

    def solve(self, vector: Array) -> Array:
        """A new array: the inverse of the approximation times `vector`."""

    def learn(self, step: Array, change: Array, foreseen: float) -> None:
        """From a step and the gradient's `change`, whose product it had `foreseen`."""


class ScaledDiagonal:
    """A fixed diagonal, given by its inverse, times the factor that suits the latest step."""

    def __init__(self, inverse: Array | float) -> None:
        self._inverse = self._scaled = inverse

    def prepare(self, gradient: Array) -> bool:
        return False

    def solve(self, vector: Array) -> Array:
        return vector * self._scaled

    def learn(self, step: Array, change: Array, foreseen: float) -> None:
        product, square = dot(step, change), dot(change, change * self._inverse)
        if product > 0 and 0 < square < math.inf:
            self._scaled = self._inverse * (product / square)


class _History:
    """The latest steps, and the changes of gradient that they caused."""

    def __init__(self, size: int) -> None:
        self._steps, self._changes = np.empty((2, _MEMORY, size), np.float32)
        self._products, self._factors = np.empty((2, _MEMORY))
        self.order: list[int] = []

    def add(self, step: Array, change: Array) -> None:
        if 1e-30 < (product := dot(step, change)) < 1e30:
            slot = self.order.pop(0) if len(self.order) == _MEMORY else len(self.order)
            self.order.append(slot)
            self._steps[slot], self._changes[slot] = step.ravel(), change.ravel()
            self._products[slot] = product

    def direction(self, gradient: Array, preconditioner: Preconditioner) -> Array:
        order = np.array(self.order, np.int64)
        pairs = self._steps, self._changes, order, self._products, self._factors
        vector = -gradient
        vectors.first_loop(*pairs, vector)
        vector = preconditioner.solve(vector)
        vectors.second_loop(*pairs, vector)
        return vector


def _shortening(promise: float, rise: float, bend: float) -> float:
    """The share to keep of a failed step, over which the slope grew by `bend`."""
    if not (rise < math.inf and bend > 0 and rise + promise > 0):
        return 0.1
    # The tangents at both ends meet halfway on a parabola, but far from its optimum a classifier's
    # loss is more like two straight lines, with the minimum near their corner.
    corner = 1 - (rise + promise) / bend
    share = promise / (2 * (rise + promise)) if 0.45 < corner < 0.55 else 0.7 * corner
    return min(max(share, 0.02), 0.7)


def _search(objective: Objective, start: Iterate, noise: float) -> tuple[Iterate, float]:
    """The point reached and its step size, which is zero if no point is lower than `start`."""
    best, low, high, size, n_evaluations = start, 0.0, math.inf, 1.0, start.n_evaluations
    for _ in range(_MOST_TRIALS):
        raise_if_cancelled()
        theta = start.theta + size * start.direction
        value, gradient = objective.evaluate(theta)
        n_evaluations += 1
        trial = Iterate(theta, value, gradient, start.direction, -dot(gradient, start.direction), 0)
        rise, bend = value - start.value, size * (start.slope - trial.slope)
        if abs(rise) < noise:  # the slopes are more exact
            rise = bend / 2 - size * start.slope
        if rise <= -SUFFICIENT_DECREASE * size * start.slope and math.isfinite(bend):
            best, low = trial, size
            if trial.slope <= _STILL_STEEP * start.slope or high < 2 * low:
                break
            size = min(4 * low, (low + high) / 2)
        elif low:
            high, size = size, (low + size) / 2
            if high < 1.5 * low:
                break
        else:
            high, size = size, size * _shortening(size * start.slope, rise, bend)
    return best._replace(n_evaluations=n_evaluations), low


def iterates(
    objective: Objective,
    theta: Array,
    preconditioner: Preconditioner | None = None,
    rounding: float = 0.0,
) -> Iterator[Iterate]:
    """The start and each later point, until no step gains. The caller chooses when to stop.

    `rounding` is the relative error of the objective's values.
    """
    value, gradient = objective.evaluate(theta)
    point, history = Iterate(theta, value, gradient, gradient, 0.0, 1), _History(theta.size)
    if preconditioner is None:
        preconditioner = ScaledDiagonal(1 / max(math.sqrt(dot(gradient, gradient)), 1e-300))
    size = 1.0
    while True:
        if preconditioner.prepare(point.gradient):
            history.order.clear()
        direction = history.direction(point.gradient, preconditioner)
        point = point._replace(direction=direction, slope=-dot(direction, point.gradient))
        if size:
            yield point
        noise = rounding * (1 + abs(point.value))
        found, size = _search(objective, point, noise) if point.slope > 0 else (point, 0.0)
        if size:
            step, change = found.theta - point.theta, found.gradient - point.gradient
            history.add(step, change)
            preconditioner.learn(step, change, size * size * point.slope)
        elif history.order:
            history.order.clear()
        else:
            return
        point = found
