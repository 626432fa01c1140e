"""The first phase of a pass: take a block of samples forward, and their errors back."""

from fastclf._compute import simd, tile
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Value
from fastclf.neural_network._kernels.binary import gather, store_unit
from fastclf.neural_network._kernels.forward import RowOf, forward, rectifier_floor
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
from fastclf.neural_network._kernels.losses import binary_losses, softmax_loss
from fastclf.neural_network._kernels.product import multiply, take_if_shared
from fastclf.neural_network._kernels.step import Buffers, Pass, Plan, Samples, locate_pass

# Each activation's derivative, from its output.
_SLOPES = {TANH: lambda out: simd.fma(-out, out, 1.0), LOGISTIC: lambda out: out * (1.0 - out)}


def _output_errors(
    network: Network,
    row_of: RowOf,
    block: Block,
    this: Pass,
    samples: Samples,
    buffers: Buffers,
    kind: Value,
) -> None:
    """Write the last layer's deltas, and add up the losses."""
    output = read_layer(network, last_index(network))
    logits, deltas = block.of(buffers.values, output), block.of(buffers.deltas, output)
    lanes, even_share = simd.lanes(logits.array), 1.0 / this.batch_weight

    def code_of(position: Value) -> Value:
        return samples.codes[row_of(position)]

    def share_of(position: Value) -> Value:
        share = Variable(even_share)
        with when(samples.weights.size > 0):
            share.value = samples.weights[row_of(position)] / this.batch_weight
        return share.value

    def record(position: Value, loss: Value, share: Value) -> None:
        buffers.losses[block.first + position] += loss * share * this.batch_size

    with when(network.n_classes == 2):
        for top in loop(0, block.count, lanes):
            codes = gather(logits.array, code_of, top, block.count)
            scores = gather(logits.array, logits.first_of, top, block.count)
            losses, slopes = binary_losses(scores, codes, kind)
            for lane in loop(0, simd.minimum(block.count - top, lanes)):
                share = share_of(top + lane)
                store_unit(deltas, top + lane, simd.lane(slopes, lane) * share)
                record(top + lane, simd.lane(losses, lane), share)
    with when(network.n_classes != 2):
        for position in loop(0, block.count):
            row, share = (logits.from_row(position), deltas.from_row(position)), share_of(position)
            loss = softmax_loss(*row, network.n_classes, code_of(position), share, kind)
            record(position, loss, share)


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
        _output_errors(network, row_of, block, this, samples, buffers, plan.loss)
        last = last_index(network)
        for descent in loop(0, last - 1):
            _propagate_below(network, last - descent, block, buffers)
