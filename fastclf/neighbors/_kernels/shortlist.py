"""Each query's nearest rows so far, sorted by distance and then by row number.

A shortlist is one row of a float64 and of an int64 matrix, whose width is a multiple of `STEP`.
Insertion shifts whole vectors without a branch, which beats a heap up to thousands of entries.
"""

import math
from typing import Any

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Memory, Value

STEP = 8
NO_ROW = 2**31 - 1  # marks an empty place, and sorts after every row


@traced
def clear(distances: Memory, rows: Memory, query: Any) -> None:
    capacity = distances.shape[1]
    for at in loop(query * capacity, (query + 1) * capacity, STEP):
        simd.store(distances, at, simd.splat(distances, math.inf, STEP))
        simd.store(rows, at, simd.splat(rows, NO_ROW, STEP))


@traced
def insert(distances: Memory, rows: Memory, query: Any, distance: Value, row: Value) -> None:
    """Put a row in its place, if it has one; the last entry drops out."""
    capacity = distances.shape[1]
    one_back = range(STEP - 1, 2 * STEP - 1)
    earlier_distances = Variable(simd.splat(distances, -math.inf, STEP))
    earlier_rows = Variable(simd.splat(rows, 0, STEP))

    def follows(their_distances: Value, their_rows: Value) -> Value:
        return (their_distances > distance) | ((their_distances == distance) & (their_rows > row))

    for at in loop(query * capacity, (query + 1) * capacity, STEP):
        held_distances, held_rows = simd.load(distances, at, STEP), simd.load(rows, at, STEP)
        moved_distances = simd.shuffle(earlier_distances.value, held_distances, one_back)
        moved_rows = simd.shuffle(earlier_rows.value, held_rows, one_back)
        arriving = simd.select(follows(moved_distances, moved_rows), moved_rows, row)
        simd.store(rows, at, simd.select(follows(held_distances, held_rows), arriving, held_rows))
        simd.store(
            distances, at, simd.minimum(simd.maximum(moved_distances, distance), held_distances)
        )
        earlier_distances.value, earlier_rows.value = held_distances, held_rows


def ceiling(values: Value, k: Any) -> Value:
    """For traced code: a number that at least k lanes do not exceed, for k up to `STEP`."""
    while values.lanes > STEP:
        half = values.lanes // 2
        low, high = (simd.shuffle(values, values, range(at, at + half)) for at in (0, half))
        values = simd.minimum(low, high)
    ranks = [
        simd.convert(simd.shuffle(values, values, [lane] * STEP) < values, k)
        for lane in range(STEP)
    ]
    return simd.max_lane(simd.select(sum(ranks[1:], ranks[0]) < k, values, 0.0))
