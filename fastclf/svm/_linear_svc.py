"""LinearSVC: its parameters, and the checks around a fit."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, Self

from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.progress import progress
from fastclf._estimator.state import State
from fastclf._linear.classifier import LinearClassifier
from fastclf._linear.losses import SquaredHinge
from fastclf._linear.machines import Machine
from fastclf._linear.objective import NO_INTERCEPT
from fastclf._linear.penalties import Penalty
from fastclf._linear.samples import Fit, Samples
from fastclf._linear.solver import Solver
from fastclf._optimize.objective import Limits
from fastclf._typing import ClassWeight, MatrixLike, Seed, VectorLike
from fastclf._warnings import warn

Solve = Callable[[float, Limits], Fit]


class LinearSVC(LinearClassifier):
    """A linear support vector machine, for many rows and for sparse text.

    It minimises the penalty plus `C` times the sum of the rows' weighted losses. The method is
    chosen from the data, and converges whatever the columns' units.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        ``|coef|_2^2 / 2``, or ``|coef|_1``, which leaves many coefficients at zero.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        "hinge" is ``max(0, 1 - margin)``, as in `SVC`. It needs the L2 penalty.
    dual : "auto" or bool, default="auto"
        Accepted for compatibility: both forms have the same optimum.
    tol : float, default=1e-4
        How near the optimum to stop; smaller is nearer.
    C : float, default=1.0
        The inverse of the penalty's strength.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        Fit each class against the rest, or all at once. The latter has a hinge loss and an L2
        penalty of its own.
    fit_intercept : bool, default=True
        Whether scores have a constant term.
    intercept_scaling : float, default=1
        The value of the constant column whose penalised coefficient gives the intercept. A greater
        one frees the intercept from the penalty.
    class_weight : dict or "balanced", default=None
        A factor on each class's rows. "balanced" gives every class the same total weight.
    verbose : int, default=0
        Show a progress bar.
    random_state : int or RandomState, default=None
        Seeds the order in which the dual visits rows, which changes the fit only within `tol`.
    max_iter : int, default=1000
        The most iterations of a method: passes of the dual, or as in `LogisticRegression`.
    n_jobs : int, default=None
        Threads; None uses every permitted core. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        With two classes, the coefficients of the second's score.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Zero without `fit_intercept`.
    n_iter_ : int
        The most iterations that any class took.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all were strings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastclf import LinearSVC
    >>> X, y = load_wine(return_X_y=True)
    >>> round(LinearSVC().fit(X, y).score(X, y), 2)
    0.99
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "penalty": rules.one_of("l1", "l2"),
        "loss": rules.one_of("hinge", "squared_hinge"),
        "dual": rules.FLAG | rules.one_of("auto"),
        "tol": rules.real(0, ends="()"),
        "C": rules.real(0, ends="()"),
        "multi_class": rules.one_of("ovr", "crammer_singer"),
        "fit_intercept": rules.FLAG,
        "intercept_scaling": rules.real(0, 1e100, "(]"),
        "class_weight": rules.CLASS_WEIGHT,
        "verbose": rules.VERBOSE,
        "random_state": rules.RANDOM_STATE,
        "max_iter": rules.integer(0),
        "n_jobs": rules.N_JOBS,
    }
    _state = State(n_iter_=rules.integer(0))
    _sweep_parameters = ("C",)
    _fits_on_dask = True

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeight = None,
        verbose: int = 0,
        random_state: Seed = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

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
        """From the strongest penalty to the weakest, so that primal fits can resume."""
        samples = self._read_samples(X, y, sample_weight)
        solve = self._choose_method(samples)
        is_by_class = samples.n_classes > 2 and self.multi_class == "ovr"
        total, unit = (samples.n_classes, "class") if is_by_class else (None, "iteration")
        for position in sorted(range(len(values)), key=values.__getitem__):
            with progress(self.verbose, "LinearSVC", total, unit) as report:
                limits = Limits(float(self.tol), int(self.max_iter), report)
                model, self.n_iter_, is_converged = solve(float(values[position]), limits)
                report(total or self.n_iter_)
            self._set_model(model, samples)
            if not is_converged:
                self._warn_unconverged(self.n_iter_)
            yield position

    def _choose_method(self, samples: Samples) -> Solve:
        scale = float(self.intercept_scaling) if self.fit_intercept else NO_INTERCEPT
        is_joint, is_squared = self.multi_class != "ovr", self.loss == "squared_hinge"
        if self.penalty == "l1" and is_joint:
            warn("multi_class='crammer_singer' overrides penalty='l1'; leave one of them out.")
        elif self.penalty == "l1" and not is_squared:
            raise ValueError(
                "The combination of penalty='l1' and loss='hinge' is not supported; use"
                " loss='squared_hinge', or SGDClassifier."
            )
        if samples.in_blocks or (self.penalty == "l1" and not is_joint):
            if is_joint or not is_squared:
                raise ValueError(
                    "On a Dask collection, LinearSVC needs loss='squared_hinge' and"
                    " multi_class='ovr'. Use those, or pass X.compute()."
                )
            solver, l1_ratio = Solver(samples, SquaredHinge(), scale), self.penalty == "l1"
            return lambda C, limits: solver.solve(Penalty.mixed(1 / C, float(l1_ratio)), limits)
        seed = rules.draw_seed(self.random_state)
        machine = Machine(samples, is_squared and not is_joint, scale, seed)
        return machine.solve_jointly if is_joint else machine.solve
