"""Crammer and Singer's machine by dual coordinate descent:

    minimise |W|^2 / 2 + sum_i cost_i * max_k ((k != y_i) + score_ik - score_iy).

Each row has shares on the classes that sum to one, and W is the sum over the rows of
cost * (its own class - its shares) * x. A visit projects onto that simplex, and sets aside the
classes that rest at zero (Keerthi, Sundararajan, Chang, Hsieh and Lin, KDD 2008).
"""

import math

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import raise_if_cancelled
from fastclf._linear._kernels.crammer_singer import JointDual, visit
from fastclf._linear.dual import GRACE
from fastclf._linear.samples import Fit, Model, Samples
from fastclf._optimize.objective import Limits

_CELLS_A_CALL = 2**24


def solve_crammer_singer(
    samples: Samples, norms: Array, costs: Array, intercept_scale: float, limits: Limits, seed: int
) -> Fit:
    """As `solve_dual`: iterations are in whole passes, and slow progress ends the fit early."""
    X, codes, n_classes = samples.X, samples.codes, samples.n_classes
    (n_rows, n_features), is_sparse, square = X.shape, samples.is_sparse, intercept_scale**2
    classes = (codes[:, None] + np.arange(n_classes, dtype=np.int32)) % np.int32(n_classes)
    coef = np.zeros((n_features, n_classes) if is_sparse else (n_classes, n_features))
    dual = JointDual(
        np.zeros(classes.shape), classes, np.full(n_rows, n_classes), coef, np.zeros(n_classes)
    )
    dual.shares[:, 0] = 1
    inputs, gains = (X, codes, costs, norms + square, square), np.empty(n_classes)
    generator = np.random.default_rng(seed)
    size = int(_CELLS_A_CALL / (X.row_cells + 9) / n_classes) + 1
    n_passes, violation, checked, is_whole = 0.0, math.inf, math.inf, True
    while n_passes < limits.max_iter:
        order = generator.permutation(np.flatnonzero((dual.n_active > 1) & (norms + square > 0)))
        slack, violation = min(violation, 1.0) / 10, 0.0
        for start in range(0, len(order), size):
            raise_if_cancelled()
            worst, n_scores = visit(*inputs, slack, order[start : start + size], dual, gains)
            violation, n_passes = max(violation, worst), n_passes + n_scores / classes.size
        n_passes += 0.01  # for the rows that were passed over
        limits.report(int(n_passes), violation=violation)
        checked, due = violation if is_whole else checked, n_passes / limits.max_iter - GRACE
        if checked <= limits.tol or (due > 0 and violation > 2 * min(limits.tol, 0.5) ** due):
            break
        if is_whole := violation <= max(checked / 10, limits.tol / 2):
            dual.n_active[:] = n_classes
    is_converged = checked <= limits.tol and math.isfinite(coef.sum() + norms.sum())
    model = Model(coef.T if is_sparse else coef, dual.intercept)
    return Fit(model, math.ceil(n_passes), is_converged)
