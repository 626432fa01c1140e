"""Random search, cross-validation, scoring names, routing and joblib's settings."""

import functools
import os
import threading

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import model_selection as reference
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning, UnsetMetadataPassedError
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline

import fastclf
from fastclf.model_selection import cross_val_score, cross_validate

X, y = make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)
WEIGHTS, GROUPS = 1.0 + np.arange(150) % 3, np.arange(150) % 7
MODEL = fastclf.GaussianNB()


def test_a_random_search_draws_and_scores_as_scikit_learns(monkeypatch):
    monkeypatch.delattr("fastclf.model_selection._trials._plain_trial")
    space = {"var_smoothing": stats.loguniform(1e-3, 10)}
    ours, theirs = (
        kind(MODEL, space, n_iter=4, random_state=0).fit(X, y)
        for kind in (fastclf.RandomizedSearchCV, reference.RandomizedSearchCV)
    )
    assert ours.get_params().keys() == theirs.get_params().keys()
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    "scoring", [None, ["accuracy", "neg_log_loss"], lambda m, X, y: {"a": m.score(X, y), "b": 1}]
)
def test_cross_validate_gives_scikit_learns_table(scoring):
    options = {"cv": reference.GroupKFold(3), "groups": GROUPS, "scoring": scoring}
    options |= dict.fromkeys(["return_train_score", "return_estimator", "return_indices"], True)
    ours, theirs = (
        function(MODEL, X, y, params={"sample_weight": WEIGHTS}, **options)
        for function in (cross_validate, reference.cross_validate)
    )
    assert list(ours) == list(theirs)
    for key in (key for key in theirs if key.startswith(("test", "train"))):
        assert_allclose(ours[key], theirs[key])
    np.testing.assert_equal(ours["indices"], theirs["indices"])
    assert_allclose(ours["estimator"][1].theta_, theirs["estimator"][1].theta_)


def test_a_failing_fold_gets_the_error_score():
    holed = np.where(np.arange(150)[:, None] == 0, np.nan, X)
    folds = [(np.arange(100), np.arange(100, 150)), (np.arange(1, 100), np.arange(100, 150))]
    with pytest.warns(FitFailedWarning, match="1 fits failed"):
        assert cross_val_score(MODEL, holed, y, cv=folds, error_score=-1)[0] == -1
    with pytest.raises(ValueError, match="cross_validate takes several"):
        cross_val_score(MODEL, X, y, scoring=["accuracy"])


@pytest.mark.parametrize(
    ("ours", "theirs", "target"),
    [
        ("auc", "roc_auc", y == 0),
        ("auc", "roc_auc_ovr", y),
        ("mcc", "matthews_corrcoef", y),
        ("average_precision", "average_precision", 1 + (y == 0)),
        ("average_precision", "average_precision", y),
    ],
)
def test_the_short_names_score_everywhere(ours, theirs, target):
    expected = reference.cross_val_score(MODEL, X, target, scoring=theirs)
    assert_allclose(cross_val_score(MODEL, X, target, scoring=ours), expected)
    assert_allclose(cross_validate(MODEL, X, target, scoring=[ours])[f"test_{ours}"], expected)
    search = fastclf.GridSearchCV(MODEL, {}, scoring=ours).fit(X, target)
    assert search.best_score_ == pytest.approx(expected.mean())


