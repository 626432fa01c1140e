"""Each query's nearest rows so far, ranked by distance and then by row number.

A shortlist is one row of a float64 and of an int64 matrix, whose width is a multiple of `STEP`.
Place k - 1 always holds the k-th nearest. A short one stays sorted, by shifting whole vectors
without a branch. A long one is a heap, stored backwards from that place, until `sort_heaps`.
"""

import math
from typing import Any

from numba.core import types

from fastclf._compute import Array, atomics, simd
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value

STEP = 8
MOST_SORTED = 128
NO_ROW = 2**31 - 1  # marks an empty place, and sorts after every row

Entry = tuple[Value, Value]  # a distance and a row, or vectors of them


def _follows(entry: Entry, other: Entry) -> Value:
    return (entry[0] > other[0]) | ((entry[0] == other[0]) & (entry[1] > other[1]))


@traced
def clear(distances: Memory, rows: Memory, query: Any) -> None:
    capacity = distances.shape[1]
    for at in loop(query * capacity, (query + 1) * capacity, STEP):
        simd.store(distances, at, simd.splat(distances, math.inf, STEP))
        simd.store(rows, at, simd.splat(rows, NO_ROW, STEP))


def _shift_in(distances: Memory, rows: Memory, query: Any, entry: Entry) -> None:
    capacity, (distance, row) = distances.shape[1], entry
    one_back = range(STEP - 1, 2 * STEP - 1)
    earlier_distances = Variable(simd.splat(distances, -math.inf, STEP))
    earlier_rows = Variable(simd.splat(rows, 0, STEP))
    for at in loop(query * capacity, (query + 1) * capacity, STEP):
        held_distances, held_rows = simd.load(distances, at, STEP), simd.load(rows, at, STEP)
        moved_distances = simd.shuffle(earlier_distances.value, held_distances, one_back)
        moved_rows = simd.shuffle(earlier_rows.value, held_rows, one_back)
        arriving = simd.select(_follows((moved_distances, moved_rows), entry), moved_rows, row)
        gives_way = _follows((held_distances, held_rows), entry)
        simd.store(rows, at, simd.select(gives_way, arriving, held_rows))
        simd.store(
            distances, at, simd.minimum(simd.maximum(moved_distances, distance), held_distances)
        )
        earlier_distances.value, earlier_rows.value = held_distances, held_rows


def _replace_root(distances: Memory, rows: Memory, root: Value, size: Any, entry: Entry) -> None:
    def held(node: Value) -> Entry:
        return distances[root - node], rows[root - node]

    depth = (simd.reinterpret(simd.convert(size, distances), types.int64) >> 52) - 1023
    hole = Variable(0)
    for _ in loop(0, depth):
        left, right = (simd.minimum(2 * hole.value + side, size - 1) for side in (1, 2))
        child = simd.select(_follows(held(right), held(left)), right, left)
        rises = (2 * hole.value + 1 < size) & _follows(held(child), entry)
        distances[root - hole.value], rows[root - hole.value] = held(child)
        hole.value = simd.select(rises, child, hole.value)
    distances[root - hole.value], rows[root - hole.value] = entry


@traced
def insert(
    distances: Memory, rows: Memory, query: Any, k: Any, distance: Value, row: Value
) -> Value:
    """Take in a row if it is among the k nearest, and return the k-th distance."""
    last, entry = query * distances.shape[1] + k - 1, (distance, row)
    with when(k <= MOST_SORTED, likely=True):
        _shift_in(distances, rows, query, entry)
    with when(k > MOST_SORTED, likely=False), when(_follows((distances[last], rows[last]), entry)):
        _replace_root(distances, rows, last, k, entry)
    return distances[last]


@traced
def _sort_heap(distances: Memory, rows: Memory, query: Any, k: Any) -> None:
    first = query * distances.shape[1]
    root = first + k - 1
    for at in loop(first, root):
        leaf = distances[at], rows[at]
        distances[at], rows[at] = distances[root], rows[root]
        _replace_root(distances, rows, root, root - at, leaf)
    for step in loop(0, k >> 1):
        for array in (distances, rows):
            array[first + step], array[root - step] = array[root - step], array[first + step]


@kernel
def sort_heaps(distances: Array, rows: Array, k: int, cancel: Array) -> None:
    for query in range(len(rows)):
        if atomics.is_cancelled(cancel):
            return
        _sort_heap(distances, rows, query, k)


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
