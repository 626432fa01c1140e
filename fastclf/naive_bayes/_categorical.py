"""Naive Bayes for categories."""

import itertools
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from fastclf._compute import Array
from fastclf._compute.simd import LANES, round_up
from fastclf._compute.softmax import LABELS, new_output
from fastclf._compute.threads import map_rows, reduce_rows, row_parts
from fastclf._data import Dense, Rows
from fastclf._data.checks import cell_title, column_title
from fastclf._data.rows import contiguous
from fastclf._estimator.categories import as_categories
from fastclf._estimator.features import is_ready
from fastclf._estimator.parameters import ARRAY_LIKE, NONE, Rule, integer, real
from fastclf._estimator.state import Floats, Integers, ListOf, State, expect
from fastclf._estimator.tables import TableEstimator
from fastclf._gaussian.attributes import derive, quiet_log
from fastclf._typing import MatrixLike, VectorLike
from fastclf.naive_bayes._base import Batch
from fastclf.naive_bayes._discrete import (
    LARGEST,
    DiscreteNaiveBayes,
    Scoring,
    Terms,
    check_totals,
    finite_part,
    is_integer_matrix,
)
from fastclf.naive_bayes._kernels import categories as kernels

MAX_TABLE_CELLS = 50_000_000  # classes x categories, over all columns


def _starts(lengths: Array) -> Array:
    return np.concatenate([[0], lengths.cumsum()])


def _pack(tables: list[Array]) -> Array:
    """The columns' tables end to end, in the layout of the scoring kernel."""
    joined = np.hstack(tables).T
    packed = np.zeros((len(joined) + 1, round_up(joined.shape[1], LANES)))
    packed[:-1, : joined.shape[1]] = joined
    return packed


def _split(joined: Array, starts: Array) -> list[Array]:
    """From places x classes to a table of classes x categories for each column."""
    joined = contiguous(joined)
    return [joined[first:stop].T for first, stop in itertools.pairwise(starts.tolist())]


