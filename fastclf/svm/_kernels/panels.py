"""The two layouts of rows that kernel functions work on.

A panel holds `panel_width` rows column by column, so that each lane is a row. Sources hold
rows one after another, to be broadcast. Both end with a column of squared norms.
"""

from typing import Generic, NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.lanes import fetch
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Cells, Index, Like, Memory, Value

PANEL_VECTORS = 4  # independent sums, enough to hide the latency of a multiply-add


class Points(NamedTuple, Generic[Cells]):
    """The rows of X, read as (X - centre) * scale."""

    X: Cells
    centre: Cells
    scale: float


def panel_width(like: Like) -> int:
    return PANEL_VECTORS * simd.lanes(like)


def load_line(array: Memory, at: Index) -> list[Value]:
    """One value for each row of a panel."""
    return [simd.load(array, at + v * simd.lanes(array)) for v in range(PANEL_VECTORS)]


def store_line(array: Memory, at: Index, line: list[Value]) -> None:
    for v, vector in enumerate(line):
        simd.store(array, at + v * vector.lanes, vector)


def _row_at(rows: Memory, position: Value) -> Value:
    row = Variable(position)
    with when(rows.size > 0):
        row.value = rows[position]
    return row.value


def pack_panel(
    points: Points[Memory], rows: Memory, first: Index, stop: Index, out: Memory, at: Index
) -> None:
    """Pack from `rows[first]` on, repeating the last before `stop`. No `rows` means all of X."""
    width, depth = panel_width(out), points.X.shape[1]
    for lane in loop(0, width, LANES):
        positions = [simd.minimum(first + lane + k, stop - 1) for k in range(LANES)]
        starts = [_row_at(rows, position) * depth for position in positions]
        norms = Variable(simd.splat(types.float64, 0))
        for column in loop(0, depth):
            cells = fetch(points.X, [start + column for start in starts])
            cells = (simd.convert(cells, types.float64) - points.centre[column]) * points.scale
            simd.store(out, at + column * width + lane, cells)
            norms.value = simd.fma(cells, cells, norms.value)
        simd.store(out, at + depth * width + lane, norms.value)


@traced_kernel
def pack_panels(points: Points[Memory], rows: Memory, panels: Memory) -> None:
    for index in loop(0, panels.shape[0]):
        first = index * panel_width(panels)
        pack_panel(points, rows, first, rows.size, panels, first * panels.shape[1])


def _read_row(points: Points[Memory], row: Value, out: Memory | None, at: Index) -> Value:
    """Return a row's squared norm, and copy the row to `out` if there is one."""
    depth = points.X.shape[1]
    norm = Variable(simd.splat(types.float64, 0))
    for column in loop(0, depth, LANES):
        cells = simd.load_first(points.X, row * depth + column, depth - column, LANES)
        centre = simd.load_first(points.centre, column, depth - column)
        cells = (simd.convert(cells, types.float64) - centre) * points.scale
        if out is not None:
            simd.store_first(out, at + column, cells, depth - column)
        norm.value = simd.fma(cells, cells, norm.value)
    return simd.sum_lanes(norm.value)


@traced_kernel
def gather_sources(points: Points[Memory], rows: Memory, sources: Memory) -> None:
    length = sources.shape[1]
    for index in loop(0, rows.size):
        sources[(index + 1) * length - 1] = _read_row(points, rows[index], sources, index * length)


@traced_kernel
def squared_norms(points: Points[Memory], start: Index, stop: Index, norms: Memory) -> None:
    for row in loop(start, stop):
        norms[row] = _read_row(points, row, None, 0)
