"""A plain matrix product whose right factor has few columns."""

from typing import Any

from fastclf._compute import Array, simd, tile
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import loop, traced
from fastclf._compute.values import Memory, Value


@traced
def _multiply(
    left: Memory, steps: Any, right: Memory, start: Value, stop: Value, out: Memory
) -> None:
    (depth, stride), n_columns, width = right.shape, out.shape[1], simd.lanes(right)
    for first in loop(start, stop, tile.TILE_ROWS):
        rows = [simd.minimum(first + r, stop - 1) for r in range(tile.TILE_ROWS)]
        starts = [row * steps[0] for row in rows]
        for column in loop(0, n_columns, tile.TILE_VECTORS * width):
            found = tile.multiply(left, starts, steps[1], right, column, stride, depth)
            for row, vectors in zip(rows, found, strict=True):
                for v, vector in enumerate(vectors):
                    at = column + v * width
                    simd.store_first(out, row * n_columns + at, vector, n_columns - at)


@kernel
def multiply(
    left: Array, steps: tuple[int, int], right: Array, start: int, stop: int, out: Array
) -> None:
    """Rows `start` to `stop` of left @ right; `steps` lead to `left`'s next row and column.

    The columns of `right` are padded to a multiple of `tile.TILE_VECTORS` vectors.
    """
    _multiply(left, steps, right, start, stop, out)
