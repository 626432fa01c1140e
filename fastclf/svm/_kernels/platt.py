"""Probabilities: the sums that fit a sigmoid, and the coupling of pairs into classes."""

import math
from typing import Generic, NamedTuple

from fastclf._compute import Array, linalg, simd, vmath
from fastclf._compute.jit import helper, kernel
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Cells, Memory, Value
from fastclf.svm._kernels.votes import pair_index

N_FOLDS = 5
LEAST_PROBABILITY = 1e-7  # keeps the coupled system regular


class _Side(NamedTuple, Generic[Cells]):
    """One class of a pair."""

    values: Cells  # of the decision function, held out
    weights: Cells
    total: float  # of the weights


@traced
def _cross_entropy(
    positive: _Side[Memory], negative: _Side[Memory], unit: Value, slope: Value, offset: Value
) -> list[Value]:
    """Of 1 / (1 + exp(slope * value + offset)); then its gradient and its Hessian."""
    sums = [Variable(simd.splat(positive.values, 0)) for _ in range(6)]
    for side in (positive, negative):
        doubt = 1.0 / (simd.maximum(side.total, side.values.size * 1.0) + 2.0)
        target = 1.0 - doubt if side is positive else doubt
        for at in loop(0, side.values.size, simd.LANES):
            value, weight = (simd.load_first(part, at, part.size - at) for part in side[:2])
            logit = simd.fma(value, slope, offset)
            small = vmath.exp(-simd.absolute(logit))
            larger = 1.0 / (1.0 + small)
            loss = simd.maximum(logit, 0.0) + (target - 1.0) * logit - vmath.log(larger)
            excess = target - simd.select(logit < 0.0, larger, small * larger)
            spread = small * larger * larger
            terms = loss, excess * value, excess, spread * value * value, spread * value, spread
            for total, term in zip(sums, terms, strict=True):
                total.value = simd.fma(weight, term, total.value)
    return [simd.sum_lanes(total.value) / unit for total in sums]


@helper
def _fit_sigmoid(positive: _Side, negative: _Side) -> tuple[float, float]:
    """Newton's method, with the softened targets of Lin, Lin and Weng (Machine Learning 68, 2007).

    It is compiled, since there may be two million pairs.
    """
    if positive.total == 0 or negative.total == 0:
        return 0.0, math.log(LEAST_PROBABILITY) * ((positive.total > 0) - (negative.total > 0))
    # A row stands for as many copies as its weight, but small weights do not lessen the evidence.
    n_copies = max(positive.total, len(positive.values)) + max(negative.total, len(negative.values))
    unit = (positive.total + negative.total) / n_copies  # the weight of one copy
    slope, offset = 0.0, math.log((negative.total + unit) / (positive.total + unit))
    least, descent, length, slope_step, offset_step = math.inf, 0.0, 1.0, 0.0, 0.0
    for _ in range(200):
        trial = slope + length * slope_step, offset + length * offset_step
        found = _cross_entropy(positive, negative, unit, *trial)
        loss, by_slope, by_offset, slopes, mixed, offsets = found
        if loss < least + 1e-4 * length * descent:
            (slope, offset), least, length = trial, loss, 1.0
            slopes, offsets = slopes * (1 + 1e-10) + 1e-12, offsets * (1 + 1e-10) + 1e-12
            determinant = slopes * offsets - mixed * mixed
            slope_step = (mixed * by_offset - offsets * by_slope) / determinant
            offset_step = (mixed * by_slope - slopes * by_offset) / determinant
            descent = by_slope * slope_step + by_offset * offset_step
        else:
            length /= 2
        if not length * descent < -1e-11 * least:
            break
    return slope, offset


@kernel
def fit_sigmoids(
    values: Array, weights: Array, totals: Array, starts: Array, first: int, out: Array
) -> None:
    """For the pairs of a first class, A and B in P(first) = 1 / (1 + exp(A * value + B)).

    `values` are laid out as dual coefficients, and `totals` are the classes' weights.
    """
    for second in range(first + 1, len(totals)):
        a, b, c, d = starts[first], starts[first + 1], starts[second], starts[second + 1]
        positive = _Side(values[second - 1, a:b], weights[a:b], totals[first])
        negative = _Side(values[first, c:d], weights[c:d], totals[second])
        pair = pair_index(first, second, len(totals))
        out[0, pair], out[1, pair] = _fit_sigmoid(positive, negative)


@kernel
def couple(pairwise: Array, system: Array, out: Array) -> None:
    """Minimise sum (r[j,i] p[i] - r[i,j] p[j]) ** 2 over distributions p, for each row.

    This is the second method of Wu, Lin and Weng (JMLR 5, 2004). With Q the quadratic form and e
    all ones, p is proportional to the solution of (Q + ee')p = e, found here by Cholesky.
    `system` is flat, with `linalg.cholesky_room`.
    """
    n_rows, size = out.shape
    for row in range(n_rows):
        p = out[row]
        for i in range(size):
            p[i] = system[i * size + i] = 1.0
            for j in range(i):
                r = pairwise[pair_index(j, i, size), row]
                system[j * size + i] = 1 - r * (1 - r)
                system[i * size + i] += r * r
                system[j * size + j] += (1 - r) * (1 - r)
        linalg.cholesky(system, size, 0.0)
        linalg.cholesky_solve(system, size, p)
        total = 0.0
        for i in range(size):
            p[i] = max(p[i], 1e-300)
            total += p[i]
        for i in range(size):
            p[i] /= total
