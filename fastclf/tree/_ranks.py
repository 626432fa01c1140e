"""Turn a feature matrix into ranks, once for all trees."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.sorting import sort_rows
from fastclf._compute.threads import chunk_size, raise_if_cancelled, run_chunks, run_tasks
from fastclf.tree._kernels import layout, ranking
from fastclf.tree._kernels.layout import Columns

_BLOCK_CELLS = 2**16
_CACHED_BYTES, _OFFSET_LIMIT = 2**20, 2**32
_SCATTERED = 12  # the rows of a node with under one in this many rarely share a cache line
_PADDING = np.zeros(layout.PADDING, np.uint8)
# Sparse data is ranked as if dense up to this many cells, in all or for each entry.
_DENSE_CELLS, _DENSE_CELLS_PER_ENTRY = 2**24, 32


class Ranking(NamedTuple):
    row_shift: int
    rank_shift: int
    list_from: float  # a numeric column with this many levels keeps a presorted list
    is_categorical: Array
    is_reused: bool  # whether enough trees will grow to repay a second copy of the ranks


class _Block(NamedTuple):
    ranks: Array
    levels: Array
    facts: Array
    orders: Array
    flags: int


def _rank_block(X: Any, first: int, stop: int, plan: Ranking) -> _Block:
    n_rows, n_columns = X.shape[0], stop - first
    is_categorical = plan.is_categorical[first:stop]
    if not isinstance(X, np.ndarray):
        X, first = X[:, first:stop].toarray(order="C"), 0
    cells, keys = np.empty((n_columns, n_rows), X.dtype), np.empty((n_columns, n_rows), np.uint64)
    flags = ranking.make_keys(X, first, plan.rank_shift - plan.row_shift, cells, keys)
    items, facts = keys.view(np.int64), np.zeros((n_columns + 1, layout.N_FACTS), np.int64)
    sort_rows(items)
    ranks, levels = np.empty(4 * cells.size, np.uint8), np.empty(cells.size)
    arguments = cells, items, plan[:2], np.empty(n_rows), ranks, levels, facts
    column = 0
    while (column := ranking.rank_columns(*arguments, column)) < n_columns:
        raise_if_cancelled()
        items[column] = np.argsort(cells[column])
    n_bytes, n_levels = facts[-1, layout.RANKS_AT], facts[-1, layout.LEVELS_AT]
    facts = facts[:-1]
    is_listed = (facts[:, layout.N_LEVELS] >= plan.list_from) > is_categorical
    facts[:, layout.LIST] = is_listed
    orders = items if all(is_listed.tolist()) else items[is_listed]
    return _Block(ranks[:n_bytes].copy(), levels[:n_levels].copy(), facts, orders, flags)


def _join(blocks: list[_Block]) -> _Block:
    if len(blocks) == 1:
        return blocks[0]
    n_bytes = n_levels = flags = 0
    for block in blocks:
        block.facts[:, layout.RANKS_AT] += n_bytes
        block.facts[:, layout.LEVELS_AT] += n_levels
        n_bytes, n_levels = n_bytes + len(block.ranks), n_levels + len(block.levels)
        flags |= block.flags
    ranks, levels, facts, orders = (np.concatenate([b[at] for b in blocks]) for at in range(4))
    return _Block(ranks, levels, facts, orders, flags)


def _unsorted_list(n_rows: int, plan: Ranking) -> Array:
    return np.arange(n_rows, dtype=np.int64)[None] << plan.row_shift


def _with_copy_by_rows(ranks: Array, facts: Array, n_rows: int, n_threads: int) -> Array:
    """A small node's rows lie far apart, so by columns each rank would cost a cache miss."""
    both, row_bytes = np.empty(2 * len(ranks) + len(_PADDING), np.uint8), len(ranks) // n_rows
    both[: len(ranks)] = ranks
    facts[:, layout.RANK_IN_ROW_AT] = len(ranks) + facts[:, layout.RANKS_AT] // n_rows
    run_chunks(
        lambda start, stop, _: ranking.copy_by_rows(both, facts, row_bytes, start, stop),
        n_rows,
        chunk_size(n_rows, len(facts), 64),
        n_threads,
    )
    return both


