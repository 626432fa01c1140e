"""Naive Bayes for categories."""

import warnings
from typing import Any, ClassVar

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import chunk_size, run_chunks
from fastclf._estimator import categories, columns, features
from fastclf._estimator.parameters import ARRAY_LIKE, NONE, Rule, integer, real
from fastclf._estimator.progress import Report
from fastclf._estimator.state import expect, expect_array
from fastclf._estimator.tables import TableEstimator
from fastclf._gaussian.attributes import derive, read_attribute
from fastclf._gaussian.chunks import UNWEIGHTED, fold_chunks
from fastclf._gaussian.scores import LABELS, SCORES, new_output
from fastclf.naive_bayes._discrete import (
    COUNTS,
    LOGARITHMS,
    DiscreteNaiveBayes,
    Scoring,
    Terms,
    finite_part,
    is_integer_matrix,
    normalise,
    smoothed_log_shares,
)
from fastclf.naive_bayes._kernels import categories as kernels

MAX_TABLE_CELLS = 50_000_000  # classes x categories, over all columns
_FEWEST_SHARED_CELLS = 20_000


def _starts(lengths: Any) -> Array:
    return np.cumsum([0, *lengths], dtype=np.int64)


def _pack(tables: list[Array]) -> tuple[Array, Array]:
    """The columns' tables end to end, in the layout of the scoring kernel."""
    starts, n_classes = _starts(table.shape[1] for table in tables), len(tables[0])
    packed = np.zeros((starts[-1] + 1, -(-n_classes // kernels.LANES) * kernels.LANES))
    packed[:-1, :n_classes] = np.hstack(tables).T
    return starts, packed


class CategoricalNB(TableEstimator, DiscreteNaiveBayes):
    """Naive Bayes for categorical features.

    Text and categorical columns of a data frame are matched by value. Numbers are category codes
    0, 1, 2 and so on. A missing cell or an unknown category is evidence for no class.

    Parameters
    ----------
    alpha : float, default=1.0
        Added to every count. Zero gives the limit of ever smaller values.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Take the priors from the classes' shares of the data. If False, they are equal.
    class_prior : array-like of shape (n_classes,), default=None
        Priors to use instead.
    min_categories : int or array-like of shape (n_features,), default=None
        Smooth over at least this many categories in each column.
    n_jobs : int, default=None
        Threads to use; None means all permitted cores. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar while fitting.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_ : ndarray of shape (n_classes,)
        Each class's total weight.
    class_log_prior_ : ndarray of shape (n_classes,)
        log P(class).
    category_count_ : list of ndarray of shape (n_classes, n_categories)
        For each column, the weight of each category in each class.
    feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        For each column, log P(category | class).
    n_categories_ : ndarray of shape (n_features,)
        The number of categories in each column.
    is_categorical_ : ndarray of shape (n_features,)
        Which columns are matched by value rather than read as codes.
    categories_ : list of ndarray or None
        For those columns, the value that each code stands for.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set only after fitting on a frame with named columns.

    Examples
    --------
    >>> from fastclf import CategoricalNB
    >>> CategoricalNB().fit([[0, 2], [1, 0]], ["ham", "spam"]).predict([[1, 99]])
    array(['spam'], dtype='<U4')
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **DiscreteNaiveBayes._rules,
        "alpha": real(0),
        "min_categories": NONE | integer(1) | ARRAY_LIKE,
    }
    category_count_: list[Array]
    feature_log_prob_: list[Array]
    n_categories_: Array

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.min_categories = min_categories
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.categorical = inputs.positive_only = inputs.allow_nan = True
        return tags

    def _holds_codes(self, X: Any) -> bool:
        """Whether X is a plain matrix, with no column to be matched by value."""
        return features.is_plain(X) and not np.count_nonzero(getattr(self, "is_categorical_", ()))

    def _read_batch(self, X: Any, is_first: bool) -> Array:
        if self._holds_codes(X) and is_integer_matrix(X):
            self._read_table(X[:1], reset=is_first)
            return np.asarray(X)
        if not is_first:
            self._retype_blank_columns(X)
        return self._read_table(X, reset=is_first, extend=True)

    def _retype_blank_columns(self, X: Any) -> None:
        """A column with no value so far was taken for numbers, but may now prove to be text."""
        is_blank = ~self.is_categorical_ & [not table.any() for table in self.category_count_]
        table = columns.as_table(X) if is_blank.any() else None
        if table is None or table.shape[1] != len(is_blank):
            return
        self.is_categorical_ = self.is_categorical_ | [
            bool(blank) and categories.holds_categories(column)
            for blank, column in zip(is_blank, columns.columns_of(table), strict=True)
        ]

    def _read_queries(self, X: Any) -> Array:
        if not self._holds_codes(X):
            return self._read_table(X)
        if len(X) > 1 and is_integer_matrix(X):
            self._read_features(X[:1], check_finite=False)
            return np.asarray(X)
        return self._read_features(X, check_finite=False)

    def _column_title(self, column: int) -> str:
        return features.column_title(column, self.__dict__.get("feature_names_in_"))

    def _report_faults(self, X: Array, faults: set[int], stacklevel: int) -> None:
        def first_place(is_faulty: Array) -> str:
            row, column = divmod(int(is_faulty.argmax()), X.shape[1])
            return f"{X[row, column]:g} in {self._column_title(column)}, row {row}"

        cure = "give the column a categorical dtype, or use OrdinalEncoder"
        if any(bits & kernels.NOT_A_CODE for bits in faults):
            if X.dtype.kind == "f":
                self._check_finite(X, allow_nan=True)
            raise ValueError(
                f"Negative values in data passed to CategoricalNB (input X): {first_place(X < 0)}."
                f" Numbers are read as codes 0, 1, 2, ...; {cure}."
            )
        if any(faults):
            warnings.warn(
                f"X has {first_place(X % 1 > 0)}. Numbers are read as codes, so fractions are"
                f" rounded down. If they are categories, {cure}; if measurements, bin them.",
                stacklevel=stacklevel,
            )

    def _minimum_lengths(self) -> Array:
        least = np.asarray(0 if self.min_categories is None else self.min_categories)
        if least.dtype.kind not in "iu":
            raise ValueError(f"'min_categories' should have integral type, not {least.dtype}.")
        if least.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"'min_categories' should have shape ({self.n_features_in_},), one number for each"
                f" column, not {least.shape}."
            )
        return np.maximum(least, np.zeros(self.n_features_in_))

    def _find_lengths(self, X: Array, is_first: bool) -> Array:
        """The number of categories in each column, with those of this batch."""
        lengths = self._minimum_lengths()
        if not is_first:
            np.maximum(lengths, self.n_categories_, out=lengths)
        faults: set[int] = set()
        fold_chunks(
            lambda start, stop, part: faults.add(kernels.find_lengths(X, start, stop, part)),
            lambda part: np.maximum(lengths, part[0], out=lengths),
            len(X),
            0.7 * X.shape[1],
            (1, X.shape[1]),
            self._thread_count(),
        )
        self._report_faults(X, faults, stacklevel=7)
        if lengths.sum() * len(self.classes_) > MAX_TABLE_CELLS:
            raise ValueError(
                f"The model would hold more than the limit of {MAX_TABLE_CELLS:,} counts (classes x"
                f" categories): the codes or min_categories of"
                f" {self._column_title(int(lengths.argmax()))} ask for {lengths.max():,.0f}"
                " categories. Give the column a categorical dtype, use OrdinalEncoder, or drop it."
            )
        return lengths.astype(np.int64)

    def _absorb(
        self, X: Array, codes: Array, weights: Array | None, is_first: bool, report: Report
    ) -> None:
        self.n_categories_ = self._find_lengths(X, is_first)
        starts = _starts(self.n_categories_)
        shape = len(self.classes_), int(starts[-1]) + 2
        sums, rows = np.zeros(shape), (X, codes, UNWEIGHTED if weights is None else weights)
        fold_chunks(
            lambda start, stop, part: kernels.count(rows, start, stop, starts, part),
            sums.__iadd__,
            len(X),
            1 + X.shape[1],
            shape,
            self._thread_count(),
            report,
        )
        self._count_classes(sums[:, -1], is_first)
        tables = [table.copy() for table in np.split(sums, starts[1:], axis=1)[:-1]]
        if not is_first:
            for table, earlier in zip(tables, self.category_count_, strict=True):
                table[:, : earlier.shape[1]] += earlier
        self.category_count_ = tables

    def _smooth(self) -> None:
        alpha = self._check_alpha()
        self.feature_log_prob_ = [smoothed_log_shares(t, alpha) for t in self.category_count_]

    def _read_tables(self, name: str, within: tuple[float, float]) -> list[Array]:
        tables = getattr(self, name)
        lengths = expect_array(
            self.n_categories_, "n_categories_", (self.n_features_in_,), np.int64
        )
        expect(0 < len(tables) == len(lengths), f"{name} has a table for each column")
        return [
            read_attribute(table, name, (len(self.classes_), length), within)
            for table, length in zip(tables, lengths.tolist(), strict=True)
        ]

    def _check_state(self) -> None:
        super()._check_state()
        self._check_table_state()
        self._read_tables("category_count_", COUNTS)
        self._read_tables("feature_log_prob_", LOGARITHMS)

    def _build_scoring(self) -> Scoring:
        log_priors = self._read_log_priors()
        tables = self._read_tables("feature_log_prob_", LOGARITHMS)
        packed = _pack(tables)
        if packed[1].min() > -np.inf:
            return Scoring(Terms(packed, log_priors))
        counts = self._read_tables("category_count_", COUNTS)
        finite = [finite_part(t, c.sum(1)) for t, c in zip(tables, counts, strict=True)]
        misses = _pack([table == -np.inf for table in tables])
        return Scoring(Terms(_pack(finite), log_priors), Terms(misses, np.zeros_like(log_priors)))

    def _scoring(self) -> Scoring:
        sources = *self.feature_log_prob_, self.class_log_prior_
        return derive(self._derived, "scoring", sources, self._build_scoring)

    def _apply(self, X: Array, terms: Terms, form: int) -> Array:
        (starts, table), constants = terms
        n_rows, n_features = X.shape
        expect(len(starts) == n_features + 1, "there is a table for each column")
        out = new_output(n_rows, len(constants), form)
        faults: set[int] = set()

        def score_chunk(start: int, stop: int, _: int) -> None:
            places = np.empty(n_features, np.int64)
            faults.add(kernels.score(X, (starts, table, constants), start, stop, places, out))

        if X.size * table.shape[1] < _FEWEST_SHARED_CELLS:
            n_threads = 1
            score_chunk(0, n_rows, 0)
        else:
            n_threads = self._thread_count()
            size = chunk_size(n_rows, (2 + n_features) * (1 + 0.05 * table.shape[1]))
            run_chunks(score_chunk, n_rows, size, n_threads)
        if any(faults):
            self._report_faults(X, faults, stacklevel=5)
        return out if form in (LABELS, SCORES) else normalise(out, form, n_threads)
