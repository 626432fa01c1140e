"""Tables of the distances from a few queries to every row, and the smallest in each line."""

import math
from typing import Any, NamedTuple

from fastclf._compute import Array, atomics, cpu, simd
from fastclf._compute.jit import helper, kernel
from fastclf._compute.tracing import loop, traced, when
from fastclf._compute.values import Memory, Value
from fastclf.neighbors._kernels import measures, shortlist
from fastclf.neighbors._kernels.measures import BLOCK

GROUP = 4  # queries that share each load


@traced
def _measure_block(
    measure: Any, blocks: Memory, block: Any, queries: Memory, table: Memory
) -> None:
    n_queries, n_rows = table.shape
    group = 1 if isinstance(measure, measures.Minkowski) else GROUP
    # Half the registers hold sums.
    width = cpu.VECTOR_REGISTERS // 2 // GROUP * simd.lanes(blocks)
    if isinstance(measure, measures.NanEuclidean):
        width //= 2
    for first in loop(0, n_queries, group):
        members = [simd.minimum(first + member, n_queries - 1) for member in range(group)]
        for slot in loop(0, BLOCK, width):
            start, row = block * queries.shape[1] * BLOCK + slot, block * BLOCK + slot
            found = measures.block_distances(measure, blocks, start, width, queries, members)
            with when(row + width <= n_rows, likely=True):
                for query, vector in zip(members, found, strict=True):
                    simd.store(table, query * n_rows + row, vector)
            with when(row + width > n_rows, likely=False):
                for query, vector in zip(members, found, strict=True):
                    simd.store_first(table, query * n_rows + row, vector, n_rows - row)


@kernel
def measure_dense(measure: Any, blocks: Array, queries: Array, table: Array, cancel: Array) -> None:
    for block in range(len(blocks)):
        if atomics.is_cancelled(cancel):
            return
        _measure_block(measure, blocks, block, queries, table)


class Compressed(NamedTuple):
    """The arrays of a CSR or CSC matrix with sorted indices."""

    starts: Array
    indices: Array
    values: Array


@helper
def _merged_distance(X: Compressed, row: int, queries: Compressed, query: int, p: int) -> float:
    at, stop = X.starts[row], X.starts[row + 1]
    other, other_stop = queries.starts[query], queries.starts[query + 1]
    total = 0.0
    while at < stop or other < other_stop:
        column = X.indices[at] if at < stop else shortlist.NO_ROW
        other_column = queries.indices[other] if other < other_stop else shortlist.NO_ROW
        gap = 0.0
        if column <= other_column:
            gap += X.values[at]
            at += 1
        if other_column <= column:
            gap -= queries.values[other]
            other += 1
        total = total + abs(gap) if p == 1 else math.hypot(total, gap)
    return total


@kernel
def measure_sparse(
    X: Compressed,
    columns: Compressed,
    sizes: Array,
    queries: Compressed,
    query_sizes: Array,
    p: int,
    table: Array,
    cancel: Array,
) -> None:
    """Distances for p = 1 or 2, from each row's size (its sum of p-th powers) and the overlaps.

    Where that difference cancels, overflows or underflows, the two rows are compared directly.
    """
    for query in range(len(table)):
        if atomics.is_cancelled(cancel):
            return
        line = table[query]
        for row in range(len(line)):
            line[row] = 0.0
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            column, value = queries.indices[entry], queries.values[entry]
            for at in range(columns.starts[column], columns.starts[column + 1]):
                other = columns.values[at]
                if p == 2:
                    line[columns.indices[at]] += value * other
                elif (value > 0) == (other > 0):
                    line[columns.indices[at]] += min(abs(value), abs(other))
        for row in range(len(line)):
            both = sizes[row] + query_sizes[query]
            power = both - 2 * line[row]
            if power > 1e-3 * both + 1e-280:
                line[row] = power if p == 1 else math.sqrt(power)
            else:
                line[row] = _merged_distance(X, row, queries, query, p)


@traced
def _passing(table: Memory, line: Any, start: Any, worst: Value, allowed: Any, kind: Any) -> Value:
    n_rows = table.shape[1]
    count = simd.minimum(n_rows - start, BLOCK)
    passes = simd.load_first(table, line * n_rows + start, count, BLOCK) <= worst
    if allowed is not None:
        passes &= simd.load(allowed, kind * allowed.shape[1] + start, BLOCK) != 0
    return simd.mask_bits(passes) & ((1 << count) - 1)


@kernel
def select_smallest(
    table: Array,
    lines: Array,
    allowed: Array | None,
    kinds: Array,
    k: int,
    distances: Array,
    rows: Array,
) -> None:
    """Shortlist i gets the smallest in `table[lines[i]]`, skipping NaN.

    Only rows marked in `allowed[kinds[i]]` count; it is uint8, padded to whole blocks.
    """
    for query in range(len(lines)):
        shortlist.clear(distances, rows, query)
        line, worst = lines[query], math.inf
        for start in range(0, table.shape[1], BLOCK):
            passing = _passing(table, line, start, worst, allowed, kinds[query])
            while passing:
                row = start + simd.lowest_bit(passing)
                passing &= passing - 1
                if table[line, row] < worst or worst == math.inf:
                    shortlist.insert(distances, rows, query, table[line, row], row)
                    worst = distances[query, k - 1]
