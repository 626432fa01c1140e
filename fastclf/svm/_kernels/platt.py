"""Probabilities: the sums that fit a sigmoid, and the coupling of pairs into classes."""

from typing import Any

from fastclf._compute import Array, simd, vmath
from fastclf._compute.jit import REORDER_SUMS, kernel
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Memory
from fastclf.svm._kernels.votes import pair_index


@traced
def _sigmoid_sums(values: Memory, target: Any, slope: Any, offset: Any, out: Memory) -> None:
    sums = [Variable(simd.splat(values, 0)) for _ in range(6)]
    for at in loop(0, values.size, simd.lanes(values)):
        value = simd.load_first(values, at, values.size - at)
        logit = simd.fma(value, slope, offset)
        small = vmath.exp(-simd.absolute(logit))
        larger = 1.0 / (1.0 + small)
        loss = simd.maximum(logit, 0.0) + (target - 1.0) * logit - vmath.log(larger)
        excess = target - simd.select(logit < 0.0, larger, small * larger)
        spread = small * larger * larger
        terms = loss, excess * value, excess, spread * value * value, spread * value, spread
        for total, term in zip(sums, terms, strict=True):
            total.value += simd.select(simd.first_lanes(values, values.size - at), term, 0.0)
    for index, total in enumerate(sums):
        out[index] = simd.sum_lanes(total.value)


@kernel
def sigmoid_sums(values: Array, target: float, slope: float, offset: float, out: Array) -> None:
    """Cross-entropy of 1 / (1 + exp(slope * value + offset)), its gradient and its Hessian."""
    _sigmoid_sums(values, target, slope, offset, out)


@kernel(fastmath=REORDER_SUMS)
def couple(pairwise: Array, system: Array, out: Array) -> None:
    """Minimise sum (r[j,i] p[i] - r[i,j] p[j]) ** 2 over distributions p, for each row.

    This is the second method of Wu, Lin and Weng (JMLR 5, 2004). With Q the quadratic form and e
    all ones, p is proportional to the solution of (Q + ee')p = e, found here by Cholesky.
    """
    n_rows, size = out.shape
    for row in range(n_rows):
        p = out[row]
        for i in range(size):
            system[i, i] = 1.0
            for j in range(i):
                r = pairwise[pair_index(j, i, size), row]
                system[i, j] = 1 - r * (1 - r)
                system[i, i] += r * r
                system[j, j] += (1 - r) * (1 - r)
        for i in range(size):
            own = system[i]
            for j in range(i + 1):
                other, rest = system[j], own[j]
                for k in range(j):
                    rest -= own[k] * other[k]
                own[j] = rest / other[j] if j < i else rest**0.5
            rest = 1.0
            for k in range(i):
                rest -= own[k] * p[k]
            p[i] = rest / own[i]
        total = 0.0
        for i in range(size - 1, -1, -1):
            p[i] /= system[i, i]
            for k in range(i):
                p[k] -= system[i, k] * p[i]
            p[i] = max(p[i], 1e-300)
            total += p[i]
        for i in range(size):
            p[i] /= total
