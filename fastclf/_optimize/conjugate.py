"""Newton steps by preconditioned conjugate gradients, for many parameters.

Each system is solved only as closely as the distance from the optimum warrants (Dembo and
Steihaug, "Truncated-Newton algorithms for large-scale unconstrained optimization", 1983).
"""

import math
from typing import Protocol

import numpy as np

from fastclf._compute import Array
from fastclf._compute.blas import dot
from fastclf._optimize._kernels import vectors
from fastclf._optimize.newton import Step
from fastclf._optimize.objective import LEAST_VALUE, VANISHED, Limits

_MOST_PRODUCTS = 250
_MOST_FORCING = 0.05  # the share of the squared residual that a step may leave


class ImplicitHessian(Protocol):
    def multiply(self, vector: Array) -> Array: ...

    def precondition(self, vector: Array, out: Array) -> float:
        """Write an approximate solution for `vector` to `out`, and return their dot product."""

    def gap(self, gradient: Array) -> float:
        """A bound on what is left to gain from a point with this gradient."""


class ImplicitQuadratic:
    def __init__(
        self, theta: Array, value: float, gradient: Array, hessian: ImplicitHessian
    ) -> None:
        self.theta, self.value, self.gradient, self.hessian = theta, value, gradient, hessian

    def step(self, damping: float, earlier_slope: float, limits: Limits) -> Step:
        """The last step is none: the point itself is shown to be near the optimum."""
        hessian, scale = self.hessian, self.value + LEAST_VALUE
        goal = scale * max(limits.tol * min(limits.tol * 10, 0.01), 1e-20)
        gap = hessian.gap(self.gradient)
        if gap <= goal or self.value <= VANISHED:
            return Step(self.theta, 0.0, 0.0, is_last=True)
        residual, step, direction = -self.gradient, *np.zeros((2, *self.theta.shape))
        square = hessian.precondition(residual, direction)
        enough = square * min(max(math.sqrt(square / scale), 0.1 * goal / gap), _MOST_FORCING)
        for _ in range(_MOST_PRODUCTS):
            product = hessian.multiply(direction)
            if not (curvature := dot(direction, product)) > 0:
                break
            vectors.advance(square / curvature, direction, product, step, residual)
            earlier, square = square, hessian.precondition(residual, product)
            if square <= enough:
                break
            vectors.turn(square / earlier, product, direction)
            del product  # the next one may then take its place in memory
        if not step.any():  # the model is flat
            step = direction
        return Step(self.theta + step, -dot(self.gradient, step), dot(step, step))

    def shorten(self, failed: Step) -> Step:
        return failed.shortened(self.theta)
