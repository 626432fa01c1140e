"""Taking cache lines back from the cores that have read them, ahead of the stores that need them.

A store to one cell of each line, issued before a tile, completes while the tile computes, so the
real stores do not stall. This saves up to half of a step on some processors and nothing on others.
A write prefetch will not do: AMD's processors ignore it for a shared line.
"""

from typing import NamedTuple

from fastclf._compute import simd, tile
from fastclf._compute.tracing import loop, when
from fastclf._compute.values import Index, Memory, Operand, Value, cast, emitter
from fastclf.neural_network._kernels.layout import LINE_BYTES, Matrix


class Tile(NamedTuple):
    top: Value
    stop: Value
    column: Value
    n_columns: int


def _take_line(array: Memory, at: Index, number: Operand) -> None:
    """Atomic, or LLVM would drop a store that a later one overwrites."""
    code = cast(number, array.dtype).code
    emitter.builder.store_atomic(code, array.address(at), "monotonic", array.dtype.bitwidth // 8)


def take_tile(matrix: Matrix, is_shared: Operand, place: Tile, *, keep: bool = False) -> None:
    """Take the lines under a tile, whose numbers are lost unless `keep`."""
    with when(is_shared):
        for row in loop(place.top, place.stop):
            for offset in range(0, place.n_columns, LINE_BYTES * 8 // matrix.array.dtype.bitwidth):
                at = matrix.at(row, place.column + offset)
                _take_line(matrix.array, at, matrix.array[at] if keep else 0)


def take_weights(
    weights: Matrix, transposed: Matrix, top: Value, is_shared: Value, place: Tile
) -> None:
    """Take the lines that a step will write, for a tile of the gradient from the row `top` on."""
    take_tile(weights.rows(top, place.stop), is_shared, place, keep=True)
    with when(is_shared & (transposed.row_step > 0) & (top + place.top < weights.n_rows)):
        # A line of the transpose spans two tiles or more, so they take alternate ones.
        first = place.column + (place.top // tile.TILE_ROWS & 1)
        for column in loop(first, simd.minimum(place.column + place.n_columns, weights.width), 2):
            _take_line(transposed.array, transposed.at(column, top + place.top), 0)
