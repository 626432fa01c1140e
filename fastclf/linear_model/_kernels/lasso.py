"""Coordinate descent on a quadratic model plus an L1 penalty."""

from fastclf._compute import Array
from fastclf._compute.jit import helper, kernel
from fastclf.linear_model._kernels.algebra import add_multiple


@helper
def _move(value: float, slope: float, curvature: float, l1: float) -> float:
    """The change that minimises along one coordinate; exactly -value where zero is best."""
    if not curvature > 0:
        return 0.0
    if slope + l1 < curvature * value:
        return -(slope + l1) / curvature
    if slope - l1 > curvature * value:
        return -(slope - l1) / curvature
    return -value


@kernel
def sweep_matrix(hessian: Array, slopes: Array, l1: Array, values: Array, n_sweeps: int) -> float:
    """Improve `values`, keeping `slopes` the smooth gradient there; return the last gain."""
    size, gain = len(values), 0.0
    for _ in range(n_sweeps):
        gain = 0.0
        for a in range(size):
            old = values[a]
            change = _move(old, slopes[a], hessian[a, a], l1[a])
            if change != 0:
                values[a] = old + change
                gain += hessian[a, a] * change * change
                add_multiple(slopes, 0, change, hessian, a * size, size)
    return gain
