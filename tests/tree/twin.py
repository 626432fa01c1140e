"""A naive search for the best split, and data that takes each route through the real one."""

import itertools

import numpy as np


def make_data(n_rows, n_classes, seed=0, missing=0.0):
    """Continuous, few-valued, mostly zero, repeated and constant columns, with noisy labels."""
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [
            rng.normal(size=n_rows),
            rng.integers(0, 6, n_rows),
            rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.3),
            rng.normal(size=n_rows).round(1) * (rng.random(n_rows) < 0.7),
            np.full(n_rows, 7.0),
            rng.normal(size=n_rows),
        ]
    )
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] - X[:, 3] + rng.normal(0, 0.4, n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, signal.argsort().argsort() * n_classes // n_rows


def cost(weights, criterion):
    """Total weight times impurity, for class weights along the last axis."""
    total = weights.sum(axis=-1, keepdims=True)
    shares = weights / np.where(total > 0, total, 1)
    terms = 1 - shares if criterion == "gini" else -np.log2(np.where(shares > 0, shares, 1))
    return (weights * terms).sum(axis=-1)


def left_sides(column, is_categorical):
    """A mask for every way in which one column can divide its rows."""
    if is_categorical:
        levels, codes = np.unique(column, return_inverse=True)
        return np.array(list(itertools.product([False, True], repeat=len(levels))))[:, codes]
    below = column <= np.unique(column)[:, None]
    return np.concatenate([below, below | np.isnan(column)])


def column_gains(model, column, weights, is_categorical=False, least_weight=0.0):
    """The gain of each allowed split of a column, and the weight that it sends left."""
    sides = left_sides(column, is_categorical)
    left, right = sides @ weights, ~sides @ weights
    is_allowed = np.minimum(sides.sum(axis=1), (~sides).sum(axis=1)) >= model.min_samples_leaf
    is_allowed &= np.minimum(left.sum(axis=1), right.sum(axis=1)) >= least_weight
    whole = cost(weights.sum(axis=0), model.criterion)
    gains = whole - cost(left, model.criterion) - cost(right, model.criterion)
    return gains[is_allowed], left.sum(axis=1)[is_allowed]


def rows_by_node(model, X):
    """Which rows reach each node, by the public arrays alone."""
    tree, reach = model.tree_, {0: np.arange(len(X))}
    for node in np.flatnonzero(tree.children_left >= 0):
        rows, feature = reach[node], tree.feature[node]
        cells = X[rows, feature]
        if tree.is_categorical[node]:
            is_missing = ~np.isin(cells, model.categories_[feature])
            goes_left = np.isin(cells, tree.left_categories(node))
        else:
            is_missing, goes_left = np.isnan(cells), cells <= tree.threshold[node]
        goes_left[is_missing] = tree.missing_go_to_left[node]
        reach[tree.children_left[node]] = rows[goes_left]
        reach[tree.children_right[node]] = rows[~goes_left]
    return reach


def leaves_reached(model, X):
    leaves = np.empty(len(X), int)
    for node, rows in sorted(rows_by_node(model, X).items()):
        leaves[rows] = node
    return leaves


def assert_describes_its_rows(model, X, y, weights=None, is_optimal=True):
    """Every node's figures are its rows'; no split beats its own, and no leaf could be split."""
    weights = np.ones(len(y)) if weights is None else weights
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    tree, by_class = model.tree_, (y[:, None] == model.classes_) * weights[:, None]
    least, depths = model.min_weight_fraction_leaf * weights.sum(), tree.compute_node_depths()
    costs = tree.impurity * tree.weighted_n_node_samples
    for node, rows in rows_by_node(model, X).items():
        own = by_class[rows].sum(axis=0)
        assert tree.n_node_samples[node] == len(rows) >= model.min_samples_leaf
        assert np.abs(tree.value[node, 0] * tree.weighted_n_node_samples[node] - own).max() < 1e-8
        assert abs(costs[node] - cost(own, model.criterion)) < 1e-8
        if np.count_nonzero(own) == 1 or depths[node] - 1 == model.max_depth:
            assert tree.children_left[node] == -1
        elif is_optimal:
            columns = zip(X[rows].T, model.is_categorical_, strict=True)
            found = [column_gains(model, x, by_class[rows], kind, least)[0] for x, kind in columns]
            gains = np.concatenate(found)
            assert (tree.children_left[node] >= 0) == bool(len(gains))
            if len(gains):
                children = [tree.children_left[node], tree.children_right[node]]
                assert abs(costs[node] - costs[children].sum() - gains.max()) < 1e-8
    assert np.array_equal(model.apply(X), leaves_reached(model, X))


def assert_same_tree(first, second):
    for name in ("feature", "threshold", "missing_go_to_left", "n_node_samples", "value"):
        np.testing.assert_array_equal(getattr(first.tree_, name), getattr(second.tree_, name), name)
