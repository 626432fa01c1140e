"""The losses, and their derivatives by the logits."""

import math

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.softmax import softmax
from fastclf._compute.tracing import Variable, when
from fastclf._compute.values import Index, Value
from fastclf.neural_network._kernels.binary import Odds
from fastclf.neural_network._kernels.layout import Matrix, keep_first

LOG_LOSS, SQUARED_ERROR = range(2)


def binary_losses(logits: Value, codes: Value, kind: Index) -> tuple[Value, Value]:
    """The losses and derivatives of a vector of samples."""
    signs = 2.0 * codes - 1.0
    truth = Odds.of(logits * signs)
    error = truth.opposite().probability()
    is_log = kind == LOG_LOSS
    losses = simd.select(is_log, -truth.log_probability(), 0.5 * error * error)
    return losses, -signs * simd.select(is_log, error, error * error * truth.probability())


def softmax_loss(
    logits: Matrix, deltas: Matrix, n_classes: Index, target: Value, share: Value, kind: Index
) -> tuple[Value, Value]:
    """Write `share` times the first row's derivative to `deltas`.

    Its loss is log(a) + b for the (a, b) returned, so that many rows can share one logarithm.
    """
    lanes = simd.lanes(logits.array)
    for column in logits.vector_columns(n_classes):
        deltas.store(0, column, keep_first(logits.load(0, column), n_classes - column, -math.inf))
    row = deltas.array, deltas.start, deltas.start + n_classes, lanes
    top, total = softmax(*row, across_lanes=True)

    def probability_and_error(column: Value) -> tuple[Value, Value]:
        probability = deltas.load(0, column)
        is_target = simd.lane_numbers(types.int32, lanes) == target - column
        error = simd.select(is_target, probability - 1.0, probability)
        return probability, error

    argument, addend = Variable(total), Variable(top - logits.array[logits.at(0, target)])
    with when(kind == LOG_LOSS):
        for column in logits.vector_columns(n_classes):
            deltas.store(0, column, probability_and_error(column)[1] * share)
    with when(kind == SQUARED_ERROR):
        squares, overlaps = (Variable(simd.splat(logits.array, 0)) for _ in range(2))
        for column in logits.vector_columns(n_classes):
            probability, error = probability_and_error(column)
            squares.value = simd.fma(error, error, squares.value)
            overlaps.value = simd.fma(probability, error, overlaps.value)
        argument.value, addend.value = 1.0, 0.5 * simd.sum_lanes(squares.value)
        overlap = simd.sum_lanes(overlaps.value)
        for column in logits.vector_columns(n_classes):
            probability, error = probability_and_error(column)
            deltas.store(0, column, probability * (error - overlap) * share)
    return argument.value, addend.value
