import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastclf import LogisticRegression
from tests.linear.naive import make_data
from tests.versions import IS_OLD_SKLEARN

X, y = make_data()


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([LogisticRegression(), LogisticRegression(solver="liblinear", l1_ratio=1)])
def test_scikit_learn_conventions(estimator, check):
    if IS_OLD_SKLEARN and estimator.solver == "liblinear" and "equivalence" in check.func.__name__:
        pytest.skip("the old check gives its two fits of a binary model different labels")
    check(estimator)


@pytest.mark.parametrize("shape", [(60_000, 6, 2), (20_000, 20, 6), (6000, 120, 4), (9000, 900, 3)])
def test_any_thread_count_gives_the_same_bits(shape):
    X, y = make_data(*shape, density=0.02 if shape[1] > 500 else 1)
    X = sparse.csr_array(X) if shape[1] > 500 else X
    one, many = (LogisticRegression(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 5))
    np.testing.assert_array_equal(one.coef_, many.coef_)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n_features", [20, 60])
@pytest.mark.parametrize("C", [1.0, np.inf])
def test_a_memory_mapped_file_is_not_copied(tmp_path, dtype, n_features, C):
    X, y = make_data(40_000, n_features, 2)
    np.save(tmp_path / "X.npy", X.astype(dtype))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = LogisticRegression(C=C, n_jobs=2).fit(mapped, y)
    model.predict(mapped)  # compiling allocates too
    tracemalloc.start()
    try:
        model.fit(mapped, y).predict(mapped)
        assert tracemalloc.get_traced_memory()[1] < mapped.nbytes * 0.6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("n_features", [4, 60])
def test_a_warm_start_resumes_and_survives_other_data(n_features):
    X, y = make_data(2000, n_features)
    cold = LogisticRegression(tol=1e-6).fit(X, y)
    model = LogisticRegression(tol=1e-6, warm_start=True).fit(X, y).fit(X, y)
    assert model.n_iter_ == 1
    np.testing.assert_allclose(model.coef_, cold.coef_, atol=1e-5)
    model.fit(X * 1e-3 + 50, 2 - y).fit(X, y)
    np.testing.assert_allclose(model.coef_, cold.coef_, atol=1e-5)
    with pytest.raises(ValueError, match="set warm_start=False"):
        model.fit(X, y > 0)


def test_running_out_of_iterations_warns_at_the_callers_line():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter") as seen:
        assert LogisticRegression(max_iter=1).fit(X, y).n_iter_ == 1
    assert seen[0].filename == __file__


@pytest.mark.parametrize(
    "parameters",
    [
        {"penalty": "l2", "l1_ratio": 0.5},
        {"penalty": None, "C": 3},
        {"learning_rate": 1.0},
        {"intercept_scaling": 2},
    ],
)
def test_an_argument_without_effect_is_pointed_out(parameters):
    with pytest.warns(UserWarning, match=list(parameters)[-1]) as seen:
        LogisticRegression(**parameters).fit(X, y)
    assert seen[0].filename == __file__


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"penalty": "elasticnet", "l1_ratio": None}, "l1_ratio must be"),
        ({"dual": True}, "only dual=False"),
        ({"solver": "liblinear"}, "OneVsRestClassifier"),
    ],
)
def test_impossible_arguments_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**parameters).fit(X, y)


@pytest.mark.parametrize("solver", ["lbfgs", "liblinear", "gd"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 999])
@pytest.mark.parametrize("layout", [np.asarray, np.float32, sparse.csr_array])
def test_a_bad_cell_is_named(solver, bad, row, layout):
    X, y = make_data(1000, 50, 2, density=0.1)
    X[row, 7] = bad
    for weights in (None, np.arange(1000) != row):
        with pytest.raises(ValueError, match=f"column 7, row {row}"):
            LogisticRegression(solver=solver).fit(layout(X), y, weights)


def test_predictions_follow_edited_and_sparse_coefficients():
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = LogisticRegression(l1_ratio=1, C=0.05).fit(frame, np.array(["x", "y", "z"])[y])
    probabilities = model.predict_proba(frame)
    np.testing.assert_allclose(model.predict_log_proba(frame), np.log(probabilities), atol=1e-12)
    np.testing.assert_array_equal(model.predict(frame), model.classes_[probabilities.argmax(1)])
    np.testing.assert_array_equal(model.sparsify().predict_proba(frame), probabilities)
    assert 0 < model.coef_.nnz < 15
    model.densify().coef_[:] = 1
    np.testing.assert_allclose(model.decision_function(frame), X.sum(1)[:, None] + model.intercept_)
    model.coef_ = model.coef_[:, :2]
    with pytest.raises(ValueError, match="shape"):
        model.predict(frame)


def test_verbose_shows_progress(capsys):
    LogisticRegression(verbose=1).fit(X, y)
    assert "objective" in capsys.readouterr().err
