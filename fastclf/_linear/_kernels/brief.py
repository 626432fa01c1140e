"""Newton's full steps on so few rows that Python would take longer over a step than a pass."""

import math

from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop, repeat_while, when
from fastclf._compute.values import Memory, Value, as_value
from fastclf._linear._kernels import derivatives, link, panel
from fastclf._linear.losses import Loss
from fastclf._optimize._kernels.matrices import step_to_minimum
from fastclf._optimize.objective import LEAST_VALUE, ROUNDING, SAFE_STEP, SUFFICIENT_DECREASE


@traced_kernel
def take_full_steps(
    X: Memory,
    targets: link.TracedTargets,
    loss: Loss,
    scaling: Memory,
    least_gain: Value,
    most: Value,
    theta: Memory,
    sums: Memory,
    target: Memory,
    hessian: Memory,
    scratch: Memory,
) -> tuple[Value, Value, Value]:
    """Move `theta` until a step would fail or hardly gain; `sums` receives the panel pass there.

    Returns the number of steps, the value, and whether one more, to `target`, is safe and the last.
    `scratch` has room for a gradient, more sums, and what the pass or the factorisation needs.
    """
    found, work = scratch.view(theta.size), scratch.view(theta.size + sums.size)
    n_steps, goes_on, value, slope = Variable(-1), Variable(True), Variable(math.inf), Variable(0.0)
    is_last = Variable(False)
    for at in loop(0, theta.size):
        target[at] = theta[at]
    with repeat_while(lambda: goes_on.value):
        for at in loop(0, sums.size):
            found[at] = 0.0
        rows = as_value(0), X.shape[0]
        panel.add_rows(X, targets, loss, scaling, target, as_value(True), *rows, found, work)
        reached = derivatives.panel_derivatives(found, target, scaling, False, scratch, hessian)
        goes_on.value = value.value - reached >= SUFFICIENT_DECREASE * slope.value
        with when(goes_on.value | (n_steps.value < 0)):
            for at in loop(0, sums.size):
                sums[at] = found[at]
            for at in loop(0, theta.size):
                theta[at] = target[at]
            n_steps.value, value.value = n_steps.value + 1, reached
            slope.value, square = step_to_minimum(hessian, scratch, 0.0, theta, work, target)
            enough = (least_gain + ROUNDING) * (reached + LEAST_VALUE)
            goes_on.value &= (slope.value > enough) & (n_steps.value < most)
            is_last.value = (slope.value <= enough) & (square < SAFE_STEP)
    return n_steps.value, value.value, is_last.value
