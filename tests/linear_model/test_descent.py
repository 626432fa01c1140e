import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from fastclf import LogisticRegression
from tests.linear import naive


def descend(X, y, rate, n_steps, l1_ratio):
    n_outputs, weights = 1 if y.max() == 1 else y.max() + 1, np.full(len(y), 1 / len(y))
    coef, intercept, costs = np.zeros((n_outputs, X.shape[1])), np.zeros(n_outputs), []
    l1, l2 = l1_ratio / len(y), (1 - l1_ratio) / len(y)
    while True:
        loss, gradient = naive.loss_and_gradient(X, y, coef, intercept, weights)
        costs.append(loss + l1 * abs(coef).sum() + l2 / 2 * (coef**2).sum())
        if len(costs) > n_steps:
            return coef, intercept, costs
        coef = coef - rate * (gradient[:, :-1] + l2 * coef)
        coef -= coef.clip(-rate * l1, rate * l1)
        intercept = intercept - rate * gradient[:, -1]


@pytest.mark.parametrize("layout", naive.LAYOUTS)
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
@pytest.mark.parametrize("shape", [(100, 3, 2), (100, 21, 5), (12_000, 50, 3)])
def test_it_follows_the_textbook_steps(shape, l1_ratio, layout):
    X, y = naive.make_data(*shape, density=0.5)
    model = LogisticRegression(solver="gd", l1_ratio=l1_ratio, tol=0, max_iter=25)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model.fit(naive.LAYOUTS[layout](X), y)
    found = model.coef_, model.intercept_, model.loss_curve_
    for got, want in zip(found, descend(X, y, 0.1, 25, l1_ratio), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-6 if layout == "float32" else 1e-12)
    assert model.n_iter_ == 25


def test_it_stops_at_the_first_change_below_tol():
    X, y = naive.make_data()
    model = LogisticRegression(solver="gd", learning_rate=0.5, tol=1e-13, max_iter=9999).fit(X, y)
    changes = abs(np.diff(model.loss_curve_))
    assert changes[-1] < 1e-13 <= changes[:-1].min() and len(changes) == model.n_iter_[0]
    np.testing.assert_allclose(model.coef_, LogisticRegression().fit(X, y).coef_, atol=1e-4)
    assert not hasattr(model.set_params(solver="lbfgs", learning_rate=0.1).fit(X, y), "loss_curve_")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_warm_start_continues_the_descent():
    X, y = naive.make_data()
    halves = LogisticRegression(solver="gd", max_iter=10, warm_start=True).fit(X, y).fit(X, y)
    whole = LogisticRegression(solver="gd", max_iter=20).fit(X, y)
    np.testing.assert_array_equal(halves.coef_, whole.coef_)


@pytest.mark.parametrize("rate", [50.0, 1e4, 1e300])
def test_divergence_names_the_learning_rate(rate):
    with pytest.raises(ValueError, match="diverged with learning_rate="):
        LogisticRegression(solver="gd", learning_rate=rate).fit(*naive.make_data())
