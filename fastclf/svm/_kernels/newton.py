"""The steps of Newton's method for a linear model with a smoothed hinge loss.

A row's gap is 1 - sign * value. Its dual coefficient is sign * cap * share, where the share
rises from 0 to 1 as the gap crosses an interval of some width around zero. Rows inside that
interval are free, and only they give the loss any curvature.
"""

import math
from typing import Any, NamedTuple

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Memory, Value

_LEAST_PIVOT = 1e-15  # as a share of the diagonal; anything less is rounding
_LONGEST_STEP = 1e6


class Hinges(NamedTuple):
    signs: Any
    caps: Any
    gaps: Any
    beta: Any


def _share(gap: Value, width: Value) -> Value:
    return simd.minimum(simd.maximum(simd.fma(gap, 1.0 / width, 0.5), 0.0), 1.0)


def _add_multiple(out: Memory, at: Any, factor: Any, rows: Memory, start: Any, count: Any) -> None:
    for k in loop(0, count, simd.lanes(out)):
        cells = simd.load_first(rows, start + k, count - k)
        total = simd.fma(cells, factor, simd.load_first(out, at + k, count - k))
        simd.store_first(out, at + k, total, count - k)


def _dot(first: Memory, at: Any, second: Memory, start: Any, count: Any) -> Value:
    lanes, total = simd.lanes(first), Variable(simd.splat(first, 0))
    whole = count & -lanes
    for k in loop(0, whole, lanes):
        total.value = simd.fma(simd.load(first, at + k), simd.load(second, start + k), total.value)
    rests = (
        simd.load_first(*part, count - whole)
        for part in ((first, at + whole), (second, start + whole))
    )
    return simd.sum_lanes(simd.fma(*rests, total.value))


@traced
def _assign(
    features: Memory, hinges: Hinges, width: Any, free_width: Any, pull: Memory, free: Memory
) -> list[Value]:
    n_rows, rank = features.shape
    n_free, mass = Variable(0), Variable(simd.splat(pull, 0))
    for first in loop(0, n_rows, simd.lanes(pull)):
        left = n_rows - first
        signs, caps, gaps, old = (simd.load_first(part, first, left) for part in hinges)
        is_free = (simd.absolute(gaps) < free_width * 0.5) & simd.first_lanes(gaps, left)
        shares = simd.select(is_free, simd.fma(gaps, 1.0 / width, 0.5), _share(gaps, width))
        new = signs * caps * shares
        simd.store_first(hinges.beta, first, new, left)
        for _, lane in _append_lanes(new != old, Variable(0)):
            _add_multiple(
                pull, 0, simd.lane(new - old, lane), features, (first + lane) * rank, rank
            )
        for place, lane in _append_lanes(is_free, n_free):
            free[place] = first + lane
        mass.value += simd.select(is_free, caps, 0.0)
    return [n_free.value, simd.sum_lanes(mass.value)]


@kernel
def assign(
    features: Array, hinges: Hinges, width: float, free_width: float, pull: Array, free: Array
) -> tuple[int, float]:
    """Set the coefficients from the gaps, and add their change times the features to `pull`.

    Rows within `free_width` count as free even where their share leaves [0, 1]. Lists them in
    `free`, and returns their number and the sum of their caps.
    """
    return _assign(features, hinges, width, free_width, pull, free)


@traced
def _gather_scaled(features: Memory, caps: Memory, free: Memory, out: Memory) -> None:
    rank = features.shape[1]
    for index in loop(0, free.size):
        row = free[index]
        root = simd.sqrt(caps[row])
        for k in loop(0, rank, simd.lanes(out)):
            cells = simd.load_first(features, row * rank + k, rank - k)
            simd.store_first(out, index * rank + k, cells * root, rank - k)


@kernel
def gather_scaled(features: Array, caps: Array, free: Array, out: Array) -> None:
    """out = features[free] * sqrt(caps[free])."""
    _gather_scaled(features, caps, free, out)


@traced
def _find_direction(
    system: Memory, width: Any, weights: Memory, pull: Memory, step: Memory
) -> list[Value]:
    size = step.size
    for i in loop(0, size):
        own, penalty = i * size, simd.select(i < size - 1, 1.0, 0.0)
        for j in loop(0, i):
            rest = system[own + j] / width - _dot(system, own, system, j * size, j)
            system[own + j] = rest * system[j * size + j]
        diagonal = system[own + i] / width + penalty
        pivot = diagonal - _dot(system, own, system, own, i)
        inverse = 1.0 / simd.sqrt(simd.maximum(pivot, diagonal * _LEAST_PIVOT))
        system[own + i] = inverse
        step[i] = (pull[i] - penalty * weights[i] - _dot(system, own, step, 0, i)) * inverse
    decrement = _dot(step, 0, step, 0, size)
    for back in loop(0, size):
        i = size - 1 - back
        step[i] *= system[i * size + i]
        _add_multiple(step, 0, -step[i], system, i * size, i)
    return [decrement, _dot(step, 0, step, 0, size - 1)]


@kernel
def find_direction(
    system: Array, width: float, weights: Array, pull: Array, step: Array
) -> tuple[float, float]:
    """Solve (P + system / width) step = pull - P weights by Cholesky, overwriting `system`.

    P is the identity, but for a zero at the bias, which comes last. Returns the right side times
    the step, and step' P step.
    """
    return _find_direction(system, width, weights, pull, step)


