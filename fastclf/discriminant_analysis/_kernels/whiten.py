"""Whitening a small covariance in one call, since hundreds of classes may each have one."""

from fastclf._compute import Array, linalg
from fastclf._compute.jit import kernel


@kernel
def whiten(covariance: Array, factor: Array, out: Array) -> tuple[int, float]:
    """Fill `out`, which holds zeros, and return the rest of a `Triangle`. `factor` is scratch."""
    size = len(covariance)
    for i in range(size):
        for j in range(size):
            factor[i * size + j] = covariance[i, j]
    linalg.cholesky(factor, size, 0.0)
    for i in range(size):
        reciprocal = factor[i * size + i]
        if not reciprocal > 0:
            return i, 0.0
        out[i, i] = reciprocal
        for k in range(i):
            linalg.axpy(out, i * size, -factor[k * size + i] * reciprocal, out, k * size, k + 1)
    column, worst = 0, 0.0
    for j in range(size):
        inflation = 0.0
        for i in range(j, size):
            inflation += out[i, j] * out[i, j] * covariance[j, j]
        if inflation > worst:
            column, worst = j, inflation
    return column, worst**-0.5
