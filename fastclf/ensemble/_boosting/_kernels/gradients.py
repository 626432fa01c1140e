"""The log loss of each row, with its gradient and the diagonal of its hessian."""

from numba.core import types

from fastclf._compute import simd, vmath
from fastclf._compute.softmax import softmax
from fastclf._compute.tracing import Variable, either, loop, when
from fastclf._compute.values import Index, Memory, Value, cast
from fastclf.ensemble._boosting._kernels import layout
from fastclf.ensemble._boosting._kernels.layout import ScoredRows

_NEAR_ONE = 0.9


class _Shard:
    def __init__(self, samples: ScoredRows[Memory], shard: Value, wants_loss: Value) -> None:
        self.samples, self.is_training = samples, shard < samples.n_training_shards
        self.start, self.stop = samples.shards[shard], samples.shards[shard + 1]
        self.wants_loss = wants_loss

    def weights(self, row: Value, width: int) -> Value:
        """Zero beyond the shard's end."""
        weights = Variable(simd.splat(types.float32, 1, width))
        with when(self.samples.weights.size > 0):
            weights.value = simd.load(self.samples.weights, row, width)
        return simd.select(simd.first_lanes(types.int32, self.stop - row, width), weights.value, 0)

    def store(self, output: Index, row: Value, gradient: Value, hessian: Value) -> None:
        picks = [lane + half for lane in range(gradient.lanes) for half in (0, gradient.lanes)]
        pairs = simd.shuffle(gradient, hessian, picks)
        simd.store(self.samples.gradients, (output, row, 0), pairs)


def _two_classes(shard: _Shard) -> Value:
    samples, width = shard.samples, simd.lanes(types.float32)
    loss = Variable(simd.splat(types.float64, 0, width))
    for row in loop(shard.start, shard.stop, width):
        score = cast(simd.load(samples.scores, row, width), types.float32)
        is_positive, weight = simd.load(samples.labels, row, width) != 0, shard.weights(row, width)
        # From the odds of the less likely class, nothing is lost to cancellation.
        margin, odds = simd.select(is_positive, score, -score), vmath.exp(-simd.absolute(score))
        likelier = 1.0 / (1.0 + odds)
        error = simd.select(margin < 0, likelier, odds * likelier) * weight
        with when(shard.is_training):
            hessian = odds * likelier * likelier * weight
            shard.store(0, row, simd.select(is_positive, -error, error), hessian)
        with when(shard.wants_loss):
            losses = (vmath.log1p(odds) + simd.maximum(-margin, 0.0)) * weight
            loss.value += cast(losses, types.float64)
    return simd.sum_lanes(loss.value)


def _many_classes(shard: _Shard, block: Memory) -> Value:
    samples, width = shard.samples, simd.lanes(block)
    n_classes, loss = samples.scores.shape[0], Variable(simd.splat(types.float64, 0, width))
    for row in loop(shard.start, shard.stop, width):
        labels, weight = simd.load(samples.labels, row), shard.weights(row, width)
        own, rest = (Variable(simd.splat(block, 0)) for _ in range(2))
        for label in loop(0, n_classes):
            score = cast(simd.load(samples.scores, (label, row), width), types.float32)
            own.value = simd.select(labels == label, score, own.value)
            simd.store(block, label * width, score)
        top, total = softmax(block, 0, n_classes * width, width)
        # One less a share near 1 is the sum of the others, which loses nothing to cancellation.
        for label in loop(0, n_classes):
            share = simd.load(block, label * width)
            rest.value += simd.select(share > _NEAR_ONE, 0.0, share)
        for label in loop(0, simd.select(shard.is_training, n_classes, 0)):
            share = simd.load(block, label * width)
            others = simd.select(share > _NEAR_ONE, rest.value, 1.0 - share)
            gradient = simd.select(labels == label, -others, share) * weight
            shard.store(label, row, gradient, share * others * weight)
        with when(shard.wants_loss):
            loss.value += cast((vmath.log(total) + (top - own.value)) * weight, types.float64)
    return simd.sum_lanes(loss.value)


def _note_sums(samples: ScoredRows[Memory], shard: _Shard, index: Value) -> None:
    width = simd.lanes(samples.gradients)
    is_gradient = simd.lane_numbers(types.int32, width) & 1 == 0
    for output in loop(0, samples.scores.shape[0]):
        sizes, squares = (Variable(simd.splat(samples.gradients, 0)) for _ in range(2))
        for row in loop(shard.start, shard.stop, width // 2):
            pairs = simd.load(samples.gradients, (output, row, 0))
            sizes.value += simd.absolute(pairs)
            squares.value += pairs * pairs
        for kind, lanes in (
            (layout.ABSOLUTE_GRADIENTS, simd.select(is_gradient, sizes.value, 0)),
            (layout.HESSIANS, simd.select(is_gradient, 0, sizes.value)),
            (layout.SQUARED_GRADIENTS, simd.select(is_gradient, squares.value, 0)),
        ):
            samples.sums[output, index, kind] = simd.sum_lanes(lanes)


def renew(
    samples: ScoredRows[Memory], index: Value, losses: Memory, row: Value, block: Memory
) -> None:
    """From a shard's scores. `block` has room for a vector of float32 for each class."""
    shard, loss = _Shard(samples, index, losses.size > 0), Variable(0.0)
    with either(samples.scores.shape[0] == 1) as (two, many):
        with two:
            loss.value = _two_classes(shard)
        with many:
            loss.value = _many_classes(shard, block)
    with when(shard.wants_loss):
        losses[row, index] = loss.value
    with when(shard.is_training):
        _note_sums(samples, shard, index)
