"""Run rounds of Newton boosting on binned rows (Friedman 2001)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.routes import RouteChoice
from fastclf._compute.simd import LANES, aligned_empty, round_up
from fastclf._compute.threads import cancel_flag, map_rows, run_tasks
from fastclf._trees.topology import LEAF, Topology
from fastclf.ensemble._boosting._kernels import gradients, growth, layout, splits, team
from fastclf.ensemble._boosting._kernels.layout import (
    PADDING,
    Binned,
    ColumnRules,
    GrownTrees,
    Rules,
    Samples,
    Workspace,
)
from fastclf.ensemble._boosting.binning import BinnedColumns, Part
from fastclf.ensemble._boosting.model import BoostedTrees

MOST_ROWS = 2**27  # more would leave too few bits for the hessians
_MIN_HESSIAN = 1e-3
_LEAST_SHARD_ROWS, _USUAL_SHARDS = 4096, 16
_HISTOGRAM_BYTES = 2**28  # beyond that, nodes give theirs up and both children are built from rows
_CALL_NS, _WATCHED_CALL_NS = 50_000_000, 150_000_000
_CALL_NODES = 2**17
_WORKER_SPLIT_NS = 2_500  # the least work on a split that pays for one more thread
_WORKER_ROUND_NS = 150_000


class Limits(NamedTuple):
    """The estimator's arguments that shape a tree, in the units of the given weights."""

    learning_rate: float
    max_leaves: int
    max_depth: int
    min_rows: int
    l2: float
    directions: Array  # by feature
    columns: ColumnRules  # by feature


class Crews(NamedTuple):
    n_teams: int  # which grow the trees of one round side by side
    n_workers: int  # in each


@RouteChoice
def choose_route(n_outputs: int, tree_ns: float, n_leaves: int, n_threads: int) -> Crews:
    """Trees of their own keep threads busier than shared ones, if they divide evenly enough."""
    n_workers = min(n_threads, max(int(tree_ns / n_leaves / _WORKER_SPLIT_NS), 1))
    n_teams = min(n_threads, n_outputs, max(int(n_outputs * tree_ns / _WORKER_ROUND_NS), 1))
    if n_outputs / math.ceil(n_outputs / n_teams) > 0.8 * n_workers and n_teams > 1:
        return Crews(n_teams, 1)
    return Crews(1, n_workers)


def baseline_of(training: Part, n_classes: int) -> Array:
    """The constant scores of least loss."""
    totals = np.bincount(training.labels, training.weights, max(n_classes, 2))
    logs = np.log(np.maximum(totals / totals.sum(), np.finfo(float).eps))
    return logs[1:] - logs[0] if n_classes <= 2 else logs - logs.mean()


