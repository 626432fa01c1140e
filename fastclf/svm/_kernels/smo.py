"""Sequential minimal optimisation of the dual problem, in signed coefficients:

    minimise b'Kb / 2 - y'b   subject to   sum(b) = 0,   lower <= b <= upper.

With the residual r = y - Kb, a point is optimal when no row that can rise has a greater residual
than a row that can fall. Each step raises the row of greatest residual and lowers the partner
that gains most (Fan, Chen and Lin, JMLR 6, 2005).
"""

import math
from typing import Generic, NamedTuple

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.loops import each_bit
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop, repeat_while, traced, when
from fastclf._compute.values import Cells, Index, Memory, Operand, Value
from fastclf.svm._kernels.functions import Function, kernel_row
from fastclf.svm._kernels.panels import panel_width

_LEAST_CURVATURE = 1e-12  # stands in where the kernel is flat or indefinite
ROUNDOFF = 2.0**-24  # of float32
_SNAP_DISTANCE = 1e-11  # from a bound, as a share of the largest coefficient
# The lines of `Workspace.lines`. The two gates are 0 where a row may move, else infinite.
_RESIDUAL, _RISE_GATE, _FALL_GATE, DIAGONAL, ROUNDING = range(5)
N_LINES = 5


class Dual(NamedTuple, Generic[Cells]):
    beta: Cells
    lower: Cells
    upper: Cells
    residual: Cells


class Workspace(NamedTuple, Generic[Cells]):
    """In the precision of the kernel values, and padded to whole vectors: to `slot_of`'s length."""

    lines: Cells
    cache: Cells  # kernel rows, replaced first in, first out
    slot_of: Cells  # each row's place in the cache, or -1
    owners: Cells  # each slot's row, or -1; then the next slot to replace


def _first_greatest(values: Value, places: Value) -> tuple[Value, Value]:
    """The greatest lane and its place; the first of equals, so lane counts do not matter."""
    greatest = simd.max_lane(values)
    place = simd.min_lane(simd.select(values == greatest, places, 2**31 - 1))
    return greatest, simd.convert(place, types.int64)


def _numbers(space: Workspace[Memory]) -> Value:
    return simd.lane_numbers(types.int32, simd.lanes(space.lines))


def _set_gates(
    function: Function | None, dual: Dual[Memory], space: Workspace[Memory], row: Value
) -> None:
    can_rise, can_fall = dual.beta[row] < dual.upper[row], dual.beta[row] > dual.lower[row]
    if function is None:
        is_cached = space.slot_of[row] >= 0
        can_rise, can_fall = can_rise & is_cached, can_fall & is_cached
    space.lines[_RISE_GATE, row] = simd.select(can_rise, 0.0, -math.inf)
    space.lines[_FALL_GATE, row] = simd.select(can_fall, 0.0, math.inf)


def _load(function: Function | None, dual: Dual[Memory], space: Workspace[Memory]) -> None:
    for row in loop(0, dual.beta.size):
        space.lines[row] = dual.residual[row]
        _set_gates(function, dual, space, row)
    for row in loop(dual.beta.size, space.slot_of.size):
        space.lines[row] = 0.0
        space.lines[_RISE_GATE, row] = -math.inf
        space.lines[_FALL_GATE, row] = math.inf


def _scan(space: Workspace[Memory], step: Value | None = None, *slots: Value) -> tuple[Value, ...]:
    """Apply a step of the rows in two slots; return the top row, the violation and max |r|."""
    lines, length = space.lines, space.slot_of.size
    high, low = Variable(simd.splat(lines, -math.inf)), Variable(simd.splat(lines, math.inf))
    largest, top = Variable(simd.splat(lines, 0)), Variable(_numbers(space) * 0)
    for at in loop(0, length, simd.lanes(lines)):
        residual = simd.load(lines, at)
        if step is not None:
            rising, falling = (simd.load(space.cache, (slot, at)) for slot in slots)
            residual = simd.fma(falling - rising, step, residual)
            simd.store(lines, at, residual)
        rise = residual + simd.load(lines, (_RISE_GATE, at))
        top.value = simd.select(rise > high.value, at, top.value)
        high.value = simd.maximum(rise, high.value)
        low.value = simd.minimum(residual + simd.load(lines, (_FALL_GATE, at)), low.value)
        largest.value = simd.maximum(simd.absolute(residual), largest.value)
    greatest, row = _first_greatest(high.value, top.value + _numbers(space))
    extremes = greatest, simd.min_lane(low.value), simd.max_lane(largest.value)
    highest, lowest, size = (simd.convert(extreme, types.float64) for extreme in extremes)
    return row, highest - lowest, size


