"""Room for the nearest rows of a chunk of queries."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import round_up
from fastclf._compute.threads import cancel_flag, raise_if_cancelled
from fastclf.neighbors._kernels.shortlist import MOST_SORTED, STEP, sort_heaps

# Distances and row numbers, nearest first. Only the first k columns count.
Shortlists = tuple[Array, Array]


def empty_shortlists(n_queries: int, k: int) -> Shortlists:
    shape = n_queries, round_up(k, STEP)
    return np.empty(shape), np.empty(shape, np.int64)


def in_order(found: Shortlists, k: int) -> Shortlists:
    """Finish the shortlists that a kernel has filled, unless it was cancelled."""
    if k > MOST_SORTED:
        sort_heaps(*found, k, cancel_flag())
    raise_if_cancelled()
    return found


def n_insertions(k: int, n_rows: int) -> float:
    """How many rows enter a shortlist, if they come in random order."""
    return k * (1 + math.log(max(n_rows / max(k, 1), 1)))


def insertion_ns(k: int) -> float:
    return 10 + min(k, 2 * MOST_SORTED) / 3


class SharedShortlists:
    """The k nearest rows for the last few query matrices, which are known by their identity."""

    def __init__(self, k: int) -> None:
        self.k = k
        self._known: list[tuple[Any, Shortlists]] = []

    def get(self, X: Any, search: Callable[[Any, int], Shortlists]) -> Shortlists:
        for queries, found in self._known:
            if queries is X:
                return found
        found = search(X, self.k)
        self._known = [(X, found), *self._known[:2]]
        return found
