"""Matching cells to categories, by the rules of `_estimator.categories.Vocabulary`.

ONNX cannot strip text, and its lower case depends on the runtime's locales. So the cells that match
no category exactly are tried against regular expressions, each of which tells one bit of the code.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np
from onnx.numpy_helper import from_array

from fastclf._compute import Array
from fastclf._estimator.categories import Vocabulary
from fastclf._estimator.cells import Kind
from fastclf._export.graph import INT64, STRING, ColumnRun, Graph, Tensor

Key = TypeVar("Key")

UNLISTED, MISSING = -2, -1  # as indices, these name the last two rows of a table by code

_BLANKS = r"[\t-\r\x1c-\x1f\x85\p{Z}]*"  # what `str.strip` takes off
_BATCH_LENGTH = 16_000  # of the patterns in one expression, since RE2 limits its memory


@functools.cache
def _long_folds() -> dict[str, str]:
    """The letters that fold to several, such as ß, by those. RE2 folds only one to one."""
    letters = map(chr, range(0x10000))
    return {letter.casefold(): letter for letter in letters if len(letter.casefold()) > 1}


def _spellings(folded: str) -> str:
    """A pattern that, with case ignored, matches just the texts that fold to this one."""
    folds = _long_folds()
    spans = [
        (start, stop)
        for start in range(len(folded))
        for stop in range(start + 2, min(start + 3, len(folded)) + 1)
        if folded[start:stop] in folds
    ]
    if not spans:
        return re.escape(folded)
    # Halving keeps the pattern short. At the cut a letter ends, or a long one lies across.
    cut = len(folded) // 2
    ways = [_spellings(folded[:cut]) + _spellings(folded[cut:])] + [
        _spellings(folded[:start]) + folds[folded[start:stop]] + _spellings(folded[stop:])
        for start, stop in spans
        if start < cut < stop
    ]
    return f"(?:{'|'.join(ways)})" if len(ways) > 1 else ways[0]


def _bit_patterns(patterns: dict[int, str]) -> Iterator[tuple[int, str]]:
    """Powers of two, each with a pattern. A text's code is UNLISTED plus those that it matches."""
    numbers = np.array(list(patterns)) - UNLISTED
    batches = np.cumsum([len(pattern) for pattern in patterns.values()]) // _BATCH_LENGTH
    texts = np.array(list(patterns.values()), object)
    for batch in np.unique(batches):
        for bit in range(int(numbers.max()).bit_length()):
            if len(chosen := texts[(batches == batch) & (numbers >> bit & 1 == 1)]):
                yield 2**bit, f"{_BLANKS}(?i:{'|'.join(chosen)}){_BLANKS}"


def _look_up(graph: Graph, cells: Tensor, table: Mapping[Key, int], dtype: type) -> Tensor:
    return graph(
        "LabelEncoder",
        graph("Reshape", cells, [-1]),
        keys_tensor=from_array(np.array(list(table), dtype)),
        values_int64s=list(table.values()),
        default_int64=UNLISTED,
    )


def _match_spellings(graph: Graph, cells: Tensor, codes: Tensor, known: Array) -> Tensor:
    """The codes, with those of the cells that differ from one category in case or outer blanks."""
    by_spelling = Vocabulary("", Kind.TEXT, known, UNLISTED)._by_spelling
    patterns = {int(code): _spellings(key) for key, code in by_spelling.items() if code != UNLISTED}
    if not patterns:
        return codes
    rows = graph("Reshape", graph("NonZero", graph("Equal", codes, UNLISTED)), [-1])
    unlisted = graph("Gather", cells, rows)
    bits, expressions = zip(*_bit_patterns(patterns), strict=True)
    matches = graph.stack(graph("RegexFullMatch", unlisted, pattern=each) for each in expressions)
    found = graph.affine(graph("Cast", matches, to=INT64), np.array(bits), UNLISTED)
    return graph("ScatterElements", codes, rows, found)


def category_codes(graph: Graph, column: ColumnRun, known: Array) -> Tensor:
    """A vector of each cell's position among the known values, or UNLISTED or MISSING."""
    table = dict(zip(known.tolist(), itertools.count()))
    if any(isinstance(value, str) != (column.kind == STRING) for value in table):
        raise ValueError(
            f"example_rows has another type than the fit had, in the column of {known[0]!r}."
        )
    if column.kind == STRING:
        table.setdefault("", MISSING)
        codes = _look_up(graph, column.tensor, table, object)
        return _match_spellings(graph, column.tensor, codes, known)
    # Numbers match with all their digits, so one that the column's type would round matches none.
    if column.kind == INT64:
        whole = {v: code for v, code in table.items() if v == int(v) and -(2**63) <= v < 2**63}
        return _look_up(graph, column.tensor, whole or {0: UNLISTED}, np.int64)
    exact = {value: code for value, code in table.items() if value == float(value)}
    return _look_up(graph, graph.numbers([column]), exact | {np.nan: MISSING}, np.float64)
