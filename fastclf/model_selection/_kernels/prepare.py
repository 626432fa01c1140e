"""Filling, scaling and one-hot encoding rows in one pass."""

import math
from typing import NamedTuple

from fastclf._compute import Array
from fastclf._compute.jit import kernel

MISSING, RARE = -1, -2  # codes beside those of the listed categories


class ColumnMap(NamedTuple):
    """Where the input columns go. Code c of categorical column j sets `slots[starts[j] + c]`."""

    numeric: Array
    fill: Array
    offset: Array
    scale: Array
    categorical: Array
    starts: Array
    slots: Array  # -1 for a code without an indicator


@kernel
def prepare_rows(
    X: Array, plan: ColumnMap, start: int, stop: int, slots: Array, out: Array
) -> None:
    """Write the numbers and each category's slot, which is set to 1 if `out` is so wide."""
    for row in range(start, stop):
        for at in range(len(plan.numeric)):
            cell = X[row, plan.numeric[at]]
            filled = plan.fill[at] if math.isnan(cell) else cell
            out[row, at] = (filled - plan.offset[at]) / plan.scale[at]
        for at in range(len(plan.categorical)):
            cell = X[row, plan.categorical[at]]
            slot = plan.slots[plan.starts[at] + (MISSING if math.isnan(cell) else int(cell))]
            slots[row, at] = slot
            if 0 <= slot < out.shape[1]:
                out[row, slot] = 1
