"""The choice of method and of starting point."""

import math

import numpy as np

from fastclf._compute import Array
from fastclf._compute.blas import single_blas_thread
from fastclf._estimator.progress import Report, ignore
from fastclf.linear_model import _lbfgs, _newton
from fastclf.linear_model._curvature import Curvature, chances_for
from fastclf.linear_model._passes import PanelPass, StandardisedPass, count_pairs
from fastclf.linear_model._problem import NO_CHANCES, Problem, Rows, Solution

# Newton's method is used while the Hessian has this few cells a row, or products in all.
_CHEAP_HESSIAN_ROW = 300
_CHEAP_HESSIAN = 4_000_000
_MOST_LASSO_PARAMETERS = 700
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


def _minimise(
    problem: Problem, rows: Rows, theta: Array, tol: float, max_iter: int, report: Report
) -> Solution:
    has_l1, scaling = problem.has_l1, problem.scaling
    is_newton = _suits_newton(problem, len(rows.codes))
    if is_newton and not has_l1:
        return _newton.minimise(PanelPass(rows, scaling, True), theta, False, tol, max_iter, report)
    with single_blas_thread():
        if is_newton:
            passes = PanelPass(rows, scaling, True)
            return _newton.minimise(passes, theta, True, tol, max_iter, report)
        chances = NO_CHANCES if has_l1 else chances_for(rows)
        gradients = _gradient_pass(problem, rows, chances)
        curvature = Curvature(rows, scaling, chances, gradients.cost_ns, has_l1)
        return _lbfgs.minimise(gradients, curvature, theta, has_l1, tol, max_iter, report)


def _spread_sample(n_rows: int, count: int) -> Array:
    """One row from each of `count` equal stretches, at places that follow no short period."""
    order = np.arange(count)
    stretch = n_rows // count
    return order * stretch + ((order * order * 2654435761 >> 8 & 0xFFFF) * stretch >> 16)


def _start_from_sample(problem: Problem) -> Array:
    """Most steps of a long fit only find the optimum's neighbourhood, as a sample can."""
    rows, theta = problem.rows, problem.start()
    count = len(rows.codes) // _SAMPLE_SHARE
    if count < max(_LEAST_SAMPLE, 50 * theta.size):
        return theta
    sample = rows.take(_spread_sample(len(rows.codes), count))
    if np.bincount(sample.codes, minlength=rows.n_classes).min() < 10 * theta.shape[1]:
        return theta
    is_newton = _suits_newton(problem, count)
    found = _minimise(problem, sample, theta, 1e-2, 10 if is_newton else 2, ignore)
    # A sample that takes long is nearly separable, and its optimum far from the whole's.
    return found.theta if found.is_converged else theta


def _better_start(problem: Problem, given: Array) -> Array:
    passes, plain = _gradient_pass(problem, problem.rows), problem.start()
    objective = passes.evaluate(given)[0]
    return given if objective <= math.log(problem.rows.n_classes) else plain


def solve(
    problem: Problem, start: Array | None, tol: float, max_iter: int, report: Report
) -> Solution:
    """Minimise from `start`, unless there is none or it is worse than guessing."""
    if max_iter == 0:
        return Solution(np.zeros(problem.shape) if start is None else start, 0, False)
    theta = _start_from_sample(problem) if start is None else _better_start(problem, start)
    return _minimise(problem, problem.rows, theta, tol, max_iter, report)
