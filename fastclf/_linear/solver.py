"""The fit of a linear model with a smooth loss: the choice of method and of starting point."""

import enum
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array, blas
from fastclf._compute.routes import RouteChoice
from fastclf._compute.threads import run_tasks, thread_count
from fastclf._data import Csr
from fastclf._linear.curvature import Curvature
from fastclf._linear.dense import DenseObjective, count_pairs
from fastclf._linear.gram import RowSpan
from fastclf._linear.lasso import WorkingSetQuadratic
from fastclf._linear.losses import Loss, Softmax
from fastclf._linear.objective import FREE_INTERCEPT, LinearObjective
from fastclf._linear.penalties import Penalty
from fastclf._linear.samples import Model, Samples
from fastclf._linear.sparse import SparseObjective
from fastclf._optimize import lbfgs, newton
from fastclf._optimize.objective import LEAST_VALUE, SAFE_STEP, Limits, Solution

STEPS_PER_ITERATION = 20  # of L-BFGS, which do about the work of a Newton step
_SAMPLE_SHARE = 32
_LEAST_SAMPLE = 1024
_LEAST_SHARED_CELLS = 30_000  # below, a fit is mostly Python, which threads cannot share


class Route(enum.Enum):
    NEWTON = enum.auto()
    LBFGS = enum.auto()
    NEWTON_CG = enum.auto()
    WORKING_SET = enum.auto()
    ROW_SPAN = enum.auto()


# The whole Hessian is used while it has this few cells a row, or products in all.
_CHEAP_HESSIAN_ROW = 1000
_CHEAP_HESSIAN_ROW_ON_PATH = 4000  # where each fit needs few steps
_CHEAP_HESSIAN = 4_000_000
_MOST_LASSO_PARAMETERS = 700
_LEAST_SPAN_WIDTH = 3  # columns for each row
_MOST_SPAN_ROWS = 2000


@RouteChoice
def choose_route(
    shape: tuple[int, int], n_classes: int, is_sparse: bool, penalty: Penalty, is_on_path: bool
) -> Route:
    n_rows, width = shape[0], shape[1] + 1
    cells, size = count_pairs(n_classes) * width**2, (1 if n_classes == 2 else n_classes) * width
    if penalty.l1:
        is_small = not is_sparse and size <= _MOST_LASSO_PARAMETERS
        return Route.NEWTON if is_small else Route.WORKING_SET
    if is_sparse:
        return Route.NEWTON_CG
    cheap_row = _CHEAP_HESSIAN_ROW_ON_PATH if is_on_path else _CHEAP_HESSIAN_ROW
    if cells <= cheap_row or n_rows * cells + size**3 <= _CHEAP_HESSIAN:
        return Route.NEWTON
    is_wide = penalty.l2 and n_rows <= min(shape[1] / _LEAST_SPAN_WIDTH, _MOST_SPAN_ROWS)
    return Route.ROW_SPAN if is_wide else Route.LBFGS


class Fit(NamedTuple):
    model: Model
    n_iter: int
    is_converged: bool


def make_objective(
    samples: Samples, loss: Loss, intercept_scale: float, as_given: bool = False
) -> LinearObjective:
    kind = SparseObjective if isinstance(samples.X, Csr) else DenseObjective
    return kind(samples, loss, intercept_scale, as_given)


def _by_lbfgs(
    objective: DenseObjective, curvature: Curvature, theta: Array, limits: Limits
) -> Solution:
    (tol, max_iter, report, polishes), rounding = limits, objective.rounding
    curvature.begin()
    gain = math.inf
    for n_steps, point in enumerate(lbfgs.iterates(objective, theta, curvature, rounding)):
        n_iter = n_steps // STEPS_PER_ITERATION + 1
        if n_iter > max_iter:
            return Solution(point.theta, max_iter, False)
        earlier_gain, gain = gain, point.slope / (point.value + LEAST_VALUE)
        # One step's promise may be a fluke of the approximate Hessian; two in a row are not.
        promise = max(gain, earlier_gain / 10) * curvature.staleness
        # What converges quickly is cheap to polish further.
        slack = max(((n_steps + 5) / 25) ** 4, 0 if polishes else 100)
        if promise <= max(tol * min(tol * slack, 0.01), rounding**2) or gain == 0:
            last, is_safe = (
                point.theta + point.direction,
                blas.dot(point.direction, point.direction) < SAFE_STEP,
            )
            is_better = is_safe or objective.evaluate(last)[0] <= point.value
            return Solution(last if is_better else point.theta, n_iter, True)
        report(n_iter, objective=point.value)
    return Solution(point.theta, n_iter, gain <= max(tol * tol, rounding))


