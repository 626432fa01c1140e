"""Classes and probabilities, a block of rows at a time."""

import math

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.softmax import LABELS, softmax
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Memory, Value
from fastclf.neural_network._kernels.binary import Odds, gather
from fastclf.neural_network._kernels.denormals import restore_mode, start_flushing
from fastclf.neural_network._kernels.forward import forward
from fastclf.neural_network._kernels.layout import (
    Inputs,
    Matrix,
    Network,
    SampleBlock,
    keep_first,
    last_index,
    read_layer,
)


def _answer_two_classes(
    logits: Matrix, count: Index, first_row: Value, form: Value, codes: Memory, scores: Memory
) -> Value:
    """Answer in float64 for `count` rows; return NaN if a logit is not finite."""
    probe = Variable(simd.splat(scores, 0))
    for top in loop(0, count, LANES):
        vector = gather(scores, logits.first_of, top, count)
        probe.value = probe.value + vector * 0.0
        row, n_left = first_row + top, count - top
        with when(form == LABELS):
            simd.store_first(codes, row, simd.select(vector > 0.0, 1, 0), n_left)
        with when(form != LABELS):
            odds = Odds.of(vector)
            picks = [lane + side for lane in range(LANES) for side in (0, LANES)]
            pairs = simd.shuffle(odds.opposite().probability(), odds.probability(), picks)
            simd.store_first(scores, 2 * row, pairs, 2 * n_left)
    return probe.value


def _answer_row(
    logits: Matrix,
    n_classes: Index,
    row: Value,
    form: Value,
    codes: Memory,
    scores: Memory,
    padded: Memory,
) -> Value:
    """Answer in float64 from the first row of `logits`; return NaN if one is not finite."""
    probe, largest = Variable(simd.splat(scores, 0)), Variable(simd.splat(scores, -math.inf))
    for column in loop(0, n_classes, LANES):
        vector = simd.convert(logits.load(0, column, LANES), scores)
        probe.value = probe.value + keep_first(vector, n_classes - column) * 0.0
        vector = keep_first(vector, n_classes - column, -math.inf)
        largest.value = simd.maximum(largest.value, vector)
        simd.store(padded, column, vector)
    with when(form == LABELS):
        top, best = simd.max_lane(largest.value), Variable(n_classes - 1)
        for column in loop(0, n_classes, LANES):
            ties = simd.mask_bits(simd.load(padded, column) == top)
            first_tie = simd.select(ties != 0, column + simd.lowest_bit(ties), n_classes)
            best.value = simd.minimum(best.value, first_tie)
        codes[row] = best.value
    with when(form != LABELS):
        softmax(padded, 0, n_classes, LANES, across_lanes=True)
        for column in loop(0, n_classes, LANES):
            simd.store_first(scores, (row, column), simd.load(padded, column), n_classes - column)
    return probe.value


@traced_kernel
def answer_rows(
    network: Network[Memory],
    rows: Inputs[Memory],
    form: Value,
    codes: Memory,
    scores: Memory,
    start: Value,
    stop: Value,
    block_rows: Value,
    values: Memory,
    padded: Memory,
) -> Value:
    """Fill `codes` or `scores`; return whether all inputs and logits were finite.

    `values` is scratch for a block of rows, and `padded` for one row's scores in whole vectors.
    """
    mode, probe = start_flushing(), Variable(simd.splat(scores, 0))
    output = read_layer(network, last_index(network))
    for top in loop(start, stop, block_rows):
        block = SampleBlock(block_rows, 0, simd.minimum(block_rows, stop - top))
        inputs = forward(network, rows, top.__add__, block, values, training=False)
        probe.value = probe.value + simd.convert(simd.sum_lanes(inputs), types.float64)
        logits, n_classes = block.of(values, output), network.n_classes
        with when(n_classes == 2):
            probe.value += _answer_two_classes(logits, block.n_rows, top, form, codes, scores)
        with when(n_classes != 2):
            for at in loop(0, block.n_rows):
                row = logits.from_row(at)
                probe.value += _answer_row(row, n_classes, top + at, form, codes, scores, padded)
    restore_mode(mode)
    return simd.sum_lanes(probe.value) == 0.0
