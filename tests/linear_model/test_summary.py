import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastclf import LogisticRegression
from tests.linear.naive import make_data

api = pytest.importorskip("statsmodels.api")


def unpenalised(X, y, weights=None, **parameters):
    return LogisticRegression(C=np.inf, **parameters).fit(X, y, weights)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(400, 3, 2), (500, 4, 4), (2000, 45, 2), (3000, 12, 3, 0.1)])
def test_equals_statsmodels(shape, fit_intercept):
    X, y = make_data(*shape)
    X = X * np.logspace(-1, 2, X.shape[1]) + (len(shape) == 3)
    given = X if len(shape) == 3 else sparse.csr_array(X)
    ours = unpenalised(given, y, fit_intercept=fit_intercept, tol=1e-7).summary(0.9)
    theirs = api.MNLogit(y, api.add_constant(X) if fit_intercept else X).fit(disp=False)
    expected = {"coef": theirs.params, "std_error": theirs.bse, "z": theirs.tvalues}
    expected |= {"p_value": theirs.pvalues}
    expected["lower"], expected["upper"] = theirs.conf_int(0.1).T
    for name, values in expected.items():
        np.testing.assert_allclose(getattr(ours, name), values.T.ravel(), 1e-4, 1e-7, err_msg=name)


@pytest.mark.parametrize("parameters", [{}, {"solver": "liblinear", "intercept_scaling": 4}])
def test_weights_are_frequencies(parameters):
    X, y = make_data(n_classes=2)
    counts = np.random.default_rng(0).integers(4, size=len(y))
    theirs = api.GLM(y, api.add_constant(X), api.families.Binomial(), freq_weights=counts).fit()
    ours = unpenalised(X, y, counts, **parameters).summary()
    np.testing.assert_allclose([ours.coef, ours.std_error], [theirs.params, theirs.bse], 1e-4)


def test_the_table_names_classes_and_columns_and_outlives_a_pickle():
    X, y = make_data(n_features=2)
    model = unpenalised(pd.DataFrame(X, columns=["age", "dose"]), np.array(["a", "b", "c"])[y])
    table = pd.DataFrame(model.summary().to_dict())
    assert table["term"].tolist() == ["intercept", "age", "dose"] * 2
    assert table["label"].tolist() == list("bbbccc")
    text = str(pickle.loads(pickle.dumps(model)).summary())
    assert text == str(model.summary()) and "against 'a', with 95% intervals" in text


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(200, 2, 2), (200, 3, 3), (3000, 50, 2), (3000, 25, 4)])
@pytest.mark.parametrize("is_complete", [True, False])
def test_separation_is_named(shape, is_complete):
    X, y = make_data(*shape)
    if is_complete:
        y = np.digitize(X[:, 0], np.linspace(-1, 1, shape[2] - 1))
    else:  # a rare flag that only one class ever has
        X[:, 0] = (y == 1) & (np.arange(len(y)) % 10 == 0)
    model = unpenalised(X, y)
    assert np.isfinite(model.coef_).all() and (not is_complete or model.score(X, y) == 1)
    with pytest.raises(ValueError, match="perfectly separated"):
        model.summary()


def test_classes_that_barely_overlap_are_not_called_separated():
    X, y = np.arange(200.0)[:, None], np.arange(200) >= 100
    y[[99, 100]] = True, False
    theirs = api.Logit(y, api.add_constant(X)).fit(disp=False)
    np.testing.assert_allclose(unpenalised(X, y).summary().std_error, theirs.bse, 1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_other_obstacles_are_named():
    X, y = make_data()
    models = {
        "unpenalised fits only": LogisticRegression().fit(X, y),
        "did not converge": unpenalised(X, y, max_iter=1),
        "Gradient descent": unpenalised(X, y, solver="gd"),
        "collinear": unpenalised(np.c_[X, X[:, 0] - X[:, 1]], y),
        "constant": unpenalised(np.c_[X, np.ones(len(X))], y),
        "up to 1,000 parameters": unpenalised(*make_data(30, 400)),
    }
    for message, model in models.items():
        with pytest.raises(ValueError, match=message):
            model.summary()
    with pytest.raises(ValueError, match="confidence"):
        unpenalised(X, y).summary(95)
