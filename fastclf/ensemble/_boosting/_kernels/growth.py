"""Grow trees best split first, alone or as the leader of a team.

For each split, the rows are divided, the smaller child's histogram is built from its rows, and the
larger child's is the parent's less that (Ke et al., NeurIPS 2017).
"""

import numpy as np
from numba.core import types

from fastclf._compute import Array, atomics, simd
from fastclf._compute.jit import helper, kernel
from fastclf._compute.random import derive_seed
from fastclf._compute.tracing import traced
from fastclf._compute.values import Value
from fastclf.ensemble._boosting._kernels import layout, nodes, tasks, team
from fastclf.ensemble._boosting._kernels.columns import choose_columns
from fastclf.ensemble._boosting._kernels.layout import (
    NO_NODE,
    WHOLE_TREE,
    Binned,
    ColumnRules,
    GrownTrees,
    Rules,
    Samples,
    Workspace,
)

# Rough costs in nanoseconds. They decide who does the work, and never what comes of it.
ROW_NS, CELL_NS, BIN_NS = 0.7, 0.5, 1.5
_LEAST_SHARED_NS, _LEAST_BALANCED_NS = 2_500, 200_000
_CELLS_PER_MERGED_BIN = 4
_SUM_BITS = 49  # with a bit to spare, sums convert to float64 exactly


@traced
def _unit(total: Value, n_bits: Value) -> Value:
    """The least power of two of which `total` is less than 2 ** n_bits times."""
    exponent = simd.reinterpret(simd.maximum(total, 2.0**-200), types.int64) >> 52
    return simd.reinterpret(exponent + 1 - n_bits << 52, types.float64)


@helper
def _take_part(
    worker: int, notice: int, binned: Binned, samples: Samples, rules: Rules, space: Workspace
) -> None:
    """Do the unclaimed tasks of a job. A job of one task is the leader's, and was never posted."""
    job, n_tasks = space.job[0], notice & 0xFFFFFFFF
    first = worker * n_tasks // len(space.partials)
    for turn in range(first, first + n_tasks):
        task = turn if turn < n_tasks else turn - n_tasks
        if n_tasks > 1 and not team.claim(space.board, notice, task):
            continue
        start, stop = task * job.n_items // n_tasks, (task + 1) * job.n_items // n_tasks
        if job.kind == layout.SPLIT_SHARDS:
            tasks.split_shards(worker, start, stop, binned, samples, rules, space)
        elif job.kind == layout.SEARCH_COLUMNS:
            tasks.search_columns(worker, start, stop, binned, samples, rules, space)
        else:
            tasks.update_shards(worker, start, stop, samples, rules, space)
        if n_tasks > 1:
            team.finish(space.board)


@helper(inline=True)
def _post(space: Workspace, kind: int, n_items: int, cost: float) -> int:
    job, n_tasks = space.job[0], len(space.partials)
    job.kind, job.n_items = kind, n_items
    if n_tasks == 1 or n_items < 2 or cost < _LEAST_SHARED_NS:
        return 1
    if cost > _LEAST_BALANCED_NS:
        n_tasks *= team.TASKS_PER_WORKER
    return team.post(space.board, min(n_tasks, n_items))


@helper(inline=True)
def _start_tree(job: np.record, output: int, samples: Samples, rules: Rules, n_slots: int) -> None:
    gradients = hessians = squares = 0.0
    for sums in samples.sums[output]:
        gradients += sums[layout.ABSOLUTE_GRADIENTS]
        hessians += sums[layout.HESSIANS]
        squares += sums[layout.SQUARED_GRADIENTS]
    job.output, job.n_nodes, job.n_open, job.n_free = output, 0, 0, n_slots
    job.gradient_unit = _unit(gradients, _SUM_BITS)
    job.hessian_unit = _unit(hessians, min(62 - rules.count_bits, _SUM_BITS))
    job.noise = squares / max(hessians, rules.min_hessian)


@helper(inline=True)
def _next_split(binned: Binned, rules: Rules, space: Workspace) -> int:
    """Give the best open node its children, and plan their histograms. Returns one left to plan."""
    job = space.job[0]
    job.divided = nodes.pop(job, space.open_nodes, space.splits)
    node, split = space.nodes[job.divided], space.splits[job.divided]
    node.left, gradient, hessian = job.n_nodes, split.left_gradient, split.left_hessian
    nodes.start_node(job, space.nodes, job.divided, gradient, hessian, rules)
    gradient, hessian = node.gradient - gradient, node.hessian - hessian
    nodes.start_node(job, space.nodes, job.divided, gradient, hessian, rules)
    left, right = space.nodes[node.left], space.nodes[node.left + 1]
    if len(rules.directions):
        nodes.bound_children(left, right, rules.directions[split.column])
    flip = 0 if binned.by_column.size else binned.common_bins[split.column]
    nodes.mark_left_bins(split, binned.is_categorical[split.column], flip, space.goes_left)
    is_right_smaller = nodes.n_rows(right.hessian, rules) < nodes.n_rows(left.hessian, rules)
    job.built, job.sibling = node.left + is_right_smaller, node.left + 1 - is_right_smaller
    larger = job.sibling
    if node.slot < 0:
        job.sibling = NO_NODE
        return larger
    space.nodes[larger].slot = node.slot
    if not (left.is_open or right.is_open):
        job.built = job.sibling = NO_NODE
        space.free_slots[job.n_free] = node.slot
        job.n_free += 1
    return NO_NODE


