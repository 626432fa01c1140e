"""Access to the kernel matrix of dense, sparse or precomputed input, which is never stored."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty
from fastclf._compute.threads import chunk_size, run_chunks
from fastclf.svm._kernels import functions, panels
from fastclf.svm._kernels.functions import BLOCK_SOURCES, Terms
from fastclf.svm._kernels.panels import Points, panel_width
from fastclf.svm._kernels.smo import ROUNDOFF
from fastclf.svm._series import EXACT_TAIL, Series, gaussian_choices, has_short_series, row_ns

ALL_ROWS = np.empty(0, np.int64)
RESCALE = "scale the features, for instance with sklearn.preprocessing.StandardScaler"
_WIDE = 64  # columns from which distances come from dot products
_CHEAP_ROW_BYTES = 400_000  # panels up to this size stay in cache between single rows
_BLOCK_CELLS = 2**19
_SMALL_CELLS = 2**21
_SERIES_SETUP_NS = 100_000
_GAUSSIAN_SERIES_COLUMNS = 6


class Kernel(NamedTuple):
    name: str
    gamma: float
    coef0: float
    degree: int

    def compiled(self) -> Any:
        if self.name == "rbf":
            return functions.Gaussian(self.gamma)
        if self.name == "sigmoid":
            return functions.Sigmoid(self.gamma, self.coef0)
        if self.name == "poly":
            return functions.Polynomial(self.gamma, self.coef0, self.degree)
        return functions.Polynomial(1.0, 0.0, 1)

    def from_products(self, products: Array, left_norms: Array, right_norms: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            if self.name == "rbf":
                return np.exp(self.gamma * np.minimum(2 * products - left_norms - right_norms, 0))
            if self.name == "linear":
                return products
            base = self.gamma * products + self.coef0
            return np.tanh(base) if self.name == "sigmoid" else base**self.degree


class Form(NamedTuple):
    """One way to compute a kernel on dense rows: the function, its view of X, the precision."""

    function: Any
    points: Points
    dtype: Any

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
        self, rows: Array, sources: Array, terms: Terms, out: Array, n_threads: int
    ) -> Array:
        """out[output, i] = that output's terms at `rows[i]`."""
        width = panel_width(self.dtype)

        def expand_span(start: int, stop: int, _: int) -> None:
            lines = aligned_empty((BLOCK_SOURCES + sources.shape[1], width), self.dtype)
            scratch = lines[BLOCK_SOURCES:], lines[:BLOCK_SOURCES], np.empty((len(out), width))
            span = start, stop
            functions.expand(self.function, self.points, rows, span, sources, terms, scratch, out)

        size = even_chunks(out.shape[1], (len(sources) + 16) * self.value_ns(), width)
        run_chunks(expand_span, out.shape[1], size, n_threads)
        return out


