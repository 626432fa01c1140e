"""The predictions of a model that applies Bayes' rule."""

from typing import Any

from fastclf._compute import Array
from fastclf._estimator.base import Classifier
from fastclf._estimator.labels import decode_labels
from fastclf._gaussian.scores import LABELS, LOG_PROBABILITIES, PROBABILITIES


class PosteriorClassifier(Classifier):
    def _evaluate(self, X: Any, form: int) -> Array:
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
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

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._evaluate(X, PROBABILITIES)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, accurate also where that rounds to zero.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._evaluate(X, LOG_PROBABILITIES)
