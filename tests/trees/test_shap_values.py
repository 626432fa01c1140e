"""`shap_values` of the estimators; test_shap.py holds the method to its definition."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError

from tests.models import CLASSIFIERS, make

MODELS = [name for name in CLASSIFIERS if hasattr(make(name), "shap_values")]
EVERY_MODEL = pytest.mark.parametrize("name", MODELS)
CLASSES = pytest.mark.parametrize("n_classes", [2, 3])


def numbers(n_classes):
    X, y = make_classification(300, 6, n_informative=4, n_classes=n_classes, random_state=0)
    return X.astype(np.float32), y


def table(n_classes, seed=0):
    rng = np.random.default_rng(seed)
    shop, sky, age = rng.integers(40, size=1500), rng.integers(3, size=1500), rng.random(1500)
    X = pd.DataFrame(
        {
            "sky": np.array(["sun", "rain", None])[sky],
            "shop": [f"shop {number}" for number in shop],
            "constant": 1.0,
            "age": np.where(rng.random(1500) < 0.1, np.nan, age),
        }
    )
    return X, np.where(age < 0.2, sky, shop) % n_classes


def output(model, X):
    return getattr(model, "decision_function", model.predict_proba)(X)


def test_trees_forests_and_boosting_have_them():
    assert len(MODELS) == 5


@EVERY_MODEL
@CLASSES
def test_they_add_up_on_a_table_with_unseen_and_missing_cells(name, n_classes):
    X, y = table(n_classes)
    model = make(name).fit(X, y, sample_weight=np.arange(len(y)) % 3)
    Q = table(n_classes, seed=1)[0][:150]
    Q.loc[:4, "shop"] = "new"
    values, expected = model.shap_values(Q), output(model, Q)
    stored = pickle.loads(pickle.dumps(model)).shap_values(Q)
    assert values.shape == (len(Q), 4, *expected.shape[1:])
    np.testing.assert_allclose(values.sum(1) + model.expected_value_, expected, atol=1e-10)
    np.testing.assert_array_equal(stored, values)
    sizes = np.abs(values).reshape(len(Q), 4, -1).mean((0, 2))
    assert sizes.argmax() == 1 and sizes[2] == 0


@EVERY_MODEL
@CLASSES
def test_they_are_tree_explainers(name, n_classes):
    X, y = numbers(n_classes)
    model = make(name).fit(X, y)
    explainer = shap.TreeExplainer(model.to_sklearn())
    np.testing.assert_allclose(model.shap_values(X[:50]), explainer.shap_values(X[:50]), atol=1e-9)
    np.testing.assert_allclose(model.expected_value_, explainer.expected_value, atol=1e-9)


@EVERY_MODEL
def test_sparse_rows_and_thread_counts_change_nothing(name):
    X, y = numbers(3)
    X = np.maximum(X, 0)
    model = make(name).fit(X, y)
    dense = model.set_params(n_jobs=1).shap_values(X)
    np.testing.assert_array_equal(
        model.set_params(n_jobs=3).shap_values(sparse.csr_array(X)), dense
    )


@EVERY_MODEL
def test_bad_input_and_a_new_fit(name):
    X, y = numbers(2)
    with pytest.raises(NotFittedError):
        make(name).shap_values(X)
    model = make(name).fit(X, y)
    model.shap_values(X)
    with pytest.raises(ValueError, match="6 features"):
        model.shap_values(X[:, :5])
    assert model.fit(X[:, :5], y).shap_values(X[:, :5]).shape[1] == 5


def test_shaps_plots_take_them():
    X, y = table(2)
    forest = make("RandomForestClassifier").fit(X, y)
    values = forest.shap_values(X[:20])[:, :, 1]
    base = np.full(20, forest.expected_value_[1])
    explanation = shap.Explanation(values, base, X[:20].to_numpy(), feature_names=list(X))
    plt.switch_backend("agg")
    axes = shap.plots.waterfall(explanation[0], show=False)
    assert any("shop" in text.get_text() for text in axes.figure.axes[0].get_yticklabels())
    plt.close("all")
