"""The minimisers on dense rows: when L-BFGS stops, and how a fit finds a good start."""

import math

import numpy as np

from fastclf._compute import Array, blas
from fastclf._linear.curvature import Curvature
from fastclf._linear.dense import DenseObjective
from fastclf._linear.routes import Route
from fastclf._optimize import lbfgs, newton
from fastclf._optimize.objective import LEAST_VALUE, SAFE_STEP, Limits, Solution

_STEPS_PER_ITERATION = 20  # of L-BFGS, which do about the work of a Newton step


def by_newton(objective: DenseObjective, theta: Array, limits: Limits) -> Solution:
    found = objective.take_full_steps(theta, limits)
    if found.is_converged:
        return found
    return newton.minimise(objective.expand, found.theta, limits, found.n_iter)


def by_lbfgs(
    objective: DenseObjective, curvature: Curvature, theta: Array, limits: Limits
) -> Solution:
    (tol, max_iter, report, polishes), rounding = limits, objective.rounding
    curvature.begin()
    gain = math.inf
    for n_steps, point in enumerate(lbfgs.iterates(objective, theta, curvature, rounding)):
        n_iter = n_steps // _STEPS_PER_ITERATION + 1
        if n_iter > max_iter:
            return Solution(point.theta, max_iter, False)
        scale = point.value + LEAST_VALUE
        earlier_gain, gain = gain, point.slope / scale
        # One step's promise may be a fluke of the approximate Hessian; two in a row are not.
        promise = max(gain, earlier_gain / 10) * curvature.staleness
        # What converges quickly is cheap to polish further.
        slack = max(((n_steps + 5) / 25) ** 4, 0 if polishes else 100)
        is_near = promise <= max(tol * min(tol * slack, 0.01), rounding**2)
        if gain == 0 or (
            is_near and curvature.gap(point.gradient) <= max(tol / 10, rounding) * scale
        ):
            last = point.theta + point.direction
            is_safe = blas.dot(point.direction, point.direction) < SAFE_STEP
            is_better = is_safe or objective.evaluate(last)[0] <= point.value
            return Solution(last if is_better else point.theta, n_iter, True)
        report(n_iter, objective=point.value)
    return Solution(point.theta, n_iter, gain <= max(tol * tol, rounding))


def fit_sample(objective: DenseObjective, route: Route) -> Array | None:
    """Most steps of a long fit only find the optimum's neighbourhood, as a sample can."""
    if route is Route.WORKING_SET or (part := objective.on_subsample()) is None:
        return None
    if route is Route.NEWTON:
        found = by_newton(part, objective.start(), Limits(1e-2, 10))
    else:
        found = by_lbfgs(part, Curvature(part, False), objective.start(), Limits(1e-2, 2))
    # A sample that takes long is nearly separable, and its optimum far from the whole's.
    return found.theta if found.is_converged else None


def extrapolate(path: list[tuple[float, Array]], position: float) -> Array:
    """A guess at the point at `position` of a path that straightens or comes to rest."""
    last, point = path[-1]
    if len(path) < 3 or not path[0][0] < path[1][0] < last < position < math.inf:
        return point
    (first, oldest), (second, older) = path[:2]
    with np.errstate(all="ignore"):
        speed = (point - older) / (last - second)
        slowing = np.nan_to_num(speed / (older - oldest) * (second - first)).clip(0, 1)
        guess = point + speed * slowing * min(position - last, last - second)
        return np.where(guess * point > 0, guess, point)
