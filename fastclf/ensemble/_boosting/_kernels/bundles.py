"""Columns of few bins share a byte of a row, as its digits, so that one addition enters them all.

A *bundle's* histogram is the joint one of its columns, and each column's is a margin of that.
"""

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Memory, Value
from fastclf.ensemble._boosting._kernels.histograms import add_to_bin, bin_at, fold_pairs, take


def take_margin(joint: Memory, place: Value, radix: Value, out: Memory) -> None:
    """Sum the highest digit's bins into `out`, and leave the joint bins of the lower digits."""
    zeros = simd.splat(joint, 0, 4)
    total = Variable(simd.splat(joint, 0, 2))
    for at in loop(0, place):
        total.value += bin_at(joint, at)
    simd.store(out, 0, total.value)
    for digit in loop(1, radix):
        block, totals = joint.view(2 * digit * place), Variable(zeros)
        for at in loop(0, 2 * (place & -2), 4):
            pairs = take(block, at, 4)
            totals.value += pairs
            simd.store(joint, at, simd.load(joint, at, 4) + pairs)
        total.value = fold_pairs(totals.value)
        with when(place & 1):
            pair = take(block, 2 * place - 2, 2)
            total.value += pair
            add_to_bin(joint, place - 1, pair)
        simd.store(out, 2 * digit, total.value)
