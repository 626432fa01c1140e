import numpy as np
import pytest
from scipy import sparse, special

from fastclf._compute.softmax import LABELS, LOG_PROBABILITIES, PROBABILITIES, SCORES
from fastclf._data.rows import as_rows
from fastclf._linear.scores import apply_linear


def in_form(form):
    def apply(X, coef, intercept, n_jobs, log=False, **options):
        return apply_linear(
            as_rows(X), coef, intercept, LOG_PROBABILITIES if log else form, n_jobs, **options
        )

    return apply


FUNCTIONS = linear_scores, linear_argmax, linear_proba = [
    *map(in_form, (SCORES, LABELS, PROBABILITIES))
]


def problem(n_rows, n_features, n_outputs, layout="dense"):
    rng = np.random.default_rng(n_rows + n_features)
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.7)
    X = {"dense": np.asarray, "float32": np.float32, "csr": sparse.csr_array}[layout](X)
    return X, rng.normal(size=(n_outputs, n_features)), rng.normal(size=n_outputs)


@pytest.mark.parametrize("layout", ["dense", "float32", "csr"])
@pytest.mark.parametrize("n_outputs", [1, 2, 11, 37])
@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (32, 2), (33, 1), (101, 7), (70, 64), (67, 83)])
def test_against_numpy(shape, n_outputs, layout):
    X, coef, intercept = problem(*shape, n_outputs, layout)
    scores = X @ coef.T + intercept
    full = np.c_[np.zeros(shape[0]), scores] if n_outputs == 1 else scores
    np.testing.assert_allclose(linear_scores(X, coef, intercept, 1), scores, atol=1e-12)
    np.testing.assert_array_equal(linear_argmax(X, coef, intercept, 1), full.argmax(1))
    np.testing.assert_allclose(linear_proba(X, coef, intercept, 1), special.softmax(full, 1), 1e-11)
    logs = linear_proba(X, coef, intercept, 1, log=True)
    np.testing.assert_allclose(logs, special.log_softmax(full, 1), atol=1e-12)


@pytest.mark.parametrize("layout", ["dense", "csr"])
@pytest.mark.parametrize("n_features", [5, 90])
def test_a_row_scores_the_same_alone_and_on_any_threads(n_features, layout):
    X, coef, intercept = problem(20_001, n_features, 6, layout)
    together = linear_proba(X, coef, intercept, 3)
    np.testing.assert_array_equal(together, linear_proba(X, coef, intercept, 1))
    for row in (0, 777, 20_000):
        np.testing.assert_array_equal(together[[row]], linear_proba(X[[row]], coef, intercept, 1))


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("n_features", [3, 70])
def test_nonfinite_cells_are_noticed_even_under_a_zero_coefficient(function, bad, n_features):
    for row in (0, 98):
        X, coef, intercept = problem(99, n_features, 3)
        X[row, -1], coef[:, -1] = bad, 0
        for layout in (X, sparse.csr_array(X)):
            with pytest.raises(ValueError, match=f"column {n_features - 1}, row {row}"):
                function(layout, coef, intercept, 1)


def test_one_vs_rest_probabilities_survive_underflow():
    scores = np.array([[-900.0, -800, -1000], [-2000, -1500, -1499], [3, -1, 800]])
    found = linear_proba(scores, np.eye(3), np.zeros(3), 1, one_vs_rest=True)
    np.testing.assert_allclose(found, special.softmax(special.log_expit(scores), 1), 1e-12)


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_rows_that_need_converting_are_read_in_blocks(n_outputs):
    X, coef, intercept = problem(30_001, 7, n_outputs)
    X = np.asfortranarray(np.int16(X * 9))
    np.testing.assert_allclose(
        linear_scores(X, coef, intercept, 2), X @ coef.T + intercept, 0, 1e-12
    )


def test_ties_and_infinite_intercepts():
    X, coef = np.ones((1, 2)), np.zeros((3, 2))
    assert linear_argmax(X, coef, np.array([-np.inf, 1, 1]), 1) == [1]
    assert linear_argmax(X, coef[:1], np.zeros(1), 1) == [0]
    assert linear_proba(X, coef, np.array([-np.inf, 1, 1]), 1).tolist() == [[0, 0.5, 0.5]]
    assert linear_proba(X, coef[:1], np.array([np.inf]), 1).tolist() == [[0, 1]]
    assert linear_proba(X, coef[:1], np.array([-2e3]), 1, log=True).tolist() == [[0, -2e3]]


def test_unusable_models_and_overflow_are_refused():
    X, coef, intercept = problem(4, 3, 2)
    with pytest.raises(ValueError, match="shape"):
        linear_scores(X, coef[:, :2], intercept, 1)
    with pytest.raises(ValueError, match="coefficients hold NaN"):
        linear_scores(X, coef * np.nan, intercept, 1)
    with pytest.raises(ValueError, match="intercepts hold NaN"):
        linear_argmax(X, coef, intercept * np.nan, 1)
    with pytest.raises(ValueError, match="overflow"):
        linear_scores(X * 1e300, coef * 1e300, intercept, 1)
