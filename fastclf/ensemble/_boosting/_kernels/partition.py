"""Divide a node's rows between its children, and add leaf values to the rows' scores."""

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, loop, traced
from fastclf._compute.values import Memory, Value, cast
from fastclf.ensemble._boosting._kernels.histograms import Run

_UNROLL = 4


@traced
def partition(bins: Memory, goes_left: Memory, order: Memory, run: Run, spare: Memory) -> Value:
    """Keep the order on both sides, and return where the right one starts."""
    left, right = Variable(run.start), Variable(0)

    def place(rows: list[Value]) -> None:
        for row, side in [(row, cast(goes_left[bins[row]], types.int64)) for row in rows]:
            order[left.value] = spare[right.value] = row
            left.value += side
            right.value += side ^ 1

    whole = run.start + ((run.stop - run.start) & -_UNROLL)
    for at in loop(run.start, whole, _UNROLL):
        place([order[at + offset] for offset in range(_UNROLL)])
    for at in loop(whole, run.stop):
        place([order[at]])
    width = simd.lanes(order)
    for at in loop(0, right.value & -width, width):
        simd.store(order, left.value + at, simd.load(spare, at))
    for at in loop(right.value & -width, right.value):
        order[left.value + at] = spare[at]
    return left.value


@traced
def number_rows(order: Memory, start: Value, stop: Value) -> None:
    width = simd.lanes(order)
    whole = (stop - start) & -width
    for at in loop(0, whole, width):
        simd.store(order, start + at, simd.lane_numbers(order) + at)
    for at in loop(whole, stop - start):
        order[start + at] = at


@traced
def add_value(scores: Memory, order: Memory, run: Run, value: Value) -> None:
    scores = scores.view(run.first_row)
    for at in loop(run.start, run.stop, unroll=True):
        scores[order[at]] += value


@traced
def total_weight(weights: Memory, order: Memory, run: Run) -> Value:
    total = Variable(0.0)
    for at in loop(run.start, run.stop):
        total.value += weights[run.first_row + order[at]]
    return total.value
