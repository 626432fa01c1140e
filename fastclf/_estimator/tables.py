"""Input for estimators that take categories and missing values as they are."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastclf._compute import Array
from fastclf._estimator import categories, columns, features
from fastclf._estimator.base import Estimator
from fastclf._estimator.categories import MAX_CATEGORIES
from fastclf._estimator.parameters import ARRAY_LIKE, NONE, one_of
from fastclf._estimator.state import expect, expect_array

CATEGORICAL_FEATURES = one_of("from_dtype") | NONE | ARRAY_LIKE

_TEXT_CURE = (
    "The column is read as numbers: correct that cell or, if it holds categories, fit with it in"
    " a categorical dtype or among categorical_features."
)


class TableEstimator(Estimator):
    is_categorical_: Array
    categories_: list[Array | None]

    def _read_table(
        self,
        X: Any,
        *,
        reset: bool = False,
        categorical_features: Any = "from_dtype",
        sparse: bool = False,
        extend: bool = False,
    ) -> Any:
        """X as a float matrix, with codes for categories and NaN for missing or unseen values.

        `reset` learns the columns and their categories; `extend` appends new categories.
        """
        if not reset:
            self._check_fitted()
        by_dtype = isinstance(categorical_features, str)
        table = None if features.is_plain(X) else columns.as_table(X)
        if table is not None:
            self._check_columns(X, table, reset)
            features.check_table_shape(table.shape)
        else:
            matrix = self._read_features(X, reset=reset, sparse=sparse, allow_nan=True)
        if reset:
            names = self.__dict__.get("feature_names_in_")
            choice = None if by_dtype else categorical_features
            self.is_categorical_ = categories.chosen_columns(choice, self.n_features_in_, names)
            self.categories_ = [None] * self.n_features_in_
        elif extend:
            self.categories_ = list(self.categories_)
        has_categories = np.count_nonzero(self.is_categorical_)
        if table is None:
            return self._code_matrix(matrix, reset or extend) if has_categories else matrix
        if columns.all_numeric(table) and not has_categories:
            matrix = features.as_matrix(table.to_numpy(), type(self).__name__, False, self.n_jobs)
        else:
            matrix = np.empty(table.shape)
            for at, column in enumerate(columns.columns_of(table)):
                if reset and by_dtype:
                    self.is_categorical_[at] = categories.holds_categories(column)
                if self.is_categorical_[at]:
                    matrix[:, at] = self._code_column(at, column, reset or extend)
                else:
                    matrix[:, at] = columns.as_numbers(column, _TEXT_CURE)
        self._check_finite(matrix, allow_nan=True)
        return matrix

    def _code_column(self, at: int, column: columns.Column, learn: bool) -> Array:
        if column.levels is None:
            column = columns.from_numbers(column.title, column.cells)
        known = self.categories_[at]
        if learn or known is None:
            known = self.categories_[at] = categories.learn_categories(column, known)
        return categories.category_codes(column, known)

    def _code_matrix(self, matrix: Any, learn: bool) -> Array:
        if issparse(matrix):
            raise ValueError("categorical_features needs dense input; pass X.toarray().")
        coded = matrix.copy()
        for at in np.flatnonzero(self.is_categorical_).tolist():
            column = columns.Column(f"column {at}", matrix[:, at])
            coded[:, at] = self._code_column(at, column, learn)
        return coded

    def _check_table_state(self) -> None:
        flags = expect_array(self.is_categorical_, "is_categorical_", (self.n_features_in_,), bool)
        expect(len(self.categories_) == len(flags), "categories_ has an entry per column")
        for is_categorical, values in zip(flags, self.categories_, strict=True):
            if is_categorical:
                is_listed = isinstance(values, np.ndarray) and values.ndim == 1
                expect(is_listed, "categories_ lists the values of each categorical column")
            else:
                expect(values is None, "categories_ has None for each numeric column")
        sizes = [len(values) for values in self.categories_ if values is not None]
        expect(max(sizes, default=0) <= MAX_CATEGORIES, "categories_ keeps to its limit")
