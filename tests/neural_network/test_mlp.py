import _thread
import copy
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastclf._estimator.holdout import hold_out
from fastclf.neural_network import MLPClassifier, _samples, _solve

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, y = make_blobs(450, 4, centers=3, cluster_std=3, random_state=0)
SOLVERS = pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])


def small(**parameters):
    defaults = {"hidden_layer_sizes": 9, "learning_rate_init": 0.02, "max_iter": 30}
    return MLPClassifier(**{**defaults, "random_state": 0, **parameters})


def assert_same_answers(first, second):
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))


@SOLVERS
@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_learns_in_a_pipeline_and_a_search(solver, loss):
    pipeline = make_pipeline(StandardScaler(), small(solver=solver, loss=loss, max_iter=60))
    search = GridSearchCV(pipeline, {"mlpclassifier__alpha": [1e-3, 1e3]}, cv=2).fit(X, y)
    assert search.best_index_ == 0
    assert search.best_score_ > 0.85


def test_text_labels_give_the_same_early_stopped_model():
    names = np.array(["ash", "beech", "cedar"])
    by_name, by_number = (small(early_stopping=True).fit(X, labels) for labels in (names[y], y))
    np.testing.assert_array_equal(by_name.predict(X), names[by_number.predict(X)])


@pytest.mark.parametrize("labels", [y, y % 2], ids=["three", "two"])
@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_validation_curves_describe_the_kept_epoch(loss, labels, monkeypatch):
    held = np.arange(0, 450, 5)
    monkeypatch.setattr(_solve, "hold_out", lambda _, rows, *__: (np.delete(rows, held), held))
    monkeypatch.setattr(_samples, "_BLOCK_CELLS", 200)
    weights = np.random.default_rng(0).uniform(1, 9, 450)
    model = small(early_stopping=True, loss=loss).fit(X, labels, weights)
    best = np.argmax(model.validation_scores_)
    proba, labels, weights = model.predict_proba(X[held]), labels[held], weights[held]
    squares = (proba - np.eye(proba.shape[1])[labels])[:, -model.n_outputs_ :] ** 2
    expected = {
        "log_loss": log_loss(labels, proba, sample_weight=weights),
        "squared_error": np.average(squares.sum(axis=1), weights=weights) / 2,
    }
    assert len(model.validation_loss_curve_) == model.n_iter_
    assert model.validation_loss_curve_[best] == pytest.approx(expected[loss])
    assert model.best_validation_score_ == pytest.approx(model.score(X[held], labels, weights))


def test_validation_rows_are_stratified_where_they_can_be():
    codes, random = np.repeat([0, 1, 2], [70, 20, 10]), np.random.RandomState(0)
    _, held = hold_out(codes, np.arange(100), 0.1, random)
    assert np.bincount(codes[held]).tolist() == [7, 2, 1]
    codes[0] = 3  # a class of one row cannot be on both sides
    training, held = hold_out(codes, np.arange(100), 0.1, random)
    assert len(held) == 10
    assert sorted([*training, *held]) == list(range(100))


@SOLVERS
def test_class_weight_multiplies_and_zero_weight_drops_rows(solver):
    by_class = small(solver=solver, class_weight={0: 4, 1: 0.5}).fit(X, y)
    assert_same_answers(by_class, small(solver=solver).fit(X, y, np.array([4, 0.5, 1])[y]))
    masked = small(solver=solver, shuffle=False).fit(X, y, np.arange(450) >= 220)
    assert_same_answers(masked, small(solver=solver, shuffle=False).fit(X[220:], y[220:]))


def test_a_rare_heavy_row_counts_as_its_copies_do():
    labels, blank = np.arange(4000) < 4, np.zeros((4000, 1))
    model = small(hidden_layer_sizes=(), learning_rate_init=0.01, max_iter=100, tol=0)
    model.set_params(class_weight="balanced", n_iter_no_change=np.inf).fit(blank, labels)
    assert model.predict_proba(blank[:1])[0, 1] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("n_rows", [150, 450])
def test_large_weights_leave_the_penalty_as_their_copies_do(n_rows):
    model, rows = small(alpha=50.0, shuffle=False, dtype="float64"), slice(n_rows)
    weighted = copy.copy(model.fit(X[rows], y[rows], np.full(n_rows, 1000.0)))
    # Copies fill batches of 200, so a shorter batch stands for a penalty smaller in proportion.
    model.set_params(alpha=50 * min(n_rows, 200) / 200).fit(X[rows], y[rows])
    np.testing.assert_allclose(weighted.predict_proba(X), model.predict_proba(X), atol=1e-9)


