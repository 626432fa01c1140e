"""All the rows within a radius of each query."""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array, sorting
from fastclf.neighbors._index import Index
from fastclf.neighbors._kernels.rows import ROW_BITS
from fastclf.neighbors._metric import Scanned
from fastclf.neighbors._requests import Matches, Within

_PROBES = 8  # queries that tell how many rows to expect for each
_FEW_QUERIES = 64


class Neighborhoods(NamedTuple):
    """Query i has the distances and rows from `starts[i]` to `starts[i + 1]`."""

    distances: Array
    rows: Array
    starts: Array


def _sorted_by(keys: Array, order: Array) -> Array:
    """`order`, sorted stably by the keys that it names."""
    keys, riders = keys[order], order.view(np.float64)
    sorting.sort(keys, riders, sorting.scratch_around(np.empty_like(keys), np.empty_like(riders)))
    return order


def _in_order(found: Matches, radii: Array, by_distance: bool) -> Neighborhoods:
    queries = found.keys >> 32
    order = _sorted_by(found.keys, np.flatnonzero(found.distances <= radii[queries]))
    if by_distance:  # numbers from +0 on are in the order of their bits
        order = _sorted_by(queries, _sorted_by((found.distances + 0.0).view(np.int64), order))
    starts = queries[order].searchsorted(np.arange(len(radii) + 1))
    return Neighborhoods(found.distances[order], found.keys[order] & ROW_BITS, starts)


def _count(where: slice | Array, found: Matches) -> int:
    return len(found.keys)


def rows_within(
    index: Index,
    queries: Scanned,
    radii: Array,
    by_distance: bool,
    n_jobs: int | None,
    verbose: int,
) -> Neighborhoods:
    """Each query's rows ascend, or come nearest first."""
    n_queries, expected = len(radii), 32
    if n_queries > _FEW_QUERIES:
        probes = np.arange(0, n_queries, n_queries // _PROBES)
        request = Within(radii[probes], expected)
        sample = queries._replace(rows=queries.rows.take(probes))
        sizes = index.search(sample, request, _count, 1, 0)
        expected = sum(sizes) // len(probes) + 1

    def arrange(where: slice | Array, found: Matches) -> tuple[slice | Array, Neighborhoods]:
        return where, _in_order(found, radii[where], by_distance)

    chunks = index.search(queries, Within(radii, expected), arrange, n_jobs, verbose)
    starts = np.zeros(n_queries + 1, np.int64)
    for where, chunk in chunks:
        starts[1:][where] = np.diff(chunk.starts)
    np.cumsum(starts, out=starts)
    distances, rows = np.empty(starts[-1]), np.empty(starts[-1], np.int64)
    while chunks:  # each is freed once it is copied
        where, chunk = chunks.pop()
        shifts = (starts[:-1][where] - chunk.starts[:-1]).repeat(np.diff(chunk.starts))
        places = shifts + np.arange(len(shifts))
        distances[places], rows[places] = chunk.distances, chunk.rows
    return Neighborhoods(distances, rows, starts)