def _rank_dense(X: Any, plan: Ranking, n_threads: int) -> tuple[Columns, int]:
    n_rows, n_columns = X.shape
    # Neighbouring columns share cache lines, so even long ones go a few at a time.
    width = max(_BLOCK_CELLS // n_rows, min(n_columns // (4 * n_threads), 2**22 // n_rows, 8), 1)
    blocks: list[Any] = [None] * -(-n_columns // width)

    def rank(index: int, _: int) -> None:
        blocks[index] = _rank_block(X, index * width, min((index + 1) * width, n_columns), plan)

    run_tasks(rank, len(blocks), n_threads)
    ranks, levels, facts, orders, flags = _join(blocks)
    if len(orders) == n_columns:
        facts[:, layout.LIST] = np.arange(n_columns)
    else:
        facts[:, layout.LIST] = facts[:, layout.LIST].cumsum() * facts[:, layout.LIST] - 1
    orders = orders if len(orders) else _unsorted_list(n_rows, plan)
    if not (plan.is_reused and _CACHED_BYTES <= len(ranks) < _OFFSET_LIMIT):
        return Columns(np.concatenate((ranks, _PADDING)), levels, facts, orders, 0, 0, None), flags
    ranks, row_bytes = _with_copy_by_rows(ranks, facts, n_rows, n_threads), len(ranks) // n_rows
    return Columns(ranks, levels, facts, orders, row_bytes, n_rows // _SCATTERED, None), flags


def _rank_sparse(X: Any, plan: Ranking) -> tuple[Columns, int]:
    """Rank the stored entries of each column together with one zero."""
    n_rows, n_columns = X.shape
    n_entries, each_column = np.diff(X.indptr), np.arange(n_columns)
    values = np.concatenate([X.data, np.zeros(n_columns)])
    distinct, codes = np.unique(values, return_inverse=True)
    raise_if_cancelled()
    owners = np.concatenate([np.repeat(each_column, n_entries), each_column])
    pairs, places = np.unique(owners * len(distinct) + codes, return_inverse=True)
    raise_if_cancelled()
    levels = distinct[pairs % len(distinct)]
    bounds = np.searchsorted(pairs, np.arange(n_columns + 1) * len(distinct))
    ranks = (places - bounds[owners]).astype(np.int32)
    facts = np.zeros((n_columns, layout.N_FACTS), np.int64)
    facts[:, layout.RANKS_AT], facts[:, layout.N_ENTRIES] = X.indptr[:-1], n_entries
    facts[:, layout.LEVELS_AT], facts[:, layout.RANK_OF_ZERO] = bounds[:-1], ranks[X.nnz :]
    facts[:, layout.HAS_MISSING] = np.isnan(levels[bounds[1:] - 1])
    facts[:, layout.N_LEVELS] = np.diff(bounds) - facts[:, layout.HAS_MISSING]
    facts[:, layout.LIST] = -1
    orders, rows = _unsorted_list(n_rows, plan), X.indices.astype(np.int32)
    flags = (
        ranking.HAS_NAN * np.isnan(distinct[-1]) | ranking.HAS_INFINITY * np.isinf(distinct).any()
    )
    return Columns(ranks.view(np.uint8), levels, facts, orders, 0, 0, rows), int(flags)


def rank_features(X: Any, plan: Ranking, n_threads: int) -> tuple[Columns, int]:
    """The columns for the growing kernel, and the `HAS_` flags of their cells."""
    if sparse.issparse(X):
        X = X.tocsc()
        if X.shape[0] * X.shape[1] > max(_DENSE_CELLS, _DENSE_CELLS_PER_ENTRY * X.nnz):
            return _rank_sparse(X, plan)
    return _rank_dense(X, plan, n_threads)
