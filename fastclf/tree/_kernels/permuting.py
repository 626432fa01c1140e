"""What one tree loses when a feature's values are shuffled among some rows (Breiman 2001).

Only the features on a row's path can change its leaf, so only those are tried.
"""

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.atomics import is_cancelled
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop, repeat_while, when
from fastclf._compute.values import Index, Memory, Value, cast
from fastclf._data.access import TracedRows, is_sparse
from fastclf._trees._kernels.bisection import last_where
from fastclf._trees._kernels.table import (
    NodeTable,
    cell_key,
    feature_at,
    is_leaf,
    leading_output,
    step,
)


def _cell(X: TracedRows, row: Value, feature: Value) -> Value:
    if not is_sparse(X):
        return X.values[row, feature]
    start, count, value = X.indptr[row], X.indptr[row + 1] - X.indptr[row], Variable(0.0)
    at = last_where(lambda at: X.indices[at] <= feature, start, count)
    with when(count > 0):
        value.value = simd.select(X.indices[at] == feature, X.data[at], 0.0)
    return value.value


@traced_kernel
def add_losses(
    table: NodeTable[Memory],
    tree: Value,
    X: TracedRows,
    codes: Memory,
    weights: Memory,
    rows: Memory,
    donors: Memory,
    tried_for: Memory,
    losses: Memory,
    cancel: Memory,
) -> None:
    """Add up, by feature, the right answers lost when each row takes its donor's value.

    `tried_for` starts as -1 for each feature.
    """

    def is_right(start: Value, row: Value, donor: Value, shuffled: Index) -> Value:
        place = Variable(start)
        with repeat_while(lambda: ~is_leaf(table, place.value)):
            feature = feature_at(table, place.value)
            value = _cell(X, simd.select(feature == shuffled, donor, row), feature)
            place.value = step(table, place.value, cell_key(value))
        return cast(leading_output(table, place.value) == codes[row], types.int64)

    root = table.roots[tree]
    for at in loop(0, rows.size):
        row, place = rows[at], Variable(root)
        was_right = is_right(root, row, row, -1)
        with repeat_while(lambda: ~is_leaf(table, place.value) & ~is_cancelled(cancel)):
            feature = feature_at(table, place.value)
            with when(tried_for[feature] != row):
                tried_for[feature] = row
                loss = was_right - is_right(place.value, row, donors[at], feature)
                losses[feature] += loss * weights[row]
            place.value = step(table, place.value, cell_key(_cell(X, row, feature)))
