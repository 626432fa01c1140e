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

import fastclf
from fastclf._estimator.base import fitting
from fastclf._estimator.cells import choose_route
from fastclf._estimator.tables import MAX_CATEGORIES, TableEstimator

CSV = "town,age,owner,rent\nUlm,31,true,1.5\nAue,,false,2\n,40,,\nUlm,22,true,4\n"
NAN = np.nan
TOWNS = ["Ulm", "Aue", None, "Ulm"]
EXPECTED = [[1, 31, 1, 1.5], [0, NAN, 0, 2], [NAN, 40, NAN, NAN], [1, 22, 1, 4]]


class Reader(TableEstimator):
    n_jobs = None

    @fitting
    def fit(self, X, **options):
        self.matrix = self.read(X, reset=True, **options)
        return self

    def read(self, X, **options):
        return self._read_table_rows(X, **options).to_matrix()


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
    "batch": lambda: pa.RecordBatch.from_pandas(read()),
    "views": lambda: pa.table(read()).set_column(0, "town", pa.array(TOWNS, pa.string_view())),
    "dictionary": lambda: pa.table(read(dtype={"town": "category"})),
    "int128": lambda: pl.read_csv(io.StringIO(CSV)).cast({"age": pl.Int128}),
    "records": lambda: pl.read_csv(io.StringIO(CSV)).to_dicts(),
    "pyarrow": lambda: pa.table(pl.read_csv(io.StringIO(CSV))),
}


@pytest.fixture(params=["cells", "columns"])
def either_route(request):
    with choose_route.forced(request.param):
        yield


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table_reads_alike(kind, either_route):
    reader = Reader().fit(TABLES[kind]())
    assert_array_equal(reader.matrix, EXPECTED)
    assert reader.is_categorical_.tolist() == [True, False, False, False]
    assert reader.categories_[0].tolist() == ["Aue", "Ulm"]
    assert reader.feature_names_in_.tolist() == ["town", "age", "owner", "rent"]
    assert_array_equal(Reader().fit(read()).read(TABLES[kind]()), EXPECTED)


@pytest.mark.parametrize(
    "table", [read().to_numpy(), read().to_numpy().tolist(), read().set_axis(range(4), axis=1)]
)
def test_tables_without_names(table):
    assert_array_equal(Reader().fit(table).matrix, EXPECTED)


LIBRARIES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "objects": lambda table: pd.DataFrame(table, dtype=object),
    "records": lambda table: pl.DataFrame(table).to_dicts(),
}


@pytest.fixture(params=LIBRARIES)
def column(request, either_route):
    return lambda *cells: LIBRARIES[request.param]({"c": list(cells)})


def codes(reader, table):
    return reader.read(table).ravel()


def test_case_and_blanks_are_forgiven_if_one_category_is_meant(column):
    reader = Reader().fit(column("sun", "Rain", "rain"))
    typed = column("Sun", " sun ", "rain", "Rain", "RAIN", "fog", None)
    assert_array_equal(codes(reader, typed), [2, 2, 1, 0, NAN, NAN, NAN])


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [("EWR", 3), ("3", 3.0), ("y", True), (3, "3"), ("2020-01-01", datetime.date(2020, 1, 1))],
)
def test_a_value_of_another_type_is_an_error(column, fitted, asked):
    reader = Reader().fit(column(fitted), categorical_features=["c"])
    with pytest.raises(ValueError, match="in column 'c', where the fit had"):
        reader.read(column(asked))
    assert_array_equal(codes(reader, column(None)), [NAN])


def test_a_column_that_mixed_numbers_and_text_takes_both(either_route):
    reader = Reader().fit([[1], [2.0], ["big"], ["small"]])
    assert_array_equal(codes(reader, [[2], ["1"], ["BIG"], [7]]), [1, 0, 2, NAN])


def test_text_may_come_to_a_column_that_had_none():
    reader = Reader().fit(pd.DataFrame({"c": pd.array([None], "string")}))
    assert_array_equal(codes(reader, [{"c": "new"}]), [NAN])


@pytest.mark.parametrize("pair", [("02134", "2134"), (2**53, 2**53 + 1), ("1.1", "1.10")])
def test_codes_stay_distinct(column, pair):
    reader = Reader().fit(column(*pair), categorical_features=["c"])
    assert_array_equal(codes(reader, column(*pair)), [0, 1])
    with pytest.raises(ValueError, match=r"column 'c'.*categorical_features"):
        Reader().fit(column(*pair))


@pytest.mark.parametrize(
    "X",
    [
        np.array([[2**53], [2**53 + 1]]),
        [[2**70], [2**70 + 1]],
        [[0.5], [2**53 + 1]],
        np.array([["02134"], ["2134"]]),
        np.array([[b"02134"], [b"2134"]]),
        pd.DataFrame({"c": pd.array([2**60, 2**60 + 1], "Int64")}),
        pl.DataFrame({"c": [2**100, 2**100 + 1]}, {"c": pl.Int128}),
        [[decimal.Decimal(2**60)], [decimal.Decimal(2**60 + 1)]],
    ],
)
def test_codes_stay_distinct_in_other_containers(X, either_route):
    assert_array_equal(codes(Reader().fit(X, categorical_features=[0]), X), [0, 1])


