"""Sums over rows that are centred on their class's mean, without a centred copy of X."""

from typing import Any

from fastclf._compute import Array, cpu, simd, tile
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Memory, Value

_LANES = cpu.VECTOR_BYTES // 8
_TILE_ROWS = max(4, _LANES)
PANEL = 2 * _TILE_ROWS  # columns in a tile
DEPTH = 96  # rows in a block


def _centred(X: Memory, at: Value, means: Memory, mean_at: Value, count: Value) -> Value:
    cells = simd.convert(simd.load_first(X, at, count, _LANES), means)
    return cells - simd.load_first(means, mean_at, count)


@traced
def _add_scatter(data: Any, factors: Memory, rows: Memory, panels: Memory, sums: Memory) -> None:
    X, codes, means = data
    n_features, pitch = X.shape[1], sums.shape[1]
    for first in loop(0, rows.size, DEPTH):
        depth = simd.minimum(rows.size - first, DEPTH)
        for k in loop(0, depth):
            row = rows[first + k]
            at, mean_at = row * n_features, codes[row] * n_features
            factor = factors[codes[row]]
            for column in loop(0, pitch, PANEL):
                for offset in range(0, PANEL, _LANES):
                    j = column + offset
                    gaps = _centred(X, at + j, means, mean_at + j, n_features - j)
                    simd.store(panels, column * DEPTH + k * PANEL + offset, gaps * factor)
        for top in loop(0, n_features, _TILE_ROWS):
            inside = top & (PANEL - 1)
            starts = [(top - inside) * DEPTH + inside + r for r in range(_TILE_ROWS)]
            for column in loop(0, top + 1, PANEL):
                products = tile.multiply(
                    panels, starts, PANEL, panels, column * DEPTH, PANEL, depth, PANEL // _LANES
                )
                for r, line in enumerate(products):
                    for v, product in enumerate(line):
                        at = (top + r) * pitch + column + v * _LANES
                        simd.store(sums, at, simd.load(sums, at) + product)


@kernel
def add_scatter(
    data: tuple[Array, Array, Array], factors: Array, rows: Array, panels: Array, sums: Array
) -> None:
    """Add g g' to at least the lower triangle of `sums`, for g = factor x (row - class mean).

    `data` is X, the class codes and the means. `sums` is square, padded to whole panels, and
    `panels` is scratch for `DEPTH` of its rows.
    """
    _add_scatter(data, factors, rows, panels, sums)


@traced
def _sum_fourth_powers(data: Any, precisions: Memory, rows: Memory) -> Value:
    X, codes, means = data
    n_features, total = X.shape[1], Variable(0.0)
    for k in loop(0, rows.size):
        at, mean_at = rows[k] * n_features, codes[rows[k]] * n_features
        squares = Variable(simd.splat(means, 0))
        for j in loop(0, n_features, _LANES):
            gaps = _centred(X, at + j, means, mean_at + j, n_features - j)
            scaled = gaps * simd.load_first(precisions, j, n_features - j)
            squares.value = simd.fma(scaled, gaps, squares.value)
        square = simd.sum_lanes(squares.value)
        total.value += square * square
    return total.value


@kernel
def sum_fourth_powers(data: tuple[Array, Array, Array], precisions: Array, rows: Array) -> float:
    """The sum of the standardised rows' distances from their class's mean, to the fourth power."""
    return _sum_fourth_powers(data, precisions, rows)
