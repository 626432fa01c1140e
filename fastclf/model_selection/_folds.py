"""Rows of arrays, frames and sparse matrices, cut into the two sides of a fold."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from fastclf._compute import Array


class Fold(NamedTuple):
    train: Array
    test: Array


class Rows(NamedTuple):
    X: Any
    y: Any
    extras: dict[str, Any]  # further arguments of fit


def count_rows(data: Any) -> int | None:
    shape = getattr(data, "shape", None)
    if shape is not None:
        return shape[0] if shape else None
    return len(data) if isinstance(data, list | tuple) else None


def take_rows(data: Any, rows: Array) -> Any:
    if data is None:
        return None
    if isinstance(data, np.ndarray):
        return data[rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    positions = np.flatnonzero(rows) if np.asarray(rows).dtype == bool else np.asarray(rows)
    if hasattr(data, "iloc"):
        return data.iloc[positions]
    table = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(table, nw.DataFrame | nw.Series):
        return table[positions].to_native()
    return [data[row] for row in positions]


def split_rows(estimator: Any, data: Rows, fold: Fold) -> tuple[Rows, Rows]:
    """The training and the test side. Precomputed distances keep the training columns only."""
    n_rows = count_rows(data.X)
    is_pairwise = get_tags(estimator).input_tags.pairwise
    if is_pairwise and getattr(data.X, "shape", None) != (n_rows, n_rows):
        raise ValueError("X should be a square kernel matrix or distance matrix, as an array.")

    def side(rows: Array) -> Rows:
        X = take_rows(data.X, rows)
        extras = {
            name: take_rows(extra, rows) if count_rows(extra) == n_rows else extra
            for name, extra in data.extras.items()
        }
        return Rows(
            take_rows(X.T, fold.train).T if is_pairwise else X, take_rows(data.y, rows), extras
        )

    return side(fold.train), side(fold.test)
