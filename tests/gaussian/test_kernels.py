import numpy as np
import pytest
from scipy.special import log_softmax

from fastclf._compute import softmax
from fastclf._data import Dense
from fastclf._data.rows import UNWEIGHTED
from fastclf._gaussian import moments, scores
from fastclf._gaussian.moments import Moments

WIDTHS = [1, 2, 3, 4, 5, 8, 9, 16, 21]


def measure(X, codes, weights, is_full, n_threads=1):
    found = Moments.zeros(codes.max() + 1, X.shape[1], is_full)
    moments.add_rows(found, Dense(X), codes.astype(np.int32), weights, n_threads, None)
    return found


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("n_features", WIDTHS)
def test_moments_equal_numpy(n_features, is_full):
    rng = np.random.default_rng(n_features)
    X, codes = rng.normal(3, 2, (40_000, n_features)), rng.integers(3, size=40_000)
    weights = rng.uniform(size=len(X)) * (rng.uniform(size=len(X)) > 0.2)
    found = measure(X, codes, weights, is_full, n_threads=3)
    for code in range(3):
        rows, own = X[codes == code], weights[codes == code]
        covariance = np.atleast_2d(np.cov(rows.T, aweights=own, bias=True))
        spread = covariance if is_full else covariance.diagonal()
        np.testing.assert_allclose(found.weights[code], own.sum(), 1e-12)
        np.testing.assert_allclose(found.means[code], np.average(rows, 0, own), 1e-12)
        np.testing.assert_allclose(found.spreads[code], spread, atol=1e-12)
    for ours, alone in zip(found, measure(X, codes, weights, is_full), strict=True):
        np.testing.assert_array_equal(ours, alone)


def test_offsets_cost_no_digits_and_constants_stay_exact():
    steps = np.random.default_rng(0).integers(-1000, 1000, 200_000) / 1024
    X = np.c_[steps + 2.0**40, np.full(len(steps), 0.1)]
    found = measure(X, np.zeros(len(X), int), UNWEIGHTED, False)
    np.testing.assert_allclose(found.spreads[0, 0], steps.var(), 1e-5)
    assert (found.means[0, 1], found.spreads[0, 1]) == (0.1, 0)


def test_a_weightless_outlier_in_front_does_not_spoil_the_variance():
    X = np.r_[1e8, np.random.default_rng(0).normal(size=500)][:, None]
    found = measure(X, np.zeros(len(X), int), np.r_[1e-30, np.ones(500)], False)
    np.testing.assert_allclose(found.spreads[0, 0], X[1:].var(), 1e-7)


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("n_features", WIDTHS)
@pytest.mark.parametrize("n_rows", [1, 7, 41, 5000])
def test_densities_equal_numpy(n_rows, n_features, is_full):
    rng = np.random.default_rng(n_rows)
    X, means = rng.normal(size=(n_rows, n_features)), rng.normal(size=(5, n_features))
    constants, gaps = np.r_[rng.normal(size=4), -np.inf], X[:, None] - means
    if is_full:
        shapes = np.tril(rng.normal(size=(5, n_features, n_features)))
        squares = np.square(np.einsum("kij,nkj->nki", shapes, gaps)).sum(2)
    else:
        shapes = rng.uniform(size=means.shape)
        squares = (gaps**2 * shapes).sum(2)
    want, gaussians = constants - squares / 2, scores.Gaussians(means, shapes, constants)
    for form, expected in {
        softmax.LABELS: want.argmax(1),
        softmax.SCORES: want,
        softmax.PROBABILITIES: np.exp(log_softmax(want, 1)),
        softmax.LOG_PROBABILITIES: log_softmax(want, 1),
    }.items():
        got = scores.evaluate(Dense(X), gaussians, form, 3, None)
        np.testing.assert_allclose(got, expected, 1e-11, 1e-11)
        np.testing.assert_array_equal(
            scores.evaluate(Dense(X[-1:]), gaussians, form, 1, None), got[-1:]
        )


@pytest.mark.parametrize(
    ("cell", "message"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "overflow")]
)
@pytest.mark.parametrize("row", [0, 37, 49_999])
def test_a_bad_cell_is_named(row, cell, message):
    X = np.zeros((50_000, 3))
    X[row, 2] = cell
    gaussians = scores.Gaussians(np.zeros((2, 3)), np.ones((2, 3)), np.zeros(2))
    with pytest.raises(ValueError, match=f"{message}.*column 2, row {row}"):
        scores.evaluate(Dense(X), gaussians, softmax.LABELS, 2, None)
