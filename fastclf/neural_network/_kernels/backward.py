"""The first phase of a pass: take a block of samples forward, and their errors back."""

from fastclf._compute import simd, tile
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Value
from fastclf.neural_network._kernels.forward import forward, rectifier_floor
from fastclf.neural_network._kernels.layout import (
    LOGISTIC,
    RELU,
    TANH,
    Block,
    Matrix,
    Network,
    Rows,
    last_index,
    read_layer,
)
from fastclf.neural_network._kernels.losses import sample_loss
from fastclf.neural_network._kernels.product import multiply, take_if_shared
from fastclf.neural_network._kernels.step import Buffers, Plan, Samples, locate_pass

# Each activation's derivative, from its output.
_SLOPES = {TANH: lambda out: simd.fma(-out, out, 1.0), LOGISTIC: lambda out: out * (1.0 - out)}


def _propagate_below(network: Network, index: Value, block: Block, buffers: Buffers) -> None:
    below, layer = read_layer(network, index - 1), read_layer(network, index)
    values, out = block.of(buffers.values, below), block.of(buffers.deltas, below)
    floors = simd.splat(out.array, rectifier_floor(network.activation == RELU))
    multiply(
        out,
        block.of(buffers.deltas, layer),
        Matrix(buffers.transposed, layer.transposed_at, below.weight_step),
        (block.count, layer.width, below.width),
        prepare=take_if_shared(out, block),
        # Values and deltas are laid out alike.
        finish=lambda total, at: simd.select(simd.load(values.array, at) > floors, total, 0),
    )
    for code, slope in _SLOPES.items():
        with when(network.activation == code):
            for row, column in out.vectors(block.count, below.width):
                out.store(row, column, out.load(row, column) * slope(values.load(row, column)))


@traced
def propagate(
    pass_number: Value,
    task: Value,
    network: Network,
    rows: Rows,
    samples: Samples,
    buffers: Buffers,
    plan: Plan,
) -> None:
    """Fill the values, deltas and losses of one task's share of a pass."""
    this = locate_pass(pass_number, samples, plan)
    n_tiles = (this.count + (tile.TILE_ROWS - 1)) // tile.TILE_ROWS
    n_tasks = plan.n_seats * plan.tasks_per_seat
    first, stop = (
        simd.minimum(edge * n_tiles // n_tasks * tile.TILE_ROWS, this.count)
        for edge in (task, task + 1)
    )
    block = Block(plan.pass_rows, first, stop - first, plan.n_seats > 1)

    def row_of(position: Value) -> Value:
        return samples.order[this.start + first + position]

    with when(block.count > 0):
        for position in loop(0, block.count):
            simd.prefetch(samples.codes, row_of(position))
        forward(network, rows, row_of, block, buffers.values, training=True)

        last = last_index(network)
        output = read_layer(network, last)
        for position in loop(0, block.count):
            row, weight = row_of(position), Variable(1.0)
            with when(samples.weights.size > 0):
                weight.value = samples.weights[row]
            share = weight.value / this.batch_weight
            loss = sample_loss(
                block.of(buffers.values, output).from_row(position),
                block.of(buffers.deltas, output).from_row(position),
                output.width,
                network.n_classes,
                samples.codes[row],
                share,
                plan.loss,
            )
            buffers.losses[first + position] += loss * share * this.batch_size

        for descent in loop(0, last - 1):
            _propagate_below(network, last - descent, block, buffers)
