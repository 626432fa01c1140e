import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn import naive_bayes as reference
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastclf.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

MODELS = [GaussianNB, MultinomialNB, BernoulliNB, CategoricalNB, ComplementNB]
each_model = pytest.mark.parametrize("model", MODELS)


def make_counts(n_rows=400, n_features=11, n_classes=3):
    rng = np.random.default_rng(n_rows)
    y = np.r_[:n_classes, rng.integers(n_classes, size=n_rows - n_classes)]
    return rng.poisson(rng.uniform(0.5, 2, (n_classes, n_features))[y]).astype(float), y


def excuses(model):
    checks = (
        "check_sample_weight_equivalence_on_dense_data",
        "check_classifiers_one_label_sample_weights",
    )
    reason = "It passes fractions as codes; test_whole_weights_act_as_copies stands in."
    return dict.fromkeys(checks if isinstance(model, CategoricalNB) else (), reason)


@parametrize_with_checks([model() for model in MODELS], expected_failed_checks=excuses)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@each_model
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", [(400, 1, 2), (400, 11, 3), (30_000, 16, 19), (20, 3, 1)])
def test_equals_scikit_learn(model, shape, is_weighted):
    X, y = make_counts(*shape)
    weights = np.random.default_rng(0).uniform(size=len(y)) if is_weighted else None
    ours = model().fit(X, y, weights)
    theirs = getattr(reference, model.__name__)().fit(X, y, weights)
    for name, value in vars(theirs).items():
        if name.endswith("_") and name != "epsilon_":
            mine = getattr(ours, name)
            pairs = zip(mine, value, strict=True) if isinstance(value, list) else [(mine, value)]
            for got, want in pairs:
                np.testing.assert_allclose(got, want, 1e-8, 1e-12, err_msg=name)
    for method in ("predict_proba", "predict_log_proba", "predict_joint_log_proba"):
        got, want = getattr(ours, method)(X), getattr(theirs, method)(X)
        np.testing.assert_allclose(got, want, 1e-8, 1e-8, err_msg=method)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@each_model
@pytest.mark.parametrize("batch", [1, 37])
def test_partial_fit_equals_one_fit(model, batch):
    X, y = make_counts(120)
    weights, stepwise = np.random.default_rng(0).uniform(size=len(y)), model()
    for start in range(0, len(y), batch):
        rows = slice(start, start + batch)
        stepwise.partial_fit(X[rows], y[rows], [0, 1, 2], weights[rows])
        np.testing.assert_allclose(stepwise.predict_proba(X[:5]).sum(1), 1)
    want = model().fit(X, y, weights).predict_log_proba(X)
    np.testing.assert_allclose(stepwise.predict_log_proba(X), want, atol=1e-11)


@each_model
def test_threads_do_not_change_a_bit(model):
    X, y = make_counts(40_000)
    weights = np.random.default_rng(0).uniform(size=len(y))
    one, many = (model(n_jobs=n).fit(X, y, weights).predict_proba(X) for n in (1, 5))
    np.testing.assert_array_equal(one, many)


@each_model
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int32, np.int16, np.uint8, bool])
def test_the_type_of_x_does_not_matter(model, dtype):
    X, y = make_counts(7000)  # enough for integers to be read as they are
    typed = X.astype(dtype)
    typed.flags.writeable = False
    X = typed.astype(float)
    want = model().fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(model().fit(typed, y).predict_proba(typed), want)


@each_model
@pytest.mark.parametrize("weight", [0.0, 1.0])
def test_a_failed_batch_names_the_cell_and_keeps_the_fit(model, weight):
    X, y = make_counts()
    fitted = model().fit(X, y)
    before, bad, weights = pickle.dumps(fitted), X.copy(), np.ones(len(y))
    bad[7, 9], weights[7] = np.inf, weight
    for call in (fitted.fit, fitted.partial_fit):
        with pytest.raises(ValueError, match="infinity in column 9, row 7"):
            call(bad, y, sample_weight=weights)
    with pytest.raises(ValueError, match="infinity in column 9, row 7"):
        fitted.predict(bad)
    assert pickle.dumps(fitted) == before


