"""Classes and probabilities, a block of rows at a time."""

import math

from fastclf._compute import simd, tile
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.softmax import LABELS, write_rows
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Memory, Value
from fastclf.neural_network._kernels.denormals import restore_mode, start_flushing
from fastclf.neural_network._kernels.forward import forward, to_scores
from fastclf.neural_network._kernels.layout import Inputs, Network, SampleBlock

BLOCK_ROWS = 8 * tile.TILE_ROWS


@traced_kernel
def answer_rows(
    layers: Memory,
    weights: Memory,
    activation: Value,
    n_classes: Value,
    rows: Inputs[Memory],
    form: Value,
    codes: Memory,
    matrix: Memory,
    start: Value,
    stop: Value,
    values: Memory,
    scores: Memory,
) -> Value:
    """Fill `codes` or `matrix`, in float64; return whether all inputs and logits were finite.

    `values` and `scores` are scratch for a block of rows; see `to_scores`. The `Network` comes
    in its parts, since Numba takes a tenth of one row's time to recognise a named tuple.
    """
    network = Network(layers, weights, activation, n_classes)
    mode, probe = start_flushing(), Variable(simd.splat(scores, 0))
    capacity = simd.minimum(stop - start, BLOCK_ROWS)
    for first in loop(start, stop, BLOCK_ROWS):
        block = SampleBlock(capacity, 0, simd.minimum(BLOCK_ROWS, stop - first))
        logits, inputs = forward(network, rows, first.__add__, block, values, training=False)
        probe.value += simd.sum_lanes(inputs)
        to_scores(logits, n_classes, scores, BLOCK_ROWS)
        for top in loop(0, block.n_rows, LANES):
            highest, best = Variable(simd.splat(scores, -math.inf)), Variable(simd.splat(codes, 0))
            for code in loop(0, n_classes):
                score = simd.load(scores, code * BLOCK_ROWS + top)
                probe.value += score * 0.0
                best.value = simd.select(score > highest.value, code, best.value)
                highest.value = simd.maximum(score, highest.value)
            with when(form == LABELS):
                simd.store_first(codes, first + top, best.value, block.n_rows - top)
        with when(form != LABELS):
            write_rows(scores, 0, BLOCK_ROWS, form, matrix, first, block.n_rows)
    restore_mode(mode)
    return simd.sum_lanes(probe.value) == 0.0
