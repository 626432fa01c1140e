"""The two layouts of rows that kernel functions work on.

A panel holds `panel_width` rows column by column, so that each lane is a row. Sources hold
rows one after another, to be broadcast. Both end with a column of squared norms.
"""

from typing import Any, NamedTuple

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value, emitter

PANEL_VECTORS = 4  # independent sums, enough to hide the latency of a multiply-add


class Points(NamedTuple):
    """The rows of X, read as (X - centre) * scale."""

    X: Any
    centre: Any
    scale: Any


def panel_width(like: Any) -> int:
    return PANEL_VECTORS * simd.lanes(like)


def load_line(array: Memory, at: Any) -> list[Value]:
    """One value for each row of a panel."""
    return [simd.load(array, at + v * simd.lanes(array)) for v in range(PANEL_VECTORS)]


def store_line(array: Memory, at: Any, line: list[Value]) -> None:
    for v, vector in enumerate(line):
        simd.store(array, at + v * vector.lanes, vector)


def store_line_first(array: Memory, at: Any, line: list[Value], count: Any) -> None:
    for v, vector in enumerate(line):
        simd.store_first(array, at + v * vector.lanes, vector, count - v * vector.lanes)


def _row_at(rows: Memory, position: Value) -> Value:
    row = Variable(position)
    with when(rows.size > 0):
        row.value = rows[position]
    return row.value


def pack_panel(points: Points, rows: Memory, first: Any, stop: Any, out: Memory, at: Any) -> None:
    """Pack from `rows[first]` on, repeating the last before `stop`. No `rows` means all of X."""
    width, depth, group = panel_width(out), points.X.shape[1], simd.lanes(types.float64)
    for lane in loop(0, width, group):
        positions = [simd.minimum(first + lane + k, stop - 1) for k in range(group)]
        starts = [_row_at(rows, position) * depth for position in positions]
        norms = Variable(simd.splat(types.float64, 0))
        for column in loop(0, depth):
            cells = simd.splat(points.X, 0, group)
            for k, start in enumerate(starts):
                cell, place = points.X[start + column].code, simd.convert(k, types.int32).code
                cells = Value(cells.kind, emitter.builder.insert_element(cells.code, cell, place))
            cells = (simd.convert(cells, types.float64) - points.centre[column]) * points.scale
            simd.store(out, at + column * width + lane, cells)
            norms.value = simd.fma(cells, cells, norms.value)
        simd.store(out, at + depth * width + lane, norms.value)


@traced
def _pack_panels(points: Points, rows: Memory, panels: Any) -> None:
    for index in loop(0, panels.shape[0]):
        first = index * panel_width(panels)
        pack_panel(points, rows, first, rows.size, panels, first * panels.shape[1])


@kernel
def pack_panels(points: Points, rows: Array, panels: Array) -> None:
    _pack_panels(points, rows, panels)


def _read_row(points: Points, row: Value, out: Memory | None, at: Any) -> Value:
    """Return a row's squared norm, and copy the row to `out` if there is one."""
    depth, width = points.X.shape[1], simd.lanes(types.float64)
    norm = Variable(simd.splat(types.float64, 0))
    for column in loop(0, depth, width):
        cells = simd.load_first(points.X, row * depth + column, depth - column, width)
        centre = simd.load_first(points.centre, column, depth - column)
        cells = (simd.convert(cells, types.float64) - centre) * points.scale
        if out is not None:
            simd.store_first(out, at + column, cells, depth - column)
        norm.value = simd.fma(cells, cells, norm.value)
    return simd.sum_lanes(norm.value)


@traced
def _gather_sources(points: Points, rows: Memory, sources: Memory) -> None:
    length = sources.shape[1]
    for index in loop(0, rows.size):
        sources[(index + 1) * length - 1] = _read_row(points, rows[index], sources, index * length)


@kernel
def gather_sources(points: Points, rows: Array, sources: Array) -> None:
    _gather_sources(points, rows, sources)


@traced
def _squared_norms(points: Points, start: Any, stop: Any, norms: Memory) -> None:
    for row in loop(start, stop):
        norms[row] = _read_row(points, row, None, 0)


@kernel
def squared_norms(points: Points, start: int, stop: int, norms: Array) -> None:
    _squared_norms(points, start, stop, norms)


@traced
def _moments(values: Memory, starts: Memory, weights: Memory, shift: Any) -> list[Value]:
    width = simd.lanes(types.float64)
    total, squares, largest = (Variable(simd.splat(types.float64, 0)) for _ in range(3))
    for run in loop(0, weights.size):
        weight, stop = weights[run], starts[run + 1]
        for at in loop(starts[run], stop, width):
            cells = simd.convert(simd.load_first(values, at, stop - at, width), types.float64)
            cells = simd.select(simd.first_lanes(cells, stop - at), cells - shift, 0.0)
            total.value = simd.fma(cells, weight, total.value)
            squares.value = simd.fma(cells * weight, cells, squares.value)
            largest.value = simd.maximum(largest.value, simd.absolute(cells))
    return [*map(simd.sum_lanes, (total.value, squares.value)), simd.max_lane(largest.value)]


@kernel
def moments(
    values: Array, starts: Array, weights: Array, shift: float
) -> tuple[float, float, float]:
    """The sum, the sum of squares and the largest magnitude of `values - shift`.

    The run of values from starts[i] to starts[i + 1] counts weights[i] times.
    """
    return _moments(values, starts, weights, shift)
