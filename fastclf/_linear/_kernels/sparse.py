"""Passes over sparse rows: the loss with its gradient, the Hessian's products and its diagonal.

Parameters have a row for each feature and a last for the intercept. With one output they are a
vector. A softmax has a column for each class, padded with zeros to a multiple of `GROUP`, so
that a stored cell serves all classes in a few vector operations.
"""

from collections.abc import Callable

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.lanes import fetch
from fastclf._compute.simd import first_aligned
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Memory, Value
from fastclf._data import Csr
from fastclf._data.access import TracedCsr, row_axpy, row_cells, row_dot
from fastclf._linear._kernels import link, products
from fastclf._linear.losses import Loss, Softmax

BLOCK = 64
GROUP = 4
_WIDTHS = 4 * GROUP, GROUP
LEAST_RIDGE = 1e-4  # of the Hessian's diagonal: no direction is taken to be flatter


def scratch_size(stride: int) -> int:
    return (2 * stride + 1) * BLOCK


def _is_vector(theta: Memory) -> bool:
    return len(theta.shape) == 1


def _scores(X: TracedCsr, row: Value, theta: Memory, first: Value, width: int) -> Value:
    total = Variable(simd.load(theta, (X.n_columns, first), width))
    for column, value in row_cells(X, row):
        total.value = simd.fma(value, simd.load(theta, (column, first), width), total.value)
    return total.value


def _scatter(
    X: TracedCsr, row: Value, factors: Value, out: Memory, first: Index, is_squared: bool = False
) -> None:
    stride = out.shape[1]
    products.add_into(out, X.n_columns * stride + first, [factors])
    for column, value in row_cells(X, row):
        cell = simd.convert(value, out)
        products.add_into(
            out, column * stride + first, [factors * (cell * cell if is_squared else cell)]
        )


@traced_kernel
def accumulate(
    X: TracedCsr,
    targets: link.TracedTargets,
    loss: Loss,
    theta: Memory,
    n_outputs: Value,
    by_row: Memory,
    start: Value,
    stop: Value,
    sums: Memory,
    scratch: Memory,
) -> None:
    """Add the gradient to `sums`, and the loss to a further row's first cell.

    Unless it is empty, `by_row` receives each row's second derivative, or a softmax's
    probabilities. `scratch` starts as zeros.
    """
    is_softmax = isinstance(loss, Softmax)
    stride = theta.shape[1] if is_softmax else 1
    scores = first_aligned(scratch)
    residuals = scores + stride * BLOCK
    outputs = link.count_outputs(loss, n_outputs)
    block = link.ScoreBlock(scratch, scores, scratch, residuals, BLOCK, outputs)

    def column_of(at: Value, first: Value, width: int) -> Value:
        return fetch(scratch, [at + (first + k) * BLOCK for k in range(width)])

    for row in loop(start, stop, BLOCK):
        count = simd.minimum(stop - row, BLOCK)
        for r in loop(0, count):
            if not is_softmax:
                scratch[scores + r] = theta[X.n_columns] + row_dot(X, row + r, theta)
                continue
            products.prefetch_weights(X, row + r + 1, theta)
            for first, width in products.spans(stride, *_WIDTHS):
                found = _scores(X, row + r, theta, first, width)
                for k in range(width):
                    scratch[scores + (first + k) * BLOCK + r] = simd.lane(found, k)
        sums[theta.size] += link.block_loss(loss, block, targets, row, count)
        for r in loop(0, count):
            if not is_softmax:
                with when(scratch[residuals + r] != 0.0):
                    sums[X.n_columns] += scratch[residuals + r]
                    row_axpy(X, row + r, scratch[residuals + r], sums)
                with when(by_row.size > 0):
                    by_row[row + r] = simd.maximum(scratch[scores + r], link.LEAST_CURVATURE)
                continue
            products.prefetch_weights(X, row + r + 1, sums)
            for first, width in products.spans(stride, *_WIDTHS):
                _scatter(X, row + r, column_of(residuals + r, first, width), sums, first)
                with when(by_row.size > 0):
                    simd.store(by_row, (row + r, first), column_of(scores + r, first, width))


def _probabilities(by_row: Memory, row: Value, first: Value, width: int) -> Value:
    return simd.convert(simd.load(by_row, (row, first), width), types.float64)


def _sum_over_classes(stride: Value, term: Callable[[Value], Value]) -> Value:
    total = Variable(simd.splat(types.float64, 0, GROUP))
    for first in loop(0, stride, GROUP):
        total.value += term(first)
    return simd.sum_lanes(total.value)


