"""The register tile of a matrix product (Goto and van de Geijn, ACM TOMS 34(3), 2008).

A family calls `multiply` from a traced function of its own and finishes the sums while they are
still in registers: that is how bias, activation, exp or a threshold are fused with the product.
"""

from collections.abc import Sequence

from fastclf._compute import cpu, simd
from fastclf._compute.lanes import transpose
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Index, Memory, Value

# The shape that suits a large product: TILE_ROWS rows by TILE_VECTORS vectors.
TILE_ROWS = 6 if cpu.INSTRUCTION_SET != "plain" else 4
TILE_VECTORS = cpu.VECTOR_REGISTERS // 8
COLUMN_GROUP = min(4, LANES)  # columns transposed at once


def multiply(
    left: Memory,
    left_starts: Sequence[Index],
    left_step: Index,
    right: Memory,
    right_start: Index,
    right_step: Index,
    depth: Index,
    vectors: int = TILE_VECTORS,
    initial: list[list[Value]] | None = None,
) -> list[list[Value]]:
    """For traced code: one row of `vectors` sums for each entry of `left_starts`.

    sums[r][v] = initial[r][v] + the sum over k < depth of
        left[left_starts[r] + k * left_step] * vector v at right[right_start + k * right_step]

    The sums have `right`'s type. `left` needs no packing: a step of 1 reads its rows, a step of
    one row's length its columns. At an edge, repeat the last row's start and drop its sums.
    Rows x vectors + vectors + 1 should not exceed `cpu.VECTOR_REGISTERS`.
    """
    width = simd.lanes(right)
    initial = initial or [[simd.splat(right, 0)] * vectors for _ in left_starts]
    sums = [[Variable(start) for start in row] for row in initial]
    for k in loop(0, depth, unroll=True):
        columns = [
            simd.load(right, right_start + k * right_step + v * width) for v in range(vectors)
        ]
        for start, row in zip(left_starts, sums, strict=True):
            factor = left[start + k * left_step]
            for total, column in zip(row, columns, strict=True):
                total.value = simd.fma(factor, column, total.value)
    return [[total.value for total in row] for row in sums]


def column_group(X: Memory, at: Value) -> list[Value]:
    """To pack a right factor: `COLUMN_GROUP` columns from the cell `at` on, a row in each lane."""
    size = COLUMN_GROUP
    rows = [simd.load(X, at + row * X.shape[1], size) for row in range(LANES)]
    if size < LANES:
        rows = [simd.shuffle(rows[r], rows[r + size], range(LANES)) for r in range(size)]
    return transpose(rows)
