"""What a fitted logistic regression offers: predictions, odds ratios and its summary."""

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.parameters import one_of, real
from fastclf._estimator.state import Floats, State, expect
from fastclf._linear.classifier import LinearClassifier
from fastclf._typing import MatrixLike
from fastclf.linear_model._inference import OBSTACLES, Summary, summarise


class LogisticModel(LinearClassifier):
    _state = State(
        _standard_errors=Floats("classes - 1", None, inf=True, nan=True) | one_of(*OBSTACLES)
    )
    _standard_errors: Array | str

    def predict_proba(self, X: MatrixLike) -> Array:
        """The probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._probabilities(X)

    def predict_log_proba(self, X: MatrixLike) -> Array:
        """The logarithm of `predict_proba`, accurate also where that rounds to zero.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._probabilities(X, log=True)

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

    def _check_invariants(self) -> None:
        super()._check_invariants()
        if not isinstance(errors := self._standard_errors, str):
            expect(
                errors.shape[1] - self.n_features_in_ in (0, 1), "each term has a standard error"
            )
