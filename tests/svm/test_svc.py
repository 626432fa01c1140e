"""The estimator's interface: attributes, predictions, probabilities and errors."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context, get_config, svm
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastclf.svm import SVC, LinearSVC
from tests.svm.reference import clusters, documents, kernel_matrix, moons, pair_solutions

_WEIGHTS_ARE_NOT_REPEATS = dict.fromkeys(
    (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")),
    "a weighted row lies in one calibration fold, and its copies in several",
)


@parametrize_with_checks(
    [SVC(tol=1e-12), SVC(kernel="linear", probability=True)],
    expected_failed_checks=lambda model: _WEIGHTS_ARE_NOT_REPEATS if model.probability else {},
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", ["ovr", "ovo"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_attributes_equal_scikit_learns(n_classes, shape):
    X, y = clusters(200, n_classes=n_classes)
    ours, theirs = (
        kind(kernel="linear", tol=1e-9, decision_function_shape=shape).fit(X, y)
        for kind in (SVC, svm.SVC)
    )
    for name in ("support_", "n_support_", "support_vectors_", "classes_", "shape_fit_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), name)
    for name in ("dual_coef_", "coef_", "intercept_", "class_weight_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("n_queries", [1, 7, 3000])
@pytest.mark.parametrize(
    ("parameters", "data"),
    [
        ({"gamma": 2.0}, moons(6000)),
        ({"kernel": "poly", "coef0": 0.5}, clusters(900, 3, 3)),
        ({"kernel": "linear"}, clusters(300, 9, 3)),
        ({"kernel": "sigmoid", "gamma": 0.01}, clusters(300, 9, 3)),
        ({}, clusters(700, 12, 5)),
        ({}, clusters(300, 80, 3)),
        ({"gamma": 0.01}, clusters(500, 80, 6)),
    ],
)
def test_predictions_follow_from_the_attributes(parameters, data, n_queries):
    X, y = data
    model = SVC(**parameters, decision_function_shape="ovo").fit(X, y)
    generator = np.random.default_rng(1)
    queries = X[generator.integers(len(X), size=n_queries)]
    queries = queries + generator.normal(size=queries.shape) * generator.choice(
        [0.1, 1, 30], (n_queries, 1)
    )
    values = np.transpose(
        [
            kernel_matrix(model._kernel, queries, X[rows[beta != 0]]) @ beta[beta != 0] + intercept
            for rows, _, beta, intercept in pair_solutions(model, y)
        ]
    )
    wanted = -values[:, 0] if values.shape[1] == 1 else values
    np.testing.assert_allclose(model.decision_function(queries), wanted, 1e-8, 1e-8)
    winners = np.where(values > 0, *np.triu_indices(len(model.classes_), 1))
    votes = (winners[:, :, None] == model.classes_).sum(axis=1)
    np.testing.assert_array_equal(model.predict(queries), votes.argmax(axis=1))


def test_labels_are_exact_next_to_the_boundary():
    X, y = clusters(1500, 12)
    model = SVC().fit(X, y)
    inside, outside = (X[model.predict(X) == label][:300] for label in (0, 1))
    for _ in range(30):
        middle = (inside + outside) / 2
        is_outside = model.decision_function(middle)[:, None] > 0
        inside, outside = (
            np.where(is_outside, inside, middle),
            np.where(is_outside, middle, outside),
        )
    assert not model.predict(inside).any() and model.predict(outside).all()


def test_break_ties_follows_the_scores():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(90, 2)), np.arange(90) % 5
    queries = generator.normal(size=(2000, 2))
    model = SVC(kernel="linear").fit(X, y)
    by_votes, by_scores = model.predict(queries), model.decision_function(queries).argmax(axis=1)
    assert (by_votes != by_scores).any()
    np.testing.assert_array_equal(model.set_params(break_ties=True).predict(queries), by_scores)
    with pytest.raises(ValueError, match="break_ties must be False"):
        model.set_params(decision_function_shape="ovo").predict(queries)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("parameters", "data"),
    [
        ({"kernel": "linear"}, moons(4000)),
        ({}, moons(2000)),
        ({}, clusters(1600, 6, 4)),
        ({}, clusters(1600, 6, 8)),
        ({"kernel": "linear"}, documents(2400, 3)),
    ],
)
def test_probabilities_are_as_good_as_libsvms(parameters, data):
    X, y = data
    ours, theirs = (
        kind(**parameters, probability=True, random_state=0).fit(X[::2], y[::2])
        for kind in (SVC, svm.SVC)
    )
    found, wanted = ours.predict_proba(X[1::2]), theirs.predict_proba(X[1::2])
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_allclose(np.exp(ours.predict_log_proba(X[1::2])), found)
    assert np.abs(found - wanted).mean() < 0.01
    assert log_loss(y[1::2], found) < 1.03 * log_loss(y[1::2], wanted)
    plain = SVC(**parameters).fit(X[::2], y[::2])
    np.testing.assert_array_equal(ours.decision_function(X), plain.decision_function(X))


def test_calibration_does_not_see_its_own_rows():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(400, 30)), generator.integers(2, size=400)
    model = SVC(C=100, probability=True, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert np.abs(model.predict_proba(X) - 0.5).max() < 0.25


def test_probabilities_need_asking_for():
    model = SVC().fit(*moons(50))
    assert not hasattr(model, "predict_proba") and not hasattr(model, "coef_")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba([[0, 0]])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_weights_equal_repeated_and_dropped_rows(kernel, class_weight):
    X, y = clusters(150, n_classes=3)
    counts = np.arange(150) % 4 * (1 + (y == 1))
    X[0] = 1e200
    weighted, repeated = (
        SVC(kernel=kernel, class_weight=class_weight, tol=1e-9).fit(*data)
        for data in ((X, y, counts), (X.repeat(counts, axis=0), y.repeat(counts)))
    )
    X[0] = 0
    np.testing.assert_allclose(
        weighted.decision_function(X), repeated.decision_function(X), 0, 1e-6
    )
    np.testing.assert_array_equal(weighted.support_vectors_, X[weighted.support_])
    assert counts[weighted.support_].all()


def test_probabilities_follow_the_weights():
    X, y = moons(1500)
    counts = 1 + 7 * y
    found = SVC(probability=True, random_state=0).fit(X, y, counts).predict_proba(X)
    # Calibration makes the mean probability of a class its share among the copies.
    assert np.average(found[:, 1], weights=counts) == pytest.approx(8 / 9, abs=0.005)


def test_a_class_without_weight_is_never_predicted():
    X, y = clusters(150, n_classes=3)
    model = SVC(probability=True, random_state=0).fit(X, y, y != 0)
    assert set(model.predict(X)) == {1, 2}
    assert model.predict_proba(X)[:, 0].max() < 1e-5


def test_sparse_and_dense_queries_agree():
    X = sparse.random_array((200, 20_000), density=0.002, format="csr", random_state=0)
    model = SVC().fit(X, np.arange(200) % 3)
    np.testing.assert_allclose(model.decision_function(X.toarray()), model.decision_function(X))


def test_precomputed_kernels_work_in_cross_validation():
    X, y = clusters(120)
    found = cross_val_predict(SVC(kernel="precomputed"), X @ X.T, y)
    np.testing.assert_array_equal(found, cross_val_predict(SVC(kernel="linear"), X, y))


def test_a_callable_kernel_takes_any_objects():
    words, y = ["aab", "aba", "baa", "bbc", "cbb", "bcb"], [0, 0, 0, 1, 1, 1]

    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    assert SVC(kernel=shared_letters).fit(words, y).predict(["a", "c"]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="one value for each row"):
        SVC(kernel=lambda A, B: np.ones((2, 3))).fit(words, y)


def _product(A, B):
    return np.asarray(A) @ np.asarray(B).T


def test_a_callable_kernel_keeps_only_its_support_vectors():
    X, y = clusters(200, n_classes=3)
    model = pickle.loads(pickle.dumps(SVC(kernel=_product, tol=1e-9).fit(X, y)))
    stored = pickle.dumps(model)
    kept = [row for row in range(len(X)) if X[row].tobytes() in stored]
    assert kept == sorted(model.support_) and len(kept) < len(X)
    wanted = SVC(kernel="linear", tol=1e-9).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), wanted, atol=1e-6)


def test_a_callable_kernel_that_reads_the_whole_training_set_still_gets_it():
    X, y = clusters(200)
    model = SVC(kernel=lambda A, B: A @ B.T / B.var(), tol=1e-9).fit(X, y)
    wanted = SVC(kernel="linear", C=1 / X.var(), tol=1e-9).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), wanted, atol=1e-6)


def test_a_callable_kernel_that_serves_only_square_matrices_scores_its_training_rows():
    X, y = [[2, 0], [1, 0], [0, 1], [0, 2], [3, 0]], [1, 1, 2, 2, 1]
    model = SVC(kernel=lambda A, B: _product(A, B) * (len(A) == len(B))).fit(X, y)
    assert model.score(X, y) == 1


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="needs scikit-learn 1.9")
@pytest.mark.parametrize("interface", ["sparray", "spmatrix"])
def test_sparse_attributes_follow_the_configured_interface(interface):
    X, y = clusters(60)
    with config_context(sparse_interface=interface):
        model = SVC(kernel="linear").fit(sparse.csr_array(X), y)
        thinned = LinearSVC().fit(X, y).sparsify().coef_
        for found in (model.support_vectors_, model.dual_coef_, model.coef_, thinned):
            assert isinstance(found, getattr(sparse, interface))


def test_replaced_attributes_take_effect_or_are_refused():
    X, y = moons(100)
    model = SVC().fit(X, y)
    before = model.decision_function(X)
    model.set_params(kernel="poly", gamma=9.0)
    model.dual_coef_, model.intercept_ = 2 * model.dual_coef_, 2 * model.intercept_
    np.testing.assert_allclose(model.decision_function(X), 2 * before)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).decision_function(X), 2 * before)
    model.n_support_ = model.n_support_ + 1
    with pytest.raises(ValueError, match="inconsistent"):
        model.predict(X)


@pytest.mark.parametrize(
    ("parameters", "scale", "message"),
    [
        ({"kernel": "poly", "gamma": 1.0}, 1e120, "scale the features"),
        ({"kernel": "linear"}, 1e200, "scale the features"),
        ({}, 1e200, "gamma='scale'"),
        ({"kernel": "precomputed"}, 1, "square"),
        ({"class_weight": {0: 0, 1: 1}}, 1, "at most 1 class"),
        ({"C": 0}, 1, "'C' parameter"),
    ],
)
def test_impossible_fits_name_their_cause(parameters, scale, message):
    X, y = moons(300)
    with pytest.raises(ValueError, match=message):
        SVC(**parameters).fit(X * scale, y)


def test_overflowing_queries_are_refused():
    model = SVC(kernel="poly").fit(*moons(100))
    for n_rows in (1, 5000):
        with pytest.raises(ValueError, match="overflows"):
            model.predict(np.full((n_rows, 2), 1e200))


def test_verbose_shows_progress(capsys):
    SVC(verbose=True).fit(*clusters(90, n_classes=3))
    assert "3/3" in capsys.readouterr().err
