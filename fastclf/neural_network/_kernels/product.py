"""Matrix products of any size on the shared register tile, and their sparse counterpart.

Each sum is taken in one order however the rows are cut, so threads cannot change its bits.
"""

from collections.abc import Callable, Iterator
from typing import Any

from fastclf._compute import simd, tile
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Value
from fastclf.neural_network._kernels.layout import Matrix, Rows


def multiply(
    out: Matrix,
    left: Matrix,
    right: Matrix,
    shape: tuple[Any, Any, Any],
    *,
    initial: Callable[[Value], Value] | None = None,
    finish: Callable[[Value, Value, Value], Value] = lambda row, column, total: total,
    height: int = tile.TILE_ROWS,
) -> None:
    """out = finish(row, column, initial(column) + left @ right), in tiles of `height` rows.

    `shape` is (rows, depth, columns); the columns are rounded up to whole vectors.
    """
    n_rows, depth, n_columns = shape
    lanes = simd.lanes(out.array)
    n_vectors = (n_columns + (lanes - 1)) // lanes
    for first in loop(0, n_vectors, tile.TILE_VECTORS):
        for vectors in range(1, tile.TILE_VECTORS + 1):
            with when(simd.minimum(n_vectors - first, tile.TILE_VECTORS) == vectors):
                columns = [(first + vector) * lanes for vector in range(vectors)]
                for top in loop(0, n_rows, height):
                    rows = [simd.minimum(top + row, n_rows - 1) for row in range(height)]
                    sums = tile.multiply(
                        left.array,
                        [left.at(row) for row in rows],
                        left.column_step,
                        right.array,
                        right.at(0, columns[0]),
                        right.row_step,
                        depth,
                        vectors,
                        [list(map(initial, columns))] * height if initial else None,
                    )
                    for row, totals in zip(rows, sums, strict=True):
                        start = out.at(row)
                        for column, total in zip(columns, totals, strict=True):
                            simd.store(out.array, start + column, finish(row, column, total))


def nonzeros(rows: Rows, row: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over the column and the float64 value of each stored cell in a sparse row."""
    for cell in loop(rows.starts[row], rows.starts[row + 1]):
        number = Variable(0.0)
        for source in (rows.singles, rows.doubles):
            with when(source.size > 0):
                number.value = source[cell]
        yield rows.columns[cell], number.value


def add_scaled_row(target: Matrix, factor: Any, source: Matrix, width: Any) -> None:
    """Add a multiple of the first row of `source` to the first row of `target`."""
    for column in target.vector_columns(width):
        target.store(0, column, simd.fma(factor, source.load(0, column), target.load(0, column)))
