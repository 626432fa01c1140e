"""The steps of Newton's method for a linear model with a smoothed hinge loss.

A row's gap is 1 - sign * value. Its dual coefficient is sign * cost * share, where the share
rises from 0 to 1 as the gap crosses an interval of some width around zero. Rows inside that
interval are free, and only they give the loss any curvature.
"""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple

from fastclf._compute import Array, linalg, simd, tile
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.linalg import TILE_WIDTH
from fastclf._compute.loops import each_bit
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Cells, Memory, Value

_DAMPING = 1e-15  # as a share of the diagonal; anything less is rounding
_LONGEST_STEP = 1e6


class Hinges(NamedTuple, Generic[Cells]):
    signs: Cells
    costs: Cells
    gaps: Cells
    beta: Cells


class RowLists(NamedTuple, Generic[Cells]):
    """What a pass over the rows reports, each at the front of an array as long as they."""

    chosen: Cells
    changed: Cells  # the rows whose coefficients changed
    changes: Cells  # and by how much


def _share(gap: Value, width: Value) -> Value:
    return simd.minimum(simd.maximum(simd.fma(gap, 1.0 / width, 0.5), 0.0), 1.0)


def _append(mask: Value, first: Value, rows: Memory, count: Variable) -> None:
    for lane in each_bit(simd.mask_bits(mask)):
        rows[count.value] = first + lane
        count.value += 1


def _reassign(
    hinges: Hinges[Memory],
    rule: Callable[[Value, Value, Value], tuple[Value, Value]],
    lists: RowLists[Memory],
) -> list[Value]:
    """`rule(first row, costs, gaps)` gives shares and a mask. Returns both lists' lengths."""
    n_rows, n_chosen, n_changed = hinges.gaps.size, Variable(0), Variable(0)
    for first in loop(0, n_rows, simd.LANES):
        left = n_rows - first
        signs, costs, gaps, old = (simd.load_first(part, first, left) for part in hinges)
        shares, is_chosen = rule(first, costs, gaps)
        new = signs * costs * shares
        simd.store_first(hinges.beta, first, new, left)
        _append(is_chosen & simd.first_lanes(gaps, left), first, lists.chosen, n_chosen)
        for lane in each_bit(simd.mask_bits(new != old)):
            lists.changed[n_changed.value] = first + lane
            lists.changes[n_changed.value] = simd.lane(new - old, lane)
            n_changed.value += 1
    return [n_chosen.value, n_changed.value]


@traced_kernel
def assign(
    hinges: Hinges[Memory], width: Value, free_width: Value, lists: RowLists[Memory]
) -> list[Value]:
    """Set the coefficients from the gaps; return the lists' lengths, and the free rows' cost.

    The rows within `free_width` are chosen, and count as free even where their share leaves [0, 1].
    """
    mass = Variable(simd.splat(hinges.costs, 0))

    def rule(first: Value, costs: Value, gaps: Value) -> tuple[Value, Value]:
        is_free = simd.absolute(gaps) < free_width * 0.5
        mass.value += simd.select(is_free, costs, 0.0)
        return simd.select(is_free, simd.fma(gaps, 1.0 / width, 0.5), _share(gaps, width)), is_free

    return [*_reassign(hinges, rule, lists), simd.sum_lanes(mass.value)]


@traced_kernel
def split(
    hinges: Hinges[Memory], spreads: Memory, reach: Value, lists: RowLists[Memory]
) -> list[Value]:
    """Hold each row at 0 or its cost; choose those within reach * spread of the margin, at 0.

    Returns the lists' lengths. No `spreads` means ones.
    """

    def rule(first: Value, costs: Value, gaps: Value) -> tuple[Value, Value]:
        spread = simd.maximum(simd.load_first(spreads, first, spreads.size - first), 1.0)
        is_near = (simd.absolute(gaps) <= spread * reach) & (costs > 0.0)
        return simd.select(~is_near & (gaps > 0.0), 1.0, 0.0), is_near

    return _reassign(hinges, rule, lists)


