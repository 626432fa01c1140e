"""Newton steps from the whole Hessian, for few parameters.

With an L1 penalty a step minimises the model plus that penalty (Lee, Sun and Saunders, "Proximal
Newton-type methods for minimizing composite functions", 2014). A step that fails is damped rather
than shortened (Levenberg, 1944): outliers and rare classes leave nearly flat directions, which
would take up all of a shortened step.
"""

import numpy as np

from fastclf._compute import Array, blas
from fastclf._compute.linalg import cholesky_room
from fastclf._compute.threads import raise_if_cancelled
from fastclf._optimize._kernels import matrices
from fastclf._optimize._kernels.matrices import is_near
from fastclf._optimize.newton import Step
from fastclf._optimize.objective import Limits

_STIFFENING = 4.0
_MOST_LASSO_ROUNDS = 40


def gain_limits(limits: Limits) -> tuple[float, float]:
    """The shares of the value that the last step may gain, and that it may leave to gain."""
    tol = limits.tol
    return (tol / 10, 1e-5 * tol * tol) if limits.polishes else (tol * 10, 10 * tol * tol)


class DenseQuadratic:
    """`hessian` is the lower half for the flattened `theta`.

    `l1` has a weight for the magnitude of each parameter. That penalty is part of `value`, but
    not of `gradient`.
    """

    def __init__(
        self, theta: Array, value: float, gradient: Array, hessian: Array, l1: Array | None = None
    ) -> None:
        self.theta, self.value, self.gradient, self.hessian = theta, value, gradient, hessian
        self._l1 = l1

    def step(self, damping: float, earlier_slope: float, limits: Limits) -> Step:
        step = self.minimum(damping)
        if not is_near(self.value, step.slope, earlier_slope, *gain_limits(limits)):
            return step
        # Damping understates what is left.
        return self.step(0.0, earlier_slope, limits) if damping else Step(*step[:-1], is_last=True)

    def shorten(self, failed: Step) -> Step:
        # The model's curvature along the step; to add this is to halve the step.
        curvature = failed.slope / max(failed.square, 1e-300)
        return self.minimum(max(failed.damping + _STIFFENING * curvature, 1e-14))

    def minimum(self, damping: float) -> Step:
        if self._l1 is not None:
            return self._lasso_minimum(self._l1.ravel(), damping)
        target, work = np.empty(self.theta.shape), np.empty(cholesky_room(self.theta.size))
        slope, square = matrices.newton_step(
            self.hessian, self.gradient, damping, self.theta, work, target
        )
        return Step(target, slope, square, damping)

    def _lasso_minimum(self, l1: Array, damping: float) -> Step:
        """Coordinate descent finds the signs, and direct solves finish what it would crawl to."""
        hessian = np.where(np.tri(len(l1), dtype=bool), self.hessian, self.hessian.T)
        hessian.ravel()[:: len(l1) + 1] += damping
        target, start, gradient = self.theta.copy(), self.theta.ravel(), self.gradient.ravel()
        values, slopes, slope = target.ravel(), gradient.copy(), 0.0
        for _ in range(_MOST_LASSO_ROUNDS):
            matrices.sweep(hessian, slopes, l1, values, 10 + len(l1) // 8)
            while not _solve_on_support(hessian, slopes, l1, values):  # the support shrinks
                raise_if_cancelled()
            gain = matrices.sweep(hessian, slopes, l1, values, 1)
            slope = blas.dot(gradient, start - values) + blas.dot(l1, abs(start) - abs(values))
            if gain <= 1e-6 * abs(slope) + 1e-30:
                break
        return Step(target, slope, blas.dot(values - start, values - start), damping)


def _solve_on_support(hessian: Array, slopes: Array, l1: Array, values: Array) -> bool:
    """Move towards the minimum for the present signs; return whether it was reached."""
    free = np.flatnonzero((values != 0) | (l1 == 0))
    present, rows, step = values[free], hessian[free], np.empty(len(free))
    gradient, work = slopes[free] + l1[free] * np.sign(present), np.empty(cholesky_room(len(free)))
    matrices.newton_step(rows.take(free, 1), gradient, 0.0, np.zeros(len(free)), work, step)
    crossing = np.flatnonzero((l1[free] > 0) & (np.sign(present) * (present + step) < 0))
    if len(crossing):
        reaches = -present[crossing] / step[crossing]
        step *= reaches.min()
        first = crossing[reaches.argmin()]
        step[first] = -present[first]
    values[free] += step
    slopes += np.einsum("i,ij->j", step, rows)
    return not len(crossing)
