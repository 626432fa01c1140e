"""Find a column's best split in a histogram.

Rows with gradient G and hessian H take the value v = -G / (H + l2), and *score* -G v, which is
twice the fall of the loss to second order (Chen and Guestrin, KDD 2016). A split's gain is the
score of its two sides less that of the node.
"""

import math

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, either, loop, repeat_while, when
from fastclf._compute.values import Memory, Value, cast
from fastclf.ensemble._boosting._kernels.histograms import ROUNDER, Units, bin_at
from fastclf.ensemble._boosting._kernels.layout import BINS, SCAN_BINS, SplitRules
from fastclf.ensemble._boosting._kernels.records import BinSplit, GrowingNode

RANKING_WORDS = 4 * BINS
_SUPPORT = 10.0  # in rows for a category to be ranked, and in hessian to shrink its value by
_FREE_CATEGORIES = 8
_CHANCE_GAIN = 2 / math.pi  # for each category, when sorting pure noise and cutting it in half


def _real(whole: Value, unit: Value) -> Value:
    """whole * unit, for magnitudes below 2 ** 51; AVX2 cannot convert int64 vectors itself."""
    rounder = ROUNDER * unit
    return simd.reinterpret(whole + simd.reinterpret(rounder, types.int64), types.float64) - rounder