def test_one_instant_is_one_number_in_any_unit_zone_and_library(either_route):
    moment = datetime.datetime(2021, 3, 4, 5, 6, 7, 89_000)
    times = pd.Series([moment, None])
    zoned = times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    reader = Reader().fit(times.to_frame("c"))
    for series in (times, zoned):
        for unit in ("ms", "us", "ns"):
            frame = series.dt.as_unit(unit).to_frame("c")
            arrow = pa.table(frame)
            backed = arrow.to_pandas(types_mapper=pd.ArrowDtype)
            polars = pl.from_arrow(arrow)
            for X in (frame, frame.astype(object), arrow, backed, polars, polars.to_dicts()):
                assert_array_equal(codes(reader, X), [1614834367.089, NAN])
    assert reader._time_text(0, 1614834367) == "2021-03-04 05:06:07"


@pytest.mark.parametrize(
    ("cell", "seconds", "text"),
    [
        (datetime.date(1969, 12, 30), -2 * 86400, "1969-12-30"),
        (datetime.timedelta(minutes=-90), -5400, "-1:30:00"),
        (datetime.time(1, 2, 3), 3723, "1:02:03"),
    ],
)
def test_dates_durations_and_times_of_day(column, cell, seconds, text):
    reader = Reader().fit(column(cell, None))
    assert_array_equal(reader.matrix.ravel(), [seconds, NAN])
    assert_array_equal(codes(reader, column(None, cell)), [NAN, seconds])
    assert reader._time_text(0, seconds) == text
    for other in (5, "2020-01-01"):
        with pytest.raises(ValueError, match="in column 'c', not"):
            reader.read(column(other))
    as_category = Reader().fit(column(cell), categorical_features=["c"])
    assert_array_equal(codes(as_category, [{"c": cell}]), [0])


def test_periods_and_arrays_of_dates(either_route):
    days = np.array([["1970-02"], ["NaT"]], "datetime64[M]")
    for X in (days, pd.DataFrame({"c": pd.PeriodIndex(["1970-02", None], freq="M")})):
        assert_array_equal(codes(Reader().fit(X), X), [31 * 86400, NAN])


def test_records_are_read_by_key():
    reader = Reader().fit(read())
    record = {"rent": 4, "owner": True, "age": None, "town": "Ulm"}
    assert_array_equal(reader.read([record]), [[1, NAN, 1, 4]])
    with pytest.raises(ValueError, match=r"Row 1 of X lacks the keys \['town', 'age', 'owner'\]"):
        reader.read([record, {"rent": 1}])
    with pytest.raises(ValueError, match=r"unknown keys \['pets'\]"):
        reader.read([record | {"pets": 1}])
    with pytest.raises(ValueError, match="no column names"):
        Reader().fit(np.eye(4)).read([record])
    model = fastclf.GaussianNB().fit([{"a": 0, "b": 1}, {"b": 0, "a": 1}], ["x", "y"])
    assert model.predict([{"b": 1, "a": 0}]) == ["x"]


def test_dropped_categories_read_as_unseen_and_never_as_their_twins():
    reader = Reader().fit([["Sun"], ["fog"], ["rain"], ["sun"]])
    assert reader._keep_categories({0: [2, 3]})[0].tolist() == [0, -1, 1, 2]
    assert_array_equal(codes(reader, [["Sun"], ["fog"], ["sun"]]), [0, NAN, 2])


@pytest.mark.parametrize("wrap", [lambda y: y, lambda y: pa.chunked_array([y]), pl.Series])
def test_a_null_label_joins_no_class(wrap):
    labels = pa.array([None, "b", "a", "b"]).dictionary_encode()
    for y in (wrap(labels), pa.table({"y": labels})):
        with (
            pytest.raises(ValueError, match="missing label"),
            warnings.catch_warnings(action="ignore"),
        ):
            fastclf.GaussianNB().fit(np.eye(4), y)
        with pytest.raises(ValueError, match="missing label"):
            fastclf.metrics.accuracy_score(y, list("abab"))
    assert fastclf.metrics.accuracy_score(wrap(labels[1:]), list("bab")) == 1


