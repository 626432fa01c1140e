"""Boosting as users meet it: weights, early stopping, warm starts, frames and searches."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import model_selection
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss, roc_auc_score

from fastclf import GridSearchCV
from fastclf import HistGradientBoostingClassifier as Boosting
from fastclf.ensemble._boosting import fitting
from fastclf.ensemble._boosting.stopping import should_stop, stratified_sample


def table(n_classes=2, n_rows=1200):
    return make_classification(
        n_rows, 8, n_informative=5, n_classes=n_classes, flip_y=0.2, random_state=0
    )


def frame(n_levels, strength, n_classes=2, n_rows=12_000):
    """Halves for training and testing, where each level adds `strength` times its own noise."""
    generator = np.random.default_rng(0)
    x, level = generator.normal(size=n_rows), generator.integers(n_levels, size=n_rows)
    scores = strength * generator.normal(size=(n_levels, n_classes))[level]
    scores[:, 0] += 2 * x
    y = (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)
    X = pd.DataFrame({"x": x, "who": [f"user {at}" for at in level]})
    return X[::2], y[::2], X[1::2], y[1::2]


def test_rows_without_weight_take_no_bins():
    x, y = np.arange(200.0)[:, None], np.arange(200) // 50 % 2
    weights = np.arange(20_000) < 200
    padded = np.r_[x, np.linspace(1e3, 1e4, 19_800)[:, None]], np.resize(y, 20_000), weights
    scores = Boosting(max_iter=9).fit(*padded).decision_function(x)
    np.testing.assert_array_equal(scores, Boosting(max_iter=9).fit(x, y).decision_function(x))
    np.testing.assert_array_equal(scores > 0, y)


def test_the_scale_of_weights_goes_with_that_of_l2():
    X, y = table()
    weights = np.random.default_rng(0).uniform(1, 2, len(y))
    plain = Boosting(max_iter=5, l2_regularization=3.0).fit(X, y, weights)
    huge = Boosting(max_iter=5, l2_regularization=3 * 2.0**900).fit(X, y, weights * 2.0**900)
    np.testing.assert_array_equal(huge.predict_proba(X), plain.predict_proba(X))
    assert huge._trees.covers.sum() == pytest.approx(5 * weights.sum() * 2.0**900)


@pytest.mark.parametrize("scale", [2.0**-20, 2.0**-900])
def test_small_weights_grow_the_same_trees(scale):
    X, y = table()
    plain, light = Boosting(max_iter=5).fit(X, y), Boosting(max_iter=5).fit(X, y, scale)
    np.testing.assert_allclose(light.predict_proba(X), plain.predict_proba(X), 1e-6)


def test_infinities_are_the_ends_and_differ_from_missing():
    X, y = np.array([[-np.inf], [0], [1], [np.inf], [np.nan]]), np.arange(5)
    np.testing.assert_array_equal(Boosting(min_samples_leaf=1).fit(X, y).predict(X), y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_stages_and_curves_are_those_of_shorter_fits(n_classes):
    X, y = table(n_classes)
    weights = np.random.default_rng(0).random(len(y))
    model = Boosting(learning_rate=0.5, n_iter_no_change=3)
    held = {"X_val": X[900:], "y_val": y[900:], "sample_weight_val": 9 * weights[900:]}
    model.fit(X[:900], y[:900], weights[:900], **held)
    assert model.do_early_stopping_ and 3 <= model.n_iter_ < 100
    for curve, rows in (
        (model.train_score_, slice(900)),
        (model.validation_score_, slice(900, None)),
    ):
        stages = model.staged_predict_proba(X[rows])
        losses = [log_loss(y[rows], stage, sample_weight=weights[rows]) for stage in stages]
        np.testing.assert_allclose(-curve[1:], losses, 1e-6)
    stops = [should_stop(model.validation_score_[: at + 1], 3, 1e-7) for at in range(len(curve))]
    assert stops.index(True) == model.n_iter_
    short = Boosting(learning_rate=0.5, max_iter=2).fit(X[:900], y[:900], weights[:900])
    for method in ("predict", "predict_proba", "decision_function"):
        stages = list(getattr(model, f"staged_{method}")(X))
        np.testing.assert_array_equal(stages[1], getattr(short, method)(X))
        np.testing.assert_array_equal(stages[-1], getattr(model, method)(X))


@pytest.mark.parametrize("fraction", [0.2, 100, None])
def test_a_named_scorer_and_a_function_see_what_the_loss_sees(fraction):
    X, y = table(3)
    X, y = pd.DataFrame(X).add_prefix("x"), np.array(["a", "b", "c"])[y]

    def curves(scoring):
        settings = {"validation_fraction": fraction, "max_iter": 5, "random_state": 0}
        model = Boosting(early_stopping=True, scoring=scoring, **settings).fit(X, y)
        assert len(model.validation_score_) == (6 if fraction else 0)
        return np.r_[model.train_score_, model.validation_score_]

    for scoring in ("neg_log_loss", lambda model, X, y: -log_loss(y, model.predict_proba(X))):
        np.testing.assert_allclose(curves(scoring), curves("loss"), 1e-6)
    np.testing.assert_array_equal(curves(None), curves(lambda model, X, y: model.score(X, y)))


def test_validation_rows_are_stratified_and_spare_a_lone_row():
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [899, 100, 1]))
    assert np.bincount(labels[stratified_sample(labels, 500, 0)], minlength=3).tolist() == [
        450,
        50,
        0,
    ]


def test_auto_stops_early_from_over_ten_thousand_rows():
    X, y = table(n_rows=10_001)
    assert Boosting(max_iter=1).fit(X, y).do_early_stopping_
    assert not Boosting(max_iter=1).fit(X[1:], y[1:]).do_early_stopping_


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_warm_start_goes_on_where_the_fit_ended(early_stopping):
    X, y = table(3)
    settings = {"max_features": 0.5, "early_stopping": early_stopping, "random_state": 0}
    whole = Boosting(max_iter=8, **settings).fit(X, y)
    model = pickle.loads(pickle.dumps(Boosting(max_iter=3, warm_start=True, **settings).fit(X, y)))
    model.set_params(max_iter=8).fit(X, y).fit(X, y)
    np.testing.assert_equal(model._trees, whole._trees)
    np.testing.assert_array_equal(model.validation_score_, whole.validation_score_)
    with pytest.raises(ValueError, match="max_iter=7 must be larger"):
        model.set_params(max_iter=7).fit(X, y)


@pytest.mark.parametrize("n_levels", [30, 1000])
def test_a_warm_start_on_the_same_categories_ends_as_one_fit(n_levels):
    X, y, queries, truth = frame(n_levels, 1, 3, n_rows=6000)
    held = {"X_val": queries, "y_val": truth}
    whole = Boosting(max_iter=6, max_leaf_nodes=4).fit(X, y, **held)
    model = Boosting(max_iter=1, max_leaf_nodes=4, warm_start=True).fit(X, y, **held)
    assert len(model.categories_[1]) < len(whole.categories_[1])
    model.set_params(max_iter=6).fit(X, y, **held)._check_state()
    np.testing.assert_allclose(model.predict_proba(queries), whole.predict_proba(queries), 1e-6)
    np.testing.assert_allclose(model.validation_score_, whole.validation_score_, 1e-6)


@pytest.mark.parametrize("n_levels", [10, 1000])
def test_a_warm_start_on_new_categories_keeps_the_old_trees(n_levels):
    X, y, later, later_y = frame(n_levels, 2)
    model = Boosting(max_iter=10, warm_start=True).fit(X, y)
    known = X[X.who.isin(model.categories_[1])]
    before = model.decision_function(known)
    later = later.assign(who=later.who.str.replace("user 1", "guest 1"))
    loss = log_loss(later_y, model.predict_proba(later))
    model.set_params(max_iter=20).fit(later, later_y)._check_state()
    np.testing.assert_array_equal(list(model.staged_decision_function(known))[9], before)
    assert log_loss(later_y, model.predict_proba(later)) < loss
    assert any(value.startswith("guest") for value in model.categories_[1])


@pytest.mark.parametrize("n_levels", [100, 1000, 10**6])
def test_useless_categories_do_little_harm(n_levels):
    X, y, queries, truth = frame(n_levels, 0)
    model, plain = Boosting(max_iter=40).fit(X, y), Boosting(max_iter=40).fit(X[["x"]], y)
    loss = log_loss(truth, model.predict_proba(queries))
    assert loss < 1.02 * log_loss(truth, plain.predict_proba(queries[["x"]]))
    if n_levels > 255:
        assert model.feature_importances_[1] == 0 == len(model.categories_[1])


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_levels", [100, 600])
def test_categories_that_matter_are_learnt(n_levels, n_classes):
    X, y, queries, truth = frame(n_levels, 2, n_classes)
    model, plain = Boosting(max_iter=40).fit(X, y), Boosting(max_iter=40).fit(X[["x"]], y)
    loss = log_loss(truth, model.predict_proba(queries))
    assert loss < 0.8 * log_loss(truth, plain.predict_proba(queries[["x"]]))
    strangers = [queries.assign(who=value) for value in ("nobody", None)]
    np.testing.assert_array_equal(*map(model.predict_proba, strangers))
    records = queries[:3].to_dict("records")
    np.testing.assert_array_equal(model.predict_proba(records), model.predict_proba(queries)[:3])


def test_categories_that_matter_only_together_with_a_number_are_learnt():
    X, _, queries, _ = frame(100, 0)
    y, truth = ((rows.x > 0) ^ (rows.who.str[5:].astype(int) % 3 == 0) for rows in (X, queries))
    assert roc_auc_score(truth, Boosting(max_iter=20).fit(X, y).decision_function(queries)) > 0.99


def test_the_callers_array_keeps_its_codes():
    X, y = table()
    X[:, 0], X[:, 1] = np.arange(len(X)) % 300, 5 * (X[:, 1] > 0)
    given = X.copy()
    Boosting(max_iter=2, categorical_features=[0, 1]).fit(X, y, X[:, 1]).predict(X)
    np.testing.assert_array_equal(X, given)


def test_importances_are_shares_of_the_gain():
    X, y = table()
    model = Boosting(max_iter=5).fit(X, y)
    nodes = np.concatenate([tree.nodes for (tree,) in model.to_sklearn()._predictors])
    splits = nodes[nodes["is_leaf"] == 0]
    gains = np.bincount(splits["feature_idx"], splits["gain"])
    np.testing.assert_allclose(model.feature_importances_, gains / gains.sum())
    assert not Boosting(max_iter=2).fit(0 * X, y).feature_importances_.any()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scikit_learn_gives_the_same_answers_after_conversion(n_classes):
    X, y = table(n_classes)
    X[::7, 1] = np.nan
    model = Boosting(max_iter=5, class_weight="balanced").fit(X, y)
    np.testing.assert_allclose(model.to_sklearn().predict_proba(X), model.predict_proba(X), 1e-13)


def test_a_search_fits_once_for_all_numbers_of_rounds(monkeypatch):
    X, y, *_ = frame(300, 1, n_rows=3000)
    grid = {"max_iter": [2, 30, 5], "learning_rate": [0.1, 0.9], "min_samples_leaf": [5, 20]}
    model = Boosting(early_stopping=True, n_iter_no_change=2, random_state=0)
    settings = {"cv": 2, "scoring": "neg_log_loss", "refit": False}
    plain = model_selection.GridSearchCV(model, grid, **settings).fit(X, y)
    calls, bin_dense = [], fitting.bin_dense
    monkeypatch.setattr(fitting, "bin_dense", lambda *given: calls.append(1) or bin_dense(*given))
    shared = GridSearchCV(model, grid, n_jobs=1, **settings).fit(X, y)
    assert len(calls) == 2 * 4  # folds, and settings of the other parameters
    np.testing.assert_array_equal(
        *(each.cv_results_["mean_test_score"] for each in (plain, shared))
    )


def test_wide_sparse_rows_stay_sparse():
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=2000)
    columns = np.c_[generator.integers(2, 2**20, (2000, 9)), y].ravel()
    X = sparse.csr_array((np.ones(20_000), columns, np.arange(0, 20_001, 10)), (2000, 2**20))
    model = Boosting(max_iter=3).fit(X, y)
    assert model.score(X, y) == 1 == model.feature_importances_[0]
    assert not Boosting(max_iter=3).fit(sparse.csr_array(X.shape), y).feature_importances_.any()


@pytest.mark.parametrize(
    ("arguments", "extras", "message"),
    [
        ({"monotonic_cst": [1]}, {}, "monotonic_cst has shape"),
        ({"monotonic_cst": [2, 0]}, {}, "-1, 0 or 1"),
        ({"monotonic_cst": {"z": 1}}, {}, r"unexpected feature names: \['z'\]"),
        ({"monotonic_cst": {"who": 1}}, {}, "must be 0 for column 'who'"),
        ({"interaction_cst": [0, 1]}, {}, "sequence of tuples or lists"),
        ({"interaction_cst": [[0, 2]]}, {}, r"integer indices in .* \[0, 1\]"),
        ({"early_stopping": True, "validation_fraction": 100}, {}, "validation_fraction=100"),
        ({"early_stopping": True, "scoring": "best"}, {}, "'best' is not a valid scoring"),
        ({"learning_rate": 1e308}, {}, "lower learning_rate"),
        ({}, {"y_val": [0]}, "X_val was not provided"),
        ({}, {"sample_weight_val": [1]}, "sample_weight_val needs X_val"),
        ({}, {"X_val": [{"x": 0, "who": "me"}], "y_val": [7]}, "In X_val, y_val"),
        ({"early_stopping": False}, {"X_val": [[0, 0]], "y_val": [0]}, "early_stopping is False"),
    ],
)
def test_refusals_name_the_argument(arguments, extras, message):
    X, y, *_ = frame(3, 1, n_rows=200)
    with pytest.raises(ValueError, match=message):
        Boosting(**arguments).fit(X, y, **extras)
