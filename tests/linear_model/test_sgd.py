import _thread
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_expit, softmax
from sklearn import linear_model as reference
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastclf.linear_model import Perceptron, SGDClassifier, _online
from fastclf.linear_model._groups import choose_route
from fastclf.linear_model._kernels.sgd import LOSSES

IN_ORDER = {"shuffle": False, "tol": None, "max_iter": 3}
# Two and three classes run one by one, and ten in two groups.
KINDS = pytest.mark.parametrize(
    ("n_classes", "layout"),
    [(2, np.asarray), (3, sparse.csr_array), (10, np.asarray), (10, sparse.csr_array)],
)


def make_rows(n_classes, layout=np.asarray, n_rows=300, n_features=23):
    rng = np.random.default_rng(n_classes)
    y = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_classes, n_features))[y]
    return layout(X * (rng.random(X.shape) < 0.4) / 3), y


def assert_same_model(ours, theirs):
    assert_allclose(ours.coef_, theirs.coef_, 1e-7, 1e-9)
    assert_allclose(ours.intercept_, theirs.intercept_, 1e-7, 1e-9)
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)


def excuses(model):
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, "A weighted row is one long step, and its copies several short.")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([SGDClassifier(), Perceptron()], expected_failed_checks=excuses)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [SGDClassifier, Perceptron])
def test_arguments_are_scikit_learns(model):
    assert model().get_params() == getattr(reference, model.__name__)().get_params()


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_steps_as_in_scikit_learn(loss):
    X, y = make_rows(2)
    models = (m(loss, alpha=0.1, **IN_ORDER) for m in (SGDClassifier, reference.SGDClassifier))
    assert_same_model(*(model.fit(X, y) for model in models))


@KINDS
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": None, "fit_intercept": False},
        {"penalty": "l1", "alpha": 0.003},
        {"penalty": "elasticnet", "alpha": 0.01, "l1_ratio": 0.4},
        {"learning_rate": "constant", "eta0": 0.5, "alpha": 0.5},
        {"learning_rate": "constant", "eta0": 2.0, "alpha": 1.0},
        {"learning_rate": "invscaling", "eta0": 0.5, "power_t": 0.3},
        {"learning_rate": "pa1", "eta0": 0.3, "penalty": None},
        {"learning_rate": "pa2", "eta0": 0.3, "penalty": None},
        {"average": True},
        {"average": 400, "alpha": 0.01},
        {"average": 10**6},
        {"class_weight": {0: 3.0, 1: 0.5}},
        {"penalty": None, "learning_rate": "adaptive", "eta0": 0.5, "tol": 0.01, "max_iter": 500},
        {"penalty": None, "alpha": 0.01, "tol": 0.001, "max_iter": 500},
    ],
    ids=str,
)
def test_steps_and_stops_as_scikit_learn(n_classes, layout, options):
    X, y = make_rows(n_classes, layout)
    models = (m(**{**IN_ORDER, **options}) for m in (SGDClassifier, reference.SGDClassifier))
    assert_same_model(*(model.fit(X, y) for model in models))


@KINDS
def test_the_perceptron_is_scikit_learns(n_classes, layout):
    X, y = make_rows(n_classes, layout)
    assert_same_model(*(m(shuffle=False).fit(X, y) for m in (Perceptron, reference.Perceptron)))


@KINDS
@pytest.mark.parametrize("options", [{"penalty": "elasticnet"}, {"alpha": 0.6, "eta0": 1.0}])
def test_the_average_is_the_mean_of_the_steps(n_classes, layout, options):
    X, y = make_rows(n_classes, layout, 40)
    options = {**IN_ORDER, "max_iter": 1, "alpha": 0.1, "learning_rate": "constant", **options}
    steps = [SGDClassifier(**options).partial_fit(X[:n], y[:n], np.unique(y)) for n in range(3, 41)]
    model = SGDClassifier(average=3, **options).fit(X, y)
    assert_allclose(model.coef_, np.mean([step.coef_ for step in steps], 0), atol=1e-10)
    assert_allclose(model.intercept_, np.mean([step.intercept_ for step in steps], 0), atol=1e-10)


