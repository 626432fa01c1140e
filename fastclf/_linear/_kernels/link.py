"""From a block's scores to its loss and residuals, with one row of X in each lane."""

from typing import Generic, NamedTuple, TypeAlias

from numba.core import types

from fastclf._compute import simd, vmath
from fastclf._compute.simd import LANES
from fastclf._compute.softmax import exponentiate
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Cells, Index, Memory, Value
from fastclf._data import access
from fastclf._linear.losses import LEAST_LOG_ODDS, Loss, MarginLoss, Softmax

LEAST_CURVATURE = 1e-15  # products of less would be slow denormals in float32


class Targets(NamedTuple, Generic[Cells]):
    """What a pass needs of each row. Any array but `codes` may be empty.

    Weights sum to one; without them each row has `share`. The last two are outputs x padded rows:
    `offsets` are added to the scores, and `curvatures` receives what `block_loss` leaves of them.
    """

    codes: Cells
    weights: Cells
    share: float
    offsets: Cells
    curvatures: Cells


TracedTargets: TypeAlias = Targets[Memory]


class ScoreBlock(NamedTuple):
    """Outputs x rows, `stride` apart, at an offset into `scores` and another into `residuals`."""

    scores: Memory
    scores_at: Value
    residuals: Memory
    residuals_at: Value
    stride: int
    n_outputs: Index


def count_outputs(loss: Loss, given: Value) -> Index:
    """A margin loss has one, which spares its kernels the code for more."""
    return given if isinstance(loss, Softmax) else 1


def row_weight(targets: TracedTargets, row: Value) -> Value:
    return access.row_weight(targets.weights, row, targets.share)


def row_weights(targets: TracedTargets, row: Value, count: Value) -> Value:
    """The weights of a vector of rows, zero after the first `count`."""
    everyone = simd.splat(targets.weights, targets.share)
    weight = Variable(simd.select(simd.first_lanes(everyone, count), everyone, 0.0))
    with when(targets.weights.size > 0):
        weight.value = simd.load_first(targets.weights, row, count)
    return weight.value


def _margin_terms(
    loss: MarginLoss, block: ScoreBlock, offset: Value, code: Value, weight: Value
) -> tuple[Value, Value | None]:
    score, is_positive = simd.load(block.scores, block.scores_at + offset), code == 1.0
    found = loss.at(simd.select(is_positive, score, -score))
    residual = simd.select(is_positive, found.slope, -found.slope) * weight
    simd.store(block.residuals, block.residuals_at + offset, residual)
    curvature = found.curvature
    curvature = curvature if isinstance(curvature, Value) else simd.splat(score, curvature)
    simd.store(block.scores, block.scores_at + offset, curvature)
    return found.value, found.factor


def _softmax_terms(
    block: ScoreBlock, offset: Value, code: Value, weight: Value
) -> tuple[Value, Value]:
    scores, first, stride = block.scores, block.scores_at + offset, block.stride
    own = Variable(simd.splat(scores, 0))
    for k in loop(0, block.n_outputs):
        own.value = simd.select(code == k, simd.load(scores, first + k * stride), own.value)
    end = first + block.n_outputs * stride
    top, total = exponentiate(scores, first, end, stride, least=LEAST_LOG_ODDS)
    inverse = 1.0 / total
    for k in loop(0, block.n_outputs):
        probability = simd.load(scores, first + k * stride) * inverse
        simd.store(scores, first + k * stride, probability)
        residual = simd.select(code == k, probability - 1.0, probability) * weight
        simd.store(block.residuals, block.residuals_at + offset + k * stride, residual)
    return top - own.value, total


def block_loss(
    loss: Loss, block: ScoreBlock, targets: TracedTargets, row: Value, count: Value
) -> Value:
    """The weighted loss of `count` rows from `row` on; the scores must be finite past them too.

    Residuals become the weighted loss's derivatives in the scores, zero up to the end of the last
    vector. Scores become a margin loss's second derivatives, or the softmax's probabilities.
    """
    scores, is_weighted = block.scores, targets.weights.size > 0
    for k in loop(0, targets.offsets.shape[0]):
        for offset in loop(0, count, LANES):
            at = block.scores_at + k * block.stride + offset
            shift = simd.load(targets.offsets, (k, row + offset))
            simd.store(scores, at, simd.load(scores, at) + shift)
    total, product = Variable(simd.splat(scores, 0)), Variable(simd.splat(scores, 1))
    for offset in loop(0, count, LANES):
        code = simd.load_first(targets.codes, row + offset, count - offset, LANES)
        weight = row_weights(targets, row + offset, count - offset)
        rows = block, offset, simd.convert(code, types.float64), weight
        value, factor = (
            _softmax_terms(*rows) if isinstance(loss, Softmax) else _margin_terms(loss, *rows)
        )
        total.value = simd.fma(weight, value, total.value)
        if factor is not None:
            with when(is_weighted):
                total.value = simd.fma(weight, vmath.log(factor), total.value)
            product.value *= simd.select(weight > 0.0, factor, 1.0)
    if factor is not None:
        with when(~is_weighted):  # equal weights let the whole block share one logarithm
            total.value = simd.fma(vmath.log(product.value), targets.share, total.value)
    for k in loop(0, targets.curvatures.shape[0]):
        for offset in loop(0, count, LANES):
            left = simd.load(scores, block.scores_at + k * block.stride + offset)
            simd.store(targets.curvatures, (k, row + offset), simd.maximum(left, LEAST_CURVATURE))
    return simd.sum_lanes(total.value)
