"""Find a column's best split in a histogram.

Rows with gradient G and hessian H take the value v = -G / (H + l2), and *score* -G v, which is
twice the fall of the loss to second order (Chen and Guestrin, KDD 2016). A split's gain is the
score of its two sides less that of the node.
"""

from typing import NamedTuple

import numpy as np
from numba.core import types

from fastclf._compute import Array, lanes, simd
from fastclf._compute.jit import helper
from fastclf._compute.tracing import Variable, either, repeat_while, traced
from fastclf._compute.values import Memory, Value
from fastclf.ensemble._boosting._kernels.histograms import ROUNDER, Units
from fastclf.ensemble._boosting._kernels.layout import BINS, SCAN_BINS

RANKING_WORDS = 3 * BINS + 2 * SCAN_BINS
_SUPPORT = 10.0  # in rows for a category to be ranked, and in hessian to shrink its value by
_FREE_CATEGORIES = 8
_CHANCE_GAIN = 2 / np.pi  # for each category, when sorting pure noise and cutting it in half


class Search(NamedTuple):
    """A node's totals, and the limits on its children."""

    gradient: int
    hessian: int
    units: Units
    min_rows: int
    min_hessian: float
    l2: float
    is_bounded: bool
    low: float
    high: float
    noise: float


class Cut(NamedTuple):
    score: float
    last_left_bin: int
    missing_left: int  # -1 if nothing is missing
    left_gradient: int
    left_hessian: int


def _real(whole: Value, unit: Value) -> Value:
    """whole * unit, for magnitudes below 2 ** 51; AVX2 cannot convert int64 vectors itself."""
    rounder = ROUNDER * unit
    return simd.reinterpret(whole + simd.reinterpret(rounder, types.int64), types.float64) - rounder


def _scan(
    bins: Memory,
    n_bins: Value,
    start: tuple[Value, Value],
    search: Search,
    direction: Value | None,
) -> list[Value]:
    units, count_mask = search.units, (1 << search.units.count_bits) - 1
    total_gradient = _real(search.gradient, units.gradient)
    total_hessian = _real(search.hessian >> units.count_bits, units.hessian)
    most_rows = (search.hessian & count_mask) - search.min_rows
    running, at = Variable(lanes.vector_of(start)), Variable(0)
    best = Variable(simd.splat(types.float64, 0, SCAN_BINS))
    best_at = Variable(simd.splat(types.int64, 0, SCAN_BINS))
    with repeat_while(
        lambda: (at.value < n_bins) & (simd.lane(running.value, 1) & count_mask <= most_rows)
    ):
        sums = []
        for offset in range(SCAN_BINS):
            running.value += simd.load(bins, 2 * (at.value + offset), 2)
            sums.append(running.value)
        even, odd = (simd.shuffle(sums[i], sums[i + 2], range(4)) for i in (0, 1))
        packed = simd.shuffle(even, odd, [1, 5, 3, 7])
        rows, packed = packed & count_mask, simd.reinterpret(packed, types.uint64)
        left = _real(simd.shuffle(even, odd, [0, 4, 2, 6]), units.gradient)
        left_hessian = _real(simd.reinterpret(packed >> units.count_bits, rows), units.hessian)
        right, right_hessian = total_gradient - left, total_hessian - left_hessian
        is_valid = simd.minimum(left_hessian, right_hessian) >= search.min_hessian
        is_valid &= (rows - search.min_rows | most_rows - rows) >= 0
        left_hessian, right_hessian = left_hessian + search.l2, right_hessian + search.l2
        if direction is None:
            top = simd.fma(left * left, right_hessian, right * right * left_hessian)
            score = top / (left_hessian * right_hessian)
        else:
            left_value, right_value = (
                simd.minimum(simd.maximum(-gradient / hessian, search.low), search.high)
                for gradient, hessian in ((left, left_hessian), (right, right_hessian))
            )
            is_valid &= (right_value - left_value) * direction >= 0
            score = -(left * left_value + right * right_value)
        score = simd.select(is_valid, score, 0.0)
        best_at.value = simd.select(score > best.value, at.value, best_at.value)
        best.value = simd.maximum(score, best.value)
        at.value += SCAN_BINS
    top, places = simd.max_lane(best.value), best_at.value + simd.lane_numbers(best_at.value)
    return [top, simd.min_lane(simd.select(best.value == top, places, BINS))]


