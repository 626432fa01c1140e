"""Classes and probabilities, a block of rows at a time."""

import math

from numba.core import types

from fastclf._compute import Array, simd, vmath
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value
from fastclf.neural_network._kernels.denormals import restore_mode, start_flushing
from fastclf.neural_network._kernels.forward import forward
from fastclf.neural_network._kernels.layout import (
    Block,
    Matrix,
    Network,
    Rows,
    last_index,
    read_layer,
)
from fastclf.neural_network._kernels.losses import keep_first

CLASSES, PROBABILITIES, LOG_PROBABILITIES = range(3)


def _answer_row(
    logits: Matrix, n_classes: Value, row: Value, wanted: Value, codes: Memory, scores: Memory
) -> Value:
    """Answer in float64 from the first row of `logits`; return NaN if one is not finite."""
    lanes = simd.lanes(scores)

    def class_logits(column: Value, filler: float = -math.inf) -> Value:
        vector = simd.convert(logits.load(0, column, lanes), scores)
        # A binary network's one logit belongs to class 1, and the zero beside it to class 0.
        swapped = simd.shuffle(vector, vector, [1, 0, *range(2, lanes)])
        return keep_first(simd.select(n_classes == 2, swapped, vector), n_classes - column, filler)

    probe, largest = Variable(simd.splat(scores, 0)), Variable(simd.splat(scores, -math.inf))
    for column in loop(0, n_classes, lanes):
        probe.value = probe.value + class_logits(column, 0.0) * 0.0
        largest.value = simd.maximum(largest.value, class_logits(column))
    top = simd.max_lane(largest.value)

    with when(wanted == CLASSES):
        best = Variable(n_classes - 1)
        for column in loop(0, n_classes, lanes):
            ties = simd.mask_bits(class_logits(column) == top)
            first_tie = simd.select(ties != 0, column + simd.lowest_bit(ties), n_classes)
            best.value = simd.minimum(best.value, first_tie)
        codes[row] = best.value
    with when(wanted != CLASSES):
        sums = Variable(simd.splat(scores, 0))
        for column in loop(0, n_classes, lanes):
            sums.value = sums.value + vmath.exp(class_logits(column) - top)
        total = simd.sum_lanes(sums.value)
        for kind, finish in (
            (PROBABILITIES, lambda gap: vmath.exp(gap) / total),
            (LOG_PROBABILITIES, lambda gap: gap - vmath.log(total)),
        ):
            with when(wanted == kind):
                for column in loop(0, n_classes, lanes):
                    answers = finish(class_logits(column) - top)
                    simd.store_first(scores, row * n_classes + column, answers, n_classes - column)
    return probe.value


@traced
def _answer_blocks(
    network: Network,
    rows: Rows,
    start: Value,
    stop: Value,
    values: Memory,
    block_rows: Value,
    wanted: Value,
    codes: Memory,
    scores: Memory,
) -> Value:
    probe = Variable(simd.splat(scores, 0))
    output = read_layer(network, last_index(network))
    for top in loop(start, stop, block_rows):
        block = Block(block_rows, 0, simd.minimum(block_rows, stop - top))
        inputs = forward(network, rows, top.__add__, block, values, training=False)
        probe.value = probe.value + simd.convert(simd.sum_lanes(inputs), types.float64)
        for position in loop(0, block.count):
            logits = block.of(values, output).from_row(position)
            row = top + position
            probe.value += _answer_row(logits, network.n_classes, row, wanted, codes, scores)
    return simd.sum_lanes(probe.value) == 0.0


@kernel
def answer_rows(
    network: Network,
    rows: Rows,
    start: int,
    stop: int,
    values: Array,
    block_rows: int,
    wanted: int,
    codes: Array,
    scores: Array,
) -> bool:
    """Fill `codes` or `scores`; return whether all inputs and logits were finite."""
    mode = start_flushing()
    finite = _answer_blocks(network, rows, start, stop, values, block_rows, wanted, codes, scores)
    restore_mode(mode)
    return finite
