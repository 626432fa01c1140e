"""Hashes of rows, which tell copies of a record from other rows."""

from typing import TypeVar

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Memory, Value, cast

Words = TypeVar("Words", Array, Value)


def scrambled(words: Words) -> Words:
    """Of uint64, in NumPy or in traced code."""
    words = (words ^ words >> 32) * 0x9E3779B97F4A7C15
    return words ^ words >> 29


@traced_kernel
def hash_rows(cells: Memory, first_column: Value, out: Memory) -> None:
    """Sums over the cells, so that a column's part can be taken out again."""
    for row in loop(0, out.size):
        total = Variable(cast(0, types.uint64))
        for at in loop(0, cells.shape[1]):
            bits = simd.reinterpret(cast(cells[row, at], types.float64), types.uint64)
            total.value += scrambled(scrambled(bits) + cast(first_column + at, types.uint64))
        out[row] = total.value
