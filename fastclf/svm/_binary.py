"""The problem of two classes: the choice of route, warm starts along C, and folds."""

import math
from collections.abc import Callable

import numpy as np

from fastclf._compute import Array
from fastclf._compute.blas import single_blas_thread
from fastclf._compute.threads import run_tasks
from fastclf.svm._bases import Basis, FeatureMap, find_landmarks, map_rank
from fastclf.svm._gram import DenseGram
from fastclf.svm._kernels.smo import Dual, carry_over
from fastclf.svm._newton import MOST_STEPS, GaveWay, Newton, Sample, Start
from fastclf.svm._platt import N_FOLDS
from fastclf.svm._smo import Outcome, Problem, Solver, balance

_USUAL_LANDMARKS = 200
_LEAST_LANDMARK_ROWS = 2000
_NARROWEST = 1e-10


class BinaryProblem:
    """The first `n_positive` rows are the positive class."""

    def __init__(self, solver: Solver, rows: Array, weights: Array | None, n_positive: int) -> None:
        self.solver, self.weights, self.n_positive = solver, weights, n_positive
        self.signs = np.ones(len(rows))
        self.signs[n_positive:] = -1
        beta, lower, upper = np.zeros((3, len(rows)))
        self.problem = Problem(rows, Dual(beta, lower, upper, self.signs.copy()))
        self.C = self.largest_bound = 0.0
        self.caps = self.signs
        self.basis: Basis | None = None
        self.primal: Array | None = None  # the weights in the basis, if it gave the last solution
        self.rank = self._expected_rank()  # None once Newton's method is ruled out

    def _expected_rank(self) -> int | None:
        gram, settings, n_rows = self.solver.gram, self.solver.settings, len(self.signs)
        if settings.smo_only or 0 <= settings.max_iter < MOST_STEPS:
            return None
        if not isinstance(gram, DenseGram) or self.n_positive in (0, n_rows):
            return None
        if gram.has_gaussian_series:
            return _USUAL_LANDMARKS if n_rows >= _LEAST_LANDMARK_ROWS else None
        return map_rank(gram)

    def _trial_steps(self, rank: int) -> int:
        """The SMO steps that take as long as Newton's method; 0 if they could hardly suffice."""
        n_rows = len(self.signs)
        band = min(n_rows, 3 * math.sqrt((rank + 12) * n_rows))
        newton_ns = 50 * (30_000 + rank**3 / 100 + band * rank * (0.3 + rank / 300))
        step_ns, row_ns = 100 + 0.6 * n_rows, 0.3 * n_rows * self.solver.gram.value_cost
        steps = int(newton_ns / max(step_ns, row_ns))
        if 8 * n_rows**2 <= self.solver.settings.cache_bytes:  # no kernel row is computed twice
            steps = max(steps, int((newton_ns - n_rows * row_ns) / step_ns))
        return steps if steps > n_rows / 3 else 0

    def solve(self, C: float) -> tuple[Outcome, str]:
        """Solve for a C no smaller than the last, starting from that solution."""
        solver, problem, earlier = self.solver, self.problem, self.C
        self._set_bounds(C)
        solver.prepare(len(self.signs), self.largest_bound)
        if self.rank is not None and self.largest_bound < math.inf:
            if self.primal is None and (steps := self._trial_steps(self.rank)):
                allowed, solver.most_steps = solver.most_steps, min(steps, solver.most_steps // 2)
                outcome = solver.solve(problem, self.signs)
                if outcome.violation <= solver.settings.tol:
                    return outcome, "smo"
                solver.most_steps = allowed
            try:
                with single_blas_thread(), np.errstate(all="ignore"):
                    route = self._solve_primal(C / earlier if earlier else math.inf)
                return solver.solve(problem, self.signs), route
            except GaveWay:
                self.rank = None
        self.primal = None
        return solver.solve(problem, self.signs), "smo"

    def _set_bounds(self, C: float) -> None:
        dual, cut = self.problem.dual, self.n_positive
        if self.weights is None:
            self.caps, self.largest_bound = np.full(len(self.signs), C), C
        else:
            with np.errstate(over="ignore"):
                self.caps = C * self.weights
            self.largest_bound = self.caps.max(initial=0)
        if self.C:
            self.problem.errors = self.problem.errors * carry_over(
                dual, self.signs, self.caps, C / self.C
            )
        dual.upper[:cut] = self.caps[:cut]
        np.negative(self.caps[cut:], out=dual.lower[cut:])
        self.C = C

    def _solve_primal(self, growth: float) -> str:
        """Move the dual problem to where Newton's method ends, with its true residuals."""
        solver, gram, rows = self.solver, self.solver.gram, self.problem.rows
        assert isinstance(gram, DenseGram)
        if self.basis is None and gram.has_gaussian_series:
            self.basis = find_landmarks(gram, rows, self.largest_bound, solver.n_threads)
        elif self.basis is None:
            self.basis = FeatureMap(gram.power_series)
        if self.basis is None:
            raise GaveWay
        sample = Sample(rows, self.signs, self.caps, self.basis.spreads)
        newton = Newton(
            self.basis, solver.most_steps - solver.n_iter, solver.n_threads, solver.report
        )
        if self.primal is not None and growth <= 16:
            start = Start(self.primal, newton.noise(len(rows)))
        else:
            start = newton.cold_start(sample)
        self.primal, hinges = newton.solve(sample, start, max(solver.settings.tol / 8, _NARROWEST))
        solver.n_iter += newton.n_steps
        solver.restart(self.problem, self.signs, balance(hinges.beta, self.signs * hinges.gaps))
        return self.basis.route

    def held_out_values(self, folds: Array) -> Array:
        """Each row's decision value under the model of the other folds."""
        values = np.empty(len(folds))
        if self.primal is not None:
            try:
                with single_blas_thread(), np.errstate(all="ignore"):
                    share_threads(
                        lambda fold, threads: self._hold_out_primal(folds == fold, values, threads),
                        [len(folds) ** 2] * N_FOLDS,
                        self.solver.n_threads,
                    )
                return values
            except GaveWay:
                pass
        for fold in range(N_FOLDS):
            self._hold_out_dual(np.flatnonzero(folds == fold), values)
        return values

    def _hold_out_primal(self, held_out: Array, values: Array, n_threads: int) -> None:
        assert self.basis is not None and self.primal is not None
        solver, caps = self.solver, self.caps * ~held_out
        newton = Newton(self.basis, MOST_STEPS, n_threads, solver.report)
        sample = Sample(self.problem.rows, self.signs, caps, self.basis.spreads)
        start = Start(self.primal, newton.noise(4 * len(caps)))
        gaps = newton.solve(sample, start, max(solver.settings.tol, _NARROWEST), False)[1].gaps
        rows = np.flatnonzero(held_out)
        values[rows] = self.signs[rows] * (1 - gaps[rows])

    def _hold_out_dual(self, held_out: Array, values: Array) -> None:
        # Rows bounded to zero leave the problem but keep their residuals, and so their values.
        whole = self.problem
        problem = Problem(whole.rows, Dual(*(part.copy() for part in whole.dual)))
        problem.errors, problem.cached = whole.errors.copy(), whole.cached
        problem.dual.lower[held_out] = problem.dual.upper[held_out] = 0
        self.solver.prepare(len(values), self.largest_bound)
        beta = np.clip(*problem.dual[:3])
        self.solver.move_to(problem, balance(beta, problem.dual.residual))
        intercept = self.solver.solve(problem, self.signs).intercept
        values[held_out] = self.signs[held_out] - problem.dual.residual[held_out] + intercept

    def origin_value(self) -> float:
        """What reading the rows from `gram.origin` took off every decision value."""
        gram, beta = self.solver.gram, self.problem.dual.beta
        if not isinstance(gram, DenseGram) or not gram.origin.any():
            return 0.0
        support = np.flatnonzero(beta)
        centred = gram.X.take(self.problem.rows[support], axis=0) - gram.origin
        return float((np.einsum("i,ij->j", beta[support], centred) * gram.origin).sum())


def share_threads(task: Callable[[int, int], None], costs: list[int], n_threads: int) -> None:
    """Run `task(index, threads)`: each dominant task on all threads, the others side by side."""
    order, remaining = sorted(range(len(costs)), key=costs.__getitem__), sum(costs)
    while order and costs[order[-1]] * n_threads > 1.3 * remaining:
        remaining -= costs[order[-1]]
        task(order.pop(), n_threads)
    is_slight = remaining < 30_000 * len(order) and len(order) < 10
    run_tasks(lambda turn, _: task(order[~turn], 1), len(order), 1 if is_slight else n_threads)