def _best_partner(space: Workspace[Memory], row: Value, slot: Value) -> Value:
    lines, length = space.lines, space.slot_of.size
    high, own = lines[row], lines[DIAGONAL, row]
    best, partner = Variable(simd.splat(lines, -1)), Variable(_numbers(space) * 0)
    for at in loop(0, length, simd.lanes(lines)):
        slope = high - (simd.load(lines, at) + simd.load(lines, (_FALL_GATE, at)))
        diagonals = simd.load(lines, (DIAGONAL, at)) + own
        curvature = simd.fma(simd.load(space.cache, (slot, at)), -2.0, diagonals)
        gain = slope * simd.absolute(slope) / simd.maximum(curvature, _LEAST_CURVATURE)
        partner.value = simd.select(gain > best.value, at, partner.value)
        best.value = simd.maximum(gain, best.value)
    return _first_greatest(best.value, partner.value + _numbers(space))[1]


@traced
def _claim_slot(space: Workspace[Memory], row: Value, spared: Index) -> Value:
    n_slots = space.cache.shape[0]
    slot = space.owners[n_slots]
    slot = simd.select(slot == spared, (slot + 1) % n_slots, slot)
    with when(space.owners[slot] >= 0):
        space.slot_of[space.owners[slot]] = -1
    space.owners[slot], space.slot_of[row], space.owners[n_slots] = row, slot, (slot + 1) % n_slots
    return slot


def cached_row(
    function: Function | None, panels: Memory, space: Workspace[Memory], row: Value, spared: Index
) -> Value:
    if function is not None:
        with when(space.slot_of[row] < 0):
            at = _claim_slot(space, row, spared) * space.cache.shape[1]
            width = panel_width(panels)
            start = (row - row % width) * panels.shape[1] + row % width
            kernel_row(function, panels, start, width, panels, space.cache, at)
    return space.slot_of[row]


def _move_pair(
    dual: Dual[Memory], space: Workspace[Memory], rising: Value, falling: Value, slot: Value
) -> list[Value]:
    """Minimise along the pair. Return the step, and how much error it may add to a residual."""

    def read(line: int, row: Value) -> Value:
        return simd.convert(space.lines[line, row], types.float64)

    between = space.cache[slot, falling]
    curvature = read(DIAGONAL, rising) + read(DIAGONAL, falling) - 2.0 * between
    slope = read(_RESIDUAL, rising) - read(_RESIDUAL, falling)
    ceiling, floor = dual.upper[rising], dual.lower[falling]
    room_up, room_down = ceiling - dual.beta[rising], dual.beta[falling] - floor
    step = slope / simd.maximum(curvature, _LEAST_CURVATURE)
    step = simd.maximum(simd.minimum(step, simd.minimum(room_up, room_down)), 0.0)
    dual.beta[rising] = simd.select(step < room_up, dual.beta[rising] + step, ceiling)
    dual.beta[falling] = simd.select(step < room_down, dual.beta[falling] - step, floor)
    return [step, step * (read(ROUNDING, rising) + read(ROUNDING, falling))]


def descend(
    function: Function | None,
    panels: Memory,
    dual: Dual[Memory],
    space: Workspace[Memory],
    target: Operand,
    most_steps: Index,
) -> list[Value]:
    """Step until the violation is at most `target`. Without a function, only cached rows move.

    Returns the steps taken, the violation, and a bound on float32's error in any residual.
    """
    _load(function, dual, space)
    rising, violation, largest = map(Variable, _scan(space))
    steps, error = Variable(0), Variable(ROUNDOFF * largest.value)
    with repeat_while(
        lambda: (
            (steps.value < most_steps) & (target < violation.value) & (violation.value < math.inf)
        )
    ):
        first = cached_row(function, panels, space, rising.value, -1)
        falling = _best_partner(space, rising.value, first)
        second = cached_row(function, panels, space, falling, first)
        step, rounding = _move_pair(dual, space, rising.value, falling, first)
        _set_gates(function, dual, space, rising.value)
        _set_gates(function, dual, space, falling)
        rising.value, violation.value, largest.value = _scan(space, step, first, second)
        error.value += rounding + ROUNDOFF * largest.value
        steps.value += 1
    for row in loop(0, dual.beta.size, unroll=True):
        dual.residual[row] = space.lines[row]
    return [steps.value, violation.value, error.value]


take_steps = traced_kernel(descend)


