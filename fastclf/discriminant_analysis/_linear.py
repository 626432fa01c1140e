"""Linear discriminant analysis (Hastie, Tibshirani and Friedman, The Elements of Statistical
Learning, section 4.3)."""

from typing import ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from fastclf._compute import Array, blas
from fastclf._compute.softmax import SCORES
from fastclf._estimator.parameters import NONE, Rule, integer, one_of
from fastclf._estimator.state import Floats, Optional, State
from fastclf._gaussian.attributes import quiet_log, read_attribute
from fastclf._gaussian.moments import check_covariance_size
from fastclf._linear.scores import apply_linear
from fastclf._typing import MatrixLike, VectorLike
from fastclf._warnings import warn
from fastclf.discriminant_analysis._base import DiscriminantAnalysis
from fastclf.discriminant_analysis._covariance import (
    ClassRows,
    CovarianceEstimator,
    estimate_pooled,
)
from fastclf.discriminant_analysis._whitening import principal_axes, whiten_few_rows, whiten_pooled

# Scores measured from the origin share a term of about this size, at which it costs them digits.
_LARGEST_SHARED_TERM = 1e6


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
        this standard deviation within the classes, unless they tell classes apart.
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
    _state = State(
        coef_=Floats("scores", "features"),
        intercept_=Floats("scores", inf=True),
        covariance_=Optional(Floats("features", "features")),
        scalings_=Optional(Floats("features", None)),
        explained_variance_ratio_=Optional(Floats(None)),
        xbar_=Optional(Floats("features")),
        _n_features_out=integer(0),
    )
    _sweep_parameters = ("shrinkage",)

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: VectorLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: CovarianceEstimator | None = None,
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

    def __sklearn_tags__(self) -> Tags:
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
            warn("The priors do not sum to 1. Renormalizing them.")
            self.priors_ = _shares(self.priors_)
        self._n_features_out = int(self.n_components or most)
        solve = self._solve_by_class_sizes if self.solver == "svd" else self._solve_by_priors
        solve(rows, blas.matmul(self.priors_, self.means_))

    def _solve_by_class_sizes(self, rows: ClassRows, centre: Array) -> None:
        n_rows, n_features = rows.shape
        tol, n_threads = float(self.tol), rows.n_threads
        if not rows.has_few_rows or self.store_covariance:
            check_covariance_size(1, n_features, "use GaussianNB")
        if rows.has_few_rows:
            whitening = whiten_few_rows(rows, tol)
        else:
            whitening = whiten_pooled(rows, rows.pooled_covariance(rows.counts / n_rows), tol)
        if self.store_covariance:
            self.covariance_ = rows.pooled_covariance(self.priors_)
        self.xbar_ = centre
        white_means = self._set_coefficients(whitening, centre, n_threads)
        lengths, axes = principal_axes(np.sqrt(self.priors_)[:, None] * white_means, n_threads)
        # One direction that separates very well does not make the others negligible.
        longest = lengths.max(initial=0)
        is_kept = lengths > max(tol * min(longest, 1), 1e-12 * longest)
        is_kept[len(white_means) - 1 :] = False
        self._set_directions(blas.matmul(whitening, axes[is_kept].T, n_threads), lengths**2, centre)

    def _solve_by_priors(self, rows: ClassRows, centre: Array) -> None:
        check_covariance_size(1, rows.shape[1], "use GaussianNB")
        options, n_threads = (self.shrinkage, self.covariance_estimator), rows.n_threads
        self.covariance_ = within = estimate_pooled(rows, self.priors_, *options)
        whitening = whiten_pooled(rows, within, 0.0)
        if self.solver == "eigen":
            between = estimate_pooled(rows.as_one_class, np.ones(1), *options) - within
            between = blas.matmul(
                blas.matmul(whitening.T, between, n_threads), whitening, n_threads
            )
            gains, axes = blas.eigh(between, n_threads)
            directions = blas.matmul(whitening, axes[:, ::-1], n_threads)
            self._set_directions(directions, gains[::-1], centre)
        is_near_origin = np.square(blas.matmul(centre, whitening)).sum() < _LARGEST_SHARED_TERM
        self._set_coefficients(whitening, 0 * centre if is_near_origin else centre, n_threads)

    def _set_directions(self, directions: Array, gains: Array, centre: Array) -> None:
        first_class = blas.matmul(self.means_[0] - centre, directions)
        self.scalings_ = directions * np.where(first_class > 0, -1, 1)
        self._n_features_out = min(self._n_features_out, directions.shape[1])
        self.explained_variance_ratio_ = _shares(gains)[: self._n_features_out]

    def _set_coefficients(self, whitening: Array, centre: Array, n_threads: int) -> Array:
        """Returns the whitened class means."""
        white_means = blas.matmul(self.means_ - centre, whitening, n_threads)
        coef = blas.matmul(white_means, whitening.T, n_threads)
        offsets = np.square(white_means).sum(1) / 2 + blas.matmul(coef, centre)
        intercept = quiet_log(self.priors_) - offsets
        if len(coef) == 2:
            coef, intercept = coef[1:] - coef[:1], intercept[1:] - intercept[:1]
        self.coef_, self.intercept_ = coef, intercept
        return white_means

    def _read_projection(self) -> tuple[Array, Array]:
        directions = read_attribute(self, "scalings_")[:, : self._n_features_out].T.copy()
        if "xbar_" not in self.__dict__:
            return directions, np.zeros(len(directions))
        return directions, -np.einsum("ij,j", directions, read_attribute(self, "xbar_"))

    def _evaluate(self, X: MatrixLike, form: int) -> Array:
        rows = self._read_rows(X, sparse=True, any_order=True, in_blocks=True, check_finite=False)
        return apply_linear(rows, self.coef_, self.intercept_, form, self.n_jobs, self._names)

    def transform(self, X: MatrixLike) -> Array:
        """Project rows onto the discriminant directions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            It has fewer columns if the classes' means span fewer directions.
        """
        rows = self._read_dense(X)
        if "scalings_" not in self.__dict__:
            raise NotImplementedError(
                "transform not implemented for 'lsqr' solver; fit with 'svd' or 'eigen'."
            )
        directions, offsets = self._read_projection()
        if not len(offsets):
            self._check_finite(rows)
            return np.empty((rows.shape[0], 0), rows.dtype)
        projected = apply_linear(rows, directions, offsets, SCORES, self.n_jobs, self._names)
        return projected.astype(rows.dtype, copy=False)
