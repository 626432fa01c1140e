"""Batches of kernel rows, for sparse input and for a precomputed matrix."""

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import loop
from fastclf._compute.values import Memory
from fastclf._data.inverted import InvertedIndex, QueryTerms, row_products
from fastclf.svm._kernels.functions import Function, Gaussian, finish
from fastclf.svm._kernels.panels import load_line, panel_width, store_line


@traced_kernel
def sparse_rows(
    function: Function,
    index: InvertedIndex[Memory],
    squares: Memory,
    terms: QueryTerms[Memory],
    query_squares: Memory,
    wanted: Memory,
    slots: Memory,
    cache: Memory,
) -> None:
    """cache[slots[i]] = K(query wanted[i], the indexed rows), given the squared norms of both."""
    n_rows = squares.size
    for i in loop(0, wanted.size):
        start, own = slots[i] * cache.shape[1], query_squares[wanted[i]]
        row_products(index, terms, wanted[i], cache, start)
        for at in loop(0, n_rows, panel_width(cache)):
            line = load_line(cache, start + at)
            if isinstance(function, Gaussian):
                for v, products in enumerate(line):
                    first = at + v * products.lanes
                    others = simd.load_first(squares, first, n_rows - first)
                    line[v] = simd.maximum(0.0, simd.fma(products, -2.0, others + own))
            store_line(cache, start + at, [finish(function, vector) for vector in line])


@traced_kernel
def copy_rows(matrix: Memory, rows: Memory, columns: Memory, slots: Memory, cache: Memory) -> None:
    """cache[slots[i]] = matrix[rows[i], columns], and then zeros."""
    for i in loop(0, rows.size):
        row, slot = rows[i], slots[i]
        for j in loop(0, columns.size):
            cache[slot, j] = matrix[row, columns[j]]
        for j in loop(columns.size, cache.shape[1]):
            cache[slot, j] = 0.0
