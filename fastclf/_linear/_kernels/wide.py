"""Loss and gradient in one pass over a dense X of many columns, in its own type and units."""

from collections.abc import Callable

from fastclf._compute import simd, tile
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES, first_aligned
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Memory, Value
from fastclf._linear._kernels import link, products
from fastclf._linear.losses import Loss

BLOCK = 64
SPARE_CELLS = 16  # after the sums
_BACKWARD_GROUPS = 5, 2, 1


def scratch_size(n_outputs: int) -> int:
    return (n_outputs + 5) * BLOCK


def _backward(X: Memory, block: link.ScoreBlock, row: Value, count: Value, sums: Memory) -> None:
    n_features, width, line_cells = X.shape[1], simd.lanes(X), 512 // X.dtype.bitwidth
    # This half reads only the cache, so it has the time to fetch the next block, evenly.
    ahead = Variable((row + count) * n_features)
    n_groups = products.count_groups(block.n_outputs, *_BACKWARD_GROUPS)

    def add_columns(column: Value, n_vectors: int, read: Callable[[Value], Value]) -> None:
        pace = (n_vectors * width + n_groups - 1) // n_groups
        for outputs in products.groups(block.n_outputs, *_BACKWARD_GROUPS):
            totals = [[Variable(simd.splat(X, 0)) for _ in range(n_vectors)] for _ in outputs]
            for r in loop(0, count, unroll=True):
                at = (row + r) * n_features + column
                cells = [read(at + v * width) for v in range(n_vectors)]
                for offset in range(0, n_vectors * width, line_cells):
                    simd.prefetch(X, ahead.value + offset)
                ahead.value += pace
                for k, line in zip(outputs, totals, strict=True):
                    residual = block.residuals[block.residuals_at + k * BLOCK + r]
                    for total, vector in zip(line, cells, strict=True):
                        total.value = simd.fma(residual, vector, total.value)
            for k, line in zip(outputs, totals, strict=True):
                at = 1 + block.n_outputs + k * n_features + column
                products.add_into(sums, at, [total.value for total in line])

    span = tile.TILE_VECTORS * width
    whole = n_features // span * span
    for column in loop(0, whole, span):
        add_columns(column, tile.TILE_VECTORS, lambda at: simd.load(X, at))
    for column in loop(whole, n_features, width):
        add_columns(column, 1, lambda at: simd.load_first(X, at, n_features - column))


@traced_kernel
def accumulate(
    X: Memory,
    targets: link.TracedTargets,
    loss: Loss,
    coef: Memory,
    intercept: Memory,
    start: Value,
    stop: Value,
    sums: Memory,
    scores: Memory,
    residuals: Memory,
) -> None:
    """Add to `sums`: the loss, the intercepts' gradient, then the coefficients'.

    `coef` and the scratch for `residuals` have X's type.
    """
    n_outputs = link.count_outputs(loss, intercept.size)
    places = first_aligned(scores), first_aligned(residuals)
    block = link.ScoreBlock(scores, places[0], residuals, places[1], BLOCK, n_outputs)
    for row in loop(start, stop, BLOCK):
        count = simd.minimum(stop - row, BLOCK)
        for k in loop(0, n_outputs):
            for offset in range(0, BLOCK, LANES):
                simd.store(scores, places[0] + k * BLOCK + offset, simd.splat(scores, intercept[k]))
        for k, first, vectors in products.row_dots(coef, n_outputs, X, row, count):
            products.add_into(scores, places[0] + k * BLOCK + first, vectors)
        sums[0] += link.block_loss(loss, block, targets, row, count)
        for k in loop(0, n_outputs):
            total = Variable(simd.splat(sums, 0))
            for at in loop(0, count, LANES):
                found = simd.load(residuals, places[1] + k * BLOCK + at, LANES)
                total.value += simd.convert(found, sums)
            sums[1 + k] += simd.sum_lanes(total.value)
        _backward(X, block, row, count, sums)
