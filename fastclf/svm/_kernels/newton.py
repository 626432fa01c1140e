"""The steps of Newton's method for a linear model with a smoothed hinge loss.

A row's gap is 1 - sign * value. Its dual coefficient is sign * cap * share, where the share
rises from 0 to 1 as the gap crosses an interval of some width around zero. Rows inside that
interval are free, and only they give the loss any curvature.
"""

import math
from typing import Any, NamedTuple

from fastclf._compute import Array, simd, tile
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Memory, Value

_LEAST_PIVOT = 1e-15  # as a share of the diagonal; anything less is rounding
_LONGEST_STEP = 1e6
TILE_WIDTH = tile.TILE_VECTORS * simd.lanes(float)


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
def _assign(hinges: Hinges, width: Any, free_width: Any, lists: Memory, changes: Memory) -> Any:
    n_rows, mass = changes.size, Variable(simd.splat(changes, 0))
    n_free, n_changed = Variable(0), Variable(0)
    for first in loop(0, n_rows, simd.lanes(changes)):
        left = n_rows - first
        signs, caps, gaps, old = (simd.load_first(part, first, left) for part in hinges)
        is_free = (simd.absolute(gaps) < free_width * 0.5) & simd.first_lanes(gaps, left)
        shares = simd.select(is_free, simd.fma(gaps, 1.0 / width, 0.5), _share(gaps, width))
        new = signs * caps * shares
        simd.store_first(hinges.beta, first, new, left)
        for place, lane in _append_lanes(is_free, n_free):
            lists[place] = first + lane
        for place, lane in _append_lanes(new != old, n_changed):
            lists[n_rows + place], changes[place] = first + lane, simd.lane(new - old, lane)
        mass.value += simd.select(is_free, caps, 0.0)
    return [n_free.value, n_changed.value, simd.sum_lanes(mass.value)]


@kernel
def assign(
    hinges: Hinges, width: float, free_width: float, lists: Array, changes: Array
) -> tuple[int, int, float]:
    """Set the coefficients from the gaps.

    lists[0] names the rows within `free_width`, which count as free even where their share leaves
    [0, 1]; lists[1] the rows whose coefficients changed by `changes`. Returns the length of both,
    and the sum of the free rows' caps.
    """
    return _assign(hinges, width, free_width, lists, changes)


@traced
def _add_rows(features: Memory, rows: Memory, factors: Memory, out: Memory) -> None:
    for index in loop(0, rows.size):
        _add_multiple(out, 0, factors[index], features, rows[index] * out.size, out.size)


@kernel
def add_rows(features: Array, rows: Array, factors: Array, out: Array) -> None:
    """out += factors @ features[rows]."""
    _add_rows(features, rows, factors, out)


def _add_gramian(
    out: Memory, size: Value, top: Value, rows: Memory, stride: Any, count: Any, sign: float
) -> None:
    """Add sign * R'R to TILE_ROWS rows of an upper triangle; R is the first `count` of `rows`."""
    starts = [simd.minimum(top + row, size - 1) for row in range(tile.TILE_ROWS)]
    for column in loop(top & -simd.lanes(out), size, TILE_WIDTH):
        lines = tile.multiply(rows, starts, stride, rows, column, stride, count)
        for row, line in enumerate(lines):
            for v, sums in enumerate(line):
                first = column + v * sums.lanes
                at, left = (
                    (top + row) * size + first,
                    simd.select(top + row < size, size - first, 0),
                )
                total = simd.fma(sums, sign, simd.load_first(out, at, left))
                simd.store_first(out, at, total, left)


