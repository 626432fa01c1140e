"""Grow trees on threads or on a cluster: many side by side, or one by its branches."""

import itertools
from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import cancel_flag, raise_if_cancelled, run_tasks, thread_count
from fastclf._estimator.distribute import on_cluster, spread
from fastclf._estimator.progress import Report, ignore
from fastclf.tree._bags import Bag
from fastclf.tree._kernels import growth, layout
from fastclf.tree._kernels.layout import Trees
from fastclf.tree._plan import Plan
from fastclf.tree._trees import blank_trees, copied_out, joined

_ALL_NODES = 2**62
_LISTED_ROOM = 2**21
_BATCH_CELLS = 2**16  # rows times candidate features: a few milliseconds
_BRANCH_CELLS = 2**16  # a smaller tree or branch is not worth dividing among threads
_BRIEF_WORK = 2 * 10**8  # even a tree as deep as it has rows ends before Ctrl-C is missed
_BRANCHES_PER_THREAD = 4
_MOST_ROUNDS = 48
_CLUSTER_BATCHES = 32


class _Grower:
    """The memory in which one thread grows up to `n_trees` trees at a time."""

    def __init__(self, plan: Plan, n_trees: int, items: Array, worker: int = 0) -> None:
        self.plan, self.work, self.extras = (
            plan,
            plan.blank_work(items, worker),
            plan.blank_extras(),
        )
        n_leaves = n_trees * plan.most_leaves
        n_entries = min(n_trees * plan.n_rows, n_leaves * plan.training.n_classes)
        n_listed = min(n_leaves * plan.most_categories, _LISTED_ROOM)
        self.out = blank_trees(n_trees, n_leaves, n_entries, n_listed)
        # With many categories, the kernel must pause before its lists of them could overflow.
        self.most_nodes = (
            n_listed // plan.most_categories if n_listed == _LISTED_ROOM else _ALL_NODES
        )

    def advance(self, bag: Bag, seeds: Array, n_pending: int, most_nodes: int) -> tuple[Trees, int]:
        """The next nodes in preorder, and how many are then waiting on the stack."""
        plan = self.plan
        arguments = plan.columns, plan.rules(bag), bag.sample, self.work, self.extras
        n_pending = growth.grow(arguments, self.out, seeds, n_pending, most_nodes, cancel_flag())
        raise_if_cancelled()
        sizes = self.out.sizes[: len(seeds)]
        trees = copied_out(self.out, sizes, plan.stored_types, plan.most_categories > 0)
        if bag.exponent:
            np.ldexp(trees.leaf_weight, bag.exponent, out=trees.leaf_weight)
        return trees, n_pending

    def finish(self, bag: Bag, seeds: Array, n_pending: int = 0) -> Trees:
        pieces: list[Trees] = []
        while n_pending or not pieces:
            piece, n_pending = self.advance(bag, seeds, n_pending, self.most_nodes)
            pieces.append(piece)
        return _as_one(pieces)


def _as_one(pieces: list[Trees]) -> Trees:
    """Consecutive pieces of a tree."""
    if len(pieces) == 1:
        return pieces[0]
    tree = joined(pieces)
    return tree._replace(sizes=tree.sizes.sum(axis=0, keepdims=True))


def _is_long(plan: Plan, n_trees: int) -> bool:
    n_draws = plan.training.draws.n_draws if plan.training.draws else 0
    return n_trees * (plan.n_rows**2 * plan.n_features + 10 * n_draws) > _BRIEF_WORK