def _shard_starts(start: int, stop: int) -> Array:
    """No thread count enters, so that sums of floats over shards do not depend on it."""
    most = min(max((stop - start) // _USUAL_SHARDS, _LEAST_SHARD_ROWS), layout.MOST_SHARD_ROWS)
    size = math.ceil((stop - start) / math.ceil((stop - start) / most))
    return np.arange(start, stop, round_up(size, PADDING))


def _by_column(rules: ColumnRules, features: Array) -> ColumnRules:
    """The same rules for the columns that were binned."""
    is_kept = np.isin(rules.group_columns, features)
    starts = np.append(0, np.cumsum(is_kept))[rules.group_starts]
    columns = features.searchsorted(rules.group_columns[is_kept])
    return rules._replace(group_starts=starts, group_columns=columns)


def _workspace(
    binned: Binned, samples: Samples, rules: Rules, crews: Crews, tries_all: bool
) -> Workspace:
    n_workers, n_leaves, n_columns = crews.n_workers, rules.max_leaves, len(binned.n_bins)
    n_words, n_training = round_up(2 * int(binned.first_bins[-1]), 8), samples.n_training_shards
    n_slots = min(max(_HISTOGRAM_BYTES // (8 * n_words * crews.n_teams), 4), n_leaves + 1)
    shard_rows = int(np.diff(samples.shards).max()) + PADDING
    partials = aligned_empty((n_workers, n_words), np.int64)
    partials[:] = 0
    return Workspace(
        board=aligned_empty(team.board_size(n_workers), np.int64),
        job=np.zeros(1, layout.JOB),
        nodes=np.zeros(2 * n_leaves, layout.NODE),
        splits=np.zeros(2 * n_leaves, layout.SPLIT),
        open_nodes=np.empty(n_leaves + 1, np.int64),
        free_slots=np.empty(n_slots, np.int64),
        histograms=aligned_empty((n_slots, n_words), np.int64),
        partials=partials,
        offers=np.zeros((n_workers, 4), layout.SPLIT),
        ranking=np.empty((n_workers, splits.RANKING_WORDS), np.int64),
        order=np.zeros(samples.shards[-1] + PADDING, np.uint16),
        ranges=np.empty((n_leaves, len(samples.shards) - 1, 2), np.uint16),
        totals=np.empty((n_training, 2), np.int64),
        covers=np.empty((n_training if len(samples.weights) else 0, n_leaves)),
        goes_left=np.zeros(layout.BINS, np.uint8),
        blocks=np.empty((n_workers, len(samples.scores) * LANES)),
        spare_rows=np.empty((n_workers, shard_rows), np.uint16),
        spread_bins=np.zeros((n_workers, 0 if binned.by_column.size else shard_rows), np.uint8),
        is_tried=np.empty((2, 0 if tries_all else n_columns), bool),
        in_path=np.zeros(n_columns, bool),
        stream=np.empty(1, np.uint64),
    )


def _blank_trees(binned: Binned, n_trees: int, n_nodes: int) -> GrownTrees:
    n_words = layout.BINS // 64 if binned.is_categorical.any() else 0
    return GrownTrees(
        np.zeros(n_trees, np.int64),
        *(np.empty((n_trees, n_nodes), kind) for kind in (np.int32, np.uint8, bool, float, float)),
        np.empty((n_trees, n_nodes, n_words), np.int64),
    )


def _compact(trees: GrownTrees) -> GrownTrees:
    """With the nodes of all trees end to end."""
    is_node = np.arange(trees.column.shape[1]) < trees.n_nodes[:, None]
    return GrownTrees(trees.n_nodes, *(array[is_node] for array in trees[1:]))


class Booster:
    """The scores of the training and validation rows, and the trees that were added to them."""

    def __init__(
        self,
        columns: BinnedColumns,
        parts: Sequence[Part],
        first_scores: Sequence[Array],
        limits: Limits,
        first_round: int,
        notes_losses: bool,
        n_threads: int,
    ) -> None:
        """`first_scores` has for each part a row of scores for each of its rows, or one for all."""
        self._columns, self._n_threads, self._notes_losses = columns, n_threads, notes_losses
        self.n_rounds, self._batches = first_round, [_compact(_blank_trees(columns.binned, 0, 0))]
        self._samples = self._gather(parts, first_scores)
        binned, n_rows = columns.binned, len(parts[0].labels)
        most_leaves = min(n_rows // limits.min_rows, 2 ** min(limits.max_depth, 40))
        directions = limits.directions[columns.features]
        self._rules = Rules(
            max(min(limits.max_leaves, most_leaves), 1),
            limits.max_depth,
            limits.min_rows,
            min(max(_MIN_HESSIAN / self._weight_unit, 1e-30), 1e100),
            min(limits.l2 / self._weight_unit, 1e100),
            limits.learning_rate,
            n_rows.bit_length(),
            (binned.by_row.size or len(binned.sparse.row_bins)) / n_rows,
            directions if directions.any() else directions[:0],
        )
        rules = self._column_rules = _by_column(limits.columns, columns.features)
        tries_all = rules.share == 1 and not rules.most_in_path and len(rules.group_starts) == 1
        n_leaves = self._rules.max_leaves
        row_ns = 2 * growth.ROW_NS + growth.CELL_NS * self._rules.row_cells / 2
        tree_ns = n_rows * row_ns * n_leaves.bit_length()
        tree_ns += n_leaves * growth.BIN_NS * int(binned.first_bins[-1])
        self._crews = choose_route(self._n_outputs, tree_ns, n_leaves, n_threads)
        self._round_ns = self._n_outputs * tree_ns / math.prod(self._crews)
        self._spaces = [
            _workspace(binned, self._samples, self._rules, self._crews, tries_all)
            for _ in range(self._crews.n_teams)
        ]
        self.first_losses = self._mean_losses(self._renew(self._with_losses(1), 0))

    def _gather(self, parts: Sequence[Part], first_scores: Sequence[Array]) -> Samples:
        bounds = np.cumsum([0, *(len(part.labels) for part in parts)]).tolist()
        self._spans = list(map(slice, bounds, bounds[1:]))
        self._n_outputs, length = first_scores[0].shape[-1], round_up(bounds[-1], 8) + PADDING
        starts = list(map(_shard_starts, bounds, bounds[1:]))
        is_weighted = any(part.weights is not None for part in parts)
        samples = Samples(
            np.concatenate([*starts, bounds[-1:]]),
            len(starts[0]),
            np.zeros(length, np.int32),
            np.zeros(length * is_weighted, np.float32),
            np.zeros((self._n_outputs, length)),
            np.empty((self._n_outputs, round_up(bounds[1], PADDING), 2), np.float32),
            np.empty((self._n_outputs, len(starts[0]), 3)),
            np.empty((0, 0)),
        )
        # Each part's weights are scaled by a power of two, so that float32 can hold them.
        units = [
            1.0 if p.weights is None else 2.0 ** (math.frexp(p.weights.max())[1] - 1) for p in parts
        ]
        self._weight_unit, self._totals = units[0], []
        for part, span, scores, unit in zip(parts, self._spans, first_scores, units, strict=True):
            samples.labels[span], samples.scores[:, span] = part.labels, np.atleast_2d(scores).T
            samples.weights[span] = 1 if part.weights is None else part.weights / unit
            self._totals.append(
                len(part.labels) if part.weights is None else part.weights.sum() / unit
            )
        return samples

    def _with_losses(self, n_rounds: int) -> Samples:
        shape = n_rounds * self._notes_losses, len(self._samples.shards) - 1
        return self._samples._replace(losses=np.zeros(shape))

    def _mean_losses(self, samples: Samples) -> Array:
        firsts = [0, samples.n_training_shards][: len(self._totals)]
        return np.add.reduceat(samples.losses, firsts, axis=1) / self._totals

    def _renew(self, samples: Samples, losses_row: int) -> Samples:
        n_shards = len(samples.shards) - 1
        map_rows(
            lambda start, stop, block: gradients.renew(samples, start, stop, losses_row, block),
            n_shards,
            2 * samples.scores.size / n_shards,
            self._n_threads,
            scratch=lambda: np.empty(self._n_outputs * LANES),
        )
        return samples

    def scores(self, part: int) -> Array:
        """A view, with a row for each of the part's rows."""
        return self._samples.scores[:, self._spans[part]].T

    def advance(self, most_rounds: int) -> Array:
        """Run one round or more. Returns each part's mean loss after each, if losses are noted."""
        n_nodes, is_alone = 2 * self._rules.max_leaves, self._crews.n_teams == 1
        affordable = min(_CALL_NS / self._round_ns, _CALL_NODES / (n_nodes * self._n_outputs))
        n_rounds = max(min(most_rounds, int(affordable)), 1) if is_alone else 1
        binned = self._columns.binned
        out = _blank_trees(binned, n_rounds * self._n_outputs, n_nodes)
        samples, next_tree = self._with_losses(n_rounds), np.zeros(1, np.int64)
        for space in self._spaces:
            space.board[:] = 0

        def work(task: int, _: int) -> None:
            worker, space = divmod(task, len(self._spaces))
            rules, first_tree = (self._rules, self._column_rules), self.n_rounds * self._n_outputs
            trees = first_tree, next_tree, is_alone, out
            growth.grow(worker, binned, samples, *rules, self._spaces[space], *trees, cancel_flag())

        n_tasks = math.prod(self._crews)
        run_tasks(work, n_tasks, n_tasks, long=self._round_ns > _WATCHED_CALL_NS)
        if not is_alone:
            self._renew(samples, 0)
        self._batches.append(_compact(out))
        self.n_rounds += n_rounds
        return self._mean_losses(samples)

    def trees(self, baseline: Array) -> BoostedTrees:
        """Those of the rounds run so far."""
        grown = GrownTrees(*map(np.concatenate, zip(*self._batches, strict=True)))
        self._batches, (binned, features, meanings) = [grown], self._columns
        is_split, is_leaf = grown.column >= 0, grown.column < 0
        columns, missing_left = grown.column[is_split], grown.missing_left[is_split]
        first_bins, on_categories = binned.first_bins[columns], binned.is_categorical[columns]
        words = (
            grown.left_bins[is_split][on_categories].astype("<i8").reshape(-1, layout.BINS // 64)
        )
        goes_left = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
        is_listed = goes_left != missing_left[on_categories, None]
        is_listed &= np.arange(layout.BINS) <= binned.n_bins[columns[on_categories], None]
        owners, bins = is_listed.nonzero()
        n_listed = np.zeros(len(columns) * binned.is_categorical.any(), np.int32)
        n_listed[on_categories.nonzero()] = is_listed.sum(axis=1)
        topology = Topology(
            grown.n_nodes // 2,
            np.where(is_split, features[grown.column], LEAF).astype(np.int32),
            np.where(on_categories, 0, meanings[first_bins + grown.last_left_bin[is_split]]),
            missing_left,
            n_listed,
            meanings[first_bins[on_categories][owners] + bins].astype(np.int32),
        )
        with np.errstate(over="ignore"):
            gains = np.minimum(grown.amount[is_split] * self._weight_unit, np.finfo(float).max)
        covers = grown.cover[is_leaf] * self._weight_unit
        return BoostedTrees(topology, gains, grown.amount[is_leaf], covers, baseline)
