"""One binary problem for each pair of classes, along a path of values of C."""

import itertools
from collections.abc import Sequence

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.progress import Report
from fastclf.svm._binary import BinaryProblem, share_threads
from fastclf.svm._classes import Classes
from fastclf.svm._gram import Gram
from fastclf.svm._kernels import platt
from fastclf.svm._kernels.small_pairs import Solution
from fastclf.svm._small_pairs import solve_small_pairs
from fastclf.svm._smo import Solver, SolverOptions


def solve_pairs(
    gram: Gram,
    classes: Classes,
    path: Sequence[float],
    options: SolverOptions,
    n_threads: int,
    report: Report,
) -> list[Solution]:
    """A solution for each C of an ascending path."""
    spans = list(itertools.starmap(slice, itertools.pairwise(classes.starts.tolist())))
    n_pairs, sizes = len(spans) * (len(spans) - 1) // 2, np.diff(classes.starts)
    solutions = [
        Solution(
            dual=np.zeros((len(spans) - 1, len(classes.rows))),
            intercepts=np.zeros(n_pairs),
            violations=np.full(n_pairs, np.inf),
            n_iter=np.zeros(n_pairs, np.int64),
            routes=np.zeros(n_pairs, np.int8),
            sigmoids=np.zeros((2, 0 if options.fold_seed is None else n_pairs)),
        )
        for _ in path
    ]
    steps, finished = list(zip(path, solutions, strict=True)), [0]

    def count_pairs(count: int) -> None:
        finished[0] += count
        report(finished[0])

    solve_small_pairs(gram, classes, steps, options, n_threads, count_pairs)
    unsolved = np.flatnonzero(np.max([s.violations for s in solutions], axis=0) > options.tol)
    count_pairs(n_pairs - len(unsolved) - finished[0])
    if not len(unsolved):
        return solutions
    firsts, seconds = (side[unsolved] for side in np.nonzero(~np.tri(len(spans), dtype=bool)))

    def solve_pair(turn: int, n_threads: int) -> None:
        index, first, second = int(unsolved[turn]), firsts[turn], seconds[turn]
        solver = Solver(gram, options, n_threads, lambda gap: report(finished[0], violation=gap))

        def of_pair(array: Array) -> Array:
            return np.concatenate([array[spans[first]], array[spans[second]]])

        weights, copies = (w if w is None else of_pair(w) for w in classes[2:])
        pair = BinaryProblem(solver, of_pair(classes.rows), weights, int(sizes[first]))
        for C, solution in steps:
            outcome, solution.routes[index] = pair.solve(C)
            beta, cut = pair.problem.dual.beta, pair.n_positive
            solution.dual[second - 1, spans[first]] = beta[:cut]
            solution.dual[first, spans[second]] = beta[cut:]
            solution.intercepts[index] = outcome.intercept - pair.origin_value()
            solution.violations[index], solution.n_iter[index] = outcome.violation, outcome.n_iter
            if options.fold_seed is not None:
                folds = np.empty(len(beta), np.int8)
                platt.draw_folds(options.fold_seed, index, np.empty(1, np.uint64), folds)
                copies = np.ones(len(beta)) if copies is None else copies
                values = pair.held_out_values(folds)
                solution.sigmoids[:, index] = platt.fit_sigmoid(values, copies, cut)
        count_pairs(1)

    costs = (sizes[firsts] + sizes[seconds]) * (np.minimum(sizes[firsts], sizes[seconds]) + 1)
    share_threads(solve_pair, costs.tolist(), n_threads)
    return solutions
