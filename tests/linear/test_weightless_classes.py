"""Weight zero drops a row, so a class that has no other is never predicted."""

import numpy as np
import pytest
from sklearn.base import clone

import fastclf
from tests.linear.naive import make_data

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
MODELS = [
    fastclf.SGDClassifier(random_state=0),
    fastclf.SGDClassifier("log_loss", average=True, random_state=0),
    fastclf.Perceptron(),
    fastclf.LinearSVC(random_state=0),
    fastclf.LogisticRegression(),
    fastclf.LogisticRegression(fit_intercept=False),
    fastclf.RidgeClassifier(),
    fastclf.RidgeClassifier(fit_intercept=False),
]


@pytest.mark.parametrize(("n_classes", "void"), [(2, 0), (2, 1), (4, 0), (4, 2)])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_it_is_never_predicted(model, n_classes, void):
    X, y = make_data(200, 5, n_classes)
    queries, others = np.r_[X, -10 * X, 0 * X[:1]], set(range(n_classes)) - {void}
    by_row = clone(model).fit(X, y, sample_weight=y != void)
    by_class = clone(model).set_params(class_weight={void: 0}).fit(X, y)
    for fitted in (by_row, by_class):
        fitted._check_stored()
        assert set(fitted.predict(queries)) == others
        if hasattr(fitted, "predict_proba"):
            assert fitted.predict_proba(X)[:, void].max() < 1e-6


@pytest.mark.parametrize("n_classes", [2, 4])
def test_it_starts_afresh_once_it_has_weight(n_classes):
    X, y = make_data(200, 5, n_classes)
    fresh = fastclf.SGDClassifier(learning_rate="constant", shuffle=False)
    model = clone(fresh).set_params(class_weight={n_classes - 1: 0})
    assert n_classes - 1 not in model.partial_fit(X, y, np.unique(y)).predict(X)
    model.set_params(class_weight=None).partial_fit(X, y)
    fresh.partial_fit(X, y, np.unique(y))
    np.testing.assert_array_equal(model.coef_[-1], fresh.coef_[-1])
    assert model.intercept_[-1] == fresh.intercept_[-1]
