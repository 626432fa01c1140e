import itertools
import math

import numpy as np
import pytest

from fastclf._data import Dense
from fastclf._trees.model import Ensemble, LeafValues
from fastclf._trees.shap import Explainer, expected_value
from fastclf._trees.topology import LEAF, Topology

N_COLUMNS, CATEGORICAL = 5, 1


def random_tree(rng, depth, n_outputs):
    """A leaf is (cover, values); a split (column, threshold, missing_left, listed, left, right)."""
    if depth == 0 or rng.random() < 0.15:
        chosen = np.arange(n_outputs) == rng.integers(n_outputs)
        return rng.uniform(0.01, 9), rng.normal(size=n_outputs) * (
            chosen | (rng.random(n_outputs) < 0.2)
        )
    column = rng.integers(N_COLUMNS)
    listed = sorted(rng.permutation(4)[:2]) if column == CATEGORICAL else []
    children = (random_tree(rng, depth - 1, n_outputs) for _ in range(2))
    return column, float(rng.integers(3)), rng.random() < 0.5, listed, *children


def preorder(node):
    return [node] if len(node) == 2 else [node, *preorder(node[4]), *preorder(node[5])]


def as_ensemble(trees, baseline):
    nodes = [node for tree in trees for node in preorder(tree)]
    splits = [node for node in nodes if len(node) > 2]
    cover, table = map(np.array, zip(*(node for node in nodes if len(node) == 2), strict=True))
    topology = Topology(
        np.array([len(preorder(tree)) // 2 for tree in trees]),
        np.array([LEAF if len(node) == 2 else node[0] for node in nodes]),
        *(np.array([split[at] for split in splits]) for at in (1, 2)),
        np.array([len(split[3]) for split in splits]),
        np.array([code for split in splits for code in split[3]]),
    )
    leaves = LeafValues((table != 0).sum(1), table.nonzero()[1], table[table != 0])
    return Ensemble(topology, leaves, cover, baseline, N_COLUMNS)


def cover_of(node):
    return node[0] if len(node) == 2 else cover_of(node[4]) + cover_of(node[5])


def output_given(node, row, known):
    """The mean output when only the `known` columns of the row are followed."""
    if len(node) == 2:
        return node[1]
    column, threshold, missing_left, listed, *children = node
    if column not in known:
        return sum(cover_of(c) * output_given(c, row, known) for c in children) / cover_of(node)
    by_missing = listed or np.isnan(row[column])
    goes_left = missing_left != (row[column] in listed) if by_missing else row[column] <= threshold
    return output_given(children[not goes_left], row, known)


def shapley_values(trees, row, players):
    n = max(players) + 1
    worth = {
        team: sum(output_given(t, row, np.flatnonzero(np.isin(players, team))) for t in trees)
        for size in range(n + 1)
        for team in itertools.combinations(range(n), size)
    }
    return [
        sum(
            (worth[tuple(sorted((*team, i)))] - worth[team]) / (n * math.comb(n - 1, len(team)))
            for team in worth
            if i not in team
        )
        for i in range(n)
    ]


@pytest.mark.parametrize("players", [[0, 1, 2, 3, 4], [0, 1, 2, 1, 1]])
@pytest.mark.parametrize("n_outputs", [1, 3, 70])
def test_against_every_coalition(n_outputs, players):
    rng = np.random.default_rng(n_outputs)
    trees = [random_tree(rng, depth, n_outputs) for depth in (0, 1, 6, 3, 0, 2)]
    model = as_ensemble(trees, rng.normal(size=n_outputs))
    X = np.where(rng.random((70, N_COLUMNS)) < 0.2, np.nan, rng.integers(4, size=(70, N_COLUMNS)))
    explainer = Explainer(model, np.array(players))
    found = explainer.explain(Dense(X), 2)
    for row in (0, 1, 38, 69):
        np.testing.assert_allclose(found[row], shapley_values(trees, X[row], players), atol=1e-12)
        np.testing.assert_array_equal(found[row], explainer.explain(Dense(X[[row]]), 1)[0])
    outputs = [sum(output_given(t, row, range(N_COLUMNS)) for t in trees) for row in X]
    np.testing.assert_allclose(found.sum(1) + expected_value(model), model.baseline + outputs)
