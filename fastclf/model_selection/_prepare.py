"""One step that turns a table into the complete, scaled numbers that most families need."""

import operator
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils import Tags

from fastclf._compute import Array
from fastclf._compute.threads import map_rows
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.categories import ColumnChoice, chosen_columns
from fastclf._estimator.columns import Table, as_table
from fastclf._estimator.features import MAX_LENGTH
from fastclf._estimator.state import Floats, Integers, ListOf, Record, State, Values, expect
from fastclf._estimator.tables import CATEGORICAL_FEATURES, TableEstimator
from fastclf._estimator.weights import as_sample_weight, weighted_median
from fastclf._typing import MatrixLike, Sparse, VectorLike
from fastclf.model_selection._kernels.prepare import MISSING, RARE, ColumnMap, prepare_rows
from fastclf.model_selection._words import Lexicon, learn_lexicon, vectorize

_FEW_VALUES = 20


class _OutputLayout(NamedTuple):
    plan: ColumnMap
    width: int  # of the numbers and indicators
    vectorizers: list[TfidfVectorizer | None]


class TablePreparer(TransformerMixin, TableEstimator):
    """Fill, standardise and one-hot encode a table: the step that `compare` adds.

    Numeric columns come first, with dates and times as seconds and missing cells set to the
    median. Each categorical column then gives an indicator for each of its commonest values, of
    which "missing" may be one. Only those values are kept in the model.
    Sparse input stays sparse: missing cells become zero, and columns are scaled by their largest
    magnitude instead of being centred.

    Parameters
    ----------
    scale : bool, default=True
        Bring numeric columns to mean 0 and standard deviation 1.
    max_categories : int, default=64
        Indicators per column. Rarer values set none of them, nor do values seen only once in a
        column that has more values than this, or that looks like an identifier.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        The categorical columns, by name, position or mask.
    text_features : array-like, default=None
        Columns of free text, by name, position or mask. They come last, as the TF-IDF weights of
        the words that more than one row has: all those with `sparse_output`, else the commonest
        `max_categories`.
    sparse_output : bool, default=False
        Give a CSR matrix.
    n_jobs : int, default=None
        Threads; None uses all permitted cores.

    Attributes
    ----------
    fill_, offset_, scale_ : ndarray
        For each numeric column: the value for missing cells, and what is then subtracted and
        divided by.
    is_categorical_, categories_, n_features_in_, feature_names_in_
        The columns seen in fit.
    """

    _rules: ClassVar = {
        "scale": rules.FLAG,
        "max_categories": rules.integer(1),
        "categorical_features": CATEGORICAL_FEATURES,
        "text_features": rules.NONE | rules.ARRAY_LIKE,
        "sparse_output": rules.FLAG,
        "n_jobs": rules.N_JOBS,
    }
    _state = State(
        fill_=Floats("numeric"),
        offset_=Floats("numeric"),
        scale_=Floats("numeric"),
        _indicated=ListOf(Integers(None, least=MISSING)),
        _lexicons=ListOf(
            Record(
                Lexicon, column=rules.integer(0), words=Values(None, dtype=object), idf=Floats(None)
            )
        ),
    )
    _max_categories = MAX_LENGTH
    _dropped_code = RARE
    __metadata_request__fit: ClassVar = {"sample_weight": True}

    def __init__(
        self,
        *,
        scale: bool = True,
        max_categories: int = 64,
        categorical_features: ColumnChoice = "from_dtype",
        text_features: ColumnChoice = None,
        sparse_output: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.scale = scale
        self.max_categories = max_categories
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.sparse_output = sparse_output
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: MatrixLike, y: object = None, sample_weight: VectorLike | None = None) -> Self:
        """Learn medians, scales and categories, each row counting for its weight; y is not used."""
        matrix = self._read_table_rows(
            X, reset=True, categorical_features=self.categorical_features, sparse=True
        ).to_matrix()
        weights = as_sample_weight(sample_weight, matrix.shape[0])
        self._learn_words(X, weights)
        if weights is not None and not weights.all():
            matrix, weights = matrix[weights > 0], weights[weights > 0]
        numeric = np.flatnonzero(~self.is_categorical_).tolist()
        self.fill_, self.offset_, spread = (np.zeros(len(numeric)) for _ in range(3))
        if not isinstance(matrix, np.ndarray):
            np.fmax.at(spread, matrix.indices, np.abs(matrix.data))
        else:
            for slot, at in enumerate(numeric):
                self.fill_[slot], mean, spread[slot] = self._moments(at, matrix[:, at], weights)
                self.offset_[slot] = mean * self.scale
        self.scale_ = np.where((spread > 0) & self.scale, spread, 1.0)
        self._learn_indicators(matrix, weights)
        return self

    def _text_table(self, X: MatrixLike) -> Table:
        table = as_table(X, self._names, is_new=False)
        if table is None:
            raise ValueError("text_features needs a table with text in it, but X has only numbers.")
        return table

    def _learn_words(self, X: MatrixLike, weights: Array | None) -> None:
        is_text = chosen_columns(
            self.text_features, self.n_features_in_, self._names, "text_features"
        )
        limit = None if self.sparse_output else self.max_categories
        self._lexicons = []
        for at in np.flatnonzero(is_text).tolist():
            if not self.is_categorical_[at]:
                raise ValueError(f"text_features names {self._title(at)}, which holds no text.")
            self._lexicons.append(learn_lexicon(at, self._text_table(X).column(at), weights, limit))

    def _moments(self, at: int, column: Array, weights: Array | None) -> tuple[float, float, float]:
        """The median, and the mean and standard deviation once it has filled the missing cells."""
        column = column.astype(np.float64)
        if (np.abs(column) > np.finfo(np.float64).max / 4).any():
            raise ValueError(f"X has values too large to centre in {self._title(at)}; rescale it.")
        present = ~np.isnan(column)
        if not present.any():
            return 0.0, 0.0, 0.0
        median = weighted_median(column[present], None if weights is None else weights[present])
        # Working from the median, in units of the range, keeps constants and 1e300 exact enough.
        column = np.where(present, column - median, 0)
        unit = np.abs(column).max() or 1.0
        column /= unit
        shares = None if weights is None else weights / weights.max()
        mean = np.average(column, weights=shares)
        variance = np.average((column - mean) ** 2, weights=shares)
        return median, median + mean * unit, np.sqrt(variance) * unit

    def _learn_indicators(self, matrix: Array, weights: Array | None) -> None:
        chosen, has_rare = {}, np.zeros(self.n_features_in_, bool)
        for at in np.flatnonzero(self.is_categorical_).tolist():
            places = np.nan_to_num(matrix[:, at], nan=MISSING).astype(np.int64) - MISSING
            rows, totals = np.bincount(places), np.bincount(places, weights)
            is_offered, is_single = rows > 0, (rows == 1) & (totals < 2)
            n_values, n_single = np.count_nonzero(is_offered), np.count_nonzero(is_single)
            if n_values > self.max_categories or n_single > max(_FEW_VALUES, n_values * 0.9):
                is_offered &= ~is_single  # an indicator of one row only gives that row away
            is_offered &= all(lexicon.column != at for lexicon in self._lexicons)
            ranking = np.argsort(-totals, kind="stable")
            commonest = ranking[is_offered[ranking]][: self.max_categories]
            chosen[at] = np.sort(commonest) + MISSING
            has_rare[at] = np.count_nonzero(rows[1:]) > np.count_nonzero(commonest)
        new_codes = self._keep_categories({at: codes[codes >= 0] for at, codes in chosen.items()})
        self._indicated = [
            np.append(new_codes[at], MISSING)[codes].astype(np.int64)
            for at, codes in chosen.items()
        ]
        self._is_abridged = has_rare  # values seen only at weight 0 are unseen, not rare

    def _indicators(self) -> Iterator[tuple[int, Array, Array]]:
        """Each column that has indicators, with its categories and the codes that are indicated."""
        categorical = np.flatnonzero(self.is_categorical_).tolist()
        for at, codes in zip(categorical, self._indicated, strict=True):
            if len(codes):
                yield at, np.asarray(self.categories_[at]), codes

    def _layout(self) -> _OutputLayout:
        statistics = self.fill_, self.offset_, self.scale_  # which a user may replace
        kept = self._derived.get("layout")
        if kept is None or not all(map(operator.is_, statistics, kept.plan[1:4])):
            self._check_state()  # since the kernel follows it on trust
            sizes = [len(known) - RARE for known in self.categories_ if known is not None]
            starts = np.cumsum([0, *sizes])[:-1] - RARE
            slots, width = np.full(sum(sizes), -1), len(self.fill_)
            for start, codes in zip(starts, self._indicated, strict=True):
                slots[start + codes] = width + np.arange(len(codes))
                width += len(codes)
            numeric, categorical = (np.flatnonzero(self.is_categorical_ == k) for k in (0, 1))
            plan = ColumnMap(numeric, *statistics, categorical, starts, slots)
            vectorizers = [lexicon.vectorizer() for lexicon in self._lexicons]
            self._derived["layout"] = _OutputLayout(plan, width, vectorizers)
        return self._derived["layout"]

    def transform(self, X: MatrixLike) -> Array | Sparse:
        """The prepared matrix: float32 for float32 input, else float64."""
        matrix = self._read_table_rows(X, sparse=True).to_matrix()
        if not isinstance(matrix, np.ndarray):
            if not self.offset_.any():
                scaled = matrix.copy()
                filled = np.where(np.isnan(matrix.data), self.fill_[matrix.indices], matrix.data)
                scaled.data[:] = filled / self.scale_[matrix.indices]
                return scaled
            matrix = matrix.toarray()
        plan, width, vectorizers = self._layout()
        (n_rows, n_columns), n_numeric = matrix.shape, len(plan.numeric)
        slots = np.empty((n_rows, len(plan.categorical)), np.int64)
        prepared = np.zeros((n_rows, n_numeric if self.sparse_output else width), matrix.dtype)

        def prepare(start: int, stop: int) -> None:
            prepare_rows(matrix, plan, start, stop, slots, prepared)

        map_rows(prepare, n_rows, 2 * n_columns, self.n_jobs)
        words = [
            vectorize(vectorizer, self._text_table(X).column(lexicon.column))
            for lexicon, vectorizer in zip(self._lexicons, vectorizers, strict=True)
        ]
        if not self.sparse_output:
            return np.hstack([prepared, *(part.toarray() for part in words)]) if words else prepared
        rows, columns = (slots >= 0).nonzero()[0], slots[slots >= 0] - n_numeric
        marks = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (n_rows, width - n_numeric))
        return sparse.hstack([sparse.csr_array(prepared), marks, *words], "csr", matrix.dtype)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """The numeric columns' names, "column=value" for indicators, "column:word" for words."""
        self._check_fitted()
        unnamed = [f"x{at}" for at in range(self.n_features_in_)]
        own = getattr(self, "feature_names_in_", unnamed)
        names = own if input_features is None else input_features
        if len(names) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to {self.n_features_in_}.")
        titles = [names[at] for at in np.flatnonzero(~self.is_categorical_).tolist()]
        for at, known, codes in self._indicators():
            values = [*(self._time_text(at, value) or value for value in known.tolist()), "missing"]
            titles += [f"{names[at]}={values[code]}" for code in codes]
        for at, words, _ in self._lexicons:
            titles += [f"{names[at]}:{word}" for word in words]
        return np.array(titles, dtype=object)

    def _check_invariants(self) -> None:
        super()._check_invariants()
        sizes = [len(known) for known in self.categories_ if known is not None]
        expect(len(sizes) + len(self.fill_) == self.n_features_in_, "numeric columns have a fill")
        expect(len(sizes) == len(self._indicated), "each categorical column has indicators")
        for size, codes in zip(sizes, self._indicated, strict=True):
            expect((codes < size).all(), "indicators name known categories")
        for at, words, idf in self._lexicons:
            expect(at < self.n_features_in_ and len(words) == len(idf), "each word has a weight")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
