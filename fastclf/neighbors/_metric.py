"""Metrics by name: their options, and the steps before and after a kernel measures."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.threads import map_rows
from fastclf._data import Csr, Dense, Rows
from fastclf._data.rows import BLOCK_CELLS
from fastclf._estimator import parameters
from fastclf._estimator.cells import EXACT_INTEGERS, is_missing
from fastclf._estimator.integers import refuse_merged_integers
from fastclf._typing import MatrixLike
from fastclf.neighbors._kernels import measures, rows

MetricLike: TypeAlias = str | Callable[..., float]
Options: TypeAlias = dict[str, Any]  # of a named metric, or for the user's function

_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_MEASURES: dict[str, measures.Measure] = {
    "euclidean": measures.Euclidean(),
    "sqeuclidean": measures.Euclidean(),
    "cosine": measures.Euclidean(),  # between unit vectors
    "manhattan": measures.Manhattan(),
    "chebyshev": measures.Chebyshev(),
    "hamming": measures.Hamming(),
    "nan_euclidean": measures.NanEuclidean(),
}
_SQUARING = measures.Euclidean, measures.WideEuclidean, measures.NanEuclidean
_SPARSE = ("euclidean", "sqeuclidean", "manhattan", "cosine")
NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
NAMES = (*_MEASURES, "minkowski", "precomputed", *_ALIASES)
POWER = parameters.real(0, ends="(]") | parameters.INFINITY
MISSING_VALUES = parameters.Rule(
    "a number, NaN, None or pandas.NA",
    lambda v: isinstance(v, int | float | np.number) or (np.ndim(v) == 0 and is_missing(v)),
)

# Between these magnitudes, squares of differences neither overflow nor vanish.
TINY, HUGE = 1e-100, 1e140


def cells(X: Rows) -> Array:
    return X.values if isinstance(X, Dense) else X.data


def with_cells(X: Rows, values: Array) -> Rows:
    return Dense(values) if isinstance(X, Dense) else X._replace(data=values)


class Scanned(NamedTuple):
    """Rows, and a magnitude that no cell exceeds. One pass gives it, and finds NaN or infinity."""

    rows: Rows
    largest: float

    @classmethod
    def of(cls, X: Rows, n_jobs: int | None, for_nan: float = math.inf) -> Self:
        values = cells(X)
        if values.size <= BLOCK_CELLS:
            return cls(X, rows.largest_magnitude(values.ravel(), for_nan))

        def scan(start: int, stop: int) -> float:
            return rows.largest_magnitude(values.ravel()[start:stop], for_nan)

        return cls(X, max(map_rows(scan, values.size, 0.15, n_jobs)))


def check_integers(X: MatrixLike, largest: float) -> None:
    """Refuse integers that merge in float64, where distinct rows would be at distance zero."""
    if largest >= EXACT_INTEGERS:
        refuse_merged_integers(X, "number them from zero, or drop the column")


def as_dense(X: Rows) -> Dense:
    """In float64, as kernels take their queries."""
    if isinstance(X, Dense) and X.values.itemsize == 8:
        return X
    return Dense(np.asarray(X.to_array(), np.float64))


def as_sparse(X: Rows) -> Csr:
    return X if isinstance(X, Csr) else Csr.of(sparse.csr_array(X.values))


class Metric(NamedTuple):
    name: str
    measure: measures.Measure = measures.Manhattan()
    column_scales: Array | None = None
    function: Callable[..., float] | None = None

    @property
    def is_built_in(self) -> bool:
        """Whether a kernel applies `measure`, as opposed to the user giving the distances."""
        return self.name not in ("precomputed", "callable")

    @property
    def may_overflow(self) -> bool:
        return self.name != "cosine" and isinstance(self.measure, _SQUARING)

    def careful(self) -> Self:
        """The same metric by a slower measure, for which no magnitude is too great or small."""
        return self._replace(measure=measures.Minkowski(2.0))

    def suited_to(self, largest: float) -> Self:
        """For prepared rows whose largest magnitude is that."""
        is_extreme = 0 < largest < TINY or largest > HUGE
        return self.careful() if is_extreme and self.may_overflow else self

    def prepare(self, X: Rows, *, are_queries: bool) -> Rows:
        """Rows as the measure needs them; X itself for most metrics."""
        if isinstance(X, Csr):
            if self.name not in _SPARSE or self.column_scales is not None:
                raise ValueError(
                    "Sparse X needs the metric euclidean, sqeuclidean, manhattan or cosine, without"
                    " weights; for others, pass X.toarray()."
                )
            values = X.data.astype(np.float64, copy=self.name == "cosine")
            if self.name == "cosine":
                rows.normalise_sparse(X.indptr, values)
            return X._replace(data=values)
        if self.name == "cosine":
            # Two more columns put rows of zeros at a right angle to every other row.
            units = np.zeros((X.shape[0], X.shape[1] + 2))
            rows.normalise(X.values, X.shape[1] + are_queries, units)
            return Dense(units)
        if self.column_scales is None:
            return X
        with np.errstate(over="ignore"):
            scaled = X.values * self.column_scales
        if rows.largest_magnitude(scaled.ravel(), 0.0) == math.inf:
            raise ValueError("X times the metric's weights w overflows; rescale either.")
        return Dense(scaled)

    def reduced_above(self, distances: Array, n_columns: int) -> Array:
        """Reduced distances a little greater than those that `finish` would turn into these."""
        with np.errstate(over="ignore", under="ignore"):
            if isinstance(self.measure, measures.Minkowski):
                reduced = (
                    np.sqrt(distances + math.ulp(0)) if self.name == "sqeuclidean" else distances
                )
            elif self.name == "euclidean":
                reduced = np.square(distances)
            else:
                reduced = distances * {"cosine": 2, "hamming": n_columns}.get(self.name, 1)
            return reduced * (1 + 1e-12) + math.ulp(0)

    def finish(self, reduced: Array, n_columns: int) -> None:
        """Turn the measure's reduced distances into distances, in place."""
        if isinstance(self.measure, measures.Minkowski):
            if self.name == "sqeuclidean":
                with np.errstate(over="ignore"):
                    np.square(reduced, out=reduced)
        elif self.name == "euclidean":
            np.sqrt(reduced, out=reduced)
        elif self.name == "nan_euclidean":
            np.sqrt(np.multiply(reduced, n_columns, out=reduced), out=reduced)
        elif self.name == "cosine":
            np.minimum(np.multiply(reduced, 0.5, out=reduced), 2.0, out=reduced)
        elif self.name == "hamming":
            reduced /= n_columns


