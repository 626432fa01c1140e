"""Probabilities: the sums that fit a sigmoid, and the coupling of pairs into classes."""

import math

from fastclf._compute import Array, linalg, simd, vmath
from fastclf._compute.jit import helper, kernel
from fastclf._compute.random import derive_seed, next_below
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Index, Memory, Value
from fastclf.svm._kernels.votes import pair_index

N_FOLDS = 5
LEAST_PROBABILITY = 1e-7  # keeps the coupled system regular


@helper
def deal_folds(seed: int, pair: int, stream: Array, folds: Array) -> None:
    """Each run of five rows goes to five folds, so rows sorted by class come out stratified."""
    stream[0], fold = derive_seed(seed, pair), 0
    for row in range(len(folds)):
        fold = (fold + 1) % N_FOLDS if row % N_FOLDS else next_below(stream, N_FOLDS)
        folds[row] = fold


@kernel
def draw_folds(seed: int, pair: int, stream: Array, folds: Array) -> None:
    deal_folds(seed, pair, stream, folds)


@traced
def _cross_entropy(
    values: Memory,
    weights: Memory,
    cut: Index,
    targets: tuple[Value, Value],
    slope: Value,
    offset: Value,
) -> list[Value]:
    """Of 1 / (1 + exp(slope * value + offset)); then its gradient and its Hessian."""
    sums = [Variable(simd.splat(values, 0)) for _ in range(6)]
    for at in loop(0, values.size, simd.lanes(values)):
        value, weight = (simd.load_first(part, at, values.size - at) for part in (values, weights))
        target = simd.select(simd.first_lanes(values, cut - at), *targets)
        logit = simd.fma(value, slope, offset)
        small = vmath.exp(-simd.absolute(logit))
        larger = 1.0 / (1.0 + small)
        loss = simd.maximum(logit, 0.0) + (target - 1.0) * logit - vmath.log(larger)
        excess = target - simd.select(logit < 0.0, larger, small * larger)
        spread = small * larger * larger
        terms = loss, excess * value, excess, spread * value * value, spread * value, spread
        for total, term in zip(sums, terms, strict=True):
            total.value = simd.fma(weight, term, total.value)
    return [simd.sum_lanes(total.value) for total in sums]


@helper
def _copies(weights: Array) -> tuple[float, float]:
    """The total weight; and how many rows that stands for, which small weights do not lessen."""
    total = 0.0
    for row in range(len(weights)):
        total += weights[row]
    return total, max(total, len(weights))


@helper
def minimise_cross_entropy(values: Array, weights: Array, cut: int) -> tuple[float, float]:
    """A and B in P(positive) = 1 / (1 + exp(A * value + B)); rows before `cut` are positive.

    Newton's method, with the softened targets of Lin, Lin and Weng (Machine Learning 68, 2007).
    """
    if cut == 0 or cut == len(values):
        return 0.0, math.log(LEAST_PROBABILITY) * ((cut > 0) - (cut < len(values)))
    (positive, n_positive), (negative, n_negative) = _copies(weights[:cut]), _copies(weights[cut:])
    targets = (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2)
    unit = (positive + negative) / (n_positive + n_negative)  # the weight of one copy
    slope, offset = 0.0, math.log((negative + unit) / (positive + unit))
    least, descent, length, slope_step, offset_step = math.inf, 0.0, 1.0, 0.0, 0.0
    for _ in range(200):
        trial = slope + length * slope_step, offset + length * offset_step
        sums = _cross_entropy(values, weights, cut, targets, trial[0], trial[1])
        loss, by_slope, by_offset, slopes, mixed, offsets = (
            sums[0] / unit,
            sums[1] / unit,
            sums[2] / unit,
            sums[3] / unit * (1 + 1e-10) + 1e-12,
            sums[4] / unit,
            sums[5] / unit * (1 + 1e-10) + 1e-12,
        )
        if loss < least + 1e-4 * length * descent:
            (slope, offset), least, length = trial, loss, 1.0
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
def fit_sigmoid(values: Array, weights: Array, cut: int) -> tuple[float, float]:
    return minimise_cross_entropy(values, weights, cut)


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
