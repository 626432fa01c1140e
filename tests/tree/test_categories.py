"""Columns of many categories, and what a stored model keeps of any categories."""

import pickle

import numpy as np
import pandas as pd
import pytest

from fastclf import DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier
from fastclf._trees.category_scores import score_categories
from tests.tree import twin

MODELS = {
    "tree": lambda: DecisionTreeClassifier(max_depth=6, random_state=0),
    "forest": lambda: RandomForestClassifier(30, random_state=0),
    "extra": lambda: ExtraTreesClassifier(30, random_state=0),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def table(codes, seed=1):
    numbers = np.random.default_rng(seed).normal(size=(len(codes), 2))
    return pd.DataFrame(numbers, columns=["a", "b"]).assign(kind=[f"k{code}k" for code in codes])


def held_out_score(model, X, y, weights=None):
    half = len(y) // 2
    return model.fit(X[:half], y[:half], weights).score(X[half:], y[half:])


def informative(n_levels, n_classes, n_rows=6000):
    """Four labels in five are the one that the category stands for."""
    rng = np.random.default_rng(0)
    codes = rng.integers(n_levels, size=n_rows)
    meant, noise = (rng.integers(n_classes, size=size) for size in (n_levels, n_rows))
    y = np.where(rng.random(n_rows) < 0.8, meant[codes], noise)
    return table(codes), y, np.mean(y == meant[codes])


@each_model
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_levels", [16, 50, 1000, 10**9])
@pytest.mark.filterwarnings("error:No value in column")
def test_a_useless_column_does_no_harm(make, n_classes, n_levels):
    rng = np.random.default_rng(0)
    X = table(rng.integers(n_levels, size=6000))
    y = (X.a + X.b + rng.normal(size=6000) / 2).rank().to_numpy(int) * n_classes // 6001
    without = held_out_score(make(), X[["a", "b"]], y)
    assert held_out_score(model := make(), X, y) > without - (0.025 if n_levels < 100 else 0.015)
    assert model.feature_importances_[2] < (0.25 if n_levels < 100 else 0.01)


@each_model
@pytest.mark.parametrize("how", ["copies", "whole weights", "real weights"])
def test_repeated_rows_do_not_make_an_identifier_look_useful(make, how):
    rng = np.random.default_rng(0)
    X, times = table(np.arange(1500)), rng.integers(1, 6, 1500)
    y = X.a + rng.normal(size=1500) > 0
    if how == "copies":
        model = make().fit(X.loc[X.index.repeat(times)], y.repeat(times))
    else:
        model = make().fit(X, y, times * (300 if how == "whole weights" else 0.37))
    assert model.feature_importances_[2] == 0


@each_model
@pytest.mark.parametrize("n_classes", [2, 6])
@pytest.mark.parametrize("n_levels", [20, 400])
def test_a_column_that_carries_the_signal_is_learnt(make, n_classes, n_levels):
    X, y, best = informative(n_levels, n_classes)
    assert held_out_score(make(), X, y) > best - 0.06
    assert held_out_score(make(), X[["kind"]], y) > best - 0.06


def test_frequent_categories_are_learnt_also_through_an_interaction():
    rng = np.random.default_rng(0)
    X = table(codes := rng.integers(60, size=8000))
    y = (X.a > 0) ^ (rng.random(60) < 0.5)[codes]
    on_codes = held_out_score(MODELS["forest"](), X.assign(kind=codes), y)
    assert held_out_score(MODELS["forest"](), X, y) > max(on_codes - 0.03, 0.8)


def test_a_table_of_counts_is_learnt():
    X, y = table(np.arange(80) // 2)[["kind"]], np.arange(80) % 2
    counts = np.where(y == np.arange(80) // 2 % 3 % 2, 40, 9)
    model = DecisionTreeClassifier().fit(X, y, counts)
    assert model.score(X, y, counts) == pytest.approx(40 / 49)


def test_scores_take_whole_weights_for_copies_in_any_order():
    X, y, _ = informative(200, 3, 2000)
    X = np.column_stack([X.a, pd.factorize(X.kind)[0]])
    times, counts = np.arange(2000) % 4, np.array([0, 200])
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(2000), times))
    weighted = score_categories(X, counts, y, 3, times * 1.0)[1]
    copied = score_categories(X[rows], counts, y[rows], 3, None)[1]
    assert len(np.unique(copied.by_code)) > 100
    np.testing.assert_array_equal(weighted.by_code, copied.by_code)
    np.testing.assert_array_equal(weighted.by_row[rows], copied.by_row)


def test_out_of_bag_scores_stay_honest():
    X, y, _ = informative(1500, 2)
    forest = RandomForestClassifier(40, oob_score=True, oob_importances=True, random_state=0)
    assert 0 < held_out_score(forest, X, y) - forest.oob_score_ < 0.06  # a fold's rows are unseen
    assert forest.oob_importances_.argmax() == 2


def test_the_structure_names_the_categories_of_each_split():
    X, y, _ = informative(300, 3, 2000)
    X = np.column_stack([X.a, pd.factorize(X.kind)[0] * 2, X.b.round()])
    X[::17, 1] = np.nan
    model = DecisionTreeClassifier(categorical_features=[1, 2], max_depth=7).fit(X, y)
    assert set(model.tree_.feature[model.tree_.is_categorical]) == {1, 2}
    X[::5, 1] += 1
    for same in (model, pickle.loads(pickle.dumps(model))):
        assert np.array_equal(model.apply(X), twin.leaves_reached(same, X))
    explained = model.shap_values(X[:9]).sum(axis=1) + model.expected_value_
    np.testing.assert_allclose(explained, model.predict_proba(X[:9]), atol=1e-12)


@each_model
def test_a_stored_model_keeps_only_the_categories_that_it_needs(make):
    rng = np.random.default_rng(0)
    X = table(np.where(np.arange(3000) < 2700, rng.integers(4, size=3000), np.arange(3000)))
    X = X.assign(mail=[f"m{row}@example.org" for row in range(3000)], firm="secret")
    model = make().fit(X, rng.random(3000) < np.where(X.kind == "k1k", 0.6, 0.4))
    stored = pickle.dumps(model)
    loaded = pickle.loads(stored)
    assert b"@example" not in stored
    assert b"secret" not in stored
    assert {"k1k"} <= set(loaded.categories_[2]) <= {"k0k", "k1k", "k2k", "k3k"}
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert len(model.categories_[3]) == 3000


def test_forests_with_other_categories_can_be_joined():
    X, y, _ = informative(300, 2, 3000)
    X["few"] = np.where(np.arange(3000) < 1000, "z", X.a.gt(0).map({True: "m", False: "a"}))
    first = RandomForestClassifier(4, random_state=0, warm_start=True).fit(X[:1500], y[:1500])
    second = RandomForestClassifier(4, random_state=1).fit(X[1500:], y[1500:])
    before, others = first.predict_proba(X), second.predict_proba(X)
    second.estimators_ += first.estimators_
    np.testing.assert_allclose(second.predict_proba(X), (before + others) / 2)
    first = pickle.loads(pickle.dumps(first)).set_params(n_estimators=6).fit(X, y)
    np.testing.assert_allclose(np.mean([t.predict_proba(X) for t in first[:4]], axis=0), before)
    first._check_state()


def test_a_warm_start_from_a_stored_forest_equals_one_fit():
    X, y, _ = informative(1000, 2, 2000)
    forest = RandomForestClassifier(30, random_state=0, warm_start=True, oob_score=True).fit(X, y)
    forest = pickle.loads(pickle.dumps(forest)).set_params(n_estimators=33).fit(X, y)
    plain = RandomForestClassifier(33, random_state=0, oob_score=True).fit(X, y)
    assert np.array_equal(forest.predict_proba(X), plain.predict_proba(X))
    assert forest.oob_score_ == plain.oob_score_
