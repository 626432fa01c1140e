"""Grow trees best split first, in teams of threads.

For each split, the rows are divided, the smaller child's histogram is built from its rows, and the
larger child's is the parent's less that (Ke et al., NeurIPS 2017). A team's leader plans one job
after another, and all work on each. As plain helpers, this takes several times as long to compile.
"""

from fastclf._compute import atomics, simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, either, loop, repeat_while, when
from fastclf._compute.values import Index, Memory, Operand, Value
from fastclf.ensemble._boosting._kernels.columns import choose_columns
from fastclf.ensemble._boosting._kernels.layout import (
    NO_NODE,
    RENEW_SHARDS,
    SEARCH_COLUMNS,
    SPLIT_SHARDS,
    UPDATE_SHARDS,
    WHOLE_TREE,
    Binned,
    Extras,
    Rounds,
    ScoredRows,
    SplitRules,
    TeamSpace,
)
from fastclf.ensemble._boosting._kernels.records import GrowingNode
from fastclf.ensemble._boosting._kernels.tasks import TeamState, Worker
from fastclf.ensemble._boosting._kernels.team import DISMISSED, Team, wait_while
from fastclf.ensemble._boosting._kernels.tree import GrowingTree

# Rough costs in nanoseconds. They decide who does the work, and never what comes of it.
ROW_NS, CELL_NS, BIN_NS = 0.7, 0.5, 1.5
_CELLS_PER_MERGED_BIN = 4
_NO_JOB, _ALL_DONE = -1, -2


