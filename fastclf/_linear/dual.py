"""Dual coordinate descent for a linear model with the hinge loss or its square:

    minimise |w|^2 / 2 + sum of cost[i] * loss(1 - sign[i] * (w . x[i] + intercept)).

The dual has one alpha >= 0 for each row, and w is the sum of sign[i] * alpha[i] * x[i]. Passes
in random order minimise along each alpha, and set aside the rows that rest on a bound (Hsieh,
Chang, Lin, Keerthi and Sundararajan, ICML 2008). A pass costs one product with X; their number
grows with cost * |x|^2, so the method suits text and embeddings, and not unscaled tables.

The intercept is the weight of a constant column s, so that sum(sign * alpha) = intercept / s^2,
or 0 if it is unpenalised. The method of multipliers enforces that, with one update a pass. The
passes then see a much shorter column than s, which would make all rows alike and slow them down.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty
from fastclf._compute.threads import map_rows, raise_if_cancelled, reduce_rows
from fastclf._data import Rows
from fastclf._linear._kernels import dual
from fastclf._linear._kernels.dual import Cursor, DualProblem

_CALL_NS = 20_000_000
_PASSES_A_CALL = 8
_MULTIPLIER_SHARE = 0.03  # the squared column that the passes see, as a share of a row's
GRACE = 0.15  # the share of `max_iter` that may pass without progress


class DualSolution(NamedTuple):
    weights: Array
    intercept: float
    alpha: Array
    n_iter: int  # the visits, in passes over all rows
    violation: float  # the spread of the projected gradient; above `tol` if it gave up


def _row_ns(X: Rows) -> float:
    return 5 + X.row_cells * (0.25 if X.row_cells == X.shape[1] else 1.5)


def squared_norms(X: Rows, n_threads: int = 1) -> Array:
    norms = np.empty(X.shape[0])
    map_rows(lambda *span: dual.square_rows(X, *span, norms), len(norms), _row_ns(X), n_threads)
    return norms


def combine_rows(X: Rows, rows: Array, factors: Array, n_threads: int = 1) -> Array:
    """factors @ X[rows]."""

    def add(start: int, stop: int, total: Array) -> None:
        dual.add_rows(X, rows[start:stop], factors[start:stop], total)

    return reduce_rows(add, len(rows), _row_ns(X), (X.shape[1],), n_threads)


def project_rows(X: Rows, rows: Array, vector: Array, n_threads: int = 1) -> Array:
    """X[rows] @ vector."""
    out = np.empty(len(rows))

    def project(start: int, stop: int) -> None:
        dual.dot_rows(X, rows[start:stop], vector, out[start:stop])

    map_rows(project, len(rows), _row_ns(X), n_threads)
    return out


def solve_dual(
    X: Rows,
    norms: Array,
    signs: Array,
    costs: Array,
    *,
    squared: bool,
    intercept_scale: float,
    tol: float,
    max_iter: int,
    seed: int = 0,
    rows: Array | None = None,
    start: tuple[Array, float] | None = None,
    report: Callable[[float], object] | None = None,
) -> DualSolution:
    """Solve on one thread, giving up as soon as the violation falls too slowly for `max_iter`.

    `norms` are X's `squared_norms`, so a sparse row must not repeat a column. `signs` and `costs`
    belong to `rows`, by default all of X; a cost of 0 leaves a row out. `intercept_scale` is the
    constant column: 0 for no intercept, and infinity for an unpenalised one. `start` is an earlier
    (alpha, intercept).
    """
    rows = np.arange(X.shape[0]) if rows is None else rows
    order, norms = np.flatnonzero(costs).astype(np.int32), norms[rows]
    square, usual = float(intercept_scale) ** 2, float(norms[order].mean()) if len(order) else 0.0
    table = aligned_empty((len(rows), 4), np.float64)
    with np.errstate(divide="ignore", over="ignore"):
        # Under small costs the alphas are small too, and must still carry the intercept to 1.
        rate = min(square, max(_MULTIPLIER_SHARE * usual, float(4 / costs.sum())) or 1.0)
        table[:, dual.CURVATURE] = norms + rate + (0.5 / costs if squared else 0)
    table[:, dual.ALPHA], table[:, dual.SIGNED_COST], table[:, dual.ROW] = 0, signs * costs, rows
    weights, intercept, balance = np.zeros(X.shape[1]), 0.0, 0.0
    if start is not None:
        table[order, dual.ALPHA] = np.minimum(start[0], math.inf if squared else costs)[order]
        beta = signs * table[:, dual.ALPHA]
        support, balance = np.flatnonzero(beta), float(beta.sum())
        weights = combine_rows(X, rows[support], beta[support])
        intercept = float(start[1]) if square else 0.0
    effect = min(square, max(rate, usual))
    problem = DualProblem(bool(squared), rate, 1 / (square or 1), effect, float(tol))
    cursor = Cursor(0, len(order), 0, intercept, balance, 0.0, 0.0, math.inf, 0.0, not len(order))
    stream, n_rows = np.array([seed], np.uint64), max(len(order), 1)
    call_visits = min(int(_CALL_NS / (20 + 2 * _row_ns(X))) + 1, _PASSES_A_CALL * n_rows + 5000)
    visits, least = 0, 1.0
    while not cursor.is_done and visits < max_iter * n_rows:
        raise_if_cancelled()
        allowance = min(call_visits, max_iter * n_rows - visits)
        made, *fields = dual.descend(X, table, order, weights, stream, problem, cursor, allowance)
        visits, cursor = visits + made, Cursor(*fields)
        if report:
            report(cursor.violation)
        least, due = min(least, cursor.violation), visits / (max_iter * n_rows) - GRACE
        if due > 0 and least > min(tol, 0.5) ** due:
            break
    violation = cursor.violation
    if not (np.isfinite(weights).all() and math.isfinite(cursor.intercept + norms.sum())):
        violation = math.inf
    elif not cursor.is_done:  # the rows that were set aside have not been seen lately
        violation = max(violation, 2 * tol)
    alpha = table[:, dual.ALPHA].copy()
    return DualSolution(weights, cursor.intercept, alpha, -(-visits // n_rows), violation)
