"""The loss of one sample, and its derivative by the logits.

A binary network has one output unit. The padding beside it is zero, and the softmax of (z, 0)
is the logistic function, so one formula serves any number of classes.
"""

import math
from typing import Any

from numba.core import types

from fastclf._compute import simd, vmath
from fastclf._compute.tracing import Variable, when
from fastclf._compute.values import Value
from fastclf.neural_network._kernels.layout import Matrix

LOG_LOSS, SQUARED_ERROR = range(2)


def keep_first(vector: Value, count: Any, filler: float = 0.0) -> Value:
    return simd.select(simd.first_lanes(vector, count), vector, filler)


def sample_loss(
    logits: Matrix,
    deltas: Matrix,
    n_outputs: Value,
    n_classes: Value,
    code: Value,
    share: Value,
    kind: Value,
) -> Value:
    """Return the loss of the first row; write `share` times its derivative to `deltas`."""
    lanes = simd.lanes(logits.array)
    target = simd.select(n_classes == 2, 1 - code, code)

    def padded_logits(column: Value) -> Value:
        return keep_first(logits.load(0, column), n_classes - column, -math.inf)

    largest = Variable(simd.splat(logits.array, -math.inf))
    for column in logits.vector_columns(n_classes):
        largest.value = simd.maximum(largest.value, padded_logits(column))
    top = simd.max_lane(largest.value)
    sums = Variable(simd.splat(logits.array, 0))
    for column in logits.vector_columns(n_classes):
        power = vmath.exp(padded_logits(column) - top)
        deltas.store(0, column, power)
        sums.value = sums.value + power
    total = simd.sum_lanes(sums.value)

    def probability_and_error(column: Value) -> tuple[Value, Value]:
        probability = deltas.load(0, column) * (1.0 / total)
        is_target = simd.lane_numbers(types.int32, lanes) == target - column
        error = simd.select(is_target, probability - 1.0, probability)
        return probability, keep_first(error, n_outputs - column)

    loss = Variable(total)
    with when(kind == LOG_LOSS):
        loss.value = vmath.log(total) + (top - logits.array[logits.at(0, target)])
        for column in logits.vector_columns(n_outputs):
            deltas.store(0, column, probability_and_error(column)[1] * share)
    with when(kind == SQUARED_ERROR):
        squares, overlaps = (Variable(simd.splat(logits.array, 0)) for _ in range(2))
        for column in logits.vector_columns(n_outputs):
            probability, error = probability_and_error(column)
            squares.value = simd.fma(error, error, squares.value)
            overlaps.value = simd.fma(probability, error, overlaps.value)
        loss.value = 0.5 * simd.sum_lanes(squares.value)
        overlap = simd.sum_lanes(overlaps.value)
        for column in logits.vector_columns(n_outputs):
            probability, error = probability_and_error(column)
            slope = probability * (error - overlap) * share
            deltas.store(0, column, keep_first(slope, n_outputs - column))
    return loss.value
