"""What the conversions of all families share."""

import copy
import importlib
from collections.abc import Collection

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import InvalidParameterError, validate_parameter_constraints

import fastclf
from fastclf._estimator import stored
from fastclf._estimator.base import Estimator

_OURS_ONLY = {"categories_", "estimator_", "estimators_", "is_categorical_", "tree_"}


def refusal(model: Estimator, reason: str) -> ValueError:
    return ValueError(f"scikit-learn cannot express this {type(model).__name__}: {reason}")


def _accepts(kind: type[BaseEstimator], name: str, value: object) -> bool:
    try:
        validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)
    except InvalidParameterError:
        return False
    return True


def twin_of(model: Estimator, on_demand: Collection[str] = ()) -> BaseEstimator:
    """scikit-learn's class of the same name, with copies of our arguments and public attributes.

    `on_demand` names attributes that we compute when asked. Arguments that scikit-learn lacks
    keep its defaults; they matter only to a new fit.
    """
    if np.any(getattr(model, "is_categorical_", False)):
        column = int(np.argmax(model.is_categorical_))
        title = getattr(model, "feature_names_in_", range(column + 1))[column]
        raise refusal(model, f"column {title!r} holds categories. Encode it, and fit again.")
    name = str(stored.exported_name(type(model)))
    kind = getattr(importlib.import_module(f"sklearn.{fastclf._ESTIMATORS[name]}"), name)
    twin, given = kind(), model.get_params(deep=False)
    for parameter in twin.get_params(deep=False).keys() & given.keys():
        if _accepts(kind, parameter, given[parameter]):
            setattr(twin, parameter, copy.deepcopy(given[parameter]))
    public = {key for key in vars(model) if key[-1] == "_" and key[0] != "_"} - _OURS_ONLY
    for attribute in {*public, *on_demand}:
        if not isinstance(getattr(kind, attribute, None), property):
            setattr(twin, attribute, copy.deepcopy(getattr(model, attribute)))
    if hasattr(twin, "categorical_features"):
        twin.is_categorical_ = None
    return twin
