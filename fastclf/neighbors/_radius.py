"""All the rows within a radius of each query."""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array, sorting
from fastclf._compute.threads import raise_if_cancelled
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


def _sort(keys: Array, riders: Array) -> None:
    """Stably and in place, moving eight bytes of `riders` with each key."""
    raise_if_cancelled()
    scratch = sorting.scratch_around(np.empty_like(keys), np.empty(len(keys)))
    sorting.sort(keys, riders.view(np.float64), scratch)


def _in_order(found: Matches, radii: Array, by_distance: bool) -> Neighborhoods:
    distances, keys = found
    if distances.max(initial=0) > radii.min():
        is_within = distances <= radii[keys >> 32]
        distances, keys = distances[is_within], keys[is_within]
    _sort(keys, distances)
    starts = keys.searchsorted(np.arange(len(radii) + 1, dtype=np.int64) << 32)
    if by_distance:
        order = np.arange(len(keys), dtype=np.int64)
        _sort((distances + 0.0).view(np.int64), order)  # from +0 on, bits are in numeric order
        _sort(keys[order] >> 32, order)
        distances, keys = distances[order], keys[order]
    return Neighborhoods(distances, keys & ROW_BITS, starts)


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
        firsts = starts[:-1][where]
        if isinstance(where, slice):
            places: slice | Array = slice(firsts[0], firsts[0] + len(chunk.rows))
        else:
            places = (firsts - chunk.starts[:-1]).repeat(np.diff(chunk.starts))
            places += np.arange(len(places))
        distances[places], rows[places] = chunk.distances, chunk.rows
    return Neighborhoods(distances, rows, starts)
