"""The problem of two classes: following its route, warm starts along C, and folds."""

import contextlib
import functools
import math
from collections.abc import Callable

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import run_tasks
from fastclf._data import Rows
from fastclf._linear.dual import DualSolution, project_rows, solve_dual, squared_norms
from fastclf.svm import _routes
from fastclf.svm._bases import Basis, FeatureMap, find_landmarks
from fastclf.svm._dense import DenseGram
from fastclf.svm._gram import PrecomputedGram, SparseGram
from fastclf.svm._kernels.platt import N_FOLDS
from fastclf.svm._kernels.smo import carry_over
from fastclf.svm._newton import MOST_STEPS, Newton, NewtonFailed, Sample, Start
from fastclf.svm._routes import PairRoute, PairShape, choose_route
from fastclf.svm._smo import DualOutcome, DualSolver, KernelProblem, balance

_NARROWEST = 1e-10
_PILOT_ROWS = 128  # of each class


class BinaryProblem:
    """The first `n_positive` rows are the positive class."""

    def __init__(
        self, solver: DualSolver, rows: Array, weights: Array | None, n_positive: int
    ) -> None:
        self.solver, self.weights, self.n_positive = solver, weights, n_positive
        self.signs = np.ones(len(rows))
        self.signs[n_positive:] = -1
        self.problem = KernelProblem.at_zero(rows, self.signs)
        self.C = self.largest_cost = 0.0
        self.costs = self.signs
        self.basis: Basis | None = None
        self.primal: Array | None = None  # the weights in the basis, if it gave the last solution
        self.descent: DualSolution | None = None  # if coordinate descent gave the last solution
        self.may_use_newton = self.may_descend = True  # until they fail

    def solve(self, C: float) -> tuple[DualOutcome, int]:
        """Solve for a C no smaller than the last, starting from that solution; name the route."""
        solver, problem, growth = self.solver, self.problem, C / self.C if self.C else math.inf
        self._set_bounds(C)
        solver.prepare(len(self.signs), self.largest_cost)
        route = self._choose_route()
        if route.passes and self.may_descend:
            self.may_descend = self._descend(route.passes)
            if self.may_descend:
                return solver.solve(problem, self.signs), _routes.COORDINATE_DESCENT
        self.descent = None
        if route.newton is not None and self.may_use_newton:
            if self.primal is None and route.smo_steps:
                allowed = solver.most_steps
                solver.most_steps = min(solver.n_iter + route.smo_steps, allowed // 2)
                outcome = solver.solve(problem, self.signs)
                if outcome.violation <= solver.options.tol:
                    return outcome, _routes.SMO
                solver.most_steps = allowed
            try:
                self._solve_primal(route.newton, growth)
                return solver.solve(problem, self.signs), route.newton
            except NewtonFailed:
                self.may_use_newton = False
        self.primal = None
        return solver.solve(problem, self.signs), _routes.SMO

    def _set_bounds(self, C: float) -> None:
        dual, cut = self.problem.dual, self.n_positive
        if self.weights is None:
            self.costs, self.largest_cost = np.full(len(self.signs), C), C
        else:
            with np.errstate(over="ignore"):
                self.costs = C * self.weights
            self.largest_cost = self.costs.max(initial=0)
        if self.C:
            factor = carry_over(dual, self.signs, self.costs, C / self.C)
            self.problem.errors = self.problem.errors * factor
        dual.upper[:cut] = self.costs[:cut]
        np.negative(self.costs[cut:], out=dual.lower[cut:])
        self.C = C

    def _choose_route(self) -> PairRoute:
        gram, options, n_rows = self.solver.gram, self.solver.options, len(self.signs)
        is_hard = self.n_positive in (0, n_rows) or self.largest_cost == math.inf
        if options.smo_only or 0 <= options.max_iter < MOST_STEPS or is_hard:
            return PairRoute()
        if isinstance(gram, PrecomputedGram):
            return PairRoute()
        return choose_route(
            PairShape(
                gram.kernel,
                n_rows,
                gram.rows.shape[1],
                gram.rows.row_cells,
                isinstance(gram, DenseGram),
                8 * n_rows**2 <= options.cache_bytes,
                lambda: float(self.costs.mean()) * float(gram.squares[self.problem.rows].mean()),
                self._count_support,
            )
        )

    def _count_support(self) -> float:
        """From SMO on a sample, whose rows at their bounds stand for many; else infinity."""
        if self.primal is not None:
            return math.inf
        spans = (0, self.n_positive), (self.n_positive, len(self.signs))
        parts = [np.arange(start, stop, (stop - start) // _PILOT_ROWS + 1) for start, stop in spans]
        counts = [len(part) for part in parts]
        chosen, copies = np.concatenate(parts), np.repeat(np.ptp(spans, axis=1) / counts, counts)
        signs, costs = self.signs[chosen], self.costs[chosen] * copies
        pilot = KernelProblem.at_zero(self.problem.rows[chosen], signs)
        pilot.dual.upper[:], pilot.dual.lower[:] = costs * (signs > 0), -costs * (signs < 0)
        options = self.solver.options._replace(tol=0.1, max_iter=2 * len(chosen))
        solver = DualSolver(self.solver.gram, options, 1, self.solver.report)
        solver.prepare(len(chosen), math.inf)
        if solver.solve(pilot, signs).violation > options.tol:
            return math.inf
        return float(np.ceil(np.abs(pilot.dual.beta) / self.costs[chosen]).sum())

    @functools.cached_property
    def _linear_rows(self) -> tuple[Rows, Array, Array]:
        """A matrix, its squared norms, and this pair's places in it; dense rows are centred."""
        gram, rows = self.solver.gram, self.problem.rows
        if isinstance(gram, SparseGram):
            return gram.rows, gram.squares, rows
        assert isinstance(gram, DenseGram)
        centred = gram.rows.take(rows)
        np.subtract(centred.values, gram.origin, out=centred.values)
        return centred, squared_norms(centred), np.arange(len(rows))

    def _run_descent(self, costs: Array, tol: float, passes: int) -> DualSolution:
        (X, norms, rows), last = self._linear_rows, self.descent
        return solve_dual(
            X,
            norms,
            self.signs,
            costs,
            squared=False,
            intercept_scale=math.inf,
            tol=tol,
            max_iter=passes,
            rows=rows,
            start=last and (last.alpha, last.intercept),
            report=self.solver.report,
        )

    def _descend(self, passes: int) -> bool:
        """Move the dual problem to where coordinate descent ends, if that comes near enough."""
        solver = self.solver
        found = self._run_descent(
            self.costs, solver.options.tol / 2, min(passes, solver.most_steps // 2)
        )
        solver.n_iter += found.n_iter
        if not found.violation < 0.1:
            return False
        self.descent, self.primal = found, None
        # Free rows lie on the margin, and so are the first to give way.
        inside = np.select([found.alpha == self.costs], [self.signs], -self.signs * found.alpha)
        solver.restart(self.problem, self.signs, balance(self.signs * found.alpha, inside))
        return True

    @np.errstate(all="ignore")
    def _solve_primal(self, route: int, growth: float) -> None:
        """Move the dual problem to where Newton's method ends, with its true residuals."""
        solver, gram, rows = self.solver, self.solver.gram, self.problem.rows
        if self.basis is None and route == _routes.LOW_RANK:
            assert isinstance(gram, DenseGram)
            self.basis = find_landmarks(gram, rows, self.largest_cost, solver.n_threads)
        elif self.basis is None:
            assert not isinstance(gram, PrecomputedGram)
            self.basis = FeatureMap(gram.power_series)
        if self.basis is None:
            raise NewtonFailed
        sample = Sample(rows, self.signs, self.costs, self.basis.spreads)
        steps_left = solver.most_steps - solver.n_iter
        newton = Newton(self.basis, steps_left, solver.n_threads, solver.report)
        if self.primal is not None and growth <= 16:
            start = Start(self.primal, newton.noise(len(rows)))
        else:
            start = newton.cold_start(sample)
        self.primal, hinges = newton.solve(sample, start, max(solver.options.tol / 8, _NARROWEST))
        solver.n_iter += newton.n_steps
        solver.restart(self.problem, self.signs, balance(hinges.beta, self.signs * hinges.gaps))

    def held_out_values(self, folds: Array) -> Array:
        """Each row's decision value under the model of the other folds."""
        values = np.empty(len(folds))
        if self.primal is not None or self.descent is not None:
            hold_out = self._hold_out_descent if self.primal is None else self._hold_out_primal
            with contextlib.suppress(NewtonFailed):
                share_threads(
                    lambda fold, threads: hold_out(folds == fold, values, threads),
                    [len(folds) ** 2] * N_FOLDS,
                    self.solver.n_threads,
                )
                return values
        for fold in range(N_FOLDS):
            self._hold_out_dual(np.flatnonzero(folds == fold), values)
        return values

    def _hold_out_descent(self, held_out: Array, values: Array, n_threads: int) -> None:
        assert self.descent is not None
        (X, _, rows), passes = self._linear_rows, 20 * self.descent.n_iter + 200
        found = self._run_descent(self.costs * ~held_out, 5 * self.solver.options.tol, passes)
        values[held_out] = project_rows(X, rows[held_out], found.weights) + found.intercept

    @np.errstate(all="ignore")
    def _hold_out_primal(self, held_out: Array, values: Array, n_threads: int) -> None:
        assert self.basis is not None and self.primal is not None
        solver, costs = self.solver, self.costs * ~held_out
        newton = Newton(self.basis, MOST_STEPS, n_threads, solver.report)
        sample = Sample(self.problem.rows, self.signs, costs, self.basis.spreads)
        start = Start(self.primal, newton.noise(4 * len(costs)))
        gaps = newton.solve(sample, start, max(solver.options.tol, _NARROWEST), False)[1].gaps
        rows = np.flatnonzero(held_out)
        values[rows] = self.signs[rows] * (1 - gaps[rows])

    def _hold_out_dual(self, held_out: Array, values: Array) -> None:
        # Rows bounded to zero leave the problem but keep their residuals, and so their values.
        whole = self.problem
        problem = whole.part(np.arange(len(values)))
        problem.errors, problem.cached = whole.errors.copy(), whole.cached
        problem.dual.lower[held_out] = problem.dual.upper[held_out] = 0
        self.solver.prepare(len(values), self.largest_cost)
        beta = np.clip(*problem.dual[:3])
        self.solver.move_to(problem, balance(beta, problem.dual.residual))
        intercept = self.solver.solve(problem, self.signs).intercept
        values[held_out] = self.signs[held_out] - problem.dual.residual[held_out] + intercept

    def origin_value(self) -> float:
        """What reading the rows from the gram's origin took off every decision value."""
        gram, beta = self.solver.gram, self.problem.dual.beta
        if gram.kernel.name != "linear":
            return 0.0
        support = np.flatnonzero(beta)
        return float((beta[support] * gram.origin_values(self.problem.rows[support])).sum())


def share_threads(task: Callable[[int, int], None], costs: list[int], n_threads: int) -> None:
    """Run `task(index, threads)`: each dominant task on all threads, the others side by side."""
    order, remaining = sorted(range(len(costs)), key=costs.__getitem__), sum(costs)
    while order and costs[order[-1]] * n_threads > 1.3 * remaining:
        remaining -= costs[order[-1]]
        task(order.pop(), n_threads)
    is_slight = remaining < 30_000 * len(order) and len(order) < 10
    run_tasks(lambda turn, _: task(order[~turn], 1), len(order), 1 if is_slight else n_threads)
