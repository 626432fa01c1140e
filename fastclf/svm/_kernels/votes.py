"""From the values of class pairs to labels and scores.

Pairs come in the order (0, 1), (0, 2), ..., (1, 2), ...; a positive value votes for the first.
"""

import math

from fastclf._compute import Array, linalg, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, either, loop, traced, when
from fastclf._compute.values import Index, Memory, Value
from fastclf.svm._kernels.functions import Function, kernel_row

UNDECIDED = -1
# A tally packs three counts: the pairs that a class may win, wins as they stand, and sure wins.
_BITS = 20
_MAY, _WINS, _SURE = 1, 1 << _BITS, 1 << 2 * _BITS


@traced
def pair_index(first: Value, second: Value, n_classes: Value) -> Value:
    return ((first * (2 * n_classes - first - 3)) >> 1) + second - 1


@traced_kernel
def vote(
    values: Memory, intercepts: Memory, bounds: Memory, tallies: Memory, labels: Memory
) -> Value:
    """Elect the first class with most votes, from (pairs, rows) values known to within `bounds`.

    A row is UNDECIDED if the bounds leave its winner open, or a value is not finite. Returns the
    number of such rows. `tallies` is a vector of scratch for each class.
    """
    n_rows, n_classes, zero = labels.size, tallies.shape[0], simd.splat(tallies, 0)
    undecided = Variable(0)
    for at in loop(0, n_rows, LANES):
        for own in loop(0, n_classes):
            simd.store(tallies, (own, 0), zero)
        most, leader, leader_sure, leader_may, rival = (Variable(zero - 1) for _ in range(5))
        pair, poison = Variable(0), Variable(simd.splat(values, 0))
        any_open = Variable(zero)
        for own in loop(0, n_classes):
            tally = Variable(simd.load(tallies, (own, 0)))
            for other in loop(own + 1, n_classes):
                value = simd.load_first(values, (pair.value, at), n_rows - at)
                value += intercepts[pair.value]
                is_open = simd.absolute(value) < bounds[pair.value]
                won = simd.select(is_open, zero + (_MAY + _WINS), _MAY + _WINS + _SURE)
                lost = simd.select(is_open, zero + _MAY, 0)
                tally.value += simd.select(value > 0.0, won, lost)
                others = simd.load(tallies, (other, 0)) + simd.select(value > 0.0, lost, won)
                simd.store(tallies, (other, 0), others)
                any_open.value |= lost
                poison.value += value * 0.0
                pair.value += 1
            may, wins, sure = (tally.value >> _BITS * k & _WINS - 1 for k in range(3))
            leads = wins > most.value
            rival.value = simd.maximum(rival.value, simd.select(leads, leader_may.value, may))
            news = wins, own, sure, may
            for kept, new in zip((most, leader, leader_sure, leader_may), news, strict=True):
                kept.value = simd.select(leads, new, kept.value)
        in_doubt = (any_open.value > 0) & (rival.value >= leader_sure.value)
        in_doubt = (in_doubt | (poison.value != 0.0)) & simd.first_lanes(zero, n_rows - at)
        simd.store_first(labels, at, simd.select(in_doubt, UNDECIDED, leader.value), n_rows - at)
        undecided.value += simd.count_lanes(in_doubt)
    return undecided.value


def _pair_value(
    line: Memory, at: Index, dual: Memory, starts: Memory, first: Value, second: Value
) -> Value:
    total = Variable(0.0)
    for side in loop(0, 2):
        own = simd.select(side == 0, first, second)
        level = simd.select(side == 0, second - 1, first)
        start, count = starts[own], starts[own + 1] - starts[own]
        total.value += linalg.dot(dual, level * dual.shape[1] + start, line, at + start, count)
    return total.value


def _sum_pairs(
    line: Memory, at: Index, dual: Memory, starts: Memory, row: Value, out: Memory
) -> None:
    for first in loop(0, dual.shape[0]):
        for second in loop(first + 1, starts.size - 1):
            value = _pair_value(line, at, dual, starts, first, second)
            out[pair_index(first, second, starts.size - 1), row] = value


@traced
def _lead(
    line: Memory, dual: Memory, starts: Memory, intercepts: Memory, own: Value, other: Value
) -> tuple[Value, Value]:
    """Whether a class wins its pair with another; and zero, unless their value is not finite."""
    first, second, depth = simd.minimum(own, other), simd.maximum(own, other), dual.shape[1]
    pair = pair_index(first, second, starts.size - 1)
    value = Variable(intercepts[pair])
    with either(dual.shape[0] == intercepts.size) as (by_weights, by_vectors):
        with by_weights:
            value.value += linalg.dot(dual, pair * depth, line, 0, depth)
        with by_vectors:
            value.value += _pair_value(line, 0, dual, starts, first, second)
    return (value.value > 0.0) ^ (own > other), value.value * 0.0


@kernel
def hold_tournament(
    block: Array, dual: Array, starts: Array, intercepts: Array, labels: Array
) -> bool:
    """As `vote` but evaluating only the pairs that decide; return whether those were finite.

    There must be three classes or more. `block` and `dual` are as in `sum_pairs`, or else the rows
    and a weight vector for each pair. A knockout finds a favourite, and every other class drops
    out once it has lost too many pairs.
    """
    n_classes, poison = len(starts) - 1, 0.0
    for row in range(len(labels)):
        line, favourite = block[row], 0
        for other in range(1, n_classes):
            if not _lead(line, dual, starts, intercepts, favourite, other)[0]:
                favourite = other
        leader, fewest = n_classes, n_classes
        for turn in range(n_classes):
            own, losses, step = (favourite + turn) % n_classes, 0, 0
            allowed = fewest - (own > leader)
            while step < n_classes and losses <= allowed:
                rival = (favourite + step) % n_classes
                if rival != own:
                    wins, zero = _lead(line, dual, starts, intercepts, own, rival)
                    losses, poison = losses + (not wins), poison + zero
                step += 1
            if losses <= allowed:
                leader, fewest = own, losses
            if fewest == 0:
                break
        labels[row] = leader
    return poison == 0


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
