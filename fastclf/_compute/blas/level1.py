"""Dot products and scaled sums for compiled code."""

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Memory, Value


@traced
def dot(first: Memory, first_at: Value, second: Memory, second_at: Value, count: Value) -> Value:
    lanes = simd.lanes(float)
    span = 4 * lanes
    totals = Variable(simd.splat(float, 0, span))
    whole = count // span * span
    for at in loop(0, whole, span):
        left = simd.convert(simd.load(first, first_at + at, span), float)
        right = simd.convert(simd.load(second, second_at + at, span), float)
        totals.value = simd.fma(left, right, totals.value)
    rest = Variable(simd.splat(float, 0))
    for at in loop(whole, count, lanes):
        left = simd.convert(simd.load_first(first, first_at + at, count - at, lanes), float)
        right = simd.convert(simd.load_first(second, second_at + at, count - at, lanes), float)
        rest.value = simd.fma(left, right, rest.value)
    return simd.sum_lanes(totals.value) + simd.sum_lanes(rest.value)


@traced
def axpy(
    out: Memory, out_at: Value, factor: Value, source: Memory, at: Value, count: Value
) -> None:
    lanes = simd.lanes(out)
    whole = count // lanes * lanes
    for i in loop(0, whole, lanes):
        cells = simd.load(source, at + i)
        simd.store(out, out_at + i, simd.fma(factor, cells, simd.load(out, out_at + i)))
    for i in loop(whole, count):
        out[out_at + i] = simd.fma(simd.convert(factor, out), source[at + i], out[out_at + i])
