import pickle

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.metrics import accuracy_score

from fastclf import DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier
from tests.tree import twin

X, y = twin.make_data(300, 3)
TIMES = np.arange(300) % 4
HOLED = twin.make_data(500, 3, seed=1, missing=0.3)[0]


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(class_weight="balanced", max_depth=3),
        RandomForestClassifier(5),
        RandomForestClassifier(5, max_samples=0.5),
        ExtraTreesClassifier(5),
    ],
    ids=str,
)
def test_whole_weights_act_as_copies(model):
    model.set_params(random_state=0)
    # An unforeseen gap follows the child with more distinct rows, which a bootstrap thins out.
    queries = np.nan_to_num(HOLED) if getattr(model, "bootstrap", False) else HOLED
    copied = model.fit(X.repeat(TIMES, axis=0), y.repeat(TIMES)).predict_proba(queries)
    np.testing.assert_allclose(model.fit(X, y, TIMES).predict_proba(queries), copied, atol=1e-12)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, RandomForestClassifier])
def test_rows_of_weight_zero_count_in_no_fraction(kind):
    model = kind(min_samples_leaf=0.05, min_samples_split=0.2, random_state=0)
    is_kept, weights = TIMES > 0, TIMES * 0.3
    without = model.fit(X[is_kept], y[is_kept], weights[is_kept]).predict_proba(HOLED)
    np.testing.assert_allclose(model.fit(X, y, weights).predict_proba(HOLED), without)


def test_a_surveys_weights_leave_rows_out_of_the_bag():
    forest = RandomForestClassifier(40, oob_score=True, random_state=0)
    shares = forest.fit(X, y, TIMES / 4).oob_decision_function_
    np.testing.assert_array_equal(forest.fit(X, y, TIMES * 1024).oob_decision_function_, shares)
    assert len(forest.estimators_samples_[0]) == np.count_nonzero(TIMES)


def test_huge_weights_are_drawn_at_once():
    forest = RandomForestClassifier(3, max_samples=1.0, random_state=0).fit(X, y, TIMES * 10**6)
    tree = forest[0].tree_
    assert tree.weighted_n_node_samples[0] == TIMES.sum() * 10**6
    np.testing.assert_allclose(tree.value[0, 0], np.bincount(y, TIMES) / TIMES.sum(), atol=1e-3)


@pytest.mark.parametrize("scorer", [True, accuracy_score])
def test_out_of_bag_figures_follow_the_weights(scorer):
    options = {"oob_score": scorer, "oob_importances": True, "random_state": 0}
    weights, is_kept = TIMES * 0.3, TIMES > 0
    forest = RandomForestClassifier(60, **options).fit(X, y, weights)
    is_right = forest.oob_decision_function_.argmax(axis=1) == y
    assert forest.oob_score_ == pytest.approx(np.average(is_right, weights=weights))
    without = RandomForestClassifier(60, **options).fit(X[is_kept], y[is_kept], weights[is_kept])
    np.testing.assert_allclose(forest.oob_importances_, without.oob_importances_)


def test_a_stored_forest_holds_no_weight_for_each_row():
    X, y = twin.make_data(5000, 2)
    forest = RandomForestClassifier(2, max_depth=2, class_weight={0: 1, 1: 3}).fit(X, y)
    stored = pickle.dumps(forest)
    assert len(stored) < 4000
    assert len(forest.estimators_samples_[0]) == 5000
    with pytest.raises(AttributeError, match="by weights"):
        _ = pickle.loads(stored).estimators_samples_


@pytest.mark.parametrize("change", ["fewer rows", "shuffled", "weights"])
def test_out_of_bag_scores_are_refused_after_other_rows(change):
    forest = RandomForestClassifier(30, oob_score=True, warm_start=True, random_state=0).fit(X, y)
    samples = forest.estimators_samples_
    other = {"fewer rows": (X[5:], y[5:]), "shuffled": (X[::-1], y[::-1]), "weights": (X, y, TIMES)}
    with pytest.raises(ValueError, match="grew on other rows"):
        forest.set_params(n_estimators=32).fit(*other[change])
    forest.set_params(oob_score=False).fit(*other[change])
    assert np.array_equal(forest.estimators_samples_[:30], samples)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
def test_decision_paths_obey_sparse_interface():
    forest = RandomForestClassifier(2).fit(X, y)
    for interface, kind in [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)]:
        with sklearn.config_context(sparse_interface=interface):
            assert type(forest.decision_path(X)[0]) is type(forest[0].decision_path(X)) is kind
