import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import fastclf
from tests.models import CLASSIFIERS, answers, assert_same_answers, make, sample

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
CONVERTIBLE = sorted(
    set(CLASSIFIERS) - {"HistGradientBoostingClassifier", "KNeighborsClassifier", "SVC"}
)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", CONVERTIBLE)
def test_the_twin_is_scikit_learns_and_answers_alike(name, n_classes):
    X, y = sample(120)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = make(name).fit(frame, y if n_classes == 3 else y == "bee")
    twin = model.to_sklearn()
    assert type(twin).__module__.startswith("sklearn.")
    assert b"fastclf" not in pickle.dumps(twin)
    assert_same_answers(answers(twin, frame), answers(model, frame), 1e-5)
    assert clone(twin).fit(frame, y).score(frame, y) > 0.4


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_trees_agree_on_thresholds_and_missing_cells(dtype):
    X, y = load_iris(return_X_y=True)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X).astype(dtype)
    forest = fastclf.RandomForestClassifier(30, random_state=0).fit(X, y)
    twin = forest.to_sklearn()
    np.testing.assert_allclose(twin.feature_importances_, forest.feature_importances_)
    # Rounding decides where a value lies exactly midway between two others.
    assert np.mean(twin.apply(X) == forest.apply(X)) > 0.995


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "RandomForestClassifier"])
@pytest.mark.parametrize("n_stripes", [2, 130])
@pytest.mark.parametrize(
    ("offset", "spread", "is_refused"), [(1.7e9, 1e4, True), (0, 1, False), (50, 10, False)]
)
def test_a_twin_that_float32_would_mislead_is_refused(name, n_stripes, offset, spread, is_refused):
    noise = np.random.default_rng(0).random((2000, 4))
    frame = pd.DataFrame(noise, columns=["time", *"abc"]).assign(time=offset + spread * noise[:, 0])
    model = make(name, max_features=None).fit(frame, np.floor(noise[:, 0] * n_stripes) % 2)
    if is_refused:
        with pytest.raises(ValueError, match=r"float32.*column 'time'"):
            model.to_sklearn()
    else:
        assert np.mean(model.to_sklearn().predict(frame) == model.predict(frame)) >= 0.999


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_standardised_counts_convert(dtype):
    """Their thresholds can differ by rounding alone, which is no sign of a fine column."""
    generator = np.random.default_rng(0)
    X = generator.poisson(generator.exponential(3, 30), (1000, 30))
    X, y = ((X - X.mean(0)) / (X.std(0) + 0.1)).astype(dtype), generator.integers(2, size=1000)
    forest = fastclf.RandomForestClassifier(50, max_depth=5, random_state=0).fit(X, y)
    assert np.mean(forest.to_sklearn().predict(X) == forest.predict(X)) > 0.98


def test_our_own_options_fall_back_to_defaults():
    model = fastclf.DecisionTreeClassifier(criterion="gain_ratio", max_depth=2).fit(*sample())
    assert (model.to_sklearn().criterion, model.to_sklearn().max_depth) == ("gini", 2)


def test_what_scikit_learn_cannot_express_is_refused():
    X, y = sample()
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=len(X))})
    for model, features, message in [
        (make("DecisionTreeClassifier"), pd.DataFrame({"kind": y}), "'kind' holds categories"),
        (make("CategoricalNB"), pd.DataFrame({"kind": y}), "'kind' holds categories"),
        (make("DecisionTreeClassifier"), X + 1.7e9, "float32"),
        (make("DecisionTreeClassifier"), days, "'day' is of the kind 'dates'"),
        (make("TablePreparer"), days, "'day' is of the kind 'dates'"),
        (make("RandomForestClassifier"), X * 1e100, "float32"),
        (make("MultinomialNB", alpha=0), X * (y == "ant")[:, None] + [1, 0, 0], "alpha"),
        (make("GaussianNB", var_smoothing=0), X * [1, 1, 0], "var_smoothing"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(features, y).to_sklearn()
    with pytest.raises(NotImplementedError, match="SVC has no conversion"):
        fastclf.SVC().to_sklearn()
    with pytest.raises(NotFittedError):
        fastclf.GaussianNB().to_sklearn()


def assert_converts(model, rows):
    with warnings.catch_warnings(action="error"):
        twin = fastclf.to_sklearn(model)
        assert_same_answers({"p": twin.predict_proba(rows)}, {"p": model.predict_proba(rows)}, 1e-9)
    assert b"fastclf" not in pickle.dumps(twin)


@pytest.mark.parametrize("arguments", [{}, {"max_categories": 2}, {"categorical_features": [0, 1]}])
def test_a_search_over_a_prepared_table(arguments):
    X, y = sample()
    colours = pd.Series(np.resize(["red", None, "blue", "red", np.nan, "grey"], 60), dtype=object)
    frame = pd.DataFrame(
        {"colour": colours, "size": np.where(X[:, 0] > 0, X[:, 0], np.nan), "b": X[:, 1]}
    )
    pipeline = make_pipeline(fastclf.TablePreparer(**arguments), fastclf.LogisticRegression())
    search = fastclf.GridSearchCV(pipeline, {"logisticregression__C": [0.1, 1]}, cv=2).fit(frame, y)
    assert_converts(search, frame.replace({"grey": "green", 2: 20}))
    assert isinstance(search.to_sklearn(), Pipeline)


def test_scikit_learns_wrappers_are_copied_with_twins_inside():
    X, y = sample()
    pipeline = make_pipeline(StandardScaler(), fastclf.GaussianNB())
    assert_converts(CalibratedClassifierCV(pipeline, cv=2).fit(X, y), X)
    assert_converts(pipeline.fit(X, y), X)
    assert type(pipeline[-1]) is fastclf.GaussianNB
    prepared = make_pipeline(fastclf.TablePreparer(), fastclf.GaussianNB()).fit(X, y)
    assert_converts(CalibratedClassifierCV(FrozenEstimator(prepared)).fit(X, y), X)


def test_shap_explains_a_converted_forest():
    shap = pytest.importorskip("shap")
    X, y = load_breast_cancer(return_X_y=True)
    forest = fastclf.RandomForestClassifier(10, random_state=0).fit(X, y)
    explainer = shap.TreeExplainer(forest.to_sklearn())
    explained = explainer.shap_values(X[:20]).sum(1) + explainer.expected_value
    np.testing.assert_allclose(explained, forest.predict_proba(X[:20]), atol=1e-6)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "LogisticRegression", "MLPClassifier"])
def test_onnx_runs_a_converted_model(name):
    # skl2onnx fails to import beside a scikit-learn that is newer than itself.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    runtime = pytest.importorskip("onnxruntime")
    X, y = sample()
    model, rows = make(name).fit(X, y), X.astype(np.float32)
    graph = skl2onnx.to_onnx(model.to_sklearn(), rows[:1], options={"zipmap": False})
    _, probabilities = runtime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)


def test_a_twin_routes_decimals_that_lie_on_a_midpoint_alike():
    X = np.arange(-200, 200)[:, None] / 100
    tree = fastclf.DecisionTreeClassifier().fit(X[::2], np.arange(200) % 2)
    np.testing.assert_array_equal(tree.to_sklearn().predict(X), tree.predict(X))
