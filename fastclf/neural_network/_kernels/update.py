"""The second phase of a pass: the gradient of a strip of weights, applied while it is in cache.

Adam: Kingma and Ba, ICLR 2015. Nesterov's momentum: Sutskever et al., ICML 2013.
"""

import functools
from collections.abc import Callable

from numba.core import types

from fastclf._compute import lanes, simd
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Index, Memory, Operand, Value, cast, llvm_call
from fastclf.neural_network._kernels import layout, step
from fastclf.neural_network._kernels.layout import Layer, Matrix, SampleBlock, read_layer
from fastclf.neural_network._kernels.ownership import take_weights
from fastclf.neural_network._kernels.product import add_scaled_row, multiply, unit_gradient
from fastclf.neural_network._kernels.step import Epoch, Optimiser, Pass

_BAND_ROWS = 4 * layout.STRIP_ROWS  # of gradient, computed before any of it is applied
# Given a flat offset, the weights there and their gradient, a rule stores what it changes.
UpdateRule = Callable[[Index, Value, Value], None]


def _rules(epoch: Epoch[Memory], optimiser: Optimiser, batch: Value) -> dict[int, UpdateRule]:
    network, buffers = epoch.network, epoch.buffers
    momentum, beta_2 = optimiser.momentum, optimiser.beta_2
    count = cast(optimiser.steps_done + batch + 1, types.float64)
    first_bias, second_bias = (
        1.0 - llvm_call("llvm.pow.f64", types.float64, beta, count) for beta in (momentum, beta_2)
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

    return {step.GRADIENT_ONLY: keep_gradient, step.SGD: sgd, step.ADAM: adam}


def _sparse_gradient(
    out: Matrix, top: Value, layer: Layer, deltas: Matrix, epoch: Epoch[Memory], this: Pass
) -> None:
    """Of the rows of weights from `top` on."""

    def add(feature: Index, number: Operand, position: Value) -> None:
        with when((feature >= top) & (feature < top + out.n_rows)):
            add_scaled_row(out, feature - top, number, deltas, position)

    for row, column in out.vectors():
        out.store(row, column, simd.splat(out.array, 0))
    for position in loop(0, this.n_rows):
        row = epoch.samples.order[this.start + position]
        for feature, number in layout.nonzeros(epoch.rows, row):
            add(feature, number, position)
        add(layer.depth, 1.0, position)


def _sum_passes(slopes: Matrix, totals: Matrix, this: Pass) -> None:
    with when(~(this.is_first & this.is_last)):
        for row, column in slopes.vectors():
            earlier = simd.select(this.is_first, 0, totals.load(row, column))
            total = slopes.load(row, column) + earlier
            slopes.store(row, column, total)
            totals.store(row, column, total)


def _transpose(weights: Matrix, out: Matrix, top: Value, stop: Value) -> None:
    """Copy rows `top` to `stop` into columns, padded with zeros to a multiple of four."""
    for column in loop(0, weights.width, 4):
        for row in loop(top, stop, 4):
            lines = [
                simd.select(row + k < stop, weights.load(simd.minimum(row + k, stop), column, 4), 0)
                for k in range(4)
            ]
            for k, line in enumerate(lanes.transpose(lines)):
                out.store(column + k, row, line)


def _apply(
    rule: UpdateRule, slopes: Matrix, top: Value, layer: Layer, epoch: Epoch[Memory], this: Pass
) -> None:
    weights = layer.weights(epoch.network.weights).rows(top, slopes.n_rows)
    batch_decay = epoch.schedule.alpha / this.batch_weight
    for row in loop(0, weights.n_rows):
        decay = simd.select(top + row < layer.depth, batch_decay, 0.0)  # biases are not penalised
        squares = Variable(simd.splat(weights.array, 0))
        for column in weights.columns():
            weight = weights.load(row, column)
            squares.value = simd.fma(weight, weight, squares.value)
            rule(weights.at(row, column), weight, simd.fma(weight, decay, slopes.load(row, column)))
        penalty = 0.5 * decay * simd.sum_lanes(squares.value)
        epoch.buffers.penalties[layer.first_row + top + row] += penalty * this.batch_size


@traced
def update(pass_number: Value, task: Value, epoch: Epoch[Memory], optimiser: Optimiser) -> None:
    """Add a pass to the gradient of one task's weights; on a batch's last pass, take the step."""
    network, rows, _, buffers, schedule = epoch
    this = step.locate_pass(pass_number, epoch)
    block = SampleBlock(schedule.pass_rows, 0, this.n_rows)
    rules = _rules(epoch, optimiser, this.batch)
    steps = this.is_last & (optimiser.solver != step.GRADIENT_ONLY)
    for index in loop(1, layout.last_index(network) + 1):
        layer = read_layer(network, index)
        first = simd.maximum(schedule.row_bounds[task] - layer.first_row, 0)
        stop = simd.minimum(schedule.row_bounds[task + 1] - layer.first_row, layer.depth + 1)
        inputs = block.of(buffers.values, read_layer(network, index - 1)).transposed()
        deltas = block.of(buffers.deltas, layer)
        weights, transposed = layer.weights(network.weights), layer.transposed(buffers.transposed)
        reads_sparse = (rows.starts.size > 0) & (index == 1)
        band_rows = simd.select(reads_sparse, layer.depth + 1, _BAND_ROWS)
        for top in loop(first, stop, band_rows):
            n_rows = simd.minimum(band_rows, stop - top)
            slopes = layer.weights(buffers.pass_gradient).rows(first, n_rows)  # for every band
            with when(reads_sparse):
                _sparse_gradient(slopes, top, layer, deltas, epoch, this)
            with when(~reads_sparse & (layer.width == 1)):
                unit_gradient(slopes, inputs.rows(top, n_rows), deltas)
            with when(~reads_sparse & (layer.width > 1)):
                is_shared = steps & (schedule.n_workers > 1)
                prepare = functools.partial(take_weights, weights, transposed, top, is_shared)
                multiply(slopes, inputs.rows(top, n_rows), deltas, prepare=prepare)
            _sum_passes(slopes, layer.weights(buffers.gradient).rows(top, n_rows), this)
            for solver, rule in rules.items():
                with when(this.is_last & (optimiser.solver == solver)):
                    _apply(rule, slopes, top, layer, epoch, this)
            with when(steps & (index > 1)):
                _transpose(weights, transposed, top, simd.minimum(top + n_rows, layer.depth))