@traced_kernel
def add_outer(features: Memory, rows: Memory, costs: Memory, scratch: Memory, out: Memory) -> None:
    """Add F' diag(costs) F to the upper triangle of `out`, for F = features[rows].

    The rows of `scratch` are `scratch_width` long.
    """
    size, (batch, stride) = features.shape[1], scratch.shape
    for first in loop(0, rows.size, batch):
        count = simd.minimum(rows.size - first, batch)
        for index in loop(0, count):
            start, root = rows[first + index] * size, simd.sqrt(costs[first + index])
            for k in loop(0, size + TILE_WIDTH - 1, simd.lanes(out)):
                cells = simd.load_first(features, start + k, size - k)
                simd.store(scratch, index * stride + k, cells * root)
        for top in loop(0, size, tile.TILE_ROWS):
            linalg.add_gramian(out, size, top, scratch, stride, count, 1.0)


def scratch_width(size: int) -> int:
    return (size // 16 + 1) * 16 + TILE_WIDTH + 8  # a power of two would share cache sets


@traced_kernel
def transform(values: Memory, upper: Memory, out: Memory) -> None:
    """out[:, :rank] = values[:, :rank] @ upper, a triangle with columns up to a whole tile."""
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


@traced_kernel
def find_direction(
    system: Memory, width: Value, weights: Memory, implied: Memory, step: Memory
) -> list[Value]:
    """Solve (P + S / width) step = implied - P weights by Cholesky.

    `system` is S flattened, with `linalg.cholesky_room`; only the upper triangle is
    read, and it is overwritten. P is the identity, but for a zero at the bias, which comes last.
    Returns the right side times the step, and step' P step.
    """
    size = step.size
    for i in loop(0, size):
        penalty = simd.select(i < size - 1, 1.0, 0.0)
        system[i * size + i] += penalty * width
        step[i] = implied[i] - penalty * weights[i]
    linalg.cholesky(system, size, _DAMPING)
    decrement = linalg.cholesky_solve(system, size, step) * width
    for i in loop(0, size):
        step[i] *= width
    return [decrement, linalg.dot(step, 0, step, 0, size - 1)]


@traced
def _slope_at(hinges: Hinges[Memory], shifts: Memory, width: Value, length: Value) -> list[Value]:
    """How far the loss's slope at `length` exceeds the one that `beta` implies; its curvature."""
    slope, curvature = (Variable(simd.splat(shifts, 0)) for _ in range(2))
    for first in loop(0, shifts.size, simd.lanes(shifts)):
        signs, costs, gaps, beta, shift = (
            simd.load_first(part, first, shifts.size - first) for part in (*hinges, shifts)
        )
        gaps = simd.fma(signs * shift, -length, gaps)
        slope.value = simd.fma(beta - signs * costs * _share(gaps, width), shift, slope.value)
        curvature.value += simd.select(
            simd.absolute(gaps) < width * 0.5, costs * shift * shift, 0.0
        )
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


@traced_kernel
def advance(hinges: Hinges[Memory], shifts: Memory, length: Value, width: Value) -> list[Value]:
    """Move the gaps. Returns how many crossed an end of the interval, and their sum of squares."""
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
        crossed.value += simd.count_lanes(moved)
        squares.value = simd.fma(new, new, squares.value)
    return [crossed.value, simd.sum_lanes(squares.value)]


@traced_kernel
def list_strays(hinges: Hinges[Memory], shifts: Memory, width: Value, strays: Memory) -> Value:
    """List the rows whose coefficients are wrong after the shifts, and count them."""
    count = Variable(0)
    for first in loop(0, shifts.size, simd.LANES):
        signs, costs, gaps, beta, shift = (
            simd.load_first(part, first, shifts.size - first) for part in (*hinges, shifts)
        )
        _append(signs * costs * _share(gaps - signs * shift, width) != beta, first, strays, count)
    return count.value
