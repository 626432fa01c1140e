"""The dense algebra of Newton's method and of L-BFGS."""

from typing import Any

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value
from fastclf.linear_model._kernels.moments import INVERSE, LASSO, MEAN, RIDGE, SQUARE
from fastclf.linear_model._kernels.products import LANES

# Added to the diagonal, relative to it, so that redundant parameters share their effect evenly.
DAMPING = 1e-12


@traced
def dot(first: Memory, first_at: Any, second: Memory, second_at: Any, count: Any) -> Value:
    """In float64, whatever the arrays' types."""
    span = 2 * LANES
    totals = Variable(simd.splat(float, 0, span))
    whole = count // span * span
    for at in loop(0, whole, span):
        left = simd.convert(simd.load(first, first_at + at, span), float)
        right = simd.convert(simd.load(second, second_at + at, span), float)
        totals.value = simd.fma(left, right, totals.value)
    total = Variable(simd.sum_lanes(totals.value))
    for at in loop(whole, count):
        total.value = simd.fma(
            simd.convert(first[first_at + at], float), second[second_at + at], total.value
        )
    return total.value


@traced
def add_multiple(
    out: Memory, out_at: Any, factor: Any, source: Memory, at: Any, count: Any
) -> None:
    whole = count // LANES * LANES
    for i in loop(0, whole, LANES):
        cells = simd.convert(simd.load(source, at + i, LANES), out)
        simd.store(out, out_at + i, simd.fma(factor, cells, simd.load(out, out_at + i)))
    for i in loop(whole, count):
        out[out_at + i] = simd.fma(factor, source[at + i], out[out_at + i])


@traced
def _factor(matrix: Memory, at: Any, size: Any) -> None:
    """Cholesky's factor in the lower half, with reciprocals on the diagonal; zero rows stay."""
    for i in loop(0, size):
        row = at + i * size
        for j in loop(0, i):
            other = at + j * size
            matrix[row + j] = (matrix[row + j] - dot(matrix, row, matrix, other, j)) * matrix[
                other + j
            ]
        least = matrix[row + i] * DAMPING
        pivot = simd.maximum(matrix[row + i] - dot(matrix, row, matrix, row, i), 0.0) + least
        matrix[row + i] = simd.select(pivot > 0.0, 1.0 / simd.sqrt(pivot), 0.0)


@traced
def _solve(factor: Memory, at: Any, size: Any, vector: Memory, vector_at: Any) -> None:
    for i in loop(0, size):
        known = dot(factor, at + i * size, vector, vector_at, i)
        vector[vector_at + i] = (vector[vector_at + i] - known) * factor[at + i * size + i]
    for back in loop(0, size):
        i = size - 1 - back
        vector[vector_at + i] *= factor[at + i * size + i]
        add_multiple(vector, vector_at, -vector[vector_at + i], factor, at + i * size, i)


@traced
def _add_penalty(theta: Memory, scaling: Memory, slope_at: Any, gradient: Memory, at: Any) -> Value:
    """Store the loss's gradient `slope_at(k, j)` plus the L2 penalty's; return both penalties."""
    n_outputs, width = theta.shape
    total = Variable(0.0)
    for k in loop(0, n_outputs):
        for j in loop(0, width):
            value = theta[k * width + j]
            pull = scaling[RIDGE * width + j] * value
            total.value += 0.5 * pull * value + scaling[LASSO * width + j] * simd.absolute(value)
            gradient[at + k * width + j] = slope_at(k, j) + pull
        with when(scaling[SQUARE * width + width - 1] == 0.0):
            gradient[at + k * width + width - 1] = 0.0
    return total.value


@traced
def panel_objective(
    sums: Memory, theta: Memory, scaling: Memory, gradient: Memory, at: Any
) -> Value:
    def slope_at(k: Value, j: Value) -> Value:
        return sums[1 + k * theta.shape[1] + j]

    return sums[0] + _add_penalty(theta, scaling, slope_at, gradient, at)


@traced
def _finish_rows(sums: Memory, steps: Any, theta: Memory, scaling: Memory, gradient: Memory) -> Any:
    n_outputs, width = theta.shape

    def slope_at(k: Value, j: Value) -> Value:
        raw = sums[1 + n_outputs + k * steps[0] + simd.minimum(j, width - 2) * steps[1]]
        centred = raw - scaling[MEAN * width + j] * sums[1 + k]
        return simd.select(j < width - 1, centred * scaling[INVERSE * width + j], sums[1 + k])

    return sums[0] + _add_penalty(theta, scaling, slope_at, gradient, 0)


