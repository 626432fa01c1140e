"""One binary problem for each pair of classes, along a path of values of C."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import run_tasks
from fastclf._estimator.progress import Report
from fastclf.svm._gram import DenseGram, Gram
from fastclf.svm._kernels.smo import Dual
from fastclf.svm._platt import N_FOLDS, draw_folds, fit_sigmoid
from fastclf.svm._smo import Outcome, Problem, Settings, Solver, balance


class Classes(NamedTuple):
    """The rows of positive weight, grouped by class."""

    rows: Array
    starts: Array
    weights: Array | None


class Solution(NamedTuple):
    """For one C. `dual` is LIBSVM's layout, with a column for each of `Classes.rows`."""

    dual: Array
    intercepts: Array
    violations: Array
    n_iter: Array
    routes: list[str]
    sigmoids: Array


def group_by_class(codes: Array, n_classes: int, weights: Array | None) -> Classes:
    keys = codes.astype(np.min_scalar_type(n_classes))  # narrow keys get a radix sort
    if weights is not None:
        keys[weights == 0] = n_classes
    rows = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys, np.arange(n_classes + 1, dtype=keys.dtype), sorter=rows)
    rows = rows[: starts[-1]]
    return Classes(rows, starts, None if weights is None else weights[rows])


class _Pair:
    """The problem of two classes; the first is positive."""

    def __init__(self, solver: Solver, classes: Classes, spans: tuple[slice, slice]) -> None:
        self.solver = solver
        rows = np.concatenate([classes.rows[span] for span in spans])
        self.n_positive = spans[0].stop - spans[0].start
        self.signs = np.ones(len(rows))
        self.signs[self.n_positive :] = -1
        self.weights = (
            None
            if classes.weights is None
            else np.concatenate([classes.weights[span] for span in spans])
        )
        self.problem = Problem(rows, Dual(*np.zeros((3, len(rows))), self.signs.copy()))
        self.C = self.largest_bound = 0.0

    def solve(self, C: float) -> tuple[Outcome, str]:
        """Solve for a C no smaller than the last, starting from that solution."""
        problem, dual, cut = self.problem, self.problem.dual, self.n_positive
        if 0 < self.C < C < math.inf:
            self._scale_start(C / self.C)
        if self.weights is None:
            dual.upper[:cut], dual.lower[cut:], self.largest_bound = C, -C, C
        else:
            with np.errstate(over="ignore"):
                bounds = C * self.weights
            dual.upper[:cut], dual.lower[cut:] = bounds[:cut], -bounds[cut:]
            self.largest_bound = bounds.max(initial=0)
        if self.C:
            np.clip(dual.beta, dual.lower, dual.upper, out=dual.beta)
            near = np.abs(dual.beta) >= (dual.upper - dual.lower) * (1 - 1e-14)
            dual.beta[near] = (dual.upper + dual.lower)[near]
        self.C = C
        self.solver.prepare(len(problem.rows), self.largest_bound)
        return self.solver.solve(problem, self.signs), "smo"

    def _scale_start(self, ratio: float) -> None:
        """Scale the coefficients with C if most are at their bounds; residuals follow freely."""
        beta, lower, upper, residual = self.problem.dual
        bounded = np.count_nonzero(np.abs(beta) == upper - lower)
        if 2 * bounded > np.count_nonzero(beta) and ratio <= 16:
            beta *= ratio
            residual[:] = self.signs - ratio * (self.signs - residual)
            self.problem.errors = self.problem.errors * ratio

    def held_out_values(self, folds: Array) -> Array:
        """Each row's decision value under the model of the other folds."""
        values, whole = np.empty(len(folds)), self.problem
        for fold in range(N_FOLDS):
            held_out = np.flatnonzero(folds == fold)
            # Rows bounded to zero leave the problem but keep their residuals, and so their values.
            problem = Problem(whole.rows, Dual(*(part.copy() for part in whole.dual)))
            problem.errors, problem.cached = whole.errors.copy(), whole.cached
            problem.dual.lower[held_out] = problem.dual.upper[held_out] = 0
            self.solver.prepare(len(folds), self.largest_bound)
            beta = np.clip(*problem.dual[:3])
            self.solver.move_to(problem, balance(beta, problem.dual.residual))
            intercept = self.solver.solve(problem, self.signs).intercept
            values[held_out] = self.signs[held_out] - problem.dual.residual[held_out] + intercept
        return values

    def origin_value(self) -> float:
        """What reading the rows from `gram.origin` took off every decision value."""
        gram, beta = self.solver.gram, self.problem.dual.beta
        if not isinstance(gram, DenseGram) or not gram.origin.any():
            return 0.0
        support = np.flatnonzero(beta)
        centred = gram.X.take(self.problem.rows[support], axis=0) - gram.origin
        return float((np.einsum("i,ij->j", beta[support], centred) * gram.origin).sum())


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
            np.zeros((len(spans) - 1, len(classes.rows))),
            *(np.zeros(len(pairs), dtype) for dtype in (float, float, np.int64)),
            routes=[""] * len(pairs),
            sigmoids=np.zeros((2, 0 if fold_seed is None else len(pairs))),
        )
        for _ in path
    ]
    finished: list[int] = []

    def solve_pair(index: int, n_threads: int) -> None:
        first, second = pairs[index]
        solver = Solver(gram, settings, n_threads, lambda gap: report(len(finished), violation=gap))
        pair = _Pair(solver, classes, (spans[first], spans[second]))
        for C, solution in zip(path, solutions, strict=True):
            outcome, solution.routes[index] = pair.solve(C)
            beta, cut = pair.problem.dual.beta, pair.n_positive
            solution.dual[second - 1, spans[first]] = beta[:cut]
            solution.dual[first, spans[second]] = beta[cut:]
            solution.intercepts[index] = outcome.intercept - pair.origin_value()
            solution.violations[index], solution.n_iter[index] = outcome.violation, outcome.n_iter
            if fold_seed is not None:
                values = pair.held_out_values(draw_folds(len(beta), (fold_seed, index)))
                solution.sigmoids[:, index] = fit_sigmoid(values[:cut], values[cut:], n_threads)
        finished.append(index)
        report(len(finished))

    sizes = np.diff(classes.starts).tolist()
    costs = [(sizes[a] + sizes[b]) * (min(sizes[a], sizes[b]) + 1) for a, b in pairs]
    _share_threads(solve_pair, costs, n_threads)
    return solutions


def _share_threads(task: Callable[[int, int], None], costs: list[int], n_threads: int) -> None:
    """Run `task(index, threads)`: each dominant task on all threads, the others side by side."""
    order, remaining = sorted(range(len(costs)), key=costs.__getitem__), sum(costs)
    while order and costs[order[-1]] * n_threads > 1.3 * remaining:
        remaining -= costs[order[-1]]
        task(order.pop(), n_threads)
    is_slight = remaining < 30_000 * len(order) and len(order) < 10
    run_tasks(lambda turn, _: task(order[~turn], 1), len(order), 1 if is_slight else n_threads)
