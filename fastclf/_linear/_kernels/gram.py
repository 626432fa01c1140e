"""The products of every row with every other, and blends of the rows, each in one pass over X."""

from fastclf._compute import simd, tile
from fastclf._compute.jit import traced_kernel
from fastclf._compute.lanes import transpose
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import loop
from fastclf._compute.values import Memory, Value
from fastclf._linear._kernels.products import add_into

SLAB = 256
_BLENDED = 4  # rows at a time


def _centred(
    X: Memory, origin: Memory, row: Value, column: Value, count: Value, lanes: int
) -> Value:
    cells = simd.convert(simd.load_first(X, (row, column), count, lanes), origin)
    return cells - simd.load_first(origin, column, count, lanes)


def _pack(X: Memory, origin: Memory, column: Value, depth: Value, packed: Memory) -> None:
    """Transpose a slab, less `origin`, into strips. The last row fills the last strip."""
    width, lanes = tile.TILE_VECTORS * simd.lanes(packed), simd.lanes(packed)
    for top in loop(0, packed.shape[0] * width, lanes):
        rows = [simd.minimum(top + r, X.shape[0] - 1) for r in range(lanes)]
        for k in loop(0, depth, lanes):
            square = [_centred(X, origin, row, column + k, depth - k, lanes) for row in rows]
            for j, cells in enumerate(transpose([simd.convert(row, packed) for row in square])):
                simd.store(packed, (top // width, k + j, top % width), cells)


@traced_kernel
def accumulate(
    X: Memory, origin: Memory, start: Value, stop: Value, gram: Memory, packed: Memory
) -> None:
    """Add to the lower half of `gram`, whose sides are padded to whole tiles.

    `packed` is strips x `SLAB` x a tile's width, and its type is that of the products.
    """
    n_rows, width = X.shape[0], tile.TILE_VECTORS * simd.lanes(packed)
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


@traced_kernel
def blend(
    X: Memory, origin: Memory, shares: Memory, out: Memory, start: Value, stop: Value
) -> None:
    """Add shares @ (X - origin) to these columns of `out`."""
    n_rows = X.shape[0]
    for top in loop(0, n_rows, _BLENDED):
        rows = [simd.minimum(top + r, n_rows - 1) for r in range(_BLENDED)]
        for k in loop(0, shares.shape[0]):
            factors = [simd.select(top + r == i, shares[k, i], 0.0) for r, i in enumerate(rows)]
            for column in loop(start, stop, LANES):
                total = simd.load_first(out, (k, column), stop - column)
                for row, factor in zip(rows, factors, strict=True):
                    total += factor * _centred(X, origin, row, column, stop - column, LANES)
                simd.store_first(out, (k, column), total, stop - column)
