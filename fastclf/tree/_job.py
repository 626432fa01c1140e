"""Prepare the data and the rules that all trees of a fit share."""

import math
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._data import Csr, Dense, Rows
from fastclf._trees.category_scores import FEW_CATEGORIES
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.layout import Grower, Rules
from fastclf.tree._ranks import rank_dense, rank_sparse, transposed, unranked
from fastclf.tree._route import choose_route
from fastclf.tree._sampling import Bag, Sampling
from fastclf.tree._trees import narrowest

_HISTOGRAM_BINS = 2**17
_SAVED_TOTALS = 2**13
_SPARSE_SAVED_TOTALS = 2**20  # such trees are deep, and tally nothing but small children
_VERY_WIDE = 2**16
_NO_WORDS = np.empty(0, np.int64)


class Hyperparameters(NamedTuple):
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
    has_sample_weight: bool


def without_empty_columns(
    X: Rows, settings: Hyperparameters
) -> tuple[Array | None, Rows, Hyperparameters]:
    """The columns in use, if most are not and every node would try them all, as in hashed text."""
    width = X.shape[1]
    if width < _VERY_WIDE or settings.n_candidates < width or settings.is_categorical.any():
        return None, X, settings
    if isinstance(X, Dense):
        is_used = X.values.any(axis=0)
    else:
        is_used = np.bincount(X.indices[X.data != 0], minlength=width) > 0
    used = np.flatnonzero(is_used)
    if not 0 < len(used) <= width // 2:
        return None, X, settings
    narrowed = settings._replace(
        n_candidates=len(used),
        pool_size=len(used),
        directions=None if settings.directions is None else settings.directions[used],
        is_categorical=settings.is_categorical[used],
    )
    kept = Dense(X.values.take(used, axis=1)) if isinstance(X, Dense) else X.with_columns(used)
    return used, kept, narrowed


def _entropy_terms(total: int) -> Array:
    """w log2 w, rounded to a grid on which sums are exact: ties then stay ties in any order."""
    terms = np.arange(total + 1.0)
    terms[1:] *= np.log2(terms[1:])
    rounder = 2.0 ** (math.frexp(terms[-1])[1] + 1)
    terms += rounder
    terms -= rounder
    return terms


