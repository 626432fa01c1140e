"""Sums over rows that are centred on their class's mean, without a centred copy of X."""

from fastclf._compute import simd, tile
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Memory, Value
from fastclf._data.access import row_weight

_TILE_ROWS = max(4, LANES)
PANEL = 2 * _TILE_ROWS  # columns in a tile
DEPTH = 96  # rows in a block


def _centred(X: Memory, row: Value, means: Memory, code: Value, column: Value) -> Value:
    count = X.shape[1] - column
    cells = simd.convert(simd.load_first(X, row * X.shape[1] + column, count, LANES), means)
    return cells - simd.load_first(means, code * X.shape[1] + column, count)


@traced_kernel
def add_scatter(
    X: Memory,
    codes: Memory,
    means: Memory,
    factors: Memory,
    weights: Memory,
    rows: Memory,
    sums: Memory,
    panels: Memory,
) -> None:
    """Add to at least the lower triangle of `sums`, as `moments.scatter` says.

    `sums` is square, padded to whole panels, and `panels` is scratch for `DEPTH` of its rows.
    """
    n_features, pitch = X.shape[1], sums.shape[1]
    for first in loop(0, rows.size, DEPTH):
        depth = simd.minimum(rows.size - first, DEPTH)
        for k in loop(0, depth):
            row = rows[first + k]
            code = codes[row]
            factor = simd.sqrt(factors[code] * row_weight(weights, row))
            for column in loop(0, pitch, PANEL):
                for offset in range(0, PANEL, LANES):
                    gaps = _centred(X, row, means, code, column + offset)
                    simd.store(panels, column * DEPTH + k * PANEL + offset, gaps * factor)
        for top in loop(0, n_features, _TILE_ROWS):
            inside = top & (PANEL - 1)
            starts = [(top - inside) * DEPTH + inside + r for r in range(_TILE_ROWS)]
            for column in loop(0, top + 1, PANEL):
                products = tile.multiply(
                    panels, starts, PANEL, panels, column * DEPTH, PANEL, depth, PANEL // LANES
                )
                for r, line in enumerate(products):
                    for v, product in enumerate(line):
                        at = (top + r) * pitch + column + v * LANES
                        simd.store(sums, at, simd.load(sums, at) + product)


@traced_kernel
def sum_fourth_powers(
    X: Memory, means: Memory, code: Value, precisions: Memory, rows: Memory
) -> Value:
    """The sum of the standardised rows' distances from their class's mean, to the fourth power."""
    n_features, total = X.shape[1], Variable(0.0)
    for k in loop(0, rows.size):
        squares = Variable(simd.splat(means, 0))
        for j in loop(0, n_features, LANES):
            gaps = _centred(X, rows[k], means, code, j)
            scaled = gaps * simd.load_first(precisions, j, n_features - j)
            squares.value = simd.fma(scaled, gaps, squares.value)
        square = simd.sum_lanes(squares.value)
        total.value += square * square
    return total.value
