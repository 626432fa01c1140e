"""Telling a column of categories from numbers or dates that arrived as text."""

import re

from fastclf._estimator.cells import EXACT_INTEGERS, Cell, Column, Kind, kind_of, level_text
from fastclf._warnings import warn

_CURRENCY = r"([$€£¥₹]|USD|EUR|GBP|CHF|JPY)"
_NUMBER = (
    rf"[-+\u2212(]?{_CURRENCY}?\s?[-+\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?"
    rf"\s?([%)-]|{_CURRENCY})?"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s?([ap]m)?"
_NUMBER_LIKE = re.compile(_NUMBER)
_DATE_LIKE = re.compile(
    rf"(\d{{4}}(?P<a>[-/._ ])(\d\d?|{_MONTH})(?P=a)\d\d?|[a-z]+ {_MONTH} +\d\d? {_CLOCK}.*"
    r"|\d{4}[年년] ?\d\d?[月월] ?\d\d?[日일]"
    r"|\d\d?(?P<b>[-/.])\d\d?(?P=b)(\d\d|\d{4})"
    rf"|([a-z]+,? )?({_DAY}[ -]?{_MONTH}|{_MONTH} {_DAY}),?[ -]?(\d\d|\d{{4}}))(,?[ T]\d.*)?",
    re.IGNORECASE,
)
# A few months, hours or sizes make good categories; many of them stand for a measurement.
_PERIOD_LIKE = re.compile(
    rf"(19|20)\d\d([-/][01]\d|-?[QW]\d\d?)|[01]?\d/(19|20)\d\d|{_MONTH}[ -]\d\d(\d\d)?"
    rf"|(-?\d+ days?,? \+?)?{_CLOCK}|-?\d+ days?|\d{{8}}T\d{{4}}.*",
    re.IGNORECASE,
)
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?(?P<unit>[^\d\s.,][^\d]{0,11})")
_FEW_LEVELS = 20
_SAMPLE = 1000
_LEADING_ZERO = re.compile(r"0\d+")
_MISSING_MARKS = {"", "?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none", "missing"}
_IF_MEANT = (
    "If they are meant as categories, list the column in categorical_features or give it a"
    " categorical dtype."
)


def _text(level: Cell) -> str:
    """ARFF and HDF5 readers give text as bytes."""
    return level.decode("latin-1") if isinstance(level, bytes) else level_text(level)


def _example(pattern: re.Pattern[str], texts: list[str]) -> str | None:
    """One of the texts, if most of them match."""
    matches = list(filter(pattern.fullmatch, texts))
    return matches[0] if len(matches) >= max(2, 0.75 * len(texts)) else None


def _example_with_unit(texts: list[str]) -> str | None:
    found = next(filter(None, map(_WITH_UNIT.fullmatch, texts)), None)
    return found and _example(re.compile(_NUMBER + re.escape(found["unit"])), texts)


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return "_" not in text  # Python alone takes that for a separator of digits


def _loses_digits(texts: list[str]) -> str | None:
    """A text that would not come back from its float, as a code must."""
    first: dict[float, str] = {}
    for text in map(str.strip, texts):
        number = float(text)
        is_long = abs(number) >= EXACT_INTEGERS and text.lstrip("+-").isdecimal()
        if is_long or _LEADING_ZERO.fullmatch(text) or first.setdefault(number, text) != text:
            return text
    return None


def holds_categories(column: Column) -> bool:
    """Decide from the column's type, and refuse text that looks like numbers or dates."""
    if column.declared_categorical or column.kind not in (Kind.TEXT, Kind.MIXED):
        return column.declared_categorical
    title, present = column.title, column.present
    sample = (_text(level).strip() for level in present[:: len(present) // _SAMPLE + 1])
    texts = [text for text in sample if text.lower() not in _MISSING_MARKS]
    is_many = len(texts) > _FEW_LEVELS
    if column.kind is Kind.MIXED and any(
        kind_of(t, title).is_time for t in set(map(type, present))
    ):
        odd = next((c for c in present if not kind_of(type(c), title).is_time), present[0])
        raise ValueError(
            f"X has dates or times in {title}, among cells of another kind such as {odd!r}. Make"
            f" them all of one kind, with None for a missing one. {_IF_MEANT}"
        )
    if date := _example(_DATE_LIKE, texts) or (is_many and _example(_PERIOD_LIKE, texts)):
        raise ValueError(
            f"X has dates or times as text in {title}, such as {date!r}. Convert the column, with"
            f" pandas.to_datetime or to_timedelta, or polars' str.to_datetime. {_IF_MEANT}"
        )
    if not (_example(_NUMBER_LIKE, texts) or (is_many and _example_with_unit(texts))):
        return True
    texts = list(map(_text, present))
    if (odd := next((text for text in texts if not _is_float(text)), None)) is not None:
        raise ValueError(
            f"X has what look like numbers in {title}, but text such as {odd!r} is not one. Convert"
            " the column, or read the file with the right marks for missing values, decimals and"
            f" thousands (in pandas: na_values, decimal, thousands). {_IF_MEANT}"
        )
    if code := _loses_digits(texts):
        raise ValueError(
            f"X has digits as text in {title}, and as a number {code!r} could not be told from"
            f" other codes. If they are quantities, convert the column to numbers. {_IF_MEANT}"
        )
    warn(f"X has digits as text in {title}; they are read as numbers. {_IF_MEANT}")
    return False
