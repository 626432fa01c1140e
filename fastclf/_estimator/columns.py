"""Data frames, lists of dicts and arrays of objects behind one interface."""

import collections
import operator
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from fastclf._compute import Array
from fastclf._estimator import cells
from fastclf._estimator.cells import Cell, Column, Kind, NumberReader

Native: TypeAlias = Any  # an object of pandas, polars or Arrow, none of which need be installed

_BLOCK_ROWS = 4096


class Table:
    """A table's names, shape and cells. `native` is what scikit-learn can read the names from."""

    native: Native
    columns: Sequence[Hashable] | None
    shape: tuple[int, int]
    rows_keep_nanoseconds = True

    def title(self, at: int) -> str:
        return f"column {at if self.columns is None else self.columns[at]!r}"

    def column(self, at: int) -> Column:
        raise NotImplementedError

    def rows(self) -> Iterable[Sequence[Cell]]:
        """Python objects, for a table so short that typing each column would cost more."""
        raise NotImplementedError

    def numbers(self) -> Array | None:
        """The whole table as a matrix, if its columns have plain numeric types."""
        return None


class _CellTable(Table):
    def __init__(self, matrix: Array) -> None:
        self.native, self.columns, self.shape = matrix, None, (len(matrix), matrix.shape[1])

    def column(self, at: int) -> Column:
        return cells.from_array(self.title(at), self.native[:, at])

    def rows(self) -> Iterable[Sequence[Cell]]:
        return self.native if self.native.dtype.kind in "mM" else self.native.tolist()

    def numbers(self) -> Array | None:
        is_plain = cells.PLAIN_NUMBERS.issuperset(map(type, self.native.flat))
        return cells.exact_floats(self.native) if is_plain else None


class _RecordTable(Table):
    """Dicts keyed by column name, in any key order."""

    def __init__(self, records: Sequence[Mapping[str, Cell]], names: list[str]) -> None:
        self.native, self.columns, self.shape = records, names, (len(records), len(names))
        keys = set(names)
        for at, record in enumerate(records):
            if not isinstance(record, Mapping):
                raise ValueError(f"X is a list of dicts, but its row {at} is {record!r}.")
            if record.keys() != keys:
                absent = [name for name in names if name not in record]
                extra = [name for name in record if name not in keys]
                raise ValueError(
                    f"Row {at} of X lacks the keys {absent[:10]}; give None for a missing value."
                    + (f" It has the unknown keys {extra[:10]}." if extra else "")
                    if absent
                    else f"Row {at} of X has the unknown keys {extra[:10]}; leave them out."
                )
        self._names = names

    def column(self, at: int) -> Column:
        values = list(map(operator.itemgetter(self._names[at]), self.native))
        return cells.from_cells(self.title(at), values)

    def rows(self) -> Iterable[Sequence[Cell]]:
        return [[record[name] for name in self._names] for record in self.native]

    def numbers(self) -> Array | None:
        types = {type(cell) for record in self.native for cell in record.values()}
        return cells.exact_floats(list(self.rows())) if types <= cells.PLAIN_NUMBERS else None


def _refuse_twins(names: list[Hashable]) -> None:
    if len(set(names)) < len(names):
        name = collections.Counter(names).most_common(1)[0][0]
        raise ValueError(f"X has several columns named {name!r}; give them unique column names.")


def _text_column(title: str, codes: Array, levels: list[Cell], declared: bool) -> Column:
    """A text column with no value yet is categorical too, since later rows will bring text."""
    return cells.from_codes(title, codes, levels, declared or not levels)


