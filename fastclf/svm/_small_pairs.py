"""Pairs of small classes, for which Python's share of a fit would outweigh the solver's.

Classes are put in groups. The kernel within and between two groups is computed once, and compiled
code then solves every pair of their classes.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import LANES, aligned_empty, round_up
from fastclf._compute.threads import raise_if_cancelled, run_tasks
from fastclf.svm._classes import Classes
from fastclf.svm._gram import Gram, kernel_block
from fastclf.svm._kernels import small_pairs, smo
from fastclf.svm._kernels.small_pairs import Block, Scratch, Solution
from fastclf.svm._smo import SolverOptions

MOST_CLASS_ROWS = 128
_GROUP_ROWS = 256
_MOST_STEPS = 10_000  # about as long as Newton's method takes


def _scratch(n_rows: int) -> Scratch:
    length = round_up(n_rows, LANES)
    lines, places = aligned_empty((smo.N_LINES + n_rows, length), np.float64), np.arange(length)
    lines.fill(0)
    space = smo.Workspace(lines[: smo.N_LINES], lines[smo.N_LINES :], places, places)
    vectors = np.zeros((small_pairs.N_VECTORS, length))
    return Scratch(space, vectors, places.copy(), np.empty(1, np.uint64))


def solve_small_pairs(
    gram: Gram,
    classes: Classes,
    solutions: Sequence[tuple[float, Solution]],
    options: SolverOptions,
    n_threads: int,
    count_pairs: Callable[[int], object],
) -> None:
    """Fill in the solution of each C. A pair that it does not settle has a violation above tol."""
    sizes = np.diff(classes.starts)
    small = np.flatnonzero((sizes > 0) & (sizes <= MOST_CLASS_ROWS))
    if len(small) < 2:
        return
    turns = (np.cumsum(sizes[small]) - 1) // _GROUP_ROWS
    groups = np.split(small, np.flatnonzero(np.diff(turns)) + 1)
    columns = [np.concatenate([np.arange(*classes.starts[c : c + 2]) for c in g]) for g in groups]
    rows, within = [classes.rows[part] for part in columns], {}
    origin_values = [gram.origin_values(part) for part in rows]
    most_steps = _MOST_STEPS if options.max_iter < 0 else min(options.max_iter, _MOST_STEPS)
    scratch = functools.cache(lambda worker: _scratch(2 * int(sizes[small].max())))
    tasks = list(itertools.combinations_with_replacement(range(len(groups)), 2))

    def compute_within(group: int, _: int) -> None:
        within[group] = kernel_block(gram, rows[group], rows[group], n_threads)

    def solve_groups(task: int, worker: int) -> None:
        first, second = tasks[task]
        chosen, count = sorted({first, second}), len(groups[first])

        def joined(parts: list[Array]) -> Array:
            return np.concatenate([parts[group] for group in chosen])

        members, places = joined(groups), joined(columns)
        is_wanted = np.arange(count)[:, None] < np.arange(len(members))
        if first == second:
            matrix = np.ascontiguousarray(within[first])
        else:
            between = kernel_block(gram, rows[first], rows[second], 1)
            matrix = np.block([[within[first], between], [between.T, within[second]]])
            is_wanted[:, :count] = False
        pairs = np.ascontiguousarray(np.argwhere(is_wanted))
        factors, copies = (np.ones(len(places)) if w is None else w[places] for w in classes[2:])
        starts = np.append(0, np.cumsum(sizes[members]))
        for C, solution in solutions:
            with np.errstate(over="ignore"):
                costs = C * factors
            block, done = (
                Block(matrix, members, starts, places, costs, copies, joined(origin_values)),
                0,
            )
            while done < len(pairs):
                raise_if_cancelled()
                limits = options.tol, most_steps, options.fold_seed
                done += small_pairs.solve_pairs(
                    block, pairs[done:], *limits, scratch(worker), solution
                )
        count_pairs(len(pairs))

    run_tasks(compute_within, len(groups), n_threads)
    run_tasks(solve_groups, len(tasks), n_threads)
