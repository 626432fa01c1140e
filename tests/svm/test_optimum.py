"""Every route reaches the optimum that LIBSVM reaches."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from fastclf.svm import SVC
from fastclf.svm._routes import FEATURE_MAP, LOW_RANK, PairRoute, choose_route
from tests.svm.reference import (
    assert_optimal,
    clusters,
    dense,
    documents,
    kernel_matrix,
    moons,
    objectives,
)

KERNELS = {
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly"},
    "full poly": {"kernel": "poly", "degree": 2, "coef0": 1.5},
    "rbf": {"C": 3.0},
    "sigmoid": {"kernel": "sigmoid", "gamma": 0.01, "coef0": -0.5},
}


def assert_matches_libsvm(model, X, y, weights=None):
    shared = {"kernel": model.kernel, "C": model.C}
    shared["class_weight"] = dict(zip(model.classes_, model.class_weight_, strict=True))
    _, gamma, coef0, degree = model._kernel
    theirs = svm.SVC(**shared, gamma=gamma, coef0=coef0, degree=degree).fit(X, y, weights)
    ours, rivals = (objectives(m, model._kernel, X, y) for m in (model, theirs))
    assert (ours <= rivals + 1e-4 * np.abs(rivals)).all()
    assert_optimal(model, X, y, 1.0 if weights is None else weights)
    generator = np.random.default_rng(0)
    queries = X[generator.integers(X.shape[0], size=500 if sparse.issparse(X) else 3000)]
    if not sparse.issparse(X):
        queries = queries + generator.normal(0, 0.3, queries.shape)
    assert np.mean(model.predict(queries) == theirs.predict(queries)) >= 0.999


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("solver", ["auto", "smo"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_matches_libsvm(kernel, solver, n_classes, weighted):
    X, y = clusters(500, n_classes=n_classes)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y)) if weighted else None
    model = SVC(**KERNELS[kernel], solver=solver, class_weight="balanced" if weighted else None)
    assert_matches_libsvm(model.fit(X, y, weights), X, y, weights)
    assert solver == "auto" or set(model.route_) == {"smo"}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("parameters", "n_rows", "route"),
    [
        ({"kernel": "linear", "C": 0.025}, 4000, "feature_map"),
        ({"kernel": "poly", "C": 0.01}, 3000, "feature_map"),
        ({"kernel": "poly", "coef0": 1.0, "degree": 2, "C": 0.1}, 3000, "feature_map"),
        ({"gamma": 2.0, "solver": "smo"}, 4000, "smo"),
        ({"gamma": 2.0, "solver": "smo", "shrinking": False, "cache_size": 0.1}, 3500, "smo"),
    ],
)
def test_large_problems_match_libsvm(parameters, n_rows, route, weighted):
    X, y = moons(n_rows)
    weights = np.random.default_rng(0).uniform(0.2, 3, n_rows) if weighted else None
    model = SVC(**parameters).fit(X, y, weights)
    assert model.route_.tolist() == [route]
    assert_matches_libsvm(model, X, y, weights)


@pytest.mark.parametrize("weighted", [False, True])
def test_low_rank_route_matches_libsvm(weighted):
    X, y = moons(4000)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y)) if weighted else None
    with choose_route.forced(PairRoute(newton=LOW_RANK)):
        model = SVC(gamma=1.0).fit(X, y, weights)
    assert model.route_.tolist() == ["low_rank"]
    assert_matches_libsvm(model, X, y, weights)


def test_low_rank_route_gives_way_to_a_narrow_kernel():
    X, y = moons(2500)
    with choose_route.forced(PairRoute(newton=LOW_RANK)):
        model = SVC(gamma=200.0).fit(X, y)
    assert model.route_.tolist() == ["smo"]
    assert_optimal(model, X, y)


def test_classes_far_apart_need_no_landmarks():
    X, y = clusters(30_000, 4)
    X[:, 0] += 25 * y
    model = SVC().fit(X, y)
    assert model.route_.tolist() == ["smo"]
    assert_optimal(model, X, y)


@pytest.mark.parametrize("C", [1e-3, 1.0, 10.0])
@pytest.mark.parametrize("form", ["sparse", "dense", "weighted"])
def test_coordinate_descent_matches_libsvm(form, C):
    X, y = documents(600, 3)
    X = X[:, :150].toarray() + 0.5 if form == "dense" else X
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y)) if form == "weighted" else None
    with choose_route.forced(PairRoute(passes=5000)):
        model = SVC(kernel="linear", C=C).fit(X, y, weights)
    assert set(model.route_) == {"coordinate_descent"}
    assert_matches_libsvm(model, X, y, weights)


def test_sparse_rows_on_which_coordinate_descent_crawls_go_on_to_newtons_method():
    X, y = documents(600)
    X = sparse.hstack([X[:, :300], np.random.default_rng(0).normal(40, 10, (600, 1))], "csr")
    with choose_route.forced(PairRoute(passes=100, newton=FEATURE_MAP)):
        model = SVC(kernel="linear").fit(X, y)
    assert model.route_.tolist() == ["feature_map"]
    assert_optimal(model, X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_text_matches_libsvm_however_many_columns_are_empty(kernel):
    X, y = documents(700)
    model = SVC(kernel=kernel, gamma=1.0).fit(X, y)
    assert model.route_.tolist() == ["coordinate_descent" if kernel == "linear" else "smo"]
    assert_matches_libsvm(model, X, y)
    wide = sparse.csr_array((X.data, X.indices * 500_000, X.indptr), (700, 2**31 - 1))
    found = SVC(kernel=kernel, gamma=1.0).fit(wide, y).decision_function(wide)
    np.testing.assert_allclose(found, model.decision_function(X), atol=2e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("form", "largest"), [("narrow", 30), ("narrow", 400), ("wide", 30), ("sparse", 30)]
)
def test_many_classes_beside_a_large_one_match_libsvm(kernel, form, largest):
    generator, depth = np.random.default_rng(0), 6 if form == "narrow" else 90
    sizes = np.append(generator.integers(1, largest, 42 if largest < 100 else 8), 200)
    y = generator.permutation(generator.permutation(len(sizes)).repeat(sizes))
    X = generator.normal(1, 1, (len(y), depth)) + 2 * generator.normal(size=(len(sizes), depth))[y]
    if form == "sparse":
        X = sparse.csr_matrix(X * (generator.random(X.shape) < 0.05))
    weights = generator.uniform(0.2, 3, len(y))
    model = SVC(kernel=kernel, tol=1e-5).fit(X, y, weights)
    assert_optimal(model, X, y, weights)
    theirs = svm.SVC(kernel=kernel, gamma=model._kernel.gamma, tol=1e-5).fit(X, y, weights)
    assert np.mean(model.predict(X) == theirs.predict(X)) >= 0.995


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("n_rows", "n_columns", "n_classes"), [(600, 300, 3), (3300, 20, 2)])
def test_wide_rows_match_libsvm(n_rows, n_columns, n_classes, dtype):
    X, y = clusters(n_rows, n_columns, n_classes)
    X = X.astype(dtype)
    assert_matches_libsvm(SVC().fit(X, y), X, y)


@pytest.mark.parametrize("kernel", KERNELS)
def test_sparse_rows_match_libsvm(kernel):
    X = sparse.random_array((300, 9000), density=0.004, format="csr", random_state=0)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # for LIBSVM
    y = np.arange(300) % 3
    model = SVC(**KERNELS[kernel]).fit(X, y)
    assert sparse.issparse(model.support_vectors_)
    assert_matches_libsvm(model, X, y)


def test_precomputed_and_callable_kernels_equal_the_built_in_one():
    X, y = clusters(400, n_classes=3)

    def gaussian(A, B):
        return kernel_matrix(("rbf", 0.2, 0, 0), A, B)

    wanted = SVC(gamma=0.2, tol=1e-8).fit(X, y).decision_function(X[:50])
    stored = SVC(kernel="precomputed", tol=1e-8).fit(gaussian(X, X), y)
    np.testing.assert_allclose(stored.decision_function(gaussian(X[:50], X)), wanted, atol=1e-6)
    called = SVC(kernel=gaussian, tol=1e-8).fit(X, y)
    np.testing.assert_allclose(called.decision_function(X[:50]), wanted, atol=1e-6)


@pytest.mark.parametrize("tol", [1e-1, 1e-6])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_tolerance_is_met(kernel, tol):
    X, y = moons(3200)
    assert_optimal(SVC(kernel=kernel, tol=tol).fit(X, y), X, y)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("n_rows", [60, 1200])
@pytest.mark.parametrize("flaw", ["opposed", "identical", "constant", "zero weights", "lone row"])
def test_degenerate_data_reaches_the_optimum(flaw, n_rows, kernel):
    X, y = clusters(n_rows, 3)
    weights = np.ones(n_rows)
    if flaw == "opposed":
        X[1::2], y[1::2] = X[::2], 1 - y[::2]
    elif flaw == "identical":
        X[:] = 2.5
    elif flaw == "constant":
        X[:, 1] = 7
    elif flaw == "zero weights":
        weights[::3] = 0
    else:
        y = (np.arange(n_rows) == 5).astype(int)
    assert_optimal(SVC(kernel=kernel).fit(X, y, weights), X, y, weights)


def test_unscaled_columns_reach_the_optimum():
    generator = np.random.default_rng(3)
    X = generator.normal([40, 5e5, 3e5], [10, 2e5, 1e5], (60, 3))
    y = (X[:, 0] + generator.normal(0, 8, 60) > 40).astype(int)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = SVC(kernel="linear").fit(X, y)
    signs = 2 * y - 1
    cost = (model.coef_**2).sum() / 2 + np.maximum(0, 1 - signs * model.decision_function(X)).sum()
    assert cost == pytest.approx(np.abs(model.dual_coef_).sum() - (model.coef_**2).sum() / 2, 1e-2)


def test_a_hard_margin_separates():
    X, y = clusters(200)
    X[:, 0] += 30 * y
    model = SVC(kernel="linear", C=np.inf).fit(X, y)
    assert ((2 * y - 1) * model.decision_function(X)).min() == pytest.approx(1, abs=1e-3)


def test_a_hopeless_problem_warns_and_suggests_scaling():
    X, y = clusters(40, 2)
    X[1::2], y[1::2] = X[::2], 1 - y[::2]
    with pytest.warns(ConvergenceWarning, match="scale the features"):
        model = SVC(C=np.inf).fit(X, y)
    assert model.fit_status_ == 1 and model.violation_[0] > model.tol


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_max_iter_stops_with_a_warning(kernel):
    with pytest.warns(ConvergenceWarning, match="max_iter=7"):
        model = SVC(kernel=kernel, max_iter=7).fit(*moons(500))
    assert model.n_iter_.tolist() == [7]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_large_offset_changes_nothing(kernel):
    X, y = moons(1000)
    near, far = (SVC(kernel=kernel, gamma=2.0).fit(X + shift, y) for shift in (0, 1e8))
    np.testing.assert_allclose(far.decision_function(X + 1e8), near.decision_function(X), atol=5e-3)


@pytest.mark.parametrize(
    ("parameters", "data"),
    [
        ({"kernel": "poly"}, moons(150_000)),
        ({"gamma": 2.0}, moons(30_000)),
        ({}, clusters(3500, 20)),
        ({}, clusters(900, 100, 4)),
        ({}, clusters(900, 10, 30)),
        ({}, documents(2500)),
        ({"kernel": "linear"}, documents(900, 3)),
    ],
)
def test_threads_do_not_change_the_model(parameters, data):
    one, three = (
        SVC(**parameters, probability=True, random_state=0, n_jobs=n).fit(*data) for n in (1, 3)
    )
    for name in ("support_", "dual_coef_", "intercept_", "probA_", "n_iter_"):
        np.testing.assert_array_equal(dense(getattr(one, name)), dense(getattr(three, name)), name)


@pytest.mark.parametrize(
    ("parameters", "data"),
    [
        ({"kernel": "linear"}, moons(3000)),
        ({}, moons(3200)),
        ({"kernel": "linear"}, documents(500)),
        ({"probability": True, "random_state": 0}, clusters(600, 8, 3)),
    ],
)
def test_sweep_along_c_gives_each_optimum(parameters, data):
    values, seen = [1.0, 0.01, 30.0, 0.1, 1.0, 3.0], []
    for position, model in SVC(**parameters)._sweep("C", values, *data):
        seen.append(position)
        assert values[position] == model.C
        assert_optimal(model, *data)
        plain = SVC(**parameters, C=values[position]).fit(*data)
        assert np.mean(model.predict(data[0]) == plain.predict(data[0])) >= 0.998
        np.testing.assert_allclose(model.probA_, plain.probA_, rtol=0.02)
    assert sorted(seen) == list(range(len(values)))


@pytest.mark.parametrize("seed", range(8))
def test_rounding_does_not_pin_an_intercept_that_is_free_to_move(seed):
    """Every row is at its bound, so LIBSVM's rule is the middle of the optimal intercepts."""
    X = np.random.default_rng(seed).normal(size=(300, 3))
    y = np.arange(300) % 2
    weights = np.where(y, np.tile([0.1, 0.1, 0.7, 0.7, 0.4, 0.4], 50), 0.4)
    model = SVC(C=0.01).fit(X, y, weights)
    np.testing.assert_array_equal(np.abs(model.dual_coef_[0]), 0.01 * weights[model.support_])
    gaps = 2 * y - 1 - (model.decision_function(X) - model.intercept_)
    assert model.intercept_[0] == pytest.approx(
        (gaps[y == 0].max() + gaps[y == 1].min()) / 2, abs=1e-6
    )
