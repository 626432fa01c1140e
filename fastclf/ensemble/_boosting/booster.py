"""Run rounds of Newton boosting on binned rows (Friedman 2001)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.routes import RouteChoice
from fastclf._compute.threads import cancel_flag, run_tasks
from fastclf._trees.topology import LEAF, Topology
from fastclf.ensemble._boosting import workspace
from fastclf.ensemble._boosting._kernels import growth, layout
from fastclf.ensemble._boosting._kernels.layout import (
    ColumnRules,
    DenseCells,
    GrownTrees,
    Rounds,
    SplitRules,
)
from fastclf.ensemble._boosting.binning import BinnedColumns, Part
from fastclf.ensemble._boosting.model import BoostedTrees

MOST_ROWS = 2**27  # more would leave too few bits for the hessians
_MIN_HESSIAN = 1e-3  # of a leaf; less in proportion where the mean weight is below 1
_CALL_NS, _WATCHED_CALL_NS = 50_000_000, 150_000_000
_CALL_NODES = 2**17
_WORKER_SPLIT_NS = 2_500  # the least work on a split that pays for one more thread
_WORKER_ROUND_NS = 150_000


class TreeLimits(NamedTuple):
    """The estimator's arguments that shape a tree, in the units of the given weights."""

    learning_rate: float
    max_leaves: int
    max_depth: int
    min_rows: int
    l2: float
    directions: Array  # by feature
    columns: ColumnRules  # by feature


class Staffing(NamedTuple):
    n_teams: int  # which grow the trees of one round side by side
    n_workers: int  # in each


@RouteChoice
def choose_route(n_outputs: int, tree_ns: float, n_leaves: int, n_threads: int) -> Staffing:
    """Trees of their own keep threads busier than shared ones, if they divide evenly enough."""
    n_workers = min(n_threads, max(int(tree_ns / n_leaves / _WORKER_SPLIT_NS), 1))
    n_teams = min(n_threads, n_outputs, max(int(n_outputs * tree_ns / _WORKER_ROUND_NS), 1))
    if n_outputs / math.ceil(n_outputs / n_teams) > 0.8 * n_workers and n_teams > 1:
        return Staffing(n_teams, 1)
    return Staffing(1, n_workers)


