"""Naive Bayes as scikit-learn's, which answers NaN for a zero variance or probability."""

import numpy as np
from sklearn.base import BaseEstimator

from fastclf._conversion.twins import refusal, twin_of
from fastclf.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB


def _gaussian(model: GaussianNB) -> BaseEstimator:
    if not (model.var_ > 0).all():
        raise refusal(model, "a variance is zero. Fit with var_smoothing above 0.")
    return twin_of(model)


def _discrete(model: BernoulliNB | CategoricalNB | ComplementNB | MultinomialNB) -> BaseEstimator:
    twin = twin_of(model)
    if not all(np.isfinite(logs).all() for logs in model.feature_log_prob_) or (
        isinstance(model, BernoulliNB) and not model.feature_log_prob_.all()
    ):
        raise refusal(model, "a feature has probability 0 or 1. Fit with alpha above 0.")
    return twin


def _complement(model: ComplementNB) -> BaseEstimator:
    if not model.class_count_.all():
        raise refusal(model, "a class has no rows, yet the twin would predict it. Add some.")
    return _discrete(model)


CONVERTERS = {
    "BernoulliNB": _discrete,
    "CategoricalNB": _discrete,
    "ComplementNB": _complement,
    "GaussianNB": _gaussian,
    "MultinomialNB": _discrete,
}
