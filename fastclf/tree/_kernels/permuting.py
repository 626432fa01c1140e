"""What one tree loses when a feature's values are shuffled among some rows (Breiman 2001).

Only the features on a row's path can change its leaf, so only those are tried.
"""

from typing import Any

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.atomics import is_cancelled
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, traced, when
from fastclf._compute.values import Memory, Value, cast
from fastclf._data.access import is_sparse
from fastclf._trees._kernels.table import Table, cell_key, feature_at, is_leaf, leading_output, step
from fastclf.tree._kernels.flow import each, repeat_while


def _cell(X: Any, row: Value, feature: Value) -> Value:
    if not is_sparse(X):
        return X.values[row, feature]
    low, high, value = Variable(X.indptr[row]), Variable(X.indptr[row + 1]), Variable(0.0)
    with repeat_while(lambda: low.value < high.value):
        middle = (low.value + high.value) >> 1
        column = X.indices[middle]
        value.value = simd.select(
            column == feature, cast(X.data[middle], types.float64), value.value
        )
        low.value = simd.select(column <= feature, middle + 1, low.value)
        high.value = simd.select(column >= feature, middle, high.value)
    return value.value


@traced
def _add_losses(
    table: Any, root: Value, data: Any, pairs: Any, scratch: Any, cancel: Memory
) -> None:
    (X, codes), (rows, donors), (tried_for, losses) = data, pairs, scratch

    def is_right(start: Value, row: Value, donor: Value, shuffled: Any) -> Value:
        place = Variable(start)
        with repeat_while(lambda: ~is_leaf(table, place.value)):
            feature = feature_at(table, place.value)
            value = _cell(X, simd.select(feature == shuffled, donor, row), feature)
            place.value = step(table, place.value, cell_key(value))
        return cast(leading_output(table, place.value) == codes[row], types.int64)

    for at in each(0, rows.size):
        row, place = rows[at], Variable(root)
        was_right = is_right(root, row, row, -1)
        with repeat_while(lambda: ~is_leaf(table, place.value) & ~is_cancelled(cancel)):
            feature = feature_at(table, place.value)
            with when(tried_for[feature] != row):
                tried_for[feature] = row
                losses[feature] += was_right - is_right(place.value, row, donors[at], feature)
            place.value = step(table, place.value, cell_key(_cell(X, row, feature)))


@kernel
def add_losses(
    table: Table,
    root: int,
    data: tuple[Any, Array],
    pairs: tuple[Array, Array],
    scratch: tuple[Array, Array],
    cancel: Array,
) -> None:
    """Count, by feature, the right answers lost when each row takes its donor's value.

    `data` is (X, labels), `pairs` (rows, donors), and `scratch` (-1s, counts) for each feature.
    """
    _add_losses(table, root, data, pairs, scratch, cancel)
