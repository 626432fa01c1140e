"""Plain gradient descent on the columns as given, with soft thresholding for an L1 penalty."""

import math

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import raise_if_cancelled
from fastclf._data import Dense
from fastclf._linear._kernels.moments import INVERSE
from fastclf._linear.dense import DenseObjective
from fastclf._linear.objective import LinearObjective
from fastclf._linear.penalties import Penalty
from fastclf._linear.samples import Fit, Model
from fastclf._linear.solver import Solver
from fastclf._linear.sparse import SparseObjective
from fastclf._optimize.objective import Limits


class _UnscaledObjective(DenseObjective):
    def _standardise(self) -> None:
        self.scaling[INVERSE] = 1
        self.ridge[:-1], self.lasso[:-1] = self.penalty


def descend(
    solver: Solver, penalty: Penalty, rate: float, limits: Limits, start: Model | None
) -> tuple[Fit, Array]:
    """For the solver's problem. The costs are those at the start and after each step."""
    samples, costs = solver.samples, list[float]()
    samples.check_finite()
    if not samples.is_sparse:
        samples = samples.changed(lambda X: Dense(X.to_array().astype(np.float64, copy=False)))
    kind: type[LinearObjective] = SparseObjective if samples.is_sparse else _UnscaledObjective
    objective = kind(samples, solver.loss, solver.intercept_scale)
    objective.penalise(penalty.divided(samples.total_weight))
    theta, threshold = objective.zeros(), objective.zeros()
    objective.by_output(threshold)[:] = rate * objective.lasso
    if start:
        has_intercept = solver.intercept_scale > 0
        objective.by_output(theta)[:] = np.c_[start.coef, start.intercept * has_intercept]
    with np.errstate(over="ignore", invalid="ignore"):
        for n_steps in range(limits.max_iter + 1):
            cost, gradient = objective.evaluate(theta)
            is_converged = bool(costs) and abs(cost - costs[-1]) < limits.tol
            costs.append(cost)
            limits.report(n_steps, cost=cost)
            raise_if_cancelled()
            if is_converged or n_steps == limits.max_iter or not math.isfinite(cost):
                break
            theta = theta - rate * gradient
            if penalty.l1:
                theta -= theta.clip(-threshold, threshold)
    if not cost <= costs[0] * (1 + 1e-9) < math.inf:
        raise ValueError(
            f"Gradient descent diverged with learning_rate={rate:g}: the cost went from"
            f" {costs[0]:.4g} to {cost:.4g} in {n_steps} steps. Lower the learning rate, or"
            " standardise the columns."
        )
    return Fit(objective.to_model(theta), n_steps, is_converged), np.array(costs)
