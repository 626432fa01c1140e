"""Euclidean search of all rows, through their 16-bit codes."""

import math
from collections.abc import Callable

import numpy as np

from fastclf._compute import Array, cpu
from fastclf._compute.simd import aligned_empty
from fastclf._compute.threads import cancel_flag, chunk_size, run_chunks
from fastclf.neighbors._chunks import Cost
from fastclf.neighbors._kernels import screen
from fastclf.neighbors._kernels.screen import GROUP, PANEL
from fastclf.neighbors._shortlists import (
    Shortlists,
    empty_shortlists,
    in_order,
    insertion_ns,
    n_insertions,
)
from fastclf.neighbors._tables import Table, dense_pair_ns

_SAMPLE = 64


def _choose_coding(X: Array) -> screen.Coding:
    """A ball round the bulk of the rows. A poor choice costs time, never a neighbour."""
    sample = np.asarray(X[:: -(-len(X) // _SAMPLE)], np.float64)
    centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
    lengths = np.sort(np.linalg.norm(sample - centre, axis=1))
    extent = 3 * lengths[len(lengths) * 9 // 10] or lengths[-1] or np.ptp(X, axis=0).max()
    radius = 32_000 - math.sqrt(X.shape[1]) / 2
    # The floor keeps differences whose squares underflow below one unit of the codes.
    return screen.Coding(centre, radius / max(float(extent), 1e-140), radius)


def _survivor_ns(n_columns: int, k: int) -> float:
    return 30 + n_columns / 5 + insertion_ns(k)


def _patience(n_columns: int, k: int) -> int:
    """Rows that may wait in a queue. With more, fewer are measured, but more pass a stale limit."""
    return k * min(1 + n_columns // 64 + k // 16, 8)


def screening_cost(n_rows: int, n_columns: int, k: int) -> Cost:
    products = n_rows * (n_columns + 4) * 0.6 / cpu.VECTOR_BYTES
    usual = products + n_insertions(k, n_rows) * _survivor_ns(n_columns, k)
    return Cost(usual, usual + 2 * n_rows * dense_pair_ns(n_columns), 8 * GROUP, 768)


def _coarse_to_fine(n_panels: int) -> Array:
    """In their own order, rows with a trend would each come nearer, and all be measured."""
    panels = np.arange(n_panels, dtype=np.int64)
    return panels[np.argsort(sum(panels % stride > 0 for stride in (8, 64, 512)), kind="stable")]


class ScreenSearch:
    """`unscreened` serves the queries whose neighbours the codes are too coarse to tell apart."""

    def __init__(self, X: Array, unscreened: Callable[[], Table], n_threads: int) -> None:
        self._coding, self._unscreened = _choose_coding(X), unscreened
        n_panels = -(-len(X) // PANEL)
        panels = aligned_empty((n_panels, -(-X.shape[1] // 2), PANEL), np.int32)
        offsets = aligned_empty(n_panels * PANEL, np.int32)
        offsets[len(X) :] = screen.LOWEST_SCORE

        def fill(start: int, stop: int, _: int) -> None:
            codes, norms = self._encode(X[start:stop], PANEL)
            screen.fill_panels(codes, panels[start // PANEL : -(-stop // PANEL)])
            offsets[start:stop] = -(norms // 2)

        size = min(chunk_size(len(X), 10 + X.shape[1], PANEL), 64 * PANEL)
        run_chunks(fill, len(X), size, n_threads)
        self._screen = screen.Screen(X, panels, offsets, self._coding.scale)
        self._order = _coarse_to_fine(n_panels)

    def _encode(self, X: Array, multiple: int) -> tuple[Array, Array]:
        codes = np.zeros((-(-len(X) // multiple) * multiple, -(-X.shape[1] // 8) * 4), np.int32)
        norms = np.empty(len(X), np.int64)
        screen.encode(X, self._coding, codes, norms)
        return codes, norms

    def _budget(self, k: int) -> int:
        n_rows, n_columns = self._screen.X.shape
        unscreened_ns = n_rows * dense_pair_ns(n_columns)
        expected = n_insertions(k, n_rows) + PANEL
        return int(2 * expected + unscreened_ns / 2 / _survivor_ns(n_columns, k))

    def nearest(self, queries: Array, k: int) -> Shortlists:
        codes, norms = self._encode(queries, GROUP)
        limits = np.full(len(codes), screen.HIGHEST_SCORE, np.int32)
        limits[: len(queries)] = screen.LOWEST_SCORE
        budgets = np.full(len(queries), self._budget(k), np.int64)
        queues = np.empty((len(queries), PANEL + _patience(queries.shape[1], k)), np.int64)
        lengths = np.zeros(len(queries), np.int64)
        batch = screen.Batch(queries, codes, norms, limits, budgets, queues, lengths)
        found, scores = empty_shortlists(len(queries), k), aligned_empty(GROUP * PANEL, np.int32)
        screen.search(self._screen, batch, self._order, k, *found, scores, cancel_flag())
        distances, rows = in_order(found, k)
        if (gave_up := budgets < 0).any():
            distances[gave_up], rows[gave_up] = self._unscreened().nearest(queries[gave_up], k)
        return found

    def cost(self, k: int) -> Cost:
        n_rows, n_columns = self._screen.X.shape
        return screening_cost(n_rows, n_columns, k)
