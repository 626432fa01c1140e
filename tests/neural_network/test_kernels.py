import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, log_softmax

from fastclf._compute import cpu, softmax
from fastclf._data.rows import as_rows
from fastclf.neural_network import MLPClassifier, _backprop
from fastclf.neural_network._backprop import Backprop, TrainingSet
from fastclf.neural_network._fitted import output_width
from fastclf.neural_network._packing import Weights, architecture
from fastclf.neural_network._predict import answer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FUNCTIONS = {
    "identity": lambda z: z,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
}


def random_case(n_rows, widths, n_classes, activation, loss="log_loss", dtype=np.float64):
    rng = np.random.RandomState(0)
    shape = architecture((*widths, output_width(n_classes)), np.dtype(dtype))
    weights = Weights(shape, activation, n_classes)
    weights.initialise(rng)
    X = rng.normal(size=(n_rows, widths[0])) * (rng.rand(n_rows, widths[0]) < 0.6)
    codes = rng.randint(n_classes, size=n_rows).astype(np.int32)
    return weights, TrainingSet(X, codes, rng.uniform(0.1, 3, n_rows), loss, 0.3)


def naive_log_proba(weights, X, activation):
    for coef, intercept in zip(weights.coefs, weights.intercepts, strict=True):
        logits = X @ coef + intercept
        X = FUNCTIONS[activation](logits)
    return log_softmax(np.c_[0 * logits, logits] if logits.shape[1] == 1 else logits, axis=1)


def naive_objective(weights, training, activation):
    log_proba = naive_log_proba(weights, training.X, activation)
    targets = np.eye(log_proba.shape[1])[training.codes]
    if training.loss == "log_loss":
        losses = -(targets * log_proba).sum(axis=1)
    else:
        losses = ((np.exp(log_proba) - targets)[:, -len(weights.intercepts[-1]) :] ** 2).sum(1) / 2
    penalty = training.alpha / 2 * sum((coef**2).sum() for coef in weights.coefs)
    return (losses @ training.row_weights + penalty) / training.row_weights.sum()


def objective_and_gradient(weights, training, n_threads=1):
    n_rows = len(training.codes)
    backprop = Backprop(
        weights, training._replace(X=as_rows(training.X)), np.arange(n_rows), n_rows, n_threads
    )
    return backprop.evaluate(weights.flat)


@pytest.mark.parametrize("n_classes", [2, 3, 19])
@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
@pytest.mark.parametrize("activation", FUNCTIONS)
def test_gradient_against_finite_differences(activation, loss, n_classes):
    weights, training = random_case(23, (3, 5, 4), n_classes, activation, loss)
    value, gradient = objective_and_gradient(weights, training)
    assert value == pytest.approx(naive_objective(weights, training, activation), rel=1e-13)
    expected = weights.shape.pack()
    for at in np.flatnonzero(weights.flat):
        start = weights.flat[at]
        for sign in (1, -1):
            weights.flat[at] = start + sign * 1e-6
            expected[at] += sign * naive_objective(weights, training, activation) / 2e-6
        weights.flat[at] = start
    np.testing.assert_allclose(gradient, expected, atol=2e-9)


SHAPES = [
    (1, (1,), 2),
    (5, (16, 1, 32), 17),
    (7, (47, 48, 49), 3),
    (61, (128, 65, 12, 11), 300),
    (385, (9, 33), 2),
    (37, (50,), 2),
    (101, (4, 1, 112), 2),
    (1153, (400, 80, 24), 16),
]


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2e-5), (np.float64, 1e-8)])
@pytest.mark.parametrize(("n_rows", "widths", "n_classes"), SHAPES)
def test_edges_of_tiles_bands_and_passes(n_rows, widths, n_classes, dtype, error, layout):
    weights, training = random_case(n_rows, widths, n_classes, "tanh", dtype=dtype)
    X = layout(training.X.astype(dtype if n_rows % 5 else np.float64))
    expected = naive_log_proba(weights, training.X, "tanh")
    probabilities = answer(weights, as_rows(X), softmax.PROBABILITIES, 2)
    np.testing.assert_allclose(np.log(probabilities), expected, 0, error)
    np.testing.assert_array_equal(
        answer(weights, as_rows(X), softmax.LABELS, 2), expected.argmax(axis=1)
    )

    value, gradient = objective_and_gradient(weights, training._replace(X=X), 3)
    assert value == pytest.approx(naive_objective(weights, training, "tanh"), abs=error)
    assert not gradient[weights.flat == 0].any()
    moved = Weights(architecture(weights.shape.widths, np.dtype(float)), "tanh", n_classes)
    rng = np.random.default_rng(0)
    directions = [rng.normal(size=m.shape) for m in weights.shape.matrices(gradient)]
    slope = 0
    for sign in (1, -1):
        moved.assign(weights.coefs, weights.intercepts)
        moved.flat += sign * 1e-6 * moved.shape.pack(directions)
        slope += sign * naive_objective(moved, training, "tanh") / 2e-6
    assert gradient @ weights.shape.pack(directions) == pytest.approx(slope, abs=error)


def moderate_fit(n_jobs, layout=np.asarray, n_classes=5, **parameters):
    _, training = random_case(1010, (30,), n_classes, "relu")
    model = MLPClassifier((70, 50), max_iter=3, random_state=0, n_jobs=n_jobs, **parameters)
    model.fit(layout(training.X), training.codes, training.row_weights)
    return np.r_[model.loss_, model.predict_proba(layout(training.X)).ravel()]


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"n_classes": 2},
        {"solver": "sgd", "batch_size": 900},
        {"solver": "lbfgs"},
        {"early_stopping": True},
    ],
)
@_backprop.choose_route.forced(99)
def test_same_bits_on_any_thread_count_and_from_sparse_input(parameters):
    expected = moderate_fit(1, **parameters)
    for n_jobs, layout in [(2, np.asarray), (7, np.asarray), (3, sparse.csc_matrix)]:
        np.testing.assert_array_equal(moderate_fit(n_jobs, layout, **parameters), expected)


@_backprop.choose_route.forced(99)
def test_one_thread_finishes_when_the_others_never_start(monkeypatch):
    expected, workers = moderate_fit(1), []

    def run_last_worker_only(task, n_tasks, n_threads, long):
        workers.append(n_tasks)
        task(n_tasks - 1, 0)

    monkeypatch.setattr(_backprop, "run_tasks", run_last_worker_only)
    np.testing.assert_array_equal(moderate_fit(3), expected)
    assert min(workers) > 1


@pytest.mark.skipif(not cpu.IS_X86, reason="other processors keep their mode")
def test_denormals_are_flushed_inside_the_kernels_only():
    _, training = random_case(1000, (2,), 2, "relu")
    model = MLPClassifier(8, alpha=0, batch_size=1, random_state=0, n_jobs=1)
    model.partial_fit(training.X, training.codes, classes=[0, 1])
    model.intercepts_[0][:4] = -100  # these units die, and their momentum decays
    model.partial_fit(training.X, training.codes).predict(training.X)
    assert not (model._optimiser["moments"][0][0][:, :4].view(np.int32) << 1).any()
    assert (np.full(1, 1e-37, np.float32) / 1000).view(np.int32) != 0