@helper(inline=True)
def _queue(rules: Rules, space: Workspace, index: int, side: int) -> None:
    """A node keeps its histogram until it is split, unless that would leave no slot to work in."""
    job, node = space.job[0], space.nodes[index]
    gains = nodes.take_best_offer(job, node, space.offers, side, space.splits[index], rules)
    if gains:
        nodes.push(job, space.open_nodes, space.splits, index)
    if not gains or job.n_free == 0:
        space.free_slots[job.n_free], node.slot = node.slot, -1
        job.n_free += 1


@helper(inline=True)
def _share(
    kind: int,
    n_items: int,
    cost: float,
    binned: Binned,
    samples: Samples,
    rules: Rules,
    space: Workspace,
) -> None:
    notice = _post(space, kind, n_items, cost)
    _take_part(0, notice, binned, samples, rules, space)
    if notice > 1:
        team.wait(space.board, notice & 0xFFFFFFFF)


@kernel
def grow(
    worker: int,
    binned: Binned,
    samples: Samples,
    rules: Rules,
    column_rules: ColumnRules,
    space: Workspace,
    first_tree: int,
    next_tree: Array,
    renews: bool,
    out: GrownTrees,
    cancel: Array,
) -> None:
    """Worker 0 fills the rows of `out` that it claims from the counter `next_tree`; others help.

    `first_tree` is the number in the whole model of row 0. If `renews`, gradients are renewed
    after each round. Otherwise `out` is one round, and several teams may work on it side by side.
    """
    if worker:
        notice = team.next_notice(space.board, 0, cancel)
        while notice != team.DISMISSED:
            _take_part(worker, notice, binned, samples, rules, space)
            notice = team.next_notice(space.board, notice, cancel)
        return
    job, n_outputs, n_shards = space.job[0], len(samples.scores), len(samples.shards) - 1
    n_training, n_bins = samples.shards[samples.n_training_shards], binned.first_bins[-1]
    n_workers, data = len(space.partials), (binned, samples, rules, space)
    while not atomics.is_cancelled(cancel):
        tree = atomics.fetch_add(next_tree, 0, 1)
        if tree >= len(out.n_nodes):
            break
        _start_tree(job, tree % n_outputs, samples, rules, len(space.free_slots))
        for slot in range(job.n_free):
            space.free_slots[slot] = slot
        space.stream[0] = derive_seed(column_rules.seed, first_tree + tree)
        job.divided, job.built, job.sibling, waiting = WHOLE_TREE, 0, NO_NODE, NO_NODE
        space.nodes[0].leaf, space.nodes[0].hessian = 0, n_training
        while not atomics.is_cancelled(cancel):
            n_divided = space.nodes[max(job.divided, 0)].hessian * (job.divided != NO_NODE)
            n_built = space.nodes[max(job.built, 0)].hessian * (job.built != NO_NODE)
            n_cells = nodes.n_rows(n_built, rules) * rules.row_cells
            job.by_shards = job.built != NO_NODE and (
                binned.by_column.size == 0
                or n_workers == 1
                or (
                    samples.n_training_shards >= min(n_workers, len(binned.n_bins))
                    and n_cells > _CELLS_PER_MERGED_BIN * n_workers * n_bins
                )
            )
            cost = ROW_NS * nodes.n_rows(n_divided, rules) + CELL_NS * n_cells * job.by_shards
            _share(layout.SPLIT_SHARDS, n_shards, cost, *data)
            if job.divided == WHOLE_TREE:
                gradient = hessian = 0
                for total in space.totals:
                    gradient, hessian = gradient + total[0], hessian + total[1]
                nodes.start_node(job, space.nodes, NO_NODE, gradient, hessian, rules)
            if job.built != NO_NODE:
                job.n_free -= 1
                space.nodes[job.built].slot = space.free_slots[job.n_free]
                children = job.built, job.sibling
                for side in range((1 + (job.sibling >= 0)) * (space.is_tried.size > 0)):
                    tree_so_far = space.nodes, space.splits, children[side], space.in_path
                    choose_columns(column_rules, *tree_so_far, space.stream, space.is_tried[side])
                cost = BIN_NS * n_bins + CELL_NS * n_cells * (not job.by_shards)
                _share(layout.SEARCH_COLUMNS, len(binned.n_bins), cost, *data)
                for side in range(1 + (job.sibling >= 0)):
                    _queue(rules, space, children[side], side)
            if waiting != NO_NODE:
                job.divided, job.built, waiting = NO_NODE, waiting, NO_NODE
            elif job.n_open and job.n_nodes < 2 * rules.max_leaves - 1:
                waiting = _next_split(binned, rules, space)
            else:
                break
        if job.n_nodes == 1:  # rounding errors, or a step that no limit holds back
            space.nodes[0].value = 0.0
        job.losses_row = tree // n_outputs if renews and job.output == n_outputs - 1 else -1
        if not atomics.is_cancelled(cancel):
            _share(layout.UPDATE_SHARDS, n_shards, 3 * ROW_NS * n_training, *data)
            nodes.write_tree(
                space.nodes[: job.n_nodes], space.splits, space.covers, rules, tree, out
            )
    team.dismiss(space.board)
