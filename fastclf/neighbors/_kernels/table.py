"""Tables of the distances from a few queries to every row, and the smallest in each line."""

import math
from typing import Generic, NamedTuple

from fastclf._compute import cpu, simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.loops import each_bit, until_cancelled
from fastclf._compute.tracing import Variable, either, loop, when
from fastclf._compute.values import Cells, Index, Memory, Value
from fastclf.neighbors._kernels import measures, shortlist
from fastclf.neighbors._kernels.measures import BLOCK, Measure
from fastclf.neighbors._kernels.shortlist import Shortlists

GROUP = 4  # queries that share each load


class Filters(NamedTuple, Generic[Cells]):
    """Shortlist i is for query `queries[i]`, from the rows marked in `allowed[kinds[i]]`."""

    queries: Cells
    kinds: Cells
    allowed: Cells  # uint8, padded to whole blocks


def _measure_block(
    measure: Measure, blocks: Memory, block: Index, queries: Memory, table: Memory, first_row: Index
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
                    simd.store(table, (query, row), vector)
            with when(row + width > n_rows, likely=False):
                for query, vector in zip(members, found, strict=True):
                    simd.store_first(table, (query, row), vector, n_rows - row)


@traced_kernel
def measure_dense(
    measure: Measure, blocks: Memory, queries: Memory, table: Memory, cancel: Memory
) -> None:
    for block in until_cancelled(blocks.shape[0], cancel):
        _measure_block(measure, blocks, block, queries, table, block * BLOCK)


def _any_below(values: Value, bound: Value) -> Value:
    """Skips NaN. One mask for all registers, since gathering several is slow without AVX-512."""
    width = simd.lanes(values)
    least = simd.splat(values, math.inf, width)
    for at in range(0, values.lanes, width):
        least = simd.minimum(simd.shuffle(values, values, range(at, at + width)), least)
    return simd.mask_bits(least < bound) != 0


def offer(
    table: Memory,
    start: Index,
    first_row: Index,
    n_rows: Index,
    found: Shortlists[Memory],
    query: Index,
    filters: Filters[Memory] | None = None,
) -> None:
    """For traced code: offer the block of rows whose distances are at `start`; NaN is skipped."""
    count, worst = simd.minimum(n_rows - first_row, BLOCK), Variable(shortlist.bound(found, query))
    block = Variable(simd.splat(table, 0, BLOCK))
    with either(count == BLOCK) as (whole, last):
        with whole:
            block.value = simd.load(table, start, BLOCK)
        with last:
            block.value = simd.load_first(table, start, count, BLOCK)
    # Rows come in order, so one that ties with the k-th is wanted only for an empty place.
    is_open = worst.value == math.inf
    with when(_any_below(block.value, worst.value) | is_open, likely=False):
        is_number = simd.mask_bits(block.value == block.value)
        passing = simd.select(is_open, is_number, simd.mask_bits(block.value < worst.value))
        if filters is not None:
            allowed = simd.load(filters.allowed, (filters.kinds[query], first_row), BLOCK)
            passing &= simd.mask_bits(allowed != 0)
        for slot in each_bit(passing & ((1 << count) - 1)):
            with when(table[start + slot] <= worst.value):
                worst.value = shortlist.insert(found, query, table[start + slot], first_row + slot)


@traced_kernel
def select_smallest(
    table: Memory, filters: Filters[Memory] | None, found: Shortlists[Memory], cancel: Memory
) -> None:
    """Fill `found` from a whole table; without filters, each line is one query's."""
    n_lines, n_rows = table.shape
    for query in until_cancelled(n_lines if filters is None else filters.queries.size, cancel):
        shortlist.clear(found, query)
        line = query if filters is None else filters.queries[query]
        for row in loop(0, n_rows, BLOCK):
            offer(table, line * n_rows + row, row, n_rows, found, query, filters)


@traced_kernel
def search_dense(
    measure: Measure,
    blocks: Memory,
    n_rows: Index,
    queries: Memory,
    filters: Filters[Memory] | None,
    found: Shortlists[Memory],
    table: Memory,
    cancel: Memory,
) -> None:
    """`measure_dense` and `select_smallest` in turns, through a table that is one block wide."""
    n_lists = queries.shape[0] if filters is None else filters.queries.size
    for query in loop(0, n_lists):
        shortlist.clear(found, query)
    for block in until_cancelled(blocks.shape[0], cancel):
        _measure_block(measure, blocks, block, queries, table, 0)
        for query in loop(0, n_lists):
            line = query if filters is None else filters.queries[query]
            offer(table, line * BLOCK, block * BLOCK, n_rows, found, query, filters)
