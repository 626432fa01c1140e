"""Newton's method with the exact Hessian, for few parameters.

With an L1 penalty each step minimises the quadratic model plus that penalty (Lee, Sun and
Saunders, "Proximal Newton-type methods for minimizing composite functions", 2014). A step that
fails is damped rather than shortened (Levenberg, 1944): outliers and rare classes leave nearly flat
directions, which would take up all of a shortened step.
"""

import numpy as np
from scipy.linalg import lapack

from fastclf._compute import Array
from fastclf._compute.threads import raise_if_cancelled
from fastclf.linear_model._kernels import algebra, lasso
from fastclf.linear_model._kernels.moments import LASSO
from fastclf.linear_model._kernels.steps import ROUNDING, SUFFICIENT_DECREASE, is_near
from fastclf.linear_model._passes import PanelPass
from fastclf.linear_model._problem import Limits, Solution

SAFE_STEP = 0.01  # a squared length up to which the last step needs no check
_MOST_COMPILED_STEPS = 30
_MOST_TRIALS = 60
_MOST_LASSO_ROUNDS = 40
_STIFFENING = 4.0
_LOOSENING = 0.2


def damped_cholesky(matrix: Array, damping: float) -> Array:
    """LAPACK's factor of a matrix given by its lower half, damped until there is one."""
    diagonal, cholesky = matrix.diagonal().copy(), lapack.get_lapack_funcs("potrf", [matrix])
    while True:
        np.fill_diagonal(matrix, np.where(diagonal > 0, diagonal * (1 + damping), 1.0))
        factor, failure = cholesky(matrix.T, clean=False)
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


def _lasso_target(
    passes: PanelPass, theta: Array, sums: Array, damping: float
) -> tuple[float, Array]:
    """Coordinate descent finds the signs, and a direct solve finishes what it would crawl to."""
    _, gradient, hessian = passes.expand(theta, sums)
    hessian.ravel()[:: theta.size + 1] += damping
    start, l1 = theta.ravel(), np.tile(passes.scaling[LASSO], len(theta))
    values, slopes, slope = start.copy(), gradient.copy(), 0.0
    for _ in range(_MOST_LASSO_ROUNDS):
        lasso.sweep_matrix(hessian, slopes, l1, values, 10 + theta.size // 8)
        while not _solve_on_support(hessian, slopes, l1, values):  # the support shrinks
            raise_if_cancelled()
        gain = lasso.sweep_matrix(hessian, slopes, l1, values, 1)
        slope = float(gradient @ (start - values) + l1 @ (abs(start) - abs(values)))
        if gain <= 1e-6 * abs(slope) + 1e-30:
            break
    target = values.reshape(theta.shape)
    if len(target) > 1:
        target[:, -1] -= target[:, -1].mean()
    return slope, target


def _squared_distance(first: Array, second: Array) -> float:
    step = first - second
    return float(np.vdot(step, step))


def minimise(passes: PanelPass, theta: Array, has_l1: bool, limits: Limits) -> Solution:
    tol, max_iter, report, polishes = limits
    goals = (tol / 10, tol * tol * 1e-5) if polishes else (tol * 10, tol * tol * 10)
    work = np.empty((theta.size + 1, theta.size))

    def measure(point: Array) -> tuple[Array, float]:
        sums = passes.sums(point)
        return sums, algebra.finish_panel(sums, point, passes.scaling, work)

    def aim(damping: float) -> tuple[float, Array]:
        """The slope down to the damped model's minimum, and that point."""
        if has_l1:
            return _lasso_target(passes, theta, sums, damping)
        target = np.empty(theta.shape)
        return algebra.newton_target(sums, theta, passes.scaling, damping, work, target), target

    n_taken, damping, earlier_slope = 0, 0.0, 0.0
    if passes.is_brief and not has_l1 and theta is not passes.last_point:
        most = min(max_iter, _MOST_COMPILED_STEPS)
        n_taken, objective, earlier_slope = passes.take_steps(theta, goals, most, work)
        theta, sums = passes.last_point, passes.sums(passes.last_point)
        report(n_taken, objective=objective)
    else:
        sums, objective = measure(theta)
    for n_iter in range(n_taken + 1, max_iter + 1):
        slope, target = aim(damping)
        if damping and is_near(
            objective, slope, earlier_slope, goals
        ):  # damping understates what is left
            damping, (slope, target) = 0.0, aim(0.0)
        if is_near(objective, slope, earlier_slope, goals):
            is_safe = _squared_distance(target, theta) < SAFE_STEP
            return Solution(
                target if is_safe or measure(target)[1] <= objective else theta, n_iter, True
            )
        for _ in range(_MOST_TRIALS):
            found = measure(target)
            decrease = objective - found[1]
            if decrease >= SUFFICIENT_DECREASE * slope - ROUNDING * (1 + objective):
                break
            # The model's curvature along the step; to add this is to halve the step.
            curvature = slope / max(_squared_distance(target, theta), 1e-300)
            damping = max(damping + _STIFFENING * curvature, 1e-14)
            slope, target = aim(damping)
        else:
            return Solution(theta, n_iter, False)
        if decrease > 0.35 * slope:  # the model promised half the slope
            damping *= _LOOSENING
        theta, (sums, objective), earlier_slope = target, found, slope
        report(n_iter, objective=objective)
    return Solution(theta, max_iter, False)
