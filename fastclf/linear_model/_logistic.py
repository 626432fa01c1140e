"""LogisticRegression: its parameters, and the checks around a fit."""

import copy
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastclf._compute import Array
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.progress import progress
from fastclf._estimator.weights import row_weights
from fastclf.linear_model._descent import Rule, descend
from fastclf.linear_model._fitted import LogisticModel
from fastclf.linear_model._inference import standard_errors
from fastclf.linear_model._problem import NOTHING, Limits, Problem, Rows, with_constant_column
from fastclf.linear_model._solve import Solver

_SOLVERS = "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga", "gd"
_STRONGEST_PENALTY = 1e300
_MOST_CELLS_MADE_DENSE = 20_000  # a small sparse X is worth a copy, for Newton's method


class _Training(NamedTuple):
    rows: Rows
    total_weight: float
    solver: Solver | None  # gradient descent has no use for one


class LogisticRegression(LogisticModel):
    """Binary and multinomial logistic regression.

    It minimises the sum of the rows' weighted log losses plus
    ``(l1_ratio * |coef|_1 + (1 - l1_ratio) / 2 * |coef|_2^2) / C``. The method is chosen from
    the shape of the data, and converges whatever the columns' units and offsets.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        The older way to choose the penalty. "l2" and "l1" take the place of `l1_ratio`, and None
        of `C`. If it is left out, those two decide.
    C : float, default=1.0
        The inverse of the penalty's strength; `np.inf` for none.
    l1_ratio : float, default=0.0
        The L1 penalty's share: 0 is ridge, 1 is lasso, and between them lies the elastic net.
    dual : bool, default=False
        Allowed with `solver="liblinear"` and an L2 penalty. Both forms have the same optimum.
    tol : float, default=1e-4
        How near the optimum to stop; smaller is nearer. With `solver="gd"`, the change in cost
        below which the descent ends.
    fit_intercept : bool, default=True
        Whether scores have a constant term.
    intercept_scaling : float, default=1
        With `solver="liblinear"`, the value of the constant column whose penalised coefficient
        gives the intercept. Other solvers do not penalise the intercept.
    class_weight : dict or "balanced", default=None
        A factor on each class's rows. "balanced" gives every class the same total weight.
    random_state : int or RandomState, default=None
        Accepted for compatibility: the same data always give the same fit.
    solver : {"lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga", "gd"}, \
            default="lbfgs"
        scikit-learn's names all reach that solver's optimum by the same methods, with any
        penalty. "liblinear" takes two classes and penalises the intercept. "gd" is plain
        gradient descent on the columns as given.
    max_iter : int, default=100
        The most iterations. One is a Newton step, up to 20 L-BFGS steps, or a step of "gd".
    verbose : int, default=0
        Show a progress bar.
    warm_start : bool, default=False
        Start from the previous fit's coefficients.
    n_jobs : int, default=None
        Threads; None uses every permitted core. The result does not depend on it.
    learning_rate : float, default=0.1
        With `solver="gd"`, the multiple of the cost's gradient that each step subtracts. The
        cost is the objective divided by the total weight of the rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        With two classes, the coefficients of the second's log odds.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Zero without `fit_intercept`.
    n_iter_ : ndarray of shape (1,)
        The iterations taken.
    loss_curve_ : ndarray of shape (n_iter_[0] + 1,)
        With `solver="gd"`, the cost at the start and after each step.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all were strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastclf import LogisticRegression
    >>> X, y = load_iris(return_X_y=True)
    >>> LogisticRegression().fit(X[:, :2], y).odds_ratios().round(2)
    array([[ 0.07, 10.22],
           [ 1.85,  0.21],
           [ 8.14,  0.47]])
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "penalty": rules.one_of("l1", "l2", "elasticnet", "deprecated") | rules.NONE,
        "C": rules.real(0, ends="()") | rules.INFINITY,
        "l1_ratio": rules.real(0, 1) | rules.NONE,
        "dual": rules.FLAG,
        "tol": rules.real(0),
        "fit_intercept": rules.FLAG,
        "intercept_scaling": rules.real(0, ends="()"),
        "class_weight": rules.CLASS_WEIGHT,
        "random_state": rules.RANDOM_STATE,
        "solver": rules.one_of(*_SOLVERS),
        "max_iter": rules.integer(0),
        "verbose": rules.VERBOSE,
        "warm_start": rules.FLAG,
        "n_jobs": rules.N_JOBS,
        "learning_rate": rules.real(0, ends="()"),
    }
    _sweep_parameters = ("C",)

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        learning_rate: float = 0.1,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.learning_rate = learning_rate

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of two counts as two copies of the row.

        Returns
        -------
        self
        """
        start = self._earlier_model() if self.warm_start else None
        self._fit_from(start, self._read_training(X, y, sample_weight))
        return self

    def _sweep(
        self, parameter: str, values: Sequence[Any], X: Any, y: Any, **fit_params: Any
    ) -> Iterator[tuple[int, Self]]:
        """From the strongest penalty to the weakest, each fit starting from the one before."""
        model = copy.copy(self)
        model.C = values[0]
        model._check_parameters()
        training = model._read_training(X, y, **fit_params)
        for position in sorted(range(len(values)), key=values.__getitem__):
            model.C = values[position]
            model._fit_from(None, training)
            yield position, model

    def _earlier_model(self) -> Array | None:
        """The coefficients, with the intercepts as a last column."""
        if "coef_" not in self.__dict__:
            return None
        coef = np.atleast_2d(np.asarray(self._dense_coef(), np.float64))
        return np.column_stack([coef, np.resize(self.__dict__.get("intercept_", 0.0), len(coef))])

    def _l1_share(self) -> float:
        if self.penalty in ("l1", "l2"):
            return float(self.penalty == "l1")
        return float(self.l1_ratio or 0)

    def _check_combinations(self) -> None:
        penalty, solver = self.penalty, self.solver
        if penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        if self.dual and (solver != "liblinear" or self._l1_share()):
            raise ValueError(
                f"Solver {solver} supports only dual=False, got dual=True, which needs"
                " solver='liblinear' and an L2 penalty. Leave it out: the optimum is the same."
            )
        unused = []
        if self.l1_ratio and (penalty is None or self.l1_ratio != self._l1_share()):
            unused.append(f"penalty={penalty!r} overrides l1_ratio={self.l1_ratio}")
        if penalty is None and self.C not in (1, math.inf):
            unused.append(f"penalty=None overrides C={self.C}")
        if solver != "gd" and self.learning_rate != 0.1:
            unused.append("learning_rate has an effect only with solver='gd'")
        if solver != "liblinear" and self.intercept_scaling != 1:
            unused.append("intercept_scaling has an effect only with solver='liblinear'")
        for remark in unused:
            warnings.warn(f"{remark}; leave one of them out.", stacklevel=5)

    def _has_constant_column(self) -> bool:
        return self.solver == "liblinear" and self.fit_intercept

    def _read_training(self, X: Any, y: Any, sample_weight: Any = None) -> _Training:
        self._check_combinations()
        self._forget_fit()
        X = given = self._read_features(X, reset=True, sparse=True, check_finite=False)
        codes = self._read_labels(y, X.shape[0])
        n_classes = len(self.classes_)
        if n_classes < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but y holds only"
                f" one class: {self.classes_.tolist()[0]!r}. Add rows of another."
            )
        if n_classes > 2 and self.solver == "liblinear":
            raise ValueError(
                "Only binary classification is supported. The 'liblinear' solver does not support"
                " multiclass classification: leave solver out, or use OneVsRestClassifier."
            )
        if self.solver == "gd":
            self._check_finite(X)
            X = X.astype(np.float64, copy=False)
        elif not isinstance(X, np.ndarray) and (
            math.prod(X.shape) <= max(_MOST_CELLS_MADE_DENSE, 4 * X.nnz)
        ):
            X = X.toarray()
        if self._has_constant_column():
            X = with_constant_column(X, self.intercept_scaling)
        weights = row_weights(sample_weight, self.class_weight, self.classes_, codes)
        total = len(codes) if weights is None else float(weights.sum())
        shares = NOTHING if weights is None else weights / total
        has_intercept = bool(self.fit_intercept) and self.solver != "liblinear"
        n_threads = self._thread_count() if X.size * n_classes > 20_000 else 1
        rows = Rows(X, codes, shares, n_classes, has_intercept, n_threads)
        if weights is not None and not shares.all():
            self._check_finite(given)
            rows = rows.take(np.flatnonzero(shares))
        if self.solver == "gd":
            return _Training(rows, total, None)
        return _Training(rows, total, Solver(Problem(rows, lambda: self._check_finite(given))))

    def _fit_from(self, start: Array | None, training: _Training) -> None:
        shape = training.rows.n_outputs, self.n_features_in_
        if start is not None and not (start[:, 1:].shape == shape and np.isfinite(start).all()):
            raise ValueError(
                f"warm_start needs finite coefficients of shape {shape} for these classes and"
                f" columns, but coef_ has shape {start[:, 1:].shape}; set warm_start=False."
            )
        strength = 0.0 if self.penalty is None else 1 / float(self.C) / training.total_weight
        strength, share = min(strength, _STRONGEST_PENALTY), self._l1_share()
        l2, l1 = strength * (1 - share), strength * share
        if training.solver is None:
            self._descend(start, training.rows, l2, l1)
            return
        theta, is_converged = self._solve(start, training.solver, l2, l1)
        if strength or not is_converged:
            self._standard_errors = "penalised" if strength else "unconverged"
            return
        errors = standard_errors(training.solver.problem, theta, training.total_weight)
        if self._has_constant_column() and not isinstance(errors, str):
            errors[:, -1] *= self.intercept_scaling
        self._standard_errors = errors

    def _solve(
        self, start: Array | None, solver: Solver, l2: float, l1: float
    ) -> tuple[Array, bool]:
        model = None
        if start is not None:
            coef, intercept = start[:, :-1], start[:, -1]
            if self._has_constant_column():
                coef = np.column_stack([coef, intercept / self.intercept_scaling])
            model = coef, intercept
        with progress(self.verbose, "LogisticRegression", None, "iteration") as report:
            limits = Limits(float(self.tol), int(self.max_iter), report)
            found = solver.solve(l2, l1, model, limits)
            report(found.n_iter)
        coef, intercept = solver.problem.to_model(found.theta)
        if not np.isfinite(coef).all():
            raise ValueError(
                "X is so small that the coefficients overflow; rescale it, or use a finite C."
            )
        if self._has_constant_column():
            coef, intercept = coef[:, :-1].copy(), coef[:, -1] * self.intercept_scaling
        self.coef_, self.intercept_ = coef, intercept
        self.n_iter_ = np.array([found.n_iter], np.int32)
        if not found.is_converged:
            cure = "Raise max_iter or lower C" if found.n_iter == self.max_iter else "Lower C"
            self._warn_unconverged(f"{cure}, or drop columns that nearly repeat others.")
        return found.theta, found.is_converged

    def _descend(self, start: Array | None, rows: Rows, l2: float, l1: float) -> None:
        rate, tol = float(self.learning_rate), float(self.tol)
        rule = Rule(rate, rate * rows.has_intercept, l2, l1, tol)
        with progress(self.verbose, "LogisticRegression", self.max_iter, "step") as report:
            coef, intercept, costs, is_converged = descend(
                rows, start, rule, int(self.max_iter), report
            )
        if not costs[-1] <= costs[0] * (1 + 1e-9) < math.inf:
            raise ValueError(
                f"Gradient descent diverged with learning_rate={rate:g}: the cost went from"
                f" {costs[0]:.4g} to {costs[-1]:.4g} in {len(costs) - 1} steps. Lower the learning"
                " rate, or standardise the columns."
            )
        self.coef_, self.intercept_, self.loss_curve_ = coef, intercept, costs
        self.n_iter_ = np.array([len(costs) - 1], np.int32)
        self._standard_errors = "descent" if l2 + l1 == 0 else "penalised"
        if not is_converged:
            self._warn_unconverged(
                f"The cost oscillates: lower learning_rate={rate:g}."
                if (np.diff(costs[-10:]) > tol).any()
                else f"Raise max_iter or learning_rate={rate:g}."
            )

    def _warn_unconverged(self, cure: str) -> None:
        warnings.warn(
            f"LogisticRegression failed to converge in {self.n_iter_[0]} iterations. {cure}",
            ConvergenceWarning,
            stacklevel=6,
        )
