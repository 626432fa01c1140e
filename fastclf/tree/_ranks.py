"""Turn a feature matrix into ranks, once for all trees."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.sorting import sort_rows
from fastclf._compute.threads import map_rows, raise_if_cancelled, run_tasks
from fastclf._data import Csr, Dense, Rows
from fastclf.tree._kernels import layout, ranking
from fastclf.tree._kernels.layout import Columns, SparseCells
from fastclf.tree._route import NEVER, SCATTERED, GrowthRoute

_BLOCK_CELLS = 2**16
_CACHED_BYTES, _OFFSET_LIMIT = 2**20, 2**32
_MANY_LEVELS = 512  # in the average column
_PADDING = np.zeros(layout.PADDING, np.uint8)


class Ranking(NamedTuple):
    row_shift: int
    rank_shift: int
    is_categorical: Array
    route: GrowthRoute


class Ranked(NamedTuple):
    columns: Columns
    sparse: SparseCells | None
    flags: int  # the `HAS_` flags of the cells
    values: Array | None = None  # X, if small nodes are to read it


class _Block(NamedTuple):
    ranks: Array
    levels: Array
    info: Array
    orders: Array
    flags: int


def _dense_block(X: sparse.csc_array, first: int, stop: int) -> Array:
    block, own = np.zeros((X.shape[0], stop - first), X.dtype), slice(*X.indptr[[first, stop]])
    columns = np.repeat(np.arange(stop - first), np.diff(X.indptr[first : stop + 1]))
    block[X.indices[own], columns] = X.data[own]
    return block


def _rank_block(X: Array | sparse.csc_array, first: int, stop: int, spec: Ranking) -> _Block:
    n_rows, n_columns = X.shape[0], stop - first
    is_categorical = spec.is_categorical[first:stop]
    if not isinstance(X, np.ndarray):
        X, first = _dense_block(X, first, stop), 0
    cells, keys = np.empty((n_columns, n_rows), X.dtype), np.empty((n_columns, n_rows), np.uint64)
    flags = ranking.make_keys(X, first, spec.rank_shift - spec.row_shift, cells, keys)
    items, info = keys.view(np.int64), np.zeros((n_columns + 1, layout.N_INFO), np.int64)
    sort_rows(items)
    ranks, levels = np.empty(4 * cells.size, np.uint8), np.empty(cells.size)
    arguments = cells, items, spec[:2], np.empty(n_rows), ranks, levels, info
    column = 0
    while (column := ranking.rank_columns(*arguments, column)) < n_columns:
        raise_if_cancelled()
        items[column] = np.argsort(cells[column])
    n_bytes, n_levels = info[-1, layout.RANKS_AT], info[-1, layout.LEVELS_AT]
    info = info[:-1]
    is_listed = (info[:, layout.N_LEVELS] >= spec.route.list_from) > is_categorical
    info[:, layout.LIST] = is_listed
    orders = items if all(is_listed.tolist()) else items[is_listed]
    return _Block(ranks[:n_bytes].copy(), levels[:n_levels].copy(), info, orders, flags)


def _join(blocks: list[_Block]) -> _Block:
    if len(blocks) == 1:
        return blocks[0]
    n_bytes = n_levels = flags = 0
    for block in blocks:
        block.info[:, layout.RANKS_AT] += n_bytes
        block.info[:, layout.LEVELS_AT] += n_levels
        n_bytes, n_levels = n_bytes + len(block.ranks), n_levels + len(block.levels)
        flags |= block.flags
    ranks, levels, info, orders = (np.concatenate([b[at] for b in blocks]) for at in range(4))
    return _Block(ranks, levels, info, orders, flags)


def _unsorted_list(n_rows: int, spec: Ranking) -> Array:
    return np.arange(n_rows, dtype=np.int64)[None] << spec.row_shift


def _with_copy_by_rows(ranks: Array, info: Array, n_rows: int, n_threads: int) -> Array:
    """A small node's rows lie far apart, so by columns each rank would cost a cache miss."""
    both, row_bytes = np.empty(2 * len(ranks) + len(_PADDING), np.uint8), len(ranks) // n_rows
    both[: len(ranks)] = ranks
    info[:, layout.RANK_IN_ROW_AT] = len(ranks) + info[:, layout.RANKS_AT] // n_rows
    copy = functools.partial(ranking.copy_by_rows, both, info, row_bytes)
    map_rows(copy, n_rows, len(info), n_threads, multiple=64)
    return both


