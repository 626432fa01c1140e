"""The fit of a linear model with a smooth loss, by the route that suits the rows."""

import math
from collections.abc import Callable

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import run_tasks, thread_count
from fastclf._linear import lasso, methods
from fastclf._linear.curvature import Curvature
from fastclf._linear.dense import DenseObjective
from fastclf._linear.gram import RowSpan
from fastclf._linear.losses import Loss, Softmax
from fastclf._linear.objective import FREE_INTERCEPT, LinearObjective
from fastclf._linear.penalties import Penalty
from fastclf._linear.recoding import choose_sparse_recoding
from fastclf._linear.routes import Route, choose_route
from fastclf._linear.samples import Fit, Model, Samples
from fastclf._linear.sparse import SparseObjective
from fastclf._optimize import newton
from fastclf._optimize.objective import Limits, Solution

_LEAST_SHARED_CELLS = 30_000  # below, a fit is mostly Python, which threads cannot share


def make_objective(samples: Samples, loss: Loss, intercept_scale: float) -> LinearObjective:
    if not samples.is_sparse:
        return DenseObjective(samples, loss, intercept_scale)
    samples.check_finite()
    recoding = choose_sparse_recoding(samples, intercept_scale == FREE_INTERCEPT)
    return SparseObjective(samples.changed(recoding.apply), loss, intercept_scale, recoding)


def fit_each_class(solve: Callable[[int], Fit], samples: Samples, limits: Limits) -> Fit:
    """The fits of each class against the rest, side by side, as one. Classes are reported."""
    n_classes = samples.n_classes
    coef = np.empty((n_classes, samples.X.shape[1]), order="F" if samples.is_sparse else "C")
    model, outcomes = Model(coef, np.empty(n_classes)), list[tuple[int, bool]]()

    def solve_class(code: int, _: int) -> None:
        ((coef[code],), (model.intercept[code],)), n_iter, is_converged = solve(code)
        outcomes.append((n_iter, is_converged))
        limits.report(len(outcomes))

    is_shared = samples.shape[0] * samples.X.row_cells >= _LEAST_SHARED_CELLS
    n_threads = thread_count(samples.n_jobs) if is_shared else 1
    run_tasks(solve_class, n_classes, n_threads, long=is_shared)
    counts, flags = zip(*outcomes, strict=True)
    return Fit(model, max(counts), all(flags))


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
        self._objective: LinearObjective | None = None
        self._curvature: Curvature | None = None
        self._span: tuple[RowSpan, Solver] | None = None
        self._span_types = [np.float64, np.float32]  # yet to be tried, the last first

    @property
    def objective(self) -> LinearObjective:
        if self._objective is None:
            self._objective = make_objective(self.samples, self.loss, self.intercept_scale)
        return self._objective

    def route(self, penalty: Penalty) -> Route:
        n_classes = self.samples.n_classes if isinstance(self.loss, Softmax) else 2
        return choose_route(self.samples, n_classes, penalty, bool(self._path))

    def against_rest(self, code: int) -> "Solver":
        objective = self.objective.against_rest(code)
        solver = Solver(objective.samples, self.loss, self.intercept_scale)
        solver._objective, solver._span_types = objective, []
        return solver

    def offset_scores(self, offsets: Array) -> None:
        """Add these, outputs x padded rows, to the rows' scores in later fits."""
        self.objective.offset_scores(offsets)
        self._span, self._span_types = None, []

    def solve(self, penalty: Penalty, limits: Limits, start: Model | None = None) -> Fit:
        """A `start` is used if it is better than guessing."""
        route = self.route(penalty)
        if route is Route.ROW_SPAN and limits.max_iter:
            found, is_exact = self._solve_in_span(penalty, limits)
            if found and is_exact:
                return found
            start = found.model if found else start
        objective = self.objective
        if not objective.penalise(penalty.divided(self.samples.total_weight)):
            self._curvature = None
        place = -math.log(penalty.strength) if penalty.strength else math.inf
        if self.samples.n_classes > 2 and not isinstance(self.loss, Softmax):
            found = self._solve_each_class(penalty, limits, start)
        else:
            theta, n_iter, is_converged = self._minimise(route, place, limits, start)
            theta = objective.centred(theta.copy()) if penalty.l1 else theta
            found = Fit(objective.to_model(theta), n_iter, is_converged)
            if penalty.l1 and self.intercept_scale == FREE_INTERCEPT and self.samples.n_outputs > 1:
                found.model.intercept[:] -= found.model.intercept.mean()  # as under L2
        self._path = [*self._path[-2:], (place, found.model)]
        return found

    def _minimise(
        self, route: Route, place: float, limits: Limits, start: Model | None
    ) -> Solution:
        objective = self.objective
        near = None if start is None else objective.from_model(start)
        if not limits.max_iter:
            return Solution(objective.zeros() if near is None else near, 0, False)
        if near is not None:
            is_useful = objective.evaluate(near)[0] <= objective.evaluate(objective.start())[0]
            near = near if is_useful else None
        elif self._path:
            near, limits = self._resume(route, place), limits._replace(polishes=False)
        if near is None and isinstance(objective, DenseObjective):
            near = methods.fit_sample(objective, route)
        theta = objective.start() if near is None else near
        if route is Route.WORKING_SET:
            return lasso.minimise(objective, theta, limits)
        if not isinstance(objective, DenseObjective):
            return newton.minimise(objective.expand, theta, limits)
        if route is Route.NEWTON:
            return methods.by_newton(objective, theta, limits)
        self._curvature = self._curvature or Curvature(objective, near is not None)
        return methods.by_lbfgs(objective, self._curvature, theta, limits)

    def _resume(self, route: Route, place: float) -> Array:
        objective = self.objective
        is_newton = route is Route.NEWTON
        if is_newton and isinstance(objective, DenseObjective) and objective.last_expanded.size:
            return objective.last_expanded  # from where the first step needs no pass
        path = [(at, objective.from_model(model)) for at, model in self._path]
        return objective.centred(methods.extrapolate(path, place))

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
            # Steps in the span are cheap.
            reduced = solver.solve(penalty, limits._replace(tol=limits.tol / 10))
            model, error = span.lift(reduced.model)
            found = reduced._replace(model=model)
            if error <= max(limits.tol, 1e-9):
                return found, True
            self._span = None
        return found, False

    def _solve_each_class(self, penalty: Penalty, limits: Limits, start: Model | None) -> Fit:
        given = self._path[-1][1] if self._path and start is None else start

        def solve(code: int) -> Fit:
            own = given and given.part(slice(code, code + 1))
            return self.against_rest(code).solve(penalty, Limits(limits.tol, limits.max_iter), own)

        return fit_each_class(solve, self.samples, limits)
