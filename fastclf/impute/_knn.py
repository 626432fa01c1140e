"""Imputation from the nearest neighbours."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from fastclf._compute import Array
from fastclf._data import Dense
from fastclf._data.rows import contiguous
from fastclf._estimator import features, parameters
from fastclf._estimator.base import Estimator, fitting
from fastclf._estimator.cells import is_missing
from fastclf._estimator.state import FLOATS, Floats, Integers, State, expect
from fastclf._typing import MatrixLike
from fastclf.impute._donors import Donors
from fastclf.neighbors import _metric
from fastclf.neighbors._votes import WEIGHTS, Weights


class KNNImputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fill each missing cell with the mean of that column in the nearest training rows.

    Rows are compared on the columns that both have. Of rows at the same distance the earlier one
    is nearer. A cell for which no training row can be compared gets its column's mean.

    Parameters
    ----------
    missing_values : number, NaN, None or pandas.NA, default=np.nan
        What marks a missing cell. NaN, None and pandas.NA all mean any of the three.
    n_neighbors : int, default=5
        How many rows give a value.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Equal weights, weights in inverse proportion to distance, or a function from an array of
        distances to an array of non-negative weights.
    metric : "nan_euclidean" or callable, default="nan_euclidean"
        A function is called as `metric(row, other, missing_values=missing_values)`, and returns
        NaN for rows that it cannot compare.
    copy : bool, default=True
        With False, `transform` fills a writable array of floats in place.
    add_indicator : bool, default=False
        Whether to append a 0/1 column for each column that had missing cells in `fit`.
    keep_empty_features : bool, default=False
        Whether a column that had no value in `fit` is kept, as zeros, or dropped.
    n_jobs : int, default=None
        Threads; None and -1 mean all permitted cores.
    verbose : int, default=0
        Whether `transform` shows a progress bar.

    Attributes
    ----------
    indicator_ : sklearn.impute.MissingIndicator or None
        With `add_indicator`, its `features_` lists the columns that get an indicator.
    n_features_in_ : int
        Columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X was a data frame.

    Examples
    --------
    >>> from fastclf.impute import KNNImputer
    >>> X = [[1, 10], [2, 20], [9, 90], [1.5, float("nan")]]
    >>> KNNImputer(n_neighbors=2).fit_transform(X)[-1].tolist()
    [1.5, 15.0]
    """

    _rules: ClassVar[dict[str, parameters.Rule]] = {
        "missing_values": _metric.MISSING_VALUES,
        "n_neighbors": parameters.integer(1),
        "weights": WEIGHTS,
        "metric": parameters.one_of("nan_euclidean") | parameters.CALLABLE,
        "copy": parameters.FLAG,
        "add_indicator": parameters.FLAG,
        "keep_empty_features": parameters.FLAG,
        "n_jobs": parameters.N_JOBS,
        "verbose": parameters.VERBOSE,
    }
    _state = State(
        _fit_X=Floats("rows", "features", dtype=FLOATS, nan=True),
        _missing_counts=Integers("features"),
    )

    def __init__(
        self,
        *,
        missing_values: float = np.nan,
        n_neighbors: int = 5,
        weights: Weights = "uniform",
        metric: _metric.MetricLike = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.missing_values = missing_values
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.copy = copy
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _read_marked(self, X: MatrixLike, reset: bool) -> Array:
        """X with NaN in its missing cells; possibly the caller's own array."""
        matrix = self._read_rows(X, reset=reset, check_finite=False).to_array()
        marked = _metric.with_nan_for(self.missing_values, matrix)
        self._check_finite(Dense(marked), allow_nan=True)
        return marked

    @fitting
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Keep a copy of the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows, which may have missing cells themselves.
        y : ignored

        Returns
        -------
        self
        """
        self._fit_X = self._read_marked(X, reset=True).copy()
        _metric.check_integers(X, _metric.Scanned.of(Dense(self._fit_X), self.n_jobs, 0.0).largest)
        self._missing_counts = np.isnan(self._fit_X).sum(axis=0, dtype=np.int64)
        return self

    @property
    def indicator_(self) -> BaseEstimator | None:
        self._check_fitted()
        if not self.add_indicator:
            return None
        from sklearn.impute import MissingIndicator  # slow to import, and seldom wanted

        marker = np.nan if is_missing(self.missing_values) else self.missing_values
        pattern = np.where(self._missing_counts > 0, marker, float(marker == 0))
        return MissingIndicator(missing_values=marker, error_on_new=False).fit(pattern[None])

    def _metric_function(self) -> Callable[[Array, Array], float] | None:
        metric, marker = self.metric, self.missing_values
        if not callable(metric):
            return None

        def as_given(row: Array) -> Array:
            return row if is_missing(marker) else np.where(np.isnan(row), marker, row)

        return lambda row, other: metric(as_given(row), as_given(other), missing_values=marker)

    def transform(self, X: MatrixLike) -> Array:
        """Fill the missing cells.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The columns that `get_feature_names_out` names, in float32 if X is.
        """
        self._check_parameters()
        marked = self._read_marked(X, reset=False)
        expect(marked.shape[1] == self._fit_X.shape[1], "n_features_in_ is as fit left it")
        is_nan, is_known = np.isnan(marked), self._missing_counts < len(self._fit_X)
        is_gap, values = is_nan & is_known, np.empty(0)
        if is_gap.any():
            if "donors" not in self._derived:
                self._derived["donors"] = Donors(contiguous(self._fit_X))
            rule = int(self.n_neighbors), self.weights, self._metric_function()
            values = self._derived["donors"].fill(marked, is_gap, *rule, self.n_jobs, self.verbose)
        if not self.copy and features.is_plain(X) and X.dtype == marked.dtype and X.flags.writeable:
            filled = X
        else:
            filled = marked.copy()
        filled[is_gap] = values
        if self.keep_empty_features:
            filled[:, ~is_known] = 0
        elif not is_known.all():
            filled = filled[:, is_known]
        if self.add_indicator:
            filled = np.hstack([filled, is_nan[:, self._missing_counts > 0]])
        return filled

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input's names; by default those seen in `fit`, or else x0, x1, ...

        Returns
        -------
        ndarray of str
        """
        self._check_fitted()
        names = super().get_feature_names_out(input_features)
        kept = names[(self._missing_counts < len(self._fit_X)) | self.keep_empty_features]
        flagged = names[(self._missing_counts > 0) & self.add_indicator]
        return np.array([*kept, *(f"missingindicator_{name}" for name in flagged)], dtype=object)

    def _check_invariants(self) -> None:
        super()._check_invariants()
        self._check_parameters()
        counts = np.isnan(self._fit_X).sum(axis=0)
        expect(len(self._fit_X), "there are training rows")
        expect(np.array_equal(self._missing_counts, counts), "missing cells are counted right")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = is_missing(self.missing_values)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
