"""Linear discriminant analysis (Hastie, Tibshirani and Friedman, The Elements of Statistical
Learning, section 4.3)."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastclf._compute import Array
from fastclf._compute.blas import single_blas_thread
from fastclf._estimator.features import column_title
from fastclf._estimator.parameters import NONE, Rule, integer, one_of
from fastclf._estimator.state import expect
from fastclf._gaussian import blocks
from fastclf._gaussian.attributes import count_classes, quiet_log, read_attribute
from fastclf._gaussian.scores import LABELS, LOG_PROBABILITIES, PROBABILITIES, SCORES
from fastclf._linear.scores import linear_argmax, linear_proba, linear_scores
from fastclf.discriminant_analysis._base import DiscriminantAnalysis
from fastclf.discriminant_analysis._covariance import (
    ClassRows,
    check_covariance_size,
    estimate_pooled,
)
from fastclf.discriminant_analysis._whitening import whiten_few_rows, whiten_pooled

# Scores measured from the origin share a term of about this size, at which it costs them digits.
_LARGEST_SHARED_TERM = 1e6
_ANSWERS: dict[int, Callable[..., Array | None]] = {
    LABELS: linear_argmax,
    SCORES: linear_scores,
    PROBABILITIES: linear_proba,
    LOG_PROBABILITIES: functools.partial(linear_proba, log=True),
}


def _shares(values: Array) -> Array:
    return values / (values.sum() or 1.0)


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, DiscriminantAnalysis
):
    """A classifier with one normal distribution per class, all with the same covariance.

    It also projects rows onto the directions that separate the classes best.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        "svd" weights the classes' covariances by their sizes, and copes with very many columns.
        The others weight them by the priors, and allow `shrinkage` and `covariance_estimator`.
        "lsqr" has no `transform`.
    shrinkage : float or "auto", default=None
        How far, from 0 to 1, each covariance moves towards its mean variance times the identity.
        "auto" uses Ledoit and Wolf's amount, on standardised columns.
    priors : array-like of shape (n_classes,), default=None
        Class probabilities. By default, the classes' shares of the training data.
    n_components : int, default=None
        Columns that `transform` returns; at most, and by default, min(n_classes - 1, n_features).
    store_covariance : bool, default=False
        Keep `covariance_` with the "svd" solver too.
    tol : float, default=1e-4
        The "svd" solver ignores directions in which the standardised columns have no more than
        this standard deviation within the classes.
    covariance_estimator : estimator, default=None
        A copy is fitted on each class's rows, and its `covariance_` is used.
    n_jobs : int, default=None
        Threads to use; None means all permitted cores. The result does not depend on it.
    verbose : int, default=0
        Show progress bars while fitting.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : ndarray of shape (n_classes, n_features)
        The scores' coefficients; one row for two classes.
    intercept_ : ndarray of shape (n_classes,)
        The scores' constants; one for two classes.
    means_ : ndarray of shape (n_classes, n_features)
    priors_ : ndarray of shape (n_classes,)
    covariance_ : ndarray of shape (n_features, n_features)
        The classes' covariances, weighted by the priors.
    scalings_ : ndarray of shape (n_features, n_directions)
        The discriminant directions, best first. Not set by "lsqr".
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each direction's share of the variance between the classes. Not set by "lsqr".
    xbar_ : ndarray of shape (n_features,)
        The mean that `transform` subtracts. Set only by "svd".
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set only after fitting on a frame with named columns.

    Examples
    --------
    >>> from fastclf import LinearDiscriminantAnalysis
    >>> X, y = [[0.0], [2.0], [8.0], [10.0]], ["low", "low", "high", "high"]
    >>> LinearDiscriminantAnalysis().fit(X, y).predict([[3.0]])
    array(['low'], dtype='<U4')
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **DiscriminantAnalysis._rules,
        "solver": one_of("svd", "lsqr", "eigen"),
        "n_components": NONE | integer(1),
    }
    _sweep_parameters = ("shrinkage",)

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        *,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _solve(self, rows: ClassRows) -> None:
        n_classes, n_features = rows.means.shape
        if rows.shape[0] == n_classes:
            raise ValueError(
                "The number of samples must be more than the number of classes, but each of the"
                f" {n_classes} classes has one row. Add rows, or use KNeighborsClassifier(1)."
            )
        most = min(n_classes - 1, n_features)
        if (self.n_components or 0) > most:
            raise ValueError(
                "n_components cannot be larger than min(n_features, n_classes - 1), which is"
                f" {most}; got {self.n_components}."
            )
        if abs(self.priors_.sum() - 1) > 1e-5:
            warnings.warn("The priors do not sum to 1. Renormalizing them.", stacklevel=4)
            self.priors_ = _shares(self.priors_)
        self._n_features_out = int(self.n_components or most)
        with single_blas_thread():
            solve = self._solve_by_class_sizes if self.solver == "svd" else self._solve_by_priors
            solve(rows)

    def _warn_of_ignored_separator(self, rows: ClassRows, whitening: Array) -> None:
        is_ignored = ~whitening.any(1) & ~rows.variances.any(0) & (np.ptp(rows.means, axis=0) > 0)
        if is_ignored.any():
            warnings.warn(
                f"In X, {column_title(int(is_ignored.argmax()), rows.names)} differs between the"
                " classes but is constant within each, so the model ignores it. To use it, set"
                " solver='lsqr' and shrinkage (try 0.01), or fit GaussianNB.",
                stacklevel=6,
            )

    def _solve_by_class_sizes(self, rows: ClassRows) -> None:
        n_rows, n_features = rows.shape
        tol = float(self.tol)
        if n_features <= n_rows or self.store_covariance:
            check_covariance_size(1, n_features)
        if n_features > n_rows:
            whitening = whiten_few_rows(rows, tol)
        else:
            whitening = whiten_pooled(rows.pooled_covariance(rows.counts / n_rows), tol)
        if self.store_covariance:
            self.covariance_ = rows.pooled_covariance(self.priors_)
        self._warn_of_ignored_separator(rows, whitening)
        self.xbar_ = self.priors_ @ self.means_
        between = np.sqrt(self.priors_)[:, None] * ((self.means_ - self.xbar_) @ whitening)
        _, lengths, axes = np.linalg.svd(between, full_matrices=False)
        is_kept = lengths > tol * lengths.max(initial=0)
        self._set_directions(whitening @ axes[is_kept].T, lengths**2)
        self._set_coefficients(self.scalings_, self.xbar_)

    def _solve_by_priors(self, rows: ClassRows) -> None:
        check_covariance_size(1, rows.shape[1])
        options = self.shrinkage, self.covariance_estimator
        self.covariance_ = within = estimate_pooled(rows, self.priors_, *options)
        whitening = whiten_pooled(within, 0.0)
        self._warn_of_ignored_separator(rows, whitening)
        if self.solver == "eigen":
            total = estimate_pooled(rows.as_one_class, np.ones(1), *options)
            gains, axes = np.linalg.eigh(whitening.T @ (total - within) @ whitening)
            self._set_directions(whitening @ axes[:, ::-1], gains[::-1])
        centre = self.priors_ @ self.means_
        is_near_origin = np.square(centre @ whitening).sum() < _LARGEST_SHARED_TERM
        self._set_coefficients(whitening, 0 * centre if is_near_origin else centre)

    def _set_directions(self, directions: Array, gains: Array) -> None:
        first_class = (self.means_[0] - self.priors_ @ self.means_) @ directions
        self.scalings_ = directions * np.where(first_class > 0, -1, 1)
        self._n_features_out = min(self._n_features_out, directions.shape[1])
        self.explained_variance_ratio_ = _shares(gains)[: self._n_features_out]

    def _set_coefficients(self, whitening: Array, centre: Array) -> None:
        white_means = (self.means_ - centre) @ whitening
        coef = white_means @ whitening.T
        intercept = quiet_log(self.priors_) - np.square(white_means).sum(1) / 2 - coef @ centre
        if len(coef) == 2:
            coef, intercept = coef[1:] - coef[:1], intercept[1:] - intercept[:1]
        self.coef_, self.intercept_ = coef, intercept

    def _check_state(self) -> None:
        n_classes, n_features = count_classes(self.classes_), self.n_features_in_
        n_outputs = 1 if n_classes == 2 else n_classes
        expect(n_classes > 1, "there are two classes or more")
        read_attribute(self.coef_, "coef_", (n_outputs, n_features))
        read_attribute(self.intercept_, "intercept_", (n_outputs,), (-np.inf, np.inf))
        expect(integer(0).accepts(self._n_features_out), "the number of components is an integer")
        if "scalings_" in self.__dict__:
            self._read_projection()

    def _read_projection(self) -> tuple[Array, Array]:
        n_features = self.n_features_in_
        scalings = np.asarray(self.scalings_)[..., : self._n_features_out]
        directions = read_attribute(scalings, "scalings_", (n_features, None))
        centre = self.__dict__.get("xbar_", np.zeros(n_features))
        offsets = np.einsum("i,ij", read_attribute(centre, "xbar_", (n_features,)), directions)
        return directions.T, -offsets

    def _apply(self, answer: Callable[..., Array | None], X: Any, *terms: Array) -> Array:
        n_threads = 1 if X.shape[0] == 1 else self._thread_count()
        if blocks.is_readable(X):
            out = answer(X, *terms, n_threads)
        else:
            out = blocks.map_blocks(lambda rows: answer(rows, *terms, 1), X, n_threads)
        if out is None:
            blocks.check_finite(X, self.__dict__.get("feature_names_in_"))
        assert out is not None
        return out

    def _evaluate(self, X: Any, form: int) -> Array:
        X = blocks.read_rows(self, X, sparse=True)
        return self._apply(_ANSWERS[form], X, self.coef_, self.intercept_)

    def transform(self, X: Any) -> Array:
        """Project rows onto the discriminant directions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            It has fewer columns if the classes' means span fewer directions.
        """
        X = blocks.read_rows(self, X)
        if "scalings_" not in self.__dict__:
            raise NotImplementedError(
                "transform not implemented for 'lsqr' solver; fit with 'svd' or 'eigen'."
            )
        directions, offsets = self._read_projection()
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        if not len(offsets):
            blocks.check_finite(X, self.__dict__.get("feature_names_in_"))
            return np.empty((len(X), 0), dtype)
        return self._apply(linear_scores, X, directions, offsets).astype(dtype, copy=False)
