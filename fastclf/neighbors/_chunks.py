"""Rows in chunks, on threads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclf._compute.simd import round_up
from fastclf._compute.threads import chunk_size, run_chunks, run_tasks
from fastclf._estimator.progress import progress

_SHORTEST_NS = 150_000  # a chunk makes several calls, and threads queue for the GIL after each
_LONG_NS = 3e8
_COPIED_BYTES = 2**22


class Cost(NamedTuple):
    """What one query takes, and the chunks that suit the search."""

    usual_ns: float
    worst_ns: float
    multiple: int = 1
    most: int = 4096


def copied(X: Any, n_threads: int) -> Any:
    """A large dense copy is made on threads, and can be interrupted."""
    if not isinstance(X, np.ndarray) or X.nbytes <= _COPIED_BYTES:
        return X.copy()
    copy = np.empty(X.shape, X.dtype)
    run_chunks(
        lambda start, stop, _: np.copyto(copy[start:stop], X[start:stop]),
        len(X),
        -(-_COPIED_BYTES // X[0].nbytes),
        n_threads,
    )
    return copy


def for_chunks(
    task: Callable[[int, int], object], n_queries: int, cost: Cost, n_threads: int, verbose: int = 0
) -> None:
    """Call `task(start, stop)` on consecutive chunks. Its kernels must poll the cancel flag."""
    most = cost.most // cost.multiple * cost.multiple or max(cost.most, 1)
    shortest = round_up(int(_SHORTEST_NS / max(cost.usual_ns, 1)), cost.multiple)
    size = min(max(chunk_size(n_queries, cost.usual_ns, cost.multiple), shortest), most, n_queries)
    if size < n_queries:  # as many chunks for each thread
        n_chunks = round_up(-(-n_queries // size), n_threads)
        size = min(round_up(-(-n_queries // n_chunks), cost.multiple), size)
    is_long = size * cost.worst_ns > _LONG_NS
    if size == n_queries and not (is_long or verbose):
        task(0, n_queries)
        return
    done = [0] * n_threads
    with progress(verbose, "Searching", n_queries, "row") as report:

        def run(index: int, worker: int) -> None:
            start, stop = index * size, min((index + 1) * size, n_queries)
            task(start, stop)
            done[worker] += stop - start
            if worker == 0:
                report(sum(done))

        run_tasks(run, -(-n_queries // size), n_threads, long=is_long)
        report(n_queries)
