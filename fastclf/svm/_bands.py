"""The rows near the margin, as a step of Newton's method needs them.

A band gives three products with its feature matrix F: `project` is F step, `pull` is F' beta,
and `curvature` is F' diag(caps) F over the free rows.
"""

import functools
import math
from typing import TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty
from fastclf._compute.threads import raise_if_cancelled, run_chunks, run_tasks
from fastclf.svm._bases import Basis, FeatureMap, Landmarks
from fastclf.svm._gram import even_chunks
from fastclf.svm._kernels import newton

_BATCH_ROWS = 96
_MOST_PARTS = 16  # of a sum of matrices, which do not depend on the number of threads
_PART_CELLS = 2**20
_SLICE_NS = 20_000_000
_SAMPLE_PER_RANK = 8
_STORED_CELLS = 2 * 10**7
_GOLDEN = 0.6180339887498949
_HASHES = np.array([1.0, 89, 1723, 3511, 5009, 6779])


def _outer_sum(features: Array, rows: Array, caps: Array, out: Array, n_threads: int) -> None:
    """Fill the upper triangle of `out`."""
    size = len(out)
    row_ns = 4 + size * size / 80
    n_parts = 2 ** int(math.log2(max(len(rows) / max(100_000 / row_ns, 1.5 * size), 1)))
    n_parts = min(n_parts, _MOST_PARTS, 2 * max(_PART_CELLS // out.size, 1))
    parts = [out, *np.empty((n_parts - 1, size, size))]
    longest = int(_SLICE_NS / row_ns) + _BATCH_ROWS

    def add(index: int, _: int) -> None:
        start, stop = (len(rows) * end // n_parts for end in (index, index + 1))
        scratch = aligned_empty((_BATCH_ROWS, newton.scratch_width(size)), np.float64)
        parts[index].fill(0)
        for first in range(start, stop, longest):
            raise_if_cancelled()
            span = slice(first, min(first + longest, stop))
            newton.add_outer(features, rows[span], caps[span], scratch, parts[index])

    run_tasks(add, n_parts, n_threads)
    for part in parts[1:]:
        out += part


class FeatureBand:
    """Stores the features of all its rows."""

    def __init__(self, basis: FeatureMap, rows: Array, n_threads: int) -> None:
        self.features, self.n_threads = basis.features(rows, n_threads), n_threads
        self._shifts, self._chunk = np.empty(len(rows)), even_chunks(len(rows), basis.size / 4 + 1)

    def project(self, step: Array) -> Array:
        def project(start: int, stop: int, _: int) -> None:
            np.dot(self.features[start:stop], step, out=self._shifts[start:stop])

        run_chunks(project, len(self._shifts), self._chunk, self.n_threads)
        return self._shifts

    def pull(self, positions: Array, beta: Array) -> Array:
        parts = np.zeros((len(positions) // self._chunk + 1, self.features.shape[1]))

        def add(start: int, stop: int, _: int) -> None:
            span = slice(start, stop)
            newton.add_rows(self.features, positions[span], beta[span], parts[start // self._chunk])

        run_chunks(add, len(positions), self._chunk, self.n_threads)
        return parts[0] if len(parts) == 1 else parts.sum(axis=0)

    def curvature(self, free: Array, caps: Array, exactly: bool, out: Array) -> None:
        _outer_sum(self.features, free, caps, out, self.n_threads)


class LandmarkBand:
    """Features cost rank squared a row, so only the curvature uses them, and only on a sample."""

    def __init__(self, basis: Landmarks, rows: Array, n_threads: int) -> None:
        self.basis, self.rows, self.n_threads = basis, rows, n_threads
        self._beyond = basis.beyond_series(rows)
        self._features = np.empty((min(len(rows), _STORED_CELLS // basis.size), basis.size))
        self._slots, self._n_stored = np.full(len(rows), -1), 0

    def project(self, step: Array) -> Array:
        return self.basis.values(self.rows, step, self.n_threads, self._beyond)

    def pull(self, positions: Array, beta: Array) -> Array:
        return self.basis.pull(self.rows[positions], beta, self.n_threads)

    def curvature(self, free: Array, caps: Array, exactly: bool, out: Array) -> None:
        most = len(self._features)
        if not exactly:
            most = min(most, _SAMPLE_PER_RANK * len(out) + 1000)
        if len(free) > most:
            free, caps = self._draw(free, caps, most)
        missing = free[self._slots[free] < 0]
        if self._n_stored + len(missing) > len(self._features):
            self._slots.fill(-1)
            self._n_stored, missing = 0, free
        start, self._n_stored = self._n_stored, self._n_stored + len(missing)
        self._slots[missing] = np.arange(start, self._n_stored)
        self.basis.fill(self.rows[missing], self._features[start : self._n_stored], self.n_threads)
        _outer_sum(self._features, self._slots[free], caps, out, self.n_threads)

    @functools.cached_property
    def _cells(self) -> Array:
        """For each row, a hash of its place on a grid of half the kernel's width."""
        gram = self.basis.gram
        places = gram.X.take(self.rows, axis=0) * np.float64(2 * math.sqrt(gram.kernel.gamma))
        return (np.floor(places) @ _HASHES[: places.shape[1]]).astype(np.int64) & 8191

    def _draw(self, free: Array, caps: Array, count: int) -> tuple[Array, Array]:
        """Priority sampling (Duffield, Lund and Thorup, JACM 54, 2007), evenly over the cells.

        A row keeps its lot from step to step, so that most stored features stay in use.
        """
        cells, lots = self._cells[free], (free + 1) * _GOLDEN
        crowding = np.bincount(cells, caps)[cells] / caps
        lots = (lots - np.floor(lots)) * crowding
        bar = np.partition(lots, count)[count]
        kept = np.flatnonzero(lots < bar)
        return free[kept], caps[kept] * np.maximum(crowding[kept] / bar, 1)


Band: TypeAlias = FeatureBand | LandmarkBand


def make_band(basis: Basis, rows: Array, n_threads: int) -> Band:
    if isinstance(basis, FeatureMap):
        return FeatureBand(basis, rows, n_threads)
    return LandmarkBand(basis, rows, n_threads)
