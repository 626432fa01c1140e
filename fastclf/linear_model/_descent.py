"""Plain gradient descent on the columns as they are given."""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import raise_if_cancelled
from fastclf._estimator.progress import Report
from fastclf.linear_model._kernels import descent
from fastclf.linear_model._kernels.descent import Rule
from fastclf.linear_model._passes import InPlacePass
from fastclf.linear_model._problem import Rows

_BURST_NS = 20_000_000


class Descent(NamedTuple):
    coef: Array
    intercept: Array
    costs: Array  # at the start and after each step
    is_converged: bool


def _burst(rows: Rows, passes: InPlacePass, rule: Rule, costs: Array) -> int:
    """Steps until the cost settles or `costs` is full; returns how many were taken."""
    model = passes.coef.reshape(-1), passes.intercept
    if isinstance(rows.X, np.ndarray) and passes.row_sums.is_one_call:
        work = *passes.scratch[0], np.zeros(passes.size)
        return descent.run_dense(rows.X, rows.labels(), *model, *work, rule, costs)
    at = 0
    while descent.step(*model, passes.sums(), rule, costs, at):
        at += 1
    return at


def descend(rows: Rows, start: Array | None, rule: Rule, max_iter: int, report: Report) -> Descent:
    """`start` is the coefficients, with the intercepts as a last column; None means zeros."""
    passes = InPlacePass(rows)
    coef = passes.coef if isinstance(rows.X, np.ndarray) else passes.coef.T[: rows.n_outputs]
    if start is not None:
        coef[:], passes.intercept[:] = start[:, :-1], start[:, -1] * rows.has_intercept
    burst = max(int(_BURST_NS / (passes.cost_ns + 200)), 20)
    curve: list[Array] = []
    n_steps = 0
    while True:
        costs = np.empty(min(burst, max_iter - n_steps) + 1)
        taken = _burst(rows, passes, rule, costs)
        curve.append(costs[bool(curve) : taken + 1])
        n_steps += taken
        report(n_steps, cost=costs[taken])
        raise_if_cancelled()
        change = abs(float(costs[taken]) - float(costs[taken - 1])) if taken else np.inf
        if not change >= rule.tol or not costs[taken] < np.inf or n_steps == max_iter:
            return Descent(coef.copy(), passes.intercept, np.concatenate(curve), change < rule.tol)
