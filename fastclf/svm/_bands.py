"""The rows near the margin, as a step of Newton's method needs them.

A band gives three products with its feature matrix F: `project` is F step, `combine` is F' beta,
and `curvature` is F' diag(costs) F over the free rows.
"""

import functools
import math
from typing import TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty
from fastclf._compute.threads import reduce_rows
from fastclf._data import Dense
from fastclf._linear.dual import combine_rows, project_rows
from fastclf.svm._bases import Basis, FeatureMap, Landmarks
from fastclf.svm._kernels import newton

_BATCH_ROWS = 96
_SAMPLE_PER_RANK = 8
_STORED_CELLS = 2 * 10**7
_GOLDEN = 0.6180339887498949
_HASHES = np.array([1.0, 89, 1723, 3511, 5009, 6779])


def _outer_sum(features: Array, rows: Array, costs: Array, n_threads: int) -> Array:
    """The upper triangle of F' diag(costs) F, for F = features[rows]."""
    size = features.shape[1]

    def add(start: int, stop: int, total: Array) -> None:
        scratch = aligned_empty((_BATCH_ROWS, newton.scratch_width(size)), np.float64)
        newton.add_outer(features, rows[start:stop], costs[start:stop], scratch, total)

    return reduce_rows(add, len(rows), 4 + size * size / 12, (size, size), n_threads)


class FeatureBand:
    """Stores the features of all its rows."""

    def __init__(self, basis: FeatureMap, rows: Array, n_threads: int) -> None:
        self.features, self.n_threads = Dense(basis.features(rows, n_threads)), n_threads
        self._all = np.arange(len(rows))

    def project(self, step: Array) -> Array:
        return project_rows(self.features, self._all, step, self.n_threads)

    def combine(self, positions: Array, beta: Array) -> Array:
        return combine_rows(self.features, positions, beta, self.n_threads)

    def curvature(self, free: Array, costs: Array, exactly: bool) -> Array:
        return _outer_sum(self.features.values, free, costs, self.n_threads)


class LandmarkBand:
    """Features cost rank squared a row, so only the curvature uses them, and only on a sample."""

    def __init__(self, basis: Landmarks, rows: Array, n_threads: int) -> None:
        self.basis, self.rows, self.n_threads = basis, rows, n_threads
        self._beyond = basis.beyond_series(rows)
        self._features = np.empty((min(len(rows), _STORED_CELLS // basis.size), basis.size))
        self._slots, self._n_stored = np.full(len(rows), -1), 0

    def project(self, step: Array) -> Array:
        return self.basis.values(self.rows, step, self.n_threads, self._beyond)

    def combine(self, positions: Array, beta: Array) -> Array:
        return self.basis.combine(self.rows[positions], beta, self.n_threads)

    def curvature(self, free: Array, costs: Array, exactly: bool) -> Array:
        most = len(self._features)
        if not exactly:
            most = min(most, _SAMPLE_PER_RANK * self.basis.size + 1000)
        if len(free) > most:
            free, costs = self._draw(free, costs, most)
        missing = free[self._slots[free] < 0]
        if self._n_stored + len(missing) > len(self._features):
            self._slots.fill(-1)
            self._n_stored, missing = 0, free
        start, self._n_stored = self._n_stored, self._n_stored + len(missing)
        self._slots[missing] = np.arange(start, self._n_stored)
        self.basis.fill(self.rows[missing], self._features[start : self._n_stored], self.n_threads)
        return _outer_sum(self._features, self._slots[free], costs, self.n_threads)

    @functools.cached_property
    def _cells(self) -> Array:
        """For each row, a hash of its place on a grid of half the kernel's width."""
        gram = self.basis.gram
        places = gram.X.take(self.rows, axis=0) * np.float64(2 * math.sqrt(gram.kernel.gamma))
        return (
            np.einsum("ij,j->i", np.floor(places), _HASHES[: places.shape[1]]).astype(np.int64)
            & 8191
        )

    def _draw(self, free: Array, costs: Array, count: int) -> tuple[Array, Array]:
        """Priority sampling (Duffield, Lund and Thorup, JACM 54, 2007), evenly over the cells.

        A row keeps its lot from step to step, so that most stored features stay in use.
        """
        cells, lots = self._cells[free], (free + 1) * _GOLDEN
        crowding = np.bincount(cells, costs)[cells] / costs
        lots = (lots - np.floor(lots)) * crowding
        bar = np.partition(lots, count)[count]
        kept = np.flatnonzero(lots < bar)
        return free[kept], costs[kept] * np.maximum(crowding[kept] / bar, 1)


Band: TypeAlias = FeatureBand | LandmarkBand


def make_band(basis: Basis, rows: Array, n_threads: int) -> Band:
    if isinstance(basis, FeatureMap):
        return FeatureBand(basis, rows, n_threads)
    return LandmarkBand(basis, rows, n_threads)
