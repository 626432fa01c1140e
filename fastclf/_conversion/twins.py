"""What the conversions of all families share."""

import copy
import importlib
import inspect
from collections.abc import Collection

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import InvalidParameterError, validate_parameter_constraints

import fastclf
from fastclf._estimator import stored
from fastclf._estimator.base import Estimator
from fastclf._estimator.cells import Kind
from fastclf._estimator.tables import TableEstimator

_OURS_ONLY = {"categories_", "estimator_", "estimators_", "is_categorical_", "tree_"}


def refusal(model: Estimator, reason: str) -> ValueError:
    return ValueError(f"scikit-learn cannot express this {type(model).__name__}: {reason}")


def _accepts(kind: type[BaseEstimator], name: str, value: object) -> bool:
    try:
        validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)
    except InvalidParameterError:
        return False
    return True


def refuse_kinds_from(least: Kind, model: Estimator) -> None:
    """scikit-learn would read times in another unit, and mixed cells not at all."""
    if isinstance(model, TableEstimator) and model._kinds.max() >= least:
        at = int(model._kinds.argmax())
        held = Kind(model._kinds[at]).noun
        raise refusal(model, f"{model._title(at)} is of the kind {held!r}. Make it numbers.")


def unfitted_twin(model: Estimator) -> BaseEstimator:
    """Arguments that scikit-learn lacks keep its defaults; they matter only to a new fit."""
    name = str(stored.exported_name(type(model)))
    kind = getattr(importlib.import_module(f"sklearn.{fastclf._ESTIMATORS[name]}"), name, None)
    if kind is None:
        raise refusal(model, "it is an unfitted template. Convert the fitted model inside.")
    known, given = inspect.signature(kind).parameters, model.get_params(deep=False)
    accepted = {n: v for n, v in given.items() if n in known and _accepts(kind, n, v)}
    return kind(**copy.deepcopy(accepted))


def twin_of(model: Estimator, on_demand: Collection[str] = ()) -> BaseEstimator:
    """scikit-learn's class of the same name, with copies of our arguments and public attributes.

    `on_demand` names attributes that we compute when asked.
    """
    if np.any(getattr(model, "is_categorical_", False)):
        column = int(np.argmax(model.is_categorical_))
        title = getattr(model, "feature_names_in_", range(column + 1))[column]
        raise refusal(model, f"column {title!r} holds categories. Encode it, and fit again.")
    refuse_kinds_from(Kind.DATES, model)
    twin = unfitted_twin(model)
    public = {key for key in vars(model) if key[-1] == "_" and key[0] != "_"} - _OURS_ONLY
    for attribute in {*public, *on_demand}:
        if not isinstance(getattr(type(twin), attribute, None), property):
            setattr(twin, attribute, copy.deepcopy(getattr(model, attribute)))
    if hasattr(twin, "categorical_features"):
        twin.is_categorical_ = None
    return twin
