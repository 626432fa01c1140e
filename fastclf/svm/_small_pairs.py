"""Pairs of small classes, for which Python's share of a fit would outweigh the solver's.

Compiled code solves them one after another. It computes kernel rows of narrow dense input as it
needs them. For other input, classes are put in groups, and the kernel within and between two
groups is computed once for every pair of their classes.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty, round_up
from fastclf._compute.threads import map_rows, raise_if_cancelled, run_tasks
from fastclf.svm._classes import Classes
from fastclf.svm._dense import DenseGram
from fastclf.svm._gram import Gram, kernel_block
from fastclf.svm._kernels import small_pairs, smo
from fastclf.svm._kernels.functions import Function
from fastclf.svm._kernels.panels import panel_width
from fastclf.svm._kernels.small_pairs import ClassBlock, PairScratch, PairSolutions, PairTerms
from fastclf.svm._smo import SolverOptions

_SMALL_ROWS, _SMALL_STEPS = 128, 10_000  # about as long as Newton's method takes
_NARROW, _WIDE = 64, 256  # columns; in between, only tiny classes gain from a stored matrix
_GROUP_ROWS = 256


def _scratch(n_rows: int, depth: int) -> PairScratch:
    width = panel_width(np.float64)
    length = round_up(n_rows, width)
    lines = aligned_empty((smo.N_LINES + n_rows, length), np.float64)
    panels = aligned_empty((length // width, depth, width), np.float64)
    lines[: smo.N_LINES if depth else None], panels[:] = 0, 0  # padding is read, but never used
    slot_of, owners, members = np.zeros((3, length + 1), np.int64)
    space = smo.Workspace(lines[: smo.N_LINES], lines[smo.N_LINES :], slot_of, owners)
    return PairScratch(space, panels, np.zeros((small_pairs.N_VECTORS, length)), members)


class SmallPairs:
    """Fills in the solution of each C. A pair that it does not settle has a violation above tol."""

    def __init__(
        self,
        gram: Gram,
        classes: Classes,
        folds: Array,
        solutions: Sequence[tuple[float, PairSolutions]],
        options: SolverOptions,
        count_pairs: Callable[[int], object],
    ) -> None:
        self.gram, self.classes, self.count_pairs = gram, classes, count_pairs
        self.sizes = np.diff(classes.starts)
        weights = np.ones(len(folds)) if classes.weights is None else classes.weights
        steps = _SMALL_STEPS if options.max_iter < 0 else min(options.max_iter, _SMALL_STEPS)
        self.path = [
            (PairTerms(C, weights, folds, options.tol, steps), out) for C, out in solutions
        ]

    def solve(self, n_threads: int) -> None:
        gram, sizes = self.gram, self.sizes
        members = np.flatnonzero((sizes > 0) & (sizes <= _SMALL_ROWS))
        if len(members) < 2:
            return
        most_columns = _WIDE if sizes.mean() > _SMALL_ROWS / 2 else _NARROW
        if isinstance(gram, DenseGram) and gram.X.shape[1] < most_columns:
            self._solve_from_rows(gram, members, n_threads)
        else:
            self._solve_from_matrices(members, n_threads)

    def _columns(self, members: Array) -> Array:
        return np.concatenate([np.arange(*self.classes.starts[c : c + 2]) for c in members])

    def _block(
        self, cells: Array, diagonal: Array | float, members: Array, columns: Array
    ) -> ClassBlock:
        origin_values = self.gram.origin_values(self.classes.rows[columns])
        starts = np.append(0, np.cumsum(self.sizes[members]))
        return ClassBlock(
            cells, np.full(len(cells), diagonal), origin_values, columns, members, starts
        )

    def _run(
        self, function: Function | None, block: ClassBlock, pairs: Array, scratch: PairScratch
    ) -> None:
        for terms, out in self.path:
            left = np.ascontiguousarray(pairs)
            while len(left):
                raise_if_cancelled()
                left = left[small_pairs.solve_pairs(function, block, left, terms, scratch, out) :]
        self.count_pairs(len(pairs))

    def _solve_from_rows(self, gram: DenseGram, members: Array, n_threads: int) -> None:
        columns, sizes = self._columns(members), self.sizes[members]
        sources = gram.exact.sources(self.classes.rows[columns])
        block = self._block(sources, gram.kernel.diagonal(sources[:, -1]), members, columns)
        pairs = np.argwhere(~np.tri(len(members), dtype=bool))

        def run(start: int, stop: int, space: PairScratch) -> None:
            self._run(gram.exact.function, block, pairs[start:stop], space)

        scratch = functools.partial(_scratch, 2 * int(sizes.max()), sources.shape[1])
        map_rows(run, len(pairs), 400 * float(sizes.mean()), n_threads, scratch=scratch)

    def _solve_from_matrices(self, members: Array, n_threads: int) -> None:
        turns = (np.cumsum(self.sizes[members]) - 1) // _GROUP_ROWS
        groups = np.split(members, np.flatnonzero(np.diff(turns)) + 1)
        columns = [self._columns(group) for group in groups]
        rows, within = [self.classes.rows[part] for part in columns], {}
        scratch = functools.cache(lambda worker: _scratch(2 * int(self.sizes[members].max()), 0))
        tasks = list(itertools.combinations_with_replacement(range(len(groups)), 2))

        def compute_within(group: int, _: int) -> None:
            within[group] = kernel_block(self.gram, rows[group], rows[group], n_threads)

        def solve_groups(task: int, worker: int) -> None:
            first, second = tasks[task]
            chosen, count = sorted({first, second}), len(groups[first])
            own, places = (
                np.concatenate([parts[g] for g in chosen]) for parts in (groups, columns)
            )
            is_wanted = np.arange(count)[:, None] < np.arange(len(own))
            if first == second:
                matrix = np.ascontiguousarray(within[first])
            else:
                between = kernel_block(self.gram, rows[first], rows[second], 1)
                matrix = np.block([[within[first], between], [between.T, within[second]]])
                is_wanted[:, :count] = False
            block = self._block(matrix, matrix.diagonal(), own, places)
            self._run(None, block, np.argwhere(is_wanted), scratch(worker))

        run_tasks(compute_within, len(groups), n_threads)
        run_tasks(solve_groups, len(tasks), n_threads)
