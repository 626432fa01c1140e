"""Matrix products of any size on the shared register tile, and their sparse counterpart.

Each sum is taken in one order however the rows are cut, so threads cannot change its bits.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from fastclf._compute import simd, tile
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Memory, Operand, Value, cast, emitter
from fastclf.neural_network._kernels.layout import LINE_BYTES, Inputs, Matrix, SampleBlock


class Tile(NamedTuple):
    top: Value
    stop: Value
    column: Value
    n_columns: int


def take_line(array: Memory, at: Index, number: Operand) -> None:
    """Store one number, to take its cache line back from the cores that have read it.

    Issued before a tile, such stores complete while it computes, and the real ones that follow
    do not stall. A write prefetch will not do: AMD's processors ignore it for a shared line.
    """
    code = cast(number, array.dtype).code
    emitter.builder.store_atomic(code, array.address(at), "monotonic", array.dtype.bitwidth // 8)


def take_tile(matrix: Matrix, place: Tile, *, keep: bool = False) -> None:
    """Take the lines under a tile, whose numbers are lost unless `keep`."""
    per_line = LINE_BYTES * 8 // matrix.array.dtype.bitwidth
    for row in loop(place.top, place.stop):
        start = matrix.at(row, place.column)
        for offset in range(0, place.n_columns, per_line):
            take_line(matrix.array, start + offset, matrix.array[start + offset] if keep else 0)


def take_if_shared(out: Matrix, block: SampleBlock) -> Callable[[Tile], None]:
    def prepare(place: Tile) -> None:
        with when(block.is_shared):
            take_tile(out, place)

    return prepare


def multiply(
    out: Matrix,
    left: Matrix,
    right: Matrix,
    shape: tuple[Index, Index, Index],
    *,
    biased: bool = False,
    prepare: Callable[[Tile], None] = lambda place: None,
    finish: Callable[[Value, Index], Value] = lambda total, at: total,
    height: int = tile.TILE_ROWS,
) -> None:
    """out = left @ right, in tiles of `height` rows; if `biased`, plus `right`'s next row.

    `shape` is (rows, depth, columns); the columns are rounded up to whole vectors. `prepare`
    runs before each tile, and `finish` on each vector of sums before it goes to offset `at`.
    """
    n_rows, depth, n_columns = shape
    lanes = simd.lanes(out.array)
    n_vectors = (n_columns + (lanes - 1)) // lanes
    for first in loop(0, n_vectors, tile.TILE_VECTORS):
        column = first * lanes
        for vectors in range(1, tile.TILE_VECTORS + 1):
            offsets = range(0, vectors * lanes, lanes)
            with when(simd.minimum(n_vectors - first, tile.TILE_VECTORS) == vectors):
                for top in loop(0, n_rows, height):
                    prepare(Tile(top, simd.minimum(top + height, n_rows), column, vectors * lanes))
                    rows = [simd.minimum(top + row, n_rows - 1) for row in range(height)]
                    biases = [right.load(depth, column + offset) for offset in offsets if biased]
                    sums = tile.multiply(
                        left.array,
                        [left.at(row) for row in rows],
                        left.column_step,
                        right.array,
                        right.at(0, column),
                        right.row_step,
                        depth,
                        vectors,
                        [biases] * height if biased else None,
                    )
                    for row, totals in zip(rows, sums, strict=True):
                        start = out.at(row, column)
                        for offset, total in zip(offsets, totals, strict=True):
                            simd.store(out.array, start + offset, finish(total, start + offset))


def nonzeros(rows: Inputs[Memory], row: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over the column and the float64 value of each stored cell in a sparse row."""
    for cell in loop(rows.starts[row], rows.starts[row + 1]):
        number = Variable(0.0)
        for source in (rows.singles, rows.doubles):
            with when(source.size > 0):
                number.value = source[cell]
        yield rows.columns[cell], number.value


def add_scaled_row(target: Matrix, factor: Operand, source: Matrix, width: Index) -> None:
    """Add a multiple of the first row of `source` to the first row of `target`."""
    for column in target.vector_columns(width):
        target.store(0, column, simd.fma(factor, source.load(0, column), target.load(0, column)))
