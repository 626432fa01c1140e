"""Feature spaces of few dimensions in which a kernel is, or nearly is, a dot product.

Every feature vector ends with a 1, whose weight is the bias.
"""

import math
from typing import TypeAlias

import numpy as np
from scipy.special import gammainc, gammaincinv

from fastclf._compute import Array, blas
from fastclf._compute.linalg import TILE_WIDTH
from fastclf._compute.simd import aligned_empty, round_up
from fastclf._compute.threads import map_rows, raise_if_cancelled
from fastclf.svm._dense import DenseGram, single_sum
from fastclf.svm._kernels.newton import transform
from fastclf.svm._routes import MOST_RANK
from fastclf.svm._series import EXACT_TAIL, Series, gaussian_choices, map_panels

NO_SPREADS = np.empty(0)
_DENSITY_TAIL = 1e-4
_LEAST_PIVOT = 1e-7
_DENSITY_ROWS = 256
_STORED_CELLS = 10**8


class FeatureMap:
    """The monomials of a linear or polynomial kernel, which reproduce it exactly."""

    spreads = NO_SPREADS

    def __init__(self, series: Series) -> None:
        self.series = series
        # The bias absorbs the constant term, since the coefficients sum to zero.
        self.terms = np.flatnonzero((series.factors > 0) & (series.layout.degrees > 0))
        self.terms = np.append(self.terms, 0)
        self.scales = np.append(np.sqrt(series.factors[self.terms[:-1]]), 1.0)
        self.entries, self.size = series.layout.entries.take(self.terms, axis=1), len(self.terms)
        self.most_band_rows = max(_STORED_CELLS, 5 * series.points.X.size) // self.size

    def features(self, rows: Array, n_threads: int) -> Array:
        out = np.empty((len(rows), self.size))

        def fill(start: int, stop: int) -> None:
            self.series.list_terms(rows[start:stop], self.entries, self.scales, out[start:stop])

        map_panels(fill, len(rows), 2 * self.size, n_threads)
        return out

    def values(self, rows: Array, weights: Array, n_threads: int) -> Array:
        packed, out = np.zeros((1, len(self.series.factors))), np.zeros((1, len(rows)))
        packed[0, self.terms] = weights * self.scales
        return self.series.add_values(self.series.points.X, rows, packed, out, n_threads)[0]

    def combine(self, rows: Array, beta: Array, n_threads: int) -> Array:
        """The sum of beta[i] * features(rows[i])."""
        return self.series.moments(rows, beta, n_threads)[self.terms] * self.scales