@kernel
def carry_over(dual: Dual, signs: Array, costs: Array, growth: float) -> float:
    """Move a solution to bounds that are `growth` times as wide; return the factor it took.

    It grows with them if most of its coefficients are at their bounds. Residuals follow freely.
    """
    n_bounded = n_support = 0
    for row in range(len(costs)):
        n_support += dual.beta[row] != 0
        n_bounded += abs(dual.beta[row]) == dual.upper[row] - dual.lower[row]
    factor = growth if 2 * n_bounded > n_support and 1 < growth <= 16 else 1.0
    for row in range(len(costs)):
        sign, size = signs[row], abs(dual.beta[row]) * factor
        dual.beta[row] = sign * (costs[row] if size >= costs[row] * (1 - 1e-14) else size)
        dual.residual[row] += (factor - 1) * (dual.residual[row] - sign)
    return factor


def measure(dual: Dual[Memory], errors: Memory) -> list[Value]:
    """The highest residual that can rise and the lowest that can fall, widened by any `errors`.

    Then the intercept, which is NaN if any residual is not finite, and the number of free rows.
    """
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
    highest, lowest = simd.max_lane(high.value), simd.min_lane(low.value)
    free_total, free_count = simd.sum_lanes(total.value), simd.sum_lanes(n_free.value)
    # With no free row, all between the extremes is optimal; one is infinite if a class is absent.
    ends = [(end, simd.absolute(end) < math.inf) for end in (highest, lowest)]
    middle = sum(simd.select(is_finite, end, 0.0) for end, is_finite in ends)
    middle *= simd.select(ends[0][1] & ends[1][1], 0.5, 1.0)
    intercept = simd.select(free_count > 0.0, free_total / free_count, middle + free_total)
    return [highest, lowest, intercept, free_count]


extremes = traced_kernel(measure)


def snap_to_bounds(dual: Dual[Memory], out: Memory) -> Value:
    """Copy the coefficients, with those that rounding keeps from a bound on it; count those."""
    count, largest, n_moved = out.size, Variable(simd.splat(out, 0)), Variable(0)
    for at in loop(0, count, LANES):
        sizes = simd.absolute(simd.load_first(dual.beta, at, count - at))
        largest.value = simd.maximum(sizes, largest.value)
    reach = _SNAP_DISTANCE * simd.max_lane(largest.value)
    for at in loop(0, count, LANES):
        beta, lower, upper = (simd.load_first(part, at, count - at) for part in dual[:3])
        nearest = simd.select(upper - beta < beta - lower, upper, lower)
        snapped = simd.select(simd.absolute(beta - nearest) < reach, nearest, beta)
        simd.store_first(out, at, snapped, count - at)
        n_moved.value += simd.count_lanes(snapped != beta)
    return n_moved.value


snap = traced_kernel(snap_to_bounds)


@traced_kernel
def draw_block(
    dual: Dual[Memory], low: Value, middle: Value, high: Value, share: Value, block: Memory
) -> Value:
    """List about `share` free rows, and as many violators of each kind; return how many in all.

    `low` is the lowest residual that can fall, `high` the highest that can rise, and `middle` the
    intercept. A violator's probability grows with its distance from that; the two worst are sure.
    The worst alone would be near neighbours, which a few steps cure together.
    """
    count = dual.beta.size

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
    # Every lane draws a row each time its probabilities add up to one.
    credit = Variable(simd.lane_numbers(dual.beta) * (1 / lanes))
    size, found = Variable(0), [Variable(False), Variable(False)]
    for at in loop(0, count, lanes):
        extreme, parts = claims(at)
        probability = sum(part * rate for part, rate in zip(parts, rates, strict=True))
        credit.value += simd.minimum(probability, 1.0)
        bits = Variable(simd.mask_bits(credit.value >= 1.0))
        credit.value -= simd.select(credit.value >= 1.0, 1.0, 0.0)
        for mask, is_found in zip(extreme, found, strict=True):
            worst = simd.mask_bits(mask)
            bits.value |= simd.select(is_found.value, 0, worst & -worst)
            is_found.value |= worst != 0
        for lane in each_bit(bits.value):
            with when(size.value < block.size):
                block[size.value] = at + lane
                size.value += 1
    return size.value


@kernel
def admit_violators(
    dual: Dual, space: Workspace, floor: float, ceiling: float, keys: Array, wanted: Array
) -> int:
    """Give slots to uncached rows that can rise from above `floor` or fall from below `ceiling`.

    The worst of each kind get half of `wanted`, whose first entries then name them all.
    """
    half, count = len(wanted) // 2, 0
    for side in range(2):
        sign, bar, start = 1.0 - 2 * side, -ceiling if side else floor, count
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
