"""Limited-memory BFGS (Liu and Nocedal, Mathematical Programming 45, 1989).

The line search seeks the strong Wolfe conditions by cubic interpolation (Nocedal and Wright,
Numerical Optimization, section 3.5). Constants and stopping tests are those of L-BFGS-B.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.progress import Report
from fastclf.neural_network._kernels.two_loop import apply_inverse_hessian, dot

_MEMORY = 10
_SUFFICIENT_DECREASE = 1e-3
_CURVATURE = 0.9
_MOST_TRIALS = 20
_LEAST_DECREASE = 1e7 * np.finfo(np.float64).eps

Objective = Callable[[Array], tuple[float, Array]]


class Outcome(NamedTuple):
    point: Array
    loss: float  # not finite if the start was not
    n_iter: int
    shortfall: str | None  # why it did not converge


class _Trial(NamedTuple):
    step: float
    loss: float
    slope: float
    point: Array
    gradient: Array


def _interpolate(low: _Trial, high: _Trial) -> float:
    """The minimum of the cubic through two trials, kept away from both."""
    span = high.step - low.step
    bend = low.slope + high.slope - 3 * (high.loss - low.loss) / span
    square = bend * bend - low.slope * high.slope
    share = 0.1  # after an overflow, retreat quickly
    if 0 <= square < math.inf:
        root = math.copysign(math.sqrt(square), span)
        if denominator := high.slope - low.slope + 2 * root:
            share = 1 - (high.slope + root - bend) / denominator
    return low.step + span * min(max(0.1, share), 0.9)


def _search(
    objective: Objective, start: _Trial, direction: Array, step: float, most_trials: int
) -> tuple[_Trial, int]:
    """The best trial along `direction`, which is `start` if none is lower, and the trials made."""
    low, high, n_trials = start, None, 0
    while n_trials < most_trials and step != low.step and (high is None or step != high.step):
        point = start.point + step * direction
        loss, gradient = objective(point)
        n_trials += 1
        trial = _Trial(step, loss, dot(gradient, direction), point, gradient)
        enough = start.loss + _SUFFICIENT_DECREASE * step * start.slope
        if not (loss <= enough and loss < low.loss and math.isfinite(trial.slope)):
            high = trial
        elif abs(trial.slope) <= -_CURVATURE * start.slope:
            return trial, n_trials
        else:
            if trial.slope * (step - low.step) >= 0:
                high = low
            low = trial
        step = 4 * step if high is None else _interpolate(low, high)
    return low, n_trials


@np.errstate(over="ignore", invalid="ignore")
def minimise(
    objective: Objective, point: Array, tol: float, max_iter: int, max_fun: int, report: Report
) -> Outcome:
    """Descend until no derivative exceeds `tol`, or the loss stops falling."""
    loss, gradient = objective(point)
    if not math.isfinite(loss + dot(gradient, gradient)):
        return Outcome(point, math.nan, 0, None)
    moves, changes = np.empty((2, _MEMORY, len(point)))
    curvatures, factors = np.empty((2, _MEMORY))
    n_iter, n_pairs, n_calls = 0, 0, 1
    while np.abs(gradient).max() > tol:
        if n_iter >= max_iter:
            return Outcome(point, loss, n_iter, f"it reached max_iter={max_iter}")
        if n_calls >= max_fun:
            return Outcome(point, loss, n_iter, f"it reached max_fun={max_fun}")
        direction = -gradient
        if n_pairs:
            apply_inverse_hessian(direction, moves, changes, curvatures, n_pairs, factors)
        start = best = _Trial(0.0, loss, dot(gradient, direction), point, gradient)
        if start.slope < 0:
            step = 1.0 if n_pairs else 1 / math.sqrt(-start.slope)
            most_trials = min(_MOST_TRIALS, max_fun - n_calls)
            best, n_trials = _search(objective, start, direction, step, most_trials)
            n_calls += n_trials
        if best is start:
            if n_pairs == 0 and n_calls < max_fun:  # not even steepest descent gains any more
                return Outcome(point, loss, n_iter, None if n_iter else "no step lowers the loss")
            n_pairs = 0
            continue
        move, change = best.point - point, best.gradient - gradient
        if (curvature := dot(move, change)) > 0:
            slot = n_pairs % _MEMORY
            moves[slot], changes[slot], curvatures[slot] = move, change, curvature
            n_pairs += 1
        point, loss, gradient = best.point, best.loss, best.gradient
        n_iter += 1
        report(n_iter, loss=loss)
        if start.loss - loss <= _LEAST_DECREASE * max(start.loss, 1):
            break
    return Outcome(point, loss, n_iter, None)