class _Leader:
    """Plans each job from the one before."""

    def __init__(self, tree: GrowingTree, cancel: Memory) -> None:
        self._tree, self._job, self._samples, self._cancel = tree, tree.job, tree.samples, cancel
        self._n_shards = tree.samples.shards.size - 1
        self._n_bins = tree.binned.first_bins[tree.binned.n_bins.size]
        self.kind, self.cost = Variable(_NO_JOB), Variable(0.0)

    def plan(self) -> None:
        tree, job, last = self._tree, self._job, self.kind.value
        with when(last == UPDATE_SHARDS):
            tree.write()
        with when((last == UPDATE_SHARDS) | (last == RENEW_SHARDS)):
            atomics.fetch_add(tree.rounds.tickets, tree.rounds.tickets.size - 1, 1)
        with when(last == SEARCH_COLUMNS):
            for side in loop(0, simd.select(job.sibling >= 0, 2, 1)):
                tree.queue(self._searched(side), side)
        with either((last == SPLIT_SHARDS) | (last == SEARCH_COLUMNS)) as (within, between):
            with within, either((last == SPLIT_SHARDS) & (job.built != NO_NODE)) as (search, go_on):
                with search:
                    self._plan_search()
                with go_on:
                    self._choose_next_node()
            with between:
                self._draw_ticket()
        with when(self.kind.value == SPLIT_SHARDS):
            self._plan_split()
        self.kind.value = simd.select(
            atomics.is_cancelled(self._cancel), _ALL_DONE, self.kind.value
        )
        job.kind = self.kind.value

    def _set(self, kind: int, first_item: Index, n_items: Value, cost: Operand) -> None:
        self.kind.value, self.cost.value = kind, cost
        self._job.first_item, self._job.n_items = first_item, n_items

    def _draw_ticket(self) -> None:
        """Then wait for the earlier phase, whose tickets are all in the hands of running teams."""
        rounds, n_outputs = self._tree.rounds, self._samples.scores.shape[0]
        tickets, n_renewals = rounds.tickets, rounds.n_renewals
        ticket, per_round = atomics.fetch_add(tickets, 0, 1), n_renewals + n_outputs
        self._job.round, place = ticket // per_round, ticket % per_round
        self.kind.value = _ALL_DONE
        with when(ticket < rounds.n_rounds * per_round + n_renewals):
            due = ticket - place + simd.select(place < n_renewals, 0, n_renewals)
            wait_while(lambda: atomics.read(tickets, tickets.size - 1) < due, self._cancel)
            with either(place < n_renewals) as (renewal, new_tree):
                with renewal:
                    first, stop = ((place + end) * self._n_shards // n_renewals for end in (0, 1))
                    self._set(RENEW_SHARDS, first, stop - first, 2 * self._samples.scores.size)
                with new_tree:
                    self._tree.start(place - n_renewals)
                    self.kind.value = SPLIT_SHARDS

    def _searched(self, side: Value) -> GrowingNode:
        return self._tree.node(simd.select(side == 0, self._job.built, self._job.sibling))

    def _n_rows(self, index: Value) -> Value:
        totals = self._tree.node(simd.maximum(index, 0)).totals
        return simd.select(index == NO_NODE, 0, self._tree.units.n_rows(totals))

    def _n_cells(self) -> Value:
        return self._n_rows(self._job.built) * self._tree.rules.row_cells

    def _plan_split(self) -> None:
        tree, job, n_cells = self._tree, self._job, self._n_cells()
        n_workers = tree.space.partials.shape[0]
        are_enough = self._samples.n_training_shards >= simd.minimum(n_workers, tree.n_bundles)
        is_long = are_enough & (n_cells > _CELLS_PER_MERGED_BIN * n_workers * self._n_bins)
        job.by_shards = (job.built != NO_NODE) & (is_long | (n_workers == 1) | tree.is_sparse)
        cost = ROW_NS * self._n_rows(job.divided) + CELL_NS * n_cells * job.by_shards
        self._set(SPLIT_SHARDS, 0, self._n_shards, cost)

    def _plan_search(self) -> None:
        tree, job = self._tree, self._job
        with when(job.divided == WHOLE_TREE):
            tree.add_root()
        tree.take_slot(tree.node(job.built))
        if tree.extras is not None:
            with when(tree.extras.is_tried.size > 0):
                for side in loop(0, simd.select(job.sibling >= 0, 2, 1)):
                    choose_columns(tree.extras, tree.space, self._searched(side), side)
        cost = BIN_NS * self._n_bins + CELL_NS * self._n_cells() * (1 - job.by_shards)
        self._set(SEARCH_COLUMNS, 0, tree.n_bundles, cost)

    def _choose_next_node(self) -> None:
        tree, job, waiting = self._tree, self._job, self._tree.waiting.value
        can_split = (tree.n_open.value > 0) & (job.n_nodes < 2 * tree.rules.max_leaves - 1)
        job.divided, job.built, tree.waiting.value = NO_NODE, waiting, NO_NODE
        self.kind.value = SPLIT_SHARDS
        with when(waiting == NO_NODE), either(can_split) as (goes_on, is_complete):
            with goes_on:
                tree.split_best()
            with is_complete:
                with when(job.n_nodes == 1):  # its step is rounding error, or has no limit
                    tree.node(0).value = 0.0
                self._set(UPDATE_SHARDS, 0, self._n_shards, ROW_NS * self._samples.labels.size)


@traced_kernel
def grow(
    worker: Value,
    binned: Binned[Memory],
    samples: ScoredRows[Memory],
    rules: SplitRules,
    extras: Extras[Memory] | None,
    space: TeamSpace[Memory],
    rounds: Rounds[Memory],
    cancel: Memory,
) -> None:
    """Work until all tickets are drawn. Worker 0 leads the team of `space`, and starts first."""
    member = TeamState(binned, samples, rules, extras, space, rounds)
    team, tree = Team(space.board, worker, space.partials.shape[0]), GrowingTree(member)
    leader = _Leader(tree, cancel)
    with repeat_while(lambda: team.notice.value != DISMISSED):
        with either(worker == 0) as (leads, helps):
            with leads:
                team.await_tasks()
                leader.plan()
                with either(leader.kind.value == _ALL_DONE) as (ends, goes_on):
                    with ends:
                        team.dismiss()
                    with goes_on:
                        team.post(tree.job.n_items, leader.cost.value)
            with helps:
                team.await_notice(cancel)
        for task, n_tasks in team.claim_tasks():
            Worker(member, worker).work(task, n_tasks)
