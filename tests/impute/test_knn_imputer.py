import numpy as np
import pandas as pd
import pytest
from sklearn import impute as theirs
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastclf.impute import KNNImputer

NAN = np.nan


def gappy(n_rows, n_columns, share, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return np.where(rng.random(X.shape) < share, NAN, X)


@parametrize_with_checks([KNNImputer(), KNNImputer(add_indicator=True)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: 1 / (1 + distances)])
@pytest.mark.parametrize("k", [1, 5, 12, 1000])
@pytest.mark.parametrize(("n_columns", "share"), [(2, 0.3), (6, 0.6), (70, 0.1)])
def test_matches_sklearn(weights, k, n_columns, share):
    X, queries = gappy(300, n_columns, share), gappy(90, n_columns, share, seed=1)
    ours, reference = (
        kind(n_neighbors=k, weights=weights).fit(X).transform(queries)
        for kind in (KNNImputer, theirs.KNNImputer)
    )
    np.testing.assert_allclose(ours, reference, atol=1e-6)


@pytest.mark.parametrize("add_indicator", [False, True])
@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("marker", [NAN, 0, -9.9])
def test_empty_columns_indicators_and_names(add_indicator, keep, marker):
    X = gappy(40, 5, 0.2)
    X[:, 1], X[:, 3] = NAN, np.sqrt(np.arange(1, 41))
    frame = pd.DataFrame(np.nan_to_num(X, nan=marker), columns=list("abcde"))
    options = {"missing_values": marker, "add_indicator": add_indicator}
    ours, reference = (
        kind(keep_empty_features=keep, **options).fit(frame)
        for kind in (KNNImputer, theirs.KNNImputer)
    )
    np.testing.assert_allclose(ours.transform(frame), reference.transform(frame))
    kept = list("abcde" if keep else "acde")
    flags = [f"missingindicator_{name}" for name in "abce" if add_indicator]
    assert ours.set_output(transform="pandas").transform(frame).columns.tolist() == kept + flags
    if add_indicator:
        assert ours.indicator_.features_.tolist() == [0, 1, 2, 4]
    else:
        assert ours.indicator_ is None


def test_the_earlier_donor_wins_a_tie():
    X = [[1, NAN], [2, 10], [0, 20], [2, 30]]
    assert KNNImputer(n_neighbors=2).fit_transform(X)[0, 1] == 15


def test_exact_matches_outweigh_all_others():
    X = [[1, NAN], [1, 10], [1.001, 90], [1, 20]]
    assert KNNImputer(weights="distance").fit_transform(X)[0, 1] == 15


def test_a_large_offset_changes_no_donor():
    X = gappy(200, 4, 0.15)
    offset = np.array([1.7e9, 0, 0, 0])
    shifted = KNNImputer().fit_transform(X + offset) - offset
    np.testing.assert_allclose(shifted, KNNImputer().fit_transform(X), atol=1e-5)


@pytest.mark.parametrize("scale", [1e307, 1e-300])
def test_extreme_magnitudes(scale):
    X = gappy(200, 3, 0.3) + 5
    expected = KNNImputer(weights="distance").fit_transform(X)
    found = KNNImputer(weights="distance").fit_transform(X * scale)
    np.testing.assert_allclose(found / scale, expected)


def test_a_metric_function_sees_the_marker():
    def metric(row, other, missing_values):
        shared = (row != missing_values) & (other != missing_values)
        return np.abs(row - other)[shared].mean() if shared.any() else NAN

    X = np.nan_to_num(gappy(40, 3, 0.3), nan=-99)
    options = {"missing_values": -99, "metric": metric, "n_neighbors": 2}
    expected = theirs.KNNImputer(**options).fit_transform(X)
    np.testing.assert_allclose(KNNImputer(**options).fit_transform(X), expected)


@pytest.mark.parametrize("marker", [NAN, None, pd.NA])
def test_nullable_columns(marker):
    frame = pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": [1.0, 2.9, 3.0]})
    filled = KNNImputer(missing_values=marker, n_neighbors=1).fit_transform(frame)
    assert filled[:, 0].tolist() == [1, 3, 3]


def test_only_copy_false_writes_to_the_input():
    X = gappy(50, 4, 0.2).astype(np.float32)
    filled = KNNImputer().fit_transform(X)
    assert filled.dtype == np.float32
    assert np.isnan(X).any()
    assert KNNImputer(copy=False).fit_transform(X) is X
    np.testing.assert_array_equal(X, filled)


def test_threads_change_nothing():
    X = gappy(2500, 8, 0.1)
    alone = KNNImputer(n_jobs=1).fit_transform(X)
    np.testing.assert_array_equal(alone, KNNImputer(n_jobs=3).fit_transform(X))
    np.testing.assert_allclose(alone[-99:], theirs.KNNImputer().fit(X).transform(X[-99:]))


@pytest.mark.parametrize(
    ("options", "cell", "message"),
    [
        ({}, np.inf, "infinity in column 1, row 0"),
        ({"missing_values": -1}, NAN, "missing_values is -1"),
        ({"missing_values": "?"}, NAN, "'missing_values' parameter"),
        ({"metric": "euclidean"}, NAN, "'metric' parameter"),
        ({"weights": np.zeros_like}, NAN, "zero to all donors"),
        ({"weights": np.negative}, NAN, "negative number"),
    ],
)
def test_bad_input(options, cell, message):
    with pytest.raises(ValueError, match=message):
        KNNImputer(**options).fit_transform([[1, cell], [2, 3], [4, 5]])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("_fit_X", np.ones((9, 2))),
        ("_fit_X", np.ones((0, 3))),
        ("_missing_counts", np.full(3, 7, np.int64)),
    ],
)
def test_altered_state_is_refused(name, value):
    imputer = KNNImputer().fit(gappy(9, 3, 0.2))
    imputer._check_state()
    setattr(imputer, name, value)
    with pytest.raises(ValueError, match="inconsistent"):
        imputer._check_state()
