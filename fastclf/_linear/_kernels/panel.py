"""Loss, gradient and Hessian in one pass over a dense X of few columns.

Each block of rows is standardised and transposed into a panel, features x rows, that stays in
the cache. Parameters are outputs x (features + 1), intercept last, in standardised coordinates.

`sums` is the loss, then the gradient, then for each pair of classes k > l the matrix
Z' diag(weight * p_k * p_l) Z. The Hessian's diagonal blocks are sums of those. A margin loss
has one such matrix, with its second derivative in place of the probabilities.
"""

from fastclf._compute import simd, tile
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES, first_aligned, round_up
from fastclf._compute.tracing import loop, when
from fastclf._compute.values import Memory, Value
from fastclf._linear._kernels import link, products
from fastclf._linear._kernels.moments import INVERSE, MEAN
from fastclf._linear._kernels.products import RIGHT_ROWS
from fastclf._linear.losses import Loss

BLOCK = 32 * LANES
STRIDE = BLOCK + 8  # a power of two would put every row in the same cache set
_TILE = tile.TILE_VECTORS * LANES


def scratch_size(n_outputs: int, width: int) -> int:
    return (width + 2 * n_outputs + 8) * STRIDE


def _fill_panel(
    X: Memory, scaling: Memory, row: Value, count: Value, scratch: Memory, panel: Value
) -> None:
    n_features = X.shape[1]

    def standardise(cells: Value, column: Value) -> Value:
        centred = simd.convert(cells, scratch) - scaling[MEAN, column]
        return centred * scaling[INVERSE, column]

    # A column group overhangs into the next rows, so the array's last rows go cell by cell.
    inner = (
        simd.maximum(simd.minimum(count, X.shape[0] - tile.COLUMN_GROUP - row), 0) // LANES * LANES
    )
    for column in loop(0, n_features, tile.COLUMN_GROUP):
        for offset in loop(0, inner, LANES):
            for j, cells in enumerate(tile.column_group(X, (row + offset) * n_features + column)):
                with when(column + j < n_features):
                    at = panel + (column + j) * STRIDE + offset
                    simd.store(scratch, at, standardise(cells, column + j))
    for column in loop(0, n_features):
        for offset in loop(inner, round_up(count, _TILE), LANES):
            simd.store(scratch, panel + column * STRIDE + offset, simd.splat(scratch, 0))
        for offset in loop(inner, count):
            cell = X[row + offset, column]
            scratch[panel + column * STRIDE + offset] = standardise(cell, column)


def _add_pair_blocks(
    block: link.ScoreBlock,
    targets: link.TracedTargets,
    row: Value,
    count: Value,
    panel: Value,
    width: Value,
    sums: Memory,
) -> None:
    scratch, factors = block.scores, block.residuals_at
    first = 1 + block.n_outputs * width
    for high in loop(1, block.n_outputs if isinstance(block.n_outputs, Value) else 2):
        for low in loop(0, high):
            for offset in loop(0, count, LANES):
                curvature = simd.load(scratch, block.scores_at + low * STRIDE + offset)
                if isinstance(block.n_outputs, Value):
                    curvature *= simd.load(scratch, block.scores_at + high * STRIDE + offset)
                weight = link.row_weights(targets, row + offset, count - offset)
                simd.store(scratch, factors + offset, curvature * weight)
            at = first + (high * (high - 1) // 2 + low) * width * width
            depth = round_up(count, LANES)
            products.add_weighted_gram(scratch, panel, STRIDE, width, depth, factors, sums, at)


def add_rows(
    X: Memory,
    targets: link.TracedTargets,
    loss: Loss,
    scaling: Memory,
    theta: Memory,
    with_hessian: Value,
    start: Value,
    stop: Value,
    sums: Memory,
    scratch: Memory,
) -> None:
    """Add rows `start` to `stop` to `sums`, which ends in `products.gram_slack` spare cells."""
    n_outputs, width = link.count_outputs(loss, theta.shape[0]), theta.shape[1]
    panel = first_aligned(scratch)
    scores = panel + (width + 3) * STRIDE
    block = link.ScoreBlock(
        scratch, scores, scratch, scores + n_outputs * STRIDE, STRIDE, n_outputs
    )
    for column in loop(width - 1, round_up(width, RIGHT_ROWS)):
        for offset in loop(0, BLOCK, LANES):
            constant = simd.splat(scratch, column == width - 1)
            simd.store(scratch, panel + column * STRIDE + offset, constant)

    for row in loop(start, stop, BLOCK):
        count = simd.minimum(stop - row, BLOCK)
        _fill_panel(X, scaling, row, count, scratch, panel)
        for outputs in products.groups(n_outputs, 4, 1):
            for offset in loop(0, count, _TILE):
                starts = [k * width for k in outputs]
                found = tile.multiply(theta, starts, 1, scratch, panel + offset, STRIDE, width)
                for k, vectors in zip(outputs, found, strict=True):
                    for v, vector in enumerate(vectors):
                        simd.store(scratch, scores + k * STRIDE + offset + v * LANES, vector)
        sums[0] += link.block_loss(loss, block, targets, row, count)
        for outputs in products.groups(n_outputs, 4 if products.HAS_MANY_REGISTERS else 2, 1):
            for j in loop(0, width, RIGHT_ROWS):
                lefts = [block.residuals_at + k * STRIDE for k in outputs]
                rights = [panel + (j + r) * STRIDE for r in range(RIGHT_ROWS)]
                found = products.dots(scratch, lefts, scratch, rights, round_up(count, LANES))
                for k, vectors in zip(outputs, found, strict=True):
                    products.add_into(sums, 1 + k * width + j, vectors)
        with when(with_hessian):
            _add_pair_blocks(block, targets, row, count, panel, width, sums)


accumulate = traced_kernel(add_rows)