@kernel
def finish_panel(sums: Array, theta: Array, scaling: Array, gradient: Array) -> float:
    """The objective after a panel pass; `gradient` receives that of its smooth part."""
    return panel_objective(sums, theta, scaling, gradient, 0)


@kernel
def finish_rows(
    sums: Array, steps: tuple[int, int], theta: Array, scaling: Array, gradient: Array
) -> float:
    """The same after a pass in X's own units, with `steps` as in `moments.to_model`."""
    return _finish_rows(sums, steps, theta, scaling, gradient)


@traced
def _assemble(
    blocks: Memory, first: Any, stride: Any, n_outputs: Any, scaling: Memory, hessian: Memory
) -> None:
    width = scaling.shape[1]
    size = n_outputs * width
    n_free = width - simd.convert(scaling[SQUARE * width + width - 1] == 0.0, int)
    for at in loop(0, size * size):
        hessian[at] = 0.0
    for k in loop(0, n_outputs):
        for j in loop(0, width):
            hessian[(k * width + j) * (size + 1)] = scaling[RIDGE * width + j]
    for high in loop(1, simd.maximum(n_outputs, 2)):
        for low in loop(0, high):
            at = first + (high * (high - 1) // 2 + low) * stride * stride
            for i in loop(0, n_free):
                for j in loop(0, i + 1):
                    cell = blocks[at + i * stride + j]
                    hessian[(low * width + i) * size + low * width + j] += cell
                    with when(n_outputs > 1):
                        hessian[(high * width + i) * size + high * width + j] += cell
                        hessian[(high * width + i) * size + low * width + j] = -cell
                        hessian[(high * width + j) * size + low * width + i] = -cell


@kernel
def assemble(blocks: Array, stride: int, n_outputs: int, scaling: Array, hessian: Array) -> None:
    """The Hessian's lower half, from the lower halves of one square block a pair of classes."""
    _assemble(blocks, 0, stride, n_outputs, scaling, hessian)


@traced
def model_minimum(
    sums: Memory, theta: Memory, scaling: Memory, damping: Value, work: Memory, target: Memory
) -> Any:
    (n_outputs, width), size = theta.shape, theta.size
    panel_objective(sums, theta, scaling, work, size * size)
    _assemble(sums, 1 + size, width, n_outputs, scaling, work)
    for a in loop(0, size):
        target[a] = work[size * size + a]
        work[a * size + a] += damping
    _factor(work, 0, size)
    _solve(work, 0, size, target, 0)
    slope = dot(target, 0, work, size * size, size)
    for j in loop(0, width):
        common = Variable(0.0)
        for k in loop(0, simd.select(n_outputs > 1, n_outputs, 0)):
            common.value += target[k * width + j] / simd.convert(n_outputs, float)
        for k in loop(0, n_outputs):
            target[k * width + j] = theta[k * width + j] - (target[k * width + j] - common.value)
    return slope


@kernel
def newton_target(
    sums: Array, theta: Array, scaling: Array, damping: float, work: Array, target: Array
) -> float:
    """Find the quadratic model's minimum; return the slope down to it.

    `damping` is added to the Hessian's diagonal. `work` is square with one more row. Adding one
    vector to every class changes no probability, so the step is kept free of that.
    """
    return model_minimum(sums, theta, scaling, damping, work, target)


@kernel
def unwind(
    steps: Array, changes: Array, order: Array, products: Array, shares: Array, vector: Array
) -> None:
    """The first loop of L-BFGS's recursion, over the pairs in `order`, which is oldest first."""
    size = vector.size
    for back in range(len(order)):
        i = order[len(order) - 1 - back]
        shares[i] = dot(steps, i * size, vector, 0, size) / products[i]
        add_multiple(vector, 0, -shares[i], changes, i * size, size)


@kernel
def rewind(
    steps: Array, changes: Array, order: Array, products: Array, shares: Array, vector: Array
) -> None:
    """The second loop."""
    size = vector.size
    for i in order:
        excess = shares[i] - dot(changes, i * size, vector, 0, size) / products[i]
        add_multiple(vector, 0, excess, steps, i * size, size)
