"""The second phase of a pass: the gradient of a strip of weights, applied while it is in cache.

Adam: Kingma and Ba, ICLR 2015. Nesterov's momentum: Sutskever et al., ICML 2013.
"""

import functools
from collections.abc import Callable

from numba.core import types

from fastclf._compute import lanes, simd, tile
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Index, Memory, Operand, Value, cast, llvm_call
from fastclf.neural_network._kernels.binary import unit_gradient
from fastclf.neural_network._kernels.layout import (
    STRIP_ROWS,
    Inputs,
    Layer,
    Matrix,
    Network,
    SampleBlock,
    last_index,
    like_weights,
    read_layer,
)
from fastclf.neural_network._kernels.product import (
    Tile,
    add_scaled_row,
    multiply,
    nonzeros,
    take_line,
    take_tile,
)
from fastclf.neural_network._kernels.step import (
    ADAM,
    GRADIENT_ONLY,
    SGD,
    Buffers,
    EpochRows,
    Optimiser,
    Pass,
    Schedule,
    locate_pass,
)

_BAND_ROWS = 4 * STRIP_ROWS  # of gradient, computed before any of it is applied
# Given a flat offset, the weights there and their gradient, a rule stores what it changes.
Rule = Callable[[Index, Value, Value], None]


def _rules(
    network: Network[Memory], buffers: Buffers[Memory], optimiser: Optimiser, batch: Value
) -> dict[int, Rule]:
    momentum, beta_2 = optimiser.momentum, optimiser.beta_2
    step = cast(optimiser.steps_done + batch + 1, types.float64)
    first_bias, second_bias = (
        1.0 - llvm_call("llvm.pow.f64", types.float64, beta, step) for beta in (momentum, beta_2)
    )
    adam_rate = optimiser.rate * simd.sqrt(second_bias) / first_bias

    def keep_gradient(at: Index, weight: Value, slope: Value) -> None:
        simd.store(buffers.gradient, at, slope)

    def sgd(at: Index, weight: Value, slope: Value) -> None:
        descent = slope * -optimiser.rate
        velocity = simd.fma(simd.load(buffers.velocities, at), momentum, descent)
        simd.store(buffers.velocities, at, velocity)
        change = simd.select(optimiser.nesterov, simd.fma(velocity, momentum, descent), velocity)
        simd.store(network.weights, at, weight + change)

    def adam(at: Index, weight: Value, slope: Value) -> None:
        mean = simd.fma(simd.load(buffers.velocities, at), momentum, slope * (1.0 - momentum))
        square = simd.fma(simd.load(buffers.squares, at), beta_2, slope * (1.0 - beta_2) * slope)
        simd.store(buffers.velocities, at, mean)
        simd.store(buffers.squares, at, square)
        direction = mean / (simd.sqrt(square) + optimiser.epsilon)
        simd.store(network.weights, at, simd.fma(direction, -adam_rate, weight))

    return {GRADIENT_ONLY: keep_gradient, SGD: sgd, ADAM: adam}


def _sparse_gradient(
    out: Matrix,
    rows: Inputs[Memory],
    samples: EpochRows[Memory],
    this: Pass,
    deltas: Matrix,
    band: tuple[Value, Value],
    layers: tuple[Layer, Layer],
) -> None:
    (top, n_rows), (below, layer) = band, layers

    def add(feature: Index, number: Operand, position: Value) -> None:
        with when((feature >= top) & (feature < top + n_rows)):
            target = out.from_row(feature - top)
            add_scaled_row(target, number, deltas.from_row(position), layer.width)

    for row, column in out.vectors(n_rows, layer.width):
        out.store(row, column, simd.splat(out.array, 0))
    for position in loop(0, this.n_rows):
        for feature, number in nonzeros(rows, samples.order[this.start + position]):
            add(feature, number, position)
        add(below.width, 1.0, position)


def _sum_passes(slopes: Matrix, totals: Matrix, n_rows: Value, width: Index, this: Pass) -> None:
    with when(~(this.is_first & this.is_last)):
        for row, column in slopes.vectors(n_rows, width):
            earlier = simd.select(this.is_first, 0, totals.load(row, column))
            total = slopes.load(row, column) + earlier
            slopes.store(row, column, total)
            totals.store(row, column, total)


def _transpose(weights: Matrix, out: Matrix, top: Value, stop: Value, width: Index) -> None:
    """Copy rows `top` to `stop` into columns, padded with zeros to a multiple of four."""
    for column in loop(0, width, 4):
        for row in loop(top, stop, 4):
            lines = [
                simd.select(row + k < stop, weights.load(simd.minimum(row + k, stop), column, 4), 0)
                for k in range(4)
            ]
            for k, line in enumerate(lanes.transpose(lines)):
                out.store(column + k, row, line)


