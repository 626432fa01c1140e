import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble as reference
from sklearn.base import clone
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import f1_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastclf
from fastclf import ExtraTreesClassifier, RandomForestClassifier
from fastclf._trees import walker
from tests.tree import twin

X, y = twin.make_data(400, 3)
X_new = twin.make_data(1500, 3, seed=1)[0]
DRAWN = "the check shuffles the weighted rows, and a bootstrap draws rows by position"


def fit(n_estimators=10, X=X, y=y, weights=None, **parameters):
    return RandomForestClassifier(n_estimators, random_state=0, **parameters).fit(X, y, weights)


def assert_same_forest(first, second):
    for pair in zip(first, second, strict=True):
        twin.assert_same_tree(*pair)


@parametrize_with_checks(
    [RandomForestClassifier(5), ExtraTreesClassifier(5)],
    expected_failed_checks=lambda model: (
        {}
        if not model.bootstrap
        else {
            "check_sample_weight_equivalence_on_dense_data": DRAWN,
            "check_sample_weight_equivalence_on_sparse_data": DRAWN,
        }
    ),
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesClassifier"])
def test_as_accurate_as_scikit_learn(name):
    X, y = load_digits(return_X_y=True)
    ours, theirs = (
        getattr(library, name)(60, random_state=0).fit(X[::2], y[::2])
        for library in (fastclf, reference)
    )
    assert ours.score(X[1::2], y[1::2]) > theirs.score(X[1::2], y[1::2]) - 0.015
    assert np.corrcoef(ours.feature_importances_, theirs.feature_importances_)[0, 1] > 0.9
    leaves = [np.mean([tree.get_n_leaves() for tree in forest]) for forest in (ours, theirs)]
    assert leaves[0] == pytest.approx(leaves[1], rel=0.03)


@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample"])
def test_each_tree_is_the_best_for_its_sample(class_weight):
    labels = np.minimum(y, 1)
    forest = fit(3, y=labels, max_features=None, class_weight=class_weight)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        weights = np.bincount(rows, minlength=len(X)).astype(float)
        if class_weight == "balanced_subsample":
            weights *= len(rows) / 2 / np.bincount(labels[rows])[labels]
        twin.assert_describes_its_rows(tree, X, labels, weights)
        assert (abs(tree.tree_.value[0, 0, 0] - 0.5) < 0.08) == (class_weight is not None)


def test_a_bootstrap_holds_63_percent_of_the_rows():
    samples = fit(100, max_depth=1).estimators_samples_
    assert {len(rows) for rows in samples} == {400}
    assert np.mean([len(set(rows)) for rows in samples]) / 400 == pytest.approx(0.632, abs=0.005)
    assert len(fit(1, max_samples=0.25).estimators_samples_[0]) == 100


def test_rows_are_drawn_in_proportion_to_their_weights():
    weights = np.arange(400) % 4 * 1.0
    weights[7] = 5000
    forest = fit(2, weights=weights, max_samples=200_000)
    counts, expected = np.bincount(forest.estimators_samples_[0]), weights / weights.sum() * 200_000
    assert (np.abs(counts - expected) <= 5 * np.sqrt(expected)).all()
    twin.assert_describes_its_rows(forest[0], X, y, counts * 1.0, is_optimal=False)


@pytest.mark.parametrize("parameters", [{}, {"max_depth": 3}, {"categorical_features": [1]}])
@pytest.mark.parametrize("n_estimators", [1, 2, 41])
def test_predictions_are_the_mean_of_the_trees(parameters, n_estimators):
    forest = fit(n_estimators, **parameters)
    leaves = np.column_stack([twin.leaves_reached(tree, X_new) for tree in forest])
    mean = np.mean([t.tree_.value[at, 0] for t, at in zip(forest, leaves.T, strict=True)], axis=0)
    shares = forest.predict_proba(X_new)
    assert np.array_equal(forest.apply(X_new), leaves)
    np.testing.assert_allclose(shares, mean, atol=1e-12)
    assert np.array_equal(forest.predict(X_new), shares.argmax(axis=1))
    assert np.array_equal(forest.predict_proba(X_new[:1]), shares[:1])
    passed, starts = forest.decision_path(X_new[:20])
    assert (passed[:, starts[-2] :] != forest[-1].decision_path(X_new[:20])).nnz == 0


def test_a_large_forest_is_small_and_right_in_any_order_of_rows():
    X, y = make_moons(30_000, noise=0.4, random_state=0)
    forest = fit(24, X, y)
    shares = forest.predict_proba(X)
    assert np.array_equal(shares[:500], forest.predict_proba(X[:500]))
    assert np.allclose(shares, np.mean([tree.predict_proba(X) for tree in forest], axis=0))
    assert np.array_equal(forest.predict(X), shares.argmax(axis=1))
    assert np.array_equal(forest.apply(X)[:, -1], forest[-1].apply(X))
    assert len(pickle.dumps(forest)) < 25 * sum(tree.get_n_leaves() for tree in forest)


def test_threads_and_processes_give_the_same_forest():
    alone = fit(13, n_jobs=1)
    assert_same_forest(alone, fit(13, n_jobs=4))
    with joblib.parallel_config(backend="loky"):
        assert_same_forest(alone, fit(13, n_jobs=2))


def test_warm_start():
    forest = fit(4, warm_start=True, oob_importances=True)
    plain = fit(9, oob_importances=True)
    assert_same_forest(forest.set_params(n_estimators=9).fit(X, y), plain)
    assert np.array_equal(forest.oob_importances_, plain.oob_importances_)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        forest.fit(X, y)
    with pytest.raises(ValueError, match="must be larger"):
        forest.set_params(n_estimators=3).fit(X, y)
    with pytest.raises(ValueError, match="not among the classes"):
        forest.set_params(n_estimators=12).fit(X, y + 1)
    assert_same_forest(forest, plain)


def test_warm_start_learns_new_categories(tmp_path):
    first, second = (pd.DataFrame({"kind": list(kinds) * 20}) for kinds in ("mz", "am"))
    forest = fit(2, first, [0, 1] * 20, warm_start=True)
    forest.set_params(n_estimators=7).fit(second, [1, 0] * 20)
    fastclf.save(forest, tmp_path / "forest")
    assert fastclf.load(tmp_path / "forest").predict(second[:2]).tolist() == [1, 0]
    assert forest[0].predict(first[:2]).tolist() == [0, 1]


def test_trees_can_be_dropped_and_added():
    forest, other = fit(6), fit(3, X[:100], y[:100], max_depth=2)
    expected = (2 * fit(2).predict_proba(X_new) + 3 * other.predict_proba(X_new)) / 5
    forest.estimators_ = forest.estimators_[:2] + other.estimators_
    np.testing.assert_allclose(forest.predict_proba(X_new), expected)
    with pytest.raises(ValueError, match="forest's classes"):
        forest.estimators_ += fit(1, y=y + 1).estimators_


def test_a_fixed_subset_of_features_for_each_tree():
    forest = fit(40, max_features_per_tree=2, max_features=None)
    used = [frozenset(tree.tree_.feature) - {-2} for tree in forest]
    assert max(map(len, used)) == 2
    assert len(set(used)) > 8


def test_out_of_bag_score_leaves_out_unscored_rows():
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = fit(4, oob_score=True, min_samples_leaf=3)
    votes = np.zeros((400, 3))
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        votes += tree.predict_proba(X) * ~np.isin(np.arange(400), rows)[:, None]
    scored = votes.any(axis=1)
    votes[scored] /= votes[scored].sum(axis=1, keepdims=True)
    np.testing.assert_allclose(forest.oob_decision_function_, votes)
    assert forest.oob_score_ == np.mean(votes.argmax(axis=1)[scored] == y[scored])
    custom = fit(40, y=y % 2, oob_score=f1_score)
    assert custom.oob_score_ == f1_score(y % 2, custom.oob_decision_function_.argmax(axis=1))


def test_permutation_importances_match_shuffling_whole_columns():
    X, y = twin.make_data(300, 2, missing=0.05)
    forest, falls = fit(8, X, y, oob_importances=True), np.zeros(6)
    for tree, drawn in zip(forest, forest.estimators_samples_, strict=True):
        rows = np.setdiff1d(np.arange(300), drawn)
        donors = np.random.default_rng(tree.random_state).permutation(rows)
        for feature in range(6):
            shuffled = X[rows]
            shuffled[:, feature] = X[donors, feature]
            falls[feature] += tree.score(X[rows], y[rows]) - tree.score(shuffled, y[rows])
    np.testing.assert_allclose(forest.oob_importances_, falls / 8, atol=1e-12)
    from_sparse = fit(8, sparse.csr_array(X), y, oob_importances=True)
    assert np.array_equal(from_sparse.oob_importances_, forest.oob_importances_)


@pytest.mark.parametrize(
    ("parameter", "values"), [("n_estimators", [40, 30, 35]), ("max_depth", [2, None, 5])]
)
def test_sweeps_equal_plain_fits(parameter, values):
    model = RandomForestClassifier(30, oob_score=True, random_state=0)
    swept = dict(model._sweep(parameter, values, X, y))
    for position, value in enumerate(values):
        plain = clone(model).set_params(**{parameter: value}).fit(X, y)
        assert np.array_equal(swept[position].predict_proba(X_new), plain.predict_proba(X_new))
        assert swept[position].oob_score_ == plain.oob_score_


@pytest.mark.parametrize(
    "parameters",
    [
        {"bootstrap": False, "oob_score": True},
        {"bootstrap": False, "oob_importances": True},
        {"bootstrap": False, "max_samples": 5},
        {"max_samples": 1e30},
    ],
)
def test_impossible_options(parameters):
    with pytest.raises(ValueError, match=r"bootstrap|over the limit"):
        fit(**parameters)


@pytest.mark.parametrize("n_columns", [1, 2, 7])
def test_ordered_rows_that_skip_the_tops_of_trees_reach_the_same_leaves(n_columns):
    generator = np.random.default_rng(0)
    X, queries = generator.normal(size=(2, 20_000, n_columns)).round(4)
    forest = RandomForestClassifier(12, random_state=0).fit(X, generator.random(len(X)) < 0.4)
    assert walker.choose_route(*queries.shape, False, forest._walker()._shape) == walker.ORDERED
    gappy = np.where(generator.random(queries.shape) < 1e-4, np.nan, queries)
    for rows in (queries, X, gappy):
        for method in (forest.apply, forest.predict_proba, forest.predict):
            unordered = np.concatenate([method(part) for part in np.split(rows, 4)])
            np.testing.assert_array_equal(method(rows), unordered)
