"""Loss and gradient in one pass over a wide or sparse X, read in place and in its own units.

`sums` is the loss, the intercepts' gradient, and the coefficients' gradient in their own layout.
"""

from collections.abc import Callable
from typing import Any

from fastclf._compute import Array, simd, tile
from fastclf._compute.jit import kernel
from fastclf._compute.simd import first_aligned
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value
from fastclf.linear_model._kernels import link, products
from fastclf.linear_model._kernels.products import LANES, RIGHT_ROWS

BLOCK = 64
SPARSE_LANES = 4  # sparse coefficients are features x outputs, with several outputs padded to this
_OUTPUT_GROUPS = (5, 2, 1) if products.HAS_MANY_REGISTERS else (2, 1)
_BACKWARD_GROUPS = (5, 2, 1)

BlockStep = Callable[[link.Block, Value, Value], None]


def scratch_size(n_outputs: int) -> int:
    return (n_outputs + SPARSE_LANES + 1) * BLOCK


def _accumulate(
    forward: BlockStep,
    backward: BlockStep,
    label_parts: Any,
    intercept: Memory,
    start: Value,
    stop: Value,
    scores: Memory,
    residuals: Memory,
    sums: Memory,
) -> None:
    n_outputs = intercept.size
    places = first_aligned(scores), first_aligned(residuals)
    block = link.Block(scores, places[0], residuals, places[1], BLOCK, n_outputs)
    for row in loop(start, stop, BLOCK):
        count = simd.minimum(stop - row, BLOCK)
        for k in loop(0, n_outputs):
            for offset in range(0, BLOCK, LANES):
                at = block.scores_at + k * BLOCK + offset
                simd.store(scores, at, simd.splat(scores, intercept[k]))
        forward(block, row, count)
        sums[0] += link.block_loss(block, link.Labels(*label_parts), row, count)
        for k in loop(0, n_outputs):
            total = Variable(simd.splat(sums, 0))
            for offset in loop(0, count, LANES):
                found = simd.load(residuals, block.residuals_at + k * BLOCK + offset, LANES)
                total.value += simd.convert(found, sums)
            sums[1 + k] += simd.sum_lanes(total.value)
        backward(block, row, count)


@traced
def dense_pass(X: Memory, labels: Any, coef: Memory, intercept: Memory, *rest: Any) -> None:
    sums, n_features, width = rest[-1], X.shape[1], simd.lanes(X)
    line_cells = 512 // X.dtype.bitwidth

    def forward(block: link.Block, row: Value, count: Value) -> None:
        for offset in loop(0, count, RIGHT_ROWS):
            rows = [row + simd.minimum(offset + r, count - 1) for r in range(RIGHT_ROWS)]
            rights = [r * n_features for r in rows]
            for outputs in products.groups(block.n_outputs, *_OUTPUT_GROUPS):
                lefts = [k * n_features for k in outputs]
                found = products.dots(coef, lefts, X, rights, n_features, ragged=True)
                for k, vectors in zip(outputs, found, strict=True):
                    products.add_into(block.scores, block.scores_at + k * BLOCK + offset, vectors)

    def backward(block: link.Block, row: Value, count: Value) -> None:
        # This half reads only the cache, so it has the time to fetch the next block, evenly.
        ahead = Variable((row + count) * n_features)
        n_groups = products.count_groups(block.n_outputs, *_BACKWARD_GROUPS)

        def add_columns(column: Value, n_vectors: int, read: Callable[[Value], Value]) -> None:
            pace = (n_vectors * width + n_groups - 1) // n_groups
            for outputs in products.groups(block.n_outputs, *_BACKWARD_GROUPS):
                totals = [[Variable(simd.splat(X, 0)) for _ in range(n_vectors)] for _ in outputs]
                for r in loop(0, count):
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

    _accumulate(forward, backward, labels, intercept, *rest)


@traced
def _sparse_pass(X: Any, labels: Any, coef: Memory, intercept: Memory, *rest: Any) -> None:
    (data, indices, indptr), sums, stride = X, rest[-1], coef.shape[1]
    gradient_at = 1 + intercept.size

    def forward(block: link.Block, row: Value, count: Value) -> None:
        for r in loop(0, count):
            begin, end, at = indptr[row + r], indptr[row + r + 1], block.scores_at + r
            with when(stride == 1):
                total = Variable(block.scores[at])
                for cell in loop(begin, end):
                    total.value = simd.fma(data[cell], coef[indices[cell]], total.value)
                block.scores[at] = total.value
            for k in loop(0, stride - 1, SPARSE_LANES):
                totals = Variable(simd.splat(coef, 0, SPARSE_LANES))
                for cell in loop(begin, end):
                    weights = simd.load(coef, indices[cell] * stride + k, SPARSE_LANES)
                    totals.value = simd.fma(data[cell], weights, totals.value)
                for lane in range(SPARSE_LANES):
                    block.scores[at + (k + lane) * BLOCK] += simd.lane(totals.value, lane)

    def backward(block: link.Block, row: Value, count: Value) -> None:
        for r in loop(0, count):
            begin, end, at = indptr[row + r], indptr[row + r + 1], block.residuals_at + r
            with when(stride == 1):
                residual = block.residuals[at]
                for cell in loop(begin, end):
                    sums[gradient_at + indices[cell]] += residual * data[cell]
            for k in loop(0, stride - 1, SPARSE_LANES):
                residuals = simd.splat(coef, 0, SPARSE_LANES)
                for lane in range(SPARSE_LANES):
                    is_lane = simd.lane_numbers(coef, SPARSE_LANES) == lane
                    residual = block.residuals[at + (k + lane) * BLOCK]
                    residuals = simd.select(is_lane, residual, residuals)
                for cell in loop(begin, end):
                    place = gradient_at + indices[cell] * stride + k
                    products.add_into(sums, place, [residuals * data[cell]])

    _accumulate(forward, backward, labels, intercept, *rest)


@kernel
def accumulate_dense(
    X: Array,
    labels: tuple[Array, Array, float, Array],
    coef: Array,
    intercept: Array,
    start: int,
    stop: int,
    scores: Array,
    residuals: Array,
    sums: Array,
) -> None:
    """`coef` and `residuals` have X's type; `sums` ends in a spare vector of it."""
    dense_pass(X, labels, coef, intercept, start, stop, scores, residuals, sums)


@kernel
def accumulate_sparse(
    X: tuple[Array, Array, Array],
    labels: tuple[Array, Array, float, Array],
    coef: Array,
    intercept: Array,
    start: int,
    stop: int,
    scores: Array,
    residuals: Array,
    sums: Array,
) -> None:
    """X is CSR's three arrays. The scratch must start out as zeros, for the padding outputs."""
    _sparse_pass(X, labels, coef, intercept, start, stop, scores, residuals, sums)
