"""Pack trees for walking, and send rows down them on all threads."""

from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf._compute.sorting import sort_rows
from fastclf._compute.threads import cancel_flag, chunk_size, run_chunks, run_tasks, thread_count
from fastclf.tree._kernels import layout, packing, permuting, ranking, walking
from fastclf.tree._kernels.layout import LEAF, Trees
from fastclf.tree._kernels.walking import CLASSES, PAYLOADS, PLACES, SHARES, WALKS, Table
from fastclf.tree._nodes import Model, Nodes
from fastclf.tree._plan import InfiniteCell
from fastclf.tree._trees import batches_of, first_nodes, some_trees, widened

_IN_ORDER, _NO_WHOLE, _NO_REAL = np.empty(0, np.int32), np.empty(0, np.int64), np.empty((0, 0))
_NO_BOXES = np.empty(0, np.uint64)
_MOST_BOXED_COLUMNS = 16
_BLOCK_CELLS = 2**15
_SMALL_JOB_NS = 100_000
_WORDS_PER_LEAF = 4
_CACHED_WORDS = 2**17
_WIDE_CELLS_PER_STEP = 8


def _pack_categories(trees: Trees, table: Table, places: Array, first_listed: int) -> None:
    """Put in place of its threshold each split's categories, as bits or as a sorted list."""
    assert table.flags is not None
    on_categories = trees.n_listed > 0
    places, counts = places[trees.feature != LEAF][on_categories], trees.n_listed[on_categories]
    starts = np.cumsum(counts) - counts
    codes = trees.listed[np.lexsort((trees.listed, np.repeat(starts, counts)))]
    table.listed[first_listed : first_listed + len(codes)] = codes
    bits = np.bitwise_or.reduceat(np.uint64(1) << (codes & 63).astype(np.uint64), starts)
    spans = ((starts + first_listed) << walking.COUNT_BITS | counts).astype(np.uint64)
    fit_in_word = codes[starts + counts - 1] < 64
    table.words[places] = np.where(fit_in_word, bits, spans)
    kinds = np.where(fit_in_word, walking.LISTED_IN_WORD, walking.LISTED_APART)
    table.flags[places] |= kinds.astype(np.uint8)


def _pack(model: Model, n_threads: int, node_numbers: Array | None = None) -> Table:
    """The table to walk; `node_numbers` gets, at each place, its node's number in its tree."""
    trees = model.trees if model.directions is None else Nodes(model).with_bounded_leaves()
    n_words = _WORDS_PER_LEAF * len(trees.leaf_rows)
    if n_words >= 2**32:
        raise ValueError("The trees have over a billion leaves; raise min_samples_leaf.")
    bounds = batches_of(trees)
    batches = some_trees(trees, bounds)
    mixed = np.cumsum([0, *(np.count_nonzero(batch.n_leaf_classes > 1) for batch in batches)])
    listed = np.cumsum([0, *(len(batch.listed) for batch in batches)])
    n_leaves = trees.sizes[:, layout.N_LEAVES]
    table = Table(
        np.empty(n_words, np.uint64),
        _WORDS_PER_LEAF * (np.cumsum(n_leaves) - n_leaves),
        np.zeros((mixed[-1], model.n_classes)),
        np.zeros(n_words, np.uint8),
        np.empty(listed[-1], np.int32),
    )

    def pack_batch(index: int, _: int) -> None:
        batch = widened(batches[index])
        n_nodes = len(batch.feature)
        places = np.empty(2 * n_nodes + 1, np.int64)
        packing.pack(batch, table, table.roots[bounds[index]], mixed[index], places)
        if len(batch.listed):
            _pack_categories(batch, table, places[:n_nodes], listed[index])
        if node_numbers is not None:
            roots = first_nodes(batch)
            numbers = np.arange(n_nodes) - np.repeat(roots[:-1], np.diff(roots))
            node_numbers[places[:n_nodes]] = numbers

    run_tasks(pack_batch, len(batches), n_threads)
    return table


def _as_kernel_rows(X: Any) -> Any:
    if isinstance(X, np.ndarray):
        return X
    return X.data, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64, copy=False)


