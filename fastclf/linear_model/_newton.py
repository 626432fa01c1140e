"""Newton's method with the exact Hessian, for few parameters.

With an L1 penalty each step minimises the quadratic model plus that penalty (Lee, Sun and
Saunders, "Proximal Newton-type methods for minimizing composite functions", 2014).
"""

import math

import numpy as np
from scipy.linalg import lapack

from fastclf._compute import Array
from fastclf._compute.threads import raise_if_cancelled
from fastclf.linear_model._kernels import algebra, lasso
from fastclf.linear_model._kernels.moments import LASSO
from fastclf.linear_model._passes import PanelPass
from fastclf.linear_model._problem import Limits, Solution

SUFFICIENT_DECREASE = 1e-4
LEAST_OBJECTIVE = 1e-4  # gains are relative to the objective, which separable classes take to zero
_ROUNDING = 1e-14
_MOST_HALVINGS = 60
_MOST_LASSO_ROUNDS = 40


def damped_cholesky(matrix: Array, damping: float) -> Array:
    """LAPACK's factor of a matrix given by its lower half, damped until there is one."""
    diagonal = matrix.diagonal().copy()
    while True:
        np.fill_diagonal(matrix, np.where(diagonal > 0, diagonal * (1 + damping), 1.0))
        factor, failure = lapack.dpotrf(matrix.T, clean=False)
        if not failure or damping > 1:
            return factor
        damping *= 100


def _solve_on_support(hessian: Array, slopes: Array, l1: Array, values: Array) -> bool:
    """Move towards the minimum for the present signs; return whether it was reached."""
    free = np.flatnonzero((values != 0) | (l1 == 0))
    if not len(free):
        return True
    present, rows = values[free], hessian[free]
    factor = damped_cholesky(rows[:, free], 1e-10)
    step = -lapack.dpotrs(factor, slopes[free] + l1[free] * np.sign(present))[0]
    crossing = np.flatnonzero((l1[free] > 0) & (np.sign(present) * (present + step) < 0))
    if len(crossing):
        reaches = -present[crossing] / step[crossing]
        step *= reaches.min()
        first = crossing[reaches.argmin()]
        step[first] = -present[first]
    values[free] += step
    slopes += step @ rows
    return not len(crossing)


def _lasso_target(passes: PanelPass, theta: Array) -> tuple[float, float, Array]:
    """Coordinate descent finds the signs, and a direct solve finishes what it would crawl to."""
    objective, gradient, hessian = passes.expand(theta)
    start, l1 = theta.ravel(), np.tile(passes.scaling[LASSO], len(theta))
    values, slopes, slope = start.copy(), gradient.copy(), 0.0
    if not objective < math.inf:
        return objective, slope, theta
    for _ in range(_MOST_LASSO_ROUNDS):
        lasso.sweep_matrix(hessian, slopes, l1, values, 10 + theta.size // 8)
        is_reached = _solve_on_support(hessian, slopes, l1, values)
        gain = lasso.sweep_matrix(hessian, slopes, l1, values, 1)
        slope = float(gradient @ (start - values) + l1 @ (abs(start) - abs(values)))
        if gain <= (1e-6 if is_reached else 1e-9) * abs(slope) + 1e-30:
            break
        raise_if_cancelled()
    target = values.reshape(theta.shape)
    if len(target) > 1:
        target[:, -1] -= target[:, -1].mean()
    return objective, slope, target


def minimise(passes: PanelPass, theta: Array, has_l1: bool, limits: Limits) -> Solution:
    tol, max_iter, report = limits
    work = np.empty((theta.size + 1, theta.size))

    def look_from(point: Array) -> tuple[float, float, Array]:
        if has_l1:
            return _lasso_target(passes, point)
        target = np.empty(point.shape)
        found = algebra.newton_target(passes.sums(point), point, passes.scaling, work, target)
        return found[0], found[1], target

    objective, slope, target = look_from(theta)
    earlier_slope = 0.0
    for n_iter in range(1, max_iter + 1):
        # Convergence is quadratic, so two slopes foretell what the step will leave to gain.
        ratio = slope / earlier_slope if slope < earlier_slope else 1.0
        gain = slope / (objective + LEAST_OBJECTIVE)
        if gain <= _ROUNDING or (gain <= tol / 10 and gain * ratio * ratio <= tol * tol * 1e-5):
            return Solution(target, n_iter, True)
        trial, size, earlier_slope = target, 1.0, slope
        for _ in range(_MOST_HALVINGS):
            found = look_from(trial)
            allowance = _ROUNDING * (1 + objective) - SUFFICIENT_DECREASE * size * slope
            if found[0] <= objective + allowance:
                break
            size *= 0.5 if size > 0.1 else 0.1
            trial = theta + size * (target - theta)
        else:
            return Solution(theta, n_iter, gain <= tol * tol)
        theta, (objective, slope, target) = trial, found
        report(n_iter, objective=objective)
    return Solution(theta, max_iter, False)
