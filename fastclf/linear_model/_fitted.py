"""What a fitted logistic regression offers: predictions, odds ratios and its summary."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._estimator.base import Classifier
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.parameters import real
from fastclf._estimator.state import expect, expect_array
from fastclf._linear.scores import linear_argmax, linear_proba, linear_scores
from fastclf.linear_model._inference import OBSTACLES, Summary, summarise


class LogisticModel(Classifier):
    coef_: Any
    intercept_: Array
    _standard_errors: Array | str

    def _dense_coef(self) -> Array:
        coef = self.coef_
        return coef if type(coef) is np.ndarray or not sparse.issparse(coef) else coef.toarray()

    def _apply(self, function: Any, X: Any, *options: bool) -> Array:
        X = self._read_features(X, sparse=True, check_finite=False)
        coef, intercept = self._dense_coef(), self.intercept_
        if type(intercept) is not np.ndarray:
            intercept = np.full(len(coef), intercept)
        n_threads = 1 if X.shape[0] * X.shape[1] * len(coef) < 10_000 else self._thread_count()
        result = function(X, coef, intercept, n_threads, *options)
        if result is None:
            self._check_finite(X)
        return result

    def decision_function(self, X: Any) -> Array:
        """Each class's score, `X @ coef_.T + intercept_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes, the log odds of the second.
        """
        scores = self._apply(linear_scores, X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        codes = self._apply(linear_argmax, X)
        return decode_labels(self.classes_, codes)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._apply(linear_proba, X)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, accurate also where that rounds to zero.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._apply(linear_proba, X, True)

    def odds_ratios(self) -> Array:
        """The factor by which one more unit of each feature multiplies the odds, `exp(coef_)`.

        Returns
        -------
        ndarray of shape (1, n_features) or (n_classes, n_features)
            With two classes, the odds are the second's. With more, the quotient of two rows is
            the factor for the odds between those classes.
        """
        self._check_fitted()
        with np.errstate(over="ignore"):
            return np.exp(self._dense_coef())

    def summary(self, confidence: float = 0.95) -> Summary:
        """Standard errors, confidence intervals and p-values of a fit with `C=np.inf`.

        A row's weight counts as that many copies of it.

        Parameters
        ----------
        confidence : float, default=0.95
            The level of the intervals.

        Returns
        -------
        Summary
            A printable table with the arrays `label`, `term`, `coef`, `std_error`, `z`,
            `p_value`, `lower` and `upper`. Each class is compared with the first.

        Raises
        ------
        ValueError
            If the statistics would be meaningless: the fit is penalised or unconverged, the
            classes are perfectly separated, or columns are collinear.
        """
        self._check_fitted()
        real(0, 1, "()").check("confidence", confidence, "summary")
        errors, n_features = self._standard_errors, self.n_features_in_
        if isinstance(errors, str):
            raise ValueError(OBSTACLES[errors])
        terms = list(self.__dict__.get("feature_names_in_", map("x{}".format, range(n_features))))
        estimates = self._dense_coef()
        if errors.shape[1] > n_features:
            terms, estimates = ["intercept", *terms], np.c_[self.intercept_, estimates]
            errors = np.roll(errors, 1, axis=1)
        if len(estimates) > 1:
            estimates = estimates[1:] - estimates[0]
        return summarise(self.classes_, terms, estimates.copy(), errors, confidence)

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which makes a model of mostly zeros smaller to keep."""
        self._check_fitted()
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again, which predicts sooner."""
        self._check_fitted()
        self.coef_ = self._dense_coef()
        return self

    def _check_state(self) -> None:
        classes, errors, n_features = self.classes_, self._standard_errors, self.n_features_in_
        is_listed = isinstance(classes, np.ndarray) and classes.ndim == 1
        expect(is_listed and len(classes) > 1, "classes_ lists two classes or more")
        shape = (1 if len(classes) == 2 else len(classes), n_features)
        if sparse.issparse(self.coef_):
            expect(
                self.coef_.format == "csr" and self.coef_.shape == shape, f"coef_ is {shape} CSR"
            )
            self.coef_.check_format(full_check=True)
            expect_array(self.coef_.data, "coef_", (None,))
        else:
            expect_array(self.coef_, "coef_", shape, (np.float64, np.float32))
        expect_array(self.intercept_, "intercept_", shape[:1], (np.float64, np.float32))
        if isinstance(errors, str):
            expect(errors in OBSTACLES, "the reason for having no standard errors is a known one")
        else:
            expect_array(errors, "the standard errors", (len(classes) - 1, None), finite=False)
            expect(errors.shape[1] - n_features in (0, 1), "each term has a standard error")