def baseline_of(training: Part, n_classes: int) -> Array:
    """The constant scores of least loss."""
    totals = np.bincount(training.labels, training.weights, max(n_classes, 2))
    logs = np.log(np.maximum(totals / totals.sum(), np.finfo(float).eps))
    return logs[1:] - logs[0] if n_classes <= 2 else logs - logs.mean()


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
        limits: TreeLimits,
        earlier: BoostedTrees | None,
        notes_losses: bool,
        n_threads: int,
    ) -> None:
        self._columns, self._parts, self._notes_losses = columns, parts, notes_losses
        self._earlier, self.n_rounds = earlier, earlier.n_rounds if earlier else 0
        self._baseline = earlier.baseline if earlier else first_scores[0]
        self._batches = [_compact(workspace.blank_trees(columns, 0, 0))]
        self._samples = workspace.gather_samples(parts, first_scores)
        self._weight_unit, self._is_renewed = workspace.weight_unit(parts[0]), False
        self._totals = [
            len(p.labels) if p.weights is None else p.weights.sum() / workspace.weight_unit(p)
            for p in parts
        ]
        cells, n_rows = columns.binned.cells, len(parts[0].labels)
        n_outputs = len(self._baseline)
        most_leaves = min(n_rows // limits.min_rows, 2 ** min(limits.max_depth, 40))
        n_leaves = max(min(limits.max_leaves, most_leaves), 1)
        self._rules = SplitRules(
            n_leaves,
            limits.max_depth,
            limits.min_rows,
            max(_MIN_HESSIAN * min(1 / self._weight_unit, self._totals[0] / n_rows), 1e-30),
            min(limits.l2 / self._weight_unit, 1e100),
            limits.learning_rate,
            n_rows.bit_length(),
            (cells.by_row if isinstance(cells, DenseCells) else cells.row_bins).size / n_rows,
        )
        row_ns = 2 * growth.ROW_NS + growth.CELL_NS * self._rules.row_cells / 2
        tree_ns = n_rows * row_ns * n_leaves.bit_length()
        tree_ns += n_leaves * growth.BIN_NS * int(columns.binned.first_bins[-1])
        self._staffing = choose_route(n_outputs, tree_ns, n_leaves, n_threads)
        self._round_ns = n_outputs * tree_ns / math.prod(self._staffing)
        n_teams, n_workers = self._staffing
        self._teams = [
            (
                workspace.new_extras(columns, limits.directions, limits.columns, n_workers),
                workspace.new_workspace(
                    columns.binned, self._samples, n_leaves, n_teams, n_workers
                ),
            )
            for _ in range(n_teams)
        ]

    def scores(self, part: int) -> Array:
        """A view, with a row for each of the part's rows."""
        start = part * len(self._parts[0].labels)
        return self._samples.scores[:, start : start + len(self._parts[part].labels)].T

    def advance(self, most_rounds: int) -> Array:
        """Run one round or more, unless 0 are asked for.

        Returns a row for each round, with each part's mean loss if those are noted. After no round,
        it has the losses as they stand.
        """
        samples, n_teams, n_nodes = self._samples, len(self._teams), 2 * self._rules.max_leaves
        n_outputs, n_shards = len(samples.scores), len(samples.shards) - 1
        affordable = min(_CALL_NS / self._round_ns, _CALL_NODES / (n_nodes * n_outputs))
        n_rounds = min(most_rounds, max(int(affordable), 1))
        n_renewals = 1 if n_teams == 1 else min(4 * n_teams, n_shards)
        rounds = Rounds(
            self.n_rounds,
            n_rounds,
            n_renewals,
            np.full(16, n_renewals * self._is_renewed),
            np.zeros(((n_rounds + 1) * self._notes_losses, n_shards)),
            workspace.blank_trees(self._columns, n_rounds * n_outputs, n_nodes),
        )
        for _, space in self._teams:
            space.board[:] = 0

        def work(task: int, _: int) -> None:
            worker, team = divmod(task, n_teams)
            data = self._columns.binned, samples, self._rules
            growth.grow(worker, *data, *self._teams[team], rounds, cancel_flag())

        n_tasks = math.prod(self._staffing)
        run_tasks(work, n_tasks, n_tasks, long=self._round_ns > _WATCHED_CALL_NS)
        self._batches.append(_compact(rounds.trees))
        self.n_rounds, self._is_renewed = self.n_rounds + n_rounds, True
        if not self._notes_losses:
            return np.empty((n_rounds, 0))
        firsts = [0, samples.n_training_shards][: len(self._parts)]
        return np.add.reduceat(rounds.losses[min(n_rounds, 1) :], firsts, axis=1) / self._totals

    def trees(self) -> BoostedTrees:
        """The earlier ones, and those of the rounds run so far."""
        grown = GrownTrees(*map(np.concatenate, zip(*self._batches, strict=True)))
        self._batches, (binned, is_categorical, features, meanings) = [grown], self._columns
        is_split, is_leaf = grown.column >= 0, grown.column < 0
        columns, missing_left = grown.column[is_split], grown.missing_left[is_split]
        first_bins, on_categories = binned.first_bins[columns], is_categorical[columns]
        words = grown.left_bins[is_split][on_categories].astype("<i8")
        goes_left = np.unpackbits(
            words.view(np.uint8).reshape(-1, layout.BINS // 8), axis=1, bitorder="little"
        )
        is_listed = goes_left != missing_left[on_categories, None]
        is_listed &= np.arange(layout.BINS) <= binned.n_bins[columns[on_categories], None]
        owners, bins = is_listed.nonzero()
        n_listed = np.zeros(len(columns) * is_categorical.any(), np.int32)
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
        trees = BoostedTrees(topology, gains, grown.amount[is_leaf], covers, self._baseline)
        return self._earlier.followed_by(trees) if self._earlier else trees