def _can_be_read(X: Array | sparse.csc_array, spec: Ranking) -> bool:
    """Whether random cuts can be drawn on X itself."""
    return isinstance(X, np.ndarray) and X.nbytes < _OFFSET_LIMIT and not spec.is_categorical.any()


def _unranked(X: Array, spec: Ranking) -> Ranked:
    """For trees that read X throughout, in which a cut leaves ranks 0, 1 and missing."""
    info, flags = np.zeros((X.shape[1], layout.N_INFO), np.int64), 0
    info[:, layout.N_LEVELS], info[:, layout.LIST] = 2, -1
    if not (np.isfinite(X.min()) and np.isfinite(X.max())):
        info[:, layout.HAS_MISSING] = np.isnan(X.min(axis=0))
        flags = ranking.HAS_INFINITY if np.isinf(X).any() else ranking.HAS_NAN
    columns = Columns[Array](_PADDING, np.empty(0), info, _unsorted_list(len(X), spec), 0, 0)
    return Ranked(columns, None, flags, X)


def _rank_dense(X: Array | sparse.csc_array, spec: Ranking, n_threads: int) -> Ranked:
    n_rows, n_columns = X.shape
    # Neighbouring columns share cache lines, so even long ones go a few at a time.
    width = max(_BLOCK_CELLS // n_rows, min(n_columns // (4 * n_threads), 2**22 // n_rows, 8), 1)
    blocks: dict[int, _Block] = {}

    def rank(index: int, _: int) -> None:
        blocks[index] = _rank_block(X, index * width, min((index + 1) * width, n_columns), spec)

    run_tasks(rank, -(-n_columns // width), n_threads)
    ranks, levels, info, orders, flags = _join([blocks[index] for index in sorted(blocks)])
    if len(orders) == n_columns:
        info[:, layout.LIST] = np.arange(n_columns)
    else:
        info[:, layout.LIST] = info[:, layout.LIST].cumsum() * info[:, layout.LIST] - 1
    orders = orders if len(orders) else _unsorted_list(n_rows, spec)
    is_repaid = spec.route.values_below and len(levels) > _MANY_LEVELS * n_columns
    values = X if is_repaid and _can_be_read(X, spec) else None
    if values is not None or not (
        spec.route.copies_by_rows and _CACHED_BYTES <= len(ranks) < _OFFSET_LIMIT
    ):
        ranks = np.concatenate((ranks, _PADDING))
        return Ranked(Columns(ranks, levels, info, orders, 0, 0), None, flags, values)
    ranks, row_bytes = _with_copy_by_rows(ranks, info, n_rows, n_threads), len(ranks) // n_rows
    return Ranked(
        Columns(ranks, levels, info, orders, row_bytes, n_rows // SCATTERED),
        None,
        flags,
    )


def _rank_sparse(X: Csr, spec: Ranking) -> Ranked:
    """Rank the stored entries of each column together with one zero."""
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
    flags = (
        ranking.HAS_NAN * np.isnan(distinct[-1]) | ranking.HAS_INFINITY * np.isinf(distinct).any()
    )
    columns = Columns(
        by_column.data.view(np.uint8),
        levels,
        info,
        _unsorted_list(n_rows, spec),
        0,
        0,
    )
    entry_rows = by_column.indices.astype(np.int32, copy=False)
    return Ranked(columns, SparseCells(entry_rows, X.indptr, X.indices, ranks), int(flags))


def rank_features(X: Rows, spec: Ranking, n_threads: int) -> Ranked:
    if isinstance(X, Dense):
        if spec.route.values_below == NEVER and _can_be_read(X.values, spec):
            return _unranked(X.values, spec)
        return _rank_dense(X.values, spec, n_threads)
    if spec.route.is_sparse:
        return _rank_sparse(X, spec)
    return _rank_dense(X.to_matrix().tocsc(), spec, n_threads)
