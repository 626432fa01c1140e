import numpy as np
import pytest
from sklearn import neural_network
from sklearn.datasets import load_digits, load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastclf.neural_network import MLPClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
DIGITS, NUMBERS = load_digits(return_X_y=True)
X, y = DIGITS[:330] / 16, NUMBERS[:330]


@parametrize_with_checks([MLPClassifier(max_iter=100), MLPClassifier(solver="lbfgs")])
def test_estimator_checks(estimator, check):
    check(estimator)


def pair(**parameters):
    parameters = {"hidden_layer_sizes": (21, 13), "random_state": 0, "alpha": 0.1, **parameters}
    return MLPClassifier(dtype="float64", **parameters), neural_network.MLPClassifier(**parameters)


def assert_same_model(ours, theirs):
    for name in ("coefs_", "intercepts_"):
        for got, want in zip(getattr(ours, name), getattr(theirs, name), strict=True):
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-9)
    np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-9)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    for name in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_", "best_loss_"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name))


SOLVERS = [
    {},
    {"beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3},
    {"solver": "sgd"},
    {"solver": "sgd", "nesterovs_momentum": False, "momentum": 0.7},
    {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2},
]


def test_same_parameters_and_defaults():
    assert (
        neural_network.MLPClassifier().get_params().items() <= MLPClassifier().get_params().items()
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_one_step_from_equal_weights(solver):
    assert_same_model(*(m.fit(X, y) for m in pair(max_iter=1, batch_size=len(X), **solver)))


@pytest.mark.parametrize("labels", [y, y % 2], ids=["ten", "two"])
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_whole_epochs(solver, activation, labels):
    models = pair(max_iter=3, batch_size=64, activation=activation, **solver)
    assert_same_model(*(model.fit(X, labels) for model in models))


@pytest.mark.parametrize(
    "parameters",
    [
        {"tol": 0.02, "n_iter_no_change": 2, "learning_rate_init": 0.02},
        {"tol": 0.1, "n_iter_no_change": 1, "solver": "sgd", "learning_rate": "adaptive"},
        {"tol": 1.0, "shuffle": False, "hidden_layer_sizes": ()},
    ],
)
def test_stopping_rule(parameters):
    ours, theirs = (model.fit(X, y) for model in pair(**parameters))
    assert ours.n_iter_ < 100
    assert_same_model(ours, theirs)


def test_early_stopping():
    models = pair(early_stopping=True, learning_rate_init=0.02, n_iter_no_change=3)
    ours, theirs = (model.fit(X, y % 2) for model in models)
    assert_same_model(ours, theirs)
    assert ours.validation_scores_ == pytest.approx(theirs.validation_scores_)
    assert ours.best_validation_score_ == pytest.approx(theirs.best_validation_score_)


@pytest.mark.parametrize("solver", SOLVERS)
def test_partial_fit(solver):
    models = pair(batch_size=40, **solver)
    for model in models:
        for part in np.array_split(np.arange(len(X)), 3):
            model.partial_fit(X[part], y[part], classes=np.arange(10))
    models[1].n_iter_ = 1  # older releases count on across calls
    assert_same_model(*models)


def test_warm_start():
    ours, theirs = (m.fit(X, y).fit(X[::-1], y[::-1]) for m in pair(max_iter=2, warm_start=True))
    assert len(ours.loss_curve_) == 4
    assert_same_model(ours, theirs)


@pytest.mark.skipif(
    "sample_weight" not in neural_network.MLPClassifier.fit.__doc__, reason="needs 1.7"
)
def test_sample_weight_in_one_batch():
    weights = np.random.default_rng(0).uniform(0.1, 1.5, len(X))
    weights *= len(X) / weights.sum()
    models = pair(max_iter=3, batch_size=len(X))
    assert_same_model(*(model.fit(X, y, sample_weight=weights) for model in models))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_lbfgs_reaches_the_optimum_of_a_convex_problem(dtype):
    flowers, kinds = load_iris(return_X_y=True)
    ours, theirs = pair(solver="lbfgs", hidden_layer_sizes=(), alpha=1.0, max_iter=500)
    ours.set_params(dtype=dtype).fit(flowers, kinds)
    assert ours.loss_ == pytest.approx(theirs.fit(flowers, kinds).loss_, abs=1e-4)
    assert ours.n_iter_ < 1.5 * theirs.n_iter_


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
def test_float32_is_level_in_loss_and_accuracy_over_seeds(solver):
    figures = np.zeros((2, 2))
    for seed in range(4):
        models = pair(solver=solver, max_iter=50, learning_rate_init=0.02, random_state=seed)
        models[0].set_params(dtype="float32")
        for totals, model in zip(figures, models, strict=True):
            model.fit(X, y)
            totals += model.loss_ / 4, model.score(DIGITS[330:] / 16, NUMBERS[330:]) / 4
    assert figures[0, 0] < 1.05 * figures[1, 0]
    assert figures[0, 1] > figures[1, 1] - 0.01
