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
_CHEAP_HESSIAN_ROW = 1000
_CHEAP_HESSIAN_ROW_ON_PATH = 4000  # where each fit needs few steps
_CHEAP_HESSIAN = 4_000_000
_MOST_LASSO_PARAMETERS = 700
_DEAR_LASSO_PARAMETERS = 200
_SAMPLE_SHARE = 32
_LEAST_SAMPLE = 1024

Model = tuple[Array, Array]  # coefficients and intercepts


def _suits_newton(problem: Problem, n_rows: int, cheap_row: int = _CHEAP_HESSIAN_ROW) -> bool:
    n_outputs, width = problem.shape
    cells, size = count_pairs(problem.rows.n_classes) * width**2, n_outputs * width
    if not problem.is_dense:
        return False
    if problem.has_l1:
        return size <= _MOST_LASSO_PARAMETERS
    return cells <= cheap_row or n_rows * cells + size**3 <= _CHEAP_HESSIAN


def _gradient_pass(
    problem: Problem, rows: Rows, chances: Array = NO_CHANCES
) -> PanelPass | StandardisedPass:
    if problem.is_narrow:
        return PanelPass(rows, problem.scaling, False, chances)
    return StandardisedPass(rows, problem.scaling, chances)


class _Method:
    """Newton's method or L-BFGS on some rows, with what it has learnt about their Hessian."""

    def __init__(self, problem: Problem, rows: Rows, is_newton: bool, is_near: bool) -> None:
        self._has_l1, scaling = problem.has_l1, problem.scaling
        self.exact = PanelPass(rows, scaling, True) if is_newton else None
        # Before dear steps of the lasso, cheap ones find most of the signs.
        self._uses_lbfgs = not is_newton or (
            self._has_l1 and math.prod(problem.shape) >= _DEAR_LASSO_PARAMETERS
        )
        if self._uses_lbfgs:
            chances = NO_CHANCES if self._has_l1 else chances_for(rows)
            self._passes = _gradient_pass(problem, rows, chances)
            self._curvature = Curvature(rows, scaling, chances, self._passes.cost_ns, is_near)

    def _by_lbfgs(self, theta: Array, limits: Limits) -> Solution:
        return _lbfgs.minimise(self._passes, self._curvature, theta, self._has_l1, limits)

    def minimise(self, theta: Array, limits: Limits) -> Solution:
        if self.exact and not self._has_l1:  # the one route without BLAS, which is slow to limit
            return _newton.minimise(self.exact, theta, False, limits)
        with single_blas_thread():
            if self.exact is None:
                return self._by_lbfgs(theta, limits)
            if self._uses_lbfgs and theta is not self.exact.last_point:
                theta = self._by_lbfgs(theta, Limits(1e-3, 3, ignore)).theta
            return _newton.minimise(self.exact, theta, True, limits)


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
    is_newton = _suits_newton(problem, count)
    limits = Limits(1e-2, 10 if is_newton else 2, ignore)
    found = _Method(problem, sample, is_newton, False).minimise(problem.start(), limits)
    # A sample that takes long is nearly separable, and its optimum far from the whole's.
    return found.theta if found.is_converged else None


def _beats_guessing(problem: Problem, theta: Array) -> bool:
    objective = _gradient_pass(problem, problem.rows).evaluate(theta)[0]
    return objective <= math.log(problem.rows.n_classes)


def _extrapolate(path: list[tuple[float, Array]], position: float) -> Array:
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


class Solver:
    """Fits of one problem under ever weaker penalties, each resuming from those before it."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._path: list[tuple[float, Array]] = []  # places along -log(strength), and optima

    def solve(self, l2: float, l1: float, start: Model | None, limits: Limits) -> Solution:
        """`start` serves the first fit, if it proves to be of use."""
        place = -math.log(l2 + l1) if l2 + l1 else math.inf
        if self._path:
            theta, limits = self._resume(l2, l1, place), limits._replace(polishes=False)
        else:
            self.problem.penalise(l2, l1)
            given = None if start is None else self.problem.from_model(*start)
            if limits.max_iter == 0:
                return Solution(np.zeros(self.problem.shape) if given is None else given, 0, False)
            theta = self._begin(given)
        found = self._method.minimise(theta, limits)
        self._path = [*self._path[-2:], (place, found.theta)]
        return found

    def _begin(self, theta: Array | None) -> Array:
        problem = self.problem
        if theta is None or not _beats_guessing(problem, theta):
            theta = _fit_sample(problem)
        is_newton = _suits_newton(problem, len(problem.rows.codes))
        self._method = _Method(problem, problem.rows, is_newton, is_near=theta is not None)
        return problem.start() if theta is None else theta

    def _resume(self, l2: float, l1: float, place: float) -> Array:
        problem, exact = self.problem, self._method.exact
        is_newton = _suits_newton(problem, len(problem.rows.codes), _CHEAP_HESSIAN_ROW_ON_PATH)
        if problem.can_weaken(l2 + l1):
            problem.weaken(l2 + l1)
            if exact:
                return exact.last_point  # from where Newton's first step needs no pass
            if not is_newton:
                return problem.centred(_extrapolate(self._path, place))
        else:
            models = [(at, problem.to_model(theta)) for at, theta in self._path]
            problem.penalise(l2, l1)
            self._path = [(at, problem.from_model(*model)) for at, model in models]
        self._method = _Method(problem, problem.rows, is_newton, is_near=True)
        return problem.centred(_extrapolate(self._path, place))
