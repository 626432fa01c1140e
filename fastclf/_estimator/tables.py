"""Input for estimators that take categories, times and missing values as they are."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from fastclf._compute import Array
from fastclf._data.checks import column_title
from fastclf._data.rows import Dense, Rows
from fastclf._estimator import categories, cells, columns, features
from fastclf._estimator.base import Estimator
from fastclf._estimator.categories import MAX_CATEGORIES, ColumnChoice, Vocabulary
from fastclf._estimator.cells import Column, Kind, NumberReader
from fastclf._estimator.columns import Table
from fastclf._estimator.integers import refuse_merged_integers
from fastclf._estimator.lookalikes import holds_categories
from fastclf._estimator.parameters import ARRAY_LIKE, NONE, one_of
from fastclf._estimator.state import Flags, Integers, ListOf, State, Values, expect
from fastclf._typing import MatrixLike
from fastclf._warnings import warn

CATEGORICAL_FEATURES = one_of("from_dtype") | NONE | ARRAY_LIKE
TABLE_ATTRIBUTES = ("n_features_in_", "is_categorical_", "categories_", "_kinds", "_is_abridged")

_NUMBER_CURE = (
    "The column is read as numbers: correct that cell or, if it holds categories, fit with it in"
    " a categorical dtype or among categorical_features, which must then list all such columns."
)
_TIME_CURE = "Give the column the type that it had in the fit."
_MANY_ROWS = 20
_SAMPLE_ROWS = 256


class TableEstimator(Estimator):
    _state = State(
        is_categorical_=Flags("features"),
        categories_=ListOf(Values(None) | NONE, "features"),
        _kinds=Integers("features", dtype=np.int8, most=max(Kind)),
        _is_abridged=Flags("features"),
    )
    _max_categories: ClassVar[int] = MAX_CATEGORIES
    _dropped_code: ClassVar[float] = math.nan  # for unlisted values of a column that is abridged
    is_categorical_: Array
    categories_: list[Array | None]
    _kinds: Array  # each column's `Kind` in the fit
    _is_abridged: Array  # whether `categories_` leaves out values that the fit saw

    def _read_table_rows(
        self,
        X: MatrixLike,
        *,
        reset: bool = False,
        categorical_features: ColumnChoice = "from_dtype",
        sparse: bool = False,
        any_order: bool = False,
        extend: bool = False,
        check_finite: bool = True,
        blank: Array | None = None,
    ) -> Rows:
        """As `_read_rows`, with codes for categories, seconds for times, NaN if missing or unseen.

        `reset` learns the columns and their categories. `extend` appends new categories, and
        types anew the `blank` columns, which have had no value so far.
        """
        table, learn = self._open_table(X, reset), reset or extend
        if table is None:
            rows = self._read_rows(
                X, reset=reset, sparse=sparse, any_order=any_order, check_finite=False
            )
        if learn:
            self._start_learning(categorical_features, reset)
        if table is not None:
            untyped = np.ones(table.shape[1], bool) if reset else blank
            rows = self._convert_table(table, learn, untyped, isinstance(categorical_features, str))
        elif np.count_nonzero(self.is_categorical_):
            rows = self._code_matrix(X, rows, learn)
        if reset and isinstance(rows, Dense):
            self._check_large_integers(X, table, rows.values)
        if check_finite:
            self._check_finite(rows, allow_nan=True)
        return rows

    def _check_large_integers(self, X: MatrixLike, table: Table | None, matrix: Array) -> None:
        if table is not None or (features.is_plain(X) and X.dtype.kind in "iu"):
            sample = np.abs(matrix[:: len(matrix) // _SAMPLE_ROWS + 1])
            is_large = (sample >= cells.EXACT_INTEGERS) & (sample < np.inf)
            if among := np.flatnonzero(is_large.any(axis=0)).tolist():
                refuse_merged_integers(table or X, "list the column in categorical_features", among)

    def _start_learning(self, categorical_features: ColumnChoice, reset: bool) -> None:
        """Fresh arrays for the columns' state, since an earlier fit's must stay as they are."""
        n_columns = self.n_features_in_
        if reset:
            choice = None if isinstance(categorical_features, str) else categorical_features
            self.is_categorical_ = categories.chosen_columns(choice, n_columns, self._names)
            self.categories_ = [None] * n_columns
            self._kinds, self._is_abridged = np.zeros(n_columns, np.int8), np.zeros(n_columns, bool)
        else:
            self.is_categorical_, self._kinds = self.is_categorical_.copy(), self._kinds.copy()
            self.categories_ = list(self.categories_)
        self._derived.pop("readers", None)

    def _convert_table(
        self, table: Table, learn: bool, untyped: Array | None, by_dtype: bool
    ) -> Rows:
        has_times = self._kinds.item(self._kinds.argmax()) >= Kind.DATES  # max is much slower
        if not has_times and not np.count_nonzero(self.is_categorical_):
            numbers = table.numbers()
            if numbers is not None:
                return features.read_rows(numbers, type(self).__name__, self.n_jobs)
        is_short = cells.choose_route(table.shape[0]) == "cells"
        if is_short and not learn and (table.rows_keep_nanoseconds or not has_times):
            readers = self._readers()
            try:
                rows = [
                    [r.read(c) for r, c in zip(readers, row, strict=True)] for row in table.rows()
                ]
                return Dense(np.array(rows, np.float64))
            except (TypeError, ValueError):
                pass  # the columns give the better message
        vectors = []
        for at, column in enumerate(columns.columns_of(table)):
            if untyped is not None and untyped[at] and self.categories_[at] is None:
                self.is_categorical_[at] |= by_dtype and holds_categories(column)
                self._kinds[at] = column.kind if column.kind.is_time else Kind.NUMBERS
            vectors.append(self._read_column(at, column, learn))
        return Dense(columns.stack_columns(vectors))

    def _code_matrix(self, X: MatrixLike, rows: Rows, learn: bool) -> Rows:
        if not isinstance(rows, Dense):
            raise ValueError("categorical_features needs dense input; pass X.toarray().")
        exact = X if features.is_plain(X) else rows.values  # integers have more digits than floats
        coded = rows.values.copy()
        for at in np.flatnonzero(self.is_categorical_).tolist():
            coded[:, at] = self._read_column(at, Column(self._title(at), exact[:, at]), learn)
        return Dense(coded)

    def _read_column(self, at: int, column: Column, learn: bool) -> Array:
        if self.is_categorical_[at]:
            column = cells.with_levels(column)
            if learn:
                self._learn_categories(at, column)
        vector = (self._reader(at) if learn else self._readers()[at]).read_column(column)
        known = self.categories_[at]
        is_whole = known is not None and len(known) and not self._is_abridged[at]
        is_strange = is_whole and len(vector) >= _MANY_ROWS and np.isnan(vector).all()
        if is_strange and len(column.present) > 1 and known is not None and self._uses(at):
            warn(
                f"No value in {column.title} was seen in fit, so all count as missing: it has"
                f" {column.present[0]!r} where the fit had {known[0]!r}."
            )
        return vector

    def _uses(self, at: int) -> bool:
        """Whether the categories listed for a column can change a prediction."""
        return True

    def _learn_categories(self, at: int, column: Column) -> None:
        known = self.categories_[at]
        if known is None or not (len(known) or self._is_abridged[at]):
            known, self._kinds[at] = np.empty(0), column.kind if column.present else Kind.MIXED
        vocabulary = Vocabulary(column.title, Kind(self._kinds[at]), known)
        self.categories_[at] = vocabulary.extended(column, self._max_categories)

    def _title(self, at: int) -> str:
        if titles := self.__dict__.get("_column_titles"):
            return f"column {titles[at]}"
        return column_title(at, self._names)

    def _reader(self, at: int) -> NumberReader | Vocabulary:
        kind, known = Kind(self._kinds[at]), self.categories_[at]
        if known is None:
            return NumberReader(self._title(at), kind, _TIME_CURE if kind.is_time else _NUMBER_CURE)
        unseen = self._dropped_code if self._is_abridged[at] else math.nan
        return Vocabulary(self._title(at), kind, known, unseen)

    def _readers(self) -> list[NumberReader | Vocabulary]:
        if "readers" not in self._derived:
            self._derived["readers"] = list(map(self._reader, range(self.n_features_in_)))
        return self._derived["readers"]

    def _keep_categories(self, needed: Mapping[int, Array | list[int]]) -> dict[int, Array]:
        """Forget all categories but the `needed` codes of each column: the rest is private data.

        Returns each categorical column's new codes by old code, with -1 for a dropped value,
        which is read as unseen from here on.
        """
        self.categories_, self._is_abridged = list(self.categories_), self._is_abridged.copy()
        self._derived.pop("readers", None)
        new_codes = {}
        for at, known in enumerate(self.categories_):
            if known is not None:
                is_kept = np.zeros(len(known), bool)
                is_kept[np.asarray(needed.get(at, ()), np.intp)] = True
                is_kept = categories.with_spelling_twins(known, is_kept)
                self.categories_[at] = known[is_kept]
                self._is_abridged[at] |= not is_kept.all()
                new_codes[at] = np.where(is_kept, np.cumsum(is_kept) - 1, -1).astype(np.int32)
        return new_codes

    def _time_text(self, at: int, value: float) -> str | None:
        """A threshold or category as a date, duration or time of day, if the column held those."""
        kind = Kind(self._kinds[at])
        return cells.time_text(kind, value) if kind.is_time else None

    def _check_invariants(self) -> None:
        super()._check_invariants()
        listed = [values is not None for values in self.categories_]
        expect(listed == self.is_categorical_.tolist(), "categories_ lists the categorical columns")
        sizes = [len(values) for values in self.categories_ if values is not None]
        expect(max(sizes, default=0) <= self._max_categories, "categories_ keeps to its limit")
