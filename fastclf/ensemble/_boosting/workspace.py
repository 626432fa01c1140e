"""The arrays that the growing kernel works in."""

import math
from collections.abc import Sequence

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import LANES, aligned_empty, round_up
from fastclf.ensemble._boosting._kernels import layout, splits, team
from fastclf.ensemble._boosting._kernels.layout import (
    PADDING,
    Binned,
    ColumnRules,
    DenseCells,
    Extras,
    GrownTrees,
    ScoredRows,
    TeamSpace,
)
from fastclf.ensemble._boosting._kernels.records import BinSplit, GrowingNode, TeamJob
from fastclf.ensemble._boosting.binning import BinnedColumns, Part

_LEAST_SHARD_ROWS, _USUAL_SHARDS = 4096, 16
_HISTOGRAM_BYTES = 2**28  # beyond that, nodes give theirs up and both children are built from rows


def _zeros(shape: int | tuple[int, ...]) -> Array:
    """Of int64, from the start of a cache line."""
    array = aligned_empty(shape, np.int64)
    array[:] = 0
    return array


def _shard_starts(start: int, stop: int) -> Array:
    """No thread count enters, so that sums of floats over shards do not depend on it."""
    most = min(max((stop - start) // _USUAL_SHARDS, _LEAST_SHARD_ROWS), layout.MOST_SHARD_ROWS)
    size = math.ceil((stop - start) / math.ceil((stop - start) / most))
    return np.arange(start, stop, round_up(size, PADDING))


def weight_unit(part: Part) -> float:
    """A power of two to divide the weights by, so that float32 can hold them."""
    return 1.0 if part.weights is None else 2.0 ** (math.frexp(part.weights.max())[1] - 1)


def gather_samples(parts: Sequence[Part], first_scores: Sequence[Array]) -> ScoredRows:
    """`first_scores` has for each part a row of scores for each of its rows, or one for all."""
    bounds = np.cumsum([0, *(len(part.labels) for part in parts)]).tolist()
    n_outputs, length = first_scores[0].shape[-1], round_up(bounds[-1], 8) + PADDING
    starts = list(map(_shard_starts, bounds, bounds[1:]))
    is_weighted = any(part.weights is not None for part in parts)
    samples = ScoredRows(
        np.concatenate([*starts, bounds[-1:]]),
        len(starts[0]),
        np.zeros(length, np.int32),
        np.zeros(length * is_weighted, np.float32),
        aligned_empty((n_outputs, length), np.float64),
        aligned_empty((n_outputs, round_up(bounds[1], PADDING), 2), np.float32),
        np.empty((n_outputs, len(starts[0]), 3)),
    )
    samples.scores[:, bounds[-1] :] = 0
    for part, scores, rows in zip(parts, first_scores, map(slice, bounds, bounds[1:]), strict=True):
        samples.labels[rows], samples.scores[:, rows] = part.labels, np.atleast_2d(scores).T
        samples.weights[rows] = 1 if part.weights is None else part.weights / weight_unit(part)
    return samples


def new_workspace(
    binned: Binned, samples: ScoredRows, n_leaves: int, n_teams: int, n_workers: int
) -> TeamSpace:
    n_words, n_training = round_up(2 * int(binned.first_bins[-1]), 8), samples.n_training_shards
    n_slots = min(max(_HISTOGRAM_BYTES // (8 * n_words * n_teams), 4), n_leaves + 1)
    n_shards, shard_rows = len(samples.shards) - 1, int(np.diff(samples.shards).max()) + 2 * PADDING
    is_sparse, n_partial_words = True, n_words
    if isinstance(binned.cells, DenseCells):  # with room for one column's margin
        is_sparse = False
        n_partial_words = 2 * layout.BUNDLE_STRIDE * len(binned.cells.bundle_starts)
    return TeamSpace(
        board=_zeros(team.board_size(n_workers)),
        job=_zeros(round_up(TeamJob.WORDS, 8)),
        nodes=np.zeros((2 * n_leaves, GrowingNode.WORDS), np.int64),
        splits=np.zeros((2 * n_leaves, BinSplit.WORDS), np.int64),
        open_nodes=np.empty(n_leaves + 1, np.int64),
        free_slots=np.empty(n_slots, np.int64),
        histograms=aligned_empty((n_slots, n_words), np.int64),
        partials=_zeros((n_workers, n_partial_words)),
        offers=_zeros((2 * n_workers, BinSplit.WORDS)),
        order=np.zeros(samples.shards[-1] + PADDING * n_shards, np.uint16),
        ranges=np.empty((n_leaves, n_shards, 2), np.uint16),
        totals=np.empty((n_training, 2), np.int64),
        covers=np.empty((n_training if len(samples.weights) else 0, n_leaves)),
        blocks=np.empty((n_workers, len(samples.scores) * 2 * LANES + PADDING), np.float32),
        spare_rows=np.empty((n_workers, shard_rows), np.uint16),
        spread_bins=np.zeros((n_workers, shard_rows * is_sparse), np.uint8),
    )


def new_extras(
    columns: BinnedColumns, directions: Array, rules: ColumnRules, n_workers: int
) -> Extras | None:
    """The constraints come by feature, and go by binned column."""
    features, directions = columns.features, directions[columns.features]
    tries_all = rules.share == 1 and not rules.most_in_path and len(rules.group_starts) == 1
    if tries_all and not directions.any() and not columns.is_categorical.any():
        return None
    is_kept = np.isin(rules.group_columns, features)
    starts = np.append(0, np.cumsum(is_kept))[rules.group_starts]
    members = features.searchsorted(rules.group_columns[is_kept])
    return Extras(
        columns.is_categorical,
        directions if directions.any() else directions[:0],
        rules._replace(group_starts=starts, group_columns=members),
        is_tried=np.empty((2, 0 if tries_all else len(features)), bool),
        in_path=np.zeros(len(features), bool),
        stream=np.empty(1, np.uint64),
        goes_left=np.empty(layout.BINS, np.uint8),
        ranking=np.empty((n_workers, splits.RANKING_WORDS), np.int64),
    )


def blank_trees(columns: BinnedColumns, n_trees: int, n_nodes: int) -> GrownTrees:
    n_words = layout.BINS // 64 if columns.is_categorical.any() else 0
    shape = n_trees, n_nodes
    return GrownTrees(
        n_nodes=np.zeros(n_trees, np.int64),
        column=np.empty(shape, np.int32),
        last_left_bin=np.empty(shape, np.uint8),
        missing_left=np.empty(shape, bool),
        amount=np.empty(shape),
        cover=np.empty(shape),
        left_bins=np.empty((*shape, n_words), np.int64),
    )
