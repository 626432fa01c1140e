"""The trees themselves: against scikit-learn's, and the same by every route."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.datasets import make_classification

from fastclf import HistGradientBoostingClassifier
from fastclf._data import Csr
from fastclf._trees.topology import Links
from fastclf.ensemble._boosting import binning, booster, predictor, workspace
from fastclf.ensemble._boosting.booster import Staffing
from fastclf.ensemble._boosting.cuts import find_cuts


def table(n_rows=1500, n_classes=2, missing=0.0):
    X, y = make_classification(
        n_rows, 11, n_informative=6, n_classes=n_classes, flip_y=0.1, random_state=0
    )
    X[:, 0] = np.digitize(X[:, 0], [-2, -1, -0.5, 0, 1, 2]) * 3 % 7
    X[np.random.default_rng(0).random(X.shape) < missing] = np.nan
    return X, y


def fit(X, y, weights=None, **arguments):
    settings = {"max_iter": 6, "early_stopping": False, "random_state": 0} | arguments
    return HistGradientBoostingClassifier(**settings).fit(X, y, weights)


def assert_same_trees(first, second):
    np.testing.assert_equal(first._trees, second._trees)


@pytest.mark.parametrize(
    ("data", "arguments"),
    [
        ({}, {}),
        ({"n_classes": 3}, {"learning_rate": 0.3}),
        ({"missing": 0.2}, {}),
        ({"n_rows": 9000}, {"max_leaf_nodes": 10}),
        ({}, {"max_depth": 3, "l2_regularization": 5.0}),
        ({}, {"max_leaf_nodes": None, "min_samples_leaf": 45}),
        ({}, {"max_bins": 40}),
        ({"missing": 0.1}, {"categorical_features": [0], "max_leaf_nodes": 12}),
        ({"missing": 0.1}, {"monotonic_cst": [0, 1, -1, 1, 0, 0, -1, 1, 0, 0, 0]}),
        ({}, {"interaction_cst": [{0, 1, 2}, {2, 3, 4, 5}]}),
        ({}, {"interaction_cst": "pairwise"}),
        ({}, {"interaction_cst": "no_interactions"}),
        ({"n_classes": 3}, {"class_weight": {0: 1, 1: 2.5, 2: 0.3}}),
    ],
)
def test_training_scores_are_scikit_learns(data, arguments):
    X, y = table(**data)
    X = X.round(1)  # a bin for each value, since versions of scikit-learn differ in quantiles
    if "max_bins" in arguments:
        X = X.clip(-1.9, 1.9)
    # While scores are still alike, splits tie, and each library's rounding would pick one.
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    theirs = ensemble.HistGradientBoostingClassifier(max_iter=6, **arguments).fit(X, y, weights)
    ours = fit(X, y, weights, **arguments)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)


def test_a_stump_is_the_best_newton_step():
    X, y = table(300)
    model = fit(X[:, 1:3].round(1), y, max_iter=1, max_depth=1, l2_regularization=2.0)
    gradients, hessian = y.mean() - y, y.var()

    def side(rows):
        value = -gradients[rows].sum() / (hessian * rows.sum() + 2)
        return -value * gradients[rows].sum(), 0.1 * value

    masks = [column <= cut for column in X[:, 1:3].round(1).T for cut in np.unique(column)]
    allowed = [left for left in masks if 20 <= left.sum() <= 280]
    left = max(allowed, key=lambda left: side(left)[0] + side(~left)[0])
    np.testing.assert_allclose(model._trees.values, [side(left)[1], side(~left)[1]], 1e-6)
    np.testing.assert_allclose(model._trees.gains, side(left)[0] + side(~left)[0], 1e-6)
    np.testing.assert_array_equal(model._trees.covers, [left.sum(), (~left).sum()])


@pytest.mark.parametrize("staffing", [Staffing(1, 2), Staffing(1, 5), Staffing(2, 1)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_any_threads_give_the_same_bits(staffing, n_classes):
    X, y = table(21_000, n_classes, missing=0.05)
    weights = np.random.default_rng(0).random(len(y))
    arguments = {"max_features": 0.7, "categorical_features": [0], "early_stopping": True}
    alone = fit(X, y, weights, n_jobs=1, **arguments)
    with booster.choose_route.forced(staffing):
        together = fit(X, y, weights, **arguments)
    assert_same_trees(alone, together)
    np.testing.assert_array_equal(alone.validation_score_, together.validation_score_)


@pytest.mark.parametrize("staffing", [Staffing(1, 1), Staffing(1, 3)])
def test_sparse_rows_give_the_trees_of_dense_ones(staffing, monkeypatch):
    monkeypatch.setattr(Csr, "densified", lambda rows: rows)
    X, y = table(9000, 3, missing=0.01)
    generator = np.random.default_rng(0)
    X[generator.random(X.shape) > np.geomspace(0.001, 1, X.shape[1])] = 0
    weights, arguments = generator.integers(0, 3, len(y)), {"interaction_cst": [range(6), [5, 9]]}
    with booster.choose_route.forced(staffing):
        model = fit(sparse.csr_array(X), y, weights, early_stopping=True, **arguments)
    dense = fit(X, y, weights, early_stopping=True, **arguments)
    assert_same_trees(model, dense)
    np.testing.assert_array_equal(model.validation_score_, dense.validation_score_)
    np.testing.assert_array_equal(model.predict_proba(sparse.csr_array(X)), dense.predict_proba(X))


@pytest.mark.parametrize("staffing", [Staffing(1, 1), Staffing(1, 3)])
def test_columns_that_share_a_byte_give_the_same_trees(staffing, monkeypatch):
    generator = np.random.default_rng(0)
    counts = [1, 2, 2, 2, 3, 3, 5, 7, 12, 16, 16, 40, 255, *[2] * 30, *[200] * 45]
    X = generator.integers(counts, size=(13_000, len(counts))).astype(float)
    signal = (X / counts)[:, :20].sum(axis=1)
    y = signal > np.median(signal)
    X[:, 3:9:2][generator.random((len(X), 3)) < 0.1] = np.nan
    with booster.choose_route.forced(staffing):
        shared = fit(X, y, categorical_features=[6, 7], early_stopping=True)
    monkeypatch.setattr(binning, "_ROWS_PER_JOINT_BIN", len(X))
    assert_same_trees(shared, fit(X, y, categorical_features=[6, 7], early_stopping=True))


def test_too_little_memory_for_all_histograms_changes_nothing(monkeypatch):
    X, y = table()
    roomy = fit(X, y, max_leaf_nodes=None, min_samples_leaf=5)
    monkeypatch.setattr(workspace, "_HISTOGRAM_BYTES", 0)
    assert_same_trees(fit(X, y, max_leaf_nodes=None, min_samples_leaf=5), roomy)


@pytest.mark.parametrize("n_rows", [1, 33, 700])
def test_both_routes_predict_the_same_bits(n_rows):
    X, y = table(4000, 3, missing=0.1)
    model = fit(X, y, categorical_features=[0], max_leaf_nodes=256, min_samples_leaf=3)
    # Bins of other rows give a column more cuts than one byte can number.
    model.set_params(warm_start=True, max_iter=12).fit(X * np.r_[1, [1.01] * 10], y)
    assert model._trees.topology.n_splits.max() == 255
    assert (
        len(set(model._trees.topology.threshold[model._trees.topology.split_features == 1])) > 255
    )
    queries = X[:n_rows].copy()
    queries[::5, 0], queries[::7, 1], queries[::9, 2] = 99, np.inf, -np.inf
    with predictor.choose_route.forced(predictor.LOCKSTEP):
        scores = model.decision_function(queries)
    with predictor.choose_route.forced(predictor.WALKER):
        np.testing.assert_array_equal(model.decision_function(queries), scores)


def test_each_node_draws_its_own_features():
    X, y = table()
    X[:, 1] = y + np.random.default_rng(0).normal(0, 0.3, len(y))
    trees = fit(X, y, max_iter=200, learning_rate=1e-3, max_depth=1, max_features=0.25)._trees
    assert np.mean(trees.topology.split_features == 1) == pytest.approx(3 / 11, abs=0.08)


def test_monotonic_scores_never_turn_back():
    X, y = table(missing=0.05)
    model = fit(X, y, max_iter=30, monotonic_cst=[0, 1, -1] + [0] * 8)
    for column, direction in ((1, 1), (2, -1)):
        grid = np.repeat(X[:50], 40, axis=0)
        grid[:, column] = np.tile(np.linspace(-4, 4, 40), 50)
        assert (direction * np.diff(model.decision_function(grid).reshape(50, 40)) >= 0).all()


def test_unseen_missing_values_take_the_larger_side():
    X, y = table()
    trees = fit(X, y)._trees
    links = Links(trees.topology)
    sizes = links.summed(trees.covers)
    is_left_larger = sizes[links.splits + 1] > sizes[links.right_children]
    np.testing.assert_array_equal(trees.topology.missing_left, is_left_larger)


@pytest.mark.parametrize("max_bins", [2, 10, 255])
def test_cuts_are_quantiles_and_weights_are_copies(max_bins):
    generator = np.random.default_rng(0)
    values, weights = generator.normal(size=1000), generator.integers(1, 5, 1000)
    copies = np.repeat(values, weights)[: -(weights.sum() % 10) or None]
    values, weights = np.unique(copies, return_counts=True)
    expected = np.quantile(
        copies, np.arange(1, max_bins) / max_bins, method="averaged_inverted_cdf"
    )
    cuts = find_cuts(copies.copy(), None, max_bins)[0]
    np.testing.assert_array_equal(find_cuts(values, weights * 1.0, max_bins)[0], cuts)
    np.testing.assert_array_equal(
        values.searchsorted(cuts, "right"), values.searchsorted(expected, "right")
    )


def test_few_values_keep_a_bin_each_however_rare_or_close():
    distinct = np.array([-np.inf, -1.7e308, 0, 5e-324, 1, np.nextafter(1, 2), 1.7e308, np.inf])
    cuts = find_cuts(np.r_[distinct, np.nan, np.ones(300_000)], None, 8)[0]
    np.testing.assert_array_equal(cuts.searchsorted(distinct), np.arange(8))


@pytest.mark.parametrize("sign", [1, -1])
def test_one_value_that_takes_every_quantile_leaves_bins_for_the_rest(sign):
    rare = sign * np.arange(1.0, 301)
    cuts = find_cuts(np.r_[np.zeros(200_000), rare], None, 255)[0]
    assert len(set(cuts.searchsorted(rare)) - {cuts.searchsorted(0)}) == 16
