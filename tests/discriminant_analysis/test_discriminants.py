import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn import discriminant_analysis as reference
from sklearn.base import clone
from sklearn.covariance import OAS, ledoit_wolf, shrunk_covariance
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import ThreadpoolController, threadpool_limits

from fastclf.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from fastclf.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from tests.versions import IS_OLD_SKLEARN

BOTH = pytest.mark.parametrize("model", [LDA, QDA])
SHAPES = pytest.mark.parametrize("shape", [(300, 1, 2), (300, 5, 3), (900, 17, 2), (4000, 70, 4)])
# scikit-learn divided by the degrees of freedom before it took up the maximum-likelihood estimate.
DIVIDES_BY_ROWS = pytest.mark.skipif(
    reference.QuadraticDiscriminantAnalysis().fit([[0], [2], [0], [2]], [0, 0, 1, 1]).scalings_[0]
    > 1.5
    or abs(reference.LinearDiscriminantAnalysis().fit([[0], [2], [2], [4]], [0, 0, 1, 1]).coef_)
    < 1.5,
    reason="this scikit-learn estimates covariances differently",
)


def make_classes(n_rows=300, n_features=5, n_classes=3):
    rng = np.random.default_rng(n_rows)
    y = np.r_[np.arange(n_rows - 10) % n_classes, np.zeros(10, int)]
    X = rng.normal(size=(n_rows, n_features))
    for code in range(n_classes):
        mixing = np.eye(n_features) + rng.normal(size=(n_features,) * 2) / (4 * n_features**0.5)
        X[y == code] = X[y == code] @ mixing + rng.normal(size=n_features) / n_features**0.5
    return X * rng.uniform(1, 5, n_features) + 2, y


def posterior(X, y, estimate):
    scores = [
        multivariate_normal(X[y == k].mean(0), estimate(X[y == k])).logpdf(X) + np.log(count)
        for k, count in enumerate(np.bincount(y))
    ]
    return softmax(np.transpose(scores), 1)


def empirical(X):
    return np.atleast_2d(np.cov(X.T, bias=True))


@parametrize_with_checks([LDA(), QDA()])
def test_scikit_learn_conventions(estimator, check):
    tiny = ("check_dtype_object", "check_n_features_in_after_fitting")
    if IS_OLD_SKLEARN and isinstance(estimator, QDA) and check.func.__name__ in tiny:
        estimator = QDA(reg_param=0.1)  # they have too few rows, of which the old QDA only warned
    check(estimator)


@SHAPES
@pytest.mark.parametrize(
    ("options", "estimate"),
    [
        ({}, empirical),
        ({"reg_param": 0.3}, lambda X: 0.7 * empirical(X) + 0.3 * np.eye(X.shape[1])),
        ({"shrinkage": 0.2}, lambda X: shrunk_covariance(empirical(X), 0.2)),
        ({"shrinkage": "auto"}, lambda X: ledoit_wolf(X / X.std(0))[0] * np.outer(*[X.std(0)] * 2)),
        ({"covariance_estimator": OAS()}, lambda X: OAS().fit(X).covariance_),
    ],
)
def test_qda_is_the_posterior_of_its_gaussians(shape, options, estimate):
    X, y = make_classes(*shape)
    model = QDA(solver="eigen", store_covariance=True, **options).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), posterior(X, y, estimate), atol=1e-10)
    np.testing.assert_allclose(model.covariance_[1], estimate(X[y == 1]), atol=1e-10)
    axes, variances = model.rotations_[1], model.scalings_[1]
    np.testing.assert_allclose(axes * variances @ axes.T, model.covariance_[1], atol=1e-10)
    assert (np.diff(variances) <= 0).all()


@DIVIDES_BY_ROWS
@SHAPES
def test_qda_equals_scikit_learn(shape):
    X, y = make_classes(*shape)
    options = {"priors": softmax(np.arange(shape[2])), "reg_param": 0.01}
    ours, theirs = (m(**options).fit(X, y) for m in (QDA, reference.QuadraticDiscriminantAnalysis))
    np.testing.assert_allclose(ours.scalings_, theirs.scalings_)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 0, 1e-9)


@SHAPES
@pytest.mark.parametrize("has_priors", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"store_covariance": True}, marks=DIVIDES_BY_ROWS),
        {"solver": "lsqr"},
        {"solver": "eigen", "n_components": 1},
        {"solver": "eigen", "shrinkage": 0.3},
        {"solver": "eigen", "shrinkage": "auto"},
        {"solver": "lsqr", "covariance_estimator": OAS()},
    ],
)
def test_lda_equals_scikit_learn(shape, options, has_priors):
    X, y = make_classes(*shape)
    options = {**options, "priors": softmax(np.arange(shape[2])) if has_priors else None}
    ours, theirs = (m(**options).fit(X, y) for m in (LDA, reference.LinearDiscriminantAnalysis))
    names = {name for name in vars(theirs) if name.endswith("_")}
    assert names == {name for name in vars(ours) if name.endswith("_")}
    for name in names - {"scalings_"}:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-8, 1e-10)
    for method in ("predict", "predict_proba", "decision_function"):
        np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 0, 1e-9)
    if "scalings_" in names:
        assert ours.scalings_.shape == theirs.scalings_.shape
        np.testing.assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=1e-8)


