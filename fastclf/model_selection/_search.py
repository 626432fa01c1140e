"""Grid search with scikit-learn's interface."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import get_tags, indexable
from sklearn.utils.metaestimators import available_if

from fastclf._compute import Array, clock
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import Estimator, fitting
from fastclf._estimator.distribute import is_thread_safe, spread
from fastclf._estimator.progress import progress
from fastclf._estimator.state import expect
from fastclf.model_selection import _results, _trials
from fastclf.model_selection._folds import Fold, Rows


def _delegate(method: str) -> Callable[..., Any]:
    def is_offered(search: "GridSearchCV") -> bool:
        search._check_refit(method)
        return bool(getattr(getattr(search, "best_estimator_", search.estimator), method))

    def call(self: "GridSearchCV", X: Any) -> Any:
        self._check_fitted()
        return getattr(self.best_estimator_, method)(X)

    call.__name__, call.__doc__ = method, f"Call `{method}` of the best estimator."
    return available_if(is_offered)(call)


class GridSearchCV(MetaEstimatorMixin, Estimator):
    """Cross-validate every combination of parameter values, sharing work between them.

    When the estimator, or a pipeline's last step, is fastclf's, one fit serves a whole axis of
    the grid where its family allows. The scores are those of separate fits, to the solver's
    tolerance.

    Parameters
    ----------
    estimator : estimator
        Any estimator or pipeline.
    param_grid : dict or list of dicts
        The values to try for each parameter name.
    scoring : str, callable, list, tuple or dict, default=None
        One scorer or several, as in scikit-learn. None uses the estimator's `score`.
    n_jobs : int, default=None
        Threads; None uses all permitted cores.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows; with several scorers, the one that
        decides; or a function from `cv_results_` to the best index.
    cv : int, splitter or iterable, default=None
        The folds; None means five, stratified for a classifier.
    verbose : int, default=0
        Show a progress bar.
    pre_dispatch : int or str, default="2*n_jobs"
        An upper limit on the folds held in memory. Only running folds are held, so an integer
        caps the number of jobs.
    error_score : "raise" or float, default=nan
        The score of a candidate whose fit fails.
    return_train_score : bool, default=False
        Also score the training rows.

    Attributes
    ----------
    cv_results_ : dict of arrays
        As scikit-learn's. The time of a shared fit is divided equally among its candidates.
    best_estimator_, best_score_, best_params_, best_index_
        The winner, refitted on all rows, with its mean score, parameters and position.
    scorer_, n_splits_, refit_time_, multimetric_, classes_, n_features_in_, feature_names_in_
        As scikit-learn's.
    """

    _rules: ClassVar = {
        "estimator": rules.Rule("an estimator", lambda value: hasattr(value, "fit")),
        "param_grid": rules.instance((Mapping, list), "a dict or a list of dicts"),
        "scoring": rules.NONE
        | rules.CALLABLE
        | rules.instance((str, list, tuple, set, dict), "a scorer's name or several scorers"),
        "n_jobs": rules.N_JOBS,
        "refit": rules.FLAG | rules.CALLABLE | rules.instance(str, "a scorer's name"),
        "verbose": rules.VERBOSE,
        "pre_dispatch": rules.integer(1) | rules.instance(str, "an expression in n_jobs"),
        "error_score": rules.one_of("raise") | rules.instance((int, float, np.number), "a number"),
        "return_train_score": rules.FLAG,
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: Any = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.refit = refit
        self.cv = cv
        self.verbose = verbose
        self.pre_dispatch = pre_dispatch
        self.error_score = error_score
        self.return_train_score = return_train_score

    @fitting
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search. `groups` goes to the splitter, other `params` to the estimator's fit.

        `sample_weight` also weights the scores, where the scorer takes it.
        """
        if params and sklearn.get_config()["enable_metadata_routing"]:
            raise NotImplementedError(
                "fastclf's GridSearchCV lacks metadata routing; turn enable_metadata_routing off,"
                " or use scikit-learn's search."
            )
        self._forget_fit()
        scorers = self._scorers()
        if self._has_several_scorers():
            self._check_deciding_metric(list(scorers))
        X, y, groups = indexable(X, y, params.pop("groups", None))
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        folds = [Fold(*sides) for sides in splitter.split(X, y, groups)]
        candidates = list(ParameterGrid(self.param_grid))
        if not folds or not candidates:
            raise ValueError("No fits were performed: cv gave no folds, or param_grid is empty.")
        data = Rows(X, y, params)
        raises = self.error_score == "raise"
        plan = _trials.Plan(self.estimator, candidates, scorers, self.return_train_score, raises)
        trials = self._run(plan, data, folds)

        flat = [trial for row in trials for trial in row]
        _results.report_failures(flat, self.error_score)
        returned = dict.fromkeys(name for trial in flat for name in trial.test_scores)
        metrics = list(returned if callable(self.scoring) and returned else scorers)
        sides = ["test", "train"] if self.return_train_score else ["test"]
        self.cv_results_ = _results.tabulate(candidates, trials, metrics, sides, self.error_score)
        self.n_splits_ = len(folds)
        self.multimetric_ = self._has_several_scorers() or metrics != ["score"]
        if self.multimetric_:
            self._check_deciding_metric(metrics)
        if self.refit or not self.multimetric_:
            self._choose_best()
        if self.refit:
            self._fit_best(data)
        return self

    def _has_several_scorers(self) -> bool:
        return isinstance(self.scoring, list | tuple | set | dict)

    def _scorers(self) -> dict[str, Any]:
        if not self._has_several_scorers():
            scorer = check_scoring(self.estimator, self.scoring)
            return {"score": None if self.scoring is None else scorer}
        named = self.scoring if isinstance(self.scoring, dict) else {s: s for s in self.scoring}
        if not 0 < len(named) == len(self.scoring) or not all(isinstance(n, str) for n in named):
            raise ValueError("scoring must list distinct scorer names, or map names to scorers.")
        return {name: check_scoring(self.estimator, scorer) for name, scorer in named.items()}

    def _check_deciding_metric(self, metrics: list[str]) -> None:
        if self.refit and not callable(self.refit) and self.refit not in metrics:
            raise ValueError(
                f"For multi-metric scoring, refit must be one of {metrics}, a callable or False;"
                f" got {self.refit!r}."
            )

    def _run(self, plan: _trials.Plan, data: Rows, folds: list[Fold]) -> list[list[_trials.Trial]]:
        groups = _trials.group_candidates(self.estimator, plan.candidates)
        tasks = [(group, fold) for group in groups for fold in folds]
        threads = all(
            is_thread_safe(_trials.configured(self.estimator, plan.candidates[group.members[0]]))
            for group in groups
        )
        n_jobs = self.n_jobs
        if not isinstance(self.pre_dispatch, str) and self.pre_dispatch < self._thread_count():
            n_jobs = self.pre_dispatch
        with progress(self.verbose, "GridSearchCV", len(tasks), "fold") as report:
            outcomes = spread(
                _trials.run_trials, (plan, data), tasks, n_jobs, report, threads=threads
            )
        trials: list[list[_trials.Trial]] = [[] for _ in plan.candidates]
        for outcome in outcomes:
            for trial in outcome:
                trials[trial.candidate].append(trial)
        return trials

    def _choose_best(self) -> None:
        results = self.cv_results_
        if callable(self.refit):
            self.best_index_ = self.refit(results)
            if not isinstance(self.best_index_, int | np.integer):
                raise TypeError("best_index_ returned is not an integer; check refit.")
            if not 0 <= self.best_index_ < len(results["params"]):
                raise IndexError("best_index_ index out of range; check refit.")
        else:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = results[f"rank_test_{metric}"].argmin()
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        self.best_params_ = results["params"][self.best_index_]

    def _fit_best(self, data: Rows) -> None:
        start = clock.seconds()
        self.best_estimator_ = _trials.fit_rows(
            _trials.configured(self.estimator, self.best_params_), data
        )
        self.refit_time_ = clock.seconds() - start
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.best_estimator_, name):
                setattr(self, name, getattr(self.best_estimator_, name))

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_log_proba = _delegate("predict_log_proba")
    decision_function = _delegate("decision_function")
    score_samples = _delegate("score_samples")
    transform = _delegate("transform")
    inverse_transform = _delegate("inverse_transform")

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """The best estimator's score, by the scorer that chose it."""
        self._check_refit("score")
        self._check_fitted()
        deciding = self.refit if self._has_several_scorers() else "score"
        score = _trials.apply_scorer(
            self._scorers()[deciding], self.best_estimator_, X, y, **params
        )
        return score[self.refit] if isinstance(score, dict) else score

    @property
    def scorer_(self) -> Any:
        self._check_fitted()
        if self._has_several_scorers():
            return self._scorers()
        return check_scoring(self.estimator, self.scoring)

    @property
    def classes_(self) -> Array:
        self._check_refit("classes_")
        return self.best_estimator_.classes_

    def _check_refit(self, wanted: str) -> None:
        if not self.refit:
            raise AttributeError(
                f"{wanted} needs the best estimator, but this search has refit=False; fit one"
                " yourself with best_params_."
            )

    def _check_fitted(self) -> None:
        if "cv_results_" not in self.__dict__:
            raise NotFittedError("This GridSearchCV is not fitted yet; call fit first.")

    def _check_state(self) -> None:
        expect(isinstance(self.cv_results_, dict), "cv_results_ is a dict")
        expect(not self.refit or hasattr(self.best_estimator_, "fit"), "the best is an estimator")

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = inner.estimator_type
        for name in ("classifier_tags", "regressor_tags", "input_tags"):
            setattr(tags, name, copy.deepcopy(getattr(inner, name)))
        return tags
