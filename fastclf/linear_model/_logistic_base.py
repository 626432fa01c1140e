"""What both logistic regressions share: their solver, probabilities, odds ratios and summary."""

import numpy as np
from sklearn.utils import Tags

from fastclf._compute import Array
from fastclf._compute.softmax import LOG_PROBABILITIES, PROBABILITIES
from fastclf._estimator.lazy import blockwise
from fastclf._estimator.parameters import one_of, real
from fastclf._estimator.state import Floats, State, expect
from fastclf._linear.classifier import LinearClassifier
from fastclf._linear.losses import log_loss
from fastclf._linear.objective import FREE_INTERCEPT, NO_INTERCEPT
from fastclf._linear.penalties import Penalty
from fastclf._linear.samples import Fit, Samples
from fastclf._linear.solver import Solver
from fastclf._typing import MatrixLike
from fastclf._warnings import warn
from fastclf.linear_model._inference import OBSTACLES, Summary, standard_errors, summarise

SOLVERS = "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"


class LogisticModel(LinearClassifier):
    _state = State(
        _standard_errors=Floats("classes - 1", None, inf=True, nan=True) | one_of(*OBSTACLES)
    )
    _standard_errors: Array | str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags

    def _check_solver(self, has_l1: bool, unused: list[str]) -> None:
        """`unused` are the remarks so far on arguments that have no effect."""
        if self.dual and (self.solver != "liblinear" or has_l1):
            raise ValueError(
                f"Solver {self.solver} supports only dual=False, got dual=True, which needs"
                " solver='liblinear' and an L2 penalty. Leave it out: the optimum is the same."
            )
        if self.solver != "liblinear" and self.intercept_scaling != 1:
            unused = [*unused, "intercept_scaling has an effect only with solver='liblinear'"]
        for remark in unused:
            warn(f"{remark}; leave one of them out.")

    def _make_solver(self, samples: Samples) -> Solver:
        if samples.n_classes > 2 and self.solver == "liblinear":
            raise ValueError(
                "Only binary classification is supported. The 'liblinear' solver does not support"
                " multiclass classification: leave solver out, or use OneVsRestClassifier."
            )
        scale = float(self.intercept_scaling) if self.solver == "liblinear" else FREE_INTERCEPT
        scale = scale if self.fit_intercept else NO_INTERCEPT
        return Solver(samples, log_loss(samples.n_classes), scale)

    def _set_fit(self, found: Fit, solver: Solver, penalty: Penalty) -> None:
        # A free intercept itself makes a class without weight all but impossible.
        is_free = solver.intercept_scale == FREE_INTERCEPT
        self._set_model(found.model, None if is_free else solver.samples)
        if penalty.strength or not found.is_converged:
            self._standard_errors = "penalised" if penalty.strength else "unconverged"
        else:
            self._standard_errors = standard_errors(solver.objective, found.model)

    @blockwise
    def predict_proba(self, X: MatrixLike) -> Array:
        """The probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._apply(X, PROBABILITIES)

    @blockwise
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """The logarithm of `predict_proba`, accurate also where that rounds to zero.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._apply(X, LOG_PROBABILITIES)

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
