"""Plain gradient descent, with soft thresholding for an L1 penalty."""

import math
from collections.abc import Iterator

import numpy as np

from fastclf._compute import Array
from fastclf._optimize.objective import Objective


def iterates(
    objective: Objective, theta: Array, rate: float, l1: Array | None = None
) -> Iterator[tuple[Array, float]]:
    """The start and each later point, with its value, until that overflows."""
    while True:
        with np.errstate(over="ignore", invalid="ignore"):
            value, gradient = objective.evaluate(theta)
            following = theta - rate * gradient
            if l1 is not None:
                following -= following.clip(-rate * l1, rate * l1)
        yield theta, value
        if not math.isfinite(value):
            return
        theta = following
