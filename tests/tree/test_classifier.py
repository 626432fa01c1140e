import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastclf import DecisionTreeClassifier, ExtraTreeClassifier
from tests.tree import twin


@parametrize_with_checks([DecisionTreeClassifier(), ExtraTreeClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    colour = rng.choice(np.array(["red", "green", "blue", None]), 200)
    size = np.where(rng.random(200) < 0.1, np.nan, rng.normal(size=200))
    labels = np.where((colour == "red") | (colour == "blue") & (size > 0), "yes", "no")
    return pd.DataFrame({"colour": colour, "size": size}), labels


def test_a_frame_needs_no_encoding(table):
    frame, labels = table
    model = DecisionTreeClassifier(random_state=0).fit(frame, labels)
    assert model.score(frame, labels) == 1
    recoded = frame.astype({"colour": pd.CategoricalDtype(["red", "teal", "blue", "green"])})
    assert model.score(recoded, labels) == 1
    unseen, missing = (frame[:5].assign(colour=colour) for colour in ("teal", None))
    assert np.array_equal(model.apply(unseen), model.apply(missing))


def test_missing_values_unseen_in_fit_follow_the_larger_side():
    X, y = twin.make_data(300, 3)
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    tree, holed = model.tree_, twin.make_data(5000, 3, seed=1, missing=0.01)[0]
    is_split = tree.children_left >= 0
    is_larger = tree.n_node_samples[tree.children_left] > tree.n_node_samples[tree.children_right]
    assert np.array_equal(tree.missing_go_to_left[is_split], is_larger[is_split])
    assert np.array_equal(model.apply(holed), twin.leaves_reached(model, holed))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wide_rows_are_walked_in_place_and_still_checked(dtype):
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(2, 3000, 203)).astype(dtype)
    model = DecisionTreeClassifier(max_depth=6, random_state=0).fit(X, rng.integers(3, size=3000))
    queries[::700, model.tree_.feature[0]] = np.nan
    assert np.array_equal(model.apply(queries), twin.leaves_reached(model, queries))
    queries[-1, -1] = np.inf
    with pytest.raises(ValueError, match="infinity in column 202, row 2999"):
        model.predict(queries)


def test_decision_path_lists_the_nodes_passed():
    X, y = twin.make_data(200, 3, missing=0.1)
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    passed = model.decision_path(X).toarray()
    for node, rows in twin.rows_by_node(model, X).items():
        assert np.array_equal(np.flatnonzero(passed[:, node]), rows)


@pytest.mark.filterwarnings("error")
def test_the_structure_walks_arrays_also_after_another_fit():
    X, y = twin.make_data(200, 3)
    model = DecisionTreeClassifier(max_depth=3).fit(pd.DataFrame(X).add_prefix("c"), y)
    tree, leaves = model.tree_, twin.leaves_reached(model, X)
    shares = model.predict_proba(pd.DataFrame(X).add_prefix("c"))
    model.fit(X[:20], y[:20])
    assert np.array_equal(tree.apply(X), leaves)
    assert np.allclose(tree.predict(X), shares)
    assert tree.decision_path(X).toarray()[np.arange(200), leaves].all()


def test_infinity_is_named():
    X, y = twin.make_data(50, 2)
    model = DecisionTreeClassifier().fit(X, y)
    X[3, 4] = -np.inf
    for call in (model.predict, model.apply, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="infinity in column 4, row 3"):
            call(X)


@pytest.mark.parametrize(
    ("parameters", "n_classes", "message"),
    [
        ({"monotonic_cst": [1]}, 2, "one entry per column"),
        ({"monotonic_cst": [2] * 6}, 2, "-1, 0 or 1"),
        ({"monotonic_cst": [1] * 6}, 3, "multiclass"),
        ({"monotonic_cst": [1] * 6, "categorical_features": [1]}, 2, "column 1: categories"),
        ({"purity_threshold": 0}, 2, "purity_threshold"),
    ],
)
def test_bad_parameters(parameters, n_classes, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(**parameters).fit(*twin.make_data(50, n_classes))


@pytest.mark.parametrize("name", ["max_depth", "min_samples_leaf", "max_features"])
def test_extreme_parameters(name):
    X, y = twin.make_data(50, 2)
    model = DecisionTreeClassifier(**{name: 2**63 - 1}).fit(X, y)
    assert model.score(X, y) == (0.5 if name == "min_samples_leaf" else 1)


def test_hundreds_of_classes():
    X, y = twin.make_data(2000, 400)
    assert DecisionTreeClassifier().fit(X, y).score(X, y) == 1
    stump = DecisionTreeClassifier(max_depth=2).fit(X, y)
    twin.assert_describes_its_rows(stump, X, y, is_optimal=False)


def test_altered_state_is_refused_or_harmless(table):
    frame, labels = table
    noisy = np.where(np.arange(200) % 9, labels, "maybe")
    original = pickle.dumps(DecisionTreeClassifier(max_depth=4, random_state=0).fit(frame, noisy))
    rng, n_refused = np.random.default_rng(0), 0
    for name in pickle.loads(original)._trees._fields * 12:
        model = pickle.loads(original)
        cells = getattr(model._trees, name).reshape(-1)
        cells[rng.integers(len(cells))] = rng.choice([-2, -1, 0, 1, 2, 100])
        try:
            model._check_state()
        except ValueError:
            n_refused += 1
        else:
            assert np.allclose(model.predict_proba(frame).sum(axis=1), 1)
            assert model.apply(frame).max() < model.tree_.node_count
    assert 40 < n_refused < 110
