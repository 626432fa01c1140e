"""Newton's undamped steps on so few rows that Python would take longer over a step than a pass."""

import math
from typing import Any

from fastclf._compute import Array
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value, as_value
from fastclf.linear_model._kernels import algebra, panel

SUFFICIENT_DECREASE = 1e-4
LEAST_OBJECTIVE = 1e-4  # gains are relative to the objective, which separable classes take to zero
ROUNDING = 1e-14
_VANISHED = 1e-13  # an objective this near its lower bound, zero, is mostly rounding


def is_near(objective: Any, slope: Any, earlier_slope: Any, goals: Any) -> Any:
    """For Python or traced code: whether this step may be the last.

    `goals` bound its relative gain, and what it will leave to gain. Convergence is quadratic, so
    two slopes foretell the latter.
    """
    gain, (last_gain, left) = slope / (objective + LEAST_OBJECTIVE), goals
    is_slowing = (slope > 0.0) & (slope < earlier_slope)
    is_foretold = is_slowing & (gain * slope * slope <= left * earlier_slope * earlier_slope)
    is_slight = (gain <= last_gain) & ((gain <= left) | is_foretold)
    return (objective <= _VANISHED) | (gain <= ROUNDING) | is_slight


def _copy(source: Memory, target: Memory) -> None:
    for at in loop(0, source.size):
        target[at] = source[at]


@traced
def _take_steps(
    inputs: Any, goals: Any, most: Value, state: Any, trial: Any, scratch: Any
) -> tuple[Value, Value, Value]:
    (X, labels, scaling), (theta, sums), (target, found), (lines, work) = (
        inputs,
        state,
        trial,
        scratch,
    )
    n_steps, goes_on = Variable(-1), Variable(True)
    objective, slope, earlier_slope = Variable(math.inf), Variable(0.0), Variable(0.0)
    _copy(theta, target)
    for turn in loop(0, most + 1):
        with when(goes_on.value):
            for at in loop(0, found.size):
                found[at] = 0.0
            rows = as_value(0), X.shape[0]
            panel.add_rows(X, labels, scaling, target, as_value(True), *rows, lines, found)
            reached = algebra.panel_objective(found, target, scaling, work, 0)
            decrease = objective.value - reached
            goes_on.value = (turn == 0) | (decrease >= SUFFICIENT_DECREASE * slope.value)
            with when(goes_on.value):
                _copy(target, theta)
                _copy(found, sums)
                n_steps.value, objective.value, earlier_slope.value = turn, reached, slope.value
                slope.value = algebra.model_minimum(
                    sums, theta, scaling, as_value(0.0), work, target
                )
                goes_on.value = ~is_near(reached, slope.value, earlier_slope.value, goals)
    return n_steps.value, objective.value, earlier_slope.value


@kernel
def take_steps(
    inputs: tuple[Array, Any, Array],
    goals: tuple[float, float],
    most: int,
    state: tuple[Array, Array],
    trial: tuple[Array, Array],
    scratch: tuple[Array, Array],
) -> tuple[int, float, float]:
    """Step until the next would be the last or would fail. `state` is the point and its sums.

    Returns the number of steps, the objective and the last step's slope.
    """
    return _take_steps(inputs, goals, most, state, trial, scratch)
