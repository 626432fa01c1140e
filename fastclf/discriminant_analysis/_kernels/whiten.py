"""Whitening a small covariance in one call, since hundreds of classes may each have one."""

from fastclf._compute import linalg, simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Memory, Value


@traced_kernel
def whiten(covariance: Memory, factor: Memory, out: Memory) -> tuple[Value, Value]:
    """Fill `out`, which holds zeros, and return the rest of a `Triangle`. `factor` is scratch."""
    size = covariance.shape[0]
    for at in loop(0, covariance.size):
        factor[at] = covariance[at]
    linalg.cholesky(factor, size, 0.0)
    first_singular = Variable(size)
    for i in loop(0, size):
        out[i, i] = reciprocal = factor[i * size + i]
        first_singular.value = simd.minimum(
            simd.select(reciprocal > 0.0, size, i), first_singular.value
        )
        for k in loop(0, i):
            linalg.axpy(out, i * size, -factor[k * size + i] * reciprocal, out, k * size, k + 1)
    column, worst = Variable(0), Variable(0.0)
    for j in loop(0, size):
        inflation = Variable(0.0)
        for i in loop(j, size):
            inflation.value += out[i, j] * out[i, j] * covariance[j, j]
        column.value = simd.select(inflation.value > worst.value, j, column.value)
        worst.value = simd.maximum(inflation.value, worst.value)
    is_regular = first_singular.value == size
    residual = simd.select(is_regular, 1.0 / simd.sqrt(worst.value), 0.0)
    return simd.select(is_regular, column.value, first_singular.value), residual
