"""One binary problem for each pair of classes, along a path of values of C."""

import itertools
from collections.abc import Sequence

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import map_rows
from fastclf._estimator.progress import Report
from fastclf.svm._binary import BinaryProblem, share_threads
from fastclf.svm._classes import Classes, draw_folds
from fastclf.svm._gram import Gram
from fastclf.svm._kernels import platt
from fastclf.svm._kernels.small_pairs import PairSolutions
from fastclf.svm._small_pairs import SmallPairs
from fastclf.svm._smo import DualSolver, SolverOptions


def solve_pairs(
    gram: Gram,
    classes: Classes,
    path: Sequence[float],
    options: SolverOptions,
    n_threads: int,
    report: Report,
) -> list[PairSolutions]:
    """A solution for each C of an ascending path."""
    spans = list(itertools.starmap(slice, itertools.pairwise(classes.starts.tolist())))
    n_pairs, sizes = len(spans) * (len(spans) - 1) // 2, np.diff(classes.starts)
    n_rows, seed = len(classes.rows), options.fold_seed
    folds = np.zeros(n_rows, np.int8) if seed is None else draw_folds(n_rows, seed)
    solutions = [
        PairSolutions(
            dual=np.zeros((len(spans) - 1, n_rows)),
            held_out=np.zeros((len(spans) - 1, 0 if seed is None else n_rows)),
            intercepts=np.zeros(n_pairs),
            violations=np.full(n_pairs, np.inf),
            n_iter=np.zeros(n_pairs, np.int64),
            routes=np.zeros(n_pairs, np.int8),
            sigmoids=np.zeros((2, 0 if seed is None else n_pairs)),
        )
        for _ in path
    ]
    steps, finished = list(zip(path, solutions, strict=True)), [0]

    def count_pairs(count: int) -> None:
        finished[0] += count
        report(finished[0])

    SmallPairs(gram, classes, folds, steps, options, count_pairs).solve(n_threads)
    unsolved = np.flatnonzero(np.max([s.violations for s in solutions], axis=0) > options.tol)
    count_pairs(n_pairs - len(unsolved) - finished[0])
    firsts, seconds = (side[unsolved] for side in np.nonzero(~np.tri(len(spans), dtype=bool)))

    def solve_pair(turn: int, n_threads: int) -> None:
        index, first, second = int(unsolved[turn]), firsts[turn], seconds[turn]
        solver = DualSolver(
            gram, options, n_threads, lambda gap: report(finished[0], violation=gap)
        )

        def of_pair(array: Array) -> Array:
            return np.concatenate([array[spans[first]], array[spans[second]]])

        def spread(values: Array, out: Array) -> None:
            out[second - 1, spans[first]] = values[: sizes[first]]
            out[first, spans[second]] = values[sizes[first] :]

        weights = None if classes.weights is None else of_pair(classes.weights)
        pair = BinaryProblem(solver, of_pair(classes.rows), weights, int(sizes[first]))
        for C, solution in steps:
            outcome, solution.routes[index] = pair.solve(C)
            spread(pair.problem.dual.beta, solution.dual)
            solution.intercepts[index] = outcome.intercept - pair.origin_value()
            solution.violations[index], solution.n_iter[index] = outcome.violation, outcome.n_iter
            if seed is not None:
                spread(pair.held_out_values(of_pair(folds)), solution.held_out)
        count_pairs(1)

    costs = (sizes[firsts] + sizes[seconds]) * (np.minimum(sizes[firsts], sizes[seconds]) + 1)
    share_threads(solve_pair, costs.tolist(), n_threads)
    for solution in solutions if seed is not None else ():
        _calibrate(classes, solution, n_threads)
    return solutions


def _calibrate(classes: Classes, solution: PairSolutions, n_threads: int) -> None:
    n_rows, starts = len(classes.rows), classes.starts
    weights = np.ones(n_rows) if classes.sample_weights is None else classes.sample_weights
    totals = np.array([part.sum() for part in np.split(weights, starts[1:-1])])

    def fit(start: int, stop: int) -> None:
        for first in range(start, stop):
            platt.fit_sigmoids(solution.held_out, weights, totals, starts, first, solution.sigmoids)

    map_rows(fit, len(totals) - 1, 30 * n_rows, n_threads)
