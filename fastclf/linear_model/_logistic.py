"""LogisticRegression: its parameters, and the checks around a fit."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import numpy as np

from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.progress import progress
from fastclf._estimator.state import INDICES, Floats, Integers, Optional, State
from fastclf._linear.descent import descend
from fastclf._linear.penalties import Penalty
from fastclf._linear.samples import Fit, Model
from fastclf._linear.solver import Solver
from fastclf._optimize.objective import Limits
from fastclf._typing import ClassWeight, MatrixLike, Seed, VectorLike
from fastclf.linear_model._logistic_base import SOLVERS, LogisticModel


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
        "solver": rules.one_of(*SOLVERS, "gd"),
        "max_iter": rules.integer(0),
        "verbose": rules.VERBOSE,
        "warm_start": rules.FLAG,
        "n_jobs": rules.N_JOBS,
        "learning_rate": rules.real(0, ends="()"),
    }
    _state = State(n_iter_=Integers(1, dtype=INDICES), loss_curve_=Optional(Floats(None)))
    _sweep_parameters = ("C",)
    _fits_on_dask = True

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
        class_weight: ClassWeight = None,
        random_state: Seed = None,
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

    @fitting
    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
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
        return self._become(self._fit_each([self.C], X, y, sample_weight))

    def _fit_each(
        self,
        values: Sequence[float],
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None,
    ) -> Iterator[int]:
        """From the strongest penalty to the weakest, each fit starting from the one before."""
        start, l1_share = self._earlier_model() if self.warm_start else None, self._l1_share()
        self._check_combinations(l1_share)
        solver = self._make_solver(self._read_samples(X, y, sample_weight))
        shape = solver.samples.n_outputs, self.n_features_in_
        if start and not (start.coef.shape == shape and all(np.isfinite(a).all() for a in start)):
            raise ValueError(
                f"warm_start needs finite coefficients of shape {shape} for these classes and"
                f" columns, but coef_ has shape {start.coef.shape}; set warm_start=False."
            )
        for position in sorted(range(len(values)), key=values.__getitem__):
            strength = 0.0 if self.penalty is None else 1 / float(values[position])
            method = self._descend if self.solver == "gd" else self._solve
            found = method(solver, Penalty.mixed(strength, l1_share), start)
            self.n_iter_ = np.array([found.n_iter], np.int32)
            yield position

    def _l1_share(self) -> float:
        if self.penalty in ("l1", "l2"):
            return float(self.penalty == "l1")
        return float(self.l1_ratio or 0)

    def _check_combinations(self, l1_share: float) -> None:
        penalty, solver = self.penalty, self.solver
        if penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        unused = []
        if self.l1_ratio and (penalty is None or self.l1_ratio != l1_share):
            unused.append(f"penalty={penalty!r} overrides l1_ratio={self.l1_ratio}")
        if penalty is None and self.C not in (1, math.inf):
            unused.append(f"penalty=None overrides C={self.C}")
        if solver != "gd" and self.learning_rate != 0.1:
            unused.append("learning_rate has an effect only with solver='gd'")
        self._check_solver(bool(l1_share), unused)

    def _solve(self, solver: Solver, penalty: Penalty, start: Model | None) -> Fit:
        with progress(self.verbose, "LogisticRegression", None, "iteration") as report:
            limits = Limits(float(self.tol), int(self.max_iter), report)
            found = solver.solve(penalty, limits, start)
            report(found.n_iter)
        self._set_fit(found, solver, penalty)
        if not found.is_converged:
            self._warn_unconverged(found.n_iter)
        return found

    def _descend(self, solver: Solver, penalty: Penalty, start: Model | None) -> Fit:
        rate = float(self.learning_rate)
        with progress(self.verbose, "LogisticRegression", self.max_iter, "step") as report:
            limits = Limits(float(self.tol), int(self.max_iter), report)
            found, self.loss_curve_ = descend(solver, penalty, rate, limits, start)
        self._set_model(found.model, solver.samples)
        self._standard_errors = "penalised" if penalty.strength else "descent"
        if not found.is_converged:
            oscillates = (np.diff(self.loss_curve_[-10:]) > limits.tol).any()
            cure = "The cost oscillates: lower" if oscillates else "Raise max_iter or"
            self._warn_unconverged(found.n_iter, f"{cure} learning_rate={rate:g}.")
        return found
