"""`Dense` and `Csr`: named tuples that drivers slice and kernels take as arguments.

In traced code the same classes hold stand-ins for their fields; `access` works on those.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from fastclf._compute import Array

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
BLOCK_CELLS = 2**16  # as floats, these stay in the cache
UNWEIGHTED = np.empty(0)  # the weights of rows that each count once, for `access.row_weight`
_MOST_COPIED_BY_COLUMN = 8  # NumPy's own loop runs along a row, and is slow if that is short


def contiguous(array: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """The array itself if kernels can read it, else a copy that they can."""
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.aligned else array.copy()


def copy_cells(source: Array, out: Array) -> Array:
    if source.shape[1] > _MOST_COPIED_BY_COLUMN or source.flags.c_contiguous:
        out[:] = source
    else:
        for column in range(source.shape[1]):
            out[:, column] = source[:, column]
    return out


class Dense(NamedTuple):
    """C-ordered float32 or float64, possibly the caller's own array.

    A reader asked for rows `in_blocks` may leave any numeric matrix here, such as integers or a
    slice of a mapped file's columns. Kernels may then see only what `blocks` and `take` give.
    """

    values: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype:
        """Of the values that kernels see."""
        return self.values.dtype if self.values.dtype in FLOATS else FLOATS[0]

    @property
    def row_cells(self) -> float:
        """The cells stored for an average row, from which costs are estimated."""
        return self.values.shape[1]

    @property
    def is_ready(self) -> bool:
        flags = self.values.flags
        return self.values.dtype in FLOATS and flags.c_contiguous and flags.aligned

    def take(self, rows: slice | Array) -> Dense:
        """A view if that will do, else a copy."""
        values = self.values
        taken = Dense(values[rows] if isinstance(rows, slice) else values.take(rows, 0))
        if taken.is_ready:
            return taken
        return Dense(copy_cells(taken.values, np.empty(taken.shape, self.dtype)))

    def blocks(self, start: int, stop: int, multiple: int = 1) -> Iterator[tuple[slice, Dense]]:
        """These rows as (slice, rows) pairs: all at once, unless they need converting."""
        size = (BLOCK_CELLS // (self.shape[1] * multiple) + 1) * multiple
        for rows in _slices(start, stop, stop - start if self.is_ready else size):
            yield rows, self.take(rows)

    def to_array(self) -> Array:
        return self.take(slice(None)).values

    def to_matrix(self) -> Array:
        """As users and stored models hold it."""
        return self.to_array()

    def densified(self, few_cells: int = 0) -> Dense:
        return self


class Csr(NamedTuple):
    """Float32 or float64 `data`, int32 `indices` and int64 `indptr`, which starts at zero.

    Each row's columns ascend without repeats, unless a reader was told that `any_order` will do.
    """

    data: Array
    indices: Array
    indptr: Array
    n_columns: int

    @classmethod
    def of(cls, matrix: sparse.csr_array | sparse.csr_matrix) -> Csr:
        """The rows of a matrix that is known to be sound; `checks.as_csr` is for any other."""
        return cls(
            contiguous(matrix.data[: matrix.nnz]),
            contiguous(matrix.indices[: matrix.nnz], np.int32),
            contiguous(matrix.indptr, np.int64),
            int(matrix.shape[1]),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.n_columns

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def row_cells(self) -> float:
        return len(self.data) / max(self.shape[0], 1)

    def take(self, rows: slice | Array) -> Csr:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            return Csr.of(self.to_matrix()[rows])
        start, stop, _ = rows.indices(self.shape[0])
        indptr = self.indptr[start : max(start, stop) + 1]
        cells = slice(indptr[0], indptr[-1])
        return Csr(self.data[cells], self.indices[cells], indptr - indptr[0], self.n_columns)

    def with_columns(self, columns: Array) -> Csr:
        """Some sorted columns, at a cost independent of the width."""
        places = np.searchsorted(columns, self.indices)
        kept = np.append(columns, -1)[places] == self.indices
        starts = np.append(0, np.cumsum(kept))[self.indptr]
        return Csr(self.data[kept], places[kept].astype(np.int32), starts, max(len(columns), 1))

    def blocks(self, start: int, stop: int, multiple: int = 1) -> Iterator[tuple[slice, Csr]]:
        yield slice(start, stop), self.take(slice(start, stop))

    def to_array(self) -> Array:
        return self.to_matrix().toarray()

    def to_matrix(self) -> sparse.csr_array:
        """Shares `data`. SciPy wants one index type, and narrowing `indptr` copies the least."""
        indptr = self.indptr.astype(np.int32) if len(self.data) < 2**31 else self.indptr
        return sparse.csr_array((self.data, self.indices, indptr), self.shape)

    def densified(self, few_cells: int = 2**20) -> Rows:
        """Dense rows if they are few or at least a third full, which at most doubles their size."""
        is_worth_it = self.shape[0] * self.n_columns <= max(few_cells, 3 * len(self.data))
        return Dense(self.to_array()) if is_worth_it else self


Rows: TypeAlias = Dense | Csr


def _slices(start: int, stop: int, size: int) -> Iterator[slice]:
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size or 1))


def as_rows(matrix: Array | sparse.csr_array | sparse.csr_matrix) -> Rows:
    """The rows of a sound matrix, such as one from `to_matrix`."""
    return Dense(matrix) if isinstance(matrix, np.ndarray) else Csr.of(matrix)
