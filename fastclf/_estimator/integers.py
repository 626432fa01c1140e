"""Refusing integers so large that neighbouring ones become one float."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fastclf._estimator.cells import Column, Kind
from fastclf._estimator.columns import Table, as_table
from fastclf._typing import MatrixLike


def _columns(X: MatrixLike | Table, among: list[int] | None) -> Iterator[Column]:
    if sparse.issparse(X):
        yield Column("its stored cells", sparse.coo_array(X).data)
    elif table := X if isinstance(X, Table) else as_table(X):
        yield from map(table.column, among or range(table.shape[1]))
    else:
        matrix = np.asarray(X)
        yield from (Column(f"column {at}", matrix[:, at]) for at in among or range(matrix.shape[1]))


def refuse_merged_integers(
    X: MatrixLike | Table, cure: str, among: list[int] | None = None
) -> None:
    """Rounding may join the odd pair of timestamps, but it wipes out a run of identifiers."""
    for column in _columns(X, among):
        if column.kind is not Kind.NUMBERS or column.cells.dtype.kind == "f":
            continue
        distinct = np.array(column.present, object) if column.levels else np.unique(column.cells)
        if len(np.unique(distinct.astype(np.float64))) < 0.99 * len(distinct):
            raise ValueError(
                f"X has integers such as {np.abs(distinct).max()} in {column.title}, too large for"
                f" floats to tell apart. If they are codes, {cure}; if quantities, subtract the"
                " smallest."
            )