@pytest.mark.parametrize("model", MODELS[:-1])
def test_edited_priors_take_effect(model):
    X, y = make_counts()
    fitted = model().fit(X, y)
    assert len(set(fitted.predict(X))) == 3
    if model is GaussianNB:
        fitted.class_prior_[:2] = 0
    else:
        fitted.class_log_prior_[:2] = -np.inf
    assert set(fitted.predict(X)) == {2}


@each_model
@pytest.mark.parametrize(
    "priors", [[0.5, 0.5], [2, -1, 0], [np.nan, 0.5, 0.5], [0, 0, 0], list("abc")]
)
def test_bad_priors_are_refused(model, priors):
    name = "priors" if model is GaussianNB else "class_prior"
    with pytest.raises(ValueError, match=name):
        model(**{name: priors}).fit(*make_counts())


@each_model
def test_altered_state_is_refused(model):
    fitted = model().fit(*make_counts())
    fitted._check_state()
    for name, value in fitted.__getstate__().items():
        if isinstance(value, np.ndarray | list):
            altered = pickle.loads(pickle.dumps(fitted))
            setattr(altered, name, value[:-1])
            with pytest.raises(ValueError, match="inconsistent"):
                altered._check_state()


@each_model
def test_verbose_shows_progress(model, capsys):
    model(verbose=1).fit(*make_counts())
    assert "400/400" in capsys.readouterr().err


@each_model
def test_a_sweep_equals_plain_fits(model):
    X, y = make_counts()
    weights, values = np.random.default_rng(0).uniform(size=len(y)), [2.0, 0, 1e-9]
    (name,) = model._sweep_parameters
    swept = dict(model()._sweep(name, values, X, y, sample_weight=weights))
    for position, value in enumerate(values):
        plain = model(**{name: value}).fit(X, y, weights)
        assert swept[position].get_params() == plain.get_params()
        np.testing.assert_array_equal(swept[position].predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize("model", [GaussianNB, MultinomialNB, BernoulliNB])
@pytest.mark.parametrize(("dtype", "order"), [(np.uint8, "C"), (bool, "F")])
def test_many_integers_are_scored_without_a_copy_as_floats(model, dtype, order):
    X, y = make_counts(20_001, 101)
    X = X.astype(dtype, order)
    fitted, want = model(n_jobs=2).fit(X, y), model().fit(X.astype(float), y)
    np.testing.assert_array_equal(fitted.predict(X), want.predict(X.astype(float)))
    np.testing.assert_array_equal(fitted.predict_proba(X), want.predict_proba(X.astype(float)))
    tracemalloc.start()
    fitted.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size * 8 / 3
    with pytest.raises(ValueError, match="100 features"):
        fitted.predict(X[:, 1:])


def test_warnings_point_at_the_caller():
    with pytest.warns(UserWarning, match="alpha too small") as seen:
        MultinomialNB(alpha=0, force_alpha=False).fit([[1], [0]], [0, 1])
    assert {warning.filename for warning in seen} == {__file__}


@each_model
@pytest.mark.parametrize("fit_prior", [True, False])
def test_whole_weights_act_as_copies(model, fit_prior):
    X, y = make_counts(60)
    options = {} if model is GaussianNB else {"fit_prior": fit_prior}
    copies = np.random.default_rng(0).integers(4, size=60)
    want = model(**options).fit(X.repeat(copies, 0), y.repeat(copies)).predict_proba(X)
    outlier = np.full((1, X.shape[1]), 10.0**9)  # in a class of its own
    weighted = model(**options).fit(np.r_[X, outlier], np.r_[y, 3], np.r_[copies, 0])
    np.testing.assert_allclose(weighted.predict_proba(X), np.c_[want, np.zeros(60)], atol=1e-12)
