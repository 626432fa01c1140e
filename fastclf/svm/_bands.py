"""The rows near the margin, as a step of Newton's method needs them.

A band gives three products with its feature matrix F: `project` is F step, `pull` is F' beta,
and `curvature` is F' diag(caps) F over the free rows.
"""

import math
from typing import TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty
from fastclf._compute.threads import raise_if_cancelled, run_chunks
from fastclf.svm._bases import Basis, FeatureMap, Landmarks
from fastclf.svm._gram import even_chunks
from fastclf.svm._kernels import newton

_BATCH_ROWS = 96
_MOST_PARTS = 16  # of a sum of matrices, which do not depend on the number of threads
_PART_CELLS = 2**20
_SLICE_NS = 20_000_000


def _outer_sum(features: Array, rows: Array, caps: Array, out: Array, n_threads: int) -> None:
    """Fill the upper triangle of `out`."""
    size = len(out)
    row_ns = 4 + size * size / 80
    n_parts = 2 ** int(math.log2(max(len(rows) / max(60_000 / row_ns, size / 2), 1)))
    n_parts = min(n_parts, _MOST_PARTS, 2 * max(_PART_CELLS // out.size, 1))
    out.fill(0)
    parts = [out, *np.zeros((n_parts - 1, size, size))]
    chunk, longest = len(rows) // n_parts + 1, int(_SLICE_NS / row_ns) + _BATCH_ROWS

    def add(start: int, stop: int, _: int) -> None:
        scratch = aligned_empty((_BATCH_ROWS, newton.scratch_width(size)), np.float64)
        for first in range(start, stop, longest):
            raise_if_cancelled()
            span = slice(first, min(first + longest, stop))
            newton.add_outer(features, rows[span], caps[span], scratch, parts[start // chunk])

    run_chunks(add, len(rows), chunk, n_threads)
    for part in parts[1:]:
        out += part


def _product(matrix: Array, vector: Array, out: Array, n_threads: int) -> Array:
    def multiply(start: int, stop: int, _: int) -> None:
        np.dot(matrix[start:stop], vector, out=out[start:stop])

    run_chunks(multiply, len(out), even_chunks(len(out), len(vector) / 4 + 1), n_threads)
    return out


def _row_sum(matrix: Array, rows: Array, factors: Array, n_threads: int) -> Array:
    chunk = even_chunks(len(rows), 5 + matrix.shape[1] / 2)
    parts = np.zeros((len(rows) // chunk + 1, matrix.shape[1]))

    def add(start: int, stop: int, _: int) -> None:
        newton.add_rows(matrix, rows[start:stop], factors[start:stop], parts[start // chunk])

    run_chunks(add, len(rows), chunk, n_threads)
    return parts[0] if len(parts) == 1 else parts.sum(axis=0)


class FeatureBand:
    def __init__(self, basis: FeatureMap, rows: Array, n_threads: int) -> None:
        self.features, self.n_threads = basis.features(rows, n_threads), n_threads
        self._shifts = np.empty(len(rows))

    def project(self, step: Array) -> Array:
        return _product(self.features, step, self._shifts, self.n_threads)

    def pull(self, positions: Array, beta: Array) -> Array:
        return _row_sum(self.features, positions, beta, self.n_threads)

    def curvature(self, free: Array, caps: Array, out: Array) -> None:
        _outer_sum(self.features, free, caps, out, self.n_threads)


class LandmarkBand:
    """Stores kernel values. Features cost rank squared a row, so only free rows get theirs."""

    def __init__(self, basis: Landmarks, rows: Array, n_threads: int) -> None:
        self.basis, self.n_threads, self._shifts = basis, n_threads, np.empty(len(rows))
        self.values = basis.gram.block(rows, basis.rows, n_threads)
        self._features = np.empty((len(rows), basis.size))  # filled from the top, so mostly unused
        self._slots, self._n_stored = np.full(len(rows), -1), 0

    def project(self, step: Array) -> Array:
        beta = np.zeros(self.values.shape[1])
        np.dot(step[:-1], self.basis.inverse, out=beta[: len(step) - 1])
        shifts = _product(self.values, beta, self._shifts, self.n_threads)
        return np.add(shifts, step[-1], out=shifts)

    def pull(self, positions: Array, beta: Array) -> Array:
        sums = _row_sum(self.values, positions, beta, self.n_threads)
        return np.append(self.basis.inverse @ sums[: len(self.basis.rows)], beta.sum())

    def curvature(self, free: Array, caps: Array, out: Array) -> None:
        missing = free[self._slots[free] < 0]
        first, self._n_stored = self._n_stored, self._n_stored + len(missing)
        self._slots[missing] = np.arange(first, self._n_stored)

        def fill(start: int, stop: int, _: int) -> None:
            features = self._features[first + start : first + stop]
            newton.transform(self.values, missing[start:stop], self.basis.upper, features)
            features[:, -1] = 1

        run_chunks(fill, len(missing), min(len(missing) // 2 + 48, 2 * _BATCH_ROWS), self.n_threads)
        _outer_sum(self._features, self._slots[free], caps, out, self.n_threads)


Band: TypeAlias = FeatureBand | LandmarkBand


def make_band(basis: Basis, rows: Array, n_threads: int) -> Band:
    if isinstance(basis, FeatureMap):
        return FeatureBand(basis, rows, n_threads)
    return LandmarkBand(basis, rows, n_threads)
