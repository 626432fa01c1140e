"""Classification by ridge regression."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import numpy as np

from fastclf._compute import Array
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.progress import progress
from fastclf._estimator.state import Integers, State
from fastclf._linear.classifier import LinearClassifier
from fastclf._optimize.objective import Limits
from fastclf._typing import ClassWeight, MatrixLike, Seed, VectorLike
from fastclf.linear_model._groups import sweep_batches
from fastclf.linear_model._least_squares import choose_route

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
        given = np.asarray(alpha)
        is_sound = given.dtype.kind in "fiub" and given.size in (1, n_outputs) and given.ndim < 2
        if not (is_sound and 0 <= given.min() <= given.max() < np.inf):
            raise ValueError(
                f"alpha must be one finite number of at least 0, or {n_outputs} such, one for each"
                f" score; got {alpha!r}."
            )
        return np.full(n_outputs, given, np.float64)

    def _fit_each(
        self,
        values: Sequence[object],
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None,
    ) -> Iterator[int]:
        samples = self._read_samples(X, y, sample_weight)
        n_outputs, max_iter = samples.n_outputs, self.max_iter or 10 * min(samples.shape) + 100
        alphas = np.array([self._read_alpha(value, n_outputs) for value in values])
        with np.errstate(over="ignore"):
            alphas = (alphas / samples.total_weight).clip(max=1e290)
        route = choose_route(samples.shape, samples.is_sparse, self.positive, samples.in_blocks)
        self.solver_ = route.name
        # Scores then have a fixed sum, so one always exceeds the -1 of a class without weight.
        is_balanced = self.fit_intercept and not self.positive and (alphas[:, 0] == alphas.T).all()
        with progress(self.verbose, type(self).__name__, None, "step") as report:
            system = route(samples, bool(self.fit_intercept))
            for batch in sweep_batches(values, n_outputs):
                found = system.solve(
                    alphas[batch].ravel(), Limits(float(self.tol), max_iter, report)
                )
                report(most := int(found.n_iter.max()))
                if not found.is_converged:
                    self._warn_unconverged(most, "Raise max_iter, tol or alpha.")
                for at, position in enumerate(batch):
                    own = slice(at * n_outputs, (at + 1) * n_outputs)
                    self._set_model(found.model.part(own), None if is_balanced else samples)
                    self.n_iter_ = found.n_iter[own]
                    yield position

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
        return self._become(self._fit_each([self.alpha], X, y, sample_weight))
