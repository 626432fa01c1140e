"""Fitted models as scikit-learn's own. The only module that may use its private API."""

import copy
import importlib
from typing import Any

import numpy as np
from sklearn.preprocessing import LabelBinarizer
from sklearn.tree._tree import NODE_DTYPE, Tree
from sklearn.utils._param_validation import InvalidParameterError, validate_parameter_constraints

from fastclf._compute import Array

_CONVERTIBLE = {
    "BernoulliNB": "naive_bayes",
    "CategoricalNB": "naive_bayes",
    "DecisionTreeClassifier": "tree",
    "GaussianNB": "naive_bayes",
    "LinearDiscriminantAnalysis": "discriminant_analysis",
    "LogisticRegression": "linear_model",
    "MLPClassifier": "neural_network",
    "MultinomialNB": "naive_bayes",
    "QuadraticDiscriminantAnalysis": "discriminant_analysis",
    "RandomForestClassifier": "ensemble",
}
# Attributes that we compute on demand, and so keep out of __dict__.
_ON_DEMAND = {
    "DecisionTreeClassifier": ("max_features_", "n_classes_", "n_outputs_"),
    "QuadraticDiscriminantAnalysis": ("rotations_", "scalings_"),
    "RandomForestClassifier": ("n_classes_", "n_outputs_"),
}
_OURS_ONLY = {"categories_", "estimator_", "estimators_", "is_categorical_", "tree_"}
_LEAF, _UNDEFINED = -1, -2
_TREES_KNOW_CATEGORIES = "split_kind" in NODE_DTYPE.names  # from scikit-learn 1.10


def _refusal(model: Any, reason: str) -> ValueError:
    return ValueError(f"scikit-learn cannot express this {type(model).__name__}: {reason}")


def _accepts(kind: Any, name: str, value: Any) -> bool:
    try:
        validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)
    except InvalidParameterError:
        return False
    return True


def _twin(model: Any, name: str) -> Any:
    """Arguments that scikit-learn lacks keep its defaults; they matter only to a new fit."""
    kind = getattr(importlib.import_module(f"sklearn.{_CONVERTIBLE[name]}"), name)
    twin, given = kind(), model.get_params(deep=False)
    for parameter in twin.get_params(deep=False).keys() & given.keys():
        if _accepts(kind, parameter, given[parameter]):
            setattr(twin, parameter, copy.deepcopy(given[parameter]))
    public = {key for key in vars(model) if key[-1] == "_" and key[0] != "_"} - _OURS_ONLY
    for attribute in {*public, *_ON_DEMAND.get(name, ())}:
        if not isinstance(getattr(kind, attribute, None), property):
            setattr(twin, attribute, copy.deepcopy(getattr(model, attribute)))
    return twin


def _float32_thresholds(model: Any, features: Array, thresholds: Array) -> Array:
    """scikit-learn rounds its input to float32, so round alike what was learnt from float64."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    is_finite = np.isfinite(thresholds)
    below = np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
    before, after = (
        len(np.unique(np.c_[features, cuts][is_finite], axis=0)) for cuts in (thresholds, below)
    )
    if np.isinf(nearest[is_finite]).any() or after < 0.75 * before:
        raise _refusal(
            model,
            "its trees read X as float32, which cannot tell these thresholds apart. Centre and"
            " scale the columns, and fit again.",
        )
    # A midpoint of two float32 values ends in many zero bits.
    return np.where(thresholds.view(np.int64) & 0xFFFFF, nearest, thresholds)


def _tree(model: Any) -> Tree:
    ours = model.tree_
    is_split = ours.children_left != _LEAF
    nodes = np.zeros(ours.node_count, NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = ours.children_left, ours.children_right
    for field in ("feature", "impurity", "n_node_samples", "weighted_n_node_samples"):
        nodes[field] = getattr(ours, field)
    nodes["missing_go_to_left"] = ours.missing_go_to_left
    nodes["threshold"] = _UNDEFINED
    nodes["threshold"][is_split] = _float32_thresholds(
        model, ours.feature[is_split], ours.threshold[is_split]
    )
    shape = [model.n_features_in_, np.array([len(model.classes_)], np.intp), 1]
    if _TREES_KNOW_CATEGORIES:
        nodes["split_kind"][~is_split] = _LEAF
        shape.append(np.full(model.n_features_in_, -1, np.intp))
    tree = Tree(*shape)
    state = {"max_depth": ours.max_depth, "node_count": ours.node_count, "nodes": nodes}
    tree.__setstate__({**state, "values": np.array(ours.value, np.float64, order="C")})
    return tree


def _add_trees(twin: Any, forest: Any) -> None:
    twin.estimator_ = twin.estimator
    twin.estimators_ = [to_sklearn(tree) for tree in forest.estimators_]
    for tree in twin.estimators_:  # its forest hands the trees bare arrays and class numbers
        vars(tree).pop("feature_names_in_", None)
        tree.classes_ = np.arange(len(forest.classes_), dtype=np.float64)


def _check_no_certainties(model: Any) -> None:
    """Its naive Bayes multiplies by log 0 or divides by a zero variance, giving NaN."""
    if hasattr(model, "var_"):
        if not (model.var_ > 0).all():
            raise _refusal(model, "a variance is zero. Fit with var_smoothing above 0.")
    elif not all(np.isfinite(logs).all() for logs in model.feature_log_prob_) or (
        hasattr(model, "binarize") and not model.feature_log_prob_.all()
    ):
        raise _refusal(model, "a feature has probability 0 or 1. Fit with alpha above 0.")


def to_sklearn(model: Any) -> Any:
    names = [kind.__name__ for kind in type(model).__mro__ if kind.__name__ in _CONVERTIBLE]
    if not names:
        raise NotImplementedError(
            f"{type(model).__name__} has no conversion; to_sklearn covers trees, forests and the"
            " linear, naive Bayes, discriminant and MLP models."
        )
    model._check_fitted()
    name = names[0]
    if np.any(getattr(model, "is_categorical_", False)):
        column = int(np.argmax(model.is_categorical_))
        title = getattr(model, "feature_names_in_", range(column + 1))[column]
        raise _refusal(model, f"column {title!r} holds categories. Encode it, and fit again.")
    twin = _twin(model, name)
    if hasattr(twin, "categorical_features"):
        twin.is_categorical_ = None
    if name == "DecisionTreeClassifier":
        twin.tree_ = _tree(model)
    elif name == "RandomForestClassifier":
        _add_trees(twin, model)
    elif name == "LinearDiscriminantAnalysis":
        twin._max_components = twin._n_features_out = model._n_features_out
    elif name == "MLPClassifier":
        twin.activation = model._activation
        twin._label_binarizer = LabelBinarizer().fit(model.classes_)
    elif _CONVERTIBLE[name] == "naive_bayes":
        _check_no_certainties(model)
    return twin
