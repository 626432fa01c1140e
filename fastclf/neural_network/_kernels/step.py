"""What one epoch works on, and which samples each of its passes covers."""

from typing import Any, NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, when
from fastclf._compute.values import Value, cast

GRADIENT_ONLY, SGD, ADAM = range(3)


class Samples(NamedTuple):
    order: Any  # the rows of the data to visit
    codes: Any
    weights: Any  # empty when every row counts once, as is `batch_weights`
    batch_weights: Any


class Buffers(NamedTuple):
    values: Any
    deltas: Any  # derivatives of the loss by the values before activation
    transposed: Any  # the weights, for the backward pass
    pass_gradient: Any
    gradient: Any  # summed over a batch's passes
    velocities: Any  # or Adam's first moments
    squares: Any  # Adam's second moments
    # Both are summed over the epoch, one total for each sample of a pass or row of weights, so
    # that the order of addition does not depend on how tasks are cut.
    losses: Any
    penalties: Any


class Plan(NamedTuple):
    """A batch is taken in passes of bounded size, and each pass in two phases of tasks."""

    batch_rows: Any
    pass_rows: Any
    passes_per_batch: Any
    n_seats: Any
    tasks_per_seat: Any
    row_bounds: Any  # the rows of weights that each task updates
    loss: Any
    alpha: Any


class Optimiser(NamedTuple):
    solver: Any = GRADIENT_ONLY
    rate: Any = 0.0
    momentum: Any = 0.0  # or Adam's beta_1
    nesterov: Any = False
    beta_2: Any = 0.0
    epsilon: Any = 0.0
    steps_done: Any = 0


class Pass(NamedTuple):
    """For traced code."""

    batch: Value
    start: Value  # in `Samples.order`
    n_rows: Value
    is_first: Value
    is_last: Value
    batch_size: Value
    batch_weight: Value


def locate_pass(number: Value, samples: Samples, plan: Plan) -> Pass:
    batch = number // plan.passes_per_batch
    part = number - batch * plan.passes_per_batch
    batch_start = batch * plan.batch_rows
    batch_stop = simd.minimum(batch_start + plan.batch_rows, samples.order.size)
    start = simd.minimum(batch_start + part * plan.pass_rows, batch_stop)
    size = cast(batch_stop - batch_start, types.float64)
    weight = Variable(size)
    with when(samples.weights.size > 0):
        weight.value = samples.batch_weights[batch]
    n_rows = simd.minimum(plan.pass_rows, batch_stop - start)
    is_last = part == plan.passes_per_batch - 1
    return Pass(batch, start, n_rows, part == 0, is_last, size, weight.value)