def even_chunks(n_items: int, item_ns: float, multiple: int = 1) -> int:
    """As `chunk_size`, but long enough to outweigh scratch space allocated for each chunk."""
    least = (int(200_000 / item_ns) // multiple + 1) * multiple
    return max(chunk_size(n_items, item_ns, multiple), least)


def single_sum(coefficients: Array) -> Terms:
    """The terms of one output with a coefficient for every source."""
    count = len(coefficients)
    runs = np.arange(-(-count // BLOCK_SOURCES) + 1)
    starts, places = np.minimum(runs * BLOCK_SOURCES, count), np.arange(count) % BLOCK_SOURCES
    return Terms(runs, starts, np.zeros_like(runs), places, coefficients)


class Rows(NamedTuple):
    """How SMO gets the kernel among some rows: singly by `function`, or in batches by `fill`."""

    function: Any
    panels: Array
    diagonal: Array | float
    rounding: Array | float
    fill: Callable[[Array, Array, Array, int], None]  # (wanted, their slots, cache, threads)


def typical_row(X: Array) -> Array:
    """A centre that needs no pass over X, and cannot overflow."""
    sample = X[:: len(X) // 256 + 1]
    return (sample * np.float64(1 / len(sample))).sum(axis=0) if len(X) else np.zeros(X.shape[1])


class DenseGram:
    def __init__(self, kernel: Kernel, X: Array, n_threads: int) -> None:
        self.kernel, self.X, self.n_threads = kernel, X, n_threads
        self.value_cost = 1 + X.shape[1] / 12  # in SMO steps per row of the kernel
        # Shifting the rows changes only the intercept of a linear model.
        self.origin = typical_row(X) if kernel.name == "linear" else np.zeros(X.shape[1])
        self.exact = Form(kernel.compiled(), Points(X, self.origin, 1.0), np.float64)
        self.power = {"linear": 1, "poly": kernel.degree}.get(kernel.name)
        if self.power is not None and not has_short_series(X.shape[1], self.power):
            self.power = None
        self.has_gaussian_series = kernel.name == "rbf" and X.shape[1] <= _GAUSSIAN_SERIES_COLUMNS
        self._by_products = (
            kernel.name == "rbf" and X.shape[1] >= _WIDE and self.norms.max(initial=0) < 1e3
        )
        if self._by_products:
            function = functions.GaussianByProducts(1.0)
            self.exact = Form(function, self._standardised, np.float64)

    @functools.cached_property
    def _standardised(self) -> Points:
        return Points(self.X, typical_row(self.X), math.sqrt(self.kernel.gamma))

    @functools.cached_property
    def norms(self) -> Array:
        norms, points = np.empty(len(self.X)), self._standardised
        run_chunks(
            lambda start, stop, _: panels.squared_norms(points, start, stop, norms),
            len(norms),
            even_chunks(len(norms), 3 + self.X.shape[1] / 4),
            self.n_threads,
        )
        return norms

    def rounding(self, rows: Array | slice) -> Array:
        """For each row z, a bound on float32's error in step * K(z, x) / step, for any x.

        With s = |x - z|, rounding the inputs moves s * s by 2us(2|z| + s), and summing the d
        squares by (d + 2)us * s, or the products by 2(d + 6)u|z|(|z| + s) + 3us * s. The kernel
        multiplies these by exp(-s * s); exp itself and the step add at most 12u.
        """
        lengths, depth = np.sqrt(self.norms[rows]), self.X.shape[1]
        if self._by_products:
            return 1.1 * ROUNDOFF * ((depth + 6) * lengths * (2 * lengths + 0.86) + 14)
        return 1.1 * ROUNDOFF * (1.72 * lengths + 0.37 * (depth + 4) + 12)

    @functools.cached_property
    def rough(self) -> Form | None:
        """The float32 form, if its error is bounded and small."""
        if self.kernel.name != "rbf" or not len(self.X):
            return None
        if not self.rounding(np.atleast_1d(self.norms.argmax()))[0] < 0.02:
            return None
        function = self.exact.function._replace(gamma=1.0)
        return Form(function, self._standardised, np.float32)

    def has_cheap_rows(self, n_rows: int) -> bool:
        return n_rows * self.X.shape[1] * 4 <= _CHEAP_ROW_BYTES

    def prefers_blocks(self) -> bool:
        """Whether recomputing kernel values on all threads beats caching them."""
        return self.X.shape[1] < 48

    def among(self, rows: Array, rough: bool) -> Rows:
        form = (rough and self.rough) or self.exact
        packed = form.panels(rows)
        width = packed.shape[2]

        def fill(wanted: Array, slots: Array, cache: Array, n_threads: int) -> None:
            sources = form.sources(rows[wanted])

            def fill_span(start: int, stop: int, _: int) -> None:
                block, part = aligned_empty((BLOCK_SOURCES, width), form.dtype), packed[start:stop]
                functions.fill_rows(
                    form.function, sources, slots, part, start * width, block, cache
                )

            size = even_chunks(len(packed), len(wanted) * width * form.value_ns())
            run_chunks(fill_span, len(packed), size, n_threads)

        diagonal: Array | float = 1.0
        if self.kernel.name != "rbf":
            norms = packed[:, -1].reshape(-1)[: len(rows)]
            diagonal = self.kernel.from_products(norms, norms, norms)
        function = form.function if self.has_cheap_rows(len(rows)) else None
        return Rows(function, packed, diagonal, self.rounding(rows) if rough else 0.0, fill)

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

    def block(self, sources: Array, packed: Array) -> Array:
        """K[sources, the rows of some `exact` panels], with their padding."""
        form, slots = self.exact, np.arange(len(sources))
        scratch = aligned_empty((BLOCK_SOURCES, packed.shape[2]), np.float64)
        out = aligned_empty((len(sources), len(packed) * packed.shape[2]), np.float64)
        functions.fill_rows(form.function, form.sources(sources), slots, packed, 0, scratch, out)
        return out

    def sum_rounding(self, sources: Array | slice) -> Array:
        """As `rounding`, for terms that are added up in float32 a block at a time."""
        return self.rounding(sources) + BLOCK_SOURCES * ROUNDOFF


class BlockGram:
    """A kernel matrix that comes in dense blocks: of a precomputed one, or from sparse rows."""

    rough = None

    def __init__(self, kernel: Kernel, X: Any) -> None:
        self.kernel, self.X = kernel, X
        self.is_precomputed = kernel.name == "precomputed"
        self.value_cost = 8 if self.is_precomputed else 50
        if not self.is_precomputed:
            self.X = keep_columns(X, np.unique(X.indices))
            self.norms = sparse_norms(X)

    def has_cheap_rows(self, n_rows: int) -> bool:
        return False

    def prefers_blocks(self) -> bool:
        return False

    def _against(self, columns: Array) -> Callable[[Array], Array]:
        if self.is_precomputed:
            return lambda rows: self.X[np.ix_(rows, columns)]
        transposed, norms = self.X[columns].T.tocsr(), self.norms[columns]
        return lambda rows: self.kernel.from_products(
            (self.X[rows] @ transposed).toarray(), self.norms[rows, None], norms
        )

    def among(self, rows: Array, rough: bool) -> Rows:
        block = self._against(rows)

        def fill(wanted: Array, slots: Array, cache: Array, n_threads: int) -> None:
            def fill_span(start: int, stop: int, _: int) -> None:
                cache[slots[start:stop], : len(rows)] = block(rows[wanted[start:stop]])

            cache[slots, len(rows) :] = 0
            run_chunks(fill_span, len(wanted), _BLOCK_CELLS // 8 // len(rows) + 1, n_threads)

        if self.is_precomputed:
            diagonal = self.X[rows, rows]
        else:
            diagonal = self.kernel.from_products(*[self.norms[rows]] * 3)
        return Rows(None, np.empty((0, 0, panel_width(np.float64))), diagonal, 0.0, fill)

    def times(
        self, targets: Array, sources: Array, beta: Array, rough: bool, n_threads: int
    ) -> tuple[Array, float]:
        out, block = np.empty(len(targets)), self._against(sources)

        def multiply(start: int, stop: int, _: int) -> None:
            out[start:stop] = np.einsum("ij,j->i", block(targets[start:stop]), beta)

        run_chunks(multiply, len(targets), _BLOCK_CELLS // (len(sources) + 1) + 1, n_threads)
        return out, 0.0


Gram: TypeAlias = DenseGram | BlockGram


def sparse_norms(X: Any) -> Array:
    with np.errstate(over="ignore"):
        squares = np.square(X.data, dtype=np.float64)
    return np.bincount(np.repeat(np.arange(X.shape[0]), np.diff(X.indptr)), squares, X.shape[0])


def keep_columns(X: Any, columns: Array) -> Any:
    """Some sorted columns of a CSR matrix as float64, at a cost independent of its width."""
    places = np.searchsorted(columns, X.indices)
    kept = np.append(columns, -1)[places] == X.indices
    starts = np.append(0, np.cumsum(kept))[X.indptr]
    parts = X.data[kept].astype(np.float64), places[kept], starts
    return sparse.csr_array(parts, (X.shape[0], max(len(columns), 1)))


def densified(X: Any) -> Any:
    """Sparse X as an array if it is small or a tenth full, since dense kernels are far faster."""
    if sparse.issparse(X) and math.prod(X.shape) <= max(_SMALL_CELLS, 10 * X.nnz):
        return X.toarray()
    return X


def make_gram(kernel: Kernel, X: Any, n_threads: int) -> Gram:
    X = densified(X)
    if kernel.name == "precomputed" or sparse.issparse(X):
        return BlockGram(kernel, X)
    return DenseGram(kernel, X, n_threads)


def cell_variance(X: Any, weights: Array | None, n_threads: int) -> float:
    """The variance of all cells; NaN if they differ but it is not a normal float64."""
    is_dense = isinstance(X, np.ndarray)
    values, n_cells = X.reshape(-1) if is_dense else X.data, math.prod(X.shape)
    # A heavy row lies near the mean, so the sums about one of its cells hardly cancel.
    heaviest = 0 if weights is None else int(weights.argmax())
    shift = float(values[heaviest * X.shape[1]]) if len(values) == n_cells else 0.0
    if weights is None:
        starts = np.append(np.arange(0, len(values), 4096), len(values))
        weights = np.ones(len(starts) - 1)
    else:
        starts = np.arange(len(X) + 1) * X.shape[1] if is_dense else X.indptr.astype(np.int64)
        weights = weights / weights.mean()
    size = even_chunks(len(weights), 2 + 0.2 * len(values) / (len(weights) + 1))
    parts = np.zeros((len(weights) // size + 1, 3))

    def measure(start: int, stop: int, _: int) -> None:
        parts[start // size] = panels.moments(values, starts[start:], weights[start:stop], shift)

    run_chunks(measure, len(weights), size, n_threads)
    if not parts[:, 2].any():
        return 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        variance = float(parts[:, 1].sum() / n_cells - (parts[:, 0].sum() / n_cells) ** 2)
    return variance if 1e-300 < variance < 1e300 else math.nan
