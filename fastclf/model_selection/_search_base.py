"""What the searches share: running the candidates, and standing in for the best."""

import copy
from collections.abc import Callable
from typing import ClassVar, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, process_routing
from sklearn.utils.metaestimators import available_if

from fastclf._compute import Array, clock
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import Estimator, fitting
from fastclf._estimator.indexing import Data
from fastclf._estimator.lazy import blockwise
from fastclf._estimator.state import DATA, MODEL, NUMBER, Optional, Size, State, expect
from fastclf.model_selection._engine import RULES, Engine, make_router
from fastclf.model_selection._scoring import SEVERAL, Scorer, apply_scorer, named_scorers
from fastclf.model_selection._trials import Candidate, Experiment, is_routing

Refit: TypeAlias = bool | str | Callable[[dict[str, Data]], int]


def _delegate(method: str) -> Callable[..., Data]:
    def is_offered(search: "BaseSearch") -> bool:
        search._check_refit(method)
        return bool(getattr(getattr(search, "best_estimator_", search.estimator), method))

    def call(self: "BaseSearch", X: Data) -> Data:
        self._check_fitted()
        return getattr(self.best_estimator_, method)(X)

    call.__name__, call.__doc__ = method, f"Call `{method}` of the best estimator."
    return available_if(is_offered)(blockwise(call))


class BaseSearch(MetaEstimatorMixin, Estimator):
    _rules: ClassVar = RULES | {
        "refit": rules.FLAG | rules.CALLABLE | rules.instance(str, "a scorer's name")
    }
    _state = State(
        n_features_in_=Optional(Size("features")),
        cv_results_=rules.instance(dict, "a dict"),
        n_splits_=rules.integer(1),
        multimetric_=rules.FLAG,
        best_index_=Optional(rules.integer(0)),
        best_params_=Optional(DATA),
        best_score_=Optional(NUMBER),
        best_estimator_=Optional(MODEL),
        refit_time_=Optional(NUMBER),
    )
    best_estimator_: BaseEstimator

    def _candidates(self) -> list[Candidate]:
        raise NotImplementedError

    @fitting
    def fit(self, X: Data, y: Data = None, **params: Data) -> Self:
        """Run the search. `groups` goes to the splitter, other `params` to the estimator's fit.

        `sample_weight` also weights the scores. With metadata routing on, requests decide instead.
        """
        self._forget_fit()
        scorers = self._scorers()
        if self._has_several_scorers():
            self._check_deciding_metric(list(scorers))
        candidates = self._candidates()
        if not candidates:
            raise ValueError("No fits were performed: there are no parameter values to try.")
        experiment = Experiment(
            self.estimator, candidates, scorers, self.return_train_score, self.error_score
        )
        engine = Engine(type(self).__name__, self.cv, self.n_jobs, self.pre_dispatch, self.verbose)
        results = engine.run(experiment._replace(weighs_scores=True), X, y, params)
        metrics = results.metrics()
        self.cv_results_, self.n_splits_ = results.search_table(), len(results.folds)
        self.multimetric_ = self._has_several_scorers() or metrics != ["score"]
        if self.multimetric_:
            self._check_deciding_metric(metrics)
        if self.refit or not self.multimetric_:
            self._choose_best()
        if self.refit:
            start = clock.seconds()
            self.best_estimator_ = results.data.fit(experiment.model(self.best_index_))
            self.refit_time_ = clock.seconds() - start
            for name in ("n_features_in_", "feature_names_in_"):
                if hasattr(self.best_estimator_, name):
                    setattr(self, name, getattr(self.best_estimator_, name))
        return self

    def _has_several_scorers(self) -> bool:
        return isinstance(self.scoring, SEVERAL)

    def _scorers(self) -> dict[str, Scorer]:
        return named_scorers(self.estimator, self.scoring)

    def _check_deciding_metric(self, metrics: list[str]) -> None:
        if self.refit and not callable(self.refit) and self.refit not in metrics:
            raise ValueError(
                f"For multi-metric scoring, refit must be one of {metrics}, a callable or False;"
                f" got {self.refit!r}."
            )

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

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_log_proba = _delegate("predict_log_proba")
    decision_function = _delegate("decision_function")
    score_samples = _delegate("score_samples")
    transform = _delegate("transform")
    inverse_transform = _delegate("inverse_transform")

    def score(self, X: Data, y: Data = None, **params: Data) -> float:
        """The best estimator's score, by the scorer that chose it."""
        self._check_refit("score")
        self._check_fitted()
        deciding = self.refit if self._has_several_scorers() else "score"
        if params and is_routing():
            params = process_routing(self, "score", **params)[f"scorer {deciding}"]["score"]
        score = apply_scorer(self._scorers()[deciding], self.best_estimator_, X, y, params)
        return score[self.refit] if isinstance(score, dict) else score

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the parameters of `fit` and `score` to the estimator, scorers and splitter."""
        return make_router(type(self).__name__, self.estimator, self._scorers(), self.cv)

    @property
    def scorer_(self) -> Scorer | dict[str, Scorer]:
        self._check_fitted()
        return self._scorers() if self._has_several_scorers() else self._scorers()["score"]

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
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _check_invariants(self) -> None:
        super()._check_invariants()
        expect(not self.refit or hasattr(self, "best_estimator_"), "the best is an estimator")

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = inner.estimator_type
        for name in ("classifier_tags", "regressor_tags", "input_tags"):
            setattr(tags, name, copy.deepcopy(getattr(inner, name)))
        return tags