@traced
def _add_outer(features: Memory, rows: Memory, caps: Memory, scratch: Memory, out: Memory) -> None:
    size, (batch, stride) = features.shape[1], scratch.shape
    for first in loop(0, rows.size, batch):
        count = simd.minimum(rows.size - first, batch)
        for index in loop(0, count):
            start, root = rows[first + index] * size, simd.sqrt(caps[first + index])
            for k in loop(0, size + TILE_WIDTH - 1, simd.lanes(out)):
                cells = simd.load_first(features, start + k, size - k)
                simd.store(scratch, index * stride + k, cells * root)
        for top in loop(0, size, tile.TILE_ROWS):
            _add_gramian(out, size, top, scratch, stride, count, 1.0)


@kernel
def add_outer(features: Array, rows: Array, caps: Array, scratch: Array, out: Array) -> None:
    """Add F' diag(caps) F to the upper triangle of `out`, for F = features[rows].

    The rows of `scratch` are `scratch_width` long.
    """
    _add_outer(features, rows, caps, scratch, out)


def scratch_width(size: int) -> int:
    return (
        (size // 16 + 1) * 16 + TILE_WIDTH + 8
    )  # not a power of two, which would share cache sets


@traced
def _transform(values: Memory, upper: Memory, out: Memory) -> None:
    (rank, stride), (n_rows, size) = upper.shape, out.shape
    for column in loop(0, rank, TILE_WIDTH):
        depth = simd.minimum(column + TILE_WIDTH, rank)
        for top in loop(0, n_rows, tile.TILE_ROWS):
            places = [simd.minimum(top + row, n_rows - 1) for row in range(tile.TILE_ROWS)]
            starts = [place * values.shape[1] for place in places]
            lines = tile.multiply(values, starts, 1, upper, column, stride, depth)
            for place, line in zip(places, lines, strict=True):
                for v, sums in enumerate(line):
                    first = column + v * sums.lanes
                    simd.store_first(out, place * size + first, sums, rank - first)


@kernel
def transform(values: Array, upper: Array, out: Array) -> None:
    """out[:, :rank] = values[:, :rank] @ upper, a triangle with columns up to a whole tile."""
    _transform(values, upper, out)


@traced
def _find_direction(
    system: Memory, width: Any, weights: Memory, pull: Memory, step: Memory
) -> list[Value]:
    size = step.size
    for i in loop(0, size):
        penalty = simd.select(i < size - 1, 1.0, 0.0)
        system[i * size + i] += penalty * width
        system[size * size + i] = system[i * size + i] * _LEAST_PIVOT
        step[i] = pull[i] - penalty * weights[i]
    for top in loop(0, size, tile.TILE_ROWS):
        _add_gramian(system, size, top, system, size, top, -1.0)
        bottom = simd.minimum(top + tile.TILE_ROWS, size)
        for i in loop(top, bottom):
            own, rest = i * size + i, size - i - 1
            inverse = 1.0 / simd.sqrt(simd.maximum(system[own], system[size * size + i]))
            for k in loop(0, rest, simd.lanes(system)):
                cells = simd.load_first(system, own + 1 + k, rest - k)
                simd.store_first(system, own + 1 + k, cells * inverse, rest - k)
            system[own] = inverse
            for j in loop(i + 1, bottom):
                at = i * size + j
                _add_multiple(system, j * size + j, -system[at], system, at, size - j)
            step[i] *= inverse
            _add_multiple(step, i + 1, -step[i], system, own + 1, rest)
    decrement = _dot(step, 0, step, 0, size) * width
    for rest in loop(0, size):
        i = size - 1 - rest
        own = i * size + i
        step[i] = (step[i] * width - _dot(system, own + 1, step, i + 1, rest)) * system[own]
    return [decrement, _dot(step, 0, step, 0, size - 1)]


@kernel
def find_direction(
    system: Array, width: float, weights: Array, pull: Array, step: Array
) -> tuple[float, float]:
    """Solve (P + S / width) step = pull - P weights by Cholesky.

    `system` is S flattened, then room for a row and TILE_WIDTH more; only the upper triangle is
    read, and it is overwritten. P is the identity, but for a zero at the bias, which comes last.
    Returns the right side times the step, and step' P step.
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
