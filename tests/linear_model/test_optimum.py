"""Every route to the optimum, against the conditions that define it and against scikit-learn."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, linear_model, preprocessing
from threadpoolctl import threadpool_limits

from fastclf import LogisticRegression
from tests.linear.naive import LAYOUTS, distance_from_optimality, make_data, objective
from tests.versions import IS_OLD_SKLEARN

pytestmark = pytest.mark.filterwarnings("error")
ROUTES = {
    "newton": (300, 5, 2),
    "newton, many classes": (300, 4, 4),
    "newton from a sample": (40_000, 3, 2),
    "narrow": (2000, 20, 7),
    "wide": (1500, 90, 2),
    "wider": (600, 150, 2),
    "wide, many classes": (800, 150, 6),
    "more columns than rows": (60, 900, 3),
    "sparse": (1000, 400, 2, 0.03),
    "sparse, many classes": (1000, 300, 5, 0.03),
}


def fit_reference(X, y, weights=None, **parameters):
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return linear_model.LogisticRegression(**parameters).fit(X, y, weights)


def route_data(route):
    X, y = make_data(*ROUTES[route])
    return sparse.csr_array(X) if "sparse" in route else X, y


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_conditions_of_optimality_hold(route, l1_ratio, fit_intercept):
    X, y = route_data(route)
    weights = None if fit_intercept else np.random.default_rng(0).uniform(0, 2, len(y))
    model = LogisticRegression(C=0.5, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-8)
    assert distance_from_optimality(model.fit(X, y, weights), X, y, weights) < 1e-6
    assert fit_intercept or not model.intercept_.any()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("C", [1e-3, 1.0, 100.0])
def test_the_default_tolerance_beats_scikit_learn(route, C):
    X, y = route_data(route)
    ours, theirs = LogisticRegression(C=C).fit(X, y), fit_reference(X, y, C=C)
    assert objective(ours, X, y, C) <= objective(theirs, X, y, C) * (1 + 1e-12)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("C", [0.1, 10.0])
def test_the_default_tolerance_beats_liblinears_lasso(route, C):
    X, y = route_data(route)
    parameters, y = {"C": C, "l1_ratio": 1, "solver": "liblinear", "random_state": 0}, y == 1
    older = {"penalty": "l1", "l1_ratio": None} if IS_OLD_SKLEARN else {}
    ours, theirs = (
        C * np.logaddexp(0, (1 - 2 * y) * model.decision_function(X)).sum()
        + abs(np.c_[model.coef_, model.intercept_]).sum()
        for model in (
            LogisticRegression(**parameters).fit(X, y),
            fit_reference(X, y, **parameters | older),
        )
    )
    assert ours <= theirs * (1 + 1e-9)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_unscaled_tables_converge(name, layout):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X = np.float64(np.float32(X))
    best = objective(fit_reference(X, y, solver="newton-cholesky", tol=1e-10), X, y)
    ours = objective(LogisticRegression().fit(LAYOUTS[layout](X), y), X, y)
    assert ours == pytest.approx(best, 2e-5)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("n_features", [3, 9])
def test_outliers_and_rare_classes_converge(n_features, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, n_features))
    y = (X[:, 0] + X[:, 1] > rng.logistic(size=len(X)) / 9).astype(int)
    for rare in (2, 3):
        y[rare * 5 :][:5], X[rare * 5 :][:5, rare - 1] = rare, rng.normal(300, 50, 5)
    X[-20:] *= 500
    model = LogisticRegression(l1_ratio=l1_ratio, tol=1e-8).fit(X, y)
    assert distance_from_optimality(model, X, y) < 1e-6


@pytest.mark.parametrize("route", ["newton", "narrow", "wide", "sparse"])
def test_units_and_offsets_do_not_matter_without_a_penalty(route):
    X, y = make_data(*ROUTES[route]) if route != "sparse" else make_data(2000, 40, 2, 0.1)
    plain = LogisticRegression(C=np.inf, tol=1e-6).fit(X, y).predict_proba(X)
    for largest in (8, 150):
        units = np.logspace(-largest, largest, X.shape[1])
        changed = sparse.csr_array(X * units) if route == "sparse" else (X + 1e6) * units
        model = LogisticRegression(C=np.inf, tol=1e-6).fit(changed, y)
        np.testing.assert_allclose(model.predict_proba(changed), plain, atol=1e-5)


@pytest.mark.parametrize(
    ("solver", "penalty", "n_classes"),
    [
        *((solver, "l2", 3) for solver in ("lbfgs", "newton-cg", "newton-cholesky", "sag", "saga")),
        ("lbfgs", None, 3),
        ("saga", "l1", 2),
        ("saga", "elasticnet", 3),
        ("liblinear", "l1", 2),
        ("liblinear", "l2", 2),
    ],
)
def test_each_solver_name_reaches_that_solvers_optimum(solver, penalty, n_classes):
    X, y = make_data(150, 6, n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    parameters = {"solver": solver, "penalty": penalty, "class_weight": {0: 2.0}, "tol": 1e-10}
    parameters |= {"C": 0.1} if penalty else {}
    parameters |= {"l1_ratio": 0.3} if penalty == "elasticnet" else {}
    parameters |= {"intercept_scaling": 5} if solver == "liblinear" else {}
    ours = LogisticRegression(**parameters).fit(X + 0.5, y, weights)
    if "penalty" not in linear_model.LogisticRegression().get_params():  # from its version 1.10
        del parameters["penalty"]
        parameters |= {"l1": {"l1_ratio": 1}, None: {"C": np.inf}}.get(penalty, {})
    theirs = fit_reference(X + 0.5, y, weights, max_iter=5000, random_state=0, **parameters)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "l2"}, {}),
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "elasticnet", "l1_ratio": 0.4}, {"l1_ratio": 0.4}),
    ],
)
def test_both_spellings_of_a_penalty_agree_without_warnings(older, newer):
    X, y = make_data()
    first, second = (LogisticRegression(**spelling).fit(X, y) for spelling in (older, newer))
    np.testing.assert_array_equal(first.coef_, second.coef_)


def test_known_odds_ratios_of_iris():
    X, y = datasets.load_iris(return_X_y=True)
    known = [[0.06661, 10.217], [1.8455, 0.20792], [8.135, 0.47074]]
    np.testing.assert_allclose(LogisticRegression().fit(X[:, :2], y).odds_ratios(), known, 1e-3)


@pytest.mark.parametrize("route", ["newton", "narrow", "wide", "sparse"])
def test_weights_count_as_copies(route):
    X, y = route_data(route)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    copies = np.repeat(np.arange(len(y)), counts)
    weighted = LogisticRegression(tol=1e-8, class_weight="balanced").fit(X, y, counts)
    repeated = LogisticRegression(tol=1e-8, class_weight="balanced").fit(X[copies], y[copies])
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-6)


@pytest.mark.parametrize("route", ["newton", "narrow", "wide"])
def test_constant_and_repeated_columns(route):
    X, y = route_data(route)
    plain = LogisticRegression(C=np.inf, tol=1e-6).fit(X, y)
    padded = np.c_[X, X[:, 0], np.full(len(X), 7.1)]
    model = LogisticRegression(C=np.inf, tol=1e-6).fit(padded, y)
    assert not model.coef_[:, -1].any()
    np.testing.assert_allclose(model.predict_proba(padded), plain.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_sweep_along_c_equals_separate_fits(route, l1_ratio):
    X, y = route_data(route)
    values = [1.0, 0.01, 3.0, 0.1, 0.1, 1e-4, 0.3, 10.0]
    base, seen = LogisticRegression(l1_ratio=l1_ratio), []
    for position, model in base._sweep("C", values, X, y):
        C = values[position]
        alone = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y)
        best = objective(alone, X, y, C, l1_ratio)
        assert objective(model, X, y, C, l1_ratio) == pytest.approx(best, 1e-4)
        assert l1_ratio or len(model.coef_) == 1 or abs(model.coef_.sum(0)).max() < 1e-6
        seen.append(position)
    assert sorted(seen) == list(range(len(values))) and not hasattr(base, "coef_")


@pytest.mark.parametrize(
    ("name", "n_columns", "degree", "C", "optimum"),
    [
        ("breast_cancer", 20, 2, 10, 58.3552),
        ("breast_cancer", 15, 3, 1, 0.478797),
        ("wine", 13, 3, 10, 3.43546e-4),
    ],
)
def test_a_lasso_on_products_of_unscaled_columns_converges(name, n_columns, degree, C, optimum):
    """Coordinate descent alone stalls here, far above the optimum."""
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X = preprocessing.PolynomialFeatures(degree).fit_transform(X[:, :n_columns])

    def reached(**options):
        model = LogisticRegression(C=C, l1_ratio=1, **options).fit(X, y)
        return -C * model.predict_log_proba(X)[np.arange(len(y)), y].sum() + abs(model.coef_).sum()

    # The optima that Newton's method finds with the Hessian of all parameters. Near zero, the
    # default `tol` allows a mean loss 1e-9 above the optimum's.
    assert reached() == pytest.approx(optimum, rel=1e-5, abs=1e-9 * C * len(y))
    assert reached(tol=1e-6) == pytest.approx(optimum, rel=1e-5)


def test_a_huge_constant_column_of_wide_data_changes_nothing():
    X, y = route_data("more columns than rows")
    padded = np.c_[X, np.full(len(X), 1.7e18)]
    plain, model = (LogisticRegression(tol=1e-8).fit(rows, y) for rows in (X, padded))
    np.testing.assert_allclose(model.predict_proba(padded), plain.predict_proba(X), atol=1e-7)
