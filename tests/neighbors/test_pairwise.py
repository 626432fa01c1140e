import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics as theirs

from fastclf.metrics import pairwise_distances

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(301, 7)).round(1), RNG.normal(size=(77, 7)).round(1)
GAPPY = np.where(RNG.random(X.shape) < 0.5, np.nan, X)


@pytest.mark.parametrize("others", [Y, None])
@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("euclidean", {}),
        ("euclidean", {"squared": True}),
        ("sqeuclidean", {}),
        ("manhattan", {}),
        ("chebyshev", {}),
        ("cosine", {}),
        ("hamming", {}),
        ("minkowski", {}),
        ("minkowski", {"p": 3, "w": np.arange(7)}),
        ("nan_euclidean", {"missing_values": 0.1, "squared": True}),
        (lambda row, other, column: abs(row - other)[column] + 1, {"column": 2}),
    ],
)
def test_matches_sklearn(others, metric, options):
    expected = theirs.pairwise_distances(X, others, metric, **options)
    found = pairwise_distances(X, others, metric, **options)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("scale", [1, 1e300, 1e-300])
def test_missing_cells(scale):
    expected = theirs.pairwise_distances(GAPPY, metric="nan_euclidean")
    assert np.isnan(expected).any()
    found = pairwise_distances(GAPPY * scale, metric="nan_euclidean")
    np.testing.assert_allclose(found / scale, expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1e300, 1e-300])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_extreme_magnitudes(scale, form):
    found = pairwise_distances(form(X * scale), form(Y * scale))
    np.testing.assert_allclose(found / scale, cdist(X, Y))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_large_offset_costs_no_precision(form):
    rows = 1.7e9 + np.array([[0.0, 0], [3, 4], [3, 4]])
    assert pairwise_distances(form(rows)).tolist() == [[0, 5, 5], [5, 0, 0], [5, 0, 0]]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("first", [np.float32, pd.DataFrame, sparse.csc_matrix, np.asfortranarray])
@pytest.mark.parametrize("second", [np.float32, sparse.csr_array])
def test_input_forms(metric, first, second):
    expected = theirs.pairwise_distances(first(X), second(Y), metric)
    found = pairwise_distances(first(X), second(Y), metric)
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_row_of_zeros_is_at_cosine_distance_zero_from_itself():
    assert pairwise_distances([[0, 0], [0, 2]], metric="cosine").tolist() == [[0, 1], [1, 0]]


def test_threads_change_nothing():
    rows = np.random.default_rng(1).normal(size=(1203, 40))
    alone = pairwise_distances(rows, n_jobs=1)
    np.testing.assert_array_equal(alone, pairwise_distances(rows, n_jobs=3))
    np.testing.assert_array_equal(alone, alone.T)
    np.testing.assert_allclose(alone, cdist(rows, rows))


def test_precomputed_distances_pass_through():
    np.testing.assert_array_equal(pairwise_distances(abs(X), Y[:7], "precomputed"), abs(X))


def test_a_function_may_be_given_nan():
    def least(row, other):
        return np.fmin(row, other).sum()

    found = pairwise_distances([[np.nan], [1]], [[3]], least, ensure_all_finite="allow-nan")
    assert found.tolist() == [[3], [1]]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, Y[:, :3]), {}, "X has 7 columns and Y has 3"),
        ((X, GAPPY), {}, "Y contains NaN"),
        ((GAPPY,), {"ensure_all_finite": False}, "X contains NaN"),
        ((X,), {"metric": "canberra"}, "Unknown metric 'canberra'"),
        ((X,), {"p": 3}, "no option 'p'"),
        ((X,), {"metric": "precomputed"}, "requires shape"),
        ((X[:0],), {}, "0 sample"),
        ((sparse.csr_array(X),), {"metric": "hamming"}, "toarray"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(*arguments, **options)
