import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import nnls
from sklearn import linear_model as reference
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastclf.linear_model import RidgeClassifier

# Narrow, tall and wide dense rows, then sparse ones with one model, three and two groups.
KINDS = pytest.mark.parametrize(
    "kind",
    [
        (300, 3, 2, 1),
        (300, 40, 3, 1),
        (30, 1000, 4, 1),
        (400, 90, 2, 0.1),
        (90, 400, 3, 0.1),
        (400, 90, 10, 0.1),
    ],
    ids=str,
)


def make_rows(n_rows, n_features, n_classes, density):
    rng = np.random.default_rng(n_rows)
    y = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_classes, n_features))[y]
    X *= (rng.random(X.shape) < density) * rng.uniform(0.2, 3, n_features)
    return X if density == 1 else sparse.csr_array(X), y


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def objective(model, X, y):
    scores = model.decision_function(X).reshape(len(y), -1)
    targets = np.where(y[:, None] == model.classes_[-scores.shape[1] :], 1, -1)
    return np.square(scores - targets).sum() + model.alpha * np.square(model.coef_).sum()


@parametrize_with_checks([RidgeClassifier()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_arguments_are_scikit_learns():
    assert (
        reference.RidgeClassifier().get_params().items() <= RidgeClassifier().get_params().items()
    )


@KINDS
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_equals_scikit_learn(kind, fit_intercept, is_weighted):
    X, y = make_rows(*kind)
    options = {"fit_intercept": fit_intercept, "alpha": 3.0, "tol": 1e-11}
    weights = np.random.default_rng(0).integers(4, size=len(y)) if is_weighted else None
    if is_weighted:
        options.update(class_weight={0: 2.5}, alpha=np.arange(1.0, kind[2] + (kind[2] > 2)))
    ours = RidgeClassifier(**options).fit(X, y, weights)
    theirs = reference.RidgeClassifier(**options).fit(dense(X), y, weights)
    assert_allclose(ours.coef_, np.atleast_2d(theirs.coef_), atol=1e-9)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-8)
    assert_array_equal(ours.to_sklearn().predict(X), ours.predict(X))


@KINDS
@pytest.mark.parametrize("scale", [1, 1000])
def test_the_objective_is_no_higher_than_scikit_learns(kind, scale):
    X, y = make_rows(*kind)
    X = X * np.geomspace(1, scale, kind[1])
    X = X.tocsr() if sparse.issparse(X) else X
    ours, theirs = (
        objective(m().fit(X, y), X, y) for m in (RidgeClassifier, reference.RidgeClassifier)
    )
    assert ours <= theirs * (1 + 1e-12)


@KINDS
def test_an_offset_costs_no_digits(kind):
    X, y = make_rows(*kind)
    stamps = np.arange(len(y))[:, None] % 7
    join = (lambda parts: sparse.hstack(parts).tocsr()) if sparse.issparse(X) else np.hstack
    near, far = (RidgeClassifier(tol=1e-7).fit(join([X, stamps + at]), y) for at in (1.0, 1.7e9))
    assert_allclose(far.coef_, near.coef_, atol=1e-5)


@pytest.mark.parametrize("shape", [(200, 5), (200, 30), (20, 60)])
def test_without_a_penalty_a_singular_fit_is_the_shortest(shape):
    X, y = make_rows(*shape, 3, 1)
    X, y = np.c_[X, X[:, 0], np.full(len(X), 0.1)][[0, *range(len(X))]], np.r_[1, y]
    targets = 2 * np.eye(3)[y] - 1
    want = np.linalg.lstsq(X - X.mean(0), targets - targets.mean(0), rcond=1e-10)[0].T
    assert_allclose(RidgeClassifier(alpha=0).fit(X, y).coef_, want, atol=1e-9)


@pytest.mark.parametrize("kind", [(300, 3, 2, 1), (30, 100, 4, 1), (400, 90, 3, 0.1)])
def test_positive_coefficients(kind):
    X, y = make_rows(*kind)
    model = RidgeClassifier(positive=True).fit(X, y)
    stacked = np.r_[dense(X) - dense(X).mean(0), np.eye(kind[1])]
    want = nnls(stacked, np.r_[np.where(y == y.max(), 1, -1), np.zeros(kind[1])])[0]
    assert_allclose(model.coef_[-1], want, atol=1e-9)


@pytest.mark.parametrize(
    "kind", [(3000, 200, 3, 1), (200, 3000, 3, 1), (20_000, 200, 2, 0.1), (2000, 200, 10, 0.1)]
)
def test_threads_change_no_bit(kind):
    X, y = make_rows(*kind)
    assert_array_equal(*(RidgeClassifier(n_jobs=n).fit(X, y).coef_ for n in (1, 3)))


@KINDS
def test_a_sweep_equals_plain_fits(kind):
    X, y = make_rows(*kind)
    model, alphas = RidgeClassifier(tol=1e-10), [*np.logspace(-1, 3, 9), 0.1]
    sweep = model._sweep("alpha", alphas, X, y, sample_weight=1 + y)
    for alpha, (position, swept) in zip(alphas, sweep, strict=True):
        plain = clone(model).set_params(alpha=alpha).fit(X, y, 1 + y)
        assert alphas[position] == alpha and swept.get_params() == plain.get_params()
        assert_allclose(swept.decision_function(X), plain.decision_function(X), atol=1e-7)


@KINDS
@pytest.mark.parametrize(
    ("cell", "message"), [(np.nan, "NaN.*column 1, row 2"), (1e200, "too large")]
)
def test_a_bad_cell_is_refused(kind, cell, message):
    X, y = make_rows(*kind)
    spoilt = dense(X)
    spoilt[2, 1] = cell
    with pytest.raises(ValueError, match=message):
        RidgeClassifier().fit(sparse.csr_array(spoilt) if sparse.issparse(X) else spoilt, y)


@pytest.mark.parametrize("alpha", [[1, 2], [1, 2, -1], [1, 2, np.nan], list("abc"), [[1, 2, 3]]])
def test_bad_alphas_are_refused(alpha):
    with pytest.raises(ValueError, match="alpha must be"):
        RidgeClassifier(alpha).fit(*make_rows(30, 3, 3, 1))


def test_running_out_of_steps_warns_and_shows_progress(capsys):
    with pytest.warns(ConvergenceWarning, match="in 2 iterations"):
        RidgeClassifier(max_iter=2, verbose=1).fit(*make_rows(400, 90, 2, 0.1))
    assert "2step" in capsys.readouterr().err


def test_hashed_columns_cost_a_few_copies_of_the_coefficients():
    X, y = (
        sparse.random_array((5000, 2**18), density=3e-5, format="csr", rng=0),
        np.arange(5000) % 10,
    )
    model = RidgeClassifier(n_jobs=2).fit(X[:50], y[:50])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.data.nbytes + 5 * model.coef_.nbytes