@KINDS
@pytest.mark.parametrize("average", [False, True, 350])
def test_batches_continue_where_the_last_ended(n_classes, layout, average):
    X, y = make_rows(n_classes, layout)
    model = SGDClassifier(average=average, **IN_ORDER)
    whole = clone(model).fit(X, y)
    for rows in [slice(0, 1), slice(1, 120), slice(120, 300)] * 3:
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows], np.unique(y))))
    assert_allclose(model.decision_function(X), whole.decision_function(X), 1e-7, 1e-8)
    assert model.t_ == whole.t_


def test_a_warm_start_is_a_given_start():
    X, y = make_rows(3)
    model = SGDClassifier(warm_start=True, **IN_ORDER).fit(X, y)
    start = model.coef_.copy(), model.intercept_.copy()
    assert_same_model(model.fit(X, y), reference.SGDClassifier(**IN_ORDER).fit(X, y, *start))
    with pytest.raises(ValueError, match=r"coef_init.*\(3, 23\)"):
        model.fit(X, y, start[0][:2])


@KINDS
def test_neither_threads_nor_groups_change_the_model(n_classes, layout):
    X, y = make_rows(n_classes, layout, 2000)
    model = SGDClassifier(alpha=0.01, random_state=0)
    want = clone(model).set_params(n_jobs=1).fit(X, y)
    assert_array_equal(clone(model).set_params(n_jobs=3).fit(X, y).coef_, want.coef_)
    with choose_route.forced(1):
        assert_same_model(model.fit(X, y), want)
    assert (model.set_params(random_state=1).fit(X, y).coef_ != want.coef_).any()


@KINDS
def test_a_sweep_equals_plain_fits(n_classes, layout):
    X, y = make_rows(n_classes, layout)
    model, alphas = SGDClassifier(random_state=0, average=True), list(np.logspace(-3, 0, 9))
    sweep = model._sweep("alpha", alphas, X, y, sample_weight=1 + y)
    for alpha, (position, swept) in zip(alphas, sweep, strict=True):
        assert swept.alpha == alphas[position] == alpha
        assert_same_model(
            swept, clone(model).set_params(alpha=alpha).fit(X, y, sample_weight=1 + y)
        )


def objective(model, X, y):
    signs = np.where(y[:, None] == model.classes_[-len(model.coef_) :], 1, -1)
    margins = signs * model.decision_function(X).reshape(len(y), -1)
    return np.maximum(0, 1 - margins).mean(0).sum() + model.alpha / 2 * np.square(model.coef_).sum()


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
def test_the_objective_is_no_higher_than_scikit_learns(load, layout):
    X, y = load(return_X_y=True)
    X = layout(X / np.maximum(X.max(0), 1e-9))
    ours, theirs = (
        np.mean([objective(model(random_state=seed).fit(X, y), X, y) for seed in range(3)])
        for model in (SGDClassifier, reference.SGDClassifier)
    )
    assert ours <= theirs


def test_weights_count_relative_to_their_mean():
    X, y = make_rows(3)
    weights = np.random.default_rng(0).uniform(size=len(y))
    want = reference.SGDClassifier(**IN_ORDER).fit(X, y, sample_weight=weights / weights.mean())
    assert_same_model(SGDClassifier(**IN_ORDER).fit(X, y, sample_weight=1000 * weights), want)


def test_a_batch_keeps_its_weight_beside_earlier_ones():
    X, y = make_rows(2)
    model = SGDClassifier(learning_rate="constant", penalty=None).partial_fit(X, y, [0, 1])
    moves = [
        pickle.loads(pickle.dumps(model)).partial_fit(X[:1], [1], sample_weight=[w]).coef_
        - model.coef_
        for w in (0.01, 0.1)
    ]
    assert np.abs(moves[1]).sum() / np.abs(moves[0]).sum() == pytest.approx(10, rel=0.01)


