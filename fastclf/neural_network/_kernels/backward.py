"""The first phase of a pass: take a block of samples forward, and their errors back."""

from fastclf._compute import simd, tile, vmath
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Index, Memory, Value
from fastclf.neural_network._kernels.binary import gather, set_lane, store_unit
from fastclf.neural_network._kernels.forward import RowOf, forward, rectifier_floor
from fastclf.neural_network._kernels.layout import (
    LOGISTIC,
    RELU,
    TANH,
    Inputs,
    Matrix,
    Network,
    SampleBlock,
    last_index,
    read_layer,
)
from fastclf.neural_network._kernels.losses import binary_losses, softmax_loss
from fastclf.neural_network._kernels.product import multiply, take_if_shared
from fastclf.neural_network._kernels.step import Buffers, EpochRows, Pass, Schedule, locate_pass

# Each activation's derivative, from its output.
_SLOPES = {TANH: lambda out: simd.fma(-out, out, 1.0), LOGISTIC: lambda out: out * (1.0 - out)}


def _output_errors(
    network: Network[Memory],
    row_of: RowOf,
    block: SampleBlock,
    this: Pass,
    samples: EpochRows[Memory],
    buffers: Buffers[Memory],
    kind: Index,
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

    for top in loop(0, block.n_rows, lanes):
        n_rows = simd.minimum(block.n_rows - top, lanes)
        losses = Variable(simd.splat(logits.array, 0))
        with when(network.n_classes == 2):
            codes = gather(logits.array, code_of, top, block.n_rows)
            scores = gather(logits.array, logits.first_of, top, block.n_rows)
            losses.value, slopes = binary_losses(scores, codes, kind)
            for lane in loop(0, n_rows):
                store_unit(deltas, top + lane, simd.lane(slopes, lane) * share_of(top + lane))
        with when(network.n_classes != 2):
            arguments = Variable(simd.splat(logits.array, 1))
            for lane in loop(0, n_rows):
                at = top + lane
                row = logits.from_row(at), deltas.from_row(at)
                parts = softmax_loss(*row, network.n_classes, code_of(at), share_of(at), kind)
                for vector, part in zip((arguments, losses), parts, strict=True):
                    set_lane(vector, lane, part)
            losses.value += vmath.log(arguments.value)
        for lane in loop(0, n_rows):
            weighted = simd.lane(losses.value, lane) * share_of(top + lane)
            buffers.losses[block.first + top + lane] += weighted * this.batch_size


def _propagate_below(
    network: Network[Memory], index: Value, block: SampleBlock, buffers: Buffers[Memory]
) -> None:
    below, layer = read_layer(network, index - 1), read_layer(network, index)
    values, out = block.of(buffers.values, below), block.of(buffers.deltas, below)
    floors = simd.splat(out.array, rectifier_floor(network.activation == RELU))
    multiply(
        out,
        block.of(buffers.deltas, layer),
        Matrix(buffers.transposed, layer.transposed_at, below.weight_step),
        (block.n_rows, layer.width, below.width),
        prepare=take_if_shared(out, block),
        # Values and deltas are laid out alike.
        finish=lambda total, at: simd.select(simd.load(values.array, at) > floors, total, 0),
    )
    for code, slope in _SLOPES.items():
        with when(network.activation == code):
            for row, column in out.vectors(block.n_rows, below.width):
                out.store(row, column, out.load(row, column) * slope(values.load(row, column)))


@traced
def propagate(
    pass_number: Value,
    task: Value,
    network: Network[Memory],
    rows: Inputs[Memory],
    samples: EpochRows[Memory],
    buffers: Buffers[Memory],
    schedule: Schedule[Memory],
) -> None:
    """Fill the values, deltas and losses of one task's share of a pass."""
    this = locate_pass(pass_number, samples, schedule)
    n_tiles = (this.n_rows + (tile.TILE_ROWS - 1)) // tile.TILE_ROWS
    n_tasks = schedule.n_workers * schedule.tasks_per_worker
    first, stop = (
        simd.minimum(edge * n_tiles // n_tasks * tile.TILE_ROWS, this.n_rows)
        for edge in (task, task + 1)
    )
    block = SampleBlock(schedule.pass_rows, first, stop - first, schedule.n_workers > 1)

    def row_of(position: Value) -> Value:
        return samples.order[this.start + first + position]

    with when(block.n_rows > 0):
        for position in loop(0, block.n_rows):
            simd.prefetch(samples.codes, row_of(position))
        forward(network, rows, row_of, block, buffers.values, training=True)
        _output_errors(network, row_of, block, this, samples, buffers, schedule.loss)
        last = last_index(network)
        for descent in loop(0, last - 1):
            _propagate_below(network, last - descent, block, buffers)
