import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastclf._estimator.labels import as_labels, codes_among, decode_labels, encode_labels
from fastclf._estimator.weights import as_sample_weight, row_weights

POOLS = [
    np.array([0, 1, 2]),
    np.array([1, 5, 62], np.uint8),
    np.array([0, 63]),
    np.array([0, 64]),
    np.array([-1, 1], np.int8),
    np.array([2**63 + 1, 3], np.uint64),
    np.array([True, False]),
    np.array([0.0, -0.0, 3.0], np.float32),
    np.array(["ash", "beech", "", "é"]),
    np.array([b"a", b"bcd"]),
    np.array(["b", "a"], object),
    np.array(["b", "a"], np.dtypes.StringDType()),
    np.array([7, 3], ">i4"),
    np.arange(6000) * 3,
]


@pytest.mark.parametrize("n_rows", [7, 700_001])
@pytest.mark.parametrize("pool", POOLS, ids=lambda pool: f"{pool.dtype}-{len(pool)}")
def test_labels_come_back_as_given(pool, n_rows):
    y = pool[np.random.default_rng(0).integers(len(pool), size=2 * n_rows)][::2]
    classes, codes = encode_labels(y, n_threads=2)
    assert classes.tolist() == sorted(set(y.tolist()))
    assert codes.dtype == np.int32
    decoded = decode_labels(classes, codes)
    assert decoded.dtype == y.dtype
    assert np.array_equal(decoded, y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1.0, np.nan], "missing label.*row 1"),
        (["a", None], "missing label.*row 1"),
        (["a", np.nan], "missing label.*row 1"),
        (pd.Series(["a", pd.NA], dtype="string"), "missing label.*row 1"),
        (pd.Series([1, pd.NA], dtype="Int64"), "missing label.*row 1"),
        (pl.Series(["a", None]), "missing label.*row 1"),
        (["a", 1], "int and str"),
        ([0.5, 1], "continuous"),
        (np.eye(2), "Multi-output"),
        (None, "is None"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(as_labels(y))


def test_codes_among_known_classes():
    classes = np.array(["a", "b", "c"])
    assert codes_among(classes, np.array(["c", "a"], object)).tolist() == [2, 0]
    with pytest.raises(ValueError, match="'d'"):
        codes_among(classes, np.array(["d"]))


def test_weights_combine():
    classes, codes = np.array(["a", "b"]), np.array([0, 0, 0, 1], np.int32)
    assert row_weights(None, None, classes, codes) is None
    assert row_weights([1, 2, 3, 4], {"b": 2}, classes, codes).tolist() == [1, 2, 3, 8]
    assert row_weights([1, 1, 2, 12], "balanced", classes, codes).tolist() == [2, 2, 4, 8]
    with pytest.raises(ValueError, match="not in class_weight"):
        row_weights(None, {"B": 2}, classes, codes)


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [0, 0], [1], ["a", "b"], [1e308] * 2])
def test_bad_weights_are_named(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        as_sample_weight(weights, 2)


@pytest.mark.parametrize("dtype", [object, "string", "string[pyarrow]", "category"])
def test_long_text_columns_are_coded_by_value(dtype):
    words = np.array(["oak", "ash", "".join(["o", "ak"])], object)  # two objects spell "oak"
    column = pd.Series(words[np.arange(6000) % 3], dtype=dtype)
    classes, codes = encode_labels(as_labels(column))
    assert classes.tolist() == ["ash", "oak"]
    assert classes[codes].tolist() == column.tolist()
    column[5000] = None
    with pytest.raises(ValueError, match="in row 5000"):
        encode_labels(as_labels(column))
