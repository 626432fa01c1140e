"""scikit-learn's names in the modules that we mirror, so that a script changes only its imports.

Whatever has no model of its own to speed up is scikit-learn's, imported on first use. A model
that we lack is an error, since a silent stand-in would pass for a fast one.
"""

import importlib
import inspect
from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator

_PREPROCESSORS = {"MissingIndicator", "SimpleImputer"}
# Models that are no estimator classes.
_SOLVERS = {
    "BallTree",
    "KDTree",
    "enet_path",
    "lars_path",
    "lars_path_gram",
    "lasso_path",
    "orthogonal_mp",
    "orthogonal_mp_gram",
    "ridge_regression",
}


def is_model(name: str, found: object) -> bool:
    """As opposed to a splitter, scorer, display, preprocessor, or wrapper of other estimators."""
    if not (isinstance(found, type) and issubclass(found, BaseEstimator)):
        return name in _SOLVERS
    is_wrapper = {"estimator", "estimators"} & inspect.signature(found).parameters.keys()
    return not is_wrapper and name not in _PREPROCESSORS


def mirror(ours: str) -> Callable[[str], Any]:
    """The `__getattr__` of one of our modules, given its `__name__`."""
    theirs = ours.replace("fastclf", "sklearn", 1)

    def hand_on(name: str) -> Any:
        # Tools probe modules for private names, which must not cost an import.
        if name.startswith("_") or name not in importlib.import_module(theirs).__all__:
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        found = getattr(importlib.import_module(theirs), name)
        if is_model(name, found):
            raise ImportError(
                f"fastclf has no {name} of its own. Take scikit-learn's:"
                f" from {theirs} import {name}",
                name=ours,
            )
        return found

    return hand_on