class Predictor:
    def __init__(self, model: Model, n_jobs: int | None) -> None:
        self._model, self._n_trees = model, len(model.trees.sizes)
        self._table = _pack(model, thread_count(n_jobs))
        self._general = tuple(self._table)
        # Steps are quicker without flags, which only categories and missing values need.
        self._usual: tuple[Any, ...] = tuple(
            self._table if len(self._table.listed) else self._table._replace(flags=None)
        )
        self._node_numbers: Array | None = None
        n_leaves = len(model.trees.leaf_rows) // self._n_trees
        n_steps = self._n_trees * (n_leaves.bit_length() + 2)
        self._is_wide = model.n_features >= _WIDE_CELLS_PER_STEP * max(n_steps, 12)
        self._row_ns = n_steps + (0.1 if self._is_wide else 0.3) * model.n_features
        self._block = min(max(_BLOCK_CELLS // max(model.n_features, model.n_classes), 1), WALKS)

    def classes(self, X: Any, n_jobs: int | None) -> Array:
        codes = np.empty(X.shape[0], np.int64)
        self._run(X, CLASSES if self._n_trees > 1 else PAYLOADS, (codes, _NO_REAL, None), n_jobs)
        return codes

    def shares(self, X: Any, n_jobs: int | None, left_out: Array | None = None) -> Array:
        """The mean over all trees; one whose bit for a row is set in `left_out` adds nothing."""
        shares = np.empty((X.shape[0], self._model.n_classes))
        self._run(X, SHARES, (_NO_WHOLE, shares, left_out), n_jobs)
        return shares

    def leaves(self, X: Any, n_jobs: int | None) -> Array:
        """The number of the leaf that each row reaches in each tree."""
        if self._node_numbers is None:
            numbers = np.empty(len(self._table.words), np.int32)
            _pack(self._model, thread_count(n_jobs), numbers)
            self._node_numbers = numbers
        places = np.empty(X.shape[0] * self._n_trees, np.int64)
        self._run(X, PLACES, (places, _NO_REAL, None), n_jobs)
        places[:] = self._node_numbers[places]
        return places.reshape(-1, self._n_trees)

    def losses(self, tree: int, X: Any, codes: Array, rows: Array, donors: Array) -> Array:
        """By feature, the right answers that a tree loses when rows take their donors' values."""
        losses = np.zeros(self._model.n_features, np.int64)
        data, scratch = (_as_kernel_rows(X), codes), (np.full(len(losses), -1), losses)
        root = self._table.roots[tree]
        permuting.add_losses(self._table, root, data, (rows, donors), scratch, cancel_flag())
        return losses

    def _run(self, X: Any, goal: int, outputs: tuple[Any, ...], n_jobs: int | None) -> None:
        n_rows = X.shape[0]
        if n_rows * self._row_ns < _SMALL_JOB_NS:
            self._walk(self._usual, _as_kernel_rows(X), _IN_ORDER, 0, n_rows, goal, outputs)
            return
        n_threads = thread_count(n_jobs)
        order = self._order(X, n_threads) if self._is_worth_ordering(n_rows) else _IN_ORDER
        self._walk_all(self._usual, X, order, goal, outputs, n_threads)

    def _is_worth_ordering(self, n_rows: int) -> bool:
        is_large = self._n_trees >= 8 and len(self._table.words) > _CACHED_WORDS
        return is_large and n_rows > 16 * WALKS and self._block > WALKS // 4

    def _order(self, X: Any, n_threads: int) -> Array:
        """Rows by their leaf in the first tree: neighbours then find their paths in the cache."""
        words, roots, *others = self._usual
        keys = np.empty(X.shape[0], np.int64)
        outputs = keys, _NO_REAL, None
        self._walk_all((words, roots[:1], *others), X, _IN_ORDER, PLACES, outputs, n_threads)
        keys <<= 31
        keys |= np.arange(len(keys))
        sort_rows(keys[None])
        return (keys & (2**31 - 1)).astype(np.int32)

    def _walk_all(
        self, table: Any, X: Any, order: Array, goal: int, outputs: Any, n_threads: int
    ) -> None:
        n_rows, rows = X.shape[0], _as_kernel_rows(X)
        row_ns = self._row_ns * len(table[1]) / self._n_trees
        size = max(chunk_size(n_rows, row_ns), min(self._block, int(2e7 / row_ns)))
        size = -(-n_rows // (n_threads * -(-n_rows // (size * n_threads))))
        run_chunks(
            lambda start, stop, _: self._walk(table, rows, order, start, stop, goal, outputs),
            n_rows,
            size,
            n_threads,
        )

    def _walk(
        self, table: Any, X: Any, order: Array, start: int, stop: int, goal: int, outputs: Any
    ) -> None:
        width, block = self._model.n_features, min(self._block, stop - start)
        keys: Array | None = None
        if type(X) is tuple:
            keys = np.full(block * width + layout.PADDING, walking.ZERO_KEY, np.uint64)
        elif not (self._is_wide and table[3] is None and order is _IN_ORDER):
            keys = np.empty(block * width + layout.PADDING, np.uint64)
        indices = np.empty((4, WALKS + layout.PADDING), np.uint32)
        votes, boxes, fetched_words = np.empty((block, self._model.n_classes)), _NO_BOXES, 160
        if order is not _IN_ORDER:
            fetched_words = 64
            if width <= _MOST_BOXED_COLUMNS:
                boxes = np.empty((WALKS // walking.GROUP_ROWS + 1) * width * 2, np.uint64)
        scratch = keys, indices, votes, boxes, fetched_words
        found = walking.walk(table, X, order, (start, stop, block, width), goal, scratch, outputs)
        if found & ranking.HAS_INFINITY:
            raise InfiniteCell
        if found and table[3] is None:
            self._walk((*table[:3], *self._general[3:]), X, order, start, stop, goal, outputs)
