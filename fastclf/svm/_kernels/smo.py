"""Sequential minimal optimisation of the dual problem, in signed coefficients:

    minimise b'Kb / 2 - y'b   subject to   sum(b) = 0,   lower <= b <= upper.

With the residual r = y - Kb, a point is optimal when no row that can rise has a greater residual
than a row that can fall. Each step raises the row of greatest residual and lowers the partner
that gains most (Fan, Chen and Lin, JMLR 6, 2005).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import helper, kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value
from fastclf.svm._kernels.functions import kernel_row
from fastclf.svm._kernels.panels import panel_width

_LEAST_CURVATURE = 1e-12  # stands in where the kernel is flat or indefinite
ROUNDOFF = 2.0**-24  # of float32
_SNAP_DISTANCE = 1e-11  # from a bound, as a share of the largest coefficient
# The lines of `Workspace.lines`. The two gates are 0 where a row may move, else infinite.
_RESIDUAL, _RISE_GATE, _FALL_GATE, DIAGONAL, ROUNDING = range(5)
N_LINES = 5


class Dual(NamedTuple):
    beta: Any
    lower: Any
    upper: Any
    residual: Any


class Workspace(NamedTuple):
    """In the precision of the kernel values, and padded to whole panels."""

    lines: Any
    cache: Any  # kernel rows, replaced first in, first out
    slot_of: Any  # each row's place in the cache, or -1
    owners: Any  # each slot's row, or -1; then the next slot to replace


def _at(space: Workspace, line: int, row: Any) -> Any:
    return line * space.lines.shape[1] + row


def _first_greatest(values: Value, places: Value) -> tuple[Value, Value]:
    """The greatest lane and its place; the first of equals, so lane counts do not matter."""
    greatest = simd.max_lane(values)
    place = simd.min_lane(simd.select(values == greatest, places, 2**31 - 1))
    return greatest, simd.convert(place, types.int64)


def _numbers(space: Workspace) -> Value:
    return simd.lane_numbers(types.int32, simd.lanes(space.lines))


@traced
def _set_gates(function: Any, dual: Dual, space: Workspace, row: Any) -> None:
    can_rise, can_fall = dual.beta[row] < dual.upper[row], dual.beta[row] > dual.lower[row]
    if function is None:
        is_cached = space.slot_of[row] >= 0
        can_rise, can_fall = can_rise & is_cached, can_fall & is_cached
    space.lines[_at(space, _RISE_GATE, row)] = simd.select(can_rise, 0.0, -math.inf)
    space.lines[_at(space, _FALL_GATE, row)] = simd.select(can_fall, 0.0, math.inf)


@traced
def _load(function: Any, dual: Dual, space: Workspace) -> None:
    for row in loop(0, dual.beta.size):
        space.lines[row] = dual.residual[row]
        _set_gates(function, dual, space, row)
    for row in loop(dual.beta.size, space.lines.shape[1]):
        space.lines[row] = 0.0
        space.lines[_at(space, _RISE_GATE, row)] = -math.inf
        space.lines[_at(space, _FALL_GATE, row)] = math.inf


@traced
def _save(dual: Dual, space: Workspace) -> None:
    for row in loop(0, dual.beta.size):
        dual.residual[row] = space.lines[row]


@traced
def _scan(space: Workspace, move: Any) -> tuple[Value, ...]:
    """Apply (step, rising slot, falling slot); return the top row, both extremes and max |r|."""
    lines, length = space.lines, space.lines.shape[1]
    high, low = Variable(simd.splat(lines, -math.inf)), Variable(simd.splat(lines, math.inf))
    largest, top = Variable(simd.splat(lines, 0)), Variable(_numbers(space) * 0)
    for at in loop(0, length, simd.lanes(lines)):
        residual = simd.load(lines, at)
        if move is not None:
            rising, falling = (simd.load(space.cache, slot * length + at) for slot in move[1:])
            residual = simd.fma(falling - rising, move[0], residual)
            simd.store(lines, at, residual)
        rise = residual + simd.load(lines, _at(space, _RISE_GATE, at))
        top.value = simd.select(rise > high.value, at, top.value)
        high.value = simd.maximum(rise, high.value)
        low.value = simd.minimum(residual + simd.load(lines, _at(space, _FALL_GATE, at)), low.value)
        largest.value = simd.maximum(simd.absolute(residual), largest.value)
    greatest, row = _first_greatest(high.value, top.value + _numbers(space))
    extremes = greatest, simd.min_lane(low.value), simd.max_lane(largest.value)
    return row, *(simd.convert(extreme, types.float64) for extreme in extremes)


@traced
def _best_partner(space: Workspace, row: Any, slot: Any) -> Value:
    lines, length = space.lines, space.lines.shape[1]
    high, own = lines[row], lines[_at(space, DIAGONAL, row)]
    best, partner = Variable(simd.splat(lines, -1)), Variable(_numbers(space) * 0)
    for at in loop(0, length, simd.lanes(lines)):
        slope = high - (simd.load(lines, at) + simd.load(lines, _at(space, _FALL_GATE, at)))
        diagonals = simd.load(lines, _at(space, DIAGONAL, at)) + own
        curvature = simd.fma(simd.load(space.cache, slot * length + at), -2.0, diagonals)
        gain = slope * simd.absolute(slope) / simd.maximum(curvature, _LEAST_CURVATURE)
        partner.value = simd.select(gain > best.value, at, partner.value)
        best.value = simd.maximum(gain, best.value)
    return _first_greatest(best.value, partner.value + _numbers(space))[1]


@traced
def _claim_slot(space: Workspace, row: Any, spared: Any) -> Value:
    n_slots = space.cache.shape[0]

    def following(slot: Value) -> Value:
        return simd.select(slot + 1 < n_slots, slot + 1, 0)

    slot = space.owners[n_slots]
    slot = simd.select(slot == spared, following(slot), slot)
    with when(space.owners[slot] >= 0):
        space.slot_of[space.owners[slot]] = -1
    space.owners[slot], space.slot_of[row], space.owners[n_slots] = row, slot, following(slot)
    return slot


@traced
def _cached_row(function: Any, panels: Memory, space: Workspace, row: Any, spared: Any) -> Value:
    if function is not None:
        with when(space.slot_of[row] < 0):
            at = _claim_slot(space, row, spared) * space.cache.shape[1]
            width = panel_width(panels)
            lane = row & (width - 1)
            start = (row - lane) * panels.shape[1] + lane
            kernel_row(function, panels, start, width, panels, space.cache, at)
    return space.slot_of[row]


@traced
def _move_pair(dual: Dual, space: Workspace, rising: Any, falling: Any, slot: Any) -> list[Value]:
    """Minimise along the pair. Return the step, and how much error it may add to a residual."""

    def read(line: int, row: Value) -> Value:
        return simd.convert(space.lines[_at(space, line, row)], types.float64)

    between = space.cache[slot * space.cache.shape[1] + falling]
    curvature = read(DIAGONAL, rising) + read(DIAGONAL, falling) - 2.0 * between
    slope = read(_RESIDUAL, rising) - read(_RESIDUAL, falling)
    ceiling, floor = dual.upper[rising], dual.lower[falling]
    room_up, room_down = ceiling - dual.beta[rising], dual.beta[falling] - floor
    step = slope / simd.maximum(curvature, _LEAST_CURVATURE)
    step = simd.maximum(simd.minimum(step, simd.minimum(room_up, room_down)), 0.0)
    dual.beta[rising] = simd.select(step < room_up, dual.beta[rising] + step, ceiling)
    dual.beta[falling] = simd.select(step < room_down, dual.beta[falling] - step, floor)
    return [step, step * (read(ROUNDING, rising) + read(ROUNDING, falling))]


@kernel
def take_steps(
    function: Any, panels: Array, dual: Dual, space: Workspace, target: float, most_steps: int
) -> tuple[int, float, float]:
    """Step until the violation is at most `target`. Without a function, only cached rows move.

    Returns the steps taken, the violation, and a bound on float32's error in any residual.
    """
    _load(function, dual, space)
    rising, high, low, largest = _scan(space, None)
    steps, error = 0, ROUNDOFF * largest
    while steps < most_steps and target < high - low < np.inf:
        first = _cached_row(function, panels, space, rising, -1)
        falling = _best_partner(space, rising, first)
        second = _cached_row(function, panels, space, falling, first)
        step, rounding = _move_pair(dual, space, rising, falling, first)
        _set_gates(function, dual, space, rising)
        _set_gates(function, dual, space, falling)
        rising, high, low, largest = _scan(space, (step, first, second))
        error += rounding + ROUNDOFF * largest
        steps += 1
    _save(dual, space)
    return steps, high - low, error


@kernel
def carry_over(dual: Dual, signs: Array, caps: Array, growth: float) -> float:
    """Move a solution to bounds that are `growth` times as wide; return the factor it took.

    It grows with them if most of its coefficients are at their bounds. Residuals follow freely.
    """
    n_bounded = n_support = 0
    for row in range(len(caps)):
        n_support += dual.beta[row] != 0
        n_bounded += abs(dual.beta[row]) == dual.upper[row] - dual.lower[row]
    factor = growth if 2 * n_bounded > n_support and 1 < growth <= 16 else 1.0
    for row in range(len(caps)):
        sign, size = signs[row], abs(dual.beta[row]) * factor
        dual.beta[row] = sign * (caps[row] if size >= caps[row] * (1 - 1e-14) else size)
        dual.residual[row] += (factor - 1) * (dual.residual[row] - sign)
    return factor


@traced
def _extremes(dual: Dual, errors: Memory) -> list[Value]:
    count = dual.beta.size
    high, low, total, n_free = (
        Variable(simd.splat(errors, start)) for start in (-math.inf, math.inf, 0, 0)
    )
    for at in loop(0, count, simd.lanes(errors)):
        beta, lower, upper, residual = (simd.load_first(part, at, count - at) for part in dual)
        error = simd.load_first(errors, at, errors.size - at)
        is_free = (beta < upper) & (beta > lower)
        high.value = simd.maximum(
            simd.select(beta < upper, residual + error, -math.inf), high.value
        )
        low.value = simd.minimum(simd.select(beta > lower, residual - error, math.inf), low.value)
        total.value += simd.select(is_free, residual, residual * 0.0)
        n_free.value += simd.select(is_free, 1.0, 0.0)
    sums = map(simd.sum_lanes, (total.value, n_free.value))
    return [simd.max_lane(high.value), simd.min_lane(low.value), *sums]


@kernel
def extremes(dual: Dual, errors: Array) -> tuple[float, float, float, float]:
    """The highest residual that can rise and the lowest that can fall, widened by any `errors`.

    Then the sum of the residuals of free rows (NaN if any row's is not finite), and their number.
    """
    return _extremes(dual, errors)


@helper
def snap_to_bounds(dual: Dual, out: Array) -> int:
    """Copy the coefficients, with those that rounding keeps from a bound on it; count those."""
    largest, count = 0.0, 0
    for row in range(len(out)):
        largest = max(largest, abs(dual.beta[row]))
    for row in range(len(out)):
        beta, lower, upper = dual.beta[row], dual.lower[row], dual.upper[row]
        nearest = upper if upper - beta < beta - lower else lower
        out[row] = nearest if abs(beta - nearest) < _SNAP_DISTANCE * largest else beta
        count += out[row] != beta
    return count


@kernel
def snap(dual: Dual, out: Array) -> int:
    return snap_to_bounds(dual, out)


@traced
def _draw_block(dual: Dual, levels: Any, share: Any, block: Memory) -> Value:
    (low, middle, high), count = levels, dual.beta.size

    def claims(at: Value) -> tuple[tuple[Value, Value], list[Value]]:
        beta, lower, upper, residual = (simd.load_first(part, at, count - at) for part in dual)
        rise = simd.select(beta < upper, residual, -math.inf)
        fall = simd.select(beta > lower, residual, math.inf)
        is_free = simd.select((beta < upper) & (beta > lower), 1.0, 0.0)
        excesses = simd.maximum(rise - middle, 0.0), simd.maximum(middle - fall, 0.0)
        return (rise >= high, fall <= low), [*excesses, is_free]

    lanes = simd.lanes(dual.beta)
    totals = [Variable(simd.splat(dual.beta, 0)) for _ in range(3)]
    for at in loop(0, count, lanes):
        for total, claim in zip(totals, claims(at)[1], strict=True):
            total.value += claim
    rates = [share / simd.maximum(simd.sum_lanes(total.value), 1e-300) for total in totals]
    # Every lane draws a row each time its chances add up to one.
    credit = Variable(simd.lane_numbers(dual.beta) * (1 / lanes))
    size, found = Variable(0), [Variable(False), Variable(False)]
    for at in loop(0, count, lanes):
        extreme, parts = claims(at)
        chance = sum(part * rate for part, rate in zip(parts, rates, strict=True))
        credit.value += simd.minimum(chance, 1.0)
        bits = Variable(simd.mask_bits(credit.value >= 1.0))
        credit.value -= simd.select(credit.value >= 1.0, 1.0, 0.0)
        for mask, is_found in zip(extreme, found, strict=True):
            worst = simd.mask_bits(mask)
            bits.value |= simd.select(is_found.value, 0, worst & -worst)
            is_found.value |= worst != 0
        for _ in loop(0, simd.count_bits(bits.value)):
            with when(size.value < block.size):
                block[size.value] = at + simd.lowest_bit(bits.value)
                size.value += 1
            bits.value &= bits.value - 1
    return size.value


@kernel
def draw_block(dual: Dual, levels: tuple[float, float, float], share: int, block: Array) -> int:
    """List about `share` free rows, and as many violators of each kind; return how many in all.

    `levels` are the lowest residual that can fall, the intercept, and the highest that can rise.
    A violator's chance grows with its distance from the intercept; the two worst are always in.
    The worst alone would be near neighbours, which a few steps cure together.
    """
    return _draw_block(dual, levels, share, block)


@kernel
def admit_violators(
    dual: Dual, space: Workspace, levels: tuple[float, float], keys: Array, wanted: Array
) -> int:
    """Give slots to the uncached rows that can rise from above or fall from below the levels.

    The worst of each kind get half of `wanted`, whose first entries then name them all.
    """
    half, count = len(wanted) // 2, 0
    for side in range(2):
        sign, bar, start = 1.0 - 2 * side, (1.0 - 2 * side) * levels[side], count
        limits = dual.lower if side else dual.upper
        for row in range(len(limits)):
            key = sign * dual.residual[row]
            if key > bar and dual.beta[row] != limits[row] and space.slot_of[row] < 0:
                count = min(count + 1, start + half)
                place = count - 1
                while place > start and keys[place - 1] < key:
                    keys[place], wanted[place] = keys[place - 1], wanted[place - 1]
                    place -= 1
                keys[place], wanted[place] = key, row
                if count == start + half:
                    bar = keys[count - 1]
        for place in range(start, count):
            _claim_slot(space, wanted[place], -1)
    return count
