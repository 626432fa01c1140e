"""Linear support vector machines under an L2 penalty.

Dual coordinate descent is quickest on text and embeddings. Where it makes no headway, as on
unscaled tables, the primal problem is solved instead: directly if its loss is smooth.
"""

import functools
import threading

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import thread_count
from fastclf._linear.crammer_singer import solve_crammer_singer
from fastclf._linear.dual import solve_dual, squared_norms
from fastclf._linear.losses import Log, SquaredHinge, log_loss
from fastclf._linear.multipliers import solve_by_multipliers
from fastclf._linear.penalties import Penalty
from fastclf._linear.routes import choose_dual
from fastclf._linear.samples import Fit, Model, Samples
from fastclf._linear.solver import Solver, fit_each_class
from fastclf._optimize.objective import Limits

# About what the primal would cost, in passes of the dual.
_SQUARED_PASSES = 150
_HINGE_PASSES = 500
_USEFUL_VIOLATION = 0.1  # a dual that gets this near gives the primal its start
_TEXT_PASSES = 3000
_LEAST_TEXT_COLUMNS = 1000  # from here, sparse rows that slow the dual slow the primal far more


class Machine:
    """Minimises |coef|^2 / 2 + C * the sum of the rows' weighted hinge losses, or their squares."""

    def __init__(
        self, samples: Samples, is_squared: bool, intercept_scale: float, seed: int
    ) -> None:
        self._samples, self._is_squared, self._scale = samples, is_squared, intercept_scale
        self._seed, self._lock = seed, threading.Lock()
        self._primal = Solver(samples, SquaredHinge() if is_squared else Log(), intercept_scale)

    @functools.cached_property
    def _norms(self) -> Array:
        norms = squared_norms(self._samples.X, thread_count(self._samples.n_jobs))
        if not np.isfinite(norms.max()):
            self._samples.check_finite()
        return norms

    def _costs(self, C: float) -> Array:
        with np.errstate(over="ignore"):
            return self._samples.row_weights() * self._samples.total_weight * C

    def _dual_passes(self, limits: Limits) -> int:
        is_text = self._samples.is_sparse and self._samples.shape[1] >= _LEAST_TEXT_COLUMNS
        passes = _SQUARED_PASSES if self._is_squared else _HINGE_PASSES
        return min(limits.max_iter, _TEXT_PASSES if is_text else passes)

    def solve(self, C: float, limits: Limits) -> Fit:
        """Each class against the rest."""
        penalty, samples = Penalty.mixed(1 / C), self._samples
        if not choose_dual(self._primal.route(penalty), self._is_squared):
            if self._is_squared:
                return self._primal.solve(penalty, limits)
            solve = functools.partial(self._solve_primal, penalty)
        else:
            solve = functools.partial(self._solve_dual, penalty, self._norms, self._costs(C))
        if samples.n_classes == 2:
            return solve(limits, 1)
        return fit_each_class(functools.partial(solve, Limits(*limits[:2])), samples, limits)

    def _solve_dual(
        self, penalty: Penalty, norms: Array, costs: Array, limits: Limits, code: int
    ) -> Fit:
        tol = limits.tol / (2 if self._is_squared else 10)  # the hinge's error is of first order
        found = solve_dual(
            self._samples.X,
            norms,
            np.where(self._samples.codes == code, 1.0, -1.0),
            costs,
            squared=self._is_squared,
            intercept_scale=self._scale,
            tol=tol,
            max_iter=self._dual_passes(limits),
            seed=self._seed,
            report=lambda violation: limits.report(0, violation=violation),
        )
        model = Model(found.weights[None], np.array([found.intercept]))
        if found.violation > tol:
            start = model if found.violation < _USEFUL_VIOLATION else None
            return self._solve_primal(penalty, limits, code, start)
        return Fit(model, found.n_iter, True)

    def _solve_primal(
        self, penalty: Penalty, limits: Limits, code: int, start: Model | None = None
    ) -> Fit:
        with self._lock:  # the first class to ask may have X recoded for all
            solver = self._primal.against_rest(code)
        if not self._is_squared:
            return solve_by_multipliers(solver, penalty.l2, limits)
        return solver.solve(penalty, limits, start)

    def solve_jointly(self, C: float, limits: Limits) -> Fit:
        """Crammer and Singer's machine, which for two classes is the hinge's with twice the C."""
        samples, penalty = self._samples, Penalty.mixed(1 / C)
        if samples.n_classes == 2:
            return self.solve(2 * C, limits)
        solver = Solver(samples, log_loss(samples.n_classes), self._scale)
        if choose_dual(solver.route(penalty), False):
            brief = Limits(limits.tol / 3, self._dual_passes(limits), limits.report)
            found = solve_crammer_singer(
                samples, self._norms, self._costs(C), self._scale, brief, self._seed
            )
            if found.is_converged:
                return found
        return solve_by_multipliers(solver, penalty.l2, limits)
