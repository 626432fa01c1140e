"""Prepare the data and the rules that all trees of a fit share."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._trees.walker import InfiniteCell
from fastclf.tree._bags import Bag, Training
from fastclf.tree._kernels import layout, ranking
from fastclf.tree._kernels.layout import Columns, Extras, Rules, Work
from fastclf.tree._ranks import Ranking, rank_features
from fastclf.tree._trees import narrowest

_HISTOGRAM_BINS = 2**17
_SAVED_TOTALS = 2**13
_NEVER = 2**62
_LISTED_LEVELS = 300  # with fewer, a histogram is quicker


class Settings(NamedTuple):
    """The estimator's parameters, with fractions turned into counts."""

    criterion: str
    is_random: bool
    max_depth: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_fraction: float
    min_decrease: float
    purity: float
    n_candidates: int
    pool_size: int
    max_leaves: int | None
    directions: Array | None
    is_categorical: Array


def _entropy_terms(total: int) -> Array:
    """w log2 w, rounded to a grid on which sums are exact: ties then stay ties in any order."""
    terms = np.arange(total + 1.0)
    terms[1:] *= np.log2(terms[1:])
    rounder = 2.0 ** (math.frexp(terms[-1])[1] + 1)
    terms += rounder
    terms -= rounder
    return terms


def _presorting(settings: Settings, n_features: int) -> tuple[float, int]:
    """The fewest levels of a column, and rows of a node, for which a presorted list pays.

    Every list must be divided at every split, while only the drawn features would need sorting.
    """
    share = settings.n_candidates / n_features
    if settings.is_random or share < 0.3:
        return math.inf, _NEVER
    return _LISTED_LEVELS, 0 if share >= 0.5 else layout.FEW_ITEMS


class Plan:
    def __init__(self, X: Any, training: Training, settings: Settings, n_threads: int) -> None:
        self.training, self.settings = training, settings
        self.n_rows, self.n_features = X.shape
        count_bits = training.count_bits()
        self.is_weighted = count_bits == 0
        row_shift = training.label_bits + max(count_bits, 1)
        self._shifts = row_shift, row_shift + self.n_rows.bit_length()
        list_from, presorted_from = _presorting(settings, self.n_features)
        ranks = Ranking(*self._shifts, list_from, settings.is_categorical, math.isinf(list_from))
        self.columns: Columns
        self.columns, flags = rank_features(X, ranks, n_threads)
        if flags & ranking.HAS_INFINITY:
            raise InfiniteCell
        facts, self.most_categories = self.columns.facts, 0
        n_listed = self.n_features - facts[:, layout.LIST].tolist().count(-1)
        presorted_from = presorted_from if n_listed else _NEVER
        self._listing = presorted_from, presorted_from if n_listed == self.n_features else _NEVER
        self.has_missing = facts[:, layout.HAS_MISSING] > 0
        if np.count_nonzero(settings.is_categorical):
            facts[:, layout.IS_CATEGORICAL] = settings.is_categorical
            self.most_categories = int(facts[settings.is_categorical, layout.N_LEVELS].max()) + 1
        if settings.directions is not None:
            facts[:, layout.DIRECTION] = settings.directions
        self._has_extras = bool(
            flags
            or self.most_categories
            or settings.is_random
            or settings.max_leaves
            or settings.criterion == "gain_ratio"
            or settings.directions is not None
            or self.columns.entry_rows is not None
        )
        self._bag = None if self.is_weighted else training.counted_bag()
        self._terms = None
        if settings.criterion != "gini":
            self._terms = np.empty(0) if self._bag is None else _entropy_terms(int(self._bag.total))
        labels = narrowest(training.n_classes)
        self.stored_types = (
            *(narrowest(self.n_features), np.float64, np.bool_, np.int32, np.int32),
            *(narrowest(self.n_rows), labels, labels),
            np.float64 if self._bag is None else narrowest(self._bag.total),
        )
        self.most_leaves = min(
            self.n_rows // settings.min_leaf_rows + 1, 1 << min(settings.max_depth, 31)
        )

    def bag(self, seed: int) -> Bag:
        return self._bag or self.training.weighted_bag(seed)

    def rules(self, bag: Bag) -> Rules:
        settings, total = self.settings, float(bag.total)
        return Rules(
            self.training.label_bits,
            *self._shifts,
            settings.max_depth,
            settings.min_split_rows,
            settings.min_leaf_rows,
            settings.n_candidates,
            settings.pool_size,
            *self._listing,
            bag.n_draws,
            total,
            float(max(math.ceil(settings.min_leaf_fraction * total), 1)),
            settings.min_decrease * total,
            settings.purity if settings.purity < 1 else math.inf,
            self._terms,
        )

    def blank_items(self, n_workers: int) -> Array:
        """One tree's lists, and two buffers for each thread that works on it."""
        return np.zeros((len(self.columns.orders) + 2 * n_workers) * self._list_length, np.int64)

    @property
    def _list_length(self) -> int:
        return self.n_rows + 2 * layout.PADDING

    def blank_work(self, items: Array, worker: int) -> Work:
        n_classes, n_rows = self.training.n_classes, self.n_rows
        sums = np.float64 if self.is_weighted else np.int64
        bins = np.float64 if self.is_weighted else np.int32
        n_bins = max(n_rows + 2 * layout.PADDING, layout.CLASS_BINS) * (n_classes + 1)
        n_entries = min(self.most_leaves, self.settings.max_depth) + 2
        n_totals = (n_classes + 7) & -8
        # One block is large enough for huge pages sooner, which spares the draws many TLB misses.
        by_row = np.empty((3, n_rows + layout.PADDING), np.uint32)
        return Work(
            items,
            by_row[0].view(np.int32),
            by_row[0].view(np.uint8),
            by_row[1],
            by_row[2],
            np.empty(n_rows + layout.PADDING, bins),
            np.zeros(n_rows // 8 + 1, np.uint8),
            np.empty(3 * layout.BUCKETS, np.int64),
            np.empty(n_entries * layout.ENTRY_WORDS, np.int64),
            np.empty(_SAVED_TOTALS // n_totals * n_totals, sums),
            np.zeros(n_totals, sums),
            np.empty(n_classes, sums),
            np.empty(n_classes + layout.PADDING, np.int32),
            np.zeros(min(n_bins, _HISTOGRAM_BINS), bins),
            np.empty(2**layout.DIGIT_BITS + layout.PADDING, np.int32),
            np.empty(2 * self.n_features, np.int32),
            np.empty(self.n_features, np.int64),
            self._list_length,
            (len(self.columns.orders) + 2 * worker) * self._list_length,
        )

    def blank_extras(self) -> Extras | None:
        if not self._has_extras:
            return None
        settings, n_categories = self.settings, self.most_categories + 1
        by_ratio = settings.criterion == "gain_ratio"
        n_marks = 0 if self.columns.entry_rows is None else self.n_rows
        return Extras(
            settings.is_random,
            by_ratio,
            np.zeros(2 * n_categories),
            np.empty(n_categories, np.int32),
            np.zeros(n_categories, np.int32),
            np.empty(by_ratio * self.n_features * layout.CANDIDATE_WORDS),
            np.empty(min(settings.max_leaves or 1, self.n_rows)),
            np.zeros(n_marks, np.int32),
            np.zeros(n_marks, np.int64),
        )