def test_a_small_single_batch_does_not_depend_on_order_or_layout():
    reversed_sparse = small().fit(sparse.coo_array(X[99::-1]), y[99::-1])
    assert_same_answers(reversed_sparse, small().fit(X[:100], y[:100]))


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900])
def test_weights_beyond_float32(scale):
    assert_same_answers(small(alpha=0).fit(X, y, np.full(450, scale)), small(alpha=0).fit(X, y))


@SOLVERS
@pytest.mark.parametrize("n_rows", [1, 450])
def test_one_class(solver, n_rows):
    model = small(solver=solver).fit(X[:n_rows], ["only"] * n_rows)
    assert model.predict_proba(X[:2]).tolist() == [[1.0], [1.0]]
    assert model.predict(X[:2]).tolist() == ["only", "only"]


@SOLVERS
@pytest.mark.parametrize("data", [X * 1e-300, X * 0, sparse.csr_array(X.shape)])
def test_featureless_data_learns_the_class_shares(solver, data):
    model = small(solver=solver, max_iter=200).fit(data, y == 0)
    np.testing.assert_allclose(model.predict_proba(data)[:, 1], 1 / 3, atol=0.05)


@SOLVERS
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_huge_features_raise_and_keep_the_earlier_fit(solver, activation):
    model = small(solver=solver, activation=activation, warm_start=True).fit(X, y)
    earlier = copy.deepcopy(model)
    with pytest.raises(ValueError, match=r"non-finite.*scale the features.*float64"):
        model.fit(X * 1e300, y)
    assert_same_answers(model, earlier)
    assert model.__dict__.get("loss_curve_") == earlier.__dict__.get("loss_curve_")


@pytest.mark.parametrize(
    ("parameters", "scale"), [({"solver": "sgd", "learning_rate_init": 1e9}, 1), ({}, 1e25)]
)
def test_divergence_names_the_learning_rate(parameters, scale):
    with pytest.raises(ValueError, match=r"scale the features.*learning rate"):
        small(**parameters).fit(X * scale, y)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [1, 450])
@pytest.mark.parametrize(
    ("cell", "message"), [(np.nan, "NaN.*column 3"), (-np.inf, "infinity"), (1e300, "overflows")]
)
@pytest.mark.parametrize("labels", [y, y == 0], ids=["three", "two"])
def test_predict_refuses_what_a_saturated_unit_would_hide(labels, cell, message, n_rows, layout):
    faulty = X[:n_rows].copy()
    faulty[-1, 3] = cell
    with pytest.raises(ValueError, match=message):
        small(activation="tanh", max_iter=1).fit(X, labels).predict(layout(faulty))


@pytest.mark.parametrize("labels", [y, y == 0], ids=["three", "two"])
def test_probabilities_far_from_the_boundary(labels):
    model = small().fit(X, labels)
    assert 0 < model.predict_proba(X * 8).min() < 1e-20
    np.testing.assert_allclose(model.predict_proba(X * 1e4).sum(axis=1), 1)
    assert model.predict_log_proba(X * 1e4).min() == -np.inf


@pytest.mark.parametrize(
    "parameters",
    [
        {"hidden_layer_sizes": (3, 0)},
        {"hidden_layer_sizes": [2.5]},
        {"hidden_layer_sizes": "12"},
        {"hidden_layer_sizes": 2**40},
        {"dtype": "float16"},
        {"dtype": int},
        {"dtype": None},
        {"loss": "hinge"},
        {"batch_size": 0},
        {"validation_fraction": 0.0, "early_stopping": True},
        {"validation_fraction": 0.9999, "early_stopping": True},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        small(**parameters).fit(X, y)


@pytest.mark.parametrize("dtype", ["float32", np.float64, np.dtype("float32")])
def test_dtype_decides_the_precision(dtype):
    model = small(dtype=dtype, hidden_layer_sizes=np.array([3, 4])).fit(X.astype(np.float32), y)
    assert {array.dtype for array in model.coefs_ + model.intercepts_} == {np.dtype(dtype)}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, "max_iter=30"),
        ({"solver": "lbfgs"}, "max_iter"),
        ({"solver": "lbfgs", "max_fun": 3}, "max_fun"),
    ],
)
def test_warns_at_the_callers_line_when_stopped_short(parameters, message):
    with pytest.warns(ConvergenceWarning, match=message) as caught:
        small(**parameters).fit(X, y)
    assert caught[0].filename == __file__


