import datetime
import decimal
import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastclf._estimator.tables import MAX_CATEGORIES, TableEstimator

CSV = "town,age,owner,rent\nUlm,31,true,1.5\nAue,,false,2\n,40,,\nUlm,22,true,4\n"
NAN = np.nan
EXPECTED = [[1, 31, 1, 1.5], [0, NAN, 0, 2], [NAN, 40, NAN, NAN], [1, 22, 1, 4]]


class Reader(TableEstimator):
    n_jobs = None

    def fit(self, X, **options):
        self.matrix = self._read_table(X, reset=True, **options)
        return self


def read(**options):
    return pd.read_csv(io.StringIO(CSV), **options)


TABLES = {
    "pandas": read,
    "object": lambda: read().astype(object),
    "nullable": lambda: read(dtype_backend="numpy_nullable"),
    "arrow-backed": lambda: read(dtype_backend="pyarrow"),
    "category": lambda: read(dtype={"town": pd.CategoricalDtype(["Zell", "Ulm", "Aue"])}),
    "odd index": lambda: read().set_axis([9, 9, 2, 5]),
    "polars": lambda: pl.read_csv(io.StringIO(CSV)),
    "enum": lambda: pl.read_csv(io.StringIO(CSV)).cast({"town": pl.Enum(["Ulm", "Aue"])}),
    "pyarrow": lambda: pa.table(pl.read_csv(io.StringIO(CSV))),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table_reads_alike(kind):
    reader = Reader().fit(TABLES[kind]())
    assert_array_equal(reader.matrix, EXPECTED)
    assert reader.is_categorical_.tolist() == [True, False, False, False]
    assert reader.categories_[0].tolist() == ["Aue", "Ulm"]
    assert reader.feature_names_in_.tolist() == ["town", "age", "owner", "rent"]
    assert_array_equal(Reader().fit(read())._read_table(TABLES[kind]()), EXPECTED)


@pytest.mark.parametrize(
    "table", [read().to_numpy(), read().to_numpy().tolist(), read().set_axis(range(4), axis=1)]
)
def test_tables_without_names(table):
    assert_array_equal(Reader().fit(table).matrix, EXPECTED)


def test_categories_match_by_value_whatever_the_new_file_was_typed_as():
    reader = Reader().fit(pd.DataFrame({"size": ["1", "2", "big", "small"]}))
    assert_array_equal(
        reader._read_table(pd.DataFrame({"size": [2.0, NAN, 7]})), [[1], [NAN], [NAN]]
    )
    assert_array_equal(reader._read_table(pl.DataFrame({"size": [None]})), [[NAN]])
    reader = Reader().fit(pd.DataFrame({"size": pd.Categorical([30, 10])}))
    assert_array_equal(reader._read_table(pd.DataFrame({"size": ["30", "?"]})), [[1], [NAN]])


@pytest.mark.parametrize("choice", [[1], [False, True]])
def test_chosen_columns_of_an_array(choice):
    X = np.array([[0.5, 7], [1.5, -2], [2.5, NAN]])
    reader = Reader().fit(X, categorical_features=choice)
    assert_array_equal(reader.matrix, [[0.5, 1], [1.5, 0], [2.5, NAN]])
    assert X[0, 1] == 7
    assert_array_equal(reader._read_table([[0, 3], [0, 7]], extend=True), [[0, 2], [0, 1]])
    with pytest.raises(ValueError, match="dense"):
        reader._read_table(sparse.csr_array(X), sparse=True)


@pytest.mark.parametrize("choice", [["city"], [4], [True], [0.5]])
def test_bad_choice_of_columns(choice):
    with pytest.raises(ValueError, match="categorical_features"):
        Reader().fit(read(), categorical_features=choice)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[["age", "town", "owner", "rent"]], "'age' instead of 'town'"),
        (lambda t: t.drop(columns="rent"), "rent"),
        (lambda t: t.assign(pets=1), "pets"),
        (lambda t: t.assign(rent=np.inf), "infinity in column 'rent'"),
        (lambda t: t.assign(age=pd.Timestamp(0)), "dates or times in column 'age'"),
        (lambda t: t.assign(age=datetime.date(2020, 1, 1)), "dates or times in column 'age'"),
        (lambda t: t.assign(age="old"), "text in column 'age'"),
        (lambda t: t[:0], "at least 1 sample"),
    ],
)
def test_errors_name_the_column(change, message):
    with pytest.raises(ValueError, match=message):
        Reader().fit(read())._read_table(change(read()))


