"""One binary problem for each pair of classes, along a path of values of C."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.progress import Report
from fastclf.svm._binary import BinaryProblem, share_threads
from fastclf.svm._gram import Gram
from fastclf.svm._kernels.platt import fit_sigmoid
from fastclf.svm._platt import draw_folds
from fastclf.svm._smo import Settings, Solver


class Classes(NamedTuple):
    """The rows of positive weight, grouped by class."""

    rows: Array
    starts: Array
    weights: Array | None  # the factors on C
    sample_weights: Array | None  # without the classes' factors


class Solution(NamedTuple):
    """For one C. `dual` is LIBSVM's layout, with a column for each of `Classes.rows`."""

    dual: Array
    intercepts: Array
    violations: Array
    n_iter: Array
    routes: list[str]
    sigmoids: Array


def group_by_class(
    codes: Array, n_classes: int, weights: Array | None, sample_weights: Array | None
) -> Classes:
    keys = codes.astype(np.min_scalar_type(n_classes))  # narrow keys get a radix sort
    if weights is not None:
        keys[weights == 0] = n_classes
    rows = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys, np.arange(n_classes + 1, dtype=keys.dtype), sorter=rows)
    rows = rows[: starts[-1]]
    return Classes(rows, starts, *(w if w is None else w[rows] for w in (weights, sample_weights)))


def solve_pairs(
    gram: Gram,
    classes: Classes,
    path: Sequence[float],
    settings: Settings,
    fold_seed: int | None,
    n_threads: int,
    report: Report,
) -> list[Solution]:
    """A solution for each C of an ascending path; with sigmoids if there is a `fold_seed`."""
    spans = list(itertools.starmap(slice, itertools.pairwise(classes.starts.tolist())))
    pairs = list(itertools.combinations(range(len(spans)), 2))
    solutions = [
        Solution(
            dual=np.zeros((len(spans) - 1, len(classes.rows))),
            intercepts=np.zeros(len(pairs)),
            violations=np.zeros(len(pairs)),
            n_iter=np.zeros(len(pairs), np.int64),
            routes=[""] * len(pairs),
            sigmoids=np.zeros((2, 0 if fold_seed is None else len(pairs))),
        )
        for _ in path
    ]
    finished: list[int] = []
    sizes = np.diff(classes.starts).tolist()

    def solve_pair(index: int, n_threads: int) -> None:
        first, second = pairs[index]
        solver = Solver(gram, settings, n_threads, lambda gap: report(len(finished), violation=gap))

        def of_pair(array: Array) -> Array:
            return np.concatenate([array[spans[first]], array[spans[second]]])

        weights = None if classes.weights is None else of_pair(classes.weights)
        pair = BinaryProblem(solver, of_pair(classes.rows), weights, sizes[first])
        for C, solution in zip(path, solutions, strict=True):
            outcome, solution.routes[index] = pair.solve(C)
            beta, cut = pair.problem.dual.beta, pair.n_positive
            solution.dual[second - 1, spans[first]] = beta[:cut]
            solution.dual[first, spans[second]] = beta[cut:]
            solution.intercepts[index] = outcome.intercept - pair.origin_value()
            solution.violations[index], solution.n_iter[index] = outcome.violation, outcome.n_iter
            if fold_seed is not None:
                values = pair.held_out_values(draw_folds(len(beta), (fold_seed, index)))
                given = classes.sample_weights
                copies = np.ones(len(values)) if given is None else of_pair(given)
                solution.sigmoids[:, index] = fit_sigmoid(values, copies, cut)
        finished.append(index)
        report(len(finished))

    costs = [(sizes[a] + sizes[b]) * (min(sizes[a], sizes[b]) + 1) for a, b in pairs]
    share_threads(solve_pair, costs, n_threads)
    return solutions