def _spread_sample(n_rows: int, count: int) -> Array:
    """One row from each of `count` equal stretches, at places that follow no short period."""
    order = np.arange(count)
    stretch = n_rows // count
    return order * stretch + ((order * order * 2654435761 >> 8 & 0xFFFF) * stretch >> 16)


def _fit_sample(objective: DenseObjective, route: Route) -> Array | None:
    """Most steps of a long fit only find the optimum's neighbourhood, as a sample can."""
    (n_outputs, width), n_rows = objective.shape, len(objective.X)
    count = n_rows // _SAMPLE_SHARE
    if count < max(_LEAST_SAMPLE, 50 * n_outputs * width) or route is Route.WORKING_SET:
        return None
    part = objective.on_rows(_spread_sample(n_rows, count))
    if np.bincount(part.samples.codes, minlength=part.samples.n_classes).min() < 10 * width:
        return None
    if route is Route.NEWTON:
        found = newton.minimise(part.expand, objective.start(), Limits(1e-2, 10))
    else:
        found = _by_lbfgs(part, Curvature(part, False), objective.start(), Limits(1e-2, 2))
    # A sample that takes long is nearly separable, and its optimum far from the whole's.
    return found.theta if found.is_converged else None


def _extrapolate(path: list[tuple[float, Array]], position: float) -> Array:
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


