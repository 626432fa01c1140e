"""Distances from coordinate differences, in float64: the one arithmetic that every search uses.

A measure is a NamedTuple whose class chooses the compiled code. Its `reduce` turns differences
into a *reduced* distance, which orders rows as the distance does: for Euclid's, the square.
Rounding is monotonic, so reducing the gaps to a box gives a true lower bound for the rows in it.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import types

from fastclf._compute import simd, vmath
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value

LARGEST = sys.float_info.max
BLOCK = 32  # rows stored together, column by column
MOST_NARROW_COLUMNS = 32
_STRANDS = 16


class Gaps(NamedTuple):
    """`at(column)` gives `n_vectors` vectors of differences, each of `width` lanes."""

    at: Callable[[Any], list[Value]]
    n_columns: Value
    n_vectors: int
    width: int

    def zeros(self) -> list[Variable]:
        return [Variable(simd.splat(types.float64, 0, self.width)) for _ in range(self.n_vectors)]

    def fold(self, *steps: Callable[..., Value], start: Any = 0, stride: int = 1) -> list[Any]:
        """For each `step(total, gap)`, its totals over the columns."""
        totals = [self.zeros() for _ in steps]
        for column in loop(start, self.n_columns, stride):
            for index, gap in enumerate(self.at(column)):
                for step, running in zip(steps, totals, strict=True):
                    running[index].value = step(running[index].value, gap)
        return [[total.value for total in running] for running in totals]


def _add_square(total: Value, gap: Value) -> Value:
    return simd.fma(gap, gap, total)


def _keep_largest(total: Value, gap: Value) -> Value:
    return simd.maximum(simd.absolute(gap), total)


class Euclidean(NamedTuple):
    p: float = 2.0

    def reduce(self, gaps: Gaps) -> list[Value]:
        return gaps.fold(_add_square)[0]


class WideEuclidean(NamedTuple):
    """Sums in interleaved strands, so that a single pair of rows vectorises to the same bits."""

    p: float = 2.0

    def reduce(self, gaps: Gaps) -> list[Value]:
        totals = gaps.zeros()
        for strand in loop(0, _STRANDS):
            (parts,) = gaps.fold(_add_square, start=strand, stride=_STRANDS)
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
        return gaps.fold(lambda total, gap: total + simd.absolute(gap))[0]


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


def block_distances(
    measure: Any, blocks: Memory, start: Any, width: int, queries: Memory, members: list[Any]
) -> list[Value]:
    """For traced code: from each query in `members` to the `width` rows at offset `start`."""
    n_columns = queries.shape[1]

    def at(column: Any) -> list[Value]:
        values = simd.load(blocks, start + column * BLOCK, width)
        return [values - queries[query * n_columns + column] for query in members]

    return measure.reduce(Gaps(at, n_columns, len(members), width))


def box_distances(
    measure: Any, boxes: Memory, node: Any, width: int, queries: Memory, query: Any
) -> Value:
    """For traced code: lower bounds on the distances to the rows in a node's `width` boxes."""
    n_columns = queries.shape[1]

    def at(column: Any) -> list[Value]:
        start, value = (node * n_columns + column) * 2 * width, queries[query * n_columns + column]
        low, high = simd.load(boxes, start, width), simd.load(boxes, start + width, width)
        return [simd.minimum(simd.maximum(low, value), high) - value]

    (bounds,) = measure.reduce(Gaps(at, n_columns, 1, width))
    # Our exp and log are accurate, but not monotonic to the last bit.
    return bounds * (1 - 1e-9) if isinstance(measure, Minkowski) else bounds


@traced
def squared_distance(X: Memory, row: Any, queries: Memory, query: Any) -> Value:
    """One pair's, with the bits of `Euclidean` on narrow rows and of `WideEuclidean` on others."""
    n_columns = X.shape[1]
    row_start, query_start = row * n_columns, query * n_columns
    total = Variable(0.0)
    with when(n_columns <= MOST_NARROW_COLUMNS):
        for column in loop(0, n_columns):
            gap = X[row_start + column] - queries[query_start + column]
            total.value = _add_square(total.value, gap)
    with when(n_columns > MOST_NARROW_COLUMNS):
        strands = Variable(simd.splat(queries, 0, _STRANDS))

        def add(load: Callable[..., Value], column: Any, *count: Any) -> None:
            values = simd.convert(load(X, row_start + column, *count, _STRANDS), queries)
            gap = values - load(queries, query_start + column, *count, _STRANDS)
            strands.value = _add_square(strands.value, gap)

        whole = n_columns & -_STRANDS
        for column in loop(0, whole, _STRANDS):
            add(simd.load, column)
        add(simd.load_first, whole, n_columns - whole)
        for strand in range(_STRANDS):
            total.value += simd.lane(strands.value, strand)
    return total.value
