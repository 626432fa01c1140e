"""Find the bin of each cell."""

from collections.abc import Callable

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Memory, Value, cast
from fastclf.ensemble._boosting._kernels.layout import BINS, DenseCells

_ABREAST, _BLOCK_ROWS = 4, 256


def find_bins(
    value_of: Callable[[Value], Value],
    count: Value,
    search_trees: Memory,
    column: Value,
    put: Callable[[Value, Value], None],
) -> None:
    """For traced code: `put(at, bin)` for `value_of(at)`, at least once for each `at` < `count`.

    A row of `search_trees` has the cuts in Eytzinger's order, so that a step needs no branch, and
    in front of them the number of steps that reach all.
    """
    cuts = search_trees.view(column * BINS)
    n_steps = cast(cuts[0], types.int64)
    for first in loop(0, count, _ABREAST):
        places = [simd.minimum(first + lane, count - 1) for lane in range(_ABREAST)]
        values = [cast(value_of(at), types.float64) for at in places]
        nodes = [Variable(BINS >> n_steps) for _ in places]
        for _ in loop(0, n_steps):
            for node, value in zip(nodes, values, strict=True):
                node.value += node.value + ~(value <= cuts[node.value])
        for at, node, value in zip(places, nodes, values, strict=True):
            put(at, simd.select(value != value, 0, node.value - (BINS - 1)))


@traced_kernel
def bin_rows(
    X: Memory,
    rows: Memory,
    start: Value,
    stop: Value,
    search_trees: Memory,
    offset: Value,
    out: DenseCells[Memory],
) -> None:
    """Bin `rows[start:stop]` of X, or those rows if `rows` is empty, as rows from `offset` on.

    `out.by_row` starts as zeros.
    """
    by_column, by_row, bundle_starts, digits = out
    for first in loop(start, stop, _BLOCK_ROWS):
        count, target = simd.minimum(stop - first, _BLOCK_ROWS), offset + first
        for column in loop(0, X.shape[1]):

            def value_of(at: Value) -> Value:
                row = Variable(first + at)
                with when(rows.size > 0):
                    row.value = rows[first + at]
                return X[row.value, column]

            def put(at: Value, found: Value) -> None:
                by_column[column, target + at] = found

            find_bins(value_of, count, search_trees, column, put)
        for bundle in loop(0, by_row.shape[1]):
            for at in loop(bundle_starts[bundle], bundle_starts[bundle + 1]):
                column, lowest, place = digits[at, 0], digits[at, 1], digits[at, 3]
                for row in loop(target, simd.minimum(target + count, by_row.shape[0])):
                    by_row[row, bundle] += (by_column[column, row] - lowest) * place