class _PandasTable(Table):
    def __init__(self, frame: Native) -> None:
        self.native, self.shape = frame, frame.shape
        self._names = self.columns = np.asarray(frame.columns).tolist()
        _refuse_twins(self._names)

    def column(self, at: int) -> Column:
        title, series = self.title(at), self.native[self._names[at]]
        dtype, values = series.dtype, series.array
        if isinstance(dtype, np.dtype):
            return cells.from_array(title, series.to_numpy())
        if hasattr(dtype, "categories"):
            return cells.from_codes(title, values.codes, dtype.categories.to_numpy(object), True)
        if hasattr(dtype, "pyarrow_dtype"):
            return _arrow_column(title, values.__arrow_array__())
        if hasattr(dtype, "tz"):
            return cells.from_array(title, series.dt.tz_convert(None).to_numpy())
        if dtype.kind in "fiub":
            floats = cells.exact_floats(series.astype(np.float64).to_numpy())
            if floats is not None:
                return Column(title, floats)
        codes, levels = values.factorize()
        return _text_column(title, codes, np.asarray(levels, object).tolist(), False)

    def rows(self) -> Iterable[Sequence[Cell]]:
        # Unlike to_numpy, this leaves the categories alone; but it may make floats of integers.
        if self.shape[0] == 1 and (row := self.native.iloc[0]).dtype == object:
            return [row.tolist()]
        return self.native.to_numpy(object).tolist()

    def numbers(self) -> Array | None:
        dtypes = self.native.dtypes.tolist()
        is_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes)
        return self.native.to_numpy() if is_plain else None


def _nullable_column(title: str, values: Array, is_integer: bool) -> Column | None:
    """None where nulls have made floats of integers too large for them."""
    if is_integer and values.dtype.kind == "f" and cells.exact_floats(values) is None:
        return None
    return cells.from_array(title, values)


class _PolarsTable(Table):
    rows_keep_nanoseconds = False

    def __init__(self, frame: Native) -> None:
        self.native, self.columns, self.shape = frame, frame.columns, frame.shape

    @staticmethod
    def _is_plain(dtype: Native) -> bool:
        return dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype))

    def column(self, at: int) -> Column:
        pl = sys.modules["polars"]
        title, series = self.title(at), self.native.to_series(at)
        dtype = series.dtype
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            text = series.cast(pl.String)
            levels = text.drop_nulls().unique(maintain_order=True)
            codes = text.cast(pl.Enum(levels)).to_physical().cast(pl.Int64).fill_null(-1)
            return _text_column(title, codes.to_numpy(), levels.to_list(), dtype != pl.String)
        column = None
        if self._is_plain(dtype) or dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Duration):
            column = _nullable_column(title, series.to_numpy(), dtype.is_integer())
        return column or cells.from_cells(title, series.to_list())

    def rows(self) -> Iterable[Sequence[Cell]]:
        return self.native.rows()

    def numbers(self) -> Array | None:
        return self.native.to_numpy() if all(map(self._is_plain, self.native.dtypes)) else None


def _arrow_column(title: str, values: Native) -> Column:
    pa = sys.modules["pyarrow"]
    dtype, types = values.type, pa.types
    if types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype):
        coded = values.cast(pa.large_string()).combine_chunks().dictionary_encode()
    elif types.is_dictionary(dtype):
        if types.is_string_view(dtype.value_type):  # Arrow cannot merge such dictionaries
            return cells.from_cells(title, values.to_pylist(), True)
        coded = values.combine_chunks()
    else:
        column = None
        if types.is_primitive(dtype) and not types.is_time(dtype) and not types.is_interval(dtype):
            column = _nullable_column(title, values.to_numpy(), types.is_integer(dtype))
        return column or cells.from_cells(title, values.to_pylist())
    codes = coded.indices.cast(pa.int64()).fill_null(-1).to_numpy()
    return _text_column(title, codes, coded.dictionary.to_pylist(), types.is_dictionary(dtype))


