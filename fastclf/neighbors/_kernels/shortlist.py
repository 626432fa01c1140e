"""Where every search puts the rows that it finds: the k nearest, or all within a limit."""

import math
from typing import Generic, NamedTuple

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.loops import until_cancelled
from fastclf._compute.tracing import Variable, either, loop, traced, when
from fastclf._compute.values import Cells, Index, Memory, Value

STEP = 8
MOST_SORTED = 128
NO_ROW = 2**31 - 1  # marks an empty place, and sorts after every row

Entry = tuple[Value, Value]  # a distance and a row, or vectors of them


class Shortlists(NamedTuple, Generic[Cells]):
    """Each query's nearest rows so far, ranked by distance and then by row number.

    The matrices' width is a multiple of `STEP`, and place k - 1 always holds the k-th nearest.
    A short list stays sorted, by shifting whole vectors without a branch. A long one is a heap,
    stored backwards from that place, until `sort_heaps`.

    To find all rows within a limit, k is 1, that place holds the limit and NO_ROW throughout, and
    the rows go to `matches`.
    """

    distances: Cells
    rows: Cells
    k: int
    # Lines of (query << 32 | row, the bits of their distance), after a line that counts them.
    # The last line takes any overflow.
    matches: Cells


def _follows(entry: Entry, other: Entry) -> Value:
    return (entry[0] > other[0]) | ((entry[0] == other[0]) & (entry[1] > other[1]))


@traced
def clear(found: Shortlists[Memory], query: Index) -> None:
    with when(found.matches.size == 0):
        for at in loop(0, found.rows.shape[1], STEP):
            simd.store(found.distances, (query, at), simd.splat(found.distances, math.inf, STEP))
            simd.store(found.rows, (query, at), simd.splat(found.rows, NO_ROW, STEP))


@traced
def bound(found: Shortlists[Memory], query: Index) -> Value:
    """The distance beyond which no row is wanted."""
    return found.distances[query, found.k - 1]


@traced
def last_row(found: Shortlists[Memory], query: Index) -> Value:
    """Only an earlier row is wanted at exactly the bound."""
    return found.rows[query, found.k - 1]


def _shift_in(distances: Memory, rows: Memory, query: Index, entry: Entry) -> None:
    capacity, (distance, row) = distances.shape[1], entry
    one_back = range(STEP - 1, 2 * STEP - 1)
    earlier_distances = Variable(simd.splat(distances, -math.inf, STEP))
    earlier_rows = Variable(simd.splat(rows, 0, STEP))
    for at in loop(query * capacity, (query + 1) * capacity, STEP):
        held_distances, held_rows = simd.load(distances, at, STEP), simd.load(rows, at, STEP)
        moved_distances = simd.shuffle(earlier_distances.value, held_distances, one_back)
        moved_rows = simd.shuffle(earlier_rows.value, held_rows, one_back)
        arriving = simd.select(_follows((moved_distances, moved_rows), entry), moved_rows, row)
        is_displaced = _follows((held_distances, held_rows), entry)
        simd.store(rows, at, simd.select(is_displaced, arriving, held_rows))
        simd.store(
            distances, at, simd.minimum(simd.maximum(moved_distances, distance), held_distances)
        )
        earlier_distances.value, earlier_rows.value = held_distances, held_rows


def _replace_root(distances: Memory, rows: Memory, root: Value, size: Index, entry: Entry) -> None:
    def held(node: Value) -> Entry:
        return distances[root - node], rows[root - node]

    depth = simd.bit_length(size) - 1
    hole = Variable(0)
    for _ in loop(0, depth):
        left, right = (simd.minimum(2 * hole.value + side, size - 1) for side in (1, 2))
        child = simd.select(_follows(held(right), held(left)), right, left)
        rises = (2 * hole.value + 1 < size) & _follows(held(child), entry)
        distances[root - hole.value], rows[root - hole.value] = held(child)
        hole.value = simd.select(rises, child, hole.value)
    distances[root - hole.value], rows[root - hole.value] = entry


def insert(found: Shortlists[Memory], query: Index, distance: Value, row: Value) -> Value:
    """For traced code: take in a row if it is wanted, and return the new bound."""
    distances, rows, k, matches = found
    last, entry = query * distances.shape[1] + k - 1, (distance, row)
    with either((k <= MOST_SORTED) & (matches.size == 0)) as (short, otherwise):
        with short:
            _shift_in(distances, rows, query, entry)
        with otherwise, when(_follows((distances[last], rows[last]), entry), likely=False):
            with when(matches.size == 0):
                _replace_root(distances, rows, last, k, entry)
            with when(matches.size > 0):
                matches[0] += 1
                at = 2 * simd.minimum(matches[0], matches.shape[0] - 1)
                matches[at] = (query << 32) | row
                matches[at + 1] = simd.reinterpret(simd.convert(distance, distances), matches)
    return distances[last]


@traced_kernel
def sort_heaps(found: Shortlists[Memory], cancel: Memory) -> None:
    distances, rows, k, _ = found
    for query in until_cancelled(rows.shape[0], cancel):
        first = query * rows.shape[1]
        root = first + k - 1
        for at in loop(first, root):
            leaf = distances[at], rows[at]
            distances[at], rows[at] = distances[root], rows[root]
            _replace_root(distances, rows, root, root - at, leaf)
        for step in loop(0, k >> 1):
            for array in (distances, rows):
                array[first + step], array[root - step] = array[root - step], array[first + step]


def ceiling(values: Value, k: Index) -> Value:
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
