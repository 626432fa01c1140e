"""Data frames and arrays of objects, read column by column."""

import contextlib
import datetime
import decimal
import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from fastclf._compute import Array
from fastclf._estimator.labels import is_missing

_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_)
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class Column(NamedTuple):
    """Row i holds `levels[cells[i]]`, or `cells[i]` if the column's type is a numeric one."""

    title: str
    cells: Array
    levels: list[Any] | None = None  # all numbers or all strings, and None for a missing cell
    declared_categorical: bool = False

    @property
    def is_text(self) -> bool:
        return any(isinstance(level, str) for level in self.levels or ())


class _NumericFrame:
    """A pandas frame of plain numbers. Wrapping it would cost ten one-row predictions."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.columns, self.shape = frame.columns.tolist(), frame.shape
        self.to_numpy = frame.to_numpy

    def iter_columns(self) -> Iterator[Any]:
        return nw.from_native(self._frame).iter_columns()


def _is_numeric_pandas(X: Any) -> bool:
    pandas = nw.dependencies.get_pandas()
    if pandas is None or type(X) is not pandas.DataFrame or not X.columns.is_unique:
        return False
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in X.dtypes.tolist())


def _as_cell_array(X: Any) -> Array | None:
    cells = np.asarray(X, dtype=object)
    if cells.ndim != 2 or not cells.size:
        return None
    with contextlib.suppress(TypeError, ValueError):
        if not any(isinstance(cell, _TIMES) for cell in cells[0]):
            cells.astype(np.float64)
            return None
    return cells


def as_table(X: Any) -> Any:
    """A frame as narwhals's, a matrix with other cells than numbers as objects; else None."""
    if _is_numeric_pandas(X):
        return _NumericFrame(X)
    if type(X) is dict or (isinstance(X, np.ndarray) and X.dtype.names):
        raise TypeError("X is a dict or a record array; make a data frame of it first.")
    if isinstance(X, np.ndarray):
        if X.dtype.kind in "mM":
            _refuse_times("every column")
        return _as_cell_array(X) if X.dtype.kind in "OUT" else None
    if isinstance(X, list | tuple):
        return _as_cell_array(X)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame; load it first, with collect() or compute().")
    return frame if isinstance(frame, nw.DataFrame) else None


def _refuse_times(title: str) -> None:
    raise ValueError(
        f"X has dates or times in {title}. Turn them into numbers, such as days since a start,"
        " or drop the column."
    )


def level_text(level: Any) -> str:
    """A cell as text, so that 3, 3.0 and "3" are one category."""
    is_whole = isinstance(level, float | np.floating) and level.is_integer()
    return str(int(level) if is_whole else level)


def _from_cells(title: str, cells: list[Any], declared: bool = False) -> Column:
    try:
        positions = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise TypeError(
            f"Each cell of the X argument must be a string or a number, but {title} holds"
            f" something else ({error}); flatten or drop it."
        ) from error
    levels = [None if is_missing(cell) else cell for cell in positions]
    present = [level for level in levels if level is not None]
    if not declared and any(isinstance(level, _TIMES) for level in present):
        _refuse_times(title)
    if not all(isinstance(level, _NUMBERS) for level in present):
        if any(isinstance(level, complex | np.complexfloating) for level in present):
            raise ValueError(f"Complex data not supported in {title}; split it into two columns.")
        levels = [None if level is None else level_text(level) for level in levels]
    codes = np.fromiter(map(positions.__getitem__, cells), np.int32, len(cells))
    return Column(title, codes, levels, declared)


def from_numbers(title: str, cells: Array) -> Column:
    """A numeric column with its distinct values listed."""
    levels, codes = np.unique(cells, return_inverse=True)
    return Column(title, codes, [None if level != level else level for level in levels.tolist()])


def _from_series(series: Any) -> Column:
    title, dtype = f"column {series.name!r}", series.dtype
    if dtype.is_temporal():
        _refuse_times(title)
    if dtype.is_numeric() or dtype == nw.Boolean:
        cells = series.to_numpy()
        if cells.dtype.kind in "fiub":
            return Column(title, cells)
    return _from_cells(title, series.to_list(), dtype in (nw.Categorical, nw.Enum))


def columns_of(table: Any) -> Iterator[Column]:
    """The columns of a narwhals frame or of a matrix of objects."""
    if isinstance(table, np.ndarray):
        return (_from_cells(f"column {at}", cells.tolist()) for at, cells in enumerate(table.T))
    return map(_from_series, table.iter_columns())


def all_numeric(table: Any) -> bool:
    if isinstance(table, np.ndarray | _NumericFrame):
        return isinstance(table, _NumericFrame)
    return all(dtype.is_integer() or dtype.is_float() for dtype in table.schema.values())


def as_numbers(column: Column, cure: str) -> Array:
    """The column's numbers, with NaN for missing cells; `cure` ends the error for text."""
    if column.levels is None:
        return column.cells
    values = np.full(len(column.levels), np.nan)
    for at, level in enumerate(column.levels):
        try:
            values[at] = np.nan if level is None else float(level)
        except ValueError:
            raise ValueError(
                f"X has text in {column.title} (could not convert string to float: {level!r})."
                f" {cure}"
            ) from None
    return values[column.cells]


def numeric_matrix(table: Any, owner: str) -> Array:
    """A table for an estimator that takes numbers only."""
    if all_numeric(table):
        return table.to_numpy()
    cure = (
        f"{owner} takes numbers only: one-hot encode the column (OneHotEncoder, or"
        " pandas.get_dummies), or use a tree or a forest, which take text as it is."
    )
    matrix = np.empty(table.shape)
    for at, column in enumerate(columns_of(table)):
        matrix[:, at] = as_numbers(column, cure)
    return matrix
