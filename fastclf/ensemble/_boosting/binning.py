"""Turn the training rows, and then any validation rows, into bins."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.threads import map_rows, raise_if_cancelled
from fastclf._data import Csr, Rows
from fastclf._trees.topology import starts_of
from fastclf.ensemble._boosting._kernels.binning import bin_rows
from fastclf.ensemble._boosting._kernels.layout import (
    BINS,
    Binned,
    DenseCells,
    SparseBins,
    padded_bins,
)
from fastclf.ensemble._boosting.cuts import ColumnCuts, bins_of, find_cuts, search_trees

_SORT_NS, _BIN_NS = 12, 4  # for a cell
_ROWS_PER_JOINT_BIN = 50  # with fewer, parting a bundle's bins costs more than the bundle saves
_ALL_ROWS = np.empty(0, np.int32)


class Part(NamedTuple):
    """Some rows of a matrix, which are not copied out of it."""

    X: Rows
    rows: Array | None  # int32 and ascending; None for all
    labels: Array  # of those rows
    weights: Array | None

    def subset(self, is_chosen: Array) -> "Part":
        rows = np.flatnonzero(is_chosen) if self.rows is None else self.rows[is_chosen]
        weights = None if self.weights is None else self.weights[is_chosen]
        return Part(self.X, rows.astype(np.int32), self.labels[is_chosen], weights)

    def taken(self) -> Rows:
        return self.X if self.rows is None else self.X.take(self.rows)

    def column(self, at: int) -> Array:
        """Of a dense matrix, as a new array."""
        cells = self.X.to_array()[:, at]
        return cells.astype(float) if self.rows is None else np.asarray(cells[self.rows], float)


class BinnedColumns(NamedTuple):
    binned: Binned
    is_categorical: Array
    features: Array  # each column's position in X
    meanings: Array  # by position in a histogram: the cut above the bin, or its category's code


def _first_bins(all_cuts: Sequence[Array], order: Array | slice = slice(None)) -> Array:
    """Columns lie in `order`, so that what one worker writes is all of a piece."""
    starts = starts_of(padded_bins(np.array([len(cuts) + 1 for cuts in all_cuts])[order]))
    first_bins = starts.copy()
    first_bins[:-1][order] = starts[:-1]
    return first_bins


def _described(
    cells: DenseCells | SparseBins,
    features: Array,
    all_cuts: Sequence[Array],
    common_bins: Sequence[int],
    codes: Mapping[int, Array],
) -> BinnedColumns:
    n_bins = np.array([len(cuts) + 1 for cuts in all_cuts], np.int64)
    order = cells.digits[:, 0] if isinstance(cells, DenseCells) else slice(None)
    first_bins = _first_bins(all_cuts, order)
    meanings = np.full(first_bins[-1], np.inf)
    for column, (first, cuts) in enumerate(zip(first_bins.tolist(), all_cuts, strict=False)):
        own = codes.get(column, cuts)
        meanings[first + 1 : first + 1 + len(own)] = own
    is_categorical = np.zeros(len(n_bins), bool)
    is_categorical[list(codes)] = True
    binned = Binned(first_bins, n_bins, np.array(common_bins, np.int64), cells)
    return BinnedColumns(binned, is_categorical, features, meanings)


def _bundle(n_bins: Sequence[int], has_missing: Sequence[bool], n_rows: int) -> tuple[Array, Array]:
    """`bundle_starts` and `digits`: the column of most bins that is left takes those of fewest."""
    most = min(BINS, n_rows // _ROWS_PER_JOINT_BIN)
    radices = [count + extra for count, extra in zip(n_bins, has_missing, strict=True)]
    left, bundles = deque(sorted(range(len(radices)), key=radices.__getitem__)), []
    while left:
        members, places = [left.pop()], [1]
        size = radices[members[0]]
        while left and size * radices[left[0]] <= most:
            members.insert(0, left.popleft())
            places.insert(0, size)
            size *= radices[members[0]]
        # A column on its own keeps its bins' numbers.
        lowest = [int(len(members) > 1 and not has_missing[column]) for column in members]
        bundles.append(
            [
                (column, low, n_bins[column] + 1 - low, place)
                for column, low, place in zip(members, lowest, places, strict=True)
            ]
        )
    # Steps of the golden ratio mix large and small bundles evenly into each worker's share.
    bundles = [bundles[at] for at in np.argsort(np.arange(len(bundles)) * 0.618 % 1)]
    digits = np.array([digit for bundle in bundles for digit in bundle], np.int64)
    return starts_of(np.array([len(bundle) for bundle in bundles])), digits


def bin_dense(
    parts: Sequence[Part], codes: Mapping[int, Array], max_bins: int, n_jobs: int | None
) -> BinnedColumns:
    """The first part is for training. A categorical column holds positions in its `codes`."""
    training, n_rows, n_columns = parts[0], len(parts[0].labels), parts[0].X.shape[1]

    def cut(column: int) -> ColumnCuts:
        values = training.column(column)
        if column in codes:
            return ColumnCuts(np.arange(len(codes[column]) - 1.0), 0, bool(np.isnan(values).any()))
        return find_cuts(values, training.weights, max_bins)

    runs = map_rows(lambda *run: [*map(cut, range(*run))], n_columns, _SORT_NS * n_rows, n_jobs)
    all_cuts, common_bins, has_missing = zip(*(each for run in runs for each in run), strict=True)
    offsets, trees = starts_of(np.array([len(p.labels) for p in parts])), search_trees(all_cuts)
    starts, digits = _bundle([len(cuts) + 1 for cuts in all_cuts], has_missing, n_rows)
    by_row = np.zeros((n_rows, len(starts) - 1), np.uint8)
    cells = DenseCells(np.empty((n_columns, offsets[-1]), np.uint8), by_row, starts, digits)

    def fill(part: Part, offset: int, start: int, stop: int) -> None:
        rows = _ALL_ROWS if part.rows is None else part.rows
        bin_rows(part.X.to_array(), rows, start, stop, trees, offset, cells)

    for part, offset in zip(parts, offsets, strict=False):
        cost = _BIN_NS * n_columns
        map_rows(partial(fill, part, offset), len(part.labels), cost, n_jobs, multiple=BINS)
    return _described(cells, np.arange(n_columns), all_cuts, common_bins, codes)


def bin_sparse(parts: Sequence[Part], max_bins: int, min_rows: int) -> BinnedColumns:
    """Columns with fewer than `min_rows` cells cannot be split, and are left out."""
    matrices = [sparse.csr_array(part.taken().to_matrix()) for part in parts]
    n_rows, weights = matrices[0].shape[0], parts[0].weights
    counts = np.bincount(matrices[0].indices, minlength=matrices[0].shape[1])
    features = np.flatnonzero(counts >= min(min_rows, counts.max()))[: None if counts.any() else 1]
    cells = sparse.vstack([matrix[:, features] for matrix in matrices], "csr").tocsc()
    bins, all_cuts, common_bins = np.empty(cells.nnz, np.uint8), [], []
    total = n_rows if weights is None else weights.sum()
    for start, stop, count in zip(cells.indptr, cells.indptr[1:], counts[features], strict=False):
        raise_if_cancelled()
        values = cells.data[start:stop].astype(float)
        own = np.ones(count) if weights is None else weights[cells.indices[start : start + count]]
        n_zeros = int(count < n_rows)  # one stands for all
        own = np.append(own, [max(total - own.sum(), 0)] * n_zeros)
        cuts = find_cuts(np.append(values[:count], [0.0] * n_zeros), own, max_bins).cuts
        bins[start:stop] = bins_of(values, cuts)
        all_cuts.append(cuts)
        common_bins.append(int(cuts.searchsorted(0.0)) + 1)
    first_bins = _first_bins(all_cuts)
    if first_bins[-1] >= 2**31:
        raise ValueError("The columns of X have over 2 ** 31 bins; lower max_bins.")
    places = np.repeat(first_bins[:-1].astype(np.int32), np.diff(cells.indptr)) + bins
    by_row = Csr.of(sparse.csc_array((places, cells.indices, cells.indptr), cells.shape).tocsr())
    by_column = cells.indptr.astype(np.int64), np.asarray(cells.indices, np.int32), bins
    stored = SparseBins(by_row.indptr, by_row.data, *by_column)
    return _described(stored, features, all_cuts, common_bins, {})
