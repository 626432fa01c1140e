import numpy as np
import pytest
from sklearn import naive_bayes as reference
from sklearn.datasets import load_wine

from fastclf.naive_bayes import GaussianNB

X, y = load_wine(return_X_y=True)


@pytest.mark.parametrize("options", [{}, {"var_smoothing": 0.1}, {"priors": [0.1, 0.7, 0.2]}])
def test_unscaled_data_equals_scikit_learn(options):
    ours, theirs = GaussianNB(**options).fit(X, y), reference.GaussianNB(**options).fit(X, y)
    np.testing.assert_allclose(ours.epsilon_, theirs.epsilon_, 1e-12)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


def test_weights_are_repetitions_in_the_smoothing_too():
    counts = np.random.default_rng(0).integers(4, size=len(y)) * (1 + 5 * (y == 2))
    repeated = GaussianNB().fit(X.repeat(counts, 0), y.repeat(counts))
    np.testing.assert_allclose(GaussianNB().fit(X, y, counts).var_, repeated.var_, 1e-12)


@pytest.mark.parametrize("smoothing", [0, 1e-9])
def test_constant_data_gives_the_priors(smoothing):
    model = GaussianNB(var_smoothing=smoothing).fit(np.full((4, 2), 0.1), [0, 1, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[0.1, 0.1], [9, -1e9]]), [[0.25, 0.75]] * 2)


def test_a_constant_column_does_not_drown_the_others():
    model = GaussianNB().fit(np.c_[X, np.zeros(len(X))], y)
    got = model.predict_proba(np.c_[X, np.full(len(X), 1e9)])
    np.testing.assert_allclose(got, GaussianNB().fit(X, y).predict_proba(X), atol=1e-12)


def test_zero_variance_is_a_point_mass():
    model = GaussianNB(var_smoothing=0).fit([[1], [1], [0], [3]], [0, 0, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[1], [1.001]]), np.eye(2), atol=1e-12)
    points = GaussianNB(var_smoothing=0).fit([[0], [1]], [0, 1])
    np.testing.assert_array_equal(points.predict_proba([[0.4], [0.6]]), np.eye(2))


def test_a_class_without_rows_is_impossible():
    model = GaussianNB(priors=[0.5, 0.5]).partial_fit([[5], [6]], [1, 1], classes=[0, 1])
    np.testing.assert_array_equal(model.predict_proba([[0]]), [[0, 1]])


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_extreme_units_give_the_same_model(scale):
    got = GaussianNB().fit(X * scale, y).predict_proba(X * scale)
    np.testing.assert_allclose(got, GaussianNB().fit(X, y).predict_proba(X), atol=1e-10)


@pytest.mark.parametrize(
    ("scale", "word"), [(1e-300, "small"), (1e-160, "small"), (1e300, "large")]
)
def test_values_whose_squares_do_not_exist_are_refused(scale, word):
    with pytest.raises(ValueError, match=f"column 0 of X.* too {word}"):
        GaussianNB().fit(X * scale, y)
