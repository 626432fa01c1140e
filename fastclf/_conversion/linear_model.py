"""Linear models as scikit-learn's."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import LabelBinarizer

from fastclf._conversion.twins import twin_of
from fastclf.linear_model import Perceptron, RidgeClassifier, SGDClassifier


def _ridge(model: RidgeClassifier) -> BaseEstimator:
    twin = twin_of(model)
    twin._label_binarizer = LabelBinarizer(neg_label=-1).fit(model.classes_)
    return twin


def _online(model: Perceptron | SGDClassifier) -> BaseEstimator:
    """With what its `partial_fit` needs, which writes into C-ordered rows."""
    twin = twin_of(model)
    if isinstance(twin.coef_, np.ndarray):
        twin.coef_ = np.ascontiguousarray(twin.coef_)
    if model.average:
        now = model._dense_coef(), model.intercept_
        twin._standard_coef, twin._standard_intercept = map(
            np.ndarray.copy, model._last_step or now
        )
        twin._average_coef, twin._average_intercept = (
            part.copy() * bool(model._last_step) for part in now
        )
    return twin


CONVERTERS = {
    "LogisticRegression": twin_of,
    "LogisticRegressionCV": twin_of,
    "Perceptron": _online,
    "RidgeClassifier": _ridge,
    "SGDClassifier": _online,
}
