"""Discriminants as scikit-learn's."""

from sklearn.base import BaseEstimator

from fastclf._conversion.twins import twin_of
from fastclf.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis


def _linear(model: LinearDiscriminantAnalysis) -> BaseEstimator:
    twin = twin_of(model)
    twin._max_components = twin._n_features_out = model._n_features_out
    return twin


def _quadratic(model: QuadraticDiscriminantAnalysis) -> BaseEstimator:
    return twin_of(model, ("rotations_", "scalings_"))


CONVERTERS = {"LinearDiscriminantAnalysis": _linear, "QuadraticDiscriminantAnalysis": _quadratic}
