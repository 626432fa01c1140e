"""Tables of the distances from a few queries to every row, and the smallest in each line."""

import math
from typing import Any, NamedTuple

from fastclf._compute import Array, atomics, cpu, simd
from fastclf._compute.jit import helper, kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value
from fastclf.neighbors._kernels import measures, shortlist
from fastclf.neighbors._kernels.measures import BLOCK

GROUP = 4  # queries that share each load


@traced
def _measure_block(
    measure: Any, blocks: Memory, block: Any, queries: Memory, table: Memory, first_row: Any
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
            start, row = block * queries.shape[1] * BLOCK + slot, first_row + slot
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
        _measure_block(measure, blocks, block, queries, table, block * BLOCK)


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


class Demands(NamedTuple):
    """Shortlist i is for query `queries[i]`, from the rows marked in `allowed[kinds[i]]`."""

    queries: Array
    kinds: Array
    allowed: Array  # uint8, padded to whole blocks


def _any_below(values: Value, bound: Value) -> Value:
    """Skips NaN. One mask for all registers, since gathering several is slow without AVX-512."""
    width = simd.lanes(values)
    least = simd.splat(values, math.inf, width)
    for at in range(0, values.lanes, width):
        least = simd.minimum(simd.shuffle(values, values, range(at, at + width)), least)
    return simd.mask_bits(least < bound) != 0


@traced
def _offer(
    table: Memory,
    column: Any,
    first_row: Any,
    n_rows: Any,
    demands: Any,
    index: Any,
    k: Any,
    distances: Memory,
    rows: Memory,
) -> None:
    """Offer a shortlist the block of rows whose distances start at `column`; NaN is skipped."""
    start = (index if demands is None else demands.queries[index]) * table.shape[1] + column
    last, count = index * distances.shape[1] + k - 1, simd.minimum(n_rows - first_row, BLOCK)
    worst, found = Variable(distances[last]), Variable(simd.splat(table, 0, BLOCK))
    with when(count == BLOCK, likely=True):
        found.value = simd.load(table, start, BLOCK)
    with when(count < BLOCK, likely=False):
        found.value = simd.load_first(table, start, count, BLOCK)
    # Rows come in order, so one that ties with the k-th is wanted only for an empty place.
    has_room = rows[last] == shortlist.NO_ROW
    with when(_any_below(found.value, worst.value) | has_room, likely=False):
        is_number = simd.mask_bits(found.value == found.value)
        passing = Variable(
            simd.select(has_room, is_number, simd.mask_bits(found.value < worst.value))
        )
        passing.value &= (1 << count) - 1
        if demands is not None:
            at = demands.kinds[index] * demands.allowed.shape[1] + first_row
            passing.value &= simd.mask_bits(simd.load(demands.allowed, at, BLOCK) != 0)
        for _ in loop(0, simd.count_bits(passing.value)):
            slot = simd.lowest_bit(passing.value)
            passing.value &= passing.value - 1
            distance = simd.convert(table[start + slot], distances)
            with when(distance <= worst.value):
                worst.value = shortlist.insert(
                    distances, rows, index, k, distance, first_row + slot
                )


@kernel
def select_smallest(
    table: Array, demands: Demands | None, k: int, distances: Array, rows: Array, cancel: Array
) -> None:
    """Fill the shortlists from a whole table; without demands, one for each line."""
    n_rows = table.shape[1]
    for index in range(len(rows)):
        if atomics.is_cancelled(cancel):
            return
        shortlist.clear(distances, rows, index)
        for start in range(0, n_rows, BLOCK):
            _offer(table, start, start, n_rows, demands, index, k, distances, rows)


@kernel
def search_dense(
    measure: Any,
    blocks: Array,
    n_rows: int,
    queries: Array,
    demands: Demands | None,
    k: int,
    distances: Array,
    rows: Array,
    table: Array,
    cancel: Array,
) -> None:
    """`measure_dense` and `select_smallest` in turns, through a table that is one block wide."""
    for index in range(len(rows)):
        shortlist.clear(distances, rows, index)
    for block in range(len(blocks)):
        if atomics.is_cancelled(cancel):
            return
        _measure_block(measure, blocks, block, queries, table, 0)
        for index in range(len(rows)):
            _offer(table, 0, block * BLOCK, n_rows, demands, index, k, distances, rows)
