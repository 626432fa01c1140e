"""What trees, forests and boosting share as estimators: input, categories and SHAP values."""

import numpy as np
from sklearn.utils import Tags

from fastclf._compute import Array
from fastclf._data import Dense, Rows
from fastclf._estimator.base import Classifier
from fastclf._estimator.parameters import integer
from fastclf._estimator.state import Floats, ListOf, Record, State, expect
from fastclf._estimator.tables import TableEstimator
from fastclf._trees.categories import ScoredColumn, ScoreTable, as_codes
from fastclf._trees.model import Ensemble
from fastclf._trees.shap import Explainer, expected_value
from fastclf._typing import MatrixLike


class TreeModel(Classifier, TableEstimator):
    _state = State(_scored=ListOf(Record(ScoredColumn, column=integer(0), scores=Floats(None))))
    _scored: list[ScoredColumn]

    def _ensemble(self) -> Ensemble:
        raise NotImplementedError

    def _score_features(self) -> list[int]:
        """The feature that holds each scored column's scores: by default, the column itself."""
        return [each.column for each in self._scored]

    def _column_features(self) -> Array:
        """The column of X behind each feature that the trees cut."""
        columns = np.arange(max([self.n_features_in_ - 1, *self._score_features()]) + 1)
        columns[self._score_features()] = [each.column for each in self._scored]
        return columns

    def _with_scores(self, X: Rows) -> Rows:
        if not self._scored:
            return X
        if "scores" not in self._derived:
            self._derived["scores"] = ScoreTable(self._scored, self._score_features())
        return Dense(self._derived["scores"](X.to_array()))

    def _tree_rows(self, X: MatrixLike) -> Rows:
        """X with all the features that the trees cut."""
        return self._with_scores(self._read_cells(X))

    def _read_cells(self, X: MatrixLike, *, reset: bool = False, extend: bool = False) -> Rows:
        """Unchecked for infinity. Rows with categories are never the caller's own memory."""
        return self._read_table_rows(
            X,
            reset=reset,
            categorical_features=self.categorical_features,
            sparse=True,
            extend=extend,
            check_finite=False,
        )

    def _sort_categories(self, X: Rows) -> dict[int, Array]:
        """A warm start appends new categories, but a single fit would have them in order.

        Recodes X too, and returns each categorical column's new codes by old code.
        """
        new_codes = {}
        for at, known in enumerate(self.categories_):
            if known is not None:
                self.categories_[at], new_codes[at] = np.unique(known, return_inverse=True)
                cells = X.to_array()[:, at]
                cells[:] = np.append(new_codes[at], np.nan)[as_codes(cells)]
        return new_codes

    def _category_counts(self) -> Array:
        """-1 for a column of numbers."""
        counts = np.full(self.n_features_in_, -1)
        for column in np.flatnonzero(self.is_categorical_).tolist():
            counts[column] = np.asarray(self.categories_[column]).size
        return counts

    @property
    def expected_value_(self) -> Array | float:
        """The mean output over the training rows, from which `shap_values` start."""
        self._check_fitted()
        means = expected_value(self._ensemble())
        return means if len(means) == len(self.classes_) else float(means[0])

    def shap_values(self, X: MatrixLike) -> Array:
        """How much each feature moves each row's output away from `expected_value_`.

        These are exact path-dependent TreeSHAP values. The output is `predict_proba` for trees and
        forests, and `decision_function` for boosting.

        Returns
        -------
        ndarray of shape (rows, features, classes)
            For boosting with two classes, which has one score, (rows, features).
        """
        rows = self._tree_rows(X)
        if "explainer" not in self._derived:
            self._derived["explainer"] = Explainer(self._ensemble(), self._column_features())
        values = self._derived["explainer"].explain(rows, self.n_jobs)
        return values if values.shape[2] == len(self.classes_) else values[:, :, 0]

    def _check_invariants(self) -> None:
        super()._check_invariants()
        counts = self._category_counts()
        for column, scores in self._scored:
            is_known = column < len(counts) and len(scores) == counts[column] + 1 > 0
            expect(is_known, "a scored column has a score for each category")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