@KINDS
def test_early_stopping_trains_on_the_other_rows(n_classes, layout):
    X, y = make_rows(n_classes, layout)
    model = SGDClassifier(early_stopping=True, validation_fraction=0.2, tol=1, random_state=0)
    model.fit(X, y)
    assert (model.n_iter_, model.t_) == (6, 1 + 6 * 240)


@KINDS
def test_early_stopping_is_scikit_learns_on_the_same_split(n_classes, layout, monkeypatch):
    X, y = make_rows(n_classes, layout)
    is_held, weights = np.arange(300) >= 200, np.tile([0.5, 1.5, 1, 1], 75)
    monkeypatch.setattr(_online, "hold_out", lambda *_: (np.arange(200), np.arange(200, 300)))
    monkeypatch.setattr(reference.SGDClassifier, "_make_validation_split", lambda *_, **__: is_held)
    # With a penalty, scikit-learn validates the coefficients without their pending scale.
    ours, theirs = (
        model(early_stopping=True, shuffle=False, alpha=0.001, penalty=None).fit(
            X, y, sample_weight=weights
        )
        for model in (SGDClassifier, reference.SGDClassifier)
    )
    assert ours.n_iter_ == theirs.n_iter_
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities(loss, n_classes):
    X, y = make_rows(n_classes)
    model = SGDClassifier(loss, alpha=0.1, **IN_ORDER).fit(X, y)
    assert_allclose(model.predict_proba(X), model.to_sklearn().predict_proba(X), atol=1e-12)
    model.intercept_ -= 2000  # where every class's own probability rounds to zero
    probabilities = model.predict_proba(X)
    assert_array_equal(probabilities.argmax(1), model.predict(X))
    assert_allclose(np.exp(model.predict_log_proba(X)), probabilities, atol=1e-12)
    if loss == "log_loss" and n_classes > 2:
        assert_allclose(probabilities, softmax(log_expit(model.decision_function(X)), 1))
    assert not hasattr(model.set_params(loss="hinge"), "predict_proba")


@pytest.mark.parametrize("average", [False, True])
def test_the_twin_trains_on(average):
    X, y = make_rows(3)
    model = SGDClassifier(average=average, **IN_ORDER).fit(X, y)
    assert_same_model(model.to_sklearn().partial_fit(X, y), model.partial_fit(X, y))


@pytest.mark.parametrize(
    ("options", "scale", "message"),
    [
        ({"alpha": 0}, 1, "alpha must be > 0"),
        ({"penalty": "elasticnet", "l1_ratio": None}, 1, "l1_ratio must be set"),
        ({"learning_rate": "pa1", "loss": "huber"}, 1, "only works with loss 'hinge'"),
        ({}, 1e200, "overflow.*Scale X"),
    ],
)
def test_bad_input_is_refused(options, scale, message):
    X, y = make_rows(2)
    with pytest.raises(ValueError, match=message):
        SGDClassifier(**options).fit(X * scale, y)


def test_running_out_of_epochs_warns_and_shows_progress(capsys):
    with pytest.warns(ConvergenceWarning, match="in 2 iterations"):
        SGDClassifier(max_iter=2, verbose=1).fit(*make_rows(2))
    assert "2/2" in capsys.readouterr().err


def test_ctrl_c_keeps_the_earlier_fit():
    X, y = make_rows(2)
    model = SGDClassifier(**IN_ORDER).fit(X, y)
    earlier = model.coef_.copy()
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(max_iter=10**12).fit(X, y)
    assert_array_equal(model.coef_, earlier)


def test_hashed_columns_cost_a_few_copies_of_the_coefficients():
    X, y = (
        sparse.random_array((5000, 2**18), density=3e-5, format="csr", rng=0),
        np.arange(5000) % 10,
    )
    model = SGDClassifier(n_jobs=2, **IN_ORDER).fit(X[:50], y[:50])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.data.nbytes + 3 * model.coef_.nbytes
