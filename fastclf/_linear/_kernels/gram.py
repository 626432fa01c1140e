"""The products of every row with every other, summed over slabs of columns in one pass over X."""

from fastclf._compute import simd, tile
from fastclf._compute.jit import traced_kernel
from fastclf._compute.lanes import transpose
from fastclf._compute.tracing import loop
from fastclf._compute.values import Memory, Value
from fastclf._linear._kernels.products import add_into

SLAB = 256


def strip_width(like: Memory) -> int:
    return tile.TILE_VECTORS * simd.lanes(like)


def _pack(X: Memory, origin: Memory, column: Value, depth: Value, packed: Memory) -> None:
    """Transpose a slab, less `origin`, into strips. The last row fills the last strip."""
    (n_rows, n_features), width, lanes = X.shape, strip_width(packed), simd.lanes(packed)
    for top in loop(0, packed.shape[0] * width, lanes):
        starts = [simd.minimum(top + r, n_rows - 1) * n_features + column for r in range(lanes)]
        for k in loop(0, depth, lanes):
            shift = simd.load_first(origin, column + k, depth - k, lanes)
            square = [simd.load_first(X, start + k, depth - k, lanes) - shift for start in starts]
            for j, cells in enumerate(transpose([simd.convert(row, packed) for row in square])):
                simd.store(packed, (top // width, k + j, top % width), cells)


@traced_kernel
def accumulate(
    X: Memory, origin: Memory, start: Value, stop: Value, gram: Memory, packed: Memory
) -> None:
    """Add to the lower half of `gram`, whose sides are padded to whole tiles.

    `packed` is strips x `SLAB` x `strip_width`, and its type is that of the products.
    """
    n_rows, width = X.shape[0], strip_width(packed)
    for column in loop(start, stop, SLAB):
        depth = simd.minimum(stop - column, SLAB)
        _pack(X, origin, column, depth, packed)
        for top in loop(0, n_rows, tile.TILE_ROWS):
            rows = [simd.minimum(top + r, n_rows - 1) for r in range(tile.TILE_ROWS)]
            starts = [row // width * (SLAB * width) + row % width for row in rows]
            for first in loop(0, rows[-1] + 1, width):
                found = tile.multiply(packed, starts, width, packed, first * SLAB, width, depth)
                for r, vectors in enumerate(found):
                    add_into(gram, (top + r) * gram.shape[1] + first, vectors)
