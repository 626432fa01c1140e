"""Grow trees on threads or on a cluster: many side by side, or one by its branches."""

import functools
import itertools

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import cancel_flag, raise_if_cancelled, run_tasks, thread_count
from fastclf._estimator.distribute import on_cluster, spread
from fastclf._estimator.progress import Report, ignore
from fastclf.tree._job import GrowthJob
from fastclf.tree._kernels import growth, layout
from fastclf.tree._kernels.layout import Trees
from fastclf.tree._sampling import Bag
from fastclf.tree._trees import blank_trees, copied_out, joined

_BATCH_CELLS = 2**16  # rows times candidate features: a few milliseconds
_BRIEF_WORK = 2 * 10**8  # even a tree as deep as it has rows ends before Ctrl-C is missed
_BRANCHES_PER_THREAD = 4
_MOST_ROUNDS = 48
_CLUSTER_BATCHES = 32
_ALL_NODES = 2**62


class _Builder:
    """The memory in which one thread grows up to `n_trees` trees at a time."""

    def __init__(self, job: GrowthJob, n_trees: int, items: Array, worker: int = 0) -> None:
        self.job, self.grower = job, job.grower(items, worker)
        n_leaves = n_trees * job.most_leaves
        n_entries = min(n_trees * job.n_rows, n_leaves * job.sampling.n_classes)
        self.out = blank_trees(n_trees, n_leaves, n_entries, n_leaves * job.most_listed)

    def grow(
        self, bag: Bag, seeds: Array, n_pending: int = 0, most_nodes: int = _ALL_NODES
    ) -> tuple[Trees, int]:
        """The next nodes in preorder, and how many are then waiting on the stack."""
        job, out, rules = self.job, self.out, self.job.rules(bag)
        n_pending = growth.grow(
            self.grower, rules, bag.sample, out, seeds, n_pending, most_nodes, cancel_flag()
        )
        raise_if_cancelled()
        trees = copied_out(out, out.sizes[: len(seeds)], job.stored_types, job.most_listed > 0)
        if bag.exponent:
            np.ldexp(trees.leaf_weight, bag.exponent, out=trees.leaf_weight)
        return trees, n_pending


def _is_long(job: GrowthJob, n_trees: int) -> bool:
    n_draws = job.sampling.draws.n_draws if job.sampling.draws else 0
    return n_trees * (job.n_rows**2 * job.n_features + 10 * n_draws) > _BRIEF_WORK


def _size(entry: list[int]) -> int:
    return entry[layout.STOP] - entry[layout.START]


def _grow_by_branches(job: GrowthJob, seed: Array, n_threads: int, report: Report) -> Trees:
    """Split the large nodes one at a time, then share out the branches, largest first."""
    items, bag = job.blank_items(n_threads), job.bag(int(seed[0]))
    builders = [_Builder(job, 1, items, worker) for worker in range(n_threads)]
    stacks = [each.grower.stack.entries.reshape(-1, layout.ENTRY_WORDS) for each in builders]
    pieces: dict[tuple[int, int], Trees] = {}  # by first row and depth, which is preorder
    waiting: list[list[int]] = []  # entries of a stack
    rows_done: list[int] = []
    is_slow_to_split = job.n_rows * job.n_features > 2**22

    def split_root(_: int, worker: int) -> None:
        pieces[0, 0], n_children = builders[worker].grow(bag, seed, 0, 1)
        waiting.extend(stacks[worker][:n_children].tolist())

    def go_on(entries: list[list[int]], most_nodes: int, index: int, worker: int) -> None:
        entry, stack = entries[index], stacks[worker]
        stack[0] = entry
        stack[0, layout.SAVED] = layout.NOTHING  # its totals may be another thread's
        piece, n_children = builders[worker].grow(bag, seed, 1, most_nodes)
        pieces[entry[layout.START], entry[layout.DEPTH]] = piece
        waiting.extend(stack[:n_children].tolist())
        if not n_children:
            rows_done.append(_size(entry))
            report(sum(rows_done) / job.n_rows)

    def run(entries: list[list[int]], most_nodes: int, is_long: bool) -> None:
        task = functools.partial(go_on, sorted(entries, key=_size, reverse=True), most_nodes)
        run_tasks(task, len(entries), n_threads, long=is_long)

    run_tasks(split_root, 1, 1, long=is_slow_to_split)
    share = sum(map(_size, waiting)) // (_BRANCHES_PER_THREAD * n_threads)
    limit = max(share, job.route.branch_cells // job.settings.n_candidates)
    for _ in range(_MOST_ROUNDS):
        if not (large := [entry for entry in waiting if _size(entry) > limit]):
            break
        waiting[:] = [entry for entry in waiting if _size(entry) <= limit]
        run(large, 1, is_slow_to_split)
    run(waiting, _ALL_NODES, _is_long(job, 1))
    tree = joined([pieces[place] for place in sorted(pieces)])
    return tree._replace(sizes=tree.sizes.sum(axis=0, keepdims=True))


def _batch_size(job: GrowthJob, n_trees: int, n_threads: int) -> int:
    if job.is_weighted and job.sampling.draws:
        return 1  # each tree has weights of its own
    size = min(_BATCH_CELLS // (job.n_rows * job.settings.n_candidates), -(-n_trees // n_threads))
    return max(size, 1)


def _grow_here(job: GrowthJob, seeds: Array, n_threads: int, report: Report) -> Trees:
    n_trees = len(seeds)
    is_large = job.n_rows * job.settings.n_candidates >= job.route.branch_cells
    if is_large and n_trees < n_threads:
        parts = []
        for at in range(n_trees):
            within = lambda share, at=at: report(round(at + share, 2))  # noqa: E731
            parts.append(_grow_by_branches(job, seeds[at : at + 1], n_threads, within))
        return joined(parts)
    size = _batch_size(job, n_trees, n_threads)
    batches: dict[int, Trees] = {}
    workers: dict[int, _Builder] = {}
    n_finished = itertools.count(size, size)

    def task(index: int, worker: int) -> None:
        if worker not in workers:
            workers[worker] = _Builder(job, size, job.blank_items(1))
        own = seeds[index * size : (index + 1) * size]
        batches[index], _ = workers[worker].grow(job.bag(int(own[0])), own)
        report(min(next(n_finished), n_trees))

    run_tasks(task, -(-n_trees // size), n_threads, long=_is_long(job, size))
    workers.clear()
    return joined([batches.pop(index) for index in sorted(batches)])


def _grow_remotely(job: GrowthJob, seeds: Array) -> Trees:
    return _grow_here(job, np.array(seeds), thread_count(None), ignore)


def grow_trees(job: GrowthJob, seeds: Array, n_jobs: int | None, report: Report) -> Trees:
    """A tree for each int64 seed, the same wherever it grows; `report` gets the count so far."""
    if len(seeds) > 1 and on_cluster():
        batches = np.array_split(seeds, min(len(seeds), _CLUSTER_BATCHES))
        counts = np.cumsum([0, *map(len, batches)]).tolist()
        trees = joined(spread(_grow_remotely, (job,), batches, n_jobs, lambda n: report(counts[n])))
    else:
        trees = _grow_here(job, seeds, thread_count(n_jobs), report)
    report(len(seeds))
    return trees
