"""The options and methods that both kinds of discriminant analysis have."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

from sklearn.base import clone

from fastclf._compute import Array
from fastclf._compute.softmax import SCORES
from fastclf._estimator.base import fitting
from fastclf._estimator.lazy import blockwise, is_dask
from fastclf._estimator.parameters import (
    ARRAY_LIKE,
    FLAG,
    N_JOBS,
    NONE,
    VERBOSE,
    Rule,
    one_of,
    real,
)
from fastclf._estimator.state import Floats, Labels, State
from fastclf._gaussian.attributes import read_priors
from fastclf._gaussian.posterior import PosteriorClassifier
from fastclf._typing import MatrixLike, VectorLike
from fastclf.discriminant_analysis._covariance import ClassBlocks, ClassRows, CovarianceEstimator


class DiscriminantAnalysis(PosteriorClassifier):
    _rules: ClassVar[dict[str, Rule]] = {
        "shrinkage": NONE | one_of("auto") | real(0, 1),
        "priors": NONE | ARRAY_LIKE,
        "store_covariance": FLAG,
        "tol": real(0),
        "covariance_estimator": NONE | Rule("an object with fit", lambda v: hasattr(v, "fit")),
        "n_jobs": N_JOBS,
        "verbose": VERBOSE,
    }
    _state = State(
        classes_=Labels(2),
        means_=Floats("classes", "features"),
        priors_=Floats("classes", least=0),
    )
    _fits_on_dask = True
    solver: str
    shrinkage: float | str | None
    priors: VectorLike | None
    covariance_estimator: CovarianceEstimator | None
    n_jobs: int | None
    verbose: int

    def _solve(self, rows: ClassRows) -> None:
        raise NotImplementedError

    def _check_covariance_options(self) -> None:
        if self.solver == "svd" and self.shrinkage is not None:
            raise NotImplementedError("shrinkage not supported with 'svd' solver. Use 'eigen'.")
        if self.covariance_estimator is None:
            return
        if self.solver == "svd":
            raise ValueError(
                "covariance_estimator is not supported with solver='svd'. Use solver='eigen'."
            )
        if self.shrinkage:
            raise ValueError(
                "covariance_estimator and shrinkage parameters are not None. Only one of the two"
                " can be set."
            )

    def _read_classes(self, X: MatrixLike, y: VectorLike) -> ClassRows:
        """Start a fit: set `classes_`, `means_` and `priors_`."""
        rows: ClassRows
        if is_dask(X):
            blocks = self._read_blocks(X, y)[0]
            rows = ClassBlocks(blocks, len(self.classes_), self._names, self._thread_count())
        else:
            matrix = self._read_dense(X, reset=True)
            codes, n_threads = self._read_labels(y, matrix.shape[0]), self._thread_count()
            rows = ClassRows(
                matrix, codes, len(self.classes_), self._names, self.verbose, n_threads
            )
        n_classes = len(self.classes_)
        if n_classes < 2:
            raise ValueError(
                "The number of classes has to be greater than one, but y holds 1 class:"
                f" {self.classes_.tolist()[0]!r}. Add rows of another."
            )
        priors = None if self.priors is None else read_priors(self.priors, "priors", n_classes)
        self.means_ = rows.means
        self.priors_ = rows.counts / rows.shape[0] if priors is None else priors
        return rows

    def _sweep(
        self,
        parameter: str,
        values: Sequence[object],
        X: MatrixLike,
        y: VectorLike,
        **fit_params: Any,
    ) -> Iterator[tuple[int, Self]]:
        started = clone(self)
        started._check_parameters()
        rows = started._read_classes(X, y, **fit_params)
        rows.keeps_covariances = True
        for position, model in started._copies(parameter, values):
            model._check_covariance_options()
            model._solve(rows)
            yield position, model

    @fitting
    def fit(self, X: MatrixLike, y: VectorLike) -> Self:
        """Estimate the classes' means and covariances.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        self._forget_fit()
        self._check_covariance_options()
        self._solve(self._read_classes(X, y))
        return self

    @blockwise
    def decision_function(self, X: MatrixLike) -> Array:
        """Each class's log posterior, up to a term that all classes share.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes, the log odds of the second.
        """
        scores = self._evaluate(X, SCORES)
        if scores.shape[1] == 2:
            return scores[:, 1] - scores[:, 0]
        return scores[:, 0] if scores.shape[1] == 1 else scores
