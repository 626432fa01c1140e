"""Distances between sparse rows, from their sizes and their overlap.

A row's size is the sum of its squares, or of its magnitudes. The reduced distance of two rows is
the sum of their sizes less twice their overlap: their dot product, or the magnitude that they
share. Where that difference cancels or overflows, the two rows are compared cell by cell.
"""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Generic, NamedTuple

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.loops import each_bit, until_cancelled
from fastclf._compute.tracing import Variable, loop, repeat_while, when
from fastclf._compute.values import Cells, Index, Memory, Operand, Value
from fastclf._data import inverted
from fastclf._data.access import TracedCsr, row_cells
from fastclf._data.inverted import InvertedIndex, QueryTerms
from fastclf.neighbors._kernels import measures, shortlist
from fastclf.neighbors._kernels.measures import BLOCK, Gaps, Measure
from fastclf.neighbors._kernels.shortlist import Shortlists
from fastclf.neighbors._kernels.table import offer

# The overlaps of so many queries and rows are held at once, and stay in the cache.
GROUP, STRIPE = 8, 2048
# As shares of the sizes' sum: a distance that has lost too many digits, and its greatest error.
_CANCELLED_BELOW, _ERROR = 1e-3, 1e-9


class SizedRows(NamedTuple, Generic[Cells]):
    """A `Csr` in float64. `sizes` is padded to whole blocks."""

    data: Cells
    indices: Cells
    indptr: Cells
    sizes: Cells


@traced_kernel
def fill_sizes(X: SizedRows[Memory], squared: Value) -> None:
    for row in loop(0, X.indptr.size - 1):
        total = Variable(0.0)
        for at in loop(X.indptr[row], X.indptr[row + 1]):
            total.value += simd.select(squared, X.data[at] * X.data[at], simd.absolute(X.data[at]))
        X.sizes[row] = total.value


class _MergedGaps(Gaps):
    """The differences in the columns that either of two rows stores."""

    def __init__(
        self, X: SizedRows[Memory], row: Index, queries: SizedRows[Memory], query: Index
    ) -> None:
        self.n_vectors, self.width, self._sides = 1, 1, ((X, row), (queries, query))

    def each(self, columns: tuple[Index, Index] | None) -> Iterator[list[Value]]:
        cells = [Variable(X.indptr[row]) for X, row in self._sides]
        stops = [X.indptr[row + 1] for X, row in self._sides]
        with repeat_while(lambda: (cells[0].value < stops[0]) | (cells[1].value < stops[1])):
            heads, values = [Variable(2**31), Variable(2**31)], [Variable(0.0), Variable(0.0)]
            for side, (X, _) in enumerate(self._sides):
                with when(cells[side].value < stops[side]):
                    heads[side].value = X.indices[cells[side].value]
            for side, (X, _) in enumerate(self._sides):
                with when(heads[side].value <= heads[1 - side].value):
                    values[side].value = X.data[cells[side].value]
                    cells[side].value += 1
            yield [simd.splat(values[0].value, values[0].value - values[1].value, 1)]


def _add_shared(total: Value, value: Value, others: Value) -> Value:
    """The lesser magnitude of two numbers, if they have one sign."""
    along = others * simd.copysign(1.0, value)
    return total + simd.minimum(simd.maximum(along, 0.0), simd.absolute(value))


def _to_distances(
    measure: Measure,
    X: SizedRows[Memory],
    first_row: Value,
    queries: SizedRows[Memory],
    query: Value,
    table: Memory,
    at: Value,
    bound: Operand,
) -> None:
    """Turn a block of overlaps into reduced distances, which may be rough beyond `bound`."""
    width, margins = simd.lanes(table), []
    for slot in range(0, BLOCK, width):
        both = simd.load(X.sizes, first_row + slot) + queries.sizes[query]
        distances = simd.fma(simd.load(table, at + slot), -2.0, both)
        simd.store(table, at + slot, distances)
        margins.append(simd.fma(both, -_CANCELLED_BELOW, distances) >= 0.0)
    is_careful = isinstance(measure, measures.Minkowski)  # sizes would overflow or vanish
    with when(is_careful or simd.mask_bits(~functools.reduce(operator.and_, margins)) != 0, False):
        both = simd.load(X.sizes, first_row, BLOCK) + queries.sizes[query]
        block = simd.load(table, at, BLOCK)
        is_sound = (block - both * _CANCELLED_BELOW >= 0.0) | (block - both * _ERROR > bound)
        exists = (1 << simd.minimum(X.indptr.size - 1 - first_row, BLOCK)) - 1
        for row in each_bit(exists if is_careful else exists & ~simd.mask_bits(is_sound)):
            (distance,) = measure.reduce(_MergedGaps(X, first_row + row, queries, query))
            simd.store(table, at + row, distance)


@traced_kernel
def search(
    measure: Measure,
    index: InvertedIndex[Memory],
    X: SizedRows[Memory],
    terms: QueryTerms[Memory],
    queries: SizedRows[Memory],
    found: Shortlists[Memory] | Memory,
    table: Memory,
    cancel: Memory,
) -> None:
    """Fill `found`, which may also be a matrix for every distance. `table` is GROUP by STRIPE."""
    n_rows, n_queries = X.indptr.size - 1, terms.middles.size
    accumulate = _add_shared if isinstance(measure, measures.Manhattan) else inverted.add_product
    if not isinstance(found, Memory):
        for query in loop(0, n_queries):
            shortlist.clear(found, query)
    for start in loop(0, n_rows, STRIPE):
        stripe = start, simd.minimum(start + STRIPE, X.sizes.size)
        for group in until_cancelled((n_queries + GROUP - 1) // GROUP, cancel):
            members = group * GROUP, simd.minimum((group + 1) * GROUP, n_queries)
            inverted.block_products(index, terms, members, stripe, table, 0, accumulate)
            for query in loop(*members):
                for row in loop(*stripe, BLOCK):
                    at = (query - members[0]) * STRIPE + row - start
                    bound = math.inf if isinstance(found, Memory) else shortlist.bound(found, query)
                    _to_distances(measure, X, row, queries, query, table, at, bound)
                    if isinstance(found, Memory):
                        block = simd.load(table, at, BLOCK)
                        simd.store_first(found, (query, row), block, n_rows - row)
                    else:
                        offer(table, at, row, n_rows, found, query)


@traced_kernel
def search_graph(graph: TracedCsr, found: Shortlists[Memory]) -> None:
    """Fill `found` from distances that are stored for only some rows."""
    for query in loop(0, graph.indptr.size - 1):
        shortlist.clear(found, query)
        for row, distance in row_cells(graph, query):
            shortlist.insert(found, query, distance, row)
