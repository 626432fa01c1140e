import heapq

import numpy as np
import pytest
from sklearn import tree as reference
from sklearn.base import clone

from fastclf import DecisionTreeClassifier
from tests.tree import twin

X, y = twin.make_data(500, 3)


def test_pruning_path_matches_scikit_learn():
    parameters = {"min_samples_leaf": 15, "criterion": "entropy", "random_state": 0}
    ours = DecisionTreeClassifier(**parameters).cost_complexity_pruning_path(X, y)
    theirs = reference.DecisionTreeClassifier(**parameters).cost_complexity_pruning_path(X, y)
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-12)
    np.testing.assert_allclose(ours.impurities, theirs.impurities, atol=1e-12)


def test_each_alpha_of_the_path_gives_its_tree():
    model = DecisionTreeClassifier(random_state=0, categorical_features=[1])
    path = model.cost_complexity_pruning_path(X, y)
    for alpha, impurity in dict(zip(path.ccp_alphas, path.impurities, strict=True)).items():
        tree = model.set_params(ccp_alpha=alpha).fit(X, y).tree_
        costs = tree.impurity * tree.n_node_samples / len(y)
        assert costs[tree.children_left < 0].sum() == pytest.approx(impurity, abs=1e-12)
    assert tree.node_count == 1
    pruned = model.set_params(ccp_alpha=0.004).fit(X, y)
    twin.assert_describes_its_rows(pruned, X, y, is_optimal=False)


@pytest.mark.parametrize("n_leaves", [2, 7, 25, 10**12])
def test_leaf_limit_takes_the_best_splits_first(n_leaves):
    model = DecisionTreeClassifier(criterion="entropy", random_state=0, max_features=3)
    whole = clone(model).fit(X, y).tree_
    costs = whole.impurity * whole.n_node_samples
    gains = costs - costs[whole.children_left] - costs[whole.children_right]
    frontier, taken = [(0.0, 0)], []
    while frontier and len(taken) < n_leaves - 1:
        taken.append(node := heapq.heappop(frontier)[1])
        for child in (whole.children_left[node], whole.children_right[node]):
            if whole.children_left[child] >= 0:
                heapq.heappush(frontier, (-gains[child], child))
    tree = model.set_params(max_leaf_nodes=n_leaves).fit(X, y).tree_
    assert np.array_equal(tree.threshold[tree.children_left >= 0], whole.threshold[sorted(taken)])


@pytest.mark.parametrize(
    "others",
    [{}, {"ccp_alpha": 0.004, "max_features": 2}, {"max_leaf_nodes": 9}, {"splitter": "random"}],
    ids=str,
)
@pytest.mark.parametrize(
    ("parameter", "values"),
    [
        ("max_depth", [3, 1, None, 6]),
        ("max_depth", [2, 5]),
        ("min_samples_split", [0.2, 7, 30]),
        ("ccp_alpha", [0.01, 0.0, 0.002]),
    ],
)
def test_sweeps_equal_plain_fits(others, parameter, values):
    model = DecisionTreeClassifier(random_state=0, categorical_features=[1], **others)
    swept = dict(model._sweep(parameter, values, X, y))
    for position, value in enumerate(values):
        plain = clone(model).set_params(**{parameter: value}).fit(X, y)
        twin.assert_same_tree(swept[position], plain)
        assert np.array_equal(swept[position].predict_proba(X), plain.predict_proba(X))