def _codes(X: Rows) -> Array:
    assert isinstance(X, Dense)
    return X.values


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
    _state = State(
        n_categories_=Integers("features"),
        category_count_=ListOf(Floats("classes", None, least=0), "features"),
        feature_log_prob_=ListOf(Floats("classes", None, most=LARGEST, inf=True), "features"),
    )
    category_count_: list[Array]
    feature_log_prob_: list[Array]
    n_categories_: Array

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: VectorLike | None = None,
        min_categories: int | VectorLike | None = None,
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.categorical = inputs.positive_only = inputs.allow_nan = True
        return tags

    def _read_codes(self, X: MatrixLike, **options: Any) -> Rows:
        """Kernels read a matrix of integer codes as it is."""
        is_matched = np.count_nonzero(self.__dict__.get("is_categorical_", ()))
        if is_integer_matrix(X) and len(X) > 1 and not is_matched:
            self._read_table_rows(X[:1], check_finite=False, **options)
            return Dense(np.asarray(X))
        return self._read_table_rows(X, check_finite=False, **options)

    def _read_batch(self, X: MatrixLike, is_first: bool) -> Rows:
        if is_first:
            return self._read_codes(X, reset=True)
        is_blank = ~self.is_categorical_ & [not table.any() for table in self.category_count_]
        return self._read_codes(X, extend=True, blank=is_blank)

    def _read_queries(self, X: MatrixLike) -> Rows:
        if is_ready(X) and not np.count_nonzero(self.__dict__.get("is_categorical_", ())):
            return self._read_rows(X, check_finite=False)
        return self._read_codes(X)

    def _refuse_faults(self, X: Array, faults: list[int]) -> None:
        if not any(faults):
            return

        def first_place(is_faulty: Array) -> str:
            at = int(is_faulty.argmax())
            return f"{X.flat[at]:g} in {cell_title(Dense(X), at, self._names)}"

        cure = "give the column a categorical dtype, or use OrdinalEncoder"
        if any(bits & kernels.NOT_A_CODE for bits in faults):
            if X.dtype.kind == "f":
                self._check_finite(Dense(X), allow_nan=True)
            raise ValueError(
                f"Negative values in data passed to CategoricalNB (input X): {first_place(X < 0)}."
                f" Numbers are read as codes 0, 1, 2, ...; {cure}."
            )
        raise ValueError(
            f"X has {first_place(X % 1 > 0)}, but numbers are read as codes 0, 1, 2, ... If they"
            f" are categories, {cure}; if measurements, bin them or use GaussianNB."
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

    def _find_lengths(self, batch: Batch) -> Array:
        """The number of categories in each column, with those of this batch."""
        X, weights, faults = _codes(batch.X), batch.weights, []

        def find(start: int, stop: int, lengths: Array) -> None:
            faults.append(kernels.find_lengths(X[start:stop], weights[start:stop], lengths))

        found = row_parts(find, len(X), 0.7 * X.shape[1], X.shape[1:], self.n_jobs)
        self._refuse_faults(X, faults)
        earlier = [] if batch.is_first else [self.n_categories_]
        lengths = np.max([self._minimum_lengths(), *earlier, *found], axis=0)
        if lengths.sum() * len(self.classes_) > MAX_TABLE_CELLS:
            raise ValueError(
                f"The model would hold more than the limit of {MAX_TABLE_CELLS:,} counts (classes x"
                f" categories): the codes or min_categories of"
                f" {column_title(int(lengths.argmax()), self._names)} ask for {lengths.max():,.0f}"
                " categories. Give the column a categorical dtype, use OrdinalEncoder, or drop it."
            )
        return lengths.astype(np.int64)

    def _absorb(self, batch: Batch) -> None:
        X, codes, weights = _codes(batch.X), batch.codes, batch.weights
        starts = _starts(self._find_lengths(batch))

        def add(start: int, stop: int, sums: Array) -> None:
            kernels.count(X[start:stop], codes[start:stop], weights[start:stop], starts, sums)

        shape = len(self.classes_), int(starts[-1]) + 2
        sums = reduce_rows(add, len(X), 1 + X.shape[1], shape, self.n_jobs, report=batch.report)
        self._count_classes(sums[:, -1], batch.is_first)
        tables = _split(sums.T, starts)
        if not batch.is_first:
            for table, earlier in zip(tables, self.category_count_, strict=True):
                table[:, : earlier.shape[1]] += earlier
        if not weights.all():
            self._forget_weightless(tables)
        self.category_count_ = tables
        self.n_categories_ = np.array([table.shape[1] for table in tables], np.int64)

    def _merge(self, other: Self) -> None:
        self._start_learning("from_dtype", reset=False)
        self._count_classes(other.class_count_, False)
        self._is_abridged = self._is_abridged | other._is_abridged
        tables = [self._merge_column(at, other) for at in range(self.n_features_in_)]
        self.category_count_ = tables
        self.n_categories_ = np.array([table.shape[1] for table in tables], np.int64)

    def _merge_column(self, at: int, other: Self) -> Array:
        """Unite the categories, and return the sum of both tables."""
        ours, theirs = self.category_count_[at], other.category_count_[at]
        known, new = self.categories_[at], other.categories_[at]
        if not theirs.any():
            return ours
        if not ours.any():  # a column of missing cells has no type yet
            self.categories_[at], self._kinds[at] = new, other._kinds[at]
            self.is_categorical_[at] = new is not None
            return theirs
        if (known is None) != (new is None) or self._kinds[at] != other._kinds[at]:
            raise ValueError(
                f"The blocks of X differ in the type of {self._title(at)}; give it one."
            )
        places = [np.arange(ours.shape[1]), np.arange(theirs.shape[1])]
        length = max(map(len, places))
        if known is not None and new is not None:
            values = sorted({*known.tolist(), *new.tolist()})
            self.categories_[at] = united = as_categories(
                values, self._title(at), self._max_categories
            )
            places = [united.searchsorted(own) for own in (known, new)]
            length = max(length, len(values))
        table = np.zeros((len(ours), length))
        for own, counts in zip(places, (ours, theirs), strict=True):
            table[:, own] += counts[:, : len(own)]
        return table

    def _forget_weightless(self, tables: list[Array]) -> None:
        """Drop the values that only rows of weight zero had, from `categories_` and `tables`."""
        needed = {at: np.flatnonzero(table.any(0)) for at, table in enumerate(tables)}
        least = self._minimum_lengths()
        for at, new_codes in self._keep_categories(needed).items():
            counts = tables[at][:, needed[at]]
            tables[at] = np.zeros((len(counts), int(max(new_codes.max(initial=-1) + 1, least[at]))))
            tables[at][:, new_codes[needed[at]]] = counts

    def _smooth(self) -> None:
        """All columns at once, since they may be thousands."""
        starts, lengths = _starts(self.n_categories_), self.n_categories_
        with np.errstate(over="ignore"):
            shares = np.hstack(self.category_count_).T + self._check_alpha()
            sums = np.add.reduceat(shares, starts[:-1][lengths > 0]) if len(shares) else shares
        check_totals(sums)
        totals = sums.repeat(lengths[lengths > 0], axis=0)
        # A class with neither counts nor alpha gets the uniform distribution.
        uniform = np.ones_like(shares) / lengths.repeat(lengths)[:, None]
        logs = quiet_log(np.divide(shares, totals, uniform, where=totals > 0))
        self.feature_log_prob_ = _split(logs, starts)

    def _read_tables(self, name: str) -> list[Array]:
        tables = [np.asarray(table, np.float64) for table in getattr(self, name)]
        shapes = [(len(self.classes_), length) for length in self.n_categories_.tolist()]
        expect([table.shape for table in tables] == shapes, f"{name} agrees with n_categories_")
        return tables

    def _check_invariants(self) -> None:
        super()._check_invariants()
        self._read_tables("category_count_")
        self._read_tables("feature_log_prob_")

    def _build_scoring(self) -> Scoring:
        log_priors = contiguous(self._read_log_priors())
        tables = self._read_tables("feature_log_prob_")
        packed, self._derived["starts"] = _pack(tables), _starts(self.n_categories_)
        expect(packed.max() < np.inf, "feature_log_prob_ holds logarithms")
        if packed.min() > -np.inf:
            return Scoring(Terms(packed, log_priors))
        counts = self._read_tables("category_count_")
        finite = [finite_part(t, c.sum(1)) for t, c in zip(tables, counts, strict=True)]
        misses = _pack([table == -np.inf for table in tables])
        return Scoring(Terms(_pack(finite), log_priors), Terms(misses, np.zeros_like(log_priors)))

    def _scoring(self) -> Scoring:
        sources = *self.feature_log_prob_, self.class_log_prior_
        return derive(self._derived, "scoring", sources, self._build_scoring)

    def _apply(self, X: Rows, terms: Terms, form: int) -> Array:
        codes, starts = _codes(X), self._derived["starts"]
        (n_rows, n_features), (table, constants) = codes.shape, terms
        expect(len(starts) == n_features + 1, "there is a table for each column")
        out = new_output(n_rows, len(constants), form)

        def score(start: int, stop: int) -> int:
            places = np.empty(n_features, np.int64)
            return kernels.score(codes[start:stop], starts, *terms, places, out[start:stop])

        if n_rows == 1:  # whose latency is mostly Python's
            faults = [kernels.score(codes, starts, *terms, np.empty(n_features, np.int64), out)]
        else:
            row_ns = (2 + n_features) * (1 + 0.05 * table.shape[1])
            faults = map_rows(score, n_rows, row_ns, self.n_jobs)
        self._refuse_faults(codes, faults)
        return out if form == LABELS else self._in_form(out, form)
