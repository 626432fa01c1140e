"""The support vector classifier: its parameters, and fitting."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastclf._compute import Array
from fastclf._data import Csr, Dense, Rows
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.features import csr_type
from fastclf._estimator.indexing import take_rows
from fastclf._estimator.progress import progress
from fastclf._estimator.weights import as_sample_weight, class_weights
from fastclf._typing import ClassWeight, MatrixLike, Seed, VectorLike
from fastclf._warnings import warn
from fastclf.svm._classes import Classes, group_by_class
from fastclf.svm._fitted import KERNELS, MAX_DEGREE, FittedSVC
from fastclf.svm._function import RESCALE, KernelSpec
from fastclf.svm._gram import cell_variance, make_gram
from fastclf.svm._kernels.small_pairs import PairSolutions
from fastclf.svm._pairs import solve_pairs
from fastclf.svm._routes import ROUTES
from fastclf.svm._smo import SolverOptions

_MOST_CLASSES = 2000


class _Training(NamedTuple):
    X: Rows
    classes: Classes
    solutions: list[PairSolutions]


class SVC(FittedSVC):
    """Support vector classifier with the hinge loss, one-vs-one for many classes.

    Every fit ends by checking the optimality conditions on all rows, for the true kernel.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation; smaller values regularise more.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two data sets and returns the matrix of values between their rows.
    degree : int, default=3
        The power in (gamma * x.z + coef0) ** degree.
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's scale: 1 / (n_features * X.var()), 1 / n_features, or a number. The variance
        follows `sample_weight`.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Whether SMO sets aside rows that are unlikely to move.
    probability : bool, default=False
        Whether to calibrate `predict_proba` on five cross-validation folds.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that a fit may leave.
    cache_size : float, default=200
        Megabytes of kernel rows that each pair being solved may keep.
    class_weight : dict or "balanced", default=None
        A factor on C for each class.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    max_iter : int, default=-1
        The most steps for a pair; -1 allows 10,000,000 plus 2,000 a row.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair.
    break_ties : bool, default=False
        Whether a tie in votes goes to the higher score instead of the first class.
    random_state : int or RandomState, default=None
        Draws the folds for `probability`.
    solver : {"auto", "smo"}, default="auto"
        "auto" may reach the same optimum by Newton's method or by coordinate descent.
    n_jobs : int, default=None
        Threads; None means all cores. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_SV,)
        The training rows that are support vectors, grouped by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Empty for precomputed and callable kernels.
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
        Each support vector's signed coefficient against each other class.
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features)
        Only for the linear kernel.
    intercept_, probA_, probB_, n_iter_ : ndarray of shape (n_pairs,)
    route_ : ndarray of shape (n_pairs,)
        How each pair was solved: "smo", "coordinate_descent", "feature_map" or "low_rank".
    violation_ : ndarray of shape (n_pairs,)
        A bound on each pair's remaining violation; at most `tol` if it converged.
    fit_status_ : int
        0 if every pair converged, else 1.
    shape_fit_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from fastclf.svm import SVC
    >>> SVC().fit([[0.0], [1.0], [4.0], [5.0]], ["low", "low", "high", "high"]).predict([[4.4]])
    array(['high'], dtype='<U4')
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "C": rules.real(0, ends="(]") | rules.INFINITY,
        "kernel": rules.one_of(*KERNELS) | rules.CALLABLE,
        "degree": rules.integer(0, MAX_DEGREE),
        "gamma": rules.one_of("scale", "auto") | rules.real(0),
        "coef0": rules.real(),
        "shrinking": rules.FLAG,
        "probability": rules.FLAG | rules.one_of("deprecated"),
        "tol": rules.real(0, ends="(]"),
        "cache_size": rules.real(0, ends="(]"),
        "class_weight": rules.CLASS_WEIGHT,
        "verbose": rules.VERBOSE,
        "max_iter": rules.integer(-1),
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.FLAG,
        "random_state": rules.RANDOM_STATE,
        "solver": rules.one_of("auto", "smo"),
        "n_jobs": rules.N_JOBS,
    }
    _sweep_parameters = ("C",)

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[..., MatrixLike] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        solver: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.solver = solver
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @fitting
    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Solve the problem of every pair of classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, its square matrix.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of itself each row stands for; 0 leaves it out.

        Returns
        -------
        self
        """
        self._adopt(self._train([float(self.C)], X, y, sample_weight), 0)
        return self

    def _sweep(
        self,
        parameter: str,
        values: Sequence[float],
        X: MatrixLike,
        y: VectorLike,
        **fit_params: VectorLike,
    ) -> Iterator[tuple[int, Self]]:
        template = type(self)(**self.get_params(deep=False))
        for C in values:
            template.set_params(C=C)._check_parameters()
        # A fit that max_iter cuts short depends on its start, so it gets the plain one.
        order = sorted(range(len(values)), key=values.__getitem__)
        for group in [order] if self.max_iter < 0 else [[position] for position in order]:
            training = template._train([float(values[at]) for at in group], X, y, **fit_params)
            for step, position in enumerate(group):
                model = copy.copy(template)
                model.C = values[position]
                model._adopt(training, step)
                yield position, model

    def _read_training_input(self, X: MatrixLike) -> Rows:
        self._training_input = X if callable(self.kernel) else None
        if callable(self.kernel):
            matrix = self._call_kernel(X, X)
            self.shape_fit_ = tuple(getattr(X, "shape", matrix.shape[:1]))
            return Dense(matrix)
        if self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported; use X.toarray().")
        rows = self._read_rows(X, reset=True, sparse=True)
        if self.kernel == "precomputed" and rows.shape[0] != rows.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be a square matrix, got shape {rows.shape}: give the"
                " kernel between all training rows."
            )
        self.shape_fit_ = rows.shape
        return rows

    def _choose_kernel(self, X: Rows, classes: Classes, n_threads: int) -> KernelSpec:
        name = "precomputed" if callable(self.kernel) else str(self.kernel)
        if name in ("linear", "precomputed"):
            gamma = 0.0
        elif self.gamma == "scale":
            weights = None
            if classes.sample_weights is not None:
                weights = np.empty(X.shape[0])
                weights[classes.rows] = classes.sample_weights
            variance = cell_variance(X, weights, n_threads)
            if math.isnan(variance):
                raise ValueError(
                    f"The variance of X is too large or too small for gamma='scale'; {RESCALE}."
                )
            gamma = 1 / (X.shape[1] * variance) if variance else 1.0
        else:
            gamma = 1 / X.shape[1] if self.gamma == "auto" else float(self.gamma)
        return KernelSpec(name, gamma, float(self.coef0), int(self.degree))

    def _group_rows(self, y: VectorLike, n_rows: int, sample_weight: VectorLike | None) -> Classes:
        codes = self._read_labels(y, n_rows)
        n_classes = len(self.classes_)
        if n_classes < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class.")
        if n_classes > _MOST_CLASSES:
            raise ValueError(
                f"y has {n_classes:,} classes, but SVC fits a model for every pair and takes at"
                f" most {_MOST_CLASSES:,}; merge classes, or use KNeighborsClassifier."
            )
        weights = given = as_sample_weight(sample_weight, n_rows)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, codes, given)
        if self.class_weight is not None:
            weights = self.class_weight_[codes] * (1.0 if given is None else given)
        classes = group_by_class(codes, n_classes, weights, given)
        if np.count_nonzero(np.diff(classes.starts)) < 2:
            raise ValueError(
                "sample_weight and class_weight leave at most 1 class; give rows of two classes"
                " a positive weight."
            )
        return classes

    def _train(
        self,
        path: list[float],
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
    ) -> _Training:
        """Set the attributes that do not depend on C, and solve for each C of the path."""
        self._forget_fit()
        rows, n_threads = self._read_training_input(X), self._thread_count()
        classes = self._group_rows(y, rows.shape[0], sample_weight)
        kept, solved = rows, classes
        is_named = not callable(self.kernel) and self.kernel != "precomputed"
        if is_named and len(classes.rows) < rows.shape[0]:
            # A row without weight must not reach gamma, nor the centre that rows are read from.
            kept = rows.take(classes.rows)
            solved = classes._replace(rows=np.arange(len(classes.rows)))
        self._kernel = self._choose_kernel(kept, solved, n_threads)
        calibrates = self.probability != "deprecated" and self.probability
        options = SolverOptions(
            tol=float(self.tol),
            max_iter=int(self.max_iter),
            shrinking=bool(self.shrinking),
            cache_bytes=self.cache_size * 2.0**20,
            smo_only=self.solver == "smo",
            is_path=len(path) > 1,
            fold_seed=rules.draw_seed(self.random_state) if calibrates else None,
        )
        n_pairs = math.comb(len(self.classes_), 2)
        gram = make_gram(self._kernel, kept, n_pairs, n_threads)
        with progress(self.verbose, "SVC", n_pairs, "pair") as report:
            solutions = solve_pairs(gram, solved, path, options, n_threads, report)
        return _Training(rows, classes, solutions)

    def _drop_unused_input(self, matrix: Array) -> None:
        """Keep only a callable kernel's support vectors, unless it reads other rows as well."""
        rows, probes = np.sort(self.support_), np.arange(len(matrix))[:8]
        try:
            kept = take_rows(self._training_input, rows)
            found = self._call_kernel(take_rows(self._training_input, probes), kept)
        except (TypeError, ValueError, IndexError):  # it takes only the whole training set
            return
        wanted = matrix[np.ix_(probes, rows)]
        if np.abs(found - wanted).max() <= 100 * np.finfo(found.dtype).eps * np.abs(wanted).max():
            self._training_input = kept

    def _adopt(self, training: _Training, step: int) -> None:
        X, classes, solution = training.X, training.classes, training.solutions[step]
        columns = np.flatnonzero(solution.dual.any(axis=0))
        dual, intercepts = solution.dual.take(columns, axis=1), solution.intercepts
        if not (np.isfinite(dual).all() and np.isfinite(intercepts).all()):
            raise ValueError(f"The dual coefficients or intercepts are not finite; {RESCALE}.")
        if len(dual) == 1:  # a binary model is positive for its second class
            dual, intercepts = -dual, -intercepts
        support = classes.rows[columns]
        self.support_ = support.astype(np.int32)
        self.n_support_ = np.diff(np.searchsorted(columns, classes.starts)).astype(np.int32)
        self.dual_coef_, self.intercept_, self._sigmoids = dual, intercepts, solution.sigmoids
        if self._kernel.name == "precomputed":
            self.support_vectors_ = np.empty((0, 0))
            if self._training_input is not None:
                self._drop_unused_input(X.to_array())
        elif isinstance(X, Csr):
            self.support_vectors_ = csr_type()(X.take(support).to_matrix().astype(np.float64))
            self.dual_coef_ = csr_type()(dual)
        else:
            self.support_vectors_ = X.take(support).values.astype(np.float64, copy=False)
        self.n_iter_: Array = np.minimum(solution.n_iter, 2**31 - 1).astype(np.int32)
        self.route_ = np.array(ROUTES[: solution.routes.max() + 1])[solution.routes]
        self.violation_ = solution.violations
        self.fit_status_ = int(self.violation_.max() > self.tol)
        if self.fit_status_:
            warn(
                f"Solver terminated early (max_iter={self.max_iter}): after"
                f" {self.n_iter_.max():,} steps the optimality conditions are violated by"
                f" {self.violation_.max():.3g}, more than tol={self.tol:g}. To converge, {RESCALE};"
                " or lower C, or raise max_iter.",
                ConvergenceWarning,
            )