class Landmarks:
    """The span of a few rows under the Gaussian kernel (Fine and Scheinberg, JMLR 2, 2001)."""

    most_band_rows = math.inf

    def __init__(self, gram: DenseGram, rows: Array, factor: Array, spreads: Array) -> None:
        self.gram, self.rows, self.size = gram, rows, len(rows) + 1
        self.spreads = spreads  # for each row, how much less sure its value is than a usual one
        self.inverse = blas.invert_lower(factor)
        self._upper = aligned_empty((len(rows), round_up(len(rows), TILE_WIDTH)), np.float64)
        self._upper[:, : len(rows)], self._upper[:, len(rows) :] = self.inverse.T, 0
        self._panels, self._sources = gram.exact.panels(rows), gram.exact.sources(rows)
        self._terms = single_sum(np.zeros(len(rows)))
        self._series: Series | None = None
        self._is_beyond = np.ones(len(gram.X), bool)  # the rows that the series does not serve

    def choose_series(self, sample: Array, shares: Array, tail: float) -> None:
        """Find the cheapest series between the landmarks and most rows, judging by a sample.

        Its error is at most the product of both rows' tails; see `_series`.
        """
        gram, direct_ns = self.gram, len(self.rows) * self.gram.direct_ns(False)
        degrees, _, costs = gaussian_choices(gram.X.shape[1], EXACT_TAIL)
        own_tails = gammainc(degrees + 1, 2 * gram.norms[self.rows].max())
        reaches = gammaincinv(degrees + 1, tail**2 / np.maximum(own_tails, 2 * tail**2)) / 2
        costs = costs + direct_ns * ((gram.norms[sample] > reaches[:, None]) * shares).sum(axis=1)
        if costs[best := costs.argmin()] < direct_ns:
            self._series = gram.gaussian_series(int(degrees[best]))
            np.greater(gram.norms, reaches[best], out=self._is_beyond)

    def beyond_series(self, rows: Array) -> Array:
        return np.flatnonzero(self._is_beyond.take(rows))

    def fill(self, rows: Array, out: Array, n_threads: int) -> None:
        """Write the features of the rows."""

        def fill(start: int, stop: int) -> None:
            block = aligned_empty((stop - start, self._panels[:, 0].size), np.float64)
            self.gram.exact.fill(rows[start:stop], np.arange(len(block)), self._panels, block, 1)
            transform(block, self._upper, out[start:stop])
            out[start:stop, -1] = 1

        size = min(len(rows) // 2 + 48, 192)
        map_rows(
            fill, len(rows), self.size * (3 + self.size / 20), n_threads, least=size, most=size
        )

    def values(
        self, rows: Array, weights: Array, n_threads: int, beyond: Array | None = None
    ) -> Array:
        beta, gram, series = blas.matmul(weights[:-1], self.inverse), self.gram, self._series
        out = np.full((1, len(rows)), weights[-1])
        if series is not None:
            packed = series.moments(self.rows, beta, 1) * series.factors
            series.add_values(gram.X, rows, packed[None], out, n_threads)
        beyond = self.beyond_series(rows) if beyond is None else beyond
        if len(beyond):
            direct, terms = np.empty((1, len(beyond))), self._terms._replace(coefficients=beta)
            gram.exact.expand(rows[beyond], self._sources, terms, direct, n_threads)
            out[0, beyond] = direct[0] + weights[-1]
        return out[0]

    def combine(self, rows: Array, beta: Array, n_threads: int) -> Array:
        gram, series, beyond = self.gram, self._series, self.beyond_series(rows)
        sums = gram.times(self.rows, rows[beyond], beta[beyond], False, n_threads)[0]
        if series is not None:
            within = beta.copy()
            within[beyond] = 0
            packed = series.moments(rows, within, n_threads) * series.factors
            series.add_values(gram.X, self.rows, packed[None], sums[None], 1)
        return np.append(blas.matmul(self.inverse, sums), beta.sum())


Basis: TypeAlias = FeatureMap | Landmarks


def _pivot(points: Array, gamma: float, least: float, most: int) -> tuple[Array, Array] | None:
    """The pivots and their Cholesky factor, if `most` bring every residual down to `least`."""
    columns, residuals = points.T.astype(np.float64, order="C"), np.ones(len(points))
    factor, pivots = np.empty((most, len(points))), np.empty(most, np.int64)
    for rank in range(most):
        raise_if_cancelled()
        pivot = pivots[rank] = residuals.argmax()
        if residuals[pivot] <= least:
            return pivots[:rank], factor[:rank, pivots[:rank]].T
        distances = np.square(columns - columns[:, pivot, None]).sum(axis=0)
        line = np.exp(-gamma * distances) - blas.matmul(factor[:rank, pivot], factor[:rank])
        residuals -= np.square(np.divide(line, math.sqrt(line[pivot]), out=factor[rank]))
    return None


def find_landmarks(gram: DenseGram, rows: Array, cost: float, n_threads: int) -> Landmarks | None:
    """Landmarks that span the rows, by pivoted Cholesky; None if that takes too many."""
    most = min(int(2.5 * math.sqrt(len(rows))), MOST_RANK)
    sample = rows[:: len(rows) // _DENSITY_ROWS + 1].copy()
    density = gram.times(rows, sample, np.ones(len(sample)), False, n_threads, _DENSITY_TAIL)[0]
    usual = float(np.median(density[:: len(rows) // _DENSITY_ROWS + 1]))
    rarity = np.divide(usual, np.maximum(density, usual * 1e-4, out=density), out=density)
    # Drawing rare rows more often covers the occupied space evenly.
    totals = rarity.cumsum()
    marks = np.linspace(0, totals[-1], min(3 * most, most + 1000), endpoint=False)
    pool = np.union1d(rows[np.searchsorted(totals, marks)], sample)
    least = _LEAST_PIVOT / min(max(cost, 1), 1e4)  # large coefficients magnify what is left out
    # A pool with few rows to spare would say nothing about the others.
    found = _pivot(gram.X[pool], gram.kernel.gamma, least, min(most, 3 * len(pool) // 5))
    if found is None:
        return None
    landmarks = Landmarks(gram, pool[found[0]], found[1], np.sqrt(rarity, rarity))
    stride = len(rows) // 2000 + 1
    shares = landmarks.spreads[::stride]  # as in a band, where unsure rows are commoner
    landmarks.choose_series(rows[::stride], shares / shares.sum(), least / 100)
    return landmarks
