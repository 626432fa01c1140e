"""From the sums of a dense pass to the objective's value, gradient and Hessian."""

from collections.abc import Callable

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Memory, Operand, Value
from fastclf._linear._kernels.moments import INVERSE, LASSO, MEAN, RIDGE, SQUARE


def _add_penalty(
    theta: Memory, scaling: Memory, slope_at: Callable[[Value, Value], Value], gradient: Memory
) -> Value:
    """Store the loss's gradient `slope_at(k, j)` plus the L2 penalty's; return both penalties."""
    n_outputs, width = theta.shape
    total = Variable(0.0)
    for k in loop(0, n_outputs):
        for j in loop(0, width):
            value = theta[k, j]
            slope = scaling[RIDGE, j] * value
            total.value += 0.5 * slope * value + scaling[LASSO, j] * simd.absolute(value)
            gradient[k * width + j] = slope_at(k, j) + slope
        with when(scaling[SQUARE, width - 1] == 0.0):
            gradient[k * width + width - 1] = 0.0
    return total.value


def assemble_hessian(
    blocks: Memory, stride: Value, n_outputs: Value, scaling: Memory, hessian: Memory
) -> None:
    """Its lower half, from the lower halves of one square block for each pair of classes."""
    width = scaling.shape[1]
    n_free = width - simd.convert(scaling[SQUARE, width - 1] == 0.0, int)
    for at in loop(0, hessian.size, unroll=True):
        hessian[at] = 0.0
    for k in loop(0, n_outputs):
        for j in loop(0, width):
            hessian[k * width + j, k * width + j] = scaling[RIDGE, j]
    for high in loop(1, simd.maximum(n_outputs, 2)):
        for low in loop(0, high):
            at = (high * (high - 1) // 2 + low) * stride * stride
            for i in loop(0, n_free):
                for j in loop(0, i + 1):
                    cell = blocks[at + i * stride + j]
                    hessian[low * width + i, low * width + j] += cell
                    with when(n_outputs > 1):
                        hessian[high * width + i, high * width + j] += cell
                        hessian[high * width + i, low * width + j] = -cell
                        hessian[high * width + j, low * width + i] = -cell


def _fix_common_part(n_outputs: Value, scaling: Memory, hessian: Memory) -> None:
    """Adding one vector to every class changes no probability: give that direction a curvature.

    Steps then leave it out. Under an L1 penalty it does matter, and stays as it is.
    """
    width = scaling.shape[1]
    for j in loop(0, simd.select(n_outputs > 1, width, 0)):
        with when(scaling[LASSO, j] == 0.0):
            trace = Variable(0.0)
            for k in loop(0, n_outputs):
                trace.value += hessian[k * width + j, k * width + j]
            for high in loop(0, n_outputs):
                for low in loop(0, high + 1):
                    hessian[high * width + j, low * width + j] += trace.value * 1e-3 / n_outputs


def panel_derivatives(
    sums: Memory,
    theta: Memory,
    scaling: Memory,
    is_exact: Operand,
    gradient: Memory,
    hessian: Memory,
) -> Value:
    """The value after a panel pass, with its smooth part's gradient and Hessian, unless empty."""
    n_outputs, width = theta.shape
    with when(hessian.size > 0):
        assemble_hessian(sums.view(1 + theta.size), width, n_outputs, scaling, hessian)
        _fix_common_part(simd.select(is_exact, 1, n_outputs), scaling, hessian)
    return sums[0] + _add_penalty(theta, scaling, lambda k, j: sums[1 + k * width + j], gradient)


assemble = traced_kernel(assemble_hessian)
finish_panel = traced_kernel(panel_derivatives)


@traced_kernel
def finish_wide(sums: Memory, theta: Memory, scaling: Memory, gradient: Memory) -> Value:
    """The value and the gradient after a pass in X's own units."""
    n_outputs, width = theta.shape

    def slope_at(k: Value, j: Value) -> Value:
        raw = sums[1 + n_outputs + k * (width - 1) + j]
        centred = raw - scaling[MEAN, j] * sums[1 + k]
        return simd.select(j < width - 1, centred * scaling[INVERSE, j], sums[1 + k])

    return sums[0] + _add_penalty(theta, scaling, slope_at, gradient)