@traced
def _best_prefix(
    bins: Memory, n_bins: Value, start: tuple[Value, Value], search: Search, direction: Value
) -> list[Value]:
    """The best score with `start` and some first bins on the left, and the last of those bins."""
    score, at = Variable(0.0), Variable(0)
    with either(search.is_bounded) as (bounded, free):
        with bounded:
            score.value, at.value = _scan(bins, n_bins, start, search, direction)
        with free:
            score.value, at.value = _scan(bins, n_bins, start, search, None)
    return [score.value, at.value]


@helper(inline=True)
def _sum_bins(bins: Array, stop: int, start: tuple[int, int]) -> tuple[int, int]:
    gradient, hessian = start
    for at in range(np.uint64(stop)):
        gradient, hessian = gradient + bins[2 * at], hessian + bins[2 * at + 1]
    return gradient, hessian


@helper
def cut_numbers(bins: Array, n_bins: int, search: Search, direction: int, least: float) -> Cut:
    """Try missing values on the right, then on the left. Only a score from `least` on is told."""
    best, values = Cut(0.0, 0, 0, 0, 0), bins[2:]
    for side in range(2 if bins[1] else 1):
        start = bins[0] * side, bins[1] * side
        score, at = _best_prefix(values, n_bins, start, search, direction)
        if score > best.score and score >= least:
            gradient, hessian = _sum_bins(values, at + 1, start)
            best = Cut(score, at + 1, side if bins[1] else -1, gradient, hessian)
    return best


@helper
def cut_categories(bins: Array, n_bins: int, search: Search, room: Array, draft: np.record) -> Cut:
    """Sort the categories by their values, and try each end up to the middle (Fisher 1958).

    Rare categories stay on the right. Sorting many finds a gain even in noise, and what chance
    would give comes off the score, so that such a column competes fairly with the others.
    The categories that go left are noted in `draft.left_bins`.
    """
    left_bins = draft.left_bins
    units, keys, ranked, half = search.units, room[:BINS], room[BINS : 2 * BINS], room[2 * BINS :]
    n_rows, n_ranked = search.hessian & (1 << units.count_bits) - 1, 0
    least = _SUPPORT * (search.hessian >> units.count_bits) / n_rows
    for at in range(n_bins + 1):
        hessian = bins[2 * at + 1] >> units.count_bits
        value = bins[2 * at] / (hessian * units.hessian + _SUPPORT)
        keys[n_ranked] = np.int64(simd.ordered_bits(value) >> np.uint64(9)) << 8 | at
        n_ranked += hessian >= least
    for key in keys[:n_ranked]:
        rank = 0
        for other in range(np.uint64(n_ranked)):
            rank += keys[other] < key
        ranked[rank] = key & BINS - 1
    best = Cut(0.0, 0, 0, 0, 0)
    chance = _CHANCE_GAIN * search.noise * max(n_ranked - _FREE_CATEGORIES, 0)
    for end in range(2 if n_ranked > 1 else 0):
        count, first, step = (n_ranked + 1) // 2 - end, end * (n_ranked - 1), 1 - 2 * end
        for at in range(count):
            source = ranked[first + step * at]
            half[2 * at], half[2 * at + 1] = bins[2 * source], bins[2 * source + 1]
        for at in range(2 * count, 2 * (count + SCAN_BINS)):
            half[at] = 0
        nothing = np.int64(0), np.int64(0)
        score, last = _best_prefix(half, count, nothing, search, np.int64(0))
        if score - chance > best.score:
            for word in range(len(left_bins)):
                left_bins[word] = 0
            for at in range(last + 1):
                source = ranked[first + step * at]
                left_bins[source >> 6] |= 1 << (source & 63)
            gradient, hessian = _sum_bins(half, last + 1, nothing)
            best = Cut(score - chance, 0, left_bins[0] & 1, gradient, hessian)
    return best
