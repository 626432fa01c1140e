"""Scorers: scikit-learn's, and the figures of `compare` under their short names."""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRequest

from fastclf import metrics
from fastclf._compute import Array
from fastclf._estimator import parameters as rules
from fastclf._estimator.indexing import Data, Params
from fastclf._estimator.labels import as_array
from fastclf._warnings import warn

Score: TypeAlias = float | dict[str, float]
Scorer: TypeAlias = Callable[..., Score]
Scoring: TypeAlias = str | Scorer | Collection[str] | Mapping[str, str | Scorer] | None

SEVERAL = (list, tuple, set, dict)
SCORING = rules.NONE | rules.CALLABLE | rules.instance((str, *SEVERAL), "one or several scorers")


class Figures:
    """A classifier's figures on some rows, for which each of its methods is called only once.

    A figure that the model has no method for is NaN.
    """

    def __init__(self, model: BaseEstimator, X: Data, y: Data, weights: Data = None) -> None:
        self._model, self._X, self._y, self._weights = model, X, as_array(y), weights
        self._answers: dict[str, Array] = {}

    def answer(self, method: str) -> Array:
        if method not in self._answers:
            self._answers[method] = getattr(self._model, method)(self._X)
        return self._answers[method]

    def accuracy(self) -> float:
        return metrics.accuracy_score(self._y, self.answer("predict"), sample_weight=self._weights)

    def f1_macro(self) -> float:
        pair = self._y, self.answer("predict")
        return metrics.f1_score(
            *pair, average="macro", sample_weight=self._weights, zero_division=0
        )

    def mcc(self) -> float:
        pair = self._y, self.answer("predict")
        return metrics.matthews_corrcoef(*pair, sample_weight=self._weights, zero_division=0)

    def auc(self) -> float:
        return self._mean_over_classes(metrics.roc_auc_score, "predict_proba", "decision_function")

    def average_precision(self) -> float:
        measure = metrics.average_precision_score
        return self._mean_over_classes(measure, "decision_function", "predict_proba")

    def log_loss(self) -> float:
        """A class that the fit never saw has probability zero."""
        if not hasattr(self._model, "predict_proba"):
            return math.nan
        proba = self.answer("predict_proba")
        given = np.einsum("ij,ij->i", proba, self._marks).clip(0, 1)
        truth = np.ones(len(given), int)
        return metrics.log_loss(truth, given, labels=[0, 1], sample_weight=self._weights)

    @functools.cached_property
    def _marks(self) -> Array:
        y = self._y.reshape(len(self._y), -1)
        return y != 0 if y.shape[1] > 1 else y == self._model.classes_

    def _mean_over_classes(self, measure: Callable[..., float], *methods: str) -> float:
        """Each class that these rows can judge, against the rest. Of two, only the positive one."""
        for method in filter(functools.partial(hasattr, self._model), methods):
            scores = self.answer(method)
            scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
            if scores.shape == self._marks.shape:  # one-vs-one decisions do not
                break
        else:
            return math.nan
        counted = self._marks if self._weights is None else self._marks[as_array(self._weights) > 0]
        judged = np.flatnonzero(counted.any(axis=0) & ~counted.all(axis=0))
        if scores.shape[1] == 2 and self._y.size == len(self._y):
            judged = judged[judged == (self._model.classes_[0] != 1)]
        values = [
            measure(self._marks[:, at], scores[:, at], sample_weight=self._weights) for at in judged
        ]
        return float(np.mean(values)) if values else math.nan


class _FigureScorer:
    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, model: BaseEstimator, X: Data, y: Data, sample_weight: Data = None) -> float:
        return getattr(Figures(model, X, y, sample_weight), self.name)()

    def __repr__(self) -> str:
        return repr(self.name)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=self.name)
        request.score.add_request(param="sample_weight", alias=True)
        return request


def as_scorer(estimator: BaseEstimator, scoring: str | Scorer | None) -> Scorer:
    if scoring in ("auc", "mcc", "average_precision"):
        return _FigureScorer(str(scoring))
    return check_scoring(estimator, scoring)


def named_scorers(estimator: BaseEstimator, scoring: Scoring) -> dict[str, Scorer]:
    """A single scorer goes by the name "score"."""
    if scoring is None or isinstance(scoring, str) or callable(scoring):
        return {"score": as_scorer(estimator, scoring)}
    are_names = all(isinstance(name, str) for name in scoring)
    if not are_names or not 0 < len(set(scoring)) == len(scoring):
        raise ValueError("scoring must list distinct scorer names, or map names to scorers.")
    named = scoring if isinstance(scoring, Mapping) else {name: name for name in scoring}
    return {name: as_scorer(estimator, scorer) for name, scorer in named.items()}


def sees_only_predictions(scorer: Scorer) -> bool:
    """A user's scorer may look inside a pipeline, or at the raw rows."""
    return type(scorer).__module__.startswith(("sklearn.", "fastclf."))


def apply_scorer(scorer: Scorer, model: BaseEstimator, X: Data, y: Data, params: Params) -> Score:
    """A scorer hides its function's signature, so only a call shows whether it takes weights."""
    data = (X,) if y is None else (X, y)
    try:
        return scorer(model, *data, **params)
    except TypeError as error:
        is_about_weights = "unexpected keyword argument 'sample_weight'" in str(error)
        if not is_about_weights or list(params) != ["sample_weight"]:
            raise
    warn(
        f"The scoring {scorer} does not support sample_weight, so the weights count in the fits"
        " but not in its scores."
    )
    return scorer(model, *data)
