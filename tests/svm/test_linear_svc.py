import warnings

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn import datasets, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastclf import LinearSVC
from fastclf._linear.routes import choose_dual
from tests.linear.naive import make_data, make_text

pytestmark = pytest.mark.filterwarnings("error")
FORMS = {
    "squared": {},
    "hinge": {"loss": "hinge"},
    "lasso": {"penalty": "l1"},
    "joint": {"multi_class": "crammer_singer"},
}
DATA = {
    "narrow": lambda: make_data(300, 5, 2),
    "narrow, many classes": lambda: make_data(200, 4, 4),
    "embeddings": lambda: (np.float32((data := make_data(600, 90, 3))[0] / 13), data[1]),
    "more columns than rows": lambda: make_data(150, 900, 3),
    "text": lambda: make_text(800, 2),
    "text, many classes": lambda: make_text(600, 5),
}


def objective(model, X, y):
    coef, scores = model.coef_, X @ model.coef_.T + model.intercept_
    terms = np.r_[coef.ravel(), np.ravel(model.intercept_) / model.intercept_scaling]
    penalty = abs(terms).sum() if model.penalty == "l1" else terms @ terms / 2
    is_own = np.eye(y.max() + 1, dtype=bool)[y][:, -len(coef) :]
    if model.multi_class != "ovr" and len(coef) > 1:
        return penalty + model.C * ((scores + ~is_own).max(1) - scores[is_own]).sum()
    slack = np.maximum(0, 1 - np.where(is_own, scores, -scores))
    if model.multi_class != "ovr":
        return penalty / 2 + model.C * slack.sum()
    return penalty + model.C * (slack if model.loss == "hinge" else slack**2).sum()


def fit_reference(X, y, **parameters):
    with warnings.catch_warnings(action="ignore"):
        return svm.LinearSVC(random_state=0, **parameters).fit(X, y)


def _excuses(estimator):
    reason = "the check's tolerance is below the default tol of a loss with a corner"
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, reason) if estimator.loss == "hinge" else {}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([LinearSVC(), LinearSVC(loss="hinge")], expected_failed_checks=_excuses)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("data", DATA)
def test_the_defaults_end_no_higher_than_liblinears(data, form):
    X, y = DATA[data]()
    ours, theirs = (
        LinearSVC(random_state=0, **FORMS[form]).fit(X, y),
        fit_reference(X, y, **FORMS[form]),
    )
    assert objective(ours, X, y) <= objective(theirs, X, y) * (1 + 1e-9)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("tries_dual", [False, True])
@pytest.mark.parametrize("options", [{"intercept_scaling": 3}, {"fit_intercept": False}])
@pytest.mark.parametrize("data", ["narrow", "narrow, many classes", "text, many classes"])
def test_the_dual_and_the_primal_reach_liblinears_optimum(data, options, tries_dual, form):
    X, y = DATA[data]()
    parameters = {"C": 0.1, "tol": 1e-7, "max_iter": 100_000, **options, **FORMS[form]}
    with choose_dual.forced(tries_dual):
        ours = LinearSVC(random_state=0, **parameters).fit(X, y)
    theirs = fit_reference(X, y, **parameters)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)
    assert objective(ours, X, y) <= objective(theirs, X, y) * (1 + 1e-8)


def hinge_optimum(X, y, is_joint):
    """By a general method for constrained problems, on columns of one size."""
    design = np.c_[X, np.ones(len(X))]
    sizes, n_classes = abs(design).max(0), y.max() + 1
    rows, rivals = np.nonzero(np.arange(n_classes) != y[:, None])
    signs = np.eye(n_classes)[y[rows]] - np.eye(n_classes)[rivals]
    signs = signs if is_joint else signs[:, 1:]
    margins = (signs[:, :, None] * (design / sizes)[rows, None]).reshape(len(rows), -1)
    ridge = np.r_[np.tile(sizes**-2.0, signs.shape[1]), np.zeros(len(X))]
    bounds = np.vstack([np.c_[margins, np.eye(len(X))[rows]], np.diag(ridge == 0)[ridge == 0]])
    least = np.arange(len(bounds)) < len(rows)
    found = optimize.minimize(
        lambda v: (ridge @ v**2 / 2 + v[ridge == 0].sum(), ridge * v + (ridge == 0)),
        np.float64(ridge == 0),
        jac=True,
        constraints={"type": "ineq", "fun": lambda v: bounds @ v - least, "jac": lambda _: bounds},
        options={"ftol": 1e-11, "maxiter": 1000},
    )
    return found.fun


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("form", "n_classes"), [("hinge", 2), ("joint", 3)])
def test_hinge_losses_reach_the_optimum_on_unscaled_columns(form, n_classes, layout):
    X, y = make_data(60, 3, n_classes)
    X = X * [1, 2e4, 3e7] + [0, 5e4, 1.7e9]
    padded = layout(np.c_[X, np.zeros((60, 0 if layout is np.asarray else 400))])
    model = LinearSVC(**FORMS[form]).fit(padded, y)
    assert objective(model, padded, y) == pytest.approx(hinge_optimum(X, y, form == "joint"), 1e-5)


