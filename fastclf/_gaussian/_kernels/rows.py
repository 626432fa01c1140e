"""Reading weighted rows in traced code."""

from collections.abc import Iterator

import numpy as np
from numba.core import types

from fastclf._compute import simd
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Memory, Value

UNWEIGHTED = np.empty(0)  # every row counts once


def row_weight(weights: Memory, row: Value) -> Value:
    weight = Variable(1.0)
    with when(weights.size > 0):
        weight.value = weights[row]
    return weight.value


def vectors(array: Memory, at: Index, count: Value) -> Iterator[tuple[Value, Value]]:
    """`count` cells as (offset, float64 vector) pairs, the last one padded with zeros."""
    whole = count & -LANES
    for offset in loop(0, whole, LANES):
        yield offset, simd.convert(simd.load(array, at + offset, LANES), types.float64)
    with when(whole < count):
        rest = simd.load_first(array, at + whole, count - whole, LANES)
        yield whole, simd.convert(rest, types.float64)
