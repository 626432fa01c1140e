"""The cells of a table's column: their kinds, and their values as numbers or text."""

import datetime
import decimal
import enum
import functools
import math
import numbers
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._compute.routes import RouteChoice

Cell: TypeAlias = Any  # whatever a user's table holds

EXACT_INTEGERS = 2**53  # above this, neighbouring integers are one float64
PLAIN_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, type(None)})
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH = datetime.datetime(1970, 1, 1)


class Kind(enum.IntEnum):
    """What a cell or a column holds. Models store these numbers."""

    NUMBERS = 0
    TEXT = 1
    MIXED = 2
    DATES = 3
    DURATIONS = 4
    TIMES = 5

    @property
    def is_time(self) -> bool:
        return self >= Kind.DATES

    @property
    def noun(self) -> str:
        return self.name.lower()


class Column(NamedTuple):
    """Row i holds `levels[cells[i]]`, or `cells[i]` if those are NumPy's numbers or times."""

    title: str
    cells: Array
    levels: list[Cell] | None = None  # None among them is a missing cell
    kind: Kind = Kind.NUMBERS
    declared_categorical: bool = False

    @property
    def present(self) -> list[Cell]:
        return [level for level in self.levels or () if level is not None]


@RouteChoice
def choose_route(n_rows: int) -> Literal["cells", "columns"]:
    """A few rows are read sooner cell by cell than by typing and factorising each column."""
    return "cells" if n_rows <= 16 else "columns"


def is_missing(cell: Cell) -> bool:
    """None, NaN, NaT and pandas' NA, which alone has no truth value."""
    try:
        return cell is None or bool(cell != cell)
    except TypeError:
        return True


@functools.cache
def _kind_of_type(cell_type: type) -> Kind | None:
    if issubclass(cell_type, datetime.date | np.datetime64) or cell_type.__name__ == "Period":
        return Kind.DATES
    if issubclass(cell_type, datetime.timedelta | np.timedelta64):
        return Kind.DURATIONS
    if issubclass(cell_type, datetime.time):
        return Kind.TIMES
    if issubclass(cell_type, numbers.Real | decimal.Decimal | np.bool_):
        return Kind.NUMBERS
    return None if issubclass(cell_type, numbers.Complex) else Kind.TEXT


def kind_of(cell_type: type, title: str) -> Kind:
    """Objects of no known kind, such as intervals and UUIDs, count as their text."""
    if (kind := _kind_of_type(cell_type)) is None:
        raise ValueError(f"Complex data not supported in {title}; split it into two columns.")
    return kind


def level_text(level: Cell) -> str:
    """A cell as text, with 3 and 3.0 alike."""
    is_whole = isinstance(level, float | np.floating) and level.is_integer()
    return str(int(level) if is_whole else level)


def _array_seconds(times: Array) -> Array:
    unit, step = np.datetime_data(times.dtype)
    if unit not in _TICKS_PER_SECOND or step != 1:
        unit = "s" if unit in ("Y", "M", "W", "D", "h", "m", "s") else "ns"
        times = times.astype(f"{times.dtype.kind}8[{unit}]")
    # Whole seconds apart from the rest, so that one instant is one float in every unit.
    whole, ticks = np.divmod(times.astype(np.int64), _TICKS_PER_SECOND[unit])
    return np.where(np.isnat(times), np.nan, whole + ticks / _TICKS_PER_SECOND[unit])


def seconds(time: Cell) -> float:
    """Seconds since 1970 for a date (UTC if it has no zone), since midnight for a time of day."""
    time = getattr(time, "start_time", time)  # pandas' Period
    time = getattr(time, "asm8", time)  # pandas' Timestamp and Timedelta, with their nanoseconds
    if isinstance(time, np.generic):
        return float(_array_seconds(np.asarray(time)))
    if isinstance(time, datetime.time):
        time = datetime.datetime.combine(_EPOCH, time)
    if isinstance(time, datetime.datetime):
        time = time.replace(tzinfo=None) - _EPOCH - (time.utcoffset() or datetime.timedelta())
    elif isinstance(time, datetime.date):
        time -= _EPOCH.date()
    return time.days * 86_400 + time.seconds + time.microseconds / 10**6


def time_text(kind: Kind, value: float) -> str:
    """The inverse of `seconds`, for printing."""
    try:
        span = datetime.timedelta(seconds=abs(value) if kind is Kind.DURATIONS else value)
        if kind is Kind.DATES:
            return str(_EPOCH + span).removesuffix(" 00:00:00")
    except OverflowError:
        return f"{value:g} s"
    return f"-{span}" if kind is Kind.DURATIONS and value < 0 else str(span)