@DIVIDES_BY_ROWS
@pytest.mark.parametrize("shape", [(40, 500, 3), (300, 5, 3), (300, 30, 3)])
def test_lda_with_a_singular_covariance_equals_scikit_learn(shape):
    X, y = make_classes(*shape)
    X = np.c_[X, X[:, 0] - X[:, 1], np.zeros(len(X))]
    queries = X + np.random.default_rng(0).normal(size=X.shape)
    want = reference.LinearDiscriminantAnalysis().fit(X, y).predict_proba(queries)
    np.testing.assert_allclose(LDA().fit(X, y).predict_proba(queries), want, atol=1e-9)


@pytest.mark.parametrize("model", [QDA(), LDA(), LDA("lsqr"), LDA("eigen", "auto")])
@pytest.mark.parametrize("n_features", [5, 20])
def test_units_and_offsets_do_not_matter(model, n_features):
    X, y = make_classes(300, n_features)
    want = model.fit(X, y).predict_proba(X)
    rescaled = X * np.logspace(-100, 100, n_features)
    np.testing.assert_allclose(model.fit(rescaled, y).predict_proba(rescaled), want, atol=1e-10)
    np.testing.assert_allclose(model.fit(X + 1.7e9, y).predict_proba(X + 1.7e9), want, atol=1e-5)


@BOTH
@pytest.mark.parametrize("shape", [(50_000, 6, 3), (6000, 70, 3)])
def test_threads_and_float32_do_not_change_a_bit(model, shape):
    X, y = make_classes(*shape)
    single = X.astype(np.float32)
    want = model(n_jobs=1).fit(single.astype(float), y).predict_proba(single.astype(float))
    for n_jobs in (2, 5):
        got = model(n_jobs=n_jobs).fit(single, y).predict_proba(single)
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("scale", [1, 1e7])
def test_regularised_collinear_columns_stay_accurate(scale):
    X, y = make_classes()
    X = np.round(X * scale)
    twins = QDA(reg_param=0.01).fit(np.c_[X, X[:, 0]], y).predict_proba(np.c_[X, X[:, 0]])
    turned = np.c_[X[:, 0] * 2**0.5, X[:, 1:], np.zeros(len(X))]  # the same rows, on other axes
    want = QDA(reg_param=0.01).fit(turned, y).predict_proba(turned)
    np.testing.assert_allclose(twins, want, atol=1e-7)


def test_qda_names_the_class_the_column_and_the_cure():
    X, y = make_classes()
    labels, table = np.array(["ash", "beech", "cedar"])[y], pd.DataFrame(X, columns=list("abcde"))
    with pytest.raises(np.linalg.LinAlgError, match=r"class beech.*'e' is constant.*reg_param"):
        QDA().fit(table.assign(e=np.where(y == 1, 0.1, table.e)), labels)
    with pytest.raises(np.linalg.LinAlgError, match=r"class ash.*'[ae]' is a linear combination"):
        QDA().fit(table.assign(e=3 * table.a), labels)
    with pytest.raises(np.linalg.LinAlgError, match=r"class cedar.*has 4\. Set reg_param"):
        QDA().fit(table[:14], labels[:14])
    with pytest.raises(ValueError, match=r"only 1 sample in class cedar.*Add rows"):
        QDA(reg_param=0.5).fit(table[:5], labels[:5])


def test_reg_param_cures_too_few_rows():
    X, y = (part[:12] for part in make_classes())
    want = posterior(X, y, lambda rows: 0.9 * empirical(rows) + 0.1 * np.eye(5))
    np.testing.assert_allclose(QDA(reg_param=0.1).fit(X, y).predict_proba(X), want, atol=1e-12)


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
def test_lda_on_constant_data_gives_the_priors(solver):
    model = LDA(solver).fit(np.full((4, 2), 0.1), [0, 1, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[0.1, 7]]), [[0.25, 0.75]])


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
@pytest.mark.parametrize("shape", [(16, 2, 3), (300, 5, 2), (300, 20, 4), (40, 90, 3)])
@pytest.mark.parametrize("levels", [[0, 1, 2, 3], [0, 1e-9, 1e-5, 1], [1.7e9 + 1, 1.7e9, 0, 5e8]])
def test_lda_uses_a_column_that_is_constant_in_each_class(solver, shape, levels):
    X, y = make_classes(*shape)
    column = np.take(levels, y)
    X = np.c_[X, column]
    model = LDA(solver).fit(X, y)
    # Levels that the scores cannot resolve beside the whole range count as one.
    gaps = np.abs(np.take(levels, model.predict(X)) - column)
    assert gaps.max() <= 1e-5 * np.ptp(column)


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
@pytest.mark.parametrize("noise", [0, 1e-12, 1e-5])
@pytest.mark.parametrize("is_blend", [False, True])
def test_lda_tells_the_other_classes_apart_beside_a_separating_direction(solver, noise, is_blend):
    X, y = make_classes()
    flag = (y == 2) + noise * np.random.default_rng(0).normal(size=len(y))
    marked = np.c_[X, flag + is_blend * (X[:, 0] - X[:, 1])]
    model = LDA(solver).fit(marked, y)
    assert ((model.predict(marked) == 2) == (y == 2)).all()
    want = softmax(LDA(solver).fit(X, y).decision_function(X)[y < 2, :2], 1)
    atol = 0.1 if noise > 1e-6 else 1e-6  # visible noise is one more column
    np.testing.assert_allclose(model.predict_proba(marked)[y < 2, :2], want, atol=atol)
    if solver != "lsqr":
        assert model.transform(marked).shape == (len(X), 2)