@traced_kernel
def add_product(
    X: TracedCsr,
    targets: link.TracedTargets,
    curvatures: Memory,
    vector: Memory,
    start: Value,
    stop: Value,
    out: Memory,
    line: Memory,
) -> None:
    """Add the loss's Hessian times `vector`. `curvatures` are `accumulate`'s `by_row`."""
    if _is_vector(vector):
        intercept = Variable(0.0)
        for row in loop(start, stop):
            with when(curvatures[row] > 2 * link.LEAST_CURVATURE):
                score = vector[X.n_columns] + row_dot(X, row, vector)
                factor = link.row_weight(targets, row) * curvatures[row] * score
                intercept.value += factor
                row_axpy(X, row, factor, out)
        out[X.n_columns] += intercept.value
        return
    stride = vector.shape[1]
    for row in loop(start, stop):
        products.prefetch_weights(X, row + 1, vector)
        products.prefetch_weights(X, row + 1, out)
        for first, width in products.spans(stride, *_WIDTHS):
            simd.store(line, first, _scores(X, row, vector, first, width))
        # Rounded probabilities do not quite sum to one, which could make the Hessian indefinite.
        mean = _sum_over_classes(
            stride, lambda k: _probabilities(curvatures, row, k, GROUP) * simd.load(line, k, GROUP)
        ) / _sum_over_classes(stride, lambda k: _probabilities(curvatures, row, k, GROUP))
        weight = link.row_weight(targets, row)
        for first, width in products.spans(stride, *_WIDTHS):
            factors = _probabilities(curvatures, row, first, width) * weight
            _scatter(X, row, factors * (simd.load(line, first, width) - mean), out, first)


@traced_kernel
def add_diagonal(
    X: TracedCsr,
    targets: link.TracedTargets,
    curvatures: Memory,
    start: Value,
    stop: Value,
    out: Memory,
) -> None:
    for row in loop(start, stop):
        weight = link.row_weight(targets, row)
        if _is_vector(out):
            factor = weight * curvatures[row]
            out[X.n_columns] += factor
            for column, value in row_cells(X, row):
                out[column] += factor * value * value
            continue
        products.prefetch_weights(X, row + 1, out)
        stride = out.shape[1]
        total = _sum_over_classes(stride, lambda k: _probabilities(curvatures, row, k, GROUP))
        for first, width in products.spans(stride, *_WIDTHS):
            found = _probabilities(curvatures, row, first, width)
            _scatter(X, row, found * (total - found) * weight, out, first, is_squared=True)


@traced_kernel
def add_ridge(vector: Memory, ridge: Memory, out: Memory) -> None:
    for j in loop(0, ridge.size, unroll=_is_vector(out)):
        if _is_vector(out):
            out[j] += ridge[j] * vector[j]
            continue
        for first in loop(0, out.shape[1], GROUP):
            cells = simd.load(vector, (j, first), GROUP)
            products.add_into(out, j * out.shape[1] + first, [cells * ridge[j]])


@traced_kernel
def precondition(vector: Memory, inverse: Memory, n_outputs: Value, out: Memory) -> None:
    """out = vector * inverse, less what all classes share, which changes no probability."""
    if _is_vector(out):
        for j in loop(0, out.size, unroll=True):
            out[j] = vector[j] * inverse[j]
        return
    stride, share = out.shape[1], 1.0 / simd.convert(n_outputs, out)
    for j in loop(0, out.shape[0]):

        def scaled(k: Value) -> Value:
            return simd.load(vector, (j, k), GROUP) * simd.load(inverse, (j, k), GROUP)

        mean = _sum_over_classes(stride, scaled) * share
        for k in loop(0, stride, GROUP):
            is_class = simd.first_lanes(out, n_outputs - k, GROUP)
            simd.store(out, (j, k), simd.select(is_class, scaled(k) - mean, 0.0))


@kernel
def invert_diagonal(diagonal: Array, gradient: Array, ridge: Array) -> float:
    """Invert the matrix `diagonal` plus `ridge` in place, and return the duality gap.

    That is |gradient|^2 / (2 ridge), where a parameter with little ridge is credited with some.
    """
    gap = 0.0
    for j in range(len(diagonal)):
        for k in range(diagonal.shape[1]):
            cell = diagonal[j, k] + ridge[j]
            is_void = not cell > 1e-290
            diagonal[j, k] = 0.0 if is_void else 1 / cell
            gap += 0.0 if is_void else gradient[j, k] ** 2 / max(ridge[j], LEAST_RIDGE * cell)
    return gap / 2


@traced_kernel
def has_repeats(X: TracedCsr, marks: Memory) -> Value:
    """`marks` has a zero for each column."""
    found = Variable(False)
    for row in loop(1, X.indptr.size):
        for column, _ in row_cells(X, row - 1):
            found.value |= marks[column] == row
            marks[column] = row
    return found.value


@kernel
def survey_columns(X: Csr, counts: Array, extremes: Array) -> None:
    """Count each column's stored cells, and widen its row of `extremes` to their range."""
    for cell in range(len(X.data)):
        column, value = types.uint32(X.indices[cell]), X.data[cell]
        counts[column] += 1
        extremes[column, 0] = simd.minimum(value, extremes[column, 0])
        extremes[column, 1] = simd.maximum(value, extremes[column, 1])
