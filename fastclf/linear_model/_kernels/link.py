"""From a block's scores to its log loss and residuals, with one row of X in each lane."""

import math
from typing import Any, NamedTuple

from numba.core import types

from fastclf._compute import simd, vmath
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Memory, Value
from fastclf.linear_model._kernels.products import LANES

# Odds beyond e ** 50 change no sum, and their products would be slow denormals.
_LEAST_LOG_ODDS = -50.0
LEAST_CHANCE = 1e-15  # the same for products in float32


class Labels(NamedTuple):
    """Row weights sum to one; when `weights` is empty, each row has `share`.

    Unless it is empty, `chances` (outputs x padded rows) receives what `block_loss` leaves in
    the scores, from which the Hessian can be sampled.
    """

    codes: Any
    weights: Any
    share: Any
    chances: Any


class Block(NamedTuple):
    """Outputs x rows, `stride` apart, at an offset into `scores` and another into `residuals`."""

    scores: Memory
    scores_at: Any
    residuals: Memory
    residuals_at: Any
    stride: int
    n_outputs: Value


def row_weights(labels: Labels, row: Value, count: Value) -> Value:
    """The weights of a vector of rows, zero after the first `count`."""
    everyone = simd.splat(labels.weights, labels.share)
    weight = Variable(simd.select(simd.first_lanes(everyone, count), everyone, 0.0))
    with when(labels.weights.size > 0):
        weight.value = simd.load_first(labels.weights, row, count)
    return weight.value


def _two_classes(block: Block, offset: Value, code: Value, weight: Value) -> tuple[Value, Value]:
    score = simd.load(block.scores, block.scores_at + offset)
    is_positive = code == 1.0
    against = simd.select(is_positive, -score, score)
    odds = vmath.exp(simd.maximum(_LEAST_LOG_ODDS, -simd.absolute(score)))
    total = odds + 1.0
    likelier = 1.0 / total
    rarer = odds * likelier
    error = simd.select(against > 0.0, likelier, rarer) * weight
    simd.store(
        block.residuals, block.residuals_at + offset, simd.select(is_positive, -error, error)
    )
    simd.store(block.scores, block.scores_at + offset, likelier * rarer)
    return simd.maximum(0.0, against), total


def _many_classes(block: Block, offset: Value, code: Value, weight: Value) -> tuple[Value, Value]:
    scores, first = block.scores, block.scores_at + offset
    top = Variable(simd.splat(scores, -math.inf))
    own, total = Variable(simd.splat(scores, 0)), Variable(simd.splat(scores, 0))
    for k in loop(0, block.n_outputs):
        score = simd.load(scores, first + k * block.stride)
        top.value = simd.maximum(score, top.value)
        own.value = simd.select(code == k, score, own.value)
    for k in loop(0, block.n_outputs):
        at = first + k * block.stride
        odds = vmath.exp(simd.maximum(_LEAST_LOG_ODDS, simd.load(scores, at) - top.value))
        total.value += odds
        simd.store(scores, at, odds)
    inverse = 1.0 / total.value
    for k in loop(0, block.n_outputs):
        chance = simd.load(scores, first + k * block.stride) * inverse
        simd.store(scores, first + k * block.stride, chance)
        residual = simd.select(code == k, chance - 1.0, chance) * weight
        simd.store(block.residuals, block.residuals_at + offset + k * block.stride, residual)
    return top.value - own.value, total.value


def block_loss(block: Block, labels: Labels, row: Value, count: Value) -> Value:
    """The weighted loss of `count` rows from `row` on; the scores must be finite past them too.

    Residuals become weight * (probability - indicator), zero up to the end of the last vector.
    Scores become probabilities or, for two classes, the product of both.
    """
    loss, product = Variable(simd.splat(block.scores, 0)), Variable(simd.splat(block.scores, 1))
    is_weighted = labels.weights.size > 0
    for chosen, link in (
        (block.n_outputs == 1, _two_classes),
        (block.n_outputs > 1, _many_classes),
    ):
        with when(chosen):
            for offset in loop(0, count, LANES):
                left = count - offset
                code = simd.load_first(labels.codes, row + offset, left, LANES)
                weight = row_weights(labels, row + offset, left)
                excess, total = link(block, offset, simd.convert(code, types.float64), weight)
                loss.value = simd.fma(weight, excess, loss.value)
                with when(is_weighted):
                    loss.value = simd.fma(weight, vmath.log(total), loss.value)
                # Equal weights let a whole block share one logarithm.
                product.value *= simd.select(weight > 0.0, total, 1.0)
    for k in loop(0, labels.chances.shape[0]):
        for offset in loop(0, count, LANES):
            chance = simd.load(block.scores, block.scores_at + k * block.stride + offset)
            at = k * labels.chances.shape[1] + row + offset
            simd.store(labels.chances, at, simd.maximum(chance, LEAST_CHANCE))
    with when(~is_weighted):
        loss.value = simd.fma(vmath.log(product.value), labels.share, loss.value)
    return simd.sum_lanes(loss.value)
