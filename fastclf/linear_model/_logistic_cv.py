"""LogisticRegressionCV: a path of penalties in each fold, and a fit with the best."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Self

import numpy as np
from sklearn import get_config, metrics
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastclf._compute import Array
from fastclf._compute.softmax import LABELS
from fastclf._data import Rows
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.progress import progress
from fastclf._estimator.state import DATA, State
from fastclf._estimator.weights import as_sample_weight
from fastclf._linear.penalties import Penalty
from fastclf._linear.samples import Model, Samples
from fastclf._linear.scores import apply_linear
from fastclf._optimize.objective import Limits
from fastclf._typing import ClassWeight, MatrixLike, Seed, VectorLike
from fastclf.linear_model._logistic import LogisticRegression
from fastclf.linear_model._logistic_base import SOLVERS, LogisticModel

Scorer = Callable[..., float]
_UNSET = rules.one_of("warn")  # scikit-learn's default for arguments whose default is to change
_SHARED = "dual", "tol", "fit_intercept", "intercept_scaling", "class_weight", "random_state"
# A fold may lack a rare class, so these losses are told of all.
_LOSSES = {"neg_log_loss": metrics.log_loss, "neg_brier_score": metrics.brier_score_loss}


def _numbers(name: str, values: VectorLike | None, rule: rules.Rule) -> Array:
    listed = np.asarray(values).tolist()
    if not isinstance(listed, list) or not listed or not all(map(rule.accepts, listed)):
        raise rules.ParameterError(
            f"The {name!r} parameter of LogisticRegressionCV must list one or more values, each"
            f" {rule.description}; got {values!r}."
        )
    return np.array(listed, np.float64)


class LogisticRegressionCV(LogisticModel):
    """Logistic regression that chooses its penalty by cross-validation.

    Each fold goes from the strongest penalty to the weakest, every fit starting from those before.
    Arguments that are not listed here are as in `LogisticRegression`.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The values of `C` to try, or how many, up to 10,000, to space evenly in the logarithm
        from 1e-4 to 1e4.
    l1_ratios : array-like, optional
        The values of `l1_ratio` to try. If it is left out, the penalty is L2.
    cv : int, splitter or iterable of (train, test), default=None
        A number means stratified folds, five by default.
    penalty : {"l2", "l1", "elasticnet"}, optional
        The older way to choose the penalty. "l2" and "l1" take the place of `l1_ratios`.
    scoring : str or callable, optional
        A scorer or its name; accuracy if it is left out. `score` uses it too.
    refit : bool, default=True
        Fit all rows with the best penalty. Otherwise the model is the mean of each fold's best.
    use_legacy_attributes : bool, optional
        False gives the attributes the plain shapes below. Otherwise `C_` and `l1_ratio_` are
        repeated for each row of `coef_`; `scores_` and `coefs_paths_` are dicts by class; `n_iter_`
        has a first axis of one; and the axis of `l1_ratios`, if given, follows that of `Cs`.

    Attributes
    ----------
    classes_, coef_, intercept_, n_features_in_, feature_names_in_
        As in `LogisticRegression`.
    Cs_, l1_ratios_ : ndarray
        The values that were tried.
    C_, l1_ratio_ : float
        The best, or without `refit` the mean of each fold's best. A tie goes to the first.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        Each fit's score on its held-out rows, and its iterations.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, len(coef_), n_terms)
        Each fit's coefficients and, last, any intercept.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastclf import LogisticRegressionCV
    >>> X, y = load_iris(return_X_y=True)
    >>> LogisticRegressionCV(Cs=[0.01, 1, 10], use_legacy_attributes=False).fit(X, y).C_
    1.0
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **{name: LogisticRegression._rules[name] for name in _SHARED},
        "Cs": rules.integer(1, 10_000) | rules.ARRAY_LIKE,
        "l1_ratios": rules.ARRAY_LIKE | rules.NONE | _UNSET,
        "cv": rules.Rule("a splitter", lambda v: hasattr(v, "split") or hasattr(v, "__iter__"))
        | rules.integer(2)
        | rules.NONE,
        "penalty": rules.one_of("l1", "l2", "elasticnet", "deprecated"),
        "scoring": rules.instance(str, "a scorer's name") | rules.CALLABLE | rules.NONE,
        "solver": rules.one_of(*SOLVERS),
        "max_iter": rules.integer(0),
        "n_jobs": rules.N_JOBS,
        "verbose": rules.VERBOSE,
        "refit": rules.FLAG,
        "use_legacy_attributes": rules.FLAG | _UNSET,
    }
    _state = State(
        **dict.fromkeys(
            ("Cs_", "l1_ratios_", "C_", "l1_ratio_", "scores_", "n_iter_", "coefs_paths_"), DATA
        )
    )

    def __init__(
        self,
        *,
        Cs: int | Sequence[float] | Array = 10,
        l1_ratios: Sequence[float] | Array | str | None = "warn",
        fit_intercept: bool = True,
        cv: int | BaseCrossValidator | Iterable[tuple[Array, Array]] | None = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: str | Scorer | None = "warn",
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Seed = None,
        use_legacy_attributes: bool | str = "warn",
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    def _has_ratios(self) -> bool:
        return self.l1_ratios is not None and not isinstance(self.l1_ratios, str)

    def _grid(self) -> tuple[Array, Array]:
        """The values of `l1_ratio` and of `C`."""
        ratios, unused = np.array([float(self.penalty == "l1")]), []
        if self._has_ratios():
            given = _numbers("l1_ratios", self.l1_ratios, rules.real(0, 1))
            if self.penalty not in ("l1", "l2"):
                ratios = given
            elif (given != ratios).any():
                unused.append(f"penalty={self.penalty!r} overrides l1_ratios={self.l1_ratios}")
        elif self.penalty == "elasticnet":
            raise ValueError("l1_ratios must be specified when penalty is elasticnet.")
        self._check_solver(bool(ratios.any()), unused)
        if isinstance(self.Cs, int | np.integer):
            return ratios, np.logspace(-4, 4, self.Cs)
        return ratios, _numbers("Cs", self.Cs, LogisticRegression._rules["C"])

    def _scorer(self) -> Scorer:
        return metrics.get_scorer("accuracy" if self.scoring in (None, "warn") else self.scoring)

    def get_metadata_routing(self) -> MetadataRouter:
        """Weights are for the fit itself; other metadata go to the splitter and the scorer."""
        scoring = (
            MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        )
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
            .add(scorer=self._scorer(), method_mapping=scoring)
        )

    def _route(
        self, method: str, **metadata: VectorLike | None
    ) -> tuple[dict[str, VectorLike], dict[str, VectorLike]]:
        """What the splitter and the scorer are to be given."""
        given = {name: value for name, value in metadata.items() if value is not None}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, **given)
            return routed.splitter.get("split", {}), routed.scorer.score
        if others := sorted(given.keys() - {"sample_weight"}):
            raise ValueError(
                f"Passing extra keyword arguments to LogisticRegressionCV.{method} is only"
                f" supported if enable_metadata_routing=True, got {others}. Use sklearn.set_config."
            )
        return {}, given

    def _judge(
        self, X: Rows, codes: Array, metadata: dict[str, VectorLike]
    ) -> Callable[[Model, float], float]:
        """A function from a fold's model and its `C` to its score on these rows."""
        if self.scoring in (None, "warn", "accuracy") and metadata.keys() <= {"sample_weight"}:
            given = metadata.get("sample_weight")
            weights = None if given is None else np.asarray(given)
            return lambda model, _: np.average(
                apply_linear(X, *model, LABELS, self.n_jobs) == codes, weights=weights
            )
        scorer, classes, matrix = self._scorer(), self.classes_, X.to_matrix()
        if isinstance(self.scoring, str) and (loss := _LOSSES.get(self.scoring)):
            is_brier = len(classes) == 2 and loss is metrics.brier_score_loss
            labels = {"pos_label": classes[1]} if is_brier else {"labels": classes}

            def scorer(
                model: LogisticRegression, X: MatrixLike, y: Array, **extras: Array
            ) -> float:
                found = model.predict_proba(X)
                return -loss(y, found[:, 1] if is_brier else found, **labels, **extras)

        def judge(model: Model, C: float) -> float:
            fitted = LogisticRegression(C=C, solver=self.solver, n_jobs=self.n_jobs)
            fitted.classes_, fitted.n_features_in_ = classes, X.shape[1]
            fitted.coef_, fitted.intercept_ = model
            return scorer(fitted, matrix, classes[codes], **metadata)

        return judge

    @fitting
    def fit(
        self,
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        **params: VectorLike,
    ) -> Self:
        """Choose the penalty, and fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Weighs the rows in the fits and in the scores.
        **params : dict
            With metadata routing, what the splitter and the scorer ask for, such as `groups`.

        Returns
        -------
        self
        """
        (ratios, Cs), limits = self._grid(), Limits(float(self.tol), int(self.max_iter))
        rows, codes, weights = self._read_training(X, y, sample_weight)
        self._check_finite(rows)
        n_rows, n_classes = len(codes), len(self.classes_)
        sample_weight = as_sample_weight(sample_weight, n_rows)
        for_split, for_score = self._route("fit", sample_weight=sample_weight, **params)
        whole = self._make_solver(Samples.of(rows, codes, n_classes, weights, self.n_jobs))
        labels, everyone = self.classes_[codes], np.arange(n_rows)
        splits = check_cv(self.cv, codes, classifier=True).split(
            rows.to_matrix(), labels, **for_split
        )
        folds = [(everyone[train], everyone[test]) for train, test in splits]
        _check_folds(folds, weights, sample_weight)
        shape = len(folds), len(ratios), len(Cs)
        scores, n_iter, unconverged = np.empty(shape), np.empty(shape, np.int32), []
        paths = np.empty((*shape, whole.samples.n_outputs, rows.shape[1] + 1))
        with progress(self.verbose, "LogisticRegressionCV", scores.size, "fit") as report:
            counter = itertools.count(1)
            for fold, (train, test) in enumerate(folds):
                own = None if weights is None else weights[train]
                samples = Samples.of(rows.take(train), codes[train], n_classes, own, self.n_jobs)
                held_out = {
                    name: cells[test]
                    if (cells := np.asarray(value)).shape[:1] == (n_rows,)
                    else value
                    for name, value in for_score.items()
                }
                judge = self._judge(rows.take(test), codes[test], held_out)
                for mix, ratio in enumerate(ratios.tolist()):
                    solver = self._make_solver(samples)
                    for place in np.argsort(Cs, kind="stable"):
                        at, C = (fold, mix, place), float(Cs[place])
                        model, n_iter[at], is_converged = solver.solve(
                            Penalty.mixed(1 / C, ratio), limits
                        )
                        paths[at][:, :-1], paths[at][:, -1] = model
                        scores[at] = judge(model, C)
                        unconverged += [] if is_converged else [int(n_iter[at])]
                        report(next(counter))
                del samples, solver, judge  # the next fold's rows need their room
        # Among equal scores the first C wins, and then the first ratio.
        ranked = np.nan_to_num(scores, nan=-np.inf).transpose(0, 2, 1).reshape(len(folds), -1)
        best = np.full(len(folds), ranked.sum(0).argmax()) if self.refit else ranked.argmax(1)
        places, mixes = np.divmod(best, len(ratios))
        mean = paths[np.arange(len(folds)), mixes, places].mean(0)
        model = Model(mean[:, :-1].copy(), mean[:, -1].copy())
        if self.refit:
            C, ratio = float(Cs[places[0]]), float(ratios[mixes[0]])
            found = whole.solve(penalty := Penalty.mixed(1 / C, ratio), limits, model)
            self._set_fit(found, whole, penalty)
            unconverged += [] if found.is_converged else [found.n_iter]
        else:
            C, ratio = float(Cs[places].mean()), float(ratios[mixes].mean())
            self._set_model(model, whole.samples)
            self._standard_errors = "penalised"
        self.Cs_, self.l1_ratios_, self.C_, self.l1_ratio_ = Cs, ratios, C, ratio
        self.scores_, self.n_iter_ = scores, n_iter
        self.coefs_paths_ = paths if self.fit_intercept else paths[..., :-1]
        if self.use_legacy_attributes:
            self._use_legacy_shapes()
        if unconverged:
            self._warn_unconverged(max(unconverged))
        return self

    def _use_legacy_shapes(self) -> None:
        def arranged(table: Array) -> Array:
            return table.swapaxes(1, 2) if self._has_ratios() else table[:, 0]

        labels, paths = self.classes_[-len(self.coef_) :].tolist(), arranged(self.coefs_paths_)
        self.__dict__.update(
            coefs_paths_={label: paths[..., k, :] for k, label in enumerate(labels)},
            scores_={label: arranged(self.scores_).copy() for label in labels},
            n_iter_=arranged(self.n_iter_)[None],
            C_=np.full(len(labels), self.C_),
            l1_ratio_=np.full(len(labels), self.l1_ratio_),
        )

    def score(
        self,
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        **score_params: VectorLike,
    ) -> float:
        """The score by `scoring`, which with metadata routing is given `score_params`."""
        metadata = self._route("score", sample_weight=sample_weight, **score_params)[1]
        return self._scorer()(self, X, y, **metadata)


def _check_folds(folds: list[tuple[Array, Array]], *weights: Array | None) -> None:
    """`weights` are those of the fits and those of the scores."""
    if not folds:
        raise ValueError("cv gave no folds; a generator can be used only once.")
    for number, fold in enumerate(folds):
        for part, chosen, own in zip(("training", "test"), fold, weights, strict=True):
            if not (len(chosen) if own is None else own[chosen].any()):
                raise ValueError(
                    f"Fold {number} of cv has no {part} rows of positive weight; use fewer folds,"
                    " or drop the rows of weight zero."
                )
