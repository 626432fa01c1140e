"""Checks of rows: that sparse indices are in bounds, and that values are finite.

A kernel that reads every value anyway may notice NaN and infinity itself, and return False. Its
driver then calls `check_finite`, which names the cell; if that returns, a result overflowed.
"""

from collections.abc import Sequence

import numpy as np

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel
from fastclf._compute.threads import map_rows
from fastclf._data.rows import Csr, Dense, Rows, contiguous
from fastclf._typing import Sparse

ColumnNames = Sequence[object] | Array | None
_MALFORMED, _UNORDERED, _CANONICAL = range(3)
_SCANNED_AT_ONCE = 2**15


@kernel
def _inspect_indices(indices: Array, indptr: Array, n_columns: int, any_order: bool) -> int:
    falls = 0
    for row in range(1, len(indptr)):
        falls |= indptr[np.uint64(row)] < indptr[np.uint64(row - 1)]
    least, greatest = np.int32(0), np.int32(0)
    for cell in range(len(indices)):
        least, greatest = min(least, indices[cell]), max(greatest, indices[cell])
    if falls or indptr[0] != 0 or least < 0 or greatest >= n_columns:
        return _MALFORMED
    if any_order:
        return _UNORDERED
    # Rows are in order if the columns fail to rise only where a row starts.
    for cell in range(1, len(indices)):
        falls += indices[np.uint64(cell)] <= indices[np.uint64(cell - 1)]
    for row in range(1, len(indptr) - 1):
        start = indptr[row]
        if 0 < start < indptr[row + 1]:
            falls -= indices[start] <= indices[start - 1]
    return _UNORDERED if falls else _CANONICAL


def as_csr(matrix: Sparse, any_order: bool = False) -> Csr:
    """A matrix of floats with its indices checked, which SciPy's constructors take on trust.

    Unless `any_order` will do, as for products, columns are sorted and repeats summed in a copy.
    """
    data, indices, indptr = matrix.data, matrix.indices, matrix.indptr
    (n_rows, n_columns), state = matrix.shape, _MALFORMED
    is_flat = data.ndim == indices.ndim == 1 and indptr.shape == (n_rows + 1,)
    if is_flat and 0 <= indptr[-1] <= len(data) == len(indices):
        indices = indices[: indptr[-1]]
        if indices.dtype != np.int32:  # narrowing must not wrap an index back into range
            indices = indices.clip(-1, n_columns)
        parts = contiguous(indices, np.int32), contiguous(indptr, np.int64)
        rows = Csr(contiguous(data[: len(indices)]), *parts, int(n_columns))
        state = _inspect_indices(*parts, rows.n_columns, any_order)
    if state == _MALFORMED:
        raise ValueError(
            "X is a malformed sparse matrix (its indices do not fit its shape); build it anew."
        )
    if state == _CANONICAL or any_order:
        return rows
    ordered = rows.to_matrix().copy()
    ordered.sum_duplicates()
    return Csr.of(ordered)


@kernel
def _has_nonfinite(values: Array, start: int, stop: int, allow_nan: bool) -> bool:
    found = simd.splat(values, 0) != 0
    for at in range(start, stop, simd.lanes(values)):
        vector = simd.load_first(values, at, stop - at)
        found |= (simd.absolute(vector) == np.inf) | ((vector != vector) & (not allow_nan))
    return simd.mask_bits(found) != 0


def column_title(column: int, names: ColumnNames) -> str:
    return f"column {column}" if names is None else f"column {names[column]!r}"


def cell_title(X: Rows, at: int, names: ColumnNames, first_row: int = 0) -> str:
    """The column and row of the stored cell at a flat offset."""
    if isinstance(X, Dense):
        row, column = divmod(at, X.shape[1])
    else:
        row, column = int(X.indptr.searchsorted(at, "right")) - 1, X.indices[at]
    return f"{column_title(column, names)}, row {first_row + row}"


def check_finite(
    X: Rows, names: ColumnNames = None, *, allow_nan: bool = False, n_jobs: int | None = None
) -> None:
    """Raise an error that names the first cell holding infinity or, unless allowed, NaN."""
    if isinstance(X, Csr) or X.is_ready:
        values = X.data if isinstance(X, Csr) else X.values.reshape(-1)
        if len(values) <= _SCANNED_AT_ONCE:
            if not _has_nonfinite(values, 0, len(values), allow_nan):
                return
        elif not any(
            map_rows(
                lambda *run: _has_nonfinite(values, *run, allow_nan), len(values), 0.15, n_jobs
            )
        ):
            return
    for rows, block in X.blocks(0, X.shape[0]):
        values = block.data if isinstance(block, Csr) else block.values.reshape(-1)
        if _has_nonfinite(values, 0, len(values), allow_nan):
            at = int(np.argmax(np.isinf(values) if allow_nan else ~np.isfinite(values)))
            _refuse(values[at], cell_title(block, at, names, rows.start))


def _refuse(value: float, place: str) -> None:
    if np.isinf(value):
        raise ValueError(f"Input X contains infinity in {place}; clip it or drop the row.")
    raise ValueError(
        f"Input X contains NaN (a missing value) in {place}. Fill such cells, for instance with"
        " fastclf.KNNImputer, or use trees, a forest or boosting, which accept them."
    )
