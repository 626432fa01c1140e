"""Products of sparse queries with many sparse rows, through an inverted index.

Each column lists the rows that have it, so a query touches only rows with which it shares a column
(Gustavson, ACM TOMS 4(3), 1978). In text, most of that work would fall on a few common columns.
Those are kept dense instead, in panels of rows, and multiplied by vector.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, either, loop, repeat_while, traced, when
from fastclf._compute.values import Cells, Index, Memory, Value
from fastclf._data.access import TracedCsr, row_cells
from fastclf._data.rows import Csr

PANEL = max(32, 4 * simd.lanes(np.float32))  # rows: whole lines of four vectors, in either type
# A column is common if more than one row in so many has it. Then vectors beat scattered additions,
# and the panels hold at most that many cells for each stored one.
_COMMON = 8

# (sum so far, the query's value, the rows' values) -> the new sum, to which a zero adds nothing.
Accumulate = Callable[[Value, Value, Value], Value]


class InvertedIndex(NamedTuple, Generic[Cells]):
    """The columns that some row has are terms, numbered from 1. Term 0 stands for all others."""

    terms: Cells  # of each column
    slots: Cells  # of each term in the panels, or -1 if it is rare
    panels: Cells  # (panel, slot, row in the panel)
    starts: Cells  # of each rare term's postings
    rows: Cells  # of the postings, ascending within a term
    values: Cells  # of the postings


class QueryTerms(NamedTuple, Generic[Cells]):
    """Queries as one index reads them: the common cells of each, and from its middle the rare."""

    starts: Cells
    middles: Cells
    places: Cells  # a common cell's slot, or a rare one's term
    values: Cells


@traced_kernel
def _count_terms(columns: Memory, terms: Memory, counts: Memory) -> Value:
    n_terms = Variable(1)
    for cell in loop(0, columns.size):
        with when(terms[columns[cell]] == 0):
            terms[columns[cell]] = n_terms.value
            n_terms.value += 1
        counts[terms[columns[cell]]] += 1
    return n_terms.value


@traced_kernel
def _post(X: TracedCsr, index: InvertedIndex[Memory], ends: Memory) -> None:
    for row in loop(0, X.indptr.size - 1):
        for column, value in row_cells(X, row):
            term = index.terms[column]
            with either(index.slots[term] >= 0) as (common, rare):
                with common:
                    index.panels[row // PANEL, index.slots[term], row % PANEL] = value
                with rare:
                    at = ends[term]
                    index.rows[at], index.values[at], ends[term] = row, value, at + 1


def invert(X: Csr, dtype: DTypeLike = np.float64) -> InvertedIndex:
    """Index rows without repeated columns, for products in `dtype`."""
    terms = np.zeros(X.n_columns, np.int32)  # pages that no column touches cost nothing
    counts = np.zeros(min(len(X.indices), X.n_columns) + 1, np.int64)
    counts = counts[: _count_terms(X.indices, terms, counts)]
    is_common = counts * _COMMON > X.shape[0]
    slots = np.where(is_common, is_common.cumsum() - 1, -1).astype(np.int32)
    panels = simd.aligned_empty((-(-X.shape[0] // PANEL), int(is_common.sum()), PANEL), dtype)
    panels.fill(0)
    starts = np.append(0, np.where(is_common, 0, counts).cumsum())
    rows, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], dtype)
    index = InvertedIndex(terms, slots, panels, starts, rows, values)
    _post(X, index, starts.copy())
    return index


@traced_kernel
def _sort_terms(X: TracedCsr, index: InvertedIndex[Memory], terms: QueryTerms[Memory]) -> None:
    for row in loop(0, terms.middles.size):
        front, back = Variable(X.indptr[row]), Variable(X.indptr[row + 1])
        for column, value in row_cells(X, row):
            term = index.terms[column]
            is_common = index.slots[term] >= 0
            at = simd.select(is_common, front.value, back.value - 1)
            terms.places[at] = simd.select(is_common, index.slots[term], term)
            terms.values[at] = value
            front.value += simd.select(is_common, 1, 0)
            back.value -= simd.select(is_common, 0, 1)
        terms.middles[row] = front.value


def as_terms(index: InvertedIndex, queries: Csr) -> QueryTerms:
    """The queries must have as many columns as the indexed rows."""
    n_cells = len(queries.data)
    places, values = np.empty(n_cells, np.int32), np.empty(n_cells, index.values.dtype)
    terms = QueryTerms(queries.indptr, np.empty(queries.shape[0], np.int64), places, values)
    _sort_terms(queries, index, terms)
    return terms


def _first_posting(index: InvertedIndex[Memory], low: Value, high: Value, row: Index) -> Value:
    """The first posting in [low, high) that is not before `row`, or `high`."""
    is_past = row >= index.panels.shape[0] * PANEL
    first = Variable(simd.select(is_past, high, low))
    count = Variable(simd.select(row > 0, high - first.value, 0))
    with repeat_while(lambda: count.value > 0):
        half = count.value >> 1
        first.value += simd.select(index.rows[first.value + half] < row, count.value - half, 0)
        count.value = half
    return first.value


def add_product(total: Value, value: Value, others: Value) -> Value:
    return simd.fma(value, others, total)


def block_products(
    index: InvertedIndex[Memory],
    terms: QueryTerms[Memory],
    queries: tuple[Index, Index],
    rows: tuple[Index, Index],
    out: Memory,
    at: Index,
    accumulate: Accumulate = add_product,
) -> None:
    """For traced code: write each query's products with some rows to a line of `out`, from `at`.

    `queries` and `rows` are (start, stop). The rows are whole panels, and past the last row come
    zeros. A sum has the same bits however the work is divided.
    """
    (start, stop), width, n_slots = rows, simd.lanes(out), index.panels.shape[1]

    def origin(query: Value) -> Value:
        return at + (query - queries[0]) * out.shape[-1] - start

    for first_row in loop(start, stop, PANEL):
        for query in loop(*queries):
            sums = {lane: Variable(simd.splat(out, 0)) for lane in range(0, PANEL, width)}
            for cell in loop(terms.starts[query], terms.middles[query]):
                column = first_row * n_slots + terms.places[cell] * PANEL
                for lane, total in sums.items():
                    others = simd.load(index.panels, column + lane)
                    total.value = accumulate(total.value, terms.values[cell], others)
            for lane, total in sums.items():
                simd.store(out, origin(query) + first_row + lane, total.value)
    for query in loop(*queries):
        for cell in loop(terms.middles[query], terms.starts[query + 1]):
            term, value = terms.places[cell], terms.values[cell]
            postings = index.starts[term], index.starts[term + 1]
            first, end = (_first_posting(index, *postings, row) for row in rows)
            for posting in loop(first, end):
                place = origin(query) + index.rows[posting]
                out[place] = accumulate(out[place], value, index.values[posting])


@traced
def row_products(
    index: InvertedIndex[Memory], terms: QueryTerms[Memory], query: Index, out: Memory, at: Index
) -> None:
    """Write one query's products with all rows to `out[at:]`, and zeros up to a whole panel."""
    every_row = 0, index.panels.shape[0] * PANEL
    block_products(index, terms, (query, query + 1), every_row, out, at)
