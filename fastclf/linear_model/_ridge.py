"""Classification by ridge regression."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastclf._compute import Array, blas
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.progress import progress
from fastclf._estimator.state import Integers, State
from fastclf._linear.classifier import LinearClassifier
from fastclf._linear.samples import Model, SampleBlocks
from fastclf._typing import ClassWeight, MatrixLike, Seed, VectorLike
from fastclf._warnings import warn
from fastclf.linear_model._groups import sweep_batches
from fastclf.linear_model._least_squares import LeastSquares, Options, choose_route

_SOLVERS = rules.one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


class RidgeClassifier(LinearClassifier):
    """Least squares on targets of -1 and 1, each class against the rest, with an L2 penalty.

    Parameters
    ----------
    alpha : float or array-like of shape (n_classes,), default=1.0
        The weight of the squared coefficients beside the sum of squared errors; one number for
        two classes.
    fit_intercept : bool, default=True
        Whether the scores have a constant, which is not penalised.
    copy_X : bool, default=True
        X is never changed, whatever this says.
    max_iter : int or None, default=None
        The most steps of conjugate gradients, which sparse input takes.
    tol : float, default=1e-4
        They stop once the objective is within a share of `tol` squared of its minimum.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's rows.
    solver : str, default="auto"
        Any of scikit-learn's names, which all stand for one optimum. The data chooses the method.
    positive : bool, default=False
        Whether the coefficients must not be negative.
    random_state : int, RandomState or None, default=None
        No method here draws at random, so it changes nothing.
    n_jobs : int or None, default=None
        The most threads to use; None means all cores. The result does not depend on it.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : ndarray of shape (n_classes, n_features)
        The scores' coefficients; one row for two classes.
    intercept_ : ndarray of shape (n_classes,)
        The scores' constants; one for two classes.
    n_iter_ : ndarray of shape (n_classes,)
        The steps that each score took; 1 for a direct solution.
    solver_ : {"cholesky", "sparse_cg"}
        The method that was used.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set only after fitting on a frame with named columns.

    Examples
    --------
    >>> from fastclf import RidgeClassifier
    >>> RidgeClassifier().fit([[-1.0], [1.0]], ["low", "high"]).predict([[-3.0]])
    array(['low'], dtype='<U4')
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "alpha": rules.real(0) | rules.ARRAY_LIKE,
        "fit_intercept": rules.FLAG,
        "copy_X": rules.FLAG,
        "max_iter": rules.integer(1) | rules.NONE,
        "tol": rules.real(0),
        "class_weight": rules.CLASS_WEIGHT,
        "solver": _SOLVERS,
        "positive": rules.FLAG,
        "random_state": rules.RANDOM_STATE,
        "n_jobs": rules.N_JOBS,
        "verbose": rules.VERBOSE,
    }
    _state = State(n_iter_=Integers("scores", dtype=np.int32), solver_=_SOLVERS)
    _sweep_parameters = ("alpha",)
    _fits_on_dask = True

    def __init__(
        self,
        alpha: float | VectorLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: ClassWeight = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _read_alpha(self, alpha: object, n_outputs: int) -> Array:
        self._rules["alpha"].check("alpha", alpha, type(self).__name__)
        given = np.asarray(alpha)
        is_sound = given.dtype.kind in "fiub" and given.size in (1, n_outputs) and given.ndim < 2
        if not (is_sound and 0 <= given.min() <= given.max() < np.inf):
            raise ValueError(
                f"alpha must be one finite number of at least 0, or {n_outputs} such, one for each"
                f" score; got {alpha!r}."
            )
        return np.full(n_outputs, given, np.float64)

    def _fits(
        self,
        values: Sequence[object],
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
    ) -> Iterator[tuple[Model, Array]]:
        """For each value of alpha, the model and its numbers of steps."""
        samples = self._read_samples(X, y, sample_weight)
        n_outputs, in_blocks = samples.n_outputs, isinstance(samples, SampleBlocks)
        with np.errstate(over="ignore"):
            alphas = (
                np.array([self._read_alpha(v, n_outputs) for v in values]) / samples.total_weight
            )
        route = choose_route(samples.shape, samples.is_sparse, bool(self.positive), in_blocks)
        self.solver_ = route.name
        options = Options(
            bool(self.fit_intercept), bool(self.positive), float(self.tol), self.max_iter
        )
        with progress(self.verbose, type(self).__name__, None, "step") as report:
            system: LeastSquares = route(samples, options)
            for batch in sweep_batches(values, n_outputs):
                coef, n_iter, is_converged = system.solve(
                    alphas[batch].ravel().clip(max=1e290), report
                )
                report(int(n_iter.max()))
                if not is_converged:
                    message = f"RidgeClassifier failed to converge in {n_iter.max()} iterations."
                    warn(f"{message} Raise max_iter, tol or alpha.", ConvergenceWarning)
                offsets = blas.matmul(coef, system.centre)
                for first in range(0, len(coef), n_outputs):
                    own = slice(first, first + n_outputs)
                    yield Model(coef[own], system.mean_targets - offsets[own]), n_iter[own]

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
        for position, (found, n_iter) in enumerate(started._fits(values, X, y, **fit_params)):
            model = copy.copy(started).set_params(alpha=values[position])
            (model.coef_, model.intercept_), model.n_iter_ = found, n_iter
            yield position, model

    @fitting
    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Find the coefficients.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        ((model, self.n_iter_),) = self._fits([self.alpha], X, y, sample_weight)
        self.coef_, self.intercept_ = model
        return self
