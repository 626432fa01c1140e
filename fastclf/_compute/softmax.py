"""From scores to probabilities. Infinite scores that tie for the maximum share it evenly."""

import math

import numpy as np

from fastclf._compute import Array, simd, vmath
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.threads import map_rows
from fastclf._compute.tracing import Variable, either, loop, when
from fastclf._compute.values import Index, Memory, Operand, Value

# What a model is asked for.
LABELS, SCORES, PROBABILITIES, LOG_PROBABILITIES = range(4)
RULED_OUT = -1e30  # the score of a class without weight: finite, even in float32, as metrics need
_BLOCK = 4 * LANES


def new_output(n_rows: int, n_classes: int, form: int) -> Array:
    """Room for an answer in that form: class codes, or a number for each class."""
    return np.empty(n_rows, np.int64) if form == LABELS else np.empty((n_rows, n_classes))


def exponentiate(
    scores: Memory,
    start: Index,
    stop: Index,
    stride: Index,
    as_log: Operand = False,
    *,
    least: float | None = None,
) -> tuple[Value, Value]:
    """For traced code: `softmax` short of its division by the sum.

    No score counts as more than `-least` below the greatest.
    """
    greatest, running = Variable(simd.splat(scores, -math.inf)), Variable(simd.splat(scores, 0))
    for at in loop(start, stop, stride):
        greatest.value = simd.maximum(simd.load(scores, at), greatest.value)
    top = greatest.value
    for at in loop(start, stop, stride):
        score = simd.load(scores, at)
        below = simd.select(score == top, 0.0, score - top)
        power = vmath.exp(below if least is None else simd.maximum(least, below))
        running.value += power
        simd.store(scores, at, simd.select(as_log, below, power))
    return top, running.value


def softmax(
    scores: Memory, start: Index, stop: Index, stride: Index, as_log: Operand = False
) -> tuple[Value, Value]:
    """For traced code: normalise in place the vectors at `range(start, stop, stride)`.

    Each lane is a row and each vector a class. Returns the greatest and the sum of
    exp(score - greatest), from which a log loss follows.
    """
    top, total = exponentiate(scores, start, stop, stride, as_log)
    with either(as_log) as (logarithms, probabilities):
        with logarithms:
            log_total = vmath.log(total)
            for at in loop(start, stop, stride):
                simd.store(scores, at, simd.load(scores, at) - log_total)
        with probabilities:
            for at in loop(start, stop, stride):
                simd.store(scores, at, simd.load(scores, at) / total)
    return top, total


def write_rows(
    scores: Memory, at: Index, stride: int, form: Index, out: Memory, row: Index, count: Index
) -> None:
    """For traced code: write `count` rows of `out` from a block of scores, in the given form.

    The block starts at `at`, with one class's scores after another, `stride` apart.
    """
    n_classes = out.shape[1]
    with when(form != SCORES):
        for offset in loop(0, count, simd.lanes(scores)):
            softmax(scores, at + offset, at + n_classes * stride, stride, form == LOG_PROBABILITIES)
    for code in loop(0, n_classes):
        for r in loop(0, count):
            out[row + r, code] = scores[at + code * stride + r]


@traced_kernel
def _normalise_rows(scores: Memory, form: Value, start: Value, stop: Value, block: Memory) -> None:
    for row in loop(start, stop, _BLOCK):
        count = simd.minimum(stop - row, _BLOCK)
        for code in loop(0, scores.shape[1]):
            for r in loop(0, count):
                block[code, r] = scores[row + r, code]
        write_rows(block, 0, _BLOCK, form, scores, row, count)


def softmax_rows(scores: Array, n_jobs: int | None = 1, *, log: bool = False) -> Array:
    """Turn a C-ordered matrix of scores into probabilities in place, and return it."""
    form, n_classes = LOG_PROBABILITIES if log else PROBABILITIES, scores.shape[1]
    map_rows(
        lambda start, stop, block: _normalise_rows(scores, form, start, stop, block),
        len(scores),
        3 * n_classes,
        n_jobs,
        multiple=_BLOCK,
        scratch=lambda: np.zeros((n_classes, _BLOCK)),
    )
    return scores