class _ArrowTable(Table):
    rows_keep_nanoseconds = False

    def __init__(self, table: Native) -> None:
        self.native, self.columns, self.shape = table, table.column_names, table.shape
        _refuse_twins(table.column_names)

    def column(self, at: int) -> Column:
        return _arrow_column(self.title(at), self.native.column(at))

    def rows(self) -> Iterable[Sequence[Cell]]:
        return zip(*(values.to_pylist() for values in self.native.columns), strict=True)

    def numbers(self) -> Array | None:
        types = sys.modules["pyarrow"].types
        if not all(types.is_integer(t) or types.is_floating(t) for t in self.native.schema.types):
            return None
        return np.array([values.to_numpy() for values in self.native.columns]).T


def _is_from(X: object, library: str, name: str) -> bool:
    return isinstance(X, getattr(sys.modules.get(library), name, ()))


def _as_records(records: Sequence[Mapping[str, Cell]], names: Array | None, is_new: bool) -> Table:
    if is_new and not all(isinstance(key, str) for key in records[0]):
        raise ValueError("X is a list of dicts, whose keys must be strings: the column names.")
    if not is_new and names is None:
        raise ValueError("X is a list of dicts, but the fit had no column names; give plain rows.")
    return _RecordTable(records, list(records[0]) if is_new or names is None else names.tolist())


def as_table(X: Native, names: Array | None = None, is_new: bool = True) -> Table | None:
    """X as a table, or None if it is none, as a numeric or sparse matrix is not.

    Unless the table `is_new`, dicts are read in the order of `names`, the columns of the fit.
    """
    if isinstance(X, list | tuple):
        if X and isinstance(X[0], Mapping):
            return _as_records(X, names, is_new)
        X = np.asarray(X, dtype=object)
    if type(X) is dict or (isinstance(X, np.ndarray) and X.dtype.names):
        raise TypeError(
            "X is a dict or a record array; make a data frame of it first, or put one record in a"
            " list."
        )
    if _is_from(X, "pandas", "Series") and names is not None and set(X.index) == set(names):
        raise ValueError("X is one record as a Series; pass [X.to_dict()], or a frame of one row.")
    if isinstance(X, np.ndarray):
        X = X.astype(str) if X.dtype.kind == "S" else X
        return _CellTable(X) if X.dtype.kind in "OUTmM" and X.ndim == 2 and X.size else None
    if _is_from(X, "pandas", "DataFrame"):
        return _PandasTable(X)
    if _is_from(X, "polars", "DataFrame"):
        return _PolarsTable(X)
    if _is_from(X, "pyarrow", "Table") or _is_from(X, "pyarrow", "RecordBatch"):
        return _ArrowTable(sys.modules["pyarrow"].table(X))
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame; load it first, with collect() or compute().")
    return _PandasTable(frame.to_pandas()) if isinstance(frame, nw.DataFrame) else None


def columns_of(table: Table) -> Iterator[Column]:
    return map(table.column, range(table.shape[1]))


def stack_columns(vectors: Sequence[Array]) -> Array:
    """C-ordered float64 rows. Writing by blocks keeps each row in cache until it is whole."""
    matrix = np.empty((len(vectors[0]), len(vectors)))
    for start in range(0, len(matrix), _BLOCK_ROWS):
        block = matrix[start : start + _BLOCK_ROWS]
        for at, vector in enumerate(vectors):
            block[:, at] = vector[start : start + _BLOCK_ROWS]
    return matrix


def as_numbers(column: Column, cure: str) -> Array:
    """The column's numbers, with NaN for missing cells; `cure` ends the error for other cells."""
    return NumberReader(column.title, Kind.NUMBERS, cure).read_column(column)


def numeric_matrix(table: Table, owner: str) -> Array:
    """A table for an estimator that takes numbers only."""
    if (matrix := table.numbers()) is not None:
        return matrix
    cure = (
        f"{owner} takes numbers only: put fastclf.TablePreparer before it in a pipeline, which"
        " will one-hot encode text and turn dates into numbers, or use a tree, a forest or"
        " boosting, which take both as they are."
    )
    return stack_columns([as_numbers(column, cure) for column in columns_of(table)])
