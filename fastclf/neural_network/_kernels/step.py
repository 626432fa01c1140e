"""What one epoch works on, and which samples each of its passes covers."""

from typing import Generic, NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.values import Cells, Index, Memory, Operand, Value, cast
from fastclf.neural_network._kernels.layout import Inputs, Network

GRADIENT_ONLY, SGD, ADAM = range(3)


class EpochRows(NamedTuple, Generic[Cells]):
    order: Cells  # the rows of the data to visit
    codes: Cells
    weights: Cells  # empty when every row counts once
    mean_weight: Operand


class Buffers(NamedTuple, Generic[Cells]):
    values: Cells
    deltas: Cells  # derivatives of the loss by the values before activation
    scores: Cells  # for each task, what `to_scores` makes of one vector of samples
    transposed: Cells  # the weights, for the backward pass
    pass_gradient: Cells
    gradient: Cells  # summed over a batch's passes
    velocities: Cells  # or Adam's first moments
    squares: Cells  # Adam's second moments
    # Both are summed over the epoch, one total for each sample of a pass or row of weights, so
    # that the order of addition does not depend on how tasks are cut.
    losses: Cells
    penalties: Cells


class Schedule(NamedTuple, Generic[Cells]):
    """A batch is taken in passes of bounded size, and each pass in two phases of tasks."""

    batch_rows: int
    pass_rows: int
    passes_per_batch: int
    n_workers: int
    tasks_per_worker: int
    row_bounds: Cells  # the rows of weights that each task updates
    loss: Index
    alpha: Operand


class Epoch(NamedTuple, Generic[Cells]):
    network: Network[Cells]
    rows: Inputs[Cells]
    samples: EpochRows[Cells]
    buffers: Buffers[Cells]
    schedule: Schedule[Cells]


class Optimiser(NamedTuple):
    solver: Index = GRADIENT_ONLY
    rate: Operand = 0.0
    momentum: Operand = 0.0  # or Adam's beta_1
    nesterov: Operand = False
    beta_2: Operand = 0.0
    epsilon: Operand = 0.0
    steps_done: Index = 0


class Pass(NamedTuple):
    """For traced code."""

    batch: Value
    start: Value  # in `EpochRows.order`
    n_rows: Value
    is_first: Value
    is_last: Value
    batch_size: Value
    batch_weight: Value  # as expected of so many rows


def locate_pass(number: Value, epoch: Epoch[Memory]) -> Pass:
    samples, schedule = epoch.samples, epoch.schedule
    batch = number // schedule.passes_per_batch
    part = number - batch * schedule.passes_per_batch
    batch_start = batch * schedule.batch_rows
    batch_stop = simd.minimum(batch_start + schedule.batch_rows, samples.order.size)
    start = simd.minimum(batch_start + part * schedule.pass_rows, batch_stop)
    size = cast(batch_stop - batch_start, types.float64)
    n_rows = simd.minimum(schedule.pass_rows, batch_stop - start)
    is_last = part == schedule.passes_per_batch - 1
    return Pass(batch, start, n_rows, part == 0, is_last, size, size * samples.mean_weight)
