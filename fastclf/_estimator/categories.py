"""Which columns are categories, and their values as codes."""

import contextlib
import decimal
import re
import warnings
from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.columns import Column, as_numbers, level_text

MAX_CATEGORIES = 65_535

_NUMBER_LIKE = re.compile(
    r"[-+\u2212(]?[$€£¥]?\s?[-+\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?\s?[%$€£¥)-]?"
)
_DATE_LIKE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d|\d{4}))([ T]\d.*)?")
_MISSING_MARKS = {"", "?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none", "missing"}
_SILENCE = "If they are categories, give the column a categorical dtype."


def _mostly(pattern: re.Pattern[str], texts: list[str]) -> bool:
    matches = sum(bool(pattern.fullmatch(text)) for text in texts)
    return matches >= 2 and matches >= 0.75 * len(texts)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=6)


def holds_categories(column: Column) -> bool:
    """Decide from the column's type, with a warning for text that looks like something else."""
    if column.declared_categorical or not column.is_text:
        return column.declared_categorical
    levels = [level for level in column.levels or () if level is not None]
    texts = [text for text in map(str.strip, levels) if text.lower() not in _MISSING_MARKS]
    if _mostly(_DATE_LIKE, texts):
        _warn(
            f"X has what look like dates, such as {texts[0]!r}, in {column.title}; each is read as"
            f" a category. Turn them into numbers, or drop the column. {_SILENCE}"
        )
    elif _mostly(_NUMBER_LIKE, texts):
        try:
            as_numbers(column, "")
        except ValueError:
            odd = next(level for level in levels if _as_number(level) is None)
            _warn(
                f"X has what look like numbers in {column.title}, but text such as {odd!r} makes"
                f" them {len(levels)} categories. Read the file with the right decimal, thousands"
                f" and missing-value marks. {_SILENCE}"
            )
        else:
            _warn(f"X has digits as text in {column.title}; they are read as numbers. {_SILENCE}")
            return False
    return True


def chosen_columns(choice: Any, n_columns: int, names: Array | None) -> Array:
    """The mask for a `categorical_features` of None, booleans, positions or names."""
    mask = np.zeros(n_columns, bool)
    chosen = [] if choice is None else list(choice)
    if chosen and all(isinstance(entry, bool | np.bool_) for entry in chosen):
        if len(chosen) != n_columns:
            raise ValueError(
                f"categorical_features has {len(chosen)} booleans, but X has {n_columns} columns."
            )
        return np.array(chosen)
    positions = {} if names is None else {name: at for at, name in enumerate(names)}
    for entry in chosen:
        at = positions.get(entry) if isinstance(entry, str) else entry
        if not isinstance(at, int | np.integer) or not 0 <= at < n_columns:
            raise ValueError(
                f"categorical_features names {entry!r}, which is not a column of X; give column"
                f" names of a data frame, or positions from 0 to {n_columns - 1}."
            )
        mask[at] = True
    return mask


def _as_number(level: Any) -> Any:
    if not isinstance(level, str | decimal.Decimal):
        return level
    with contextlib.suppress(ValueError):
        return float(level)
    return None


def _comparable_levels(column: Column, known: Array | None) -> list[Any]:
    """The levels as text or as numbers, like the known ones: each file is typed by its content."""
    as_text = column.is_text if known is None or not len(known) else known.dtype == object
    convert = level_text if as_text else _as_number
    levels = [None if level is None else convert(level) for level in column.levels or ()]
    if np.inf in levels or -np.inf in levels:
        raise ValueError(
            f"Input X contains infinity in {column.title}; replace it or drop the row."
        )
    return [None if level != level else level for level in levels]


def learn_categories(column: Column, known: Array | None = None) -> Array:
    """The known categories, then the column's new ones in sorted order."""
    earlier = [] if known is None else known.tolist()
    values = earlier + sorted(set(_comparable_levels(column, known)) - {None, *earlier})
    if len(values) > MAX_CATEGORIES:
        raise ValueError(
            f"X has {len(values):,} categories in {column.title}, over the limit of"
            f" {MAX_CATEGORIES:,}. Drop it if it is an identifier, or group its rare values."
        )
    return np.array(values, object if values and isinstance(values[0], str) else None)


def category_codes(column: Column, categories: Array) -> Array:
    """Each cell's position in `categories` as a float; NaN if it is missing or unseen."""
    positions = {value: code for code, value in enumerate(categories.tolist())}
    levels = _comparable_levels(column, categories)
    codes = np.array([positions.get(level, np.nan) for level in levels], np.float64)
    present = [level for level in column.levels or () if level is not None]
    if len(column.cells) >= 20 and len(present) > 1 and len(categories) and np.isnan(codes).all():
        _warn(
            f"No value in {column.title} was seen in fit, so all count as missing: it has"
            f" {present[0]!r} where the fit had {categories[0]!r}. Check spelling and spaces."
        )
    return codes[column.cells]
