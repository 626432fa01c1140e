"""Rows of scores to probabilities, in place."""

import math

from fastclf._compute import Array, simd, vmath
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value


@traced
def _normalise(scores: Memory, as_log: Value, shares: Memory, totals: Memory) -> None:
    # exp and log run over whole arrays, so that they fill the lanes however few the classes are.
    n_rows, n_classes = scores.shape
    for first in loop(0, scores.size, n_classes):
        top = Variable(-math.inf)
        for at in loop(first, first + n_classes):
            top.value = simd.maximum(scores[at], top.value)
        for at in loop(first, first + n_classes):
            scores[at] -= top.value
    for at in loop(0, scores.size, simd.lanes(scores)):
        left = scores.size - at
        simd.store_first(shares, at, vmath.exp(simd.load_first(scores, at, left)), left)
    for row in loop(0, n_rows):
        total = Variable(0.0)
        for at in loop(row * n_classes, (row + 1) * n_classes):
            total.value += shares[at]
        totals[row] = total.value
    with when(as_log):
        for at in loop(0, n_rows, simd.lanes(totals)):
            left = n_rows - at
            simd.store_first(totals, at, vmath.log(simd.load_first(totals, at, left)), left)
    for row in loop(0, n_rows):
        for at in loop(row * n_classes, (row + 1) * n_classes):
            scores[at] = simd.select(as_log, scores[at] - totals[row], shares[at] / totals[row])


@kernel
def normalise(scores: Array, as_log: bool, shares: Array, totals: Array) -> None:
    """Each row needs a finite score. `shares` and `totals` are scratch, per cell and per row."""
    _normalise(scores, as_log, shares, totals)