class Solver:
    """Minimises the sum of the rows' weighted losses plus a penalty.

    Each fit resumes from those before it, which pays best under ever weaker penalties. A margin
    loss with over two classes fits each against the rest.
    """

    def __init__(
        self, samples: Samples, loss: Loss, intercept_scale: float = FREE_INTERCEPT
    ) -> None:
        self.samples, self.loss, self.intercept_scale = samples, loss, intercept_scale
        self._path: list[tuple[float, Model]] = []  # places along -log(strength), and optima
        self._curvature: Curvature | None = None
        self._span: tuple[RowSpan, Solver] | None = None
        self._span_types = [np.float64, np.float32]  # yet to be tried, the last first

    @functools.cached_property
    def objective(self) -> LinearObjective:
        return make_objective(self.samples, self.loss, self.intercept_scale)

    def solve(self, penalty: Penalty, limits: Limits, start: Model | None = None) -> Fit:
        """A `start` is used if it is better than guessing. Coefficients may overflow."""
        samples = self.samples
        if samples.n_classes > 2 and not isinstance(self.loss, Softmax):
            return self._solve_each_class(penalty, limits, start)
        is_sparse, is_on_path = isinstance(samples.X, Csr), bool(self._path)
        route = choose_route(samples.X.shape, samples.n_classes, is_sparse, penalty, is_on_path)
        if route is Route.ROW_SPAN and limits.max_iter and not self._has_offsets():
            found, is_exact = self._solve_in_span(penalty, limits)
            if found and is_exact:
                return found
            start = found.model if found else start
        objective = self.objective
        if not objective.penalise(penalty.divided(samples.total_weight)):
            self._curvature = None
        place = -math.log(penalty.strength) if penalty.strength else math.inf
        if not limits.max_iter:
            theta = objective.zeros() if start is None else objective.from_model(start)
            return Fit(objective.to_model(theta), 0, False)
        near = (
            self._resume(route, place)
            if is_on_path and start is None
            else self._begin(route, start)
        )
        theta = objective.start() if near is None else near
        limits = limits._replace(polishes=False) if is_on_path else limits
        if route is Route.WORKING_SET:
            solution = newton.minimise(
                functools.partial(WorkingSetQuadratic, objective), theta, limits
            )
        elif route in (Route.NEWTON, Route.NEWTON_CG) or not isinstance(objective, DenseObjective):
            solution = newton.minimise(objective.expand, theta, limits)
        else:
            self._curvature = self._curvature or Curvature(objective, near is not None)
            solution = _by_lbfgs(objective, self._curvature, theta, limits)
        model = objective.to_model(
            objective.centred(solution.theta.copy()) if penalty.l1 else solution.theta
        )
        self._path = [*self._path[-2:], (place, model)]
        return Fit(model, solution.n_iter, solution.is_converged)

    def _has_offsets(self) -> bool:
        return "objective" in self.__dict__ and self.objective.targets.offsets.size > 0

    def _begin(self, route: Route, start: Model | None) -> Array | None:
        """A point near the optimum, if there is one to be had."""
        objective = self.objective
        if start is not None:
            theta = objective.from_model(start)
            if objective.evaluate(theta)[0] <= objective.evaluate(objective.start())[0]:
                return theta
        if isinstance(objective, DenseObjective) and not self._has_offsets():
            return _fit_sample(objective, route)
        return None

    def _resume(self, route: Route, place: float) -> Array:
        objective = self.objective
        if (
            route is Route.NEWTON
            and isinstance(objective, DenseObjective)
            and objective.last_expanded.size
        ):
            return objective.last_expanded  # from where the first step needs no pass
        path = [(at, objective.from_model(model)) for at, model in self._path]
        return objective.centred(_extrapolate(path, place))

    def _solve_in_span(self, penalty: Penalty, limits: Limits) -> tuple[Fit | None, bool]:
        """Products in float32 come first; the scores then show whether those were exact enough."""
        found = None
        while self._span or self._span_types:
            if self._span is None:
                may_shift = self.intercept_scale == FREE_INTERCEPT
                span = RowSpan(self.samples, may_shift, self._span_types.pop())
                if span.samples is None:
                    continue
                self._span = span, Solver(span.samples, self.loss, self.intercept_scale)
            span, solver = self._span
            reduced = solver.solve(penalty, limits)
            model, error = span.lift(reduced.model)
            found = reduced._replace(model=model)
            if error <= max(limits.tol, 1e-9):
                return found, True
            self._span = None
        return found, False

    def _solve_each_class(self, penalty: Penalty, limits: Limits, start: Model | None) -> Fit:
        def solve(code: int) -> Fit:
            solver = Solver(self.samples.against_rest(code), self.loss, self.intercept_scale)
            own = given and Model(given.coef[code : code + 1], given.intercept[code : code + 1])
            return solver.solve(penalty, Limits(limits.tol, limits.max_iter), own)

        given = self._path[-1][1] if self._path and start is None else start
        found = fit_each_class(solve, self.samples, limits)
        self._path = [(0.0, found.model)]
        return found


def fit_each_class(solve: Callable[[int], Fit], samples: Samples, limits: Limits) -> Fit:
    """The fits of each class against the rest, side by side, as one. Classes are reported."""
    n_classes, is_sparse = samples.n_classes, isinstance(samples.X, Csr)
    coef = np.empty((n_classes, samples.X.shape[1]), order="F" if is_sparse else "C")
    model, outcomes = Model(coef, np.empty(n_classes)), list[tuple[int, bool]]()

    def solve_class(code: int, _: int) -> None:
        ((coef[code],), (model.intercept[code],)), n_iter, is_converged = solve(code)
        outcomes.append((n_iter, is_converged))
        limits.report(len(outcomes))

    is_small = len(samples.codes) * samples.X.row_cells < _LEAST_SHARED_CELLS
    run_tasks(
        solve_class, n_classes, 1 if is_small else thread_count(samples.n_jobs), long=not is_small
    )
    counts, flags = zip(*outcomes, strict=True)
    return Fit(model, max(counts), all(flags))
