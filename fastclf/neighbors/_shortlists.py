"""Room for the nearest rows of a chunk of queries."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf.neighbors._kernels.shortlist import STEP

# Distances and row numbers, nearest first. Only the first k columns count.
Shortlists = tuple[Array, Array]


def empty_shortlists(n_queries: int, k: int) -> Shortlists:
    shape = n_queries, -(-k // STEP) * STEP
    return np.empty(shape), np.empty(shape, np.int64)


def sorting_is_quicker(k: int, n_rows: int) -> bool:
    """Keeping a shortlist costs about k squared steps."""
    return k * k > 200 * n_rows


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