def test_metadata_is_routed_as_in_scikit_learns_search():
    with sklearn.config_context(enable_metadata_routing=True):
        model = fastclf.GaussianNB().set_fit_request(sample_weight="counts")
        scorer = get_scorer("accuracy").set_score_request(sample_weight=True)
        grid, folds = {"var_smoothing": [0.1, 1]}, reference.GroupKFold(3)
        metadata = {"counts": WEIGHTS, "sample_weight": 4 - WEIGHTS, "groups": GROUPS}
        ours, theirs = (
            make_pipeline(kind(model, grid, scoring=scorer, cv=folds)).fit(X, y, **metadata)
            for kind in (fastclf.GridSearchCV, reference.GridSearchCV)
        )
        assert ours[0].best_score_ == pytest.approx(theirs[0].best_score_)
        for weights in (None, WEIGHTS):
            assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights))
        assert make_pipeline(fastclf.GridSearchCV(MODEL, {})).fit(X, y).score(X, y) > 0.5
        scores = cross_val_score(model, X, y, scoring="mcc", cv=folds, params=metadata)
        assert len(scores) == 3
        with pytest.raises(UnsetMetadataPassedError):
            fastclf.GridSearchCV(MODEL, {}).fit(X, y, sample_weight=WEIGHTS)


@pytest.mark.parametrize(
    "config", [{"backend": "loky", "n_jobs": 1}, {"n_jobs": 1}, {"backend": "sequential"}]
)
def test_joblibs_limit_holds(config):
    workers = set()

    def scorer(*_):
        workers.add((os.getpid(), threading.get_ident()))
        return 0

    with joblib.parallel_config(**config):
        cross_val_score(MODEL, X, y, scoring=scorer, cv=20)
    assert workers == {(os.getpid(), threading.get_ident())}


def test_a_broken_sweep_is_logged(monkeypatch, caplog):
    def broken(*_):
        raise ValueError("a fault of ours")

    monkeypatch.setattr(fastclf.GaussianNB, "_sweep", broken)
    assert fastclf.GridSearchCV(MODEL, {"var_smoothing": [0.1, 1]}).fit(X, y).best_score_ > 0.5
    assert "a fault of ours" in caplog.text


TABLE = pd.DataFrame({"n": np.arange(150), "kind": np.array(["a", "b", "c"])[y]})
VIEWS = pa.schema({"n": pa.int64(), "kind": pa.string_view()})


CODED_VIEWS = (
    pl.from_pandas(TABLE)
    .cast({"kind": pl.Categorical})
    .to_arrow(compat_level=pl.CompatLevel.newest())
)


def test_several_scorers_ask_the_model_once(monkeypatch):
    calls, predict = [], fastclf.GaussianNB.predict

    @functools.wraps(predict)
    def counting(self, X):
        calls.append(len(X))
        return predict(self, X)

    monkeypatch.setattr(fastclf.GaussianNB, "predict", counting)
    with pytest.warns(UserWarning, match="Scoring failed, so f1 is"):
        table = cross_validate(MODEL, X, y, scoring=["accuracy", "f1_macro", "f1"], cv=2)
    assert len(calls) == 2 * 2  # the failing one is asked again, for its message
    assert np.isnan(table["test_f1"]).all() and table["test_f1_macro"].min() > 0.4


def test_labels_in_a_dictionary_of_views():
    labels = pa.chunked_array([*CODED_VIEWS["kind"][:9].chunks, *CODED_VIEWS["kind"][9:].chunks])
    assert cross_val_score(MODEL, X, labels) == pytest.approx(cross_val_score(MODEL, X, y))


@pytest.mark.parametrize(
    "table",
    [
        pa.table(TABLE).cast(VIEWS),
        pa.concat_tables([CODED_VIEWS[:9], CODED_VIEWS[9:]]),
        pa.RecordBatch.from_pandas(TABLE),
        pl.from_pandas(TABLE).cast({"n": pl.Int128}),
        TABLE.to_dict("records"),
    ],
)
def test_folds_of_every_kind_of_table(table):
    labels, tree = (
        pa.array(TABLE["kind"].tolist(), pa.string_view()),
        fastclf.DecisionTreeClassifier(),
    )
    assert fastclf.GridSearchCV(tree, {"max_depth": [2, 3]}).fit(table, labels).best_score_ == 1
    assert fastclf.OneVsOneClassifier(tree).fit(table, labels).score(table, labels) == 1
