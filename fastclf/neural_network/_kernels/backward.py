"""The first phase of a pass: take a block of samples forward, and their errors back."""

import functools

from fastclf._compute import simd, tile, vmath
from fastclf._compute.lanes import transpose
from fastclf._compute.softmax import softmax
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Index, Memory, Value
from fastclf._data.access import row_weight
from fastclf.neural_network._kernels import layout
from fastclf.neural_network._kernels.forward import forward, rectifier_floors, to_scores
from fastclf.neural_network._kernels.layout import Matrix, Network, SampleBlock, read_layer
from fastclf.neural_network._kernels.ownership import take_tile
from fastclf.neural_network._kernels.product import multiply
from fastclf.neural_network._kernels.step import Buffers, Epoch, locate_pass

LOG_LOSS, SQUARED_ERROR = range(2)
# Each activation's derivative, from its output.
_SLOPES = {
    layout.TANH: lambda out: simd.fma(-out, out, 1.0),
    layout.LOGISTIC: lambda out: out * (1.0 - out),
}


def _differentiate(scores: Memory, n_classes: Index, targets: Value, kind: Index) -> Value:
    """Return a vector of samples' losses, and replace each class's logits by the derivatives."""
    lanes, is_log = simd.lanes(scores), kind == LOG_LOSS
    own, squares, overlap = (Variable(simd.splat(scores, 0)) for _ in range(3))
    for code in loop(0, n_classes):
        own.value = simd.select(targets == code, simd.load(scores, code * lanes), own.value)
    top, total = softmax(scores, 0, n_classes * lanes, lanes)

    def probability_and_error(code: Value) -> tuple[Value, Value]:
        probability = simd.load(scores, code * lanes)
        return probability, simd.select(targets == code, probability - 1.0, probability)

    with when(~is_log):
        for code in loop(0, n_classes):
            probability, error = probability_and_error(code)
            squares.value = simd.fma(error, error, squares.value)
            overlap.value = simd.fma(probability, error, overlap.value)
    counted = simd.select(n_classes == 2, 0.5, 1.0)  # two classes have one output between them
    for code in loop(0, n_classes):
        probability, error = probability_and_error(code)
        of_squares = probability * (error - overlap.value) * counted
        simd.store(scores, code * lanes, simd.select(is_log, error, of_squares))
    return simd.select(is_log, vmath.log(total) + (top - own.value), 0.5 * counted * squares.value)


def _to_deltas(scores: Memory, n_classes: Index, shares: Value, deltas: Matrix) -> None:
    """The reverse of `to_scores` for one vector of samples, each times its share of the batch."""
    lanes = shares.lanes
    for unit in loop(0, deltas.width, lanes):
        codes = [n_classes - deltas.width + unit + k for k in range(lanes)]
        lines = [
            simd.select(c < n_classes, simd.load(scores, c * lanes) * shares, 0) for c in codes
        ]
        for row, vector in enumerate(transpose(lines)):
            deltas.store(simd.minimum(row, deltas.n_rows - 1), unit, vector)


def _propagate_below(
    network: Network[Memory], index: Value, block: SampleBlock, buffers: Buffers[Memory]
) -> None:
    below, layer = read_layer(network, index - 1), read_layer(network, index)
    values, out = block.of(buffers.values, below), block.of(buffers.deltas, below)
    floors = rectifier_floors(out.array, network.activation == layout.RELU)
    multiply(
        out,
        block.of(buffers.deltas, layer),
        layer.transposed(buffers.transposed),
        prepare=functools.partial(take_tile, out, block.is_shared),
        # Values and deltas are laid out alike.
        finish=lambda total, at: simd.select(simd.load(values.array, at) > floors, total, 0),
    )
    for code, slope in _SLOPES.items():
        with when(network.activation == code):
            for row, column in out.vectors():
                out.store(row, column, out.load(row, column) * slope(values.load(row, column)))


@traced
def propagate(pass_number: Value, task: Value, epoch: Epoch[Memory]) -> None:
    """Fill the values, deltas and losses of one task's share of a pass."""
    network, rows, samples, buffers, schedule = epoch
    this, last = locate_pass(pass_number, epoch), layout.last_index(network)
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
        logits, _ = forward(network, rows, row_of, block, buffers.values, training=True)
        deltas, n_classes = block.of(buffers.deltas, read_layer(network, last)), network.n_classes
        scores, lanes = buffers.scores.view((task, 0)), simd.lanes(buffers.scores)
        for top in loop(0, block.n_rows, lanes):
            count = simd.minimum(block.n_rows - top, lanes)
            targets, shares = (Variable(simd.splat(scores, 0)) for _ in range(2))
            for lane in loop(0, count):  # the last sample fills the spare lanes
                row, is_rest = row_of(top + lane), simd.lane_numbers(scores) >= lane
                share = row_weight(samples.weights, row) / this.batch_weight
                for vector, number in ((targets, samples.codes[row]), (shares, share)):
                    vector.value = simd.select(is_rest, simd.splat(scores, number), vector.value)
            to_scores(logits.rows(top, count), n_classes, scores, lanes)
            losses = _differentiate(scores, n_classes, targets.value, schedule.loss) * shares.value
            _to_deltas(scores, n_classes, shares.value, deltas.rows(top, count))
            for lane in loop(0, count):
                buffers.losses[first + top + lane] += simd.lane(losses, lane) * this.batch_size
        for index in loop(last, 1, -1):
            _propagate_below(network, index, block, buffers)
