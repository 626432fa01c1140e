import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastclf
from tests.versions import needs_current_sklearn

X, y = make_classification(300, 6, n_informative=4, n_classes=3, random_state=0)
SHARED = [
    (
        fastclf.KNeighborsClassifier(),
        {"n_neighbors": [7, 1, 4], "weights": ["uniform", "distance"]},
    ),
    (fastclf.RandomForestClassifier(random_state=0), {"n_estimators": [3, 12, 5]}),
    (fastclf.DecisionTreeClassifier(random_state=0), {"max_depth": [2, None, 1, 5]}),
    (fastclf.LogisticRegression(tol=1e-8), {"C": [1.0, 0.01, 100.0]}),
    (fastclf.SVC(tol=1e-6), {"C": [1.0, 0.1, 10.0]}),
    (fastclf.HistGradientBoostingClassifier(), {"max_iter": [6, 3], "learning_rate": [0.1, 0.5]}),
]


def assert_like_scikit_learns(estimator, grid, data=(X, y), fit=None, **options):
    ours, theirs = (
        kind(estimator, grid, **options).fit(*data, **(fit or {}))
        for kind in (fastclf.GridSearchCV, model_selection.GridSearchCV)
    )
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for key, column in theirs.cv_results_.items():
        if key.startswith("param"):
            assert list(map(str, ours.cv_results_[key])) == list(map(str, column))
        elif not key.endswith("_time"):
            np.testing.assert_allclose(ours.cv_results_[key], column, 1e-5, 1e-9, err_msg=key)
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_array_equal(ours.predict(data[0]), theirs.predict(data[0]))
    assert ours.score(*data) == theirs.score(*data)


@parametrize_with_checks(
    [fastclf.GridSearchCV(Ridge(), {"alpha": [0.1, 1]}, cv=2, error_score="raise")],
    expected_failed_checks=lambda _: {"check_supervised_y_2d": "as for scikit-learn's search"},
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("estimator", "grid"), SHARED)
def test_shared_work_gives_the_plain_scores(estimator, grid):
    assert_like_scikit_learns(estimator, grid, return_train_score=True, cv=3)


@pytest.mark.parametrize(("estimator", "grid"), SHARED)
def test_work_is_really_shared(estimator, grid, monkeypatch):
    monkeypatch.delattr("fastclf.model_selection._trials._plain_trial")
    pipeline = Pipeline([("scale", StandardScaler()), ("model", estimator)])
    named = {f"model__{name}": values for name, values in grid.items()}
    assert_like_scikit_learns(pipeline, named, scoring=["accuracy", "f1_macro"], refit="f1_macro")


@needs_current_sklearn
def test_weights_groups_and_frames():
    frame = pd.DataFrame(X, index=np.arange(300)[::-1]).add_prefix("c")
    assert_like_scikit_learns(
        *SHARED[2],
        data=(frame, pd.Series(y)),
        fit={"groups": np.arange(300) % 7, "sample_weight": 1.0 + np.arange(300) % 3},
        cv=model_selection.GroupKFold(3),
    )


def test_precomputed_kernels_and_several_grids():
    grids = [{"C": [0.1, 1.0]}, {"C": [2.0], "class_weight": ["balanced"]}]
    assert_like_scikit_learns(fastclf.SVC(kernel="precomputed", tol=1e-6), grids, (X @ X.T, y))


def test_a_users_scorer_sees_the_whole_pipeline():
    def scorer(pipeline, X, y):
        return pipeline.score(X, y) - 0.01 * pipeline[-1].n_neighbors

    pipeline = Pipeline([("scale", StandardScaler()), ("knn", fastclf.KNeighborsClassifier())])
    assert_like_scikit_learns(pipeline, {"knn__n_neighbors": [1, 5]}, scoring=scorer)


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_one_bad_value_fails_alone():
    search = fastclf.GridSearchCV(fastclf.LogisticRegression(), {"C": [1.0, -1.0, 2.0]})
    with pytest.warns(FitFailedWarning, match="5 fits failed out of a total of 15"):
        search.fit(X, y)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True, False]
    with pytest.raises(ValueError, match="'C' parameter"):
        search.set_params(error_score="raise").fit(X, y)
    assert search.best_params_["C"] > 0  # the earlier fit stays


def test_any_thread_count_gives_the_same_scores():
    scores = [
        fastclf.GridSearchCV(*SHARED[1], n_jobs=n).fit(X, y).cv_results_["mean_test_score"]
        for n in (1, 3)
    ]
    np.testing.assert_array_equal(*scores)


@needs_current_sklearn
def test_a_scorer_without_weights_scores_unweighted_and_says_so():
    grid, weights = {"var_smoothing": [1e-9, 1.0]}, np.arange(1, len(y) + 1)
    scorer = make_scorer(lambda actual, predicted: np.mean(actual == predicted))
    scores = []
    for search in (fastclf.GridSearchCV, model_selection.GridSearchCV):
        fitting = search(fastclf.GaussianNB(), grid, scoring=scorer)
        with pytest.warns(UserWarning, match="does not support sample_weight"):
            fitting.fit(X, y, sample_weight=weights)
        scores.append(fitting.cv_results_["mean_test_score"])
    np.testing.assert_array_equal(*scores)