def _take_weights(
    weights: Matrix,
    transposed: Matrix,
    top: Value,
    layers: tuple[Layer, Layer],
    is_wanted: Value,
    place: Tile,
) -> None:
    """While a tile of gradient is computed, take the cache lines that the step will write."""
    below, layer = layers
    with when(is_wanted):
        take_tile(weights.from_row(top), place, keep=True)
        with when((below.weight_step > 0) & (top + place.top < below.width)):
            # A line of the transpose spans two tiles or more, so they take alternate ones.
            first = place.column + (place.top // tile.TILE_ROWS & 1)
            for column in loop(first, simd.minimum(place.column + place.n_columns, layer.width), 2):
                take_line(transposed.array, transposed.at(column, top + place.top), 0)


def _apply(
    rule: Rule,
    network: Network[Memory],
    slopes: Matrix,
    band: tuple[Value, Value],
    layers: tuple[Layer, Layer],
    buffers: Buffers[Memory],
    this: Pass,
    alpha: Operand,
) -> None:
    (top, n_rows), (below, layer) = band, layers
    weights = like_weights(network.weights, layer).from_row(top)
    batch_decay = alpha / this.batch_weight
    for row in loop(0, n_rows):
        decay = simd.select(top + row < below.width, batch_decay, 0.0)  # biases are not penalised
        squares = Variable(simd.splat(weights.array, 0))
        for column in weights.vector_columns(layer.width):
            weight = weights.load(row, column)
            squares.value = simd.fma(weight, weight, squares.value)
            rule(weights.at(row, column), weight, simd.fma(weight, decay, slopes.load(row, column)))
        penalty = 0.5 * decay * simd.sum_lanes(squares.value)
        buffers.penalties[layer.first_row + top + row] += penalty * this.batch_size


@traced
def update(
    pass_number: Value,
    task: Value,
    network: Network[Memory],
    rows: Inputs[Memory],
    samples: EpochRows[Memory],
    buffers: Buffers[Memory],
    schedule: Schedule[Memory],
    optimiser: Optimiser,
) -> None:
    """Add a pass to the gradient of one task's weights; on a batch's last pass, take the step."""
    this = locate_pass(pass_number, samples, schedule)
    block = SampleBlock(schedule.pass_rows, 0, this.n_rows)
    rules = _rules(network, buffers, optimiser, this.batch)
    steps = this.is_last & (optimiser.solver != GRADIENT_ONLY)
    for index in loop(1, last_index(network) + 1):
        below, layer = layers = read_layer(network, index - 1), read_layer(network, index)
        first = simd.maximum(schedule.row_bounds[task] - layer.first_row, 0)
        stop = simd.minimum(schedule.row_bounds[task + 1] - layer.first_row, below.width + 1)
        deltas, weights = block.of(buffers.deltas, layer), like_weights(network.weights, layer)
        transposed = Matrix(buffers.transposed, layer.transposed_at, below.weight_step)
        slopes = like_weights(buffers.pass_gradient, layer).from_row(first)  # reused by each band
        reads_sparse = (rows.starts.size > 0) & (index == 1)
        band_rows = simd.select(reads_sparse, below.width + 1, _BAND_ROWS)
        for top in loop(first, stop, band_rows):
            n_rows = simd.minimum(band_rows, stop - top)
            with when(reads_sparse):
                _sparse_gradient(slopes, rows, samples, this, deltas, (top, n_rows), layers)
            inputs = block.of(buffers.values, below).transposed().from_row(top)
            with when(~reads_sparse & (layer.width == 1)):
                unit_gradient(slopes, inputs.transposed(), deltas, n_rows, this.n_rows)
            with when(~reads_sparse & (layer.width > 1)):
                prepare = functools.partial(
                    _take_weights,
                    weights,
                    transposed,
                    top,
                    layers,
                    steps & (schedule.n_workers > 1),
                )
                multiply(
                    slopes, inputs, deltas, (n_rows, this.n_rows, layer.width), prepare=prepare
                )
            totals = like_weights(buffers.gradient, layer).from_row(top)
            _sum_passes(slopes, totals, n_rows, layer.width, this)

            for solver, rule in rules.items():
                with when(this.is_last & (optimiser.solver == solver)):
                    _apply(
                        rule, network, slopes, (top, n_rows), layers, buffers, this, schedule.alpha
                    )
            with when(steps & (index > 1)):
                last = simd.minimum(top + n_rows, below.width)
                _transpose(weights, transposed, top, last, layer.width)
