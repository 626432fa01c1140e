"""Column means and spreads, and the change of coordinates that they define."""

import math
from typing import Any

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value
from fastclf.linear_model._kernels.products import LANES

# Rows of `scaling`, which has a last column for the intercept. The solvers see the column
# (x - MEAN) * INVERSE, whose mean square is SQUARE, and pay RIDGE / 2 times the square of its
# parameter plus LASSO times its magnitude.
MEAN, INVERSE, SQUARE, RIDGE, LASSO = range(5)
# The loss's second derivative in a typical row, to weigh a column's spread against its penalty.
_USUAL_CURVATURE = 0.05
_BLOCK = 32


@traced
def _add_dense(X: Memory, labels: Any, start: Value, stop: Value, sums: Memory) -> None:
    (codes, weights, share, _), n_features = labels, X.shape[1]

    def weight(row: Value) -> Value:
        chosen = Variable(share)
        with when(weights.size > 0):
            chosen.value = weights[row]
        return chosen.value

    for first in loop(start, stop, _BLOCK):
        last = simd.minimum(first + _BLOCK, stop)
        for column in loop(0, n_features, LANES):
            count = n_features - column
            origin = simd.convert(simd.load_first(X, column, count, LANES), sums)
            totals = [Variable(simd.splat(sums, 0)) for _ in range(3)]
            for row in loop(first, last):
                cells = simd.load_first(X, row * n_features + column, count, LANES)
                away, factor = simd.convert(cells, sums) - origin, weight(row)
                totals[0].value += away * factor
                totals[1].value += away * factor * away
                totals[2].value += simd.absolute(away)
            for index, total in enumerate(totals):
                at = index * n_features + column
                simd.store(sums, at, simd.load(sums, at) + total.value)
        for row in loop(first, last):
            sums[3 * n_features + LANES + codes[row]] += weight(row)


@kernel
def add_dense(
    X: Array, labels: tuple[Array, Array, float, Array], start: int, stop: int, sums: Array
) -> None:
    """Of each cell less its column's first: weighted sums, weighted squares, absolute sums.

    After those three rows and `LANES` spare cells, `sums` has each class's weight.
    """
    _add_dense(X, labels, start, stop, sums)


@kernel
def add_sparse(
    X: tuple[Array, Array, Array],
    labels: tuple[Array, Array, float, Array],
    origin: Array,
    start: int,
    stop: int,
    sums: Array,
) -> None:
    """As `add_dense`, over the stored cells; their weights and counts follow the classes'."""
    data, indices, indptr = X
    codes, weights, share, _ = labels
    n_features = len(origin)
    stored = len(sums) - 2 * n_features
    for row in range(start, stop):
        weight = weights[row] if len(weights) else share
        sums[3 * n_features + LANES + codes[row]] += weight
        for cell in range(indptr[row], indptr[row + 1]):
            column = indices[cell]
            away = data[cell] - origin[column]
            sums[column] += away * weight
            sums[n_features + column] += away * weight * away
            sums[2 * n_features + column] += abs(away)
            sums[stored + column] += weight
            sums[stored + n_features + column] += 1.0


@kernel
def choose_scaling(
    origin: Array, sums: Array, units: Array, l2: float, l1: float, centre: bool, scaling: Array
) -> tuple[float, float]:
    """Fill `scaling`; X's columns were divided by `units`, unless that is empty.

    Returns the largest ratio of a mean to its column's scale, and how far from one, as a ratio,
    any magnitude lies: infinite for NaN.
    """
    n_features = len(origin)
    floor = math.sqrt(l2 / _USUAL_CURVATURE) + l1  # stretching further only inflates the penalty
    worst_offset, worst_size = 0.0, 1.0
    for j in range(n_features):
        unit = units[j] if len(units) else 1.0
        mean = origin[j] + sums[j]
        square = simd.maximum(sums[n_features + j] - sums[j] * sums[j], 0.0)
        is_void = sums[2 * n_features + j] == 0 and (centre or mean == 0)
        size = abs(mean) + math.sqrt(sums[n_features + j])
        if not centre:
            square, mean = square + mean * mean, 0.0
        scale = math.hypot(math.sqrt(square), floor / unit)
        inverse = 0.0 if is_void or scale == 0 else 1 / scale
        scaling[MEAN, j], scaling[INVERSE, j] = mean, inverse
        scaling[SQUARE, j] = square * inverse * inverse
        root = math.sqrt(l2) * inverse / unit
        scaling[RIDGE, j], scaling[LASSO, j] = root * root, l1 * inverse / unit
        worst_offset = simd.maximum(abs(mean * inverse), worst_offset)
        worst_size = simd.maximum(size if size < math.inf else math.inf, worst_size)
        if not is_void:
            worst_size = simd.maximum(1 / scale, worst_size)
    scaling[SQUARE, n_features] = 1.0 if centre else 0.0
    return worst_offset, worst_size


@kernel
def start_at_priors(shares: Array, theta: Array) -> None:
    """Set the intercepts that fit the class shares alone."""
    n_outputs, width = theta.shape
    implied, origin = len(shares) - n_outputs, 0.0
    for k in range(n_outputs):
        origin += math.log(shares[k] + 1e-15) / n_outputs
    for k in range(n_outputs):
        theta[k, width - 1] = math.log(shares[k + implied] + 1e-15) - origin


@kernel
def to_model(
    theta: Array, scaling: Array, steps: tuple[int, int], coef: Array, intercept: Array
) -> None:
    """The model that parameters stand for; `steps` are `coef`'s, between outputs and features."""
    for k in range(len(theta)):
        intercept[k] = _to_output(theta, k, scaling, steps, coef)


@traced
def _to_output(theta: Memory, k: Value, scaling: Memory, steps: Any, coef: Memory) -> Value:
    width = theta.shape[1]
    intercept = Variable(theta[k * width + width - 1])
    for j in loop(0, width - 1):
        value = theta[k * width + j] * scaling[INVERSE * width + j]
        coef[k * steps[0] + j * steps[1]] = value
        intercept.value -= value * scaling[MEAN * width + j]
    return intercept.value
