"""The walker on random trees, by every route, against a walk in Python."""

import numpy as np
import pytest
from scipy import sparse

from fastclf._data import Csr, Dense
from fastclf._trees import walker
from fastclf._trees.model import LeafValues
from fastclf._trees.topology import LEAF, Links, Topology, check_topology, starts_of

N_COLUMNS, N_OUTPUTS = 7, 3


def random_topology(generator, n_categories, n_trees=9):
    features, n_splits, n_listed, listed = [], [], [], []
    for _ in range(n_trees):
        n_open, first = 1, len(n_listed)
        while n_open:
            splits = generator.random() < (0.7 if len(n_listed) - first < 25 else 0)
            features.append(generator.integers(N_COLUMNS) if splits else LEAF)
            n_open += 1 if splits else -1
            if splits:
                known = max(n_categories[features[-1]], 0)
                n_listed.append(known and generator.integers(1, known))
                listed += generator.permutation(known)[: n_listed[-1]].tolist()
        n_splits.append(len(n_listed) - first)
    topology = Topology(
        np.array(n_splits),
        np.array(features),
        generator.integers(-2, 3, len(n_listed)) / 2,
        generator.random(len(n_listed)) < 0.5,
        np.array(n_listed if listed else []),
        np.array(listed),
    ).widened()
    check_topology(topology, n_categories)
    return topology


def naive_nodes(topology, X):
    links, firsts = Links(topology), starts_of(topology.n_listed)
    split_of = np.cumsum(~links.is_leaf) - 1

    def walk(row, node):
        while not links.is_leaf[node]:
            split, cell = split_of[node], row[topology.feature[node]]
            goes_left = topology.missing_left[split]
            if len(topology.n_listed) and topology.n_listed[split]:
                goes_left ^= cell in topology.listed[firsts[split] : firsts[split + 1]]
            elif cell == cell:
                goes_left = cell <= topology.threshold[split]
            node = node + 1 if goes_left else links.ends[node + 1]
        return node

    return np.array([[walk(row, root) for root in links.bounds[:-1]] for row in X]), links


@pytest.mark.parametrize(
    ("route", "kind"),
    [
        *[(route, "numbers") for route in (walker.COPIED, walker.ORDERED, walker.IN_PLACE)],
        *[(route, "sparse") for route in (walker.COPIED, walker.SETS)],
        *[(route, "categories") for route in (walker.COPIED, walker.SETS)],
    ],
)
@pytest.mark.parametrize("missing", [0, 0.1])
def test_every_route_reaches_the_same_leaves(route, kind, missing):
    generator = np.random.default_rng(0)
    n_categories = np.full(N_COLUMNS, -1)
    X = generator.integers(-3, 4, (150, N_COLUMNS)) / 2 * (generator.random((150, N_COLUMNS)) < 0.4)
    if kind == "categories":
        n_categories[:2] = 63, 200
        X[:, :2] = generator.integers(n_categories[:2], size=(len(X), 2))
    X[generator.random(X.shape) < missing] = np.nan
    topology = random_topology(generator, n_categories)
    nodes, links = naive_nodes(topology, X)
    leaves = (np.cumsum(links.is_leaf) - 1)[nodes]
    rows = Csr.of(sparse.csr_array(X)) if kind == "sparse" or route == walker.SETS else Dense(X)

    votes = generator.integers(0, 3, (links.is_leaf.sum(), N_OUTPUTS)).astype(float)
    votes[~votes.any(axis=1), 0] = 1
    stored = sparse.csr_array(votes)
    table = LeafValues(np.diff(stored.indptr), stored.indices, stored.data)
    forest = walker.Walker(topology, table, N_OUTPUTS, True, 1)
    shares = (votes / votes.sum(axis=1, keepdims=True))[leaves].mean(axis=1)

    values, outputs = generator.normal(size=len(votes)), generator.integers(3, size=len(votes))
    table = LeafValues(np.ones(len(values), int), outputs, values)
    sums = np.ones((len(X), N_OUTPUTS))
    with walker.choose_route.forced(route):
        np.testing.assert_array_equal(forest.leaves(rows, 1), nodes - links.bounds[:-1])
        np.testing.assert_allclose(forest.shares(rows, 1), shares, 1e-14)
        singly = [forest.shares(rows.take(slice(at, at + 1)), 1)[0] for at in range(20)]
        np.testing.assert_allclose(singly, shares[:20], 1e-14)
        chosen = shares[np.arange(len(X)), forest.classes(rows, 1)]
        np.testing.assert_allclose(chosen, shares.max(axis=1), 1e-14)
        walker.Walker(topology, table, N_OUTPUTS, False, 1).add_sums(rows, sums, 1)
    expected = 1 + (values[:, None] * np.eye(N_OUTPUTS)[outputs])[leaves].sum(axis=1)
    np.testing.assert_allclose(sums, expected, atol=1e-14)


def test_parts_are_the_trees_one_by_one():
    n_categories = np.array([5, 200, -1, -1, -1, -1, -1])
    whole = random_topology(np.random.default_rng(1), n_categories)
    parts = whole.parts([0, 1, 4, 9])
    for part in parts:
        check_topology(part, n_categories)
    for array, *pieces in zip(whole, *parts, strict=True):
        np.testing.assert_array_equal(np.concatenate(pieces), array)
