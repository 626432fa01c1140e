"""Numbering classes, and counting pairs of actual and predicted ones."""

import numpy as np

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.tracing import loop
from fastclf._compute.values import Memory, Value

# Neighbouring rows often hit one cell. Separate tables spare each the wait for the last store.
N_TABLES = 4


@traced_kernel
def count_pairs(
    actual: Memory,
    predicted: Memory,
    weights: Memory | None,
    start: Value,
    stop: Value,
    tables: Memory,
) -> None:
    """Add each row's weight to `tables[t, actual, predicted]`, for some t below `N_TABLES`."""

    def add(row: Value, table: int) -> None:
        tables[table, actual[row], predicted[row]] += 1 if weights is None else weights[row]

    rest = stop - ((stop - start) & (N_TABLES - 1))
    for row in loop(start, rest, N_TABLES):
        for table in range(N_TABLES):
            add(row + table, table)
    for row in loop(rest, stop):
        add(row, 0)


@kernel
def number_few(labels: Array, found: Array, n_found: int, codes: Array) -> int:
    """Number int64 labels by their place in `found`, whose first `n_found` entries are given.

    New labels are appended. Returns how many there then are, or -1 if `found` overflows.
    """
    at = 0
    while at < len(labels):
        vector = simd.load_first(labels, at, len(labels) - at)
        numbers = simd.splat(labels, -1)
        for code in range(n_found):
            numbers = simd.select(vector == found[np.uint32(code)], code, numbers)
        unknown = simd.mask_bits((numbers < 0) & simd.first_lanes(labels, len(labels) - at))
        if unknown == 0:
            simd.store_first(codes, at, numbers, len(labels) - at)
            at += simd.lanes(labels)
        elif n_found < len(found):
            found[n_found] = labels[at + simd.lowest_bit(unknown)]
            n_found += 1
        else:
            return -1
    return n_found