@traced
def _slope_at(hinges: Hinges, shifts: Memory, width: Any, length: Any) -> list[Value]:
    """How far the loss's slope at `length` exceeds the one that `beta` implies; its curvature."""
    slope, curvature = (Variable(simd.splat(shifts, 0)) for _ in range(2))
    for first in loop(0, shifts.size, simd.lanes(shifts)):
        signs, caps, gaps, beta, shift = (
            simd.load_first(part, first, shifts.size - first) for part in (*hinges, shifts)
        )
        gaps = simd.fma(signs * shift, -length, gaps)
        slope.value = simd.fma(beta - signs * caps * _share(gaps, width), shift, slope.value)
        curvature.value += simd.select(simd.absolute(gaps) < width * 0.5, caps * shift * shift, 0.0)
    return [simd.sum_lanes(slope.value), simd.sum_lanes(curvature.value) / width]


@kernel
def search_line(
    hinges: Hinges, shifts: Array, width: float, decrement: float, square: float
) -> float:
    """The best multiple of a step that adds `shifts` to the values; see `find_direction`."""
    low, high, length = 0.0, _LONGEST_STEP, 1.0
    for _ in range(60):
        slope, curvature = _slope_at(hinges, shifts, width, length)
        slope += length * square - decrement
        if math.fabs(slope) <= 1e-3 * decrement:
            return length
        if slope < 0:
            low = length
        else:
            high = length
        length -= slope / (curvature + square)
        if not low < length < high:
            length = min((low + high) / 2, 4 * low + 1)
        if high - low <= 1e-6 * low:
            break
    return low


@traced
def _advance(hinges: Hinges, shifts: Memory, length: Any, width: Any) -> list[Value]:
    crossed, squares = Variable(0), Variable(simd.splat(shifts, 0))
    for first in loop(0, shifts.size, simd.lanes(shifts)):
        left = shifts.size - first
        signs, old, shift = (
            simd.load_first(part, first, left) for part in (hinges.signs, hinges.gaps, shifts)
        )
        new = simd.fma(signs * shift, -length, old)
        simd.store_first(hinges.gaps, first, new, left)
        edge = width * 0.5
        moved = ((old < edge) ^ (new < edge)) | ((old > -edge) ^ (new > -edge))
        crossed.value += simd.count_bits(simd.mask_bits(moved))
        squares.value = simd.fma(new, new, squares.value)
    return [crossed.value, simd.sum_lanes(squares.value)]


@kernel
def advance(hinges: Hinges, shifts: Array, length: float, width: float) -> tuple[int, float]:
    """Move the gaps. Returns how many crossed an end of the interval, and their sum of squares."""
    return _advance(hinges, shifts, length, width)


def _append_lanes(mask: Value, count: Variable) -> Any:
    """Yield (place, lane) in a run-time loop over the set lanes, counting them."""
    bits = Variable(simd.mask_bits(mask))
    for _ in loop(0, simd.count_bits(bits.value)):
        yield count.value, simd.lowest_bit(bits.value)
        count.value += 1
        bits.value &= bits.value - 1


@traced
def _split(
    hinges: Hinges, spreads: Memory, reach: Any, span: Any, lists: Memory, changes: Memory
) -> list[Value]:
    (start, stop), n_near, n_changed = span, Variable(0), Variable(0)
    for first in loop(start, stop, simd.lanes(changes)):
        left = stop - first
        signs, caps, gaps, old = (simd.load_first(part, first, left) for part in hinges)
        spread = simd.maximum(
            simd.load_first(spreads, first, simd.minimum(spreads.size - first, left)), 1.0
        )
        is_near = (simd.absolute(gaps) <= spread * reach) & (caps > 0.0)
        new = simd.select(~is_near & (gaps > 0.0), signs * caps, 0.0)
        simd.store_first(hinges.beta, first, new, left)
        for place, lane in _append_lanes(is_near, n_near):
            lists[start + place] = first + lane
        for place, lane in _append_lanes(new != old, n_changed):
            lists[lists.shape[1] + start + place] = first + lane
            changes[start + place] = simd.lane(new - old, lane)
    return [n_near.value, n_changed.value]


@kernel
def split(
    hinges: Hinges,
    spreads: Array,
    reach: float,
    span: tuple[int, int],
    lists: Array,
    changes: Array,
) -> tuple[int, int]:
    """Hold each row of the span at 0 or its cap; those within reach * spread of the margin at 0.

    From the span's start on, lists[0] names the latter, and lists[1] the rows whose coefficients
    changed by `changes`. Returns the length of both. No `spreads` means ones.
    """
    return _split(hinges, spreads, reach, span, lists, changes)


@traced
def _list_strays(hinges: Hinges, shifts: Memory, width: Any, span: Any, strays: Memory) -> Value:
    (start, stop), count = span, Variable(0)
    for first in loop(start, stop, simd.lanes(shifts)):
        signs, caps, gaps, beta, shift = (
            simd.load_first(part, first, stop - first) for part in (*hinges, shifts)
        )
        due = signs * caps * _share(gaps - signs * shift, width)
        for place, lane in _append_lanes(due != beta, count):
            strays[start + place] = first + lane
    return count.value


@kernel
def list_strays(
    hinges: Hinges, shifts: Array, width: float, span: tuple[int, int], strays: Array
) -> int:
    """From the span's start on, list the rows whose coefficients are wrong after the shifts."""
    return _list_strays(hinges, shifts, width, span, strays)
