"""Forests as scikit-learn's."""

import numpy as np
from sklearn.base import BaseEstimator

from fastclf._conversion.boosting import convert_boosting
from fastclf._conversion.tree import convert_tree
from fastclf._conversion.twins import twin_of
from fastclf.ensemble._forest import BaseForest


def _forest(model: BaseForest) -> BaseEstimator:
    twin = twin_of(model, ("n_classes_", "n_outputs_"))
    twin.estimator_ = twin.estimator
    twin.estimators_ = [convert_tree(tree, model) for tree in model.estimators_]
    for tree in twin.estimators_:  # its forest hands the trees bare arrays and class numbers
        vars(tree).pop("feature_names_in_", None)
        tree.classes_ = np.arange(len(model.classes_), dtype=np.float64)
    return twin


CONVERTERS = {
    "ExtraTreesClassifier": _forest,
    "HistGradientBoostingClassifier": convert_boosting,
    "RandomForestClassifier": _forest,
}
