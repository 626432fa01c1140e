"""Trees and forests as scikit-learn's."""

import numpy as np
from sklearn.base import BaseEstimator

from fastclf._compute import Array
from fastclf._conversion.twins import refusal, twin_of
from fastclf._data.checks import column_title
from fastclf._estimator.base import Estimator
from fastclf.ensemble._forest import BaseForest
from fastclf.tree import DecisionTreeClassifier

_LEAF, _UNDEFINED = -1, -2
_MOST_MISROUTED = 1e-3  # share of the rows, as estimated
_WIDEST_GUESS = 1000
_ROUNDING = 1e-4  # relative, with room for values that were centred in float32


def _widths(model: DecisionTreeClassifier, splits: Array, spreads: Array | None) -> Array:
    """Roughly how far the rows of each split's node spread along its column."""
    tree = model.tree_
    feature, threshold = tree.feature, tree.threshold
    columns, cuts = feature[splits], threshold[splits]
    low, high = np.full((2, model.n_features_in_), [[np.inf], [-np.inf]])
    np.minimum.at(low, columns, cuts)
    np.maximum.at(high, columns, cuts)
    # Midpoints of evenly spaced values may differ by rounding alone. Such thresholds, like a lone
    # one, tell nothing: trust their column as far as float32 holds whole numbers.
    widths = (high - low)[columns]
    widths = np.where(widths > _ROUNDING * abs(cuts), widths, np.minimum(abs(cuts), _WIDEST_GUESS))
    if spreads is not None:
        widths = np.where(spreads[columns] > 0, np.fmax(spreads, high - low)[columns], widths)
    parent, inner = np.full(tree.node_count, -1), np.flatnonzero(tree.children_left != _LEAF)
    parent[tree.children_left[inner]] = parent[tree.children_right[inner]] = inner
    at, above = np.arange(len(splits)), splits
    while len(at):
        above = parent[above]
        at, above = at[above >= 0], above[above >= 0]
        same = feature[above] == columns[at]
        bounded = at[same]
        widths[bounded] = np.fmin(widths[bounded], 2 * abs(cuts[bounded] - threshold[above[same]]))
    return widths


def _check_float32_serves(model: DecisionTreeClassifier, spreads: Array | None) -> None:
    """scikit-learn rounds X to float32, which carries rows near a threshold across it."""
    tree = model.tree_
    is_finer = tree.threshold.view(np.int64) & (2**28 - 1) != 0  # than a midpoint of float32s
    splits = np.flatnonzero((tree.children_left != _LEAF) & is_finer)
    cuts, widths = abs(tree.threshold[splits]), _widths(model, splits, spreads)
    with np.errstate(over="ignore", invalid="ignore"):
        carried = np.fmin(0.5 * np.spacing(cuts.astype(np.float32)) / widths, 1)
    shares = carried * tree.n_node_samples[splits] / tree.n_node_samples[0]
    if shares.sum() > _MOST_MISROUTED:
        column = int(np.bincount(tree.feature[splits], shares).argmax())
        raise refusal(
            model,
            "its trees read X as float32, which is too coarse for the thresholds on"
            f" {column_title(column, model._names)}. Centre and scale"
            " that column and fit again, or use fastclf.to_onnx.",
        )


def _float32_thresholds(model: DecisionTreeClassifier, thresholds: Array) -> Array:
    """Round what was learnt from float64 as scikit-learn rounds its input."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    if (np.isinf(nearest) != np.isinf(thresholds)).any():
        raise refusal(model, "a threshold is too large for float32. Scale X, and fit again.")
    # A short decimal, such as 0.15, may lie a rounding error above the midpoint of its neighbours.
    excess = nearest.astype(str).astype(np.float64) - np.nan_to_num(thresholds)
    is_below_decimal = (excess > 0) & (excess < 1e-12 * abs(thresholds))
    nearest = np.where(is_below_decimal, np.nextafter(nearest, -np.inf), nearest)
    # A midpoint of two float32 values ends in many zero bits.
    return np.where(thresholds.view(np.int64) & 0xFFFFF, nearest, thresholds)


def _tree(model: DecisionTreeClassifier) -> object:
    from sklearn.tree._tree import NODE_DTYPE, Tree

    ours = model.tree_
    is_split = ours.children_left != _LEAF
    nodes = np.zeros(ours.node_count, NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = ours.children_left, ours.children_right
    for field in ("feature", "impurity", "n_node_samples", "weighted_n_node_samples"):
        nodes[field] = getattr(ours, field)
    nodes["missing_go_to_left"] = ours.missing_go_to_left
    nodes["threshold"] = _UNDEFINED
    nodes["threshold"][is_split] = _float32_thresholds(model, ours.threshold[is_split])
    shape = [model.n_features_in_, np.array([len(model.classes_)], np.intp), 1]
    if "split_kind" in NODE_DTYPE.names:  # from scikit-learn 1.10
        nodes["split_kind"][~is_split] = _LEAF
        shape.append(np.full(model.n_features_in_, -1, np.intp))
    tree = Tree(*shape)
    state = {"max_depth": ours.max_depth, "node_count": ours.node_count, "nodes": nodes}
    tree.__setstate__({**state, "values": np.array(ours.value, np.float64, order="C")})
    return tree


def convert_tree(model: DecisionTreeClassifier, owner: Estimator | None = None) -> BaseEstimator:
    """`owner` is the forest that the tree belongs to."""
    twin = twin_of(model, ("max_features_", "n_classes_", "n_outputs_"))
    twin.tree_ = _tree(model)
    _check_float32_serves(model, vars(model if owner is None else owner).get("_spreads"))
    return twin


def convert_forest(model: BaseForest) -> BaseEstimator:
    twin = twin_of(model, ("n_classes_", "n_outputs_"))
    twin.estimator_ = twin.estimator
    twin.estimators_ = [convert_tree(tree, model) for tree in model.estimators_]
    for tree in twin.estimators_:  # its forest hands the trees bare arrays and class numbers
        vars(tree).pop("feature_names_in_", None)
        tree.classes_ = np.arange(len(model.classes_), dtype=np.float64)
    return twin
