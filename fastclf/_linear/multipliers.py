"""The hinge loss, and Crammer and Singer's form of it, on columns of any scale.

Both are the greatest of a row's excesses z_k = (k != y) + score_k - score_y. The exponential
method of multipliers (Tseng and Bertsekas, Mathematical Programming 60, 1993) puts
log(sum of p_k * exp(sharpness * z_k)) / sharpness in their place, which is a logistic regression
with offsets. Its probabilities become the next multipliers p, and the sharpness grows.
"""

import numpy as np

from fastclf._compute import blas
from fastclf._compute.softmax import SCORES, softmax_rows
from fastclf._linear.penalties import Penalty
from fastclf._linear.samples import Fit, Model
from fastclf._linear.scores import apply_linear
from fastclf._linear.solver import Solver
from fastclf._optimize.objective import Limits

_GROWTH = 4.0
_MOST_ROUNDS = 20
_LEAST_LOG = -12.0  # a multiplier that has fallen further could not soon come back


def solve_by_multipliers(solver: Solver, l2: float, limits: Limits) -> Fit:
    """`solver` has the log loss. Iterations are counted over all rounds."""
    samples, scale, n_iter = solver.samples, solver.intercept_scale, 0
    n_rows, own = len(samples.codes), (np.arange(len(samples.codes)), samples.codes)
    weights, is_binary = samples.row_weights() * samples.total_weight, samples.n_classes == 2
    is_wrong = np.arange(samples.n_classes) != samples.codes[:, None]
    logs, offsets = np.zeros(is_wrong.shape), np.zeros((samples.n_outputs, samples.n_padded))
    start, sharpness, goal = None, 1.0, max(limits.tol / 300, 1e-10)
    for _ in range(_MOST_ROUNDS):
        logs += sharpness * is_wrong
        offsets[:, :n_rows] = logs[:, 1] - logs[:, 0] if is_binary else logs.T
        solver.offset_scores(offsets)
        inner = Limits(limits.tol / 3, limits.max_iter - n_iter)
        sharp, n_taken, is_converged = solver.solve(Penalty(l2 / sharpness), inner, start)
        model, n_iter = Model(sharp.coef / sharpness, sharp.intercept / sharpness), n_iter + n_taken
        objective = solver.objective
        scores = apply_linear(
            objective.samples.X, *objective.recoding.encode(model), SCORES, samples.n_jobs
        )
        scores = np.c_[np.zeros(n_rows), scores] if is_binary else scores
        logs = softmax_rows(logs + sharpness * scores, samples.n_jobs, log=True)
        excesses = is_wrong + scores - scores[own][:, None]
        # With the multipliers' mean in place of the greatest excess, this is the dual's value.
        squares = blas.dot(model.coef, model.coef) + ((model.intercept / (scale or 1)) ** 2).sum()
        losses = excesses.max(1)
        value = blas.dot(weights, losses) + l2 / 2 * squares
        gap = blas.dot(weights, losses - np.einsum("ik,ik->i", np.exp(logs), excesses))
        limits.report(n_iter, gap=gap)
        if gap <= goal * value or n_iter >= limits.max_iter:
            return Fit(model, n_iter, is_converged and gap <= goal * value)
        start = Model(sharp.coef * _GROWTH, sharp.intercept * _GROWTH)
        sharpness *= _GROWTH
        logs.clip(_LEAST_LOG, out=logs)
    return Fit(model, n_iter, gap <= limits.tol * value)
