"""Classes and probabilities, a block of rows at a time."""

import math

from numba.core import types

from fastclf._compute import Array, simd, vmath
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value
from fastclf.neural_network._kernels.binary import Odds, gather
from fastclf.neural_network._kernels.denormals import restore_mode, start_flushing
from fastclf.neural_network._kernels.forward import forward
from fastclf.neural_network._kernels.layout import (
    Block,
    Matrix,
    Network,
    Rows,
    keep_first,
    last_index,
    read_layer,
)

CLASSES, PROBABILITIES = range(2)


def _answer_two_classes(
    logits: Matrix, count: Value, first_row: Value, wanted: Value, codes: Memory, scores: Memory
) -> Value:
    """Answer in float64 for `count` rows; return NaN if a logit is not finite."""
    lanes, probe = simd.lanes(scores), Variable(simd.splat(scores, 0))
    for top in loop(0, count, lanes):
        vector = gather(scores, logits.first_of, top, count)
        probe.value = probe.value + vector * 0.0
        row, n_left = first_row + top, count - top
        with when(wanted == CLASSES):
            simd.store_first(codes, row, simd.select(vector > 0.0, 1, 0), n_left)
        with when(wanted == PROBABILITIES):
            odds = Odds.of(vector)
            picks = [lane + side for lane in range(lanes) for side in (0, lanes)]
            pairs = simd.shuffle(odds.opposite().probability(), odds.probability(), picks)
            simd.store_first(scores, 2 * row, pairs, 2 * n_left)
    return probe.value


def _answer_row(
    logits: Matrix, n_classes: Value, row: Value, wanted: Value, codes: Memory, scores: Memory
) -> Value:
    """Answer in float64 from the first row of `logits`; return NaN if one is not finite."""
    lanes = simd.lanes(scores)

    def class_logits(column: Value, filler: float = -math.inf) -> Value:
        vector = simd.convert(logits.load(0, column, lanes), scores)
        return keep_first(vector, n_classes - column, filler)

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
    with when(wanted == PROBABILITIES):
        sums = Variable(simd.splat(scores, 0))
        for column in loop(0, n_classes, lanes):
            sums.value = sums.value + vmath.exp(class_logits(column) - top)
        total = simd.sum_lanes(sums.value)
        for column in loop(0, n_classes, lanes):
            answers = vmath.exp(class_logits(column) - top) / total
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
        logits, n_classes = block.of(values, output), network.n_classes
        with when(n_classes == 2):
            probe.value += _answer_two_classes(logits, block.count, top, wanted, codes, scores)
        with when(n_classes != 2):
            for at in loop(0, block.count):
                row = top + at
                probe.value += _answer_row(
                    logits.from_row(at), n_classes, row, wanted, codes, scores
                )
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