def _grow_by_branches(plan: Plan, seed: Array, n_threads: int, report: Report) -> Trees:
    """Split the large nodes one at a time, then share out the branches, largest first."""
    items, bag = plan.blank_items(n_threads), plan.bag(int(seed[0]))
    growers = [_Grower(plan, 1, items, worker) for worker in range(n_threads)]
    pieces: dict[tuple[int, int], Trees] = {}  # by first row and depth, which is preorder
    waiting: list[list[int]] = []
    rows_done: list[int] = []

    def size(entry: list[int]) -> int:
        return entry[layout.STOP] - entry[layout.START]

    def run(entries: list[list[int]], is_whole: bool) -> None:
        def task(index: int, worker: int) -> None:
            grower, entry = growers[worker], entries[index]
            stack, n_pending = grower.work.stack.reshape(-1, layout.ENTRY_WORDS), len(entry) > 0
            place = (entry[layout.START], entry[layout.DEPTH]) if entry else (0, 0)
            stack[0, : len(entry)] = entry
            stack[0, layout.SAVED] = layout.NOTHING  # its totals may be another thread's
            if is_whole:
                pieces[place] = grower.finish(bag, seed, 1)
                rows_done.append(size(entry))
                report(sum(rows_done) / plan.n_rows)
            else:
                pieces[place], n_children = grower.advance(bag, seed, int(n_pending), 1)
                waiting.extend(stack[:n_children].tolist())

        entries.sort(key=lambda entry: -size(entry) if entry else 0)
        is_long = _is_long(plan, 1) if is_whole else plan.n_rows * plan.n_features > 2**22
        run_tasks(task, len(entries), n_threads, long=is_long)

    run([[]], is_whole=False)
    share = sum(map(size, waiting)) // (_BRANCHES_PER_THREAD * n_threads)
    limit = max(share, _BRANCH_CELLS // plan.settings.n_candidates)
    for _ in range(_MOST_ROUNDS):
        if not (large := [entry for entry in waiting if size(entry) > limit]):
            break
        waiting[:] = [entry for entry in waiting if size(entry) <= limit]
        run(large, is_whole=False)
    run(waiting, is_whole=True)
    return _as_one([pieces[place] for place in sorted(pieces)])


def _batch_size(plan: Plan, n_trees: int, n_threads: int) -> int:
    if plan.is_weighted and plan.training.draws:
        return 1  # each tree has weights of its own
    size = min(_BATCH_CELLS // (plan.n_rows * plan.settings.n_candidates), -(-n_trees // n_threads))
    if plan.most_categories:
        size = min(size, (_LISTED_ROOM - 1) // (plan.most_leaves * plan.most_categories))
    return max(size, 1)


def _grow_here(plan: Plan, seeds: Array, n_threads: int, report: Report) -> Trees:
    n_trees = len(seeds)
    is_large = plan.n_rows * plan.settings.n_candidates >= _BRANCH_CELLS
    if is_large and n_trees < n_threads:
        parts = []
        for at in range(n_trees):
            within = lambda share, at=at: report(round(at + share, 2))  # noqa: E731
            parts.append(_grow_by_branches(plan, seeds[at : at + 1], n_threads, within))
        return joined(parts)
    size = _batch_size(plan, n_trees, n_threads)
    batches: list[Any] = [None] * -(-n_trees // size)
    growers: dict[int, _Grower] = {}
    n_finished = itertools.count(size, size)

    def task(index: int, worker: int) -> None:
        if worker not in growers:
            growers[worker] = _Grower(plan, size, plan.blank_items(1))
        own = seeds[index * size : (index + 1) * size]
        batches[index] = growers[worker].finish(plan.bag(int(own[0])), own)
        report(min(next(n_finished), n_trees))

    run_tasks(task, len(batches), n_threads, long=_is_long(plan, size))
    growers.clear()
    return joined(batches)


def _grow_remotely(plan: Plan, seeds: Array) -> Trees:
    return _grow_here(plan, np.array(seeds), thread_count(None), ignore)


def grow_trees(plan: Plan, seeds: Array, n_jobs: int | None, report: Report) -> Trees:
    """A tree for each int64 seed, the same wherever it grows; `report` gets the count so far."""
    if len(seeds) > 1 and on_cluster():
        batches = np.array_split(seeds, min(len(seeds), _CLUSTER_BATCHES))
        counts = np.cumsum([0, *map(len, batches)]).tolist()
        trees = joined(
            spread(_grow_remotely, (plan,), batches, n_jobs, lambda n: report(counts[n]))
        )
    else:
        trees = _grow_here(plan, seeds, thread_count(n_jobs), report)
    report(len(seeds))
    return trees