class Search:
    """For one node, and the worker's best `offer` for it so far.

    `direction` is the column's monotonic constraint, and holds only if the tree `is_bounded`.
    """

    def __init__(
        self,
        node: GrowingNode,
        offer: BinSplit,
        column: Value,
        rules: SplitRules,
        units: Units,
        bounds: tuple[Value, Value] | None,
    ) -> None:
        self._node, self._offer, self._column = node, offer, column
        self._rules, self._units, self._bounds = rules, units, bounds

    def _scan(
        self, bins: Memory, n_bins: Value, start: Value, direction: Value | None
    ) -> tuple[Value, Value]:
        rules, units, totals = self._rules, self._units, self._node.totals
        total_gradient, total_hessian = units.real(totals)
        low, high = self._node.low, self._node.high
        most_rows = units.n_rows(totals) - rules.min_rows
        running, at = Variable(start), Variable(0)
        best = Variable(simd.splat(types.float64, 0, SCAN_BINS))
        best_at = Variable(simd.splat(types.int64, 0, SCAN_BINS))
        with repeat_while(lambda: (at.value < n_bins) & (units.n_rows(running.value) <= most_rows)):
            sums = []
            for offset in range(SCAN_BINS):
                running.value += bin_at(bins, at.value + offset)
                sums.append(running.value)
            even, odd = (simd.shuffle(sums[i], sums[i + 2], range(4)) for i in (0, 1))
            packed = simd.shuffle(even, odd, [1, 5, 3, 7])
            rows = packed & (1 << units.count_bits) - 1
            packed = simd.reinterpret(packed, types.uint64) >> units.count_bits
            left = _real(simd.shuffle(even, odd, [0, 4, 2, 6]), units.gradient)
            left_hessian = _real(simd.reinterpret(packed, rows), units.hessian)
            right, right_hessian = total_gradient - left, total_hessian - left_hessian
            is_valid = simd.minimum(left_hessian, right_hessian) >= rules.min_hessian
            is_valid &= (rows - rules.min_rows | most_rows - rows) >= 0
            left_hessian, right_hessian = left_hessian + rules.l2, right_hessian + rules.l2
            if direction is None:
                top = simd.fma(left * left, right_hessian, right * right * left_hessian)
                score = top / (left_hessian * right_hessian)
            else:
                left_value, right_value = (
                    simd.minimum(simd.maximum(-gradient / hessian, low), high)
                    for gradient, hessian in ((left, left_hessian), (right, right_hessian))
                )
                is_valid &= (right_value - left_value) * direction >= 0
                score = -(left * left_value + right * right_value)
            score = simd.select(is_valid, score, 0.0)
            best_at.value = simd.select(score > best.value, at.value, best_at.value)
            best.value = simd.maximum(score, best.value)
            at.value += SCAN_BINS
        top, places = simd.max_lane(best.value), best_at.value + simd.lane_numbers(best_at.value)
        return top, simd.min_lane(simd.select(best.value == top, places, BINS))

    def _best_prefix(self, bins: Memory, n_bins: Value, start: Value) -> tuple[Value, Value]:
        """The best score with `start` and some first bins on the left, and the last such bin."""
        if self._bounds is None:
            return self._scan(bins, n_bins, start, None)
        (is_bounded, direction), score, at = self._bounds, Variable(0.0), Variable(0)
        with either(is_bounded) as (bounded, free):
            with bounded:
                score.value, at.value = self._scan(bins, n_bins, start, direction)
            with free:
                score.value, at.value = self._scan(bins, n_bins, start, None)
        return score.value, at.value

    def _note(self, score: Value, bins: Memory, last: Value, start: Value) -> None:
        totals = Variable(start)
        for at in loop(0, last + 1):
            totals.value += bin_at(bins, at)
        offer = self._offer
        offer.score, offer.column, offer.left_totals = score, self._column, totals.value

    def cut_numbers(self, bins: Memory, n_bins: Value) -> None:
        """Try missing values on the right, then on the left."""
        has_missing, values = bins[1] != 0, bins.view(2)
        for side in loop(0, 1 + cast(has_missing, types.int64)):
            start = bin_at(bins, 0) * side
            score, last = self._best_prefix(values, n_bins, start)
            with when(beats(score, self._column, self._offer)):
                self._note(score, values, last, start)
                self._offer.last_left_bin = last + 1
                self._offer.missing_left = simd.select(has_missing, side, -1)

    def _rank(self, bins: Memory, n_bins: Value, keys: Memory, ranked: Memory) -> Value:
        """Sort the bins that are not rare by their values, and count them."""
        units, count = self._units, Variable(0)
        least = _SUPPORT * units.real(self._node.totals)[1] / units.n_rows(self._node.totals)
        for at in loop(0, n_bins + 1):
            gradient, hessian = units.real(bin_at(bins, at))
            bits = simd.ordered_bits(gradient / (hessian + _SUPPORT)) >> 9
            keys[count.value] = cast(bits, types.int64) << 8 | at
            count.value += hessian >= least
        simd.store(keys, count.value, simd.splat(keys, 2**63 - 1))
        for at in loop(0, count.value):
            key, lower = keys[at], Variable(simd.splat(keys, 0))
            for other in loop(0, count.value, simd.LANES):
                lower.value += cast(simd.load(keys, other) < key, types.int64)
            ranked[simd.sum_lanes(lower.value)] = key & BINS - 1
        return count.value

    def cut_categories(self, bins: Memory, n_bins: Value, noise: Value, room: Memory) -> None:
        """Sort the categories by their values, and try each end up to the middle (Fisher 1958).

        Rare categories stay on the right. Sorting many finds a gain even in noise, and what chance
        would give comes off the score, so that such a column competes fairly with the others.
        """
        ranked, half = room, room.view(BINS)
        n_ranked, nothing = self._rank(bins, n_bins, half, ranked), simd.splat(bins, 0, 2)
        chance = _CHANCE_GAIN * noise * simd.maximum(n_ranked - _FREE_CATEGORIES, 0)
        for end in loop(0, simd.select(n_ranked > 1, 2, 0)):
            count, first, step = (n_ranked + 1) // 2 - end, end * (n_ranked - 1), 1 - 2 * end
            for at in loop(0, count):
                simd.store(half, 2 * at, bin_at(bins, ranked[first + step * at]))
            simd.store(half, 2 * count, simd.splat(half, 0, 2 * SCAN_BINS))
            score, last = self._best_prefix(half, count, nothing)
            with when(beats(score - chance, self._column, self._offer)):
                self._note(score - chance, half, last, nothing)
                left_bins = Variable(simd.splat(self._offer.left_bins, 0))
                for at in loop(0, last + 1):
                    member = ranked[first + step * at]
                    is_its_word = simd.lane_numbers(left_bins.value) == member >> 6
                    left_bins.value |= simd.select(is_its_word, 1 << (member & 63), 0)
                self._offer.left_bins, self._offer.last_left_bin = left_bins.value, 0
                self._offer.missing_left = simd.lane(left_bins.value, 0) & 1


def beats(score: Value, column: Value, offer: BinSplit) -> Value:
    """Ties go to the lower column, whichever worker came first."""
    return (score > offer.score) | ((score == offer.score) & (column < offer.column))
