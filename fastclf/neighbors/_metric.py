"""Metrics by name: their options, and the steps before and after a kernel measures."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._estimator import parameters
from fastclf._estimator.labels import is_missing
from fastclf.neighbors._kernels import measures, rows

_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_MEASURES: dict[str, Any] = {
    "euclidean": measures.Euclidean(),
    "sqeuclidean": measures.Euclidean(),
    "cosine": measures.Euclidean(),  # between unit vectors
    "manhattan": measures.Manhattan(),
    "chebyshev": measures.Chebyshev(),
    "hamming": measures.Hamming(),
    "nan_euclidean": measures.NanEuclidean(),
}
NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
NAMES = (*_MEASURES, "minkowski", "precomputed", *_ALIASES)
POWER = parameters.real(0, ends="(]") | parameters.INFINITY
MISSING_VALUES = parameters.Rule(
    "a number, NaN, None or pandas.NA",
    lambda v: isinstance(v, int | float | np.number) or (np.ndim(v) == 0 and is_missing(v)),
)

# Between these magnitudes, squares of differences neither overflow nor vanish.
TINY, HUGE = 1e-100, 1e140


class Metric(NamedTuple):
    name: str
    measure: Any = None  # None for "precomputed" and "callable"
    column_scales: Array | None = None
    function: Callable[[Any, Any], float] | None = None

    @property
    def may_overflow(self) -> bool:
        return self.name != "cosine" and isinstance(
            self.measure, measures.Euclidean | measures.WideEuclidean | measures.NanEuclidean
        )

    def careful(self) -> "Metric":
        """The same metric by a slower measure, for which no magnitude is too great or small."""
        return self._replace(measure=measures.Minkowski(2.0))

    def suited_to(self, *prepared: Array) -> "Metric":
        if not self.may_overflow:
            return self
        largest = max(map(rows.largest_magnitude, prepared))
        return self.careful() if 0 < largest < TINY or largest > HUGE else self

    def prepare(self, X: Array, *, are_queries: bool) -> Array:
        """Dense rows as the measure needs them; X itself for most metrics."""
        if self.name == "cosine":
            # Two more columns put rows of zeros at a right angle to every other row.
            units = np.zeros((len(X), X.shape[1] + 2))
            rows.normalise(X, X.shape[1] + are_queries, units)
            return units
        if self.column_scales is None:
            return X
        with np.errstate(over="ignore"):
            scaled = X * self.column_scales
        if rows.largest_magnitude(scaled) == math.inf:
            raise ValueError("X times the metric's weights w overflows; rescale either.")
        return scaled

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


def _minkowski(p: Any, w: Any, n_columns: int) -> Metric:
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


def resolve(metric: Any, options: Mapping[str, Any], n_columns: int) -> Metric:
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
    return Metric(name, _MEASURES.get(name))


def with_nan_for(marker: Any, X: Array) -> Array:
    """X with NaN in the cells that `marker` marks as missing; X itself if that is NaN."""
    if is_missing(marker):
        return X
    if np.isnan(X).any():
        raise ValueError(
            f"Input X contains NaN, but missing_values is {marker}; mark all missing cells alike."
        )
    with np.errstate(over="ignore"):
        return np.where(X.dtype.type(marker) == X, np.nan, X)


def check_distances(X: Any) -> None:
    values = X if isinstance(X, np.ndarray) else X.data
    if values.min(initial=0) < 0:
        raise ValueError(
            "Negative values in data passed as precomputed distances; give distances, not"
            " similarities."
        )