@BOTH
def test_a_fit_neither_touches_nor_feels_the_threads_of_blas(model, monkeypatch):
    X, y = make_classes(1500, 200)
    with threadpool_limits(1):
        want = model().fit(X, y).decision_function(X)
    with threadpool_limits(3), monkeypatch.context() as patch:
        patch.delattr(ThreadpoolController, "limit")
        got = model().fit(X, y).decision_function(X)
    np.testing.assert_array_equal(got, want)


def test_the_first_class_projects_to_the_negative_side():
    X, y = make_classes()
    model = LDA().fit(X, y).set_params(solver="lsqr", n_components=1)
    assert (model.transform(model.means_)[0] < 0).tolist() == [True, True]


@BOTH
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_zero_prior_excludes_its_class(model, n_classes):
    X, y = make_classes(n_classes=n_classes)
    fitted = model(priors=[0, 0.5, 0.5] if n_classes == 3 else [0, 1]).fit(X, y)
    probabilities = fitted.predict_proba(X)
    assert not probabilities[:, 0].any()
    np.testing.assert_allclose(probabilities.sum(1), 1)


@BOTH
@pytest.mark.parametrize(
    ("options", "scale", "message"),
    [
        ({}, 1e300, "too large"),
        ({}, 1e-300, "too small"),
        ({"priors": [0.5, 0.5]}, 1, "Number of priors"),
        ({"shrinkage": 0.1}, 1, "shrinkage not supported"),
        ({"covariance_estimator": OAS()}, 1, "not supported with solver='svd'"),
        ({"solver": "eigen", "shrinkage": 0.1, "covariance_estimator": OAS()}, 1, "Only one"),
    ],
)
def test_bad_input_is_refused(model, options, scale, message):
    X, y = make_classes()
    with pytest.raises((ValueError, NotImplementedError), match=message):
        model(**options).fit(X * scale, y)


@BOTH
def test_too_many_columns_for_a_covariance_are_refused(model):
    X = np.random.default_rng(0).normal(size=(6, 40_000))
    with pytest.raises(ValueError, match="over the limit"):
        model(solver="eigen", shrinkage=0.1).fit(X, [0, 1] * 3)


def test_edited_attributes_take_effect_or_are_refused():
    X, y = make_classes()
    model = QDA().fit(X, y)
    before = model.predict_proba(X)
    model.means_ += 1
    np.testing.assert_allclose(model.predict_proba(X + 1), before, atol=1e-12)
    with pytest.raises(AttributeError):
        model.scalings_ = model.scalings_
    model.means_ = model.means_[:, :2]
    with pytest.raises(ValueError, match="means_ has shape"):
        model.predict(X)


@pytest.mark.parametrize(
    ("model", "names"),
    [(QDA, "classes_ means_ priors_ _whitenings"), (LDA, "coef_ intercept_ scalings_ xbar_")],
)
def test_altered_state_is_refused(model, names):
    fitted = model().fit(*make_classes())
    fitted._check_state()
    for name in names.split():
        altered = pickle.loads(pickle.dumps(fitted))
        setattr(altered, name, getattr(fitted, name)[:-1])
        with pytest.raises(ValueError, match=r"shape"):
            altered._check_state()


@BOTH
def test_verbose_shows_progress(model, capsys):
    model(verbose=1).fit(*make_classes())
    assert "300/300" in capsys.readouterr().err


@pytest.mark.parametrize("n_features", [5, 20])
@pytest.mark.parametrize(
    ("model", "name"),
    [(QDA(), "reg_param"), (QDA(solver="eigen"), "shrinkage"), (LDA("eigen"), "shrinkage")],
)
def test_a_sweep_equals_plain_fits(model, name, n_features):
    X, y = make_classes(300, n_features)
    values = [0.5, 0, 0.01, "auto" if name == "shrinkage" else 1]
    swept = dict(model._sweep(name, values, X, y))
    for position, value in enumerate(values):
        plain = clone(model).set_params(**{name: value}).fit(X, y)
        assert swept[position].get_params() == plain.get_params()
        np.testing.assert_array_equal(swept[position].scalings_, plain.scalings_)
        np.testing.assert_array_equal(swept[position].predict_proba(X), plain.predict_proba(X))


def test_a_sweep_refuses_what_a_fit_would():
    with pytest.raises(NotImplementedError, match="shrinkage"):
        list(LDA()._sweep("shrinkage", [None, 0.1], *make_classes()))
