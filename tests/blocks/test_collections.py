"""Fits and predictions on Dask collections, against those on the same rows in memory."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.covariance import OAS
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import fastclf
from fastclf._linear import blocks
from fastclf._linear.routes import Route, choose_route
from tests.models import ESTIMATORS, answers, assert_same_answers, make, sample

FITTING = [name for name in ESTIMATORS if getattr(fastclf, name)._fits_on_dask]
PREDICTING = [name for name in ESTIMATORS if is_classifier(make(name))]
CHUNKS = (0, 70, 1, 0, 129, 100)  # the rows are sorted by class, so most blocks lack some


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def data(n_columns=4, n_classes=3):
    X, y = sample(300, n_columns)
    y = np.where(np.arange(300) % 7 == 0, np.roll(y, 1), y)
    y = y if n_classes == 3 else y == "bee"
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def in_blocks(X, chunks=CHUNKS):
    return da.from_array(X, (chunks, *X.shape[1:]), asarray=False)


def thinned(X):
    return sparse.csr_matrix(X * (np.random.default_rng(0).random(X.shape) < 0.2))


def tight(name, **parameters):
    model = make(name, **parameters)
    return model.set_params(tol=1e-10) if hasattr(model, "max_iter") else model


def assert_same_fit(model, X, y, weights=None, tolerance=1e-7):
    given = () if weights is None else (weights,)
    expected = clone(model).fit(X, y, *given)
    model.fit(in_blocks(X), in_blocks(y), *map(in_blocks, given))
    model._check_stored()
    assert_same_answers(answers(model, X), answers(expected, X), tolerance)
    return expected


def test_the_models_that_are_sums_over_rows_fit():
    assert len(FITTING) == 10


@pytest.mark.parametrize("shape", [(4, 2), (45, 3)])
@pytest.mark.parametrize("name", FITTING)
def test_dense_blocks_give_the_model_of_all_rows(name, shape):
    assert_same_fit(tight(name), *data(*shape))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", [n for n in FITTING if get_tags(make(n)).input_tags.sparse])
def test_sparse_blocks_give_the_model_of_all_rows(name, n_classes):
    X, y = data(6, n_classes)
    X = sparse.hstack([thinned(X), sparse.csr_matrix((300, 20))], "csr")
    model = tight(name, **{"C": 0.02} if name == "LinearSVC" else {})
    assert_same_fit(model, X, y, np.arange(300) % 3 / 2, 1e-6)


@pytest.mark.parametrize(
    "name", [n for n in FITTING if has_fit_parameter(make(n), "sample_weight")]
)
def test_weights_may_leave_out_whole_blocks(name):
    weights = np.random.default_rng(0).integers(0, 4, 300) * (np.arange(300) > 70) / 2
    model = tight(name)
    if "class_weight" in model.get_params():
        model.set_params(class_weight="balanced")
    assert_same_fit(model, *data(), weights)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LinearDiscriminantAnalysis", {"solver": "eigen", "shrinkage": "auto"}),
        ("QuadraticDiscriminantAnalysis", {"solver": "eigen", "shrinkage": "auto"}),
        ("LogisticRegression", {"l1_ratio": 0.5, "C": 0.1}),
        ("LogisticRegression", {"fit_intercept": False}),
        ("LinearSVC", {"penalty": "l1", "C": 0.1}),
        ("RidgeClassifier", {"positive": True}),
    ],
)
def test_options(name, parameters):
    assert_same_fit(tight(name, **parameters), *data(20), tolerance=1e-6)


def test_gradient_descent_takes_the_same_steps():
    model = make("LogisticRegression", solver="gd", learning_rate=0.02, tol=0.01)
    assert_same_fit(model, *data(), tolerance=1e-12)


def test_nearly_dependent_columns_keep_their_digits():
    X, y = data()
    X[:, 0] = X[:, 1] + 1e-6 * X[:, 0]
    assert_same_fit(fastclf.QuadraticDiscriminantAnalysis(tol=1e-9), X, y, tolerance=1e-6)


@pytest.mark.parametrize("change", [lambda X: X * 1e160, lambda X: X + 1e6])
def test_columns_of_any_scale_and_offset(change):
    X, y = data(45, 2)
    assert_same_fit(tight("LogisticRegression", C=np.inf), change(X), y, tolerance=1e-5)


@pytest.mark.parametrize("route", [Route.NEWTON, Route.LBFGS])
def test_what_the_sample_misses_still_counts(route, monkeypatch):
    monkeypatch.setattr(blocks, "_SAMPLE_CELLS", 1)
    X, y = data(45, 2)
    X[:, :3] = np.arange(300)[:, None] == [150, 151, 152]
    with choose_route.forced(route):
        assert_same_fit(tight("LogisticRegression"), X, y, tolerance=1e-5)


@pytest.mark.parametrize("form", [np.asarray, thinned])
def test_standard_errors(form):
    X, y = data(4, 2)
    model = tight("LogisticRegression", C=np.inf)
    expected = assert_same_fit(model, form(X), y)
    np.testing.assert_allclose(model.summary().std_error, expected.summary().std_error, 1e-6)


@pytest.mark.parametrize("name", ["GaussianNB", "MultinomialNB", "CategoricalNB"])
def test_partial_fit_adds_a_collection(name):
    X, y = data()
    model = make(name).partial_fit(X[:50], y[:50], np.unique(y))
    model.partial_fit(in_blocks(X[50:], 90), y[50:])
    assert_same_answers(answers(model, X), answers(make(name).fit(X, y), X), 1e-10)


def test_each_block_may_have_its_own_categories():
    X, y = data()
    frame = pd.DataFrame({"word": np.char.add(y, X[:, 0].astype(str)), "code": X[:, 1]})
    frame["late"] = frame.word.where(frame.index > 200)
    expected = fastclf.CategoricalNB().fit(frame, y)
    model = fastclf.CategoricalNB().fit(dd.from_pandas(frame, 6), y)
    np.testing.assert_array_equal(model.categories_[2], expected.categories_[2])
    found = model.predict_proba(dd.from_pandas(frame, 3)).compute()
    np.testing.assert_allclose(found, expected.predict_proba(frame), 1e-12)


def test_labels_are_matched_by_position_however_they_are_divided():
    X, y = data()
    frame = pd.DataFrame(X, columns=list("abcd"))
    expected = make("GaussianNB").fit(frame, y)
    series = dd.from_pandas(pd.Series(y), 7)
    for labels in (y, list(y), in_blocks(y, (5, 0, 295)), series):
        model = make("GaussianNB").fit(dd.from_pandas(frame, 4), labels)
        np.testing.assert_allclose(model.var_, expected.var_, 1e-12)
        assert model.feature_names_in_.tolist() == list("abcd")
    tiled = make("GaussianNB").fit(da.from_array(X, (80, 3)), series)
    np.testing.assert_allclose(tiled.var_, expected.var_, 1e-12)


def test_a_filtered_and_shuffled_frame_keeps_its_labels():
    X, y = data()
    weights = 1 + np.arange(len(y)) % 7
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=y, weight=weights)
    kept = dd.from_pandas(frame, 5).query("label != 'ant'").shuffle("a")
    model = make("GaussianNB").fit(kept[list("abcd")], kept.label, kept.weight)
    expected = make("GaussianNB").fit(X, y, weights).theta_[1:]
    np.testing.assert_allclose(model.theta_, expected, 1e-12)


@pytest.mark.parametrize("step", ["merge", "sort"])
def test_labels_from_another_run_of_a_shuffle_are_refused(step):
    X, y = data()
    table = pd.DataFrame(X, columns=list("abcd")).assign(label=y, key=np.arange(len(y)) % 9)
    frame, keys = dd.from_pandas(table, 3), dd.from_pandas(pd.DataFrame({"key": range(9)}), 3)
    frame = frame.merge(keys, on="key") if step == "merge" else frame.sort_values("key")
    model, columns = make("GaussianNB"), frame[list("abcd")]
    for given in (
        (columns.to_dask_array(), frame.label.astype(object).to_dask_array()),
        (columns, frame.label.compute()),
        (columns, frame.label, np.arange(len(y))),
    ):
        with pytest.raises(ValueError, match="do not come from the same shuffle"):
            model.fit(*given)
    expected, kept = make("GaussianNB").fit(X, y).theta_, frame.persist()
    for given in (columns, frame.label), (kept[list("abcd")].values, kept.label.compute()):
        np.testing.assert_allclose(model.fit(*given).theta_, expected, 1e-12)


def test_faulty_collections_are_refused_by_name():
    X, y = data()
    model = make("LogisticRegression")
    with pytest.raises(ValueError, match=r"X and y have inconsistent .*\[300, 299\]"):
        model.fit(in_blocks(X), in_blocks(y[1:], 100))
    with pytest.raises(ValueError, match="X and sample_weight have inconsistent"):
        model.fit(in_blocks(X), y, da.ones(301))
    with pytest.raises(ValueError, match="Every sample_weight is zero"):
        model.fit(in_blocks(X), y, da.zeros(300))
    with pytest.raises(ValueError, match="Negative values in sample_weight"):
        model.fit(in_blocks(X), y, da.arange(300) - 1)
    with pytest.raises(ValueError, match=r"missing label.*block 1 of y"):
        model.fit(in_blocks(X), in_blocks(np.where(np.arange(300) == 150, np.nan, 1), 100))
    with pytest.raises(ValueError, match="only one class"):
        model.fit(in_blocks(X), da.ones(300))
    with pytest.raises(ValueError, match="0 samples"):
        model.fit(in_blocks(X)[:0], y[:0])
    with pytest.raises(ValueError, match="two dimensions"):
        model.fit(in_blocks(X)[:, 0], y)
    with pytest.raises(ValueError, match="as their collection declares"):
        model.fit(in_blocks(X, 100).map_blocks(lambda block: block[1:], dtype=float), y)
    X[205, 2] = np.nan
    for name in ("LogisticRegression", "GaussianNB", "RidgeClassifier"):
        with pytest.raises(ValueError, match=r"NaN .* column 2, row 5\..*starts at row 200"):
            make(name).fit(in_blocks(X), y)
    assert not hasattr(model, "classes_")


def test_options_that_are_no_sums_are_refused():
    X, y = data()
    with pytest.raises(ValueError, match="Dask collection, LinearSVC needs loss='squared_hinge'"):
        make("LinearSVC", loss="hinge").fit(in_blocks(X), y)
    with pytest.raises(ValueError, match="Dask collection, an L1 penalty needs dense"):
        make("LogisticRegression", l1_ratio=1).fit(in_blocks(thinned(X)), y)
    with pytest.raises(ValueError, match="covariance_estimator needs each class's rows in memory"):
        fastclf.LinearDiscriminantAnalysis("lsqr", covariance_estimator=OAS()).fit(in_blocks(X), y)


def forbidden(*_, **__):
    raise AssertionError("the collection was computed")


@pytest.mark.parametrize("name", sorted(set(ESTIMATORS) - set(FITTING)))
def test_no_other_estimator_gathers_a_collection(name):
    X, y = data()
    with dask.config.set(scheduler=forbidden), pytest.raises(TypeError, match=f"{name} needs all"):
        make(name).fit(in_blocks(X), in_blocks(y))


def test_no_tool_gathers_a_collection():
    X, y = data()
    tree, neighbours = (make(n).fit(X, y) for n in ("DecisionTreeClassifier", "NearestNeighbors"))
    for call in (
        tree.apply,
        neighbours.kneighbors,
        lambda X: fastclf.compare(X, y),
        lambda X: fastclf.model_selection.cross_val_score(tree, X, y),
    ):
        with dask.config.set(scheduler=forbidden), pytest.raises(TypeError, match="Pass X"):
            call(in_blocks(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", PREDICTING)
def test_predictions_are_lazy(name):
    X, y = sample()
    model, blocks = make(name), in_blocks(X, (20, 0, 40))
    with pytest.raises(NotFittedError):
        model.predict(blocks)
    model.fit(X, y)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(model, method):
            expected = getattr(model, method)(X)
            with dask.config.set(scheduler=forbidden):
                found = getattr(model, method)(blocks)
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            assert_same_answers({method: found.compute()}, {method: expected}, 1e-6)


def test_a_prediction_holds_the_model_once_and_as_it_was():
    X, y = sample(3000, 20)
    model = make("KNeighborsClassifier").fit(X, y)
    expected, found = model.predict(X[:40]), model.predict(in_blocks(X[:40], 2))
    model.fit(X[:9], y[1:10])
    assert X.nbytes < len(pickle.dumps(dask.optimize(found))) < 2 * X.nbytes
    np.testing.assert_array_equal(found, expected)


def test_frames_and_sparse_blocks_are_predicted_and_scored():
    X, y = data()
    frame, weights = pd.DataFrame(X, columns=list("abcd")), np.arange(300) % 4
    model, parts = make("LogisticRegression").fit(frame, y), dd.from_pandas(frame, 4)
    np.testing.assert_array_equal(model.predict(parts), model.predict(frame))
    assert model.score(parts, y, weights) == pytest.approx(model.score(frame, y, weights))
    with pytest.raises(ValueError, match="same order"):
        model.predict(parts[list("bacd")])
    model.fit(thinned(X), y)
    np.testing.assert_array_equal(model.predict(in_blocks(thinned(X))), model.predict(thinned(X)))
