"""What a search is asked for, the k nearest rows or all within a radius, and what that costs."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import round_up
from fastclf._compute.threads import cancel_flag, map_rows, raise_if_cancelled
from fastclf._estimator.progress import progress
from fastclf.neighbors._kernels import shortlist
from fastclf.neighbors._kernels.rows import ROW_BITS
from fastclf.neighbors._kernels.shortlist import MOST_SORTED, NO_ROW, STEP, Shortlists
from fastclf.neighbors._metric import Metric


class Neighbors(NamedTuple):
    """A line for each query, nearest first. Empty places hold infinity and NO_ROW."""

    distances: Array
    rows: Array


class Matches(NamedTuple):
    """Pairs of a query and a row, in no order."""

    distances: Array
    keys: Array  # query << 32 | row


Found = TypeVar("Found", Neighbors, Matches)
Result = TypeVar("Result")

_NO_MATCHES = np.empty((0, 2), np.int64)
_SHORTEST_CHUNK_NS = 150_000  # a chunk makes several calls, and threads queue for the GIL


class Request(Protocol[Found]):
    @property
    def k(self) -> int:
        """The rows that a query is expected to find."""

    def take(self, queries: slice | Array) -> Self: ...

    def under(self, metric: Metric, n_columns: int) -> Self:
        """The request in the metric's reduced distances."""

    def collect(self, n_queries: int, fill: Callable[[Shortlists], object]) -> Found:
        """Make room, and let a kernel fill it. It may be called twice."""

    def replace(self, found: Found, queries: Array, others: Found) -> Found:
        """`found`, with the results of a second search for the queries in this mask."""


class Nearest(NamedTuple):
    """Only the first k columns of the result count."""

    k: int

    def take(self, queries: slice | Array) -> Self:
        return self

    def under(self, metric: Metric, n_columns: int) -> Self:
        return self

    def collect(self, n_queries: int, fill: Callable[[Shortlists], object]) -> Neighbors:
        shape = n_queries, round_up(self.k, STEP)
        found = Shortlists(np.empty(shape), np.empty(shape, np.int64), self.k, _NO_MATCHES)
        fill(found)
        if self.k > MOST_SORTED:
            shortlist.sort_heaps(found, cancel_flag())
        raise_if_cancelled()
        return Neighbors(found.distances, found.rows)

    def replace(self, found: Neighbors, queries: Array, others: Neighbors) -> Neighbors:
        found.distances[queries], found.rows[queries] = others.distances, others.rows
        return found


class Within(NamedTuple):
    """The result may hold rows a rounding error beyond their query's radius."""

    radii: Array
    k: int

    def take(self, queries: slice | Array) -> Self:
        return self._replace(radii=self.radii[queries])

    def under(self, metric: Metric, n_columns: int) -> Self:
        return self._replace(radii=metric.reduced_above(self.radii, n_columns))

    def collect(self, n_queries: int, fill: Callable[[Shortlists], object]) -> Matches:
        limits, count, room = self.radii[:, None], 2 * self.k * n_queries + 256, 0
        while count > room:
            room, matches = count, np.empty((count + 2, 2), np.int64)
            matches[0] = 0
            fill(Shortlists(limits, np.full(limits.shape, NO_ROW, np.int64), 1, matches))
            raise_if_cancelled()
            count = matches[0, 0]
        keys, bits = matches[1 : count + 1].T.copy()
        return Matches(bits.view(np.float64), keys)

    def replace(self, found: Matches, queries: Array, others: Matches) -> Matches:
        stays = ~queries[found.keys >> 32]
        keys = np.flatnonzero(queries)[others.keys >> 32] << 32 | others.keys & ROW_BITS
        return Matches(
            distances=np.append(found.distances[stays], others.distances),
            keys=np.append(found.keys[stays], keys),
        )


def n_insertions(k: int, n_rows: int) -> float:
    """How many rows enter a shortlist, if they come in random order."""
    return k * (1 + math.log(max(n_rows / max(k, 1), 1)))


def insertion_ns(k: int) -> float:
    return 10 + min(k, 2 * MOST_SORTED) / 3


class Cost(NamedTuple):
    """What one query takes, and the chunks that suit the search."""

    usual_ns: float
    worst_ns: float
    multiple: int = 1
    most: int = 4096

    def in_chunks_of(self, most: int) -> Self:
        return self._replace(most=max(min(self.most, most), 1))


def map_queries(
    task: Callable[[int, int], Result], n_queries: int, cost: Cost, n_jobs: int | None, verbose: int
) -> list[Result]:
    most_chunks = math.ceil(n_queries * max(cost.usual_ns, 1) / _SHORTEST_CHUNK_NS) or 1
    with progress(verbose, "Searching", n_queries, "row") as report:
        return map_rows(
            task,
            n_queries,
            cost.usual_ns,
            n_jobs,
            multiple=cost.multiple,
            least=-(-n_queries // most_chunks),
            most=cost.most,
            worst_row_ns=cost.worst_ns,
            report=report if verbose else None,
        )
