"""Newton's full steps on so few rows that Python would take longer over a step than a pass."""

import math

from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop, repeat_while, when
from fastclf._compute.values import Memory, Value, as_value
from fastclf._linear._kernels import derivatives, link, panel
from fastclf._linear.losses import Loss
from fastclf._optimize._kernels.matrices import is_near, step_to_minimum
from fastclf._optimize.objective import SAFE_STEP, SUFFICIENT_DECREASE


@traced_kernel
def take_full_steps(
    X: Memory,
    targets: link.TracedTargets,
    loss: Loss,
    scaling: Memory,
    most_gained: Value,
    most_left: Value,
    most_steps: Value,
    theta: Memory,
    sums: Memory,
    target: Memory,
    hessian: Memory,
    scratch: Memory,
) -> tuple[Value, Value, Value]:
    """Move `theta` until a step would fail or `is_near`; `sums` receives the panel pass there.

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
            earlier = slope.value
            slope.value, square = step_to_minimum(hessian, scratch, 0.0, theta, work, target)
            is_done = as_value(is_near(reached, slope.value, earlier, most_gained, most_left))
            goes_on.value &= ~is_done & (n_steps.value < most_steps)
            is_last.value = is_done & (square < SAFE_STEP)
    return n_steps.value, value.value, is_last.value
