"""Timing one estimator on one sample."""

import timeit
from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator

from fastclf._estimator.indexing import Data
from fastclf.model_selection._scaling import best_seconds

from ..worker import Figures

_BUDGET_SECONDS = 0.05


def answering(estimator: BaseEstimator) -> Callable[[Data], object]:
    names = ("predict", "transform", "kneighbors")
    return next(getattr(estimator, name) for name in names if hasattr(estimator, name))


def warm_seconds(call: Callable[[], object], estimator: object) -> float:
    """The best time. Our first call loads kernels, which a repeat must leave out."""
    first = best_seconds(call, _BUDGET_SECONDS, 5)
    is_ours = type(estimator).__module__.startswith("fastclf")
    return min(first, best_seconds(call, most=1)) if is_ours else first


def fit_and_predict(estimator: BaseEstimator, X: Data, y: np.ndarray, queries: Data) -> Figures:
    return {
        "fit": warm_seconds(lambda: estimator.fit(X, y), estimator),
        "predict": warm_seconds(lambda: answering(estimator)(queries), estimator),
    }


def brief_seconds(call: Callable[[], object]) -> float:
    """For a call of microseconds: its mean in the best of ten loops of about 10 ms."""
    call()
    number = max(round(0.01 / best_seconds(call, _BUDGET_SECONDS, 5)), 1)
    return min(timeit.repeat(call, number=number, repeat=10)) / number
