"""Distances from coordinate differences, in float64: the one arithmetic that every search uses.

A measure is a NamedTuple whose class chooses the compiled code. Its `reduce` turns differences
into a *reduced* distance, which orders rows as the distance does: for Euclid's, the square.
Rounding is monotonic, so reducing the gaps to a box gives a true lower bound for the rows in it.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numba.core import types

from fastclf._compute import Array, simd, vmath
from fastclf._compute.tracing import Variable, either, loop
from fastclf._compute.values import Index, Memory, Value

LARGEST = sys.float_info.max
BLOCK = 32  # rows stored together, column by column
MOST_NARROW_COLUMNS = 32
_STRANDS = 16


class Gaps:
    """`at(column)` gives `n_vectors` vectors of differences, each of `width` lanes."""

    def __init__(
        self, at: Callable[[Value], list[Value]], n_columns: Value, n_vectors: int, width: int
    ) -> None:
        self.at, self.n_columns, self.n_vectors, self.width = at, n_columns, n_vectors, width

    def zeros(self) -> list[Variable]:
        return [Variable(simd.splat(types.float64, 0, self.width)) for _ in range(self.n_vectors)]

    def each(self, columns: tuple[Index, Index] | None) -> Iterator[list[Value]]:
        return map(self.at, loop(*columns or (0, self.n_columns)))

    def fold(
        self, *steps: Callable[[Value, Value], Value], columns: tuple[Index, Index] | None = None
    ) -> list[list[Value]]:
        """For each `step(total, gap)`, its totals over a range of the columns, or over all."""
        totals = [self.zeros() for _ in steps]
        for gaps in self.each(columns):
            for step, running in zip(steps, totals, strict=True):
                for total, gap in zip(running, gaps, strict=True):
                    total.value = step(total.value, gap)
        return [[total.value for total in running] for running in totals]


def _add_square(total: Value, gap: Value) -> Value:
    return simd.fma(gap, gap, total)


def _add_size(total: Value, gap: Value) -> Value:
    return total + simd.absolute(gap)


def _keep_largest(total: Value, gap: Value) -> Value:
    return simd.maximum(simd.absolute(gap), total)


class Euclidean(NamedTuple):
    p: float = 2.0

    def reduce(self, gaps: Gaps) -> list[Value]:
        return gaps.fold(_add_square)[0]


class WideEuclidean(NamedTuple):
    """Sums in interleaved strands, so that a single pair of rows vectorises to the same bits.

    Blocks and their queries hold one strand after another: see `in_summing_order`.
    """

    p: float = 2.0

    def reduce(self, gaps: Gaps) -> list[Value]:
        totals, start = gaps.zeros(), Variable(0)
        for strand in loop(0, _STRANDS):
            stop = start.value + (gaps.n_columns - strand + _STRANDS - 1) // _STRANDS
            (parts,) = gaps.fold(_add_square, columns=(start.value, stop))
            start.value = stop
            for total, part in zip(totals, parts, strict=True):
                total.value += part
        return [total.value for total in totals]


class NanEuclidean(NamedTuple):
    """The mean square over the columns that both rows have; NaN if there is none."""

    p: float = 2.0

    def reduce(self, gaps: Gaps) -> list[Value]:
        squares, counts = gaps.fold(
            lambda total, gap: _add_square(total, simd.select(gap == gap, gap, 0.0)),
            lambda total, gap: total - simd.select(gap == gap, -1.0, 0.0),
        )
        return [square / count for square, count in zip(squares, counts, strict=True)]


class Manhattan(NamedTuple):
    p: float = 1.0

    def reduce(self, gaps: Gaps) -> list[Value]:
        return gaps.fold(_add_size)[0]


class Chebyshev(NamedTuple):
    p: float = float("inf")

    def reduce(self, gaps: Gaps) -> list[Value]:
        return gaps.fold(_keep_largest)[0]


class Hamming(NamedTuple):
    p: float = 0.0

    def reduce(self, gaps: Gaps) -> list[Value]:
        return gaps.fold(lambda total, gap: simd.select(gap != 0.0, total + 1.0, total))[0]


class Minkowski(NamedTuple):
    """The distance itself, in units of the largest gap so that no power overflows. Skips NaN."""

    p: float

    def reduce(self, gaps: Gaps) -> list[Value]:
        ((largest,),) = gaps.fold(_keep_largest)

        def add_power(total: Value, gap: Value) -> Value:
            size = simd.absolute(gap)
            ratio = simd.select(size < largest, size / largest, 1.0)
            return simd.select(size > 0.0, total + vmath.exp(self.p * vmath.log(ratio)), total)

        ((powers,),) = gaps.fold(add_power)
        return [largest * vmath.exp(vmath.log(powers) / self.p)]


Measure: TypeAlias = (
    Euclidean | WideEuclidean | NanEuclidean | Manhattan | Chebyshev | Hamming | Minkowski
)


@functools.lru_cache(4)
def _strand_order(n_columns: int) -> Array:
    return np.concatenate([np.arange(strand, n_columns, _STRANDS) for strand in range(_STRANDS)])


def in_summing_order(X: Array, measure: Measure) -> Array:
    """Rows whose columns `measure.reduce` can read from first to last."""
    if not isinstance(measure, WideEuclidean):
        return X
    return X.take(_strand_order(X.shape[1]), axis=1, mode="clip")


def block_distances(
    measure: Measure,
    blocks: Memory,
    start: Index,
    width: int,
    queries: Memory,
    members: list[Index],
) -> list[Value]:
    """For traced code: from each query in `members` to the `width` rows at offset `start`."""
    n_columns = queries.shape[1]

    def at(column: Index) -> list[Value]:
        values = simd.load(blocks, start + column * BLOCK, width)
        return [values - queries[query, column] for query in members]

    return measure.reduce(Gaps(at, n_columns, len(members), width))


def box_distances(
    measure: Measure, boxes: Memory, node: Index, width: int, queries: Memory, query: Index
) -> Value:
    """For traced code: lower bounds on the distances to the rows in a node's `width` boxes."""
    n_columns = queries.shape[1]

    def at(column: Index) -> list[Value]:
        start, value = (node * n_columns + column) * 2 * width, queries[query, column]
        low, high = simd.load(boxes, start, width), simd.load(boxes, start + width, width)
        return [simd.minimum(simd.maximum(low, value), high) - value]

    (bounds,) = measure.reduce(Gaps(at, n_columns, 1, width))
    # Our exp and log are accurate, but not monotonic to the last bit.
    return bounds * (1 - 1e-9) if isinstance(measure, Minkowski) else bounds