@SOLVERS
def test_verbose_shows_progress(solver, capsys):
    small(solver=solver, verbose=True).fit(X, y)
    assert "loss=" in capsys.readouterr().err


def test_continuing_needs_the_same_network():
    model = small(warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="same classes"):
        model.fit(X, y % 2)
    with pytest.raises(ValueError, match="hidden_layer_sizes"):
        model.set_params(hidden_layer_sizes=5).partial_fit(X, y)
    with pytest.raises(ValueError, match="balanced"):
        small(class_weight="balanced").partial_fit(X, y, classes=[0, 1, 2])
    assert not hasattr(small(solver="lbfgs"), "partial_fit")


def test_continuing_follows_changed_parameters():
    model = small(solver="lbfgs", warm_start=True).fit(X, y)
    model.set_params(solver="adam", early_stopping=True).fit(X, y)
    model.set_params(solver="sgd", early_stopping=False, dtype="float64").partial_fit(X, y)
    before = model.coefs_[0].copy()
    model.set_params(solver="adam").partial_fit(X, y)
    moved = model.coefs_[0].copy()
    model.set_params(learning_rate_init=1e-300).partial_fit(X, y)
    assert (moved != before).any()
    np.testing.assert_array_equal(model.coefs_[0], moved)


def test_set_params_does_not_change_a_fitted_model():
    changed = (
        small().fit(X, y).set_params(activation="tanh", hidden_layer_sizes=99, dtype="float64")
    )
    assert_same_answers(pickle.loads(pickle.dumps(changed)), small().fit(X, y))


def test_edited_and_replaced_weights_take_effect():
    model = small().fit(X, y)
    model.intercepts_[1][2] = 1e6
    assert (model.predict(X) == 2).all()
    model.intercepts_[1] = np.array([0, 10**6, 0])
    assert (model.predict(X) == 1).all()
    model.intercepts_[1][0] = 10**7
    assert (model.predict(X) == 0).all()
    model.coefs_[0][0, 0] = np.nan
    with pytest.raises(ValueError, match="coefs_ and intercepts_ are finite"):
        model.predict(X)


def test_a_pickled_model_trains_on_as_the_original():
    model = small().fit(X, y)
    restored = pickle.loads(pickle.dumps(model))
    restored._check_state()
    assert restored._current_weights() is restored._current_weights()
    assert_same_answers(restored.partial_fit(X, y), model.partial_fit(X, y))


@pytest.mark.parametrize(
    "change",
    [
        {"coefs_": []},
        {"coefs_": [np.ones((4, 9)), np.ones((8, 3))]},
        {"coefs_": [np.ones((4, 9)), np.full((9, 3), np.nan)]},
        {"intercepts_": [np.ones(9), "text"]},
        {"classes_": np.arange(2)},
        {"classes_": np.arange(0)},
        {"n_features_in_": 5},
        {"_activation": ["relu"]},
        {"t_": -1},
        {"loss_curve_": "text"},
        {"_optimiser": {"moments": [[np.ones((4, 9)), np.ones((10, 3))]]}},
        {"_optimiser": {"moments": [], "n_steps": 2**70, "n_rate_cuts": 0}},
    ],
)
def test_altered_state_is_refused(change):
    altered = MLPClassifier.__new__(MLPClassifier)
    altered.__setstate__({**small(max_iter=1).fit(X, y).__getstate__(), **change})
    with pytest.raises(ValueError, match="inconsistent"):
        altered._check_state()


@pytest.mark.parametrize("labels", [y, y == 0], ids=["three", "two"])
def test_threads_predict_on_one_model_and_rows_do_not_interact(labels):
    model = small(hidden_layer_sizes=(70, 20)).fit(X, labels)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(model.predict_proba, np.split(X, 450)))
    np.testing.assert_array_equal(np.vstack(rows), model.predict_proba(X))


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_memory_holds_no_values_for_all_rows(solver):
    rows, labels = np.tile(X, (100, 10)), np.tile(y, 100)
    model = small(hidden_layer_sizes=64, solver=solver, max_iter=1, n_jobs=2)
    model.fit(rows, labels).predict(rows)
    tracemalloc.start()
    model.fit(rows, labels).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * len(rows)


def test_interrupt_within_an_epoch_keeps_the_earlier_fit():
    model = small().fit(X, y)
    earlier = copy.deepcopy(model)
    model.set_params(hidden_layer_sizes=(1000, 1000), batch_size=1)  # an epoch takes minutes
    timer = threading.Timer(0.3, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.fit(np.tile(X, (500, 1)), np.tile(y, 500))
    assert_same_answers(model, earlier)
