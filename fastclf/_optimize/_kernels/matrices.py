"""Minima of quadratics with a dense Hessian."""

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.linalg import axpy, cholesky, cholesky_room, cholesky_solve, dot
from fastclf._compute.tracing import loop, traced
from fastclf._compute.values import Memory, Operand, Value
from fastclf._optimize.objective import LEAST_VALUE, ROUNDING, VANISHED

_PIVOT_DAMPING = 1e-12  # makes redundant parameters share their effect evenly


def is_near(
    value: Operand, slope: Operand, earlier_slope: Operand, most_gained: Operand, most_left: Operand
) -> Operand:
    """For Python or traced code. Convergence is quadratic, so two slopes foretell what is left."""
    gain = slope / (value + LEAST_VALUE)
    is_foretold = gain * slope * slope <= most_left * earlier_slope * earlier_slope
    is_enough = (gain <= most_gained) & ((gain <= most_left) | is_foretold)
    return is_enough | (gain <= ROUNDING) | (value <= VANISHED)


def step_to_minimum(
    hessian: Memory, gradient: Memory, damping: Operand, theta: Memory, work: Memory, target: Memory
) -> tuple[Value, Value]:
    """target = theta - (hessian + damping)^-1 gradient; returns the slope and the squared step.

    It reads the Hessian's lower half. `work` has `cholesky_room`.
    """
    size = theta.size
    for at in loop(0, cholesky_room(size), unroll=True):  # what lies about may be slow denormals
        work[at] = 0.0
    for i in loop(0, size):
        for j in loop(0, i + 1):
            work[j * size + i] = hessian[i * size + j]
        work[i * size + i] += damping
        target[i] = gradient[i]
    cholesky(work, size, _PIVOT_DAMPING)
    slope, square = cholesky_solve(work, size, target), dot(target, 0, target, 0, size)
    for i in loop(0, size):
        target[i] = theta[i] - target[i]
    return slope, square


newton_step = traced_kernel(step_to_minimum)


@traced
def coordinate_step(value: Value, slope: Value, curvature: Value, l1: Value) -> Value:
    """The change that minimises a parabola plus l1 * |value|; exactly -value where zero is best."""
    curvature = simd.maximum(curvature, 1e-30)
    excess = curvature * value - slope
    change = (simd.copysign(l1, -excess) - slope) / curvature
    return simd.select(simd.absolute(excess) > l1, change, -value)


@kernel
def sweep(hessian: Array, slopes: Array, l1: Array, values: Array, n_sweeps: int) -> float:
    """Improve `values` by coordinate descent, keeping `slopes` the smooth gradient there.

    Returns twice the last sweep's gain, or less.
    """
    size, gain = len(values), 0.0
    for _ in range(n_sweeps):
        gain = 0.0
        for a in range(size):
            change = coordinate_step(values[a], slopes[a], hessian[a, a], l1[a])
            if change != 0:
                values[a] += change
                gain += hessian[a, a] * change * change
                axpy(slopes, 0, change, hessian, a * size, size)
    return gain
