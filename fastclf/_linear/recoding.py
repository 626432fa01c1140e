"""The exact changes that make X's columns fit to be read, and the surveys that choose them."""

from typing import NamedTuple, cast

import numpy as np

from fastclf._compute import Array
from fastclf._data import Csr, Dense, Rows
from fastclf._linear._kernels.sparse import survey_columns
from fastclf._linear.samples import Model, Samples

_LEAST_USED_SHARE = 0.7  # of sparse columns; hashing leaves most of them empty
_LARGEST_SIZE = 1e20
_LARGEST_OFFSET = 3.0  # a column's mid-range, in units of its range


def power_of_two(magnitudes: Array) -> Array:
    """Units that are near the magnitudes, and exact to divide by."""
    return np.ldexp(0.5, np.frexp(magnitudes)[1])


class Recoding(NamedTuple):
    """X[:, kept] / units - shift. Sparse columns with a shift must be full."""

    n_features: int
    kept: Array | None = None
    units: Array | None = None
    shift: Array | None = None

    @classmethod
    def of_used(cls, counts: Array) -> "Recoding":
        """Drop the sparse columns without a count, if they are many."""
        is_worth_it = 0 < np.count_nonzero(counts) < _LEAST_USED_SHARE * len(counts)
        return cls(len(counts), np.flatnonzero(counts) if is_worth_it else None)

    def apply(self, X: Rows) -> Rows:
        if isinstance(X, Dense):
            cells = X.values if self.units is None else X.values / self.units
            return Dense(cells if self.shift is None else cells - self.shift)
        if self.kept is not None:
            numbers = np.zeros(X.n_columns, np.int32)
            numbers[self.kept] = np.arange(len(self.kept))
            X = X._replace(indices=numbers[X.indices], n_columns=len(self.kept))
        cells = X.data if self.units is None else X.data / self.units[X.indices]
        return X._replace(data=cells if self.shift is None else cells - self.shift[X.indices])

    def decode(self, model: Model) -> Model:
        """In X's own units, where the coefficients may overflow."""
        coef, intercept = model
        if self.shift is not None:
            intercept = intercept - (coef * self.shift).sum(1)
        if self.units is not None:
            with np.errstate(over="ignore"):
                coef = coef / self.units
        if self.kept is not None:
            found, coef = coef, np.zeros((len(coef), self.n_features), order="F")
            coef[:, self.kept] = found
        return Model(coef, intercept)

    def encode(self, model: Model) -> Model:
        coef, intercept = model
        coef = coef if self.kept is None else coef[:, self.kept]
        coef = coef if self.units is None else coef * self.units
        return Model(coef, intercept + (0 if self.shift is None else (coef * self.shift).sum(1)))


def used_columns(X: Rows) -> Array:
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices if isinstance(X, Csr) else slice(None)] = True
    return is_used


class _Survey(NamedTuple):
    """Of each column's stored cells: their number, and a row with their least and greatest."""

    n_rows: int
    counts: Array
    extremes: Array

    @classmethod
    def of(cls, samples: Samples) -> "_Survey":
        X = cast(Csr, samples.X)
        counts = np.zeros(X.n_columns, np.int32)
        extremes = np.tile([np.inf, -np.inf], (X.n_columns, 1))
        survey_columns(X, counts, extremes)
        return cls(X.shape[0], counts, extremes)

    def merged(self, other: "_Survey") -> "_Survey":
        signs, counts = np.array([1, -1]), self.counts.astype(np.int64) + other.counts
        extremes = np.minimum(self.extremes * signs, other.extremes * signs) * signs
        return _Survey(self.n_rows + other.n_rows, counts, extremes)


def choose_sparse_recoding(samples: Samples, may_shift: bool) -> Recoding:
    """Drop empty columns, rescale extreme ones, and centre full ones that lie far from zero."""
    n_rows, counts, extremes = samples.reduce(_Survey.of, combine=_Survey.merged)
    recoding, dtype = Recoding.of_used(counts), samples.X.dtype
    if recoding.kept is not None:
        counts, extremes = counts[recoding.kept], extremes[recoding.kept]
    extremes[counts == 0] = 0
    low, high = extremes.T
    sizes = np.maximum(high, -low)
    is_extreme = (sizes > _LARGEST_SIZE) | ((sizes > 0) & (sizes < 1 / _LARGEST_SIZE))
    if is_extreme.any():
        units = np.where(is_extreme, power_of_two(sizes), 1)
        low, high, dtype = low / units, high / units, units.dtype
        recoding = recoding._replace(units=units)
    if may_shift and (is_full := counts == n_rows).any():
        middle = ((low + high) / 2).astype(dtype)
        shift = middle * (is_full & (abs(middle) > _LARGEST_OFFSET * (high - low)))
        recoding = recoding._replace(shift=shift if shift.any() else None)
    return recoding