@pytest.mark.parametrize(
    "cells",
    [
        ["1,5", "2,25", "3"],
        ["1.5", "?", "3"],
        ["1,200.50", "900", "12"],
        ["$5", "$7"],
        ["5%", "7 %"],
        ["2024-01-02", "2024-02-03"],
        [1.5, "n/a", 3],
    ],
)
def test_numbers_typed_as_text_get_a_warning(cells):
    frame = pd.DataFrame({"price": cells})
    with pytest.warns(UserWarning, match="column 'price'"):
        Reader().fit(frame)
    with warnings.catch_warnings(action="error"):
        assert Reader().fit(frame, categorical_features=["price"]).is_categorical_[0]


def test_plain_digits_are_numbers():
    with pytest.warns(UserWarning, match="column 'price'; they are read as numbers"):
        reader = Reader().fit(pd.DataFrame({"price": ["10", " 2.5", None]}))
    assert_array_equal(reader.matrix, [[10], [2.5], [NAN]])


def test_a_column_of_nothing_but_unseen_values_gets_a_warning():
    reader = Reader().fit(pd.DataFrame({"vote": ["y", "n"]}))
    with pytest.warns(UserWarning, match="No value in column 'vote'"):
        reader._read_table(pd.DataFrame({"vote": [" y", " n"] * 10}))


def test_limit_on_categories():
    with pytest.raises(ValueError, match="column 'id', over the limit"):
        Reader().fit(pd.DataFrame({"id": [f"u{i}" for i in range(MAX_CATEGORIES + 1)]}))


def test_numeric_estimators_name_the_text_or_incomplete_column():
    with pytest.raises(ValueError, match=r"column 'town'.*one-hot"):
        Reader()._read_features(read(), reset=True)
    with pytest.raises(ValueError, match=r"column 'age', row 1.*KNNImputer"):
        Reader()._read_features(read(dtype_backend="pyarrow").drop(columns="town"), reset=True)
    mixed = pd.DataFrame({"a": [True], "b": [decimal.Decimal("1.5")], "c": pd.Categorical([4])})
    assert_array_equal(Reader()._read_features(mixed, reset=True), [[1, 1.5, 4]])


def test_usable_arrays_are_not_copied_and_masked_cells_are_missing():
    X = np.ones((3, 2), np.float32)
    assert Reader().fit(X).matrix is X
    assert_array_equal(Reader().fit(np.ma.masked_equal([[1, 2]], 2)).matrix, [[1, NAN]])


def test_malformed_sparse_input_is_refused():
    X = sparse.csr_array(np.eye(3))
    X.indices[1] = 99
    with pytest.raises(ValueError, match="malformed"):
        Reader().fit(X, sparse=True)


@pytest.mark.parametrize("names", [["a", "b", "c"], [0, 1, 2]])
def test_reordered_columns_are_named(names):
    frame = pd.DataFrame(np.eye(3), columns=names)
    reader = Reader().fit(frame)
    assert_array_equal(reader._read_table(frame), np.eye(3))
    with pytest.raises(ValueError, match=f"Position 1 has {names[2]!r} instead of {names[1]!r}"):
        reader._read_table(frame.iloc[:, [0, 2, 1]])


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_a_frame_of_many_blocks_is_copied_whole(dtype):
    cells = np.random.default_rng(0).integers(999, size=(30_001, 7)).astype(dtype)
    matrix = Reader().fit(pd.DataFrame(np.asfortranarray(cells))).matrix
    assert_array_equal(matrix, cells)
    assert matrix.flags.c_contiguous and matrix.dtype == (dtype if dtype != np.int16 else float)


def test_records_and_complex_columns_are_refused():
    with pytest.raises(TypeError, match="make a data frame"):
        Reader().fit(read().to_records())
    with pytest.raises(ValueError, match="Complex data not supported in column 'z'"):
        Reader().fit(pd.DataFrame({"z": [1j, 2]}))
