"""Counting pairs of actual and predicted classes."""

from typing import Any

from fastclf._compute import Array
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import loop, traced

# Neighbouring rows often hit one cell. Separate tables spare each the wait for the last store.
N_TABLES = 4


@traced
def _count(actual: Any, predicted: Any, weights: Any, start: Any, stop: Any, tables: Any) -> None:
    _, height, width = tables.shape

    def add(row: Any, table: int) -> None:
        cell = (height * table + actual[row]) * width + predicted[row]
        tables[cell] += 1 if weights is None else weights[row]

    rest = stop - ((stop - start) & (N_TABLES - 1))
    for row in loop(start, rest, N_TABLES):
        for table in range(N_TABLES):
            add(row + table, table)
    for row in loop(rest, stop):
        add(row, 0)


@kernel
def count_pairs(
    actual: Array, predicted: Array, weights: Array | None, start: int, stop: int, tables: Array
) -> None:
    """Add each row's weight to `tables[t, actual, predicted]`, for some t below `N_TABLES`."""
    _count(actual, predicted, weights, start, stop, tables)
