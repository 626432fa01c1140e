"""Rows of whatever is passed on to another estimator: arrays, frames, lists, sparse matrices."""

import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from fastclf._compute import Array

Data: TypeAlias = Any  # only the estimator that gets it knows what it may be
Params: TypeAlias = Mapping[str, Data]  # further arguments of a method, such as `sample_weight`


def count_rows(data: Data) -> int | None:
    """None for what has no rows, such as a number or a string."""
    shape = getattr(data, "shape", None)
    if shape is not None:
        return shape[0] if shape else None
    is_sized = hasattr(data, "__len__") and not isinstance(data, str | bytes | Mapping)
    return len(data) if is_sized else None


def _take_arrow(data: Data, positions: Array) -> Data:
    """Arrow cannot take rows of its string views."""
    pa = sys.modules["pyarrow"]
    if hasattr(data, "columns"):
        taken = [_take_arrow(column, positions) for column in data.columns]
        return pa.table(taken, names=data.column_names)
    is_view = pa.types.is_string_view(data.type)
    return (data.cast(pa.large_string()) if is_view else data).take(positions)


def take_rows(data: Data, rows: Array) -> Data:
    if data is None:
        return None
    positions = np.asarray(rows)
    positions = np.flatnonzero(positions) if positions.dtype == bool else positions.astype(np.intp)
    if isinstance(data, np.ndarray):
        return data.take(positions, axis=0) if data.flags.c_contiguous else data[positions]
    if sparse.issparse(data):
        return data.tocsr()[positions]
    if hasattr(data, "iloc"):
        return data.iloc[positions]
    if type(data).__module__.startswith("pyarrow"):
        return _take_arrow(data, positions)
    table = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(table, nw.DataFrame | nw.Series):
        return table[positions].to_native()
    return [data[row] for row in positions]


def take_columns(matrix: Data, columns: Array) -> Data:
    """Of a precomputed kernel or distance matrix."""
    if hasattr(matrix, "iloc"):
        return matrix.iloc[:, columns]
    return (matrix.tocsr() if sparse.issparse(matrix) else np.asarray(matrix))[:, columns]


def take_params(params: Params, rows: Array, n_rows: int | None) -> dict[str, Data]:
    """Those with an entry for each of `n_rows` are cut down; the others stay whole."""
    return {
        name: take_rows(value, rows) if count_rows(value) == n_rows else value
        for name, value in params.items()
    }
