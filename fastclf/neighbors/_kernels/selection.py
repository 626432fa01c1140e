"""Quickselect on distinct int64 keys (Hoare, CACM 4(7), 1961), partitioning without branches."""

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import helper
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Index, Memory, Value


@traced
def _partition(keys: Memory, low: Index, high: Index) -> Value:
    """Move the lesser of two or more distinct keys to the front; neither part is left empty."""
    size = high - low
    first, second, third = (keys[low + ((size * share) >> 3)] for share in (1, 4, 7))
    lesser, greater = simd.minimum(first, second), simd.maximum(first, second)
    pivot = simd.select(size > 2, simd.maximum(lesser, simd.minimum(greater, third)), greater)
    border = Variable(low)
    for at in loop(low, high, unroll=True):
        key = keys[at]
        keys[at] = keys[border.value]
        keys[border.value] = key
        border.value += simd.convert(key < pivot, types.int64)
    return border.value


@helper(inline=True)
def select(keys: Array, low: int, middle: int, high: int) -> None:
    """Reorder `keys[low:high]` so that the least come before `middle`."""
    while low < middle < high:
        border = _partition(keys, low, high)
        is_short = border <= middle
        low, high = simd.select(is_short, border, low), simd.select(is_short, high, border)
