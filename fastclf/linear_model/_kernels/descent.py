"""Steps of plain gradient descent, with soft thresholding for an L1 penalty."""

from typing import NamedTuple

from fastclf._compute import Array
from fastclf._compute.jit import helper, kernel
from fastclf.linear_model._kernels.rows import dense_pass


class Rule(NamedTuple):
    rate: float
    intercept_rate: float
    l2: float
    l1: float
    tol: float


@helper
def _step(coef: Array, intercept: Array, sums: Array, rule: Rule, costs: Array, at: int) -> bool:
    """Record the cost at `costs[at]`; unless it has settled, move, and clear `sums`."""
    penalty = 0.0
    for value in coef:
        penalty += (0.5 * rule.l2 * abs(value) + rule.l1) * abs(value)
    costs[at] = sums[0] + penalty
    if at == len(costs) - 1 or (at > 0 and not abs(costs[at] - costs[at - 1]) >= rule.tol):
        return False
    gradient, shrink = sums[1 + len(intercept) :], rule.rate * rule.l1
    for k in range(len(intercept)):
        intercept[k] -= rule.intercept_rate * sums[1 + k]
    for a in range(len(coef)):
        moved = coef[a] - rule.rate * (gradient[a] + rule.l2 * coef[a])
        coef[a] = moved - min(max(moved, -shrink), shrink)
    for a in range(len(sums)):
        sums[a] = 0.0
    return True


@kernel
def step(coef: Array, intercept: Array, sums: Array, rule: Rule, costs: Array, at: int) -> bool:
    """One step on flat coefficients, from the sums of a pass; returns whether it moved."""
    return _step(coef, intercept, sums, rule, costs, at)


@kernel
def run_dense(
    X: Array,
    labels: tuple[Array, Array, float, Array],
    coef: Array,
    intercept: Array,
    scores: Array,
    residuals: Array,
    sums: Array,
    rule: Rule,
    costs: Array,
) -> int:
    """Passes and steps until the cost settles or `costs` is full; returns the steps taken."""
    at = 0
    while True:
        dense_pass(X, labels, coef, intercept, 0, len(X), scores, residuals, sums)
        if not _step(coef, intercept, sums, rule, costs, at):
            return at
        at += 1
