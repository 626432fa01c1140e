"""Sums over the monomials of a row, for kernels that are power series in x.z.

The columns are split in two halves, each with a table of its monomials in order of degree. A
term is the product of one entry from each table, so a weighted sum of all terms up to some
degree is a triangular matrix product, and runs in the register tile.
"""

from typing import Generic, NamedTuple

from fastclf._compute import simd, tile, vmath
from fastclf._compute.jit import traced_kernel
from fastclf._compute.linalg import TILE_WIDTH
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Cells, Index, Memory, Value
from fastclf.svm._kernels.panels import Points, load_line, pack_panel, panel_width, store_line

_FARTHEST = 1e3  # the Gaussian envelope is zero long before


class Monomials(NamedTuple, Generic[Cells]):
    """Both tables end to end. Entry e is entry parents[e] * x[columns[e]] * factors[e].

    Each table starts with 1, or with exp(-|x|^2 / 2) over its half of the columns. Weights come
    in blocks: block t pairs TILE_ROWS entries of the first table with the start of the second.
    """

    parents: Cells
    columns: Cells
    factors: Cells
    block_starts: Cells  # in units of TILE_ROWS weights
    is_gaussian: bool = False


def _second_table(monomials: Monomials[Memory]) -> Value:
    return (monomials.block_starts.size - 1) * tile.TILE_ROWS


def _tabulate(
    monomials: Monomials[Memory],
    points: Points[Memory],
    rows: Memory,
    start: Index,
    stop: Index,
    lines: Memory,
) -> None:
    """Fill `lines` with the tables of a panel of rows, which it packs behind them."""
    width, n_entries, depth = panel_width(lines), monomials.parents.size, points.X.shape[1]
    pack_panel(points, rows, start, stop, lines, n_entries * width)
    entries, columns = (0, _second_table(monomials), n_entries), (0, depth >> 1, depth)
    for half in loop(0, 2):
        root, end, first, last = (
            simd.select(half == 0, *ends[k : k + 2]) for ends in (entries, columns) for k in (0, 1)
        )
        for lane in loop(0, width, simd.lanes(lines)):
            envelope = Variable(simd.splat(lines, 1))
            with when(monomials.is_gaussian):
                norm = Variable(simd.splat(lines, 0))
                for column in loop(first, last):
                    at = (n_entries + column) * width + lane
                    cell = simd.minimum(simd.maximum(simd.load(lines, at), -_FARTHEST), _FARTHEST)
                    simd.store(lines, at, cell)
                    norm.value = simd.fma(cell, cell, norm.value)
                envelope.value = vmath.exp(norm.value * -0.5)
            simd.store(lines, root * width + lane, envelope.value)
        for entry in loop(root + 1, end):
            parents = load_line(lines, monomials.parents[entry] * width)
            cells = load_line(lines, (n_entries + monomials.columns[entry]) * width)
            factor = monomials.factors[entry]
            line = [cell * factor * parent for cell, parent in zip(cells, parents, strict=True)]
            store_line(lines, entry * width, line)


def _sum_terms(
    monomials: Monomials[Memory], weights: Memory, start: Index, lines: Memory, lane: Index
) -> list[Value]:
    width, lanes, second = panel_width(lines), simd.lanes(lines), _second_table(monomials)
    totals = [Variable(simd.splat(lines, 0)) for _ in range(tile.TILE_VECTORS)]
    for block in loop(0, monomials.block_starts.size - 1):
        first, last = monomials.block_starts[block], monomials.block_starts[block + 1]
        starts = [start + first * tile.TILE_ROWS + row for row in range(tile.TILE_ROWS)]
        sums = tile.multiply(
            weights, starts, tile.TILE_ROWS, lines, second * width + lane, width, last - first
        )
        for row, line in enumerate(sums):
            at = (block * tile.TILE_ROWS + row) * width + lane
            for v, (total, vector) in enumerate(zip(totals, line, strict=True)):
                total.value = simd.fma(simd.load(lines, at + v * lanes), vector, total.value)
    return [total.value for total in totals]


@traced_kernel
def add_values(
    monomials: Monomials[Memory],
    points: Points[Memory],
    rows: Memory,
    start: Value,
    stop: Value,
    weights: Memory,
    lines: Memory,
    out: Memory,
) -> None:
    """out[output, i] += weights[output] . terms(rows[i]), for each i from `start` to `stop`."""
    for first in loop(start, stop, panel_width(lines)):
        _tabulate(monomials, points, rows, first, stop, lines)
        for output in loop(0, out.shape[0]):
            for lane in loop(0, panel_width(lines), TILE_WIDTH):
                totals = _sum_terms(monomials, weights, output * weights.shape[1], lines, lane)
                for v, total in enumerate(totals):
                    row = first + lane + v * LANES
                    before = simd.load_first(out, (output, row), stop - row)
                    simd.store_first(out, (output, row), before + total, stop - row)


def _add_moments(
    monomials: Monomials[Memory], lines: Memory, coefficients: Memory, first: Index, sums: Memory
) -> None:
    width, lanes, second = panel_width(lines), simd.lanes(lines), _second_table(monomials)
    scales = [
        simd.load_first(coefficients, first + at, coefficients.size - first - at)
        for at in range(0, width, lanes)
    ]
    for block in loop(0, monomials.block_starts.size - 1):
        start, end = monomials.block_starts[block], monomials.block_starts[block + 1]
        for top in loop(0, tile.TILE_ROWS, 2):
            lefts = [load_line(lines, (block * tile.TILE_ROWS + top + r) * width) for r in (0, 1)]
            lefts = [[a * scale for a, scale in zip(line, scales, strict=True)] for line in lefts]
            for entry in loop(0, end - start):
                rights = load_line(lines, (second + entry) * width)
                for row, line in enumerate(lefts):
                    at = ((start + entry) * tile.TILE_ROWS + top + row) * lanes
                    total = simd.load(sums, at)
                    for left, right in zip(line, rights, strict=True):
                        total = simd.fma(left, right, total)
                    simd.store(sums, at, total)


@traced_kernel
def add_moments(
    monomials: Monomials[Memory],
    points: Points[Memory],
    rows: Memory,
    coefficients: Memory,
    lines: Memory,
    sums: Memory,
) -> None:
    """Add coefficients[i] * terms(rows[i]) to `sums`, which has a vector of lanes for each term."""
    for first in loop(0, rows.size, panel_width(lines)):
        _tabulate(monomials, points, rows, first, rows.size, lines)
        _add_moments(monomials, lines, coefficients, first, sums)


@traced_kernel
def list_terms(
    monomials: Monomials[Memory],
    points: Points[Memory],
    rows: Memory,
    entries: Memory,
    scales: Memory,
    lines: Memory,
    out: Memory,
) -> None:
    """out[i, t] = scales[t] times the two table entries `entries[:, t]` of rows[i]."""
    width = panel_width(lines)
    for first in loop(0, rows.size, width):
        _tabulate(monomials, points, rows, first, rows.size, lines)
        for lane in loop(0, simd.minimum(width, rows.size - first)):
            for term in loop(0, scales.size):
                left, right = (lines[entries[side, term], lane] for side in (0, 1))
                out[first + lane, term] = left * right * scales[term]
