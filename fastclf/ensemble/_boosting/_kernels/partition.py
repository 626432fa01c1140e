"""Divide a node's rows between its children."""

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, loop, repeat_while
from fastclf._compute.values import Memory, Value, cast
from fastclf.ensemble._boosting._kernels.histograms import Run
from fastclf.ensemble._boosting._kernels.layout import SparseCells

_UNROLL = 4


def partition(bins: Memory, goes_left: Memory, run: Run, spare: Memory) -> Value:
    """Keep the order on both sides, and return where the right one starts."""
    order, left, right = run.order, Variable(run.start), Variable(0)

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
    for at in loop(0, right.value, width):
        # The rows after the run must stay as they are.
        is_inside = simd.lane_numbers(order) < simd.minimum(right.value - at, width)
        rows = simd.select(is_inside, simd.load(spare, at), simd.load(order, left.value + at))
        simd.store(order, left.value + at, rows)
    return left.value


def number_rows(order: Memory, count: Value) -> None:
    for at in loop(0, count, simd.lanes(order)):
        simd.store(order, at, simd.lane_numbers(order) + at)


def flip_cells(
    cells: SparseCells[Memory], column: Value, common: Value, start: Value, stop: Value, out: Memory
) -> None:
    """Flip the bits of `out` in which these rows' bins differ from the common one."""
    end = cells.column_starts[column + 1]
    low, high = Variable(cells.column_starts[column]), Variable(end)
    with repeat_while(lambda: low.value < high.value):
        middle = (low.value + high.value) >> 1
        is_before = cells.column_rows[middle] < start
        low.value = simd.select(is_before, middle + 1, low.value)
        high.value = simd.select(is_before, high.value, middle)
    with repeat_while(
        lambda: (low.value < end) & (cells.column_rows[simd.minimum(low.value, end - 1)] < stop)
    ):
        out[cells.column_rows[low.value] - start] ^= cells.column_bins[low.value] ^ common
        low.value += 1
