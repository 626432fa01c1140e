"""The forward pass of a block of samples, shared by training and prediction."""

import functools
import math
from collections.abc import Callable

from fastclf._compute import simd, vmath
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Memory, Operand, Value
from fastclf.neural_network._kernels.binary import unit_logits
from fastclf.neural_network._kernels.layout import (
    LINE_BYTES,
    LOGISTIC,
    RELU,
    TANH,
    Inputs,
    Matrix,
    Network,
    SampleBlock,
    last_index,
    like_weights,
    read_layer,
)
from fastclf.neural_network._kernels.product import (
    add_scaled_row,
    multiply,
    nonzeros,
    take_if_shared,
)

RowOf = Callable[[Value], Value]  # from a position in the block to a row of the data
_PREFETCH_LINES = 32  # how far ahead shuffled rows are asked for


def _logistic(x: Value) -> Value:
    return 1.0 / (1.0 + vmath.exp(-x))


def rectifier_floor(is_rectified: Operand) -> Value:
    """The rectifier is fused into every product; with this floor it can do nothing."""
    return simd.select(is_rectified, 0.0, -math.inf)


def _rectifier(floors: Value) -> Callable[[Value, Index], Value]:
    return lambda total, at: simd.maximum(floors, total)


def _copy_rows(
    source: Memory, row_of: RowOf, count: Index, width: Index, out: Matrix, probe: Variable
) -> None:
    lanes = simd.lanes(out.array)
    whole = width & -lanes

    def keep(row: Value, column: Value, vector: Value) -> None:
        vector = simd.convert(vector, out.array)
        probe.value = probe.value + vector * 0.0
        out.store(row, column, vector)

    per_line = LINE_BYTES * 8 // source.dtype.bitwidth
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


def _sparse_layer(
    rows: Inputs[Memory],
    row_of: RowOf,
    shape: tuple[Index, Index, Index],
    weights: Matrix,
    floor: Value,
    out: Matrix,
    probe: Variable,
) -> None:
    count, depth, width = shape
    for row in loop(0, count):
        for column in out.vector_columns(width):
            out.store(row, column, weights.load(depth, column))
        for feature, number in nonzeros(rows, row_of(row)):
            probe.value = probe.value + simd.convert(number, out.array) * 0.0
            add_scaled_row(out.from_row(row), number, weights.from_row(feature), width)
        for column in out.vector_columns(width):
            out.store(row, column, simd.maximum(floor, out.load(row, column)))


def forward(
    network: Network[Memory],
    rows: Inputs[Memory],
    row_of: RowOf,
    block: SampleBlock,
    values: Memory,
    *,
    training: bool,
) -> Value:
    """Fill `values` up to the logits. Return a vector with NaN if an input is not finite."""
    probe = Variable(simd.splat(values, 0))
    is_sparse = rows.starts.size > 0
    features = read_layer(network, 0)
    for source in (rows.singles, rows.doubles):
        with when(~is_sparse & (source.size > 0)):
            inputs = block.of(values, features)
            _copy_rows(source, row_of, block.n_rows, features.width, inputs, probe)

    for index in loop(1, last_index(network) + 1):
        below, layer = read_layer(network, index - 1), read_layer(network, index)
        inputs, out = block.of(values, below), block.of(values, layer)
        weights = like_weights(network.weights, layer)
        shape = block.n_rows, below.width, layer.width
        is_hidden = index < last_index(network)
        floor = rectifier_floor(is_hidden & (network.activation == RELU))
        reads_sparse = is_sparse & (index == 1)
        with when(reads_sparse):
            _sparse_layer(rows, row_of, shape, weights, floor, out, probe)
        dense_layer = functools.partial(
            multiply,
            out,
            inputs,
            weights,
            shape,
            biased=True,
            prepare=take_if_shared(out, block),
            finish=_rectifier(simd.splat(values, floor)),
        )
        # The first layer keeps one order of addition, for dense and sparse input alike.
        is_unit = ~is_hidden & (layer.width == 1) & (index > 1)
        with when(is_unit):
            unit_logits(out, inputs, weights, block.n_rows, below.width)
        takes_tiles = ~(reads_sparse | is_unit)
        if not training:  # a full tile would be wasted on a request for one row
            with when(takes_tiles & (block.n_rows == 1)):
                dense_layer(height=1)
            takes_tiles &= block.n_rows > 1
        with when(takes_tiles):
            dense_layer()

        for code, function in ((TANH, vmath.tanh), (LOGISTIC, _logistic)):
            with when(is_hidden & (network.activation == code)):
                for row, column in out.vectors(block.n_rows, layer.width):
                    out.store(row, column, function(out.load(row, column)))
        if training:
            with when(is_hidden):
                for row in loop(0, block.n_rows):
                    values[out.at(row, layer.width)] = 1.0
    return probe.value
