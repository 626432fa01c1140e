"""Visits to rows in the dual of Crammer and Singer's machine."""

import math
from typing import NamedTuple

from fastclf._compute import Array
from fastclf._compute.jit import helper, kernel
from fastclf._compute.tracing import Variable, traced
from fastclf._compute.values import Memory, Value
from fastclf._data import Rows
from fastclf._data.access import TracedRows, is_sparse, row_axpy, row_cells, row_dot


class JointDual(NamedTuple):
    """The first `n_active` of a row's `classes` are in play; its `shares` are in their order."""

    shares: Array
    classes: Array
    n_active: Array
    coef: Array  # feature-major for sparse rows
    intercept: Array


@traced
def _score(X: TracedRows, row: Value, coef: Memory, code: Value) -> Value:
    if not is_sparse(X):
        return row_dot(X, row, coef, code * coef.shape[1])
    total = Variable(0.0)
    for column, value in row_cells(X, row):
        total.value += value * coef[column, code]
    return total.value


@traced
def _add_row(X: TracedRows, row: Value, factor: Value, coef: Memory, code: Value) -> None:
    if not is_sparse(X):
        row_axpy(X, row, factor, coef, code * coef.shape[1])
        return
    for column, value in row_cells(X, row):
        coef[column, code] += factor * value


@helper
def _simplex_level(values: Array, count: int) -> float:
    """The level above which the values sum to one (Michelot, 1986)."""
    level, n_earlier = -math.inf, count + 1
    while True:
        total, n_above = 0.0, 0
        for k in range(count):
            if values[k] > level:
                total, n_above = total + values[k], n_above + 1
        if not 0 < n_above < n_earlier:
            return level
        level, n_earlier = (total - 1) / n_above, n_above


@kernel
def visit(
    X: Rows,
    codes: Array,
    costs: Array,
    norms: Array,
    square: float,
    slack: float,
    order: Array,
    dual: JointDual,
    gains: Array,
) -> tuple[float, int]:
    """Optimise each row in `order`; return the worst violation and the number of scores taken.

    `square` is the constant column's, and is part of `norms`. A class with no share leaves play
    if its gain is `slack` below those of all that have one. `gains` is scratch.
    """
    worst, n_scores = 0.0, 0
    for row in order:
        shares, classes, count = dual.shares[row], dual.classes[row], dual.n_active[row]
        top, bottom = -math.inf, math.inf
        for k in range(count):
            code = classes[k]
            gains[k] = _score(X, row, dual.coef, code) + dual.intercept[code] + (code != codes[row])
            top = max(top, gains[k])
            if shares[k] > 0:
                bottom = min(bottom, gains[k])
        worst, n_scores, n_kept = max(worst, top - bottom), n_scores + count, 0
        for k in range(count):
            if gains[k] >= bottom - slack:
                classes[k], classes[n_kept] = classes[n_kept], classes[k]
                shares[k], shares[n_kept] = shares[n_kept], shares[k]
                gains[n_kept] = shares[n_kept] + (gains[k] - top) / (costs[row] * norms[row])
                n_kept += 1
        dual.n_active[row] = n_kept
        if top - bottom > 1e-13:
            level = _simplex_level(gains, n_kept)
            for k in range(n_kept):
                share = max(gains[k] - level, 0.0)
                if share != shares[k]:
                    factor, shares[k] = costs[row] * (shares[k] - share), share
                    _add_row(X, row, factor, dual.coef, classes[k])
                    dual.intercept[classes[k]] += factor * square
    return worst, n_scores
