"""Euclidean or Manhattan search of all rows, through their integer codes."""

import math
from collections.abc import Callable

import numpy as np

from fastclf._compute import Array, cpu
from fastclf._compute.routes import RouteChoice
from fastclf._compute.simd import aligned_empty, round_up
from fastclf._compute.threads import cancel_flag, map_rows
from fastclf._data import Rows
from fastclf.neighbors._kernels import measures, screen
from fastclf.neighbors._kernels.codes import (
    GROUP,
    MULTIPLIES_BYTES,
    PANEL,
    SEGMENT,
    STEP,
    BallCoding,
    BoxCoding,
    ByteCoding,
    Coding,
)
from fastclf.neighbors._kernels.measures import Measure
from fastclf.neighbors._kernels.shortlist import Shortlists
from fastclf.neighbors._metric import cells
from fastclf.neighbors._requests import Cost, Found, Nearest, Request, insertion_ns, n_insertions
from fastclf.neighbors._tables import DistanceTable, dense_pair_ns

_SAMPLE, _PROBES = 64, 2 * GROUP
_WORDS = {BallCoding: (np.int32, 2), ByteCoding: (np.int32, 4), BoxCoding: (np.int64, 8)}
_BYTE_SAVING_NS, _LEAST_SAVING_NS = 0.25 / cpu.VECTOR_BYTES, 200  # for a cell, and for a query
_LEAST_EXTENT = 1e-140  # keeps differences whose squares underflow below one unit of the codes
# A byte's rounding errors add up with the columns, but distances spread only with their root.
_MOST_BYTE_COLUMNS = 2048
# For each column of a survivor: narrow rows stay in the cache, and Manhattan's sum is serial.
_COLUMN_NS = {measures.Euclidean: 0.2, measures.WideEuclidean: 0.4, measures.Manhattan: 1.0}


def can_screen(measure: Measure, n_columns: int) -> bool:
    is_too_wide = isinstance(measure, measures.Manhattan) and n_columns > _MOST_BYTE_COLUMNS
    return type(measure) in _COLUMN_NS and not is_too_wide


