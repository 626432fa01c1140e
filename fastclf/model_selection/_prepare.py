"""One step that turns a table into the complete, scaled numbers that most families need."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin

from fastclf._compute import Array
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.features import column_title
from fastclf._estimator.state import expect, expect_array
from fastclf._estimator.tables import CATEGORICAL_FEATURES, TableEstimator

_MISSING = -1


def _codes(column: Array) -> Array:
    return np.nan_to_num(column, nan=_MISSING).astype(np.int64)


class TablePreparer(TransformerMixin, TableEstimator):
    """Fill, standardise and one-hot encode a table: the step that `compare` adds.

    Numeric columns come first, with missing cells set to the median. Each categorical column
    then gives an indicator for each of its commonest values, of which "missing" may be one.
    Sparse input stays sparse: missing cells become zero, and columns are scaled by their largest
    magnitude instead of being centred.

    Parameters
    ----------
    scale : bool, default=True
        Bring numeric columns to mean 0 and standard deviation 1.
    max_categories : int, default=64
        Indicators per column. Rarer values set none of them.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        The categorical columns, by name, position or mask.
    n_jobs : int, default=None
        Threads for checking the input; None uses all permitted cores.

    Attributes
    ----------
    fill_, offset_, scale_ : ndarray
        For each numeric column: the value for missing cells, and what is then subtracted and
        divided by.
    is_categorical_, categories_, n_features_in_, feature_names_in_
        The columns seen in fit.
    """

    _rules: ClassVar = {
        "scale": rules.FLAG,
        "max_categories": rules.integer(1),
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": rules.N_JOBS,
    }

    def __init__(
        self,
        *,
        scale: bool = True,
        max_categories: int = 64,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self.scale = scale
        self.max_categories = max_categories
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn medians, scales and categories; `y` is not used."""
        matrix = self._read_table(
            X, reset=True, categorical_features=self.categorical_features, sparse=True
        )
        n_numeric = np.count_nonzero(~self.is_categorical_)
        self.fill_, self.offset_ = np.zeros(n_numeric), np.zeros(n_numeric)
        spread = np.zeros(n_numeric)
        if sparse.issparse(matrix):
            np.fmax.at(spread, matrix.indices, np.abs(matrix.data))
        else:
            for slot, at in enumerate(np.flatnonzero(~self.is_categorical_)):
                column = matrix[:, at].astype(np.float64)
                if (np.abs(column) > np.finfo(np.float64).max / 4).any():
                    title = column_title(int(at), self.__dict__.get("feature_names_in_"))
                    raise ValueError(f"X has values too large to centre in {title}; rescale it.")
                spread[slot] = self._learn_column(slot, column)
        self.scale_ = np.where((spread > 0) & self.scale, spread, 1.0)
        self._indicated = []
        for at in np.flatnonzero(self.is_categorical_):
            codes, counts = np.unique(_codes(matrix[:, at]), return_counts=True)
            commonest = np.argsort(-counts, kind="stable")[: self.max_categories]
            self._indicated.append(np.sort(codes[commonest]))
        return self

    def _learn_column(self, slot: int, column: Array) -> float:
        missing = np.isnan(column)
        if missing.all():
            return 0.0
        column[missing] = self.fill_[slot] = np.median(column[~missing])
        # Working from the median, in units of the range, keeps constants and 1e300 exact enough.
        column -= self.fill_[slot]
        unit = np.abs(column).max() or 1.0
        column /= unit
        self.offset_[slot] = (self.fill_[slot] + column.mean() * unit) * self.scale
        return column.std() * unit

    def transform(self, X: Any) -> Any:
        """The prepared matrix: float32 for float32 input, else float64."""
        matrix = self._read_table(X, sparse=True)
        if sparse.issparse(matrix):
            if not self.offset_.any():
                scaled = matrix.copy()
                filled = np.where(np.isnan(matrix.data), self.fill_[matrix.indices], matrix.data)
                scaled.data[:] = filled / self.scale_[matrix.indices]
                return scaled
            matrix = matrix.toarray()
        numeric = matrix[:, ~self.is_categorical_]
        parts = [(np.where(np.isnan(numeric), self.fill_, numeric) - self.offset_) / self.scale_]
        for at, codes in zip(np.flatnonzero(self.is_categorical_), self._indicated, strict=True):
            parts.append(_codes(matrix[:, at])[:, None] == codes)
        return np.ascontiguousarray(np.hstack(parts, dtype=matrix.dtype))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The numeric columns' names, then "column=value" for each indicator."""
        self._check_fitted()
        unnamed = [f"x{at}" for at in range(self.n_features_in_)]
        names = (
            getattr(self, "feature_names_in_", unnamed)
            if input_features is None
            else input_features
        )
        if len(names) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to {self.n_features_in_}.")
        titles = [names[at] for at in np.flatnonzero(~self.is_categorical_)]
        for at, codes in zip(np.flatnonzero(self.is_categorical_), self._indicated, strict=True):
            values = [*np.asarray(self.categories_[at]).tolist(), "missing"]
            titles += [f"{names[at]}={values[code]}" for code in codes]
        return np.array(titles, dtype=object)

    def _check_state(self) -> None:
        self._check_table_state()
        n_categorical = int(np.count_nonzero(self.is_categorical_))
        for name in ("fill_", "offset_", "scale_"):
            expect_array(getattr(self, name), name, (self.n_features_in_ - n_categorical,))
        expect(len(self._indicated) == n_categorical, "each categorical column has indicators")
        for codes in self._indicated:
            expect_array(codes, "a column's indicators", (None,), np.int64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
