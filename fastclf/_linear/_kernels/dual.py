"""Passes of dual coordinate descent, and sums over chosen rows."""

import math
from typing import NamedTuple

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.random import next_below
from fastclf._compute.tracing import loop, traced
from fastclf._compute.values import Memory, Value
from fastclf._data import Rows
from fastclf._data.access import TracedRows, row_axpy, row_dot
from fastclf._linear._kernels.products import prefetch_row, row_square

# The columns of the table of coordinates. All that a visit needs lies in one cache line.
ALPHA, SIGNED_COST, CURVATURE, ROW = range(4)
_AHEAD = 4  # visits between the prefetch of an address and that of what it points to
_RECHECK = 30.0  # rows that were set aside are visited whenever the violation has fallen so far
_MOST_PREFETCHED = 32  # cache lines of a dense row; the processor finds the rest of a longer one


class DualProblem(NamedTuple):
    is_squared: bool
    intercept_rate: float  # how far the intercept moves for a unit of `balance`
    intercept_penalty: float  # at the optimum, this times the intercept is the balance
    imbalance_effect: float  # the most that mending a unit of that equation moves a gradient
    tol: float


class Cursor(NamedTuple):
    """Where the descent stands, so that a call may end in the middle of a pass."""

    place: int  # in the order of visits, whose first `n_active` rows are not set aside
    n_active: int
    n_kept: int  # of the rows visited in this pass
    intercept: float
    balance: float  # the sum of sign * alpha
    high: float  # the extremes of the projected gradient in this pass
    low: float
    violation: float  # in the last pass
    goal: float  # for the violation among the active rows
    is_done: bool


@traced
def _prefetch(X: TracedRows, table: Memory, order: Memory, place: Value) -> None:
    def coming(stage: int) -> Value:
        return order[simd.minimum(place + stage * _AHEAD, order.size - 1)]

    simd.prefetch(table, coming(3) * 4)
    near, far = (simd.convert(table[coming(stage), ROW], types.int64) for stage in (1, 2))
    prefetch_row(X, near, far, _MOST_PREFETCHED)


@kernel
def descend(
    X: Rows,
    table: Array,
    order: Array,
    weights: Array,
    stream: Array,
    problem: DualProblem,
    cursor: Cursor,
    most_visits: int,
) -> tuple[object, ...]:
    """Minimise along one alpha after another. Returns the visits made, then the new cursor."""
    place, n_active, n_kept, intercept, balance, high, low, violation, goal, is_done = cursor
    visits = 0
    while visits < most_visits and not is_done:
        if place == 0:
            for last in range(n_active - 1, 0, -1):
                other = next_below(stream, last + 1)
                order[last], order[other] = order[other], order[last]
        stop = min(n_active, place + most_visits - visits)
        for at in range(place, stop):
            _prefetch(X, table, order, at)
            index = order[at]
            alpha, row = table[index, ALPHA], int(table[index, ROW])
            sign, bound = math.copysign(1.0, table[index, SIGNED_COST]), table[index, SIGNED_COST]
            bound *= sign
            gradient = sign * (row_dot(X, row, weights) + intercept) - 1
            if problem.is_squared:
                gradient, bound = gradient + alpha * (0.5 / bound), math.inf
            new = min(max(alpha - gradient / table[index, CURVATURE], 0.0), bound)
            if new != alpha or 0 < alpha < bound:
                high, low = max(high, gradient), min(low, gradient)
                table[index, ALPHA], change = new, sign * (new - alpha)
                row_axpy(X, row, change, weights)
                intercept += change * problem.intercept_rate
                balance += change
            elif abs(gradient) > violation / 2:
                continue
            order[at], order[n_kept] = order[n_kept], index
            n_kept += 1
        visits, place = visits + stop - place, stop
        if place == n_active:
            imbalance = balance - intercept * problem.intercept_penalty
            intercept += imbalance * problem.intercept_rate
            violation = high - low + abs(imbalance) * problem.imbalance_effect
            if n_active == len(order):
                is_done = not problem.tol < violation < math.inf
                goal = max(violation / _RECHECK, problem.tol * 0.7)
            n_active = len(order) if violation <= goal or n_kept == 0 else n_kept
            place, n_kept, high, low = 0, 0, 0.0, 0.0
    return visits, place, n_active, n_kept, intercept, balance, high, low, violation, goal, is_done


@traced_kernel
def square_rows(X: TracedRows, start: Value, stop: Value, out: Memory) -> None:
    for row in loop(start, stop):
        out[row] = row_square(X, row)


@traced_kernel
def add_rows(X: TracedRows, rows: Memory, factors: Memory, out: Memory) -> None:
    """out += factors @ X[rows]."""
    for index in loop(0, rows.size):
        row_axpy(X, rows[index], factors[index], out)


@traced_kernel
def dot_rows(X: TracedRows, rows: Memory, vector: Memory, out: Memory) -> None:
    """out = X[rows] @ vector."""
    for index in loop(0, rows.size):
        out[index] = row_dot(X, rows[index], vector)