class GrowthJob:
    def __init__(
        self, X: Rows, sampling: Sampling, settings: Hyperparameters, n_trees: int, n_threads: int
    ) -> None:
        self.sampling, self.settings = sampling, settings
        self.n_rows, self.n_features = X.shape
        count_bits = sampling.count_bits()
        self.is_weighted = count_bits == 0
        row_shift = sampling.label_bits + max(count_bits, 1)
        self._shifts = row_shift, row_shift + self.n_rows.bit_length()
        n_stored = len(X.data) if isinstance(X, Csr) else None
        self.route = choose_route(
            *X.shape, n_stored, n_trees, settings.n_candidates, settings.is_random
        )
        spec = layout.Ranking(*self._shifts, settings.is_categorical, float(self.route.list_from))
        self._sparse, self._values = None, None
        if isinstance(X, Csr) and self.route.is_sparse:
            self._columns, self._sparse = rank_sparse(X, spec)
        elif settings.is_random:
            cells = X.to_array()
            self._columns = unranked(cells, spec)
            rows = cells if self.route.transposes else cells[:0]
            self._values = cells, transposed(rows, n_threads)
        else:
            cells = X.values if isinstance(X, Dense) else X.to_matrix().tocsc()
            self._columns = rank_dense(cells, spec, n_threads)
        info, self._most_levels = self._columns.info, 0
        self.has_missing = info[:, layout.HAS_MISSING].astype(bool)
        if np.count_nonzero(settings.is_categorical):
            info[:, layout.IS_CATEGORICAL] = settings.is_categorical
            self._most_levels = int(info[settings.is_categorical, layout.N_LEVELS].max()) + 1
        self.most_listed = min(self._most_levels, FEW_CATEGORIES)  # others have no weight
        if settings.directions is not None:
            info[:, layout.DIRECTION] = settings.directions
        # Each mix of parts would be compiled apart, so a fit takes either none of them or all.
        self._is_general = bool(
            np.count_nonzero(self.has_missing)
            or self._most_levels
            or settings.is_random
            or settings.max_leaves
            or settings.criterion == "gain_ratio"
            or settings.directions is not None
            or self._sparse
        )
        self._bag = None if self.is_weighted else sampling.counted_bag()
        self._terms = None
        if settings.criterion != "gini":
            self._terms = np.empty(0) if self._bag is None else _entropy_terms(int(self._bag.total))
        labels = narrowest(sampling.n_classes)
        self.stored_types = (
            *(narrowest(self.n_features), np.float64, np.bool_, np.int32, np.int32),
            *(narrowest(self.n_rows), labels, labels),
            np.float64 if self._bag is None else narrowest(self._bag.total),
        )
        self.most_leaves = min(
            self.n_rows // settings.min_leaf_rows + 1, 1 << min(settings.max_depth, 31)
        )

    def bag(self, seed: int) -> Bag:
        return self._bag or self.sampling.weighted_bag(seed)

    def rules(self, bag: Bag) -> Rules:
        settings, total = self.settings, float(bag.total)
        return Rules(
            self.sampling.label_bits,
            *self._shifts,
            settings.max_depth,
            settings.min_split_rows,
            settings.min_leaf_rows,
            settings.n_candidates,
            settings.pool_size,
            bag.n_draws,
            total,
            float(max(math.ceil(settings.min_leaf_fraction * total), 1)),
            settings.min_decrease * total,
            settings.purity if settings.purity < 1 else math.inf,
            settings.has_sample_weight,
            self._terms,
        )

    def blank_items(self, n_workers: int) -> Array:
        """One tree's lists, and two buffers for each thread that works on it."""
        return np.zeros(self._buffer_at(n_workers), np.int64)

    def _buffer_at(self, worker: int) -> int:
        n_lists = 2 if self._sparse else len(self._columns.orders)
        return (n_lists + 2 * worker) * (self.n_rows + 2 * layout.PADDING)

    def grower(self, items: Array, worker: int) -> Grower:
        n_classes, n_rows, n_features = self.sampling.n_classes, self.n_rows, self.n_features
        sums = np.float64 if self.is_weighted else np.int64
        bins = np.float64 if self.is_weighted else np.int32
        length = n_rows + 2 * layout.PADDING
        n_bins = min(max(length, layout.CLASS_BINS) * (n_classes + 1), _HISTOGRAM_BINS)
        n_entries = min(self.most_leaves, self.settings.max_depth) + 2
        n_totals = (n_classes + 7) & -8
        n_saved = min(
            n_entries, (_SPARSE_SAVED_TOTALS if self._sparse else _SAVED_TOTALS) // n_totals
        )
        # One block is large enough for huge pages sooner, which spares the draws many TLB misses.
        block = np.empty((3, n_rows + layout.PADDING), np.uint32)
        tags, random_cuts = block[0].view(np.int32), None
        if self._values is not None:
            features, values = np.empty(layout.ABREAST, np.int32), np.empty(n_rows * layout.ABREAST)
            random_cuts = layout.RandomCuts(*self._values, features, values)
            n_bins = n_classes * layout.ABREAST
        return Grower(
            self._columns,
            self._sparse,
            layout.Lists(
                items, length, self._buffer_at(worker), np.zeros(n_rows // 8 + 1, np.uint8)
            ),
            layout.UnpackedRows(
                tags, tags.view(np.uint8), block[1], block[2], np.empty(length, bins)
            ),
            layout.NodeStack(
                np.empty(n_entries * layout.ENTRY_WORDS, np.int64),
                np.empty(n_saved * n_totals, sums),
            ),
            layout.ClassTotals(
                np.zeros(n_totals, sums),
                np.empty(n_classes, sums),
                np.empty(n_classes + layout.PADDING, np.int32),
            ),
            layout.ScanSpace(
                np.zeros(n_bins, bins),
                np.empty(3 * layout.BUCKETS, np.int64),
                np.empty(2**layout.DIGIT_BITS + layout.PADDING, np.int32),
            ),
            layout.FeaturePool(
                np.empty(2 * n_features, np.int32),
                _NO_WORDS if self._sparse else np.empty(n_features, np.int64),
                np.zeros(n_features if self._sparse else 0, bins),
            ),
            self._category_order() if self._is_general and not self._sparse else None,
            self._options() if self._is_general else None,
            random_cuts,
        )

    def _category_order(self) -> layout.CategoryOrder:
        count = self._most_levels and self._most_levels + 1
        return layout.CategoryOrder(np.zeros(2 * count), *np.zeros((2, count), np.int32))

    def _options(self) -> layout.GrowthOptions:
        by_ratio = self.settings.criterion == "gain_ratio"
        candidates = np.empty(by_ratio * self.n_features * layout.CANDIDATE_WORDS)
        best_gains = np.empty(min(self.settings.max_leaves or 1, self.n_rows))
        return layout.GrowthOptions(self.settings.is_random, by_ratio, candidates, best_gains)
