"""Turn a feature matrix into ranks, once for all trees."""

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.sorting import sort_rows
from fastclf._compute.threads import map_rows, raise_if_cancelled, run_tasks
from fastclf._data import Csr
from fastclf._trees.walker import InfiniteCell
from fastclf.tree._kernels import layout, ranking
from fastclf.tree._kernels.layout import RankedColumns, Ranking, SparseCells

_BLOCK_CELLS = 2**16


def _unsorted_list(n_rows: int, spec: Ranking) -> Array:
    return np.arange(n_rows, dtype=np.int64)[None] << spec.row_shift


def _refuse_infinity(values: Array) -> None:
    if np.isinf(values).any():
        raise InfiniteCell


def _trimmed(array: Array, length: int) -> Array:
    """A copy only where that frees most of the memory, since fresh pages are slow."""
    return array[:length] if 2 * length >= len(array) else array[:length].copy()


def _rank_block(X: Array | sparse.csc_array, first: int, stop: int, spec: Ranking) -> RankedColumns:
    """Some columns, as if there were no others. `orders` may be empty."""
    n_rows, n_columns = X.shape[0], stop - first
    spec = spec._replace(is_categorical=spec.is_categorical[first:stop]) if first else spec
    if not isinstance(X, np.ndarray):
        X, first = X[:, first:stop].toarray("C"), 0
    cells, items = np.empty((n_columns, n_rows), X.dtype), np.empty((n_columns, n_rows), np.int64)
    if ranking.make_keys(X, first, spec.rank_shift - spec.row_shift, cells, items):
        raise InfiniteCell
    sort_rows(items)
    ranks, levels = np.empty(4 * cells.size + layout.PADDING, np.uint8), np.empty(cells.size)
    info, column = np.zeros((n_columns + 1, layout.N_INFO), np.int64), 0
    arguments = cells, items, spec, np.empty(n_rows), ranks, levels, info
    while (column := ranking.rank_columns(*arguments, column)) < n_columns:
        raise_if_cancelled()
        items[column] = np.argsort(cells[column])
    ranks = _trimmed(ranks, info[-1, layout.RANKS_AT] + layout.PADDING)
    levels = _trimmed(levels, info[-1, layout.LEVELS_AT])
    n_listed = int(info[-1, layout.LIST])
    orders = items if n_listed == n_columns else items[info[:-1, layout.LIST] >= 0]
    return RankedColumns(ranks, levels, info[:-1], orders, n_listed)


def _joined(blocks: list[RankedColumns]) -> RankedColumns:
    n_bytes = n_levels = 0
    for block in blocks:
        block.info[:, layout.RANKS_AT] += n_bytes
        block.info[:, layout.LEVELS_AT] += n_levels
        n_bytes, n_levels = n_bytes + len(block.ranks), n_levels + len(block.levels)
    ranks, levels, info, orders = (np.concatenate([b[at] for b in blocks]) for at in range(4))
    info[info[:, layout.LIST] >= 0, layout.LIST] = np.arange(len(orders))
    return RankedColumns(ranks, levels, info, orders, len(orders))


def rank_dense(X: Array | sparse.csc_array, spec: Ranking, n_threads: int) -> RankedColumns:
    n_rows, n_columns = X.shape
    # Neighbouring columns share cache lines, so even long ones go a few at a time.
    width = max(_BLOCK_CELLS // n_rows, min(n_columns // (4 * n_threads), 2**22 // n_rows, 8), 1)
    blocks: dict[int, RankedColumns] = {}

    def rank(index: int, _: int) -> None:
        blocks[index] = _rank_block(X, index * width, min((index + 1) * width, n_columns), spec)

    run_tasks(rank, -(-n_columns // width), n_threads)
    columns = blocks[0] if len(blocks) == 1 else _joined([blocks[at] for at in sorted(blocks)])
    return columns if columns.n_listed else columns._replace(orders=_unsorted_list(n_rows, spec))


def unranked(X: Array, spec: Ranking) -> RankedColumns:
    """For random cuts, which read X itself: a cut leaves ranks 0 and 1, and a code is its own."""
    info = np.zeros((X.shape[1], layout.N_INFO), np.int64)
    if not (np.isfinite(X.min()) and np.isfinite(X.max())):
        _refuse_infinity(X)
        info[:, layout.HAS_MISSING] = np.isnan(X.min(axis=0))
    info[:, layout.N_LEVELS], info[:, layout.LIST] = 2, -1
    for column in np.flatnonzero(spec.is_categorical):
        info[column, layout.N_LEVELS] = np.fmax.reduce(X[:, column], initial=-1) + 1
    levels = np.arange(float(info[:, layout.N_LEVELS].max()))
    return RankedColumns(np.empty(0, np.uint8), levels, info, _unsorted_list(len(X), spec), 0)


def transposed(X: Array, n_threads: int) -> Array:
    out = np.empty(X.shape[::-1], X.dtype)

    def copy(start: int, stop: int) -> None:
        out[:, start:stop] = X[start:stop].T

    map_rows(copy, len(X), X.shape[1], n_threads, most=max(_BLOCK_CELLS // X.shape[1], 64))
    return out


def rank_sparse(X: Csr, spec: Ranking) -> tuple[RankedColumns, SparseCells]:
    """Rank the stored entries of each column together with one zero."""
    _refuse_infinity(X.data)
    if not X.data.all():
        matrix = X.to_matrix().copy()
        matrix.eliminate_zeros()
        X = Csr.of(matrix)
    n_rows, n_columns = X.shape
    distinct, codes = np.unique(np.append(X.data, 0.0), return_inverse=True)
    raise_if_cancelled()
    firsts, n_stored = np.arange(n_columns + 1) * len(distinct), len(X.data)
    keys = np.append(firsts[X.indices] + codes[:-1], firsts[:-1] + codes[-1])
    pairs, places = np.unique(keys, return_inverse=True)
    raise_if_cancelled()
    levels, bounds = distinct[pairs % len(distinct)], np.searchsorted(pairs, firsts)
    ranks = (places[:n_stored] - bounds[X.indices]).astype(np.int32)
    by_column = X._replace(data=ranks).to_matrix().tocsc()
    info = np.zeros((n_columns, layout.N_INFO), np.int64)
    info[:, layout.RANKS_AT] = by_column.indptr[:-1]
    info[:, layout.N_ENTRIES] = np.diff(by_column.indptr)
    info[:, layout.LEVELS_AT] = bounds[:-1]
    info[:, layout.RANK_OF_ZERO] = places[n_stored:] - bounds[:-1]
    info[:, layout.HAS_MISSING] = np.isnan(levels[bounds[1:] - 1])
    info[:, layout.N_LEVELS] = np.diff(bounds) - info[:, layout.HAS_MISSING]
    info[:, layout.LIST] = -1
    entry_rows = by_column.indices.astype(np.int32, copy=False)
    return (
        RankedColumns(by_column.data.view(np.uint8), levels, info, _unsorted_list(n_rows, spec), 0),
        SparseCells(entry_rows, X.indptr, X.indices, ranks),
    )
