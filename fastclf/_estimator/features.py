"""From any matrix of numbers to the rows that kernels take."""

from collections.abc import Iterable, Sequence
from typing import TypeGuard

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils import check_array

from fastclf._compute import Array
from fastclf._compute.threads import map_rows
from fastclf._data.checks import as_csr
from fastclf._data.rows import BLOCK_CELLS, FLOATS, Dense, Rows, copy_cells
from fastclf._typing import MatrixLike, Sparse

MAX_LENGTH = 2**31 - 1  # rows and columns are indexed with int32


def is_plain(X: object) -> TypeGuard[Array]:
    """Whether X is a non-empty numeric matrix, which needs none of the slow general checks."""
    if type(X) is not np.ndarray and type(X) is not np.memmap:
        return False
    return X.ndim == 2 and X.dtype.kind in "fiub" and X.size > 0


def is_ready(X: object) -> TypeGuard[Array]:
    """Whether kernels can take X as it is. A one-row prediction spends much of its time here."""
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in FLOATS:
        return False
    flags = X.flags
    return flags.c_contiguous and flags.aligned and 0 < X.size <= MAX_LENGTH


def _is_float_csr(X: Sparse) -> TypeGuard[Sparse]:
    is_csr = type(X) in (sparse.csr_array, sparse.csr_matrix)
    return is_csr and X.ndim == 2 and X.dtype in FLOATS and 0 not in X.shape


def check_size(shape: Sequence[int]) -> None:
    if max(shape, default=0) > MAX_LENGTH:
        raise ValueError(
            f"X has shape {shape}, but the limit is {MAX_LENGTH:,} rows or columns; use a sample."
        )


def check_table_shape(shape: tuple[int, int]) -> None:
    check_size(shape)
    if 0 in shape:
        raise ValueError(f"X has shape {shape}, but needs at least 1 sample and 1 feature.")


def _as_dense(X: Array, n_jobs: int | None) -> Dense:
    """Copying by blocks keeps a transposed matrix, as frames give, in cache."""
    rows = Dense(np.asarray(X))
    if rows.is_ready or X.size <= BLOCK_CELLS:
        return rows.take(slice(None))
    out = np.empty(X.shape, rows.dtype)
    map_rows(
        lambda start, stop: copy_cells(X[start:stop], out[start:stop]),
        len(X),
        X.shape[1],
        n_jobs,
        most=max(BLOCK_CELLS // X.shape[1], 64),
    )
    return Dense(out)


def csr_type() -> type[Sparse]:
    """For results: the kind that scikit-learn's `sparse_interface` asks for."""
    wants_array = get_config().get("sparse_interface") == "sparray"
    return sparse.csr_array if wants_array else sparse.csr_matrix


def _is_texts(X: object) -> bool:
    is_flat = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    return is_flat and isinstance(X, Iterable) and isinstance(next(iter(X), None), str)


def read_rows(
    X: MatrixLike,
    owner: str,
    n_jobs: int | None = 1,
    *,
    accept_sparse: bool = False,
    any_order: bool = False,
    in_blocks: bool = False,
) -> Rows:
    """X's own memory where it is usable, else a copy. Masked cells become NaN; none is checked.

    `Csr` explains `any_order`, and `Dense` explains `in_blocks`.
    """
    check_size(getattr(X, "shape", ()))
    if accept_sparse and _is_float_csr(X):
        return as_csr(X, any_order)
    if is_plain(X):
        is_left = in_blocks and X.size > BLOCK_CELLS
        return Dense(np.asarray(X)) if is_left else _as_dense(X, n_jobs)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.result_type(X, np.float32)), np.nan)
    if _is_texts(X):
        raise ValueError(
            f"X is one text for each row, and {owner} needs columns. Put scikit-learn's"
            " TfidfVectorizer in front of it; or, for categories or for compare, make the texts a"
            " column of a data frame."
        )
    matrix = check_array(
        X,
        accept_sparse=accept_sparse and "csr",
        dtype=list(FLOATS),
        ensure_all_finite=False,
        estimator=owner,
        input_name="X",
    )
    return as_csr(matrix, any_order) if sparse.issparse(matrix) else _as_dense(matrix, n_jobs)
