"""The forward pass of a block of samples, shared by training and prediction."""

import functools
import math
from collections.abc import Callable

from fastclf._compute import simd, vmath
from fastclf._compute.lanes import transpose
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Memory, Operand, Value
from fastclf.neural_network._kernels import layout
from fastclf.neural_network._kernels.layout import Inputs, Matrix, Network, SampleBlock, read_layer
from fastclf.neural_network._kernels.ownership import take_tile
from fastclf.neural_network._kernels.product import add_scaled_row, multiply, unit_logits

RowOf = Callable[[Value], Value]  # from a position in the block to a row of the data
_PREFETCH_LINES = 32  # how far ahead shuffled rows are asked for
_SQUASHINGS = {layout.TANH: vmath.tanh, layout.LOGISTIC: lambda x: 1.0 / (1.0 + vmath.exp(-x))}


def rectifier_floors(like: Memory, is_rectified: Operand) -> Value:
    """The rectifier is fused into every product; with a floor of -inf it does nothing."""
    return simd.splat(like, simd.select(is_rectified, 0.0, -math.inf))


def _copy_rows(source: Memory, row_of: RowOf, out: Matrix, probe: Variable) -> None:
    lanes, count, width = simd.lanes(out.array), out.n_rows, out.width
    whole = width & -lanes

    def keep(row: Value, column: Index, vector: Value) -> None:
        vector = simd.convert(vector, out.array)
        probe.value += vector * 0.0
        out.store(row, column, vector)

    per_line = layout.LINE_BYTES * 8 // source.dtype.bitwidth
    rows_ahead = _PREFETCH_LINES // (width // per_line + 2) + 1
    for row in loop(0, simd.minimum(rows_ahead, count)):
        for column in loop(0, simd.minimum(width + per_line, _PREFETCH_LINES * per_line), per_line):
            simd.prefetch(source, row_of(row) * width + column)
    for row in loop(0, count):
        start = row_of(row) * width
        later = row_of(simd.minimum(row + rows_ahead, count - 1)) * width
        for column in loop(0, whole, lanes):
            for offset in range(0, lanes, per_line):
                simd.prefetch(source, later + column + offset)
            keep(row, column, simd.load(source, start + column, lanes))
        simd.prefetch(source, later + width - 1)
        with when(whole < width):  # a masked load waits even for the lines that it leaves out
            for offset in (*range(0, lanes, per_line), lanes - 1):
                simd.prefetch(source, later + whole + offset)
            keep(row, whole, simd.load_first(source, start + whole, width - whole, lanes))
        out.array[out.at(row, width)] = 1.0


def _layer(
    network: Network[Memory],
    index: Value,
    rows: Inputs[Memory],
    row_of: RowOf,
    block: SampleBlock,
    values: Memory,
    probe: Variable,
    training: bool,
) -> None:
    layer, is_hidden = read_layer(network, index), index < layout.last_index(network)
    inputs, out = block.of(values, read_layer(network, index - 1)), block.of(values, layer)
    weights = layer.weights(network.weights)
    floors = rectifier_floors(values, is_hidden & (network.activation == layout.RELU))
    reads_sparse = (rows.starts.size > 0) & (index == 1)
    with when(reads_sparse):
        for row in loop(0, out.n_rows):
            for column in out.columns():
                out.store(row, column, weights.load(layer.depth, column))
            for feature, number in layout.nonzeros(rows, row_of(row)):
                probe.value += simd.convert(number, values) * 0.0
                add_scaled_row(out, row, number, weights, feature)
            for column in out.columns():
                out.store(row, column, simd.maximum(floors, out.load(row, column)))
    # The first layer keeps one order of addition, for dense and sparse input alike.
    is_unit = ~is_hidden & (layer.width == 1) & (index > 1)
    with when(is_unit):
        unit_logits(out, inputs, weights)
    in_tiles = functools.partial(
        multiply, out, inputs, weights, biased=True, finish=lambda x, _: simd.maximum(floors, x)
    )
    takes_tiles = ~(reads_sparse | is_unit)
    if not training:  # a full tile would be wasted on a request for one row
        with when(takes_tiles & (block.n_rows == 1)):
            in_tiles(height=1)
        takes_tiles &= block.n_rows > 1
    with when(takes_tiles):
        in_tiles(prepare=functools.partial(take_tile, out, block.is_shared))
    for code, function in _SQUASHINGS.items():
        with when(is_hidden & (network.activation == code)):
            for row, column in out.vectors():
                out.store(row, column, function(out.load(row, column)))
    if training:
        for row in loop(0, block.n_rows):
            values[out.at(row, layer.width)] = 1.0


def forward(
    network: Network[Memory],
    rows: Inputs[Memory],
    row_of: RowOf,
    block: SampleBlock,
    values: Memory,
    *,
    training: bool,
) -> tuple[Matrix, Value]:
    """Fill `values`. Return the logits, and a vector with NaN if an input is not finite."""
    probe, last = Variable(simd.splat(values, 0)), layout.last_index(network)
    for source in (rows.singles, rows.doubles):
        with when((rows.starts.size == 0) & (source.size > 0)):
            _copy_rows(source, row_of, block.of(values, read_layer(network, 0)), probe)
    for index in loop(1, last + 1):
        _layer(network, index, rows, row_of, block, values, probe, training)
    return block.of(values, read_layer(network, last)), probe.value


def to_scores(logits: Matrix, n_classes: Index, scores: Memory, stride: int) -> None:
    """Lay the logits out for `softmax`, a line for each class. The first of two has logit zero.

    The last sample fills the spare lanes, and up to a vector's worth of further lines is spoilt.
    """
    lanes = simd.lanes(scores)
    for top in loop(0, logits.n_rows, lanes):
        simd.store(scores, top, simd.splat(scores, 0))
        rows = [simd.minimum(top + lane, logits.n_rows - 1) for lane in range(lanes)]
        for unit in loop(0, logits.width, lanes):
            for k, line in enumerate(transpose([logits.load(row, unit, lanes) for row in rows])):
                simd.store(scores, (n_classes - logits.width + unit + k) * stride + top, line)