def _sum_pair(
    step: Callable[[Value, Value], Value], X: Memory, row: Index, queries: Memory, query: Index
) -> Value:
    total = Variable(0.0)
    for column in loop(0, X.shape[1]):
        total.value = step(total.value, X[row, column] - queries[query, column])
    return total.value


def manhattan_distance(X: Memory, row: Index, queries: Memory, query: Index) -> Value:
    """For traced code: one pair's, with the bits of `Manhattan`."""
    return _sum_pair(_add_size, X, row, queries, query)


def squared_distance(X: Memory, row: Index, queries: Memory, query: Index) -> Value:
    """For traced code: with the bits of `Euclidean` on narrow rows, else of `WideEuclidean`."""
    n_columns, total = X.shape[1], Variable(0.0)
    strands = Variable(simd.splat(queries, 0, _STRANDS))

    def add(load: Callable[..., Value], column: Index, *count: Index) -> None:
        values = simd.convert(load(X, (row, column), *count, _STRANDS), queries)
        gap = values - load(queries, (query, column), *count, _STRANDS)
        strands.value = _add_square(strands.value, gap)

    with either(n_columns <= MOST_NARROW_COLUMNS) as (narrow, wide):
        with narrow:
            total.value = _sum_pair(_add_square, X, row, queries, query)
        with wide:
            whole = n_columns & -_STRANDS
            for column in loop(0, whole, _STRANDS):
                add(simd.load, column)
            add(simd.load_first, whole, n_columns - whole)
            for strand in range(_STRANDS):
                total.value += simd.lane(strands.value, strand)
    return total.value
