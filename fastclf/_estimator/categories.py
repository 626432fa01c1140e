"""The values of a categorical column, and their codes."""

import functools
import math
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._estimator import cells
from fastclf._estimator.cells import Cell, Column, Kind

MAX_CATEGORIES = 65_535

Category: TypeAlias = str | int | float
ColumnChoice: TypeAlias = Iterable[str | int] | None  # "from_dtype", names, positions or a mask


def chosen_columns(
    choice: ColumnChoice,
    n_columns: int,
    names: Array | None,
    argument: str = "categorical_features",
) -> Array:
    """The mask for an argument of None, booleans, positions or names."""
    mask = np.zeros(n_columns, bool)
    chosen = [] if choice is None else list(choice)
    if chosen and all(isinstance(entry, bool | np.bool_) for entry in chosen):
        if len(chosen) != n_columns:
            raise ValueError(
                f"{argument} has {len(chosen)} booleans, but X has {n_columns} columns."
            )
        return np.array(chosen)
    positions = {} if names is None else {name: at for at, name in enumerate(names)}
    for entry in chosen:
        at = positions.get(entry) if isinstance(entry, str) else entry
        if not isinstance(at, int | np.integer) or not 0 <= at < n_columns:
            raise ValueError(
                f"{argument} names {entry!r}, which is not a column of X; give column"
                f" names of a data frame, or positions from 0 to {n_columns - 1}."
            )
        mask[at] = True
    return mask


def _folded(text: str) -> str:
    return text.strip().casefold()


def with_spelling_twins(categories: Array, is_kept: Array) -> Array:
    """Add those that differ from a kept one only in case or blanks, or they would match it."""
    if not is_kept.any() or is_kept.all() or not isinstance(categories[0], str):
        return is_kept
    keys = list(map(_folded, categories.tolist()))
    kept = {keys[code] for code in np.flatnonzero(is_kept).tolist()}
    return np.fromiter(map(kept.__contains__, keys), bool)


def as_categories(values: list[Category], title: str, limit: int) -> Array:
    """An array that holds the values exactly."""
    if len(values) > limit:
        raise ValueError(
            f"X has {len(values):,} categories in {title}, over the limit of {limit:,}."
            " Drop it if it is an identifier, or group its rare values."
        )
    listed = np.array(values, object if values and isinstance(values[0], str) else None)
    return listed if listed.tolist() == values else np.array(values, object)


class Vocabulary(dict[Category, float]):
    """A column's codes by value. Looking up any other cell gives its code too, or an error."""

    def __init__(self, title: str, kind: Kind, known: Array, unseen: float = math.nan) -> None:
        super().__init__(zip(known.tolist(), range(len(known)), strict=True))
        self.title, self.kind, self.unseen = title, kind, unseen
        self.read = self.__getitem__

    def category(self, cell: Cell) -> Category:
        """The form in which a cell that is not missing is listed."""
        kind = cells.kind_of(type(cell), self.title)
        if kind is not self.kind and self.kind is not Kind.MIXED:
            raise ValueError(
                f"X has {cell!r} in {self.title}, where the fit had {self.kind.noun}; give the"
                " column the type that it had then."
            )
        if self.kind in (Kind.TEXT, Kind.MIXED):
            return cells.level_text(cell)
        if kind.is_time:
            return cells.seconds(cell)
        if cell in (math.inf, -math.inf):
            raise ValueError(
                f"Input X contains infinity in {self.title}; replace it or drop the row."
            )
        if isinstance(cell, int | float | np.integer | np.bool_):
            return cell.item() if isinstance(cell, np.generic) else cell
        return int(cell) if cell == int(cell) else float(cell)

    @functools.cached_property
    def _by_spelling(self) -> dict[str, float]:
        codes: dict[str, float] = {}
        for text, code in self.items():
            key = _folded(str(text))
            codes[key] = self.unseen if key in codes else code
        return codes

    def __missing__(self, cell: Cell) -> float:
        if type(cell) is str and self.kind is Kind.TEXT:
            return self._by_spelling.get(_folded(cell), self.unseen)
        if cells.is_missing(cell):
            return math.nan
        value = self.category(cell)
        if isinstance(value, str) and value not in self:
            return self._by_spelling.get(_folded(value), self.unseen)
        return self.get(value, self.unseen)

    def _categories(self, column: Column) -> Iterable[Category]:
        is_listed_form = self.kind is Kind.TEXT and set(map(type, column.present)) == {str}
        return column.present if is_listed_form else map(self.category, column.present)

    def extended(self, column: Column, limit: int) -> Array:
        """The known categories, then the column's new ones in sorted order."""
        values = [*self, *sorted(set(self._categories(cells.with_levels(column))) - self.keys())]
        return as_categories(values, self.title, limit)

    def read_column(self, column: Column) -> Array:
        """Each cell's code as a float: NaN if it is missing, `unseen` if it is not listed."""
        column = cells.with_levels(column)
        return np.fromiter(map(self.read, column.levels or ()), np.float64)[column.cells]
