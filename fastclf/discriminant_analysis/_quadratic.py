"""Quadratic discriminant analysis."""

from typing import ClassVar

import numpy as np
from numpy.linalg import LinAlgError

from fastclf._compute import Array
from fastclf._compute.threads import run_tasks
from fastclf._data.checks import column_title
from fastclf._data.rows import contiguous
from fastclf._estimator.parameters import Rule, one_of, real
from fastclf._estimator.progress import progress
from fastclf._estimator.state import Floats, ListOf, Optional, State, expect
from fastclf._gaussian import scores
from fastclf._gaussian.attributes import (
    derive,
    quiet_log,
    read_attribute,
    read_priors,
)
from fastclf._gaussian.moments import SMALLEST_VARIANCE, check_covariance_size
from fastclf._typing import MatrixLike, VectorLike
from fastclf.discriminant_analysis._base import DiscriminantAnalysis
from fastclf.discriminant_analysis._covariance import (
    ClassBlocks,
    ClassRows,
    CovarianceEstimator,
    estimate_class,
)
from fastclf.discriminant_analysis._whitening import whiten_class

_ROUNDING_RESIDUAL = 1e-12
_FEWEST_SHARED_FEATURES = 64  # below this a class's work is mostly Python's, which threads slow


class QuadraticDiscriminantAnalysis(DiscriminantAnalysis):
    """A classifier with one normal distribution per class, each with a covariance of its own.

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        Both give the same model; `shrinkage` and `covariance_estimator` need "eigen".
    shrinkage : float or "auto", default=None
        How far, from 0 to 1, each covariance moves towards its mean variance times the identity.
        "auto" uses Ledoit and Wolf's amount, on standardised columns.
    priors : array-like of shape (n_classes,), default=None
        Class probabilities. By default, the classes' shares of the training data.
    reg_param : float, default=0.0
        How far, from 0 to 1, each covariance moves towards the identity.
    store_covariance : bool, default=False
        Keep `covariance_`.
    tol : float, default=1e-4
        Without regularisation, a class is refused if the other columns leave no more than this
        share of some column's standard deviation unexplained. Units do not matter.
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
    means_ : ndarray of shape (n_classes, n_features)
    priors_ : ndarray of shape (n_classes,)
    covariance_ : list of ndarray of shape (n_features, n_features)
        The regularised covariances; set only with `store_covariance`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set only after fitting on a frame with named columns.

    Examples
    --------
    >>> from fastclf import QuadraticDiscriminantAnalysis
    >>> X, y = [[-1.0], [1.0], [-9.0], [9.0]], ["near", "near", "far", "far"]
    >>> QuadraticDiscriminantAnalysis().fit(X, y).predict([[0.5], [-6.0]])
    array(['near', 'far'], dtype='<U4')
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **DiscriminantAnalysis._rules,
        "solver": one_of("svd", "eigen"),
        "reg_param": real(0, 1),
    }
    _state = State(
        _whitenings=Floats("classes", "features", "features"),
        covariance_=Optional(ListOf(Floats("features", "features"), "classes")),
    )
    _sweep_parameters = ("reg_param", "shrinkage")

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: VectorLike | None = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: CovarianceEstimator | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _solve(self, rows: ClassRows) -> None:
        n_classes, n_features = rows.means.shape
        self._check_class_sizes(rows)
        check_covariance_size(n_classes, n_features, "use GaussianNB")
        self._whitenings = np.empty((n_classes, n_features, n_features))
        covariances = np.empty_like(self._whitenings) if self.store_covariance else None
        failures: dict[int, LinAlgError] = {}
        # With few classes, the threads are better spent inside each.
        is_shared = n_features >= _FEWEST_SHARED_FEATURES and n_classes >= rows.n_threads
        is_shared &= self.covariance_estimator is None and not isinstance(rows, ClassBlocks)
        with progress(self.verbose, "Covariances", n_classes, "class") as report:

            def fit_class(code: int, _: int) -> None:
                try:
                    if code < min(list(failures), default=n_classes):
                        self._fit_class(rows, code, covariances)
                        report(code + 1)
                except LinAlgError as error:
                    failures[code] = error

            run_tasks(fit_class, n_classes, rows.n_threads if is_shared else 1, long=is_shared)
        if failures:
            raise failures[min(failures)]  # the same class on any number of threads
        if covariances is not None:
            self.covariance_ = list(covariances)

    def _check_class_sizes(self, rows: ClassRows) -> None:
        code, n_features = int(rows.counts.argmin()), rows.shape[1]
        label, count = self.classes_[code], int(rows.counts[code])
        if count == 1:
            raise ValueError(
                f"y has only 1 sample in class {label}, which gives no covariance. Add rows, drop"
                " or merge the class, or use LinearDiscriminantAnalysis."
            )
        is_plain = not (self.reg_param or self.shrinkage) and self.covariance_estimator is None
        if is_plain and count <= n_features:
            raise LinAlgError(
                f"The covariance matrix of class {label} is not full rank. When using"
                f" `solver={self.solver!r}` without regularisation, a class needs more rows than"
                f" the {n_features} columns, and this one has {count}. Set reg_param (try 0.1), or"
                " solver='eigen' with shrinkage='auto', or use LinearDiscriminantAnalysis."
            )

    def _fit_class(self, rows: ClassRows, code: int, covariances: Array | None) -> None:
        estimate = estimate_class(rows, code, self.shrinkage, self.covariance_estimator)
        estimate = estimate.blend(float(self.reg_param), 1.0)
        whitening, column, residual = whiten_class(rows, code, estimate)
        # A ridge makes the matrix positive definite, however small it is beside the variances.
        is_regularised = np.count_nonzero(estimate.ridge)
        if residual <= max(0 if is_regularised else self.tol, _ROUNDING_RESIDUAL):
            is_constant = estimate.matrix[column, column] < SMALLEST_VARIANCE
            raise LinAlgError(
                f"The covariance matrix of class {self.classes_[code]} is not full rank. In that"
                f" class, {column_title(column, rows.names)} is"
                f" {'constant' if is_constant else 'a linear combination of the others'}. Drop the"
                " column, or increase reg_param (try 0.01) or, with solver='eigen', shrinkage."
            )
        self._whitenings[code] = whitening
        if covariances is not None:
            covariances[code] = estimate.matrix

    def _principal_axes(self) -> tuple[Array, Array]:
        self._check_fitted()
        if "axes" not in self._derived:
            _, values, vectors = np.linalg.svd(self._whitenings)
            axes = values[:, ::-1] ** -2.0, vectors[:, ::-1].transpose(0, 2, 1)
            for array in axes:
                array.flags.writeable = False
            self._derived["axes"] = axes
        return self._derived["axes"]

    @property
    def scalings_(self) -> list[Array]:
        """For each class, the variances along its principal axes, largest first. Read-only."""
        return list(self._principal_axes()[0])

    @property
    def rotations_(self) -> list[Array]:
        """For each class, its principal axes as the columns of a matrix. Read-only."""
        return list(self._principal_axes()[1])

    def _build_gaussians(self) -> scores.Gaussians:
        whitenings = read_attribute(self, "_whitenings")
        pivots = whitenings.diagonal(0, 1, 2)
        expect(pivots.min() > 0, "the covariances are positive definite")
        log_priors = quiet_log(read_priors(self.priors_, "priors_", len(pivots)))
        constants = log_priors + np.log(pivots).sum(1)
        return scores.Gaussians(
            *map(contiguous, (read_attribute(self, "means_"), whitenings, constants))
        )

    def _check_invariants(self) -> None:
        super()._check_invariants()
        self._build_gaussians()

    def _evaluate(self, X: MatrixLike, form: int) -> Array:
        rows = self._read_dense(X)
        sources = self.means_, self.priors_
        gaussians = derive(self._derived, "gaussians", sources, self._build_gaussians)
        return scores.evaluate(rows, gaussians, form, self.n_jobs, self._names)
