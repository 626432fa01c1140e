"""What a minimiser is given, and what it returns."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from fastclf._compute import Array

SUFFICIENT_DECREASE = 1e-4  # the share of its promise that a step must keep
LEAST_VALUE = 1e-4  # gains are relative to the value plus this, since a value may fall to zero
ROUNDING = 1e-14
VANISHED = 1e-13  # a value this near its lower bound, zero, is mostly rounding
SAFE_STEP = 0.01  # a squared length up to which a last step needs no check


class Objective(Protocol):
    def evaluate(self, theta: Array) -> tuple[float, Array]:
        """The value, and a new array with the gradient. `theta` is C-ordered, of any shape."""


class Limits(NamedTuple):
    tol: float  # on the share of the value that is left to gain
    max_iter: int
    report: Callable[..., object] = lambda n_iter, **figures: None
    polishes: bool = True  # whether to go well past `tol` where that comes cheaply


class Solution(NamedTuple):
    theta: Array
    n_iter: int
    is_converged: bool
