"""The choice of method and of starting point."""

import math

import numpy as np

from fastclf._compute import Array
from fastclf._compute.blas import single_blas_thread
from fastclf._estimator.progress import ignore
from fastclf.linear_model import _lbfgs, _newton
from fastclf.linear_model._curvature import Curvature, chances_for
from fastclf.linear_model._passes import PanelPass, StandardisedPass, count_pairs
from fastclf.linear_model._problem import NO_CHANCES, Limits, Problem, Rows, Solution

# Newton's method is used while the Hessian has this few cells a row, or products in all.
_CHEAP_HESSIAN_ROW = 300
_CHEAP_HESSIAN = 4_000_000
_MOST_LASSO_PARAMETERS = 700
_DEAR_LASSO_PARAMETERS = 200
_SAMPLE_SHARE = 32
_LEAST_SAMPLE = 1024


def _suits_newton(problem: Problem, n_rows: int) -> bool:
    n_outputs, width = problem.shape
    cells, size = count_pairs(problem.rows.n_classes) * width**2, n_outputs * width
    if not problem.is_dense:
        return False
    if problem.has_l1:
        return size <= _MOST_LASSO_PARAMETERS
    return cells <= _CHEAP_HESSIAN_ROW or n_rows * cells + size**3 <= _CHEAP_HESSIAN


def _gradient_pass(
    problem: Problem, rows: Rows, chances: Array = NO_CHANCES
) -> PanelPass | StandardisedPass:
    if problem.is_narrow:
        return PanelPass(rows, problem.scaling, False, chances)
    return StandardisedPass(rows, problem.scaling, chances)


def _by_lbfgs(
    problem: Problem, rows: Rows, theta: Array, is_near: bool, limits: Limits
) -> Solution:
    chances = NO_CHANCES if problem.has_l1 else chances_for(rows)
    passes = _gradient_pass(problem, rows, chances)
    curvature = Curvature(rows, problem.scaling, chances, passes.cost_ns, is_near)
    return _lbfgs.minimise(passes, curvature, theta, problem.has_l1, limits)


def _minimise(
    problem: Problem, rows: Rows, theta: Array, is_near: bool, limits: Limits
) -> Solution:
    has_l1, scaling = problem.has_l1, problem.scaling
    is_newton = _suits_newton(problem, len(rows.codes))
    if is_newton and not has_l1:  # the one route without BLAS, which is slow to limit
        return _newton.minimise(PanelPass(rows, scaling, True), theta, False, limits)
    with single_blas_thread():
        if not is_newton:
            return _by_lbfgs(problem, rows, theta, is_near, limits)
        if theta.size >= _DEAR_LASSO_PARAMETERS:  # cheap steps find most of the signs
            theta = _by_lbfgs(problem, rows, theta, is_near, Limits(1e-3, 3, ignore)).theta
        return _newton.minimise(PanelPass(rows, scaling, True), theta, True, limits)


def _spread_sample(n_rows: int, count: int) -> Array:
    """One row from each of `count` equal stretches, at places that follow no short period."""
    order = np.arange(count)
    stretch = n_rows // count
    return order * stretch + ((order * order * 2654435761 >> 8 & 0xFFFF) * stretch >> 16)


def _fit_sample(problem: Problem) -> Array | None:
    """Most steps of a long fit only find the optimum's neighbourhood, as a sample can."""
    rows, (n_outputs, width) = problem.rows, problem.shape
    count = len(rows.codes) // _SAMPLE_SHARE
    if count < max(_LEAST_SAMPLE, 50 * n_outputs * width):
        return None
    sample = rows.take(_spread_sample(len(rows.codes), count))
    if np.bincount(sample.codes, minlength=rows.n_classes).min() < 10 * width:
        return None
    limits = Limits(1e-2, 10 if _suits_newton(problem, count) else 2, ignore)
    found = _minimise(problem, sample, problem.start(), False, limits)
    # A sample that takes long is nearly separable, and its optimum far from the whole's.
    return found.theta if found.is_converged else None


def _beats_guessing(problem: Problem, theta: Array) -> bool:
    objective = _gradient_pass(problem, problem.rows).evaluate(theta)[0]
    return objective <= math.log(problem.rows.n_classes)


def solve(problem: Problem, start: Array | None, is_near: bool, limits: Limits) -> Solution:
    """Minimise from `start`, if it is known to be near the optimum or proves to be of use."""
    if limits.max_iter == 0:
        return Solution(np.zeros(problem.shape) if start is None else start, 0, False)
    if start is None or not (is_near or _beats_guessing(problem, start)):
        start = _fit_sample(problem)
    if start is None:
        return _minimise(problem, problem.rows, problem.start(), False, limits)
    return _minimise(problem, problem.rows, start, True, limits)


def extrapolate(path: list[tuple[float, Array]], position: float) -> Array:
    """A guess at the point at `position` of a path that straightens or comes to rest."""
    (last, point), earlier = path[-1], path[-3:-1]
    if len(earlier) < 2 or not earlier[0][0] < earlier[1][0] < last < position < math.inf:
        return point
    (first, oldest), (second, older) = earlier
    with np.errstate(all="ignore"):
        speed, earlier_speed = (
            (point - older) / (last - second),
            (older - oldest) / (second - first),
        )
        slowing = np.nan_to_num(speed / earlier_speed).clip(0, 1)
        guess = point + speed * slowing * min(position - last, last - second)
        return np.where(guess * point > 0, guess, point)
