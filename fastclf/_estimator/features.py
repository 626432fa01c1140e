"""Feature matrices as kernels need them: C-contiguous float32 or float64, or CSR."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from fastclf._compute import Array
from fastclf._compute.threads import chunk_size, run_chunks, thread_count
from fastclf._estimator._kernels import scan

MAX_LENGTH = 2**31 - 1  # rows and columns are indexed with int32
_BLOCK_CELLS = 2**15
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def contiguous(array: Any, dtype: Any = None) -> Array:
    """The array itself if kernels can read it, else a copy that they can."""
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.aligned else array.copy()


def is_plain(X: Any) -> bool:
    """Whether X is a non-empty numeric matrix, which needs none of the slow general checks."""
    return type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.dtype.kind in "fiub" and X.size


def is_ready(X: Any) -> bool:
    """Whether kernels can take X as it is. A one-row prediction spends much of its time here."""
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in _FLOATS:
        return False
    flags = X.flags
    return flags.c_contiguous and flags.aligned and 0 < X.size <= MAX_LENGTH


def _is_float_csr(X: Any) -> bool:
    is_csr = type(X) in (sparse.csr_array, sparse.csr_matrix)
    return is_csr and X.ndim == 2 and X.dtype in _FLOATS and 0 not in X.shape


def check_size(shape: Sequence[int]) -> None:
    if max(shape, default=0) > MAX_LENGTH:
        raise ValueError(
            f"X has shape {shape}, but the limit is {MAX_LENGTH:,} rows or columns; use a sample."
        )


def check_table_shape(shape: tuple[int, int]) -> None:
    check_size(shape)
    if 0 in shape:
        raise ValueError(f"X has shape {shape}, but needs at least 1 sample and 1 feature.")


def _float_rows(X: Array, n_jobs: int | None) -> Array:
    """X as C-ordered floats. Copying by blocks keeps a transposed one, as frames give, in cache."""
    dtype = X.dtype if X.dtype in _FLOATS else np.float64
    if X.size <= _BLOCK_CELLS or (X.dtype == dtype and X.flags.c_contiguous):
        return contiguous(X, dtype)
    rows = np.empty(X.shape, dtype)
    run_chunks(
        lambda start, stop, _: np.copyto(rows[start:stop], X[start:stop], "unsafe"),
        len(X),
        max(_BLOCK_CELLS // X.shape[1], 64),
        thread_count(n_jobs),
    )
    return rows


def _as_csr(X: Any) -> Any:
    """Canonical CSR with checked indices, which SciPy's constructors take on trust."""
    X = sparse.csr_array(X)
    try:
        X.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"X is a malformed sparse matrix ({error}); build it anew.") from error
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    X.data, X.indices, X.indptr = map(contiguous, (X.data, X.indices, X.indptr))
    return X


def as_matrix(X: Any, owner: str, accept_sparse: bool = False, n_jobs: int | None = 1) -> Any:
    """X itself where it is usable, else a copy. Masked cells become NaN; none is checked yet."""
    check_size(getattr(X, "shape", ()))
    if accept_sparse and _is_float_csr(X):
        return _as_csr(X)
    if not is_plain(X):
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.result_type(X, np.float32)), np.nan)
        X = check_array(
            X,
            accept_sparse=accept_sparse and "csr",
            dtype=list(_FLOATS),
            ensure_all_finite=False,
            estimator=owner,
            input_name="X",
        )
        if sparse.issparse(X):
            return _as_csr(X)
    return _float_rows(X, n_jobs)


def column_title(column: int, names: Sequence[Any] | Array | None) -> str:
    return f"column {column}" if names is None else f"column {names[column]!r}"


def check_finite(
    X: Any, names: Array | None = None, *, allow_nan: bool = False, n_jobs: int | None = None
) -> None:
    """Raise an error that names the first cell holding infinity or, unless allowed, NaN."""
    is_dense = isinstance(X, np.ndarray)
    values = X.reshape(-1) if is_dense else X.data
    if len(values) <= _BLOCK_CELLS and not scan.has_nonfinite(values, 0, len(values), allow_nan):
        return
    size = chunk_size(len(values), 0.15, 16)
    faulty: list[int] = []

    def scan_chunk(start: int, stop: int, _: int) -> None:
        if scan.has_nonfinite(values, start, stop, allow_nan):
            faulty.append(start)

    run_chunks(scan_chunk, len(values), size, 1 if len(values) <= size else thread_count(n_jobs))
    if not faulty:
        return
    chunk = values[min(faulty) :][:size]
    at = min(faulty) + int(np.argmax(np.isinf(chunk) if allow_nan else ~np.isfinite(chunk)))
    if is_dense:
        row, column = divmod(at, X.shape[1])
    else:
        row, column = int(np.searchsorted(X.indptr, at, "right")) - 1, X.indices[at]
    place = f"{column_title(column, names)}, row {row}"
    if np.isinf(values[at]):
        raise ValueError(f"Input X contains infinity in {place}; clip it or drop the row.")
    raise ValueError(
        f"Input X contains NaN (a missing value) in {place}. Fill such cells, for instance with"
        " fastclf.KNNImputer, or use a tree or a forest, which accept them."
    )