@pytest.mark.parametrize("choice", [[1], [False, True]])
def test_chosen_columns_of_an_array(choice):
    X = np.array([[0.5, 7], [1.5, -2], [2.5, NAN]])
    reader = Reader().fit(X, categorical_features=choice)
    assert_array_equal(reader.matrix, [[0.5, 1], [1.5, 0], [2.5, NAN]])
    assert X[0, 1] == 7
    assert_array_equal(reader.read([[0, 3], [0, 7]], extend=True), [[0, 2], [0, 1]])
    with pytest.raises(ValueError, match="dense"):
        reader.read(sparse.csr_array(X), sparse=True)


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
        (lambda t: t.assign(age=pd.Timestamp(0)), "dates.* in column 'age', not numbers"),
        (lambda t: t.assign(age=datetime.date(2020, 1, 1)), "dates.* in column 'age', not numbers"),
        (lambda t: t.assign(age="old"), "text in column 'age'"),
        (lambda t: t[:0], "at least 1 sample"),
    ],
)
def test_errors_name_the_column(change, message):
    with pytest.raises(ValueError, match=message):
        Reader().fit(read()).read(change(read()))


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
        ["Jan 5, 2020", "7 March 2021", "05-Feb-20"],
        ["Mon, 06 Jan 2020 10:00:00 GMT", "2020-01-07T10:00Z"],
        ["2020-Jan-05", "2020_01_06", "Mon Jan  6 10:00:00 2020"],
        ["USD 5.50", "7 EUR"],
        [f"{year}-06" for year in range(1990, 2020)],
        [f"{hour}:30" for hour in range(24)],
        [f"{mass} kg" for mass in range(50, 90)],
        [datetime.date(2020, 1, 1), "unknown"],
    ],
)
def test_numbers_and_dates_as_text_are_refused(cells):
    frame = pd.DataFrame({"price": cells})
    with pytest.raises(ValueError, match=r"column 'price'.*categorical_features"):
        Reader().fit(frame)
    with warnings.catch_warnings(action="error"):
        assert Reader().fit(frame, categorical_features=["price"]).is_categorical_[0]


@pytest.mark.parametrize(
    "cells",
    [
        ["36 months", "60 months"],
        ["10-19", "20-29", "30-39"],
        ["Jan", "Feb", "Mar"],
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABC"],
        [f"N{number}UA" for number in range(99)],
    ],
)
def test_categories_with_digits_are_categories(cells):
    assert Reader().fit(pd.DataFrame({"c": cells})).is_categorical_[0]


def test_plain_digits_are_numbers():
    with pytest.warns(UserWarning, match="column 'price'; they are read as numbers"):
        reader = Reader().fit(pd.DataFrame({"price": ["10", " 2.5", None]}))
    assert_array_equal(reader.matrix, [[10], [2.5], [NAN]])


def test_a_row_as_a_series_is_refused_with_the_cure():
    frame = pd.DataFrame({"size": [1.0, 2.0], "vote": ["y", "n"]})
    with pytest.raises(ValueError, match=r"one record as a Series; pass \[X.to_dict\(\)\]"):
        Reader().fit(frame).read(frame.iloc[0])


def test_a_column_of_nothing_but_unseen_values_gets_a_warning():
    reader = Reader().fit(pd.DataFrame({"vote": ["y", "n"]}))
    with pytest.warns(UserWarning, match="No value in column 'vote'"):
        reader.read(pd.DataFrame({"vote": ["yes", "no"] * 10}))


@pytest.mark.parametrize(
    ("cells", "kind"),
    [([b"1.5", b"2.5", b"?"], "numbers"), (["2024年1月5日", "2024年12月25日"], "dates")],
)
def test_lookalikes_in_bytes_or_other_scripts_are_refused(cells, kind):
    with pytest.raises(ValueError, match=f"{kind}.* in column 'a'"):
        Reader().fit(pd.DataFrame({"a": cells}))


def test_digits_in_bytes_are_numbers():
    X = pd.DataFrame({"a": [b"1.5", b"2.5"]})
    with pytest.warns(UserWarning, match="digits as text"):
        assert Reader().fit(X).read(X).tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_raw_texts_get_the_cure(container):
    with pytest.raises(ValueError, match="TfidfVectorizer"):
        Reader().fit(container(["good film", "bad film"]))


def test_limit_on_categories():
    with pytest.raises(ValueError, match="column 'id', over the limit"):
        Reader().fit(pd.DataFrame({"id": [f"u{i}" for i in range(MAX_CATEGORIES + 1)]}))


def test_numeric_estimators_name_the_text_or_incomplete_column():
    with pytest.raises(ValueError, match=r"column 'town'.*TablePreparer"):
        Reader()._read_rows(read(), reset=True)
    with pytest.raises(ValueError, match=r"column 'age', row 1.*KNNImputer"):
        Reader()._read_rows(read(dtype_backend="pyarrow").drop(columns="town"), reset=True)
    mixed = pd.DataFrame({"a": [True], "b": [decimal.Decimal("1.5")], "c": pd.Categorical([4])})
    assert_array_equal(Reader()._read_rows(mixed, reset=True).values, [[1, 1.5, 4]])


def test_usable_arrays_are_not_copied_and_masked_cells_are_missing():
    X = np.ones((3, 2), np.float32)
    assert np.shares_memory(Reader().fit(X).matrix, X)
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
    assert_array_equal(reader.read(frame), np.eye(3))
    with pytest.raises(ValueError, match=f"Position 1 has {names[2]!r} instead of {names[1]!r}"):
        reader.read(frame.iloc[:, [0, 2, 1]])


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
