"""From the values of class pairs to labels and scores.

Pairs come in the order (0, 1), (0, 2), ..., (1, 2), ...; a positive value votes for the first.
"""

import math

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Index, Memory, Value
from fastclf.svm._kernels.functions import Function, kernel_row

UNDECIDED = -1


@traced
def pair_index(first: Value, second: Value, n_classes: Value) -> Value:
    return ((first * (2 * n_classes - first - 3)) >> 1) + second - 1


@traced_kernel
def vote(
    values: Memory, intercepts: Memory, bounds: Memory, n_classes: Value, labels: Memory
) -> Value:
    """Elect the first class with most votes, from (pairs, rows) values known to within `bounds`.

    A row is UNDECIDED if the bounds leave its winner open, or a value is not finite. Returns the
    number of such rows.
    """
    n_rows, zero = labels.size, simd.splat(values, 0)
    undecided = Variable(0)
    for at in loop(0, n_rows, zero.lanes):
        most, leader, leader_sure, leader_possible, rival = (Variable(zero - 1) for _ in range(5))
        open_pairs, poison = Variable(zero), Variable(zero)
        for own in loop(0, n_classes):
            votes, sure, possible = (Variable(zero) for _ in range(3))
            for other in loop(0, n_classes):
                with when(other != own):
                    pair = pair_index(simd.minimum(own, other), simd.maximum(own, other), n_classes)
                    value = simd.load_first(values, pair * n_rows + at, n_rows - at)
                    value += intercepts[pair]
                    wins = simd.select((value > 0.0) ^ (own > other), 1.0, 0.0)
                    is_open = simd.absolute(value) < bounds[pair]
                    votes.value += wins
                    sure.value += simd.select(is_open, 0.0, wins)
                    possible.value += simd.select(is_open, 1.0, wins)
                    poison.value += value * 0.0
            leads = votes.value > most.value
            beaten = simd.select(leads, leader_possible.value, possible.value)
            rival.value = simd.maximum(rival.value, beaten)
            open_pairs.value += possible.value - sure.value
            news = votes.value, own, sure.value, possible.value
            for kept, new in zip((most, leader, leader_sure, leader_possible), news, strict=True):
                kept.value = simd.select(leads, new, kept.value)
        in_doubt = (open_pairs.value > 0.0) & (rival.value >= leader_sure.value)
        in_doubt = (in_doubt | (poison.value != 0.0)) & simd.first_lanes(zero, n_rows - at)
        simd.store_first(labels, at, simd.select(in_doubt, UNDECIDED, leader.value), n_rows - at)
        undecided.value += simd.count_bits(simd.mask_bits(in_doubt))
    return undecided.value


def _sum_pairs(
    line: Memory, at: Index, dual: Memory, starts: Memory, row: Value, out: Memory
) -> None:
    n_classes = starts.size - 1
    for first in loop(0, dual.shape[0]):
        for second in loop(first + 1, n_classes):
            total = Variable(simd.splat(line, 0))
            for own, level in ((first, second - 1), (second, first)):
                stop = starts[own + 1]  # runs are often short, so both share one sum
                for k in loop(starts[own], stop, LANES):
                    factors = simd.load_first(dual, (level, k), stop - k)
                    values = simd.load_first(line, at + k, stop - k)
                    total.value = simd.fma(factors, values, total.value)
            out[pair_index(first, second, n_classes), row] = simd.sum_lanes(total.value)


@traced_kernel
def sum_pairs(block: Memory, dual: Memory, starts: Memory, out: Memory) -> None:
    """(pairs, rows) values from (rows, support vectors) kernel values; see `decide_rows`."""
    for row in loop(0, out.shape[1]):
        _sum_pairs(block, row * block.shape[1], dual, starts, row, out)


@traced_kernel
def decide_rows(
    function: Function,
    X: Memory,
    panels: Memory,
    dual: Memory,
    starts: Memory,
    line: Memory,
    out: Memory,
) -> Value:
    """Pair values for a few rows, with lanes across the support vectors; whether X is finite.

    `starts` bounds each class's support vectors. If `dual` has no rows, the panels hold one
    weight vector a pair instead.
    """
    n_rows, depth = X.shape
    poison = Variable(0.0)
    for row in loop(0, n_rows):
        for column in loop(0, depth):
            poison.value += X[row * depth + column] * 0.0
        kernel_row(function, X, row * depth, 1, panels, line, 0)
        with when(dual.shape[0] == 0):
            for pair in loop(0, out.shape[0]):
                out[pair, row] = line[pair]
        _sum_pairs(line, 0, dual, starts, row, out)
    return poison.value == 0.0


@kernel
def score_classes(values: Array, scores: Array) -> None:
    """Each class's votes, plus its summed values squeezed into (-1/3, 1/3) to break ties."""
    n_rows, n_classes = scores.shape
    for row in range(n_rows):
        for own in range(n_classes):
            votes, total = 0, 0.0
            for other in range(n_classes):
                if other != own:
                    value = values[pair_index(min(own, other), max(own, other), n_classes), row]
                    votes += (value > 0) == (own < other)
                    total += value if own < other else -value
            scores[row, own] = votes + total / (3 * (math.fabs(total) + 1))
