"""exp, log and tanh as polynomials, for vectors and scalars of float32 and float64.

Numba leaves NumPy's versions scalar. These have a relative error below four times the type's
machine epsilon, and pass NaN on. Arguments are reduced as in Cody and Waite, Software Manual
for the Elementary Functions (1980); the polynomials are Taylor's. The reduction depends on the
order of its additions, so a kernel compiled with `REORDER_SUMS` must not use them.
"""

import math
from typing import NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.tracing import traced
from fastclf._compute.values import Value


class _Format(NamedTuple):
    integer: types.Type
    mantissa_bits: int
    bias: int
    ln2_head: float  # short enough that its product with any exponent is exact
    ln2_tail: float
    exp_floor: float
    exp_ceiling: float
    exp_degree: int
    log_terms: int


_FORMATS = {
    32: _Format(types.int32, 23, 127, 0.693359375, -2.1219444005469057e-4, -86.0, 89.0, 7, 5),
    64: _Format(
        types.int64, 52, 1023, 0.6931471803691238, 1.9082149292705877e-10, -707.0, 710.0, 13, 10
    ),
}


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    """Horner's rule, lowest coefficient first."""
    total = simd.convert(coefficients[-1], x)
    for coefficient in reversed(coefficients[:-1]):
        total = simd.fma(total, x, coefficient)
    return total


def _reduce(x: Value, power_shift: int) -> tuple[Value, Value]:
    """Split x into n ln 2 + r with |r| <= ln 2 / 2; return r and 2 ** (n + power_shift)."""
    form = _FORMATS[x.bits]
    # Adding this rounds to an integer, and leaves the biased exponent in the low bits.
    rounder = 1.5 * 2.0**form.mantissa_bits + form.bias + power_shift
    shifted = simd.fma(x, 1 / math.log(2), rounder)
    n = shifted - rounder
    r = simd.fma(n, -form.ln2_tail, simd.fma(n, -form.ln2_head, x))
    bits = simd.convert(simd.reinterpret(shifted, form.integer) << form.mantissa_bits, form.integer)
    return r, simd.reinterpret(bits, x)


@traced
def exp(x: Value) -> Value:
    """Zero below -707 (float32: -86), so that the result is never a slow denormal."""
    form = _FORMATS[x.bits]
    # Half the power and twice the polynomial keep the largest exponent representable.
    r, half_power = _reduce(simd.minimum(form.exp_ceiling, simd.maximum(form.exp_floor, x)), -1)
    doubled = _polynomial(r, [2 / math.factorial(k) for k in range(form.exp_degree + 1)])
    return simd.select(x < form.exp_floor, 0.0, doubled * half_power)


@traced
def tanh(x: Value) -> Value:
    degree = _FORMATS[x.bits].exp_degree
    r, power = _reduce(simd.maximum(-40.0, -2.0 * simd.absolute(x)), 0)
    tail = _polynomial(r, [1 / math.factorial(k) for k in range(2, degree + 1)])
    exp_minus_one = simd.fma(simd.fma(r * r, tail, r), power, power - 1.0)
    return simd.copysign(exp_minus_one / (exp_minus_one + 2.0), x)


@traced
def log(x: Value) -> Value:
    form = _FORMATS[x.bits]
    is_denormal = x < 2.0 ** (1 - form.bias)
    normal = simd.select(is_denormal, x * 2.0**form.mantissa_bits, x)
    # Write x as 2 ** n * m with m in [sqrt(1/2), sqrt(2)); then log m = 2 atanh((m-1) / (m+1)).
    bits = simd.reinterpret(normal, form.integer)
    root_half = simd.reinterpret(simd.convert(math.sqrt(0.5), x), form.integer)
    exponent = (bits - root_half) >> form.mantissa_bits
    m = simd.reinterpret(simd.convert(bits - (exponent << form.mantissa_bits), form.integer), x)
    n = simd.convert(simd.convert(exponent, types.int32), x)
    n = simd.select(is_denormal, n - form.mantissa_bits, n)
    s = (m - 1.0) / (m + 1.0)
    log_m = s * _polynomial(s * s, [2 / (2 * k + 1) for k in range(form.log_terms)])
    result = simd.fma(n, form.ln2_head, simd.fma(n, form.ln2_tail, log_m))
    result = simd.select(x < math.inf, result, x)
    return simd.select(x < 0.0, math.nan, simd.select(x == 0.0, -math.inf, result))


@traced
def log1p(x: Value) -> Value:
    """log(1 + x) for finite x > -1, accurate near zero."""
    rounded = x + 1.0
    return log(rounded) + (x - (rounded - 1.0)) / rounded