@pytest.mark.parametrize("form", ["squared", "lasso"])
@pytest.mark.parametrize("name", ["wine", "breast_cancer", "digits"])
def test_smooth_losses_reach_the_optimum_on_unscaled_tables(name, form):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    model, design = LinearSVC(**FORMS[form]).fit(X, y), np.c_[X, np.ones(len(X))]
    terms = np.c_[model.coef_, model.intercept_]
    signs = 2 * np.eye(y.max() + 1)[y][:, -len(terms) :] - 1
    slopes = -2 * (signs * np.maximum(0, 1 - signs * (design @ terms.T))).T @ design
    lasso = np.where(terms == 0, np.clip(-slopes, -1, 1), np.sign(terms))
    slopes += terms if form == "squared" else lasso
    assert (abs(slopes) <= 1e-4 * np.linalg.norm(design, axis=0)).all()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("data", ["narrow, many classes", "text"])
def test_weights_count_as_copies(data, form):
    X, y = DATA[data]()
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    copies = np.repeat(np.arange(len(y)), counts)
    model = LinearSVC(C=0.1, tol=1e-8, class_weight="balanced", **FORMS[form])
    weighted = model.fit(X, y, counts).decision_function(X)
    np.testing.assert_allclose(
        weighted, model.fit(X[copies], y[copies]).decision_function(X), 0, 1e-4
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("data", ["narrow", "embeddings", "text, many classes"])
def test_a_sweep_along_c_equals_separate_fits(data, form):
    X, y = DATA[data]()
    values, base = [1.0, 0.01, 3.0, 0.1], LinearSVC(random_state=0, **FORMS[form])
    found = {at: objective(model, X, y) for at, model in base._sweep("C", values, X, y)}
    alone = [objective(base.set_params(C=C).fit(X, y), X, y) for C in values]
    assert [found[at] for at in range(4)] == pytest.approx(alone, 2e-5)


@pytest.mark.parametrize("form", FORMS)
def test_any_thread_count_gives_the_same_bits(form):
    X, y = make_text(4000, 3)
    one, many = (LinearSVC(n_jobs=n, random_state=0, **FORMS[form]).fit(X, y) for n in (1, 5))
    np.testing.assert_array_equal(one.coef_, many.coef_)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("data", ["narrow, many classes", "more columns than rows", "text"])
def test_bad_cells_and_running_out_of_iterations_are_named(data, form):
    X, y = DATA[data]()
    with pytest.warns(ConvergenceWarning, match="Raise max_iter") as seen:
        assert LinearSVC(C=100, max_iter=1, **FORMS[form]).fit(X, y).n_iter_ == 1
    assert seen[0].filename == __file__
    (X.data if sparse.issparse(X) else X.reshape(-1))[-1] = np.nan
    with pytest.raises(ValueError, match=f"NaN.* row {len(y) - 1}"):
        LinearSVC(**FORMS[form]).fit(X, y)


def test_arguments_that_do_not_go_together():
    X, y = make_data()
    with pytest.raises(ValueError, match="loss='squared_hinge'"):
        LinearSVC("l1", "hinge").fit(X, y)
    with pytest.warns(UserWarning, match="overrides penalty='l1'"):
        LinearSVC("l1", multi_class="crammer_singer").fit(X, y)


def test_verbose_counts_the_classes(capsys):
    LinearSVC(verbose=1).fit(*make_data())
    assert "3/3" in capsys.readouterr().err


def test_raw_counts_of_text_stay_with_the_dual():
    X, y = make_text(2500, 2)
    X = X * 15
    ours, theirs = LinearSVC(random_state=0).fit(X, y), fit_reference(X, y)
    assert ours.n_iter_ > 150  # more than a table gets, and than Newton's method would take
    assert objective(ours, X, y) <= objective(theirs, X, y) * (1 + 1e-9)
