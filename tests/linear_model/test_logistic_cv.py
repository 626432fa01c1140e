import warnings

import numpy as np
import pytest
import sklearn
from sklearn import linear_model, metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastclf import LogisticRegression, LogisticRegressionCV
from tests.linear.naive import make_data, make_text
from tests.versions import IS_OLD_SKLEARN

pytestmark = pytest.mark.filterwarnings("error")
X, y = make_data(150, 4)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([LogisticRegressionCV(Cs=[0.1, 10], cv=3, tol=1e-9)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.skipif(IS_OLD_SKLEARN, reason="it has only the legacy attributes")
@pytest.mark.parametrize("is_legacy", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"refit": False, "scoring": "neg_log_loss", "class_weight": "balanced"},
        {"l1_ratios": [0.2, 0.9], "solver": "saga", "scoring": "neg_brier_score", "cv": 2},
        {"fit_intercept": False, "scoring": "balanced_accuracy"},
    ],
)
def test_attributes_equal_scikit_learns(options, n_classes, is_legacy):
    X, codes = make_data(150, 4, n_classes)
    y, weights = (
        codes if "cv" in options else np.array(["a", "b", "c"])[codes],
        np.random.default_rng(0).uniform(0.5, 2, 150),
    )
    options = {"Cs": [3, 0.05, 0.4], "cv": 3, "tol": 1e-9, "max_iter": 3000, **options}
    ours = LogisticRegressionCV(use_legacy_attributes=is_legacy, **options).fit(X, y, weights)
    with warnings.catch_warnings(action="ignore"):
        theirs = linear_model.LogisticRegressionCV(use_legacy_attributes=is_legacy, **options)
        theirs.fit(X, y, weights)
    for name in ("Cs_", "C_", "coef_", "intercept_", "scores_", "coefs_paths_"):
        got, want = getattr(ours, name), getattr(theirs, name)
        if isinstance(want, dict):
            assert list(got) == list(want)
            got, want = list(got.values()), list(want.values())
        if name == "coefs_paths_" and "solver" in options and n_classes == 3:
            want = np.array(want)  # saga leaves a common part in the intercepts
            want[..., -1] -= want[..., -1].mean(0 if is_legacy else -1, keepdims=True)
        if name == "intercept_" and n_classes == 3:
            want = want - want.mean()
        assert np.shape(got) == np.shape(want), name
        np.testing.assert_allclose(got, want, atol=2e-4, err_msg=name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert np.shape(ours.l1_ratio_) == np.shape(theirs.l1_ratio_)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), 1e-4)


@pytest.mark.parametrize("ratio", [0, 1])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_path_on_text_equals_separate_fits(n_classes, ratio):
    X, y = make_text(600, n_classes)
    options = {"scoring": "neg_log_loss", "use_legacy_attributes": False}
    model = LogisticRegressionCV(Cs=[0.1, 1, 3, 10], l1_ratios=[ratio], cv=KFold(2), **options)
    for C, score in zip(model.fit(X, y).Cs_, model.scores_[1, 0], strict=True):
        alone = LogisticRegression(C=C, l1_ratio=ratio).fit(X[:300], y[:300])
        assert score == pytest.approx(
            -metrics.log_loss(y[300:], alone.predict_proba(X[300:])), 2e-3
        )
    alone = LogisticRegression(C=model.C_, l1_ratio=ratio).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), alone.predict_proba(X), atol=2e-3)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_a_class_may_be_missing_from_a_fold(scoring):
    rare = np.where(np.arange(150) < 2, 3, y)
    model = LogisticRegressionCV(Cs=3, cv=KFold(3), scoring=scoring).fit(X, rare)
    assert model.coef_.shape == (4, 4) and np.isfinite(model.scores_[3]).all()


def test_groups_reach_the_splitter_by_routing():
    groups, model = np.arange(150) % 7, LogisticRegressionCV(Cs=3, cv=GroupKFold(3))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        model.fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        model.fit(X, y, groups=groups)
    listed = LogisticRegressionCV(Cs=3, cv=list(model.cv.split(X, y, groups))).fit(X, y)
    np.testing.assert_array_equal(model.scores_[0], listed.scores_[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": []}, "'Cs' parameter"),
        ({"Cs": [1, -1]}, "'Cs' parameter"),
        ({"l1_ratios": [2]}, "'l1_ratios' parameter"),
        ({"penalty": "elasticnet"}, "l1_ratios must be"),
        ({"scoring": "acuracy"}, "not a valid scoring"),
        ({"cv": []}, "no folds"),
        ({"cv": [([], [1])]}, "no training rows"),
        ({"solver": "liblinear"}, "OneVsRestClassifier"),
    ],
)
def test_impossible_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegressionCV(**options).fit(X, y)


def test_unconverged_fits_give_one_warning_and_verbose_counts_them(capsys):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter") as seen:
        LogisticRegressionCV(max_iter=1, verbose=1).fit(X, y)
    assert len(seen) == 1 and "50/50" in capsys.readouterr().err
