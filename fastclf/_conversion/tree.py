"""Trees as scikit-learn's."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree._tree import NODE_DTYPE, Tree

from fastclf._compute import Array
from fastclf._conversion.twins import refusal, twin_of
from fastclf.tree import DecisionTreeClassifier

_LEAF, _UNDEFINED = -1, -2
_TREES_KNOW_CATEGORIES = "split_kind" in NODE_DTYPE.names  # from scikit-learn 1.10


def _float32_thresholds(model: DecisionTreeClassifier, features: Array, thresholds: Array) -> Array:
    """scikit-learn rounds its input to float32, so round alike what was learnt from float64."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    is_finite = np.isfinite(thresholds)
    below = np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
    before, after = (
        len(np.unique(np.c_[features, cuts][is_finite], axis=0)) for cuts in (thresholds, below)
    )
    if np.isinf(nearest[is_finite]).any() or after < 0.75 * before:
        raise refusal(
            model,
            "its trees read X as float32, which cannot tell these thresholds apart. Centre and"
            " scale the columns, and fit again.",
        )
    # A midpoint of two float32 values ends in many zero bits.
    return np.where(thresholds.view(np.int64) & 0xFFFFF, nearest, thresholds)


def _tree(model: DecisionTreeClassifier) -> Tree:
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


def convert_tree(model: DecisionTreeClassifier) -> BaseEstimator:
    twin = twin_of(model, ("max_features_", "n_classes_", "n_outputs_"))
    twin.tree_ = _tree(model)
    return twin


CONVERTERS = {"DecisionTreeClassifier": convert_tree}
