"""The predictions of a model that applies Bayes' rule."""

import copy
from collections.abc import Iterator, Sequence
from typing import Self, cast

from fastclf._compute import Array
from fastclf._compute.softmax import LABELS, LOG_PROBABILITIES, PROBABILITIES
from fastclf._data import Dense
from fastclf._estimator.base import Classifier
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.lazy import blockwise
from fastclf._typing import MatrixLike


class PosteriorClassifier(Classifier):
    def _read_dense(self, X: MatrixLike, reset: bool = False) -> Dense:
        """Rows to be read in blocks, by a kernel that notices NaN."""
        return cast("Dense", self._read_rows(X, reset=reset, in_blocks=True, check_finite=False))

    def _copies(self, parameter: str, values: Sequence[object]) -> Iterator[tuple[int, Self]]:
        """For a sweep: a half-finished fit with each value of the parameter."""
        for position, value in enumerate(values):
            self._rules[parameter].check(parameter, value, type(self).__name__)
            model = copy.copy(self)
            setattr(model, parameter, value)
            yield position, model

    def _evaluate(self, X: MatrixLike, form: int) -> Array:
        raise NotImplementedError

    @blockwise
    def predict(self, X: MatrixLike) -> Array:
        """The most probable class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        codes = self._evaluate(X, LABELS)
        return decode_labels(self.classes_, codes)

    @blockwise
    def predict_proba(self, X: MatrixLike) -> Array:
        """The probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._evaluate(X, PROBABILITIES)

    @blockwise
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """The logarithm of `predict_proba`, accurate also where that rounds to zero.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._evaluate(X, LOG_PROBABILITIES)
