"""The kernel matrix of dense rows, in float64 or in float32 with a bound on its error."""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty
from fastclf._data import Dense
from fastclf.svm._function import MOST_ROUNDING, KernelRows, KernelSpec, gaussian_rounding
from fastclf.svm._kernels import functions, panels
from fastclf.svm._kernels.functions import BLOCK_SOURCES, Function, KernelSums
from fastclf.svm._kernels.panels import Points, panel_width
from fastclf.svm._kernels.smo import ROUNDOFF
from fastclf.svm._series import (
    EXACT_TAIL,
    GAUSSIAN_SERIES_COLUMNS,
    Series,
    gaussian_choices,
    has_short_series,
    map_panels,
    row_ns,
)

ALL_ROWS = np.empty(0, np.int64)
_WIDE = 64  # columns from which distances come from dot products
_CHEAP_ROW_BYTES = 400_000  # panels up to this size stay in cache between single rows
_SERIES_SETUP_NS = 100_000
_BLOCK_COLUMNS = 48  # below it, recomputing kernel values on all threads beats caching them


class Form(NamedTuple):
    """One way to compute a kernel on dense rows: the function, its view of X, the precision."""

    function: Function
    points: Points
    dtype: type

    def panels(self, rows: Array) -> Array:
        width = panel_width(self.dtype)
        shape = -(-len(rows) // width), self.points.X.shape[1] + 1, width
        packed = aligned_empty(shape, self.dtype)
        panels.pack_panels(self.points, rows, packed)
        return packed

    def sources(self, rows: Array) -> Array:
        gathered = np.empty((len(rows), self.points.X.shape[1] + 1), self.dtype)
        panels.gather_sources(self.points, rows, gathered)
        return gathered

    def value_ns(self) -> float:
        return (self.points.X.shape[1] + 16) / panel_width(self.dtype)

    def expand(
        self, rows: Array, sources: Array, terms: KernelSums, out: Array, n_threads: int
    ) -> Array:
        """out[output, i] = that output's terms at `rows[i]`."""
        width = panel_width(self.dtype)

        def expand(start: int, stop: int) -> None:
            block = aligned_empty((BLOCK_SOURCES + sources.shape[1], width), self.dtype)
            sums, targets = np.empty((len(out), width)), (self.points, rows, start, stop)
            functions.expand(self.function, *targets, sources, terms, block, sums, out)

        map_panels(expand, out.shape[1], (len(sources) + 16) * self.value_ns(), n_threads, width)
        return out

    def fill(self, sources: Array, slots: Array, packed: Array, out: Array, n_threads: int) -> None:
        """out[slots[i]] = K(row sources[i], the rows of some `panels`), with their padding."""
        gathered, width = self.sources(sources), packed.shape[2]

        def fill(start: int, stop: int) -> None:
            block, part = aligned_empty((BLOCK_SOURCES, width), self.dtype), packed[start:stop]
            functions.fill_rows(self.function, gathered, slots, part, start * width, block, out)

        map_panels(fill, len(packed), len(slots) * width * self.value_ns(), n_threads, 1)


def single_sum(coefficients: Array) -> KernelSums:
    """The terms of one output with a coefficient for every source."""
    count = len(coefficients)
    runs = np.arange(-(-count // BLOCK_SOURCES) + 1)
    starts, places = np.minimum(runs * BLOCK_SOURCES, count), np.arange(count) % BLOCK_SOURCES
    return KernelSums(runs, starts, np.zeros_like(runs), places, coefficients)


def typical_row(X: Array) -> Array:
    """A centre that needs no pass over X, and cannot overflow."""
    sample = X[:: len(X) // 256 + 1]
    return (sample * np.float64(1 / len(sample))).sum(axis=0) if len(X) else np.zeros(X.shape[1])


class DenseGram:
    def __init__(self, kernel: KernelSpec, X: Array, n_threads: int) -> None:
        self.kernel, self.X, self.rows, self.n_threads = kernel, X, Dense(X), n_threads
        self.prefers_blocks = X.shape[1] < _BLOCK_COLUMNS
        self.value_cost = 1 + X.shape[1] / 12  # in SMO steps per row of the kernel
        # Shifting the rows changes only the intercept of a linear model.
        self.origin = typical_row(X) if kernel.name == "linear" else np.zeros(X.shape[1])
        self.exact = Form(kernel.compiled(), Points(X, self.origin, 1.0), np.float64)
        self.power = {"linear": 1, "poly": kernel.degree}.get(kernel.name)
        if self.power is not None and not has_short_series(X.shape[1], self.power):
            self.power = None
        self.has_gaussian_series = kernel.name == "rbf" and X.shape[1] <= GAUSSIAN_SERIES_COLUMNS
        self._by_products = (
            kernel.name == "rbf" and X.shape[1] >= _WIDE and self.norms.max(initial=0) < 1e3
        )
        if self._by_products:
            function = functions.GaussianByProducts(1.0)
            self.exact = Form(function, self._standardised, np.float64)

    @functools.cached_property
    def _standardised(self) -> Points:
        return Points(self.X, typical_row(self.X), math.sqrt(self.kernel.gamma))

    def _squared_norms(self, points: Points) -> Array:
        norms = np.empty(len(self.X))
        cost = len(norms), 3 + self.X.shape[1] / 4, self.n_threads
        map_panels(lambda *span: panels.squared_norms(points, *span, norms), *cost)
        return norms

    @functools.cached_property
    def norms(self) -> Array:
        """Squared distances from a typical row, times gamma."""
        return self._squared_norms(self._standardised)

    @functools.cached_property
    def squares(self) -> Array:
        """Squared distances from the origin."""
        return self._squared_norms(Points(self.X, self.origin, 1.0))

    def origin_values(self, rows: Array) -> Array:
        """For each row, what reading all from the origin takes off a unit of its coefficient."""
        if self.kernel.name != "linear":
            return np.zeros(len(rows))
        with np.errstate(over="ignore", invalid="ignore"):
            return np.einsum("ij,j->i", self.X.take(rows, axis=0) - self.origin, self.origin)

    def rounding(self, rows: Array | slice) -> Array:
        return gaussian_rounding(self.norms[rows], self.X.shape[1], self._by_products)

    @functools.cached_property
    def rough(self) -> Form | None:
        """The float32 form, if its error is bounded and small."""
        if self.kernel.name != "rbf" or not len(self.X):
            return None
        if not self.rounding(np.atleast_1d(self.norms.argmax()))[0] < MOST_ROUNDING:
            return None
        kind = functions.GaussianByProducts if self._by_products else functions.Gaussian
        return Form(kind(1.0), self._standardised, np.float32)

    def among(self, rows: Array, rough: bool = False, sources: Array | None = None) -> KernelRows:
        """The kernel between `sources`, by default the rows themselves, and the rows."""
        form, sources = (rough and self.rough) or self.exact, rows if sources is None else sources
        packed = form.panels(rows)

        def fill(wanted: Array, slots: Array, cache: Array, n_threads: int) -> None:
            form.fill(sources[wanted], slots, packed, cache, n_threads)

        diagonal = self.kernel.diagonal(packed[:, -1].reshape(-1)[: len(rows)])
        function = form.function if len(rows) * self.X.shape[1] * 4 <= _CHEAP_ROW_BYTES else None
        return KernelRows(function, packed, diagonal, self.rounding(rows) if rough else 0.0, fill)

    @functools.cached_property
    def power_series(self) -> Series:
        """For a kernel that has a `power`."""
        assert self.power is not None
        if self.kernel.name == "linear":
            return Series.polynomial(self.exact.points, 0.0, 1)
        points = Points(self.X, self.origin, math.sqrt(self.kernel.gamma))
        return Series.polynomial(points, self.kernel.coef0, self.power)

    def direct_ns(self, rough: bool) -> float:
        """The rough cost of one kernel value, for comparison with `Series.row_ns`."""
        return (self.X.shape[1] + 16) / (80 if rough and self.rough else 36)

    def choose_series(
        self, sources: Array, passes: float, rival_ns: float, tail: float = EXACT_TAIL
    ) -> tuple[Series, Array] | None:
        """A series and the mask of sources that it covers, if a target then costs under `rival_ns`.

        A target is charged for `passes` evaluations of the series, and for the other sources.
        """
        if self.power is not None:
            is_cheaper = passes * row_ns(self.X.shape[1], self.power) < rival_ns
            return (self.power_series, np.ones(len(sources), bool)) if is_cheaper else None
        if not self.has_gaussian_series:
            return None
        degrees, reaches, costs = gaussian_choices(self.X.shape[1], tail)
        norms = self.norms[sources]
        sample = np.sort(norms[:: len(norms) // 1024 + 1])
        uncovered = 1 - np.searchsorted(sample, reaches / 2) / len(sample)
        costs = passes * costs + uncovered * len(sources) * self.direct_ns(False)
        if not costs[best := costs.argmin()] < rival_ns:
            return None
        return self.gaussian_series(int(degrees[best])), norms < reaches[best] / 2

    def gaussian_series(self, degree: int) -> Series:
        """Its rows have twice the squared lengths in `norms`."""
        points = self._standardised
        return Series.gaussian(points._replace(scale=math.sqrt(2) * points.scale), degree)

    def times(
        self,
        targets: Array,
        sources: Array,
        beta: Array,
        rough: bool,
        n_threads: int,
        tail: float = EXACT_TAIL,
    ) -> tuple[Array, float]:
        """K[targets, sources] @ beta, and a bound on float32's error in it.

        A Gaussian series may leave out up to `tail` of each kernel value.
        """
        out, chosen = np.zeros((1, len(targets))), None
        rival_ns = len(sources) * self.direct_ns(rough) - _SERIES_SETUP_NS / (len(targets) + 1)
        if len(targets) and rival_ns > 0:
            chosen = self.choose_series(
                sources, 1 + 2 * len(sources) / len(targets), rival_ns, tail
            )
        if chosen is not None:
            (series, covered), rough = chosen, False
            weights = series.moments(sources[covered], beta[covered], n_threads) * series.factors
            sources, beta = sources[~covered], beta[~covered]
        form = (rough and self.rough) or self.exact
        if len(sources):
            form.expand(targets, form.sources(sources), single_sum(beta), out, n_threads)
        if chosen is not None:
            series.add_values(self.X, targets, weights[None], out, n_threads)
        return out[0], float((self.sum_rounding(sources) * np.abs(beta)).sum()) if rough else 0.0

    def sum_rounding(self, sources: Array | slice) -> Array:
        """As `rounding`, for terms that are added up in float32 a block at a time."""
        return self.rounding(sources) + BLOCK_SOURCES * ROUNDOFF