def _minkowski(p: float, w: ArrayLike | None, n_columns: int) -> Metric:
    POWER.check("p", p, "the Minkowski metric")
    if math.log(n_columns) > 600 * p:
        raise ValueError(
            f"With p={p}, Minkowski distances in {n_columns} columns overflow; use a larger p, or"
            " the metric 'hamming'."
        )
    scales = None
    if w is not None:
        w = np.asarray(w, np.float64)
        if w.shape != (n_columns,) or not (np.isfinite(w) & (w >= 0)).all():
            raise ValueError(
                f"The metric's w must hold one finite, non-negative weight for each of the"
                f" {n_columns} columns, got {w!r}."
            )
        with np.errstate(over="ignore"):
            scales = np.where(w > 0, w ** (1 / p), 0.0)
        if np.isinf(scales).any():
            raise ValueError(f"The metric's w overflows at the power 1 / {p}; rescale it.")
    if name := NAMED_POWERS.get(p):
        return Metric(name, _MEASURES[name], scales)
    return Metric("minkowski", measures.Minkowski(float(p)), scales)


def resolve(metric: MetricLike, options: Options, n_columns: int) -> Metric:
    """The metric for a name or a function of two rows, with its keyword options."""
    if callable(metric):
        return Metric("callable", function=lambda first, second: metric(first, second, **options))
    if not isinstance(metric, str) or metric not in NAMES:
        raise parameters.ParameterError(
            f"Unknown metric {metric!r}. Use one of {', '.join(NAMES)}, or a function of two rows."
        )
    name = _ALIASES.get(metric, metric)
    known = ("p", "w") if name == "minkowski" else ()
    if unknown := [option for option in options if option not in known]:
        raise parameters.ParameterError(
            f"The metric {metric!r} has no option {unknown[0]!r}; leave it out."
        )
    if name == "minkowski":
        return _minkowski(options.get("p", 2), options.get("w"), n_columns)
    return Metric(name) if name == "precomputed" else Metric(name, _MEASURES[name])


def with_nan_for(marker: object, X: Array) -> Array:
    """X with NaN in the cells that `marker` marks as missing; X itself if that is NaN."""
    if is_missing(marker):
        return X
    if np.isnan(X).any():
        raise ValueError(
            f"Input X contains NaN, but missing_values is {marker}; mark all missing cells alike."
        )
    with np.errstate(over="ignore"):
        return np.where(X.dtype.type(marker) == X, np.nan, X)


def check_distances(X: Rows) -> None:
    if cells(X).min(initial=0) < 0:
        raise ValueError(
            "Negative values in data passed as precomputed distances; give distances, not"
            " similarities."
        )