def from_array(title: str, values: Array) -> Column:
    """A column from a NumPy vector of any type."""
    if values.dtype.kind in "fiub":
        return Column(title, values)
    if values.dtype.kind in "mM":
        kind = Kind.DATES if values.dtype.kind == "M" else Kind.DURATIONS
        return Column(title, values, kind=kind)
    return from_cells(title, values.tolist())


def from_codes(title: str, codes: Array, levels: Sequence[Cell], declared: bool = False) -> Column:
    """A column in which row i holds `levels[codes[i]]`, or nothing where that code is -1."""
    listed = [*levels, None]
    is_used = np.zeros(len(listed), bool)
    is_used[codes] = True
    if not is_used[:-1].all():
        listed = [listed[at] for at in np.flatnonzero(is_used).tolist()]
        codes = (np.cumsum(is_used) - 1)[codes]
    types = set(map(type, listed)) - {type(None)}
    if not types <= {str, int}:
        listed = [None if is_missing(level) else level for level in listed]
        types = set(map(type, listed)) - {type(None)}
    kinds = {kind_of(cell_type, title) for cell_type in types} or {Kind.NUMBERS}
    return Column(title, codes, listed, Kind.MIXED if len(kinds) > 1 else kinds.pop(), declared)


def from_cells(title: str, cells: Sequence[Cell], declared: bool = False) -> Column:
    types = set(map(type, cells))
    if not declared and types <= PLAIN_NUMBERS and (values := exact_floats(cells)) is not None:
        return Column(title, values.astype(np.int64) if types == {int} else values)
    try:
        positions = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise TypeError(
            f"Each cell of the X argument must be a string or a number, but {title} holds"
            f" something else ({error}); flatten or drop it."
        ) from error
    codes = np.fromiter(map(positions.__getitem__, cells), np.intp, len(cells))
    return from_codes(title, codes, list(positions), declared)


def exact_floats(cells: Sequence[Cell] | Array) -> Array | None:
    """`PLAIN_NUMBERS` as float64, unless an integer among them might lose digits."""
    try:
        values = np.array(cells, np.float64)
    except OverflowError:
        return None
    return None if (np.abs(values) >= EXACT_INTEGERS).any() else values


def _are_codes(values: Array) -> bool:
    """Small whole numbers, which need no sort."""
    return 0 <= values.min() <= values.max() < len(values) and (values.astype(int) == values).all()


def with_levels(column: Column) -> Column:
    """The column with its values listed."""
    if column.levels is not None:
        return column
    cells = column.cells
    if choose_route(len(cells)) == "cells":
        levels, codes = cells, np.arange(len(cells))
    elif column.kind is Kind.NUMBERS and _are_codes(cells):
        codes = cells.astype(np.intp)
        levels = np.arange(codes.max() + 1).astype(cells.dtype)
    else:
        levels, codes = np.unique(cells, return_inverse=True)
    return from_codes(column.title, codes, list(levels) if column.kind.is_time else levels.tolist())


class NumberReader(NamedTuple):
    """Reads a column of numbers or times as floats, with NaN for a missing cell."""

    title: str
    kind: Kind
    cure: str  # ends the error for a cell of another kind

    def read(self, cell: Cell) -> float:
        if not self.kind and (type(cell) is float or (type(cell) is int and abs(cell) < 2**63)):
            return cell
        if is_missing(cell):
            return math.nan
        kind = kind_of(type(cell), self.title)
        if kind is Kind.TEXT and not self.kind:
            try:
                return float(cell if isinstance(cell, bytes) else level_text(cell))
            except ValueError as error:
                raise ValueError(f"X has text in {self.title} ({error}). {self.cure}") from None
        if kind is not self.kind:
            raise self._refusal(f"{kind.noun} such as {cell!r}")
        try:
            return seconds(cell) if kind.is_time else float(cell)
        except OverflowError:
            return math.inf

    def read_column(self, column: Column) -> Array:
        if column.levels is not None:
            return np.fromiter(map(self.read, column.levels), np.float64)[column.cells]
        if column.kind is not self.kind and not np.isnan(column.cells).all():
            raise self._refusal(column.kind.noun)
        return _array_seconds(column.cells) if column.kind.is_time else column.cells

    def _refusal(self, found: str) -> ValueError:
        return ValueError(f"X has {found} in {self.title}, not {self.kind.noun}. {self.cure}")