def _ball_around(sample: Array, X: Array) -> tuple[BallCoding, Array]:
    centre, starts = np.sort(sample, axis=0)[len(sample) // 2].copy(), range(0, X.shape[1], SEGMENT)
    lengths = np.sort(np.add.reduceat((sample - centre) ** 2, starts, axis=1).max(axis=1)) ** 0.5
    extent = 3 * lengths[len(lengths) * 9 // 10] or lengths[-1] or np.ptp(X, axis=0).max()
    if len(starts) > 1:  # long rows vary little in length, and need every bit to be told apart
        extent = min(extent, 1.3 * lengths[-1]) or extent
    radius = 32_000 - math.sqrt(SEGMENT) / 2
    shift = (len(starts) - 1).bit_length() or None
    scale = radius / max(float(extent), _LEAST_EXTENT)
    return BallCoding(scale, radius, shift), centre


def _cube_around(sample: Array, X: Array) -> tuple[float, Array]:
    halves, outliers = np.sort(sample, axis=0) / 2, len(sample) // 32  # halves cannot overflow
    low, high = halves[outliers], halves[-1 - outliers]
    if (low == high).all():
        low, high = (np.asarray(end, np.float64) / 2 for end in (X.min(axis=0), X.max(axis=0)))
    return 100 / max(float((high - low).max()), _LEAST_EXTENT), low + high


def _survivor_ns(n_columns: int, k: int, measure: Measure) -> float:
    return 30 + n_columns * _COLUMN_NS[type(measure)] + insertion_ns(k)


def screening_cost(n_rows: int, n_columns: int, k: int, measure: Measure) -> Cost:
    products = n_rows * (n_columns + 4) * 0.6 / cpu.VECTOR_BYTES
    usual = products + n_insertions(k, n_rows) * _survivor_ns(n_columns, k, measure)
    return Cost(usual, usual + 2 * n_rows * dense_pair_ns(n_columns), 8 * GROUP, 768)


def _coarse_to_fine(n_panels: int) -> Array:
    """In their own order, rows with a trend would each come nearer, and all be measured."""
    panels = np.arange(n_panels, dtype=np.int64)
    return panels[np.argsort(sum(panels % stride > 0 for stride in (8, 64, 512)), kind="stable")]


@RouteChoice
def choose_coding(measure: Measure, n_rows: int, n_columns: int, n_measured: float) -> type[Coding]:
    """If with bytes a query measures so many rows beyond its due. No coding changes a result."""
    if isinstance(measure, measures.Manhattan):
        return BoxCoding
    saved_ns = n_rows * n_columns * _BYTE_SAVING_NS * MULTIPLIES_BYTES
    pays = saved_ns > _LEAST_SAVING_NS + n_measured * _survivor_ns(n_columns, 1, measure)
    return ByteCoding if pays and n_columns <= _MOST_BYTE_COLUMNS else BallCoding


class ScreenSearch:
    """`unscreened` serves the queries whose neighbours the codes are too coarse to tell apart."""

    def __init__(
        self,
        X: Array,
        measure: Measure,
        k: int,
        unscreened: Callable[[], DistanceTable],
        n_jobs: int | None,
    ) -> None:
        self._measure, self._unscreened = measure, unscreened
        n_rows, n_columns = X.shape
        kind = choose_coding(measure, n_rows, n_columns, 0)
        self._build(X, kind, n_jobs)
        n_measured = self._probe(k) if kind is ByteCoding else 0
        if (better := choose_coding(measure, n_rows, n_columns, n_measured)) is not kind:
            self._build(X, better, n_jobs)

    def _build(self, X: Array, kind: type[Coding], n_jobs: int | None) -> None:
        # The codes cover the bulk of a sample. A poor choice costs time, never a neighbour.
        sample = np.asarray(X[:: -(-len(X) // _SAMPLE)], np.float64)
        coding: Coding
        if issubclass(kind, BallCoding):
            coding, self._centre = _ball_around(sample, X)
        else:
            scale, self._centre = _cube_around(sample, X)
            coding = kind(scale)
        word, columns_a_word = _WORDS[kind]
        self._n_words, n_panels = round_up(X.shape[1], STEP) // columns_a_word, -(-len(X) // PANEL)
        panels = aligned_empty((n_panels, -(-X.shape[1] // columns_a_word), PANEL), word)
        offsets = aligned_empty(n_panels * PANEL, np.int32)
        offsets[len(X) :] = screen.LOWEST_SCORE // 2
        self._screen = screen.Screen(X, coding, panels, offsets, _coarse_to_fine(n_panels))

        def fill(start: int, stop: int) -> float:
            codes, offsets[start:stop], errors = self._encode(X[start:stop], are_queries=False)
            screen.fill_panels(codes, panels[start // PANEL : -(-stop // PANEL)])
            return errors.max()

        row_ns = 10 + X.shape[1]
        self._error = max(map_rows(fill, len(X), row_ns, n_jobs, multiple=PANEL, most=64 * PANEL))

    def _encode(self, X: Array, *, are_queries: bool) -> tuple[Array, Array, Array]:
        shape = round_up(len(X), GROUP if are_queries else PANEL), self._n_words
        codes = np.zeros(shape, self._screen.panels.dtype)
        outputs = codes, np.empty(len(X), np.int64), np.empty(len(X))
        screen.encode(X, self._screen.coding, self._centre, are_queries, *outputs)
        return outputs

    def _sift(self, queries: Array, request: Request[Found], budget: int) -> tuple[Found, Array]:
        """The results, and what is left of each query's budget; one that overran it has none."""
        (n_rows, n_columns), n_queries, k = self._screen.X.shape, len(queries), request.k
        codes, offsets, errors = self._encode(queries, are_queries=True)
        limits = np.full(len(codes), screen.HIGHEST_SCORE, np.int32)
        # If more rows may wait in a queue, fewer are measured, but more pass a stale limit.
        patience = min(k * min(1 + k // 16, 8) + min(k, 16) * (n_columns // 64), n_rows)
        queues = np.empty((n_queries, PANEL + patience), np.int64)
        budgets, lengths = np.empty_like(offsets), np.zeros_like(offsets)
        slacks = errors + self._error
        batch = screen.QueryBatch(
            queries, codes, offsets, slacks, limits, budgets, queues, lengths, k
        )

        def fill(found: Shortlists) -> None:
            budgets.fill(budget)
            scores = aligned_empty((GROUP, PANEL), np.int32)
            screen.search(self._screen, batch, found, scores, cancel_flag())

        return request.collect(n_queries, fill), budgets

    def _budget(self, k: int) -> int:
        n_rows, n_columns = self._screen.X.shape
        affordable = n_rows * dense_pair_ns(n_columns) / _survivor_ns(n_columns, k, self._measure)
        return int(n_insertions(k, n_rows) * 2 + affordable / 2 + PANEL)

    def _probe(self, k: int) -> float:
        """The rows that a query measures beyond those it needs to, from a few of the own rows."""
        X = self._screen.X
        sample = np.ascontiguousarray(X[:: -(-len(X) // _PROBES)], np.float64)
        k = min(k + 1, len(X))
        _, left = self._sift(sample, Nearest(k), budget := self._budget(k))
        return budget - left.mean() - n_insertions(k, len(X)) / 2

    def search(self, queries: Rows, request: Request[Found]) -> Found:
        found, budgets = self._sift(cells(queries), request, self._budget(request.k))
        if (gave_up := budgets < 0).any():
            where = np.flatnonzero(gave_up)
            others = self._unscreened().search(queries.take(where), request.take(where))
            found = request.replace(found, gave_up, others)
        return found

    def pays(self, k: int) -> bool:
        """Manhattan's serial sums for a large share of the rows cost more than a table of all."""
        return not isinstance(self._measure, measures.Manhattan) or 8 * k < len(self._screen.X)

    def cost(self, k: int) -> Cost:
        n_rows, n_columns = self._screen.X.shape
        return screening_cost(n_rows, n_columns, k, self._measure)
