"""Matrices that kernels cannot read as they are, converted a block at a time and never whole.

These are integers, data frames, and slices of columns, such as a mapped file without its labels.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import run_chunks
from fastclf._estimator import columns, features
from fastclf._estimator.base import Estimator

BLOCK_CELLS = 2**16  # as floats, these stay in the cache
_FEWEST_BLOCK_ROWS = 8  # which share one reading of the model
_MOST_COPIED_BY_COLUMN = 8  # NumPy's own loop runs along a row, and is slow if that is short
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def read_rows(model: Estimator, X: Any, reset: bool = False, sparse: bool = False) -> Any:
    """X for the functions here, not yet checked for NaN. A large one is not copied."""
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2 and isinstance(shape[0], int) and shape[0] * shape[1] > BLOCK_CELLS:
        features.check_size(shape)
        if features.is_plain(X):
            model._read_features(X[:1], reset=reset, check_finite=False)
            return np.asarray(X)
        table = None if isinstance(X, np.ndarray) else columns.as_table(X)
        if table is not None and columns.all_numeric(table):
            matrix = table.to_numpy()
            if features.is_plain(matrix):
                if not reset:
                    model._check_fitted()
                model._check_columns(X, table, reset)
                return matrix
    return model._read_features(X, reset=reset, sparse=sparse, check_finite=False)


def is_readable(X: Any) -> bool:
    """Whether kernels can read this result of `read_rows` as it is."""
    if not isinstance(X, np.ndarray):
        return True
    return X.dtype in _FLOATS and (flags := X.flags).c_contiguous and flags.aligned


def as_floats(X: Array) -> Array:
    if is_readable(X):
        return X
    floats = np.empty(X.shape, X.dtype if X.dtype in _FLOATS else np.float64)
    if X.shape[1] > _MOST_COPIED_BY_COLUMN or X.flags.c_contiguous:
        floats[:] = X
    else:
        for column in range(X.shape[1]):
            floats[:, column] = X[:, column]
    return floats


def float_blocks(
    X: Array, start: int, stop: int, multiple: int = 1
) -> Iterator[tuple[slice, Array]]:
    """The rows from `start` to `stop`, as (slice, floats) pairs."""
    size = stop - start
    if not is_readable(X):
        size = (BLOCK_CELLS // (X.shape[1] * multiple) + 1) * multiple
    for first in range(start, stop, size):
        rows = slice(first, min(first + size, stop))
        yield rows, as_floats(X[rows])


def map_blocks(function: Callable[[Array], Array | None], X: Array, n_threads: int) -> Array | None:
    """`function(block)` for each block of rows, end to end; None if any result is None."""
    size = max(2 * BLOCK_CELLS // X.shape[1], _FEWEST_BLOCK_ROWS)
    head = function(as_floats(X[:1]))
    if head is None:
        return None
    out, failures = np.empty((len(X), *head.shape[1:]), head.dtype), []

    def map_block(start: int, stop: int, _: int) -> None:
        result = function(as_floats(X[start:stop]))
        if result is None:
            failures.append(start)
        else:
            out[start:stop] = result

    run_chunks(map_block, len(X), size, n_threads)
    return None if failures else out


def check_finite(X: Any, names: Array | None) -> None:
    if is_readable(X):
        features.check_finite(X, names)
    elif not np.isfinite([X.min(), X.max()]).all():
        features.check_finite(as_floats(X), names)
