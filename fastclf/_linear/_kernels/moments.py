"""Column means and spreads, and the change of coordinates that they define."""

import math

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Memory, Value
from fastclf._linear._kernels.link import TracedTargets, row_weight

# Rows of `scaling`, which has a last column for the intercept. The solvers see the column
# (x - MEAN) * INVERSE, whose mean square is SQUARE, and pay RIDGE / 2 times the square of its
# parameter plus LASSO times its magnitude.
MEAN, INVERSE, SQUARE, RIDGE, LASSO = range(5)
# The loss's second derivative in a typical row, to weigh a column's spread against its penalty.
_USUAL_CURVATURE = 0.05
_BLOCK = 32


@traced_kernel
def accumulate(X: Memory, targets: TracedTargets, start: Value, stop: Value, sums: Memory) -> None:
    """Of each cell less its column's first: weighted sums, weighted squares, absolute sums.

    After those three rows and `LANES` spare cells, `sums` has each class's weight.
    """
    n_features = X.shape[1]
    for first in loop(start, stop, _BLOCK):
        last = simd.minimum(first + _BLOCK, stop)
        for column in loop(0, n_features, LANES):
            count = n_features - column
            origin = simd.convert(simd.load_first(X, column, count, LANES), sums)
            totals = [Variable(simd.splat(sums, 0)) for _ in range(3)]
            for row in loop(first, last):
                cells = simd.load_first(X, row * n_features + column, count, LANES)
                away, factor = simd.convert(cells, sums) - origin, row_weight(targets, row)
                totals[0].value += away * factor
                totals[1].value += away * factor * away
                totals[2].value += simd.absolute(away)
            for index, total in enumerate(totals):
                at = index * n_features + column
                simd.store(sums, at, simd.load(sums, at) + total.value)
        for row in loop(first, last):
            sums[3 * n_features + LANES + targets.codes[row]] += row_weight(targets, row)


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
    return worst_offset, worst_size


@traced_kernel
def to_model(theta: Memory, scaling: Memory, coef: Memory, intercept: Memory) -> None:
    """The model that the parameters stand for."""
    n_features = coef.shape[1]
    for k in loop(0, theta.shape[0]):
        total = Variable(theta[k, n_features])
        for j in loop(0, n_features):
            coef[k, j] = value = theta[k, j] * scaling[INVERSE, j]
            total.value -= value * scaling[MEAN, j]
        intercept[k] = total.value
