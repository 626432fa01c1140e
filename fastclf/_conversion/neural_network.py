"""The MLP as scikit-learn's."""

from sklearn.base import BaseEstimator
from sklearn.preprocessing import LabelBinarizer

from fastclf._conversion.twins import twin_of
from fastclf.neural_network import MLPClassifier


def _mlp(model: MLPClassifier) -> BaseEstimator:
    twin = twin_of(model)
    twin.activation = model._activation
    twin._label_binarizer = LabelBinarizer().fit(model.classes_)
    return twin


CONVERTERS = {"MLPClassifier": _mlp}
