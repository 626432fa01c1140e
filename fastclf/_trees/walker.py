"""Pack trees for walking, and send rows down them on all threads."""

from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._compute.routes import RouteChoice
from fastclf._compute.sorting import sort_rows
from fastclf._compute.threads import map_rows, run_tasks, thread_count
from fastclf._data import Csr, Dense, Rows
from fastclf._trees._kernels import packing, walking, walks
from fastclf._trees._kernels import table as layout
from fastclf._trees._kernels.table import NodeTable
from fastclf._trees._kernels.walks import SET_ROWS, WALKS
from fastclf._trees.model import LeafValues
from fastclf._trees.topology import LEAF, Topology, starts_of

_IN_ORDER, _NO_WHOLE, _NO_REAL = np.empty(0, np.int32), np.empty(0, np.int64), np.empty((0, 0))
_NO_BOXES = np.empty(0, np.uint64)
_PADDING = 16
_WORDS_PER_LEAF = 4

BLOCK_CELLS = 2**15  # the most that a thread densifies at once, unless one row has more
_LARGE_BLOCK = 2**18, 8192  # the most cells and dense rows, for trees beyond the cache
_LONGEST_CHUNK_NS = 2e7
_MOST_BOXED_COLUMNS, _MOST_ORDERED_COLUMNS = 16, 127
_SMALL_JOB_NS = 100_000
_CACHED_WORDS = 2**17
_LEAST_WIDE_COLUMNS, _WIDE_CELLS_PER_STEP = 96, 8
_LEAST_SET_COLUMNS, _LEAST_SET_ROWS = 1024, 4

# Rows are copied to a block as they come. Narrow ones go in the order of their leaves in the first
# tree, so that neighbours share their paths. Wide ones are read in place, or as sets if sparse.
COPIED, ORDERED, IN_PLACE, SETS = "copied", "ordered", "in place", "sets"

# The fields of `walks.WalkScratch` and `walking.Outputs`.
_Scratch: TypeAlias = tuple[object, ...]
_Outputs: TypeAlias = tuple[Array, Array, Array | None]


class InfiniteCell(Exception):
    """A kernel met infinity; the estimator has the names that it takes to say where."""


class TreeShape(NamedTuple):
    n_trees: int
    n_steps: int  # for a row, roughly
    is_large: bool  # too large for the cache


@RouteChoice
def choose_route(n_rows: int, n_columns: int, is_sparse: bool, trees: TreeShape) -> str:
    if is_sparse and n_columns > (BLOCK_CELLS if n_rows < _LEAST_SET_ROWS else _LEAST_SET_COLUMNS):
        return SETS
    if trees.is_large and n_rows > 16 * WALKS and n_columns <= _MOST_ORDERED_COLUMNS:
        return ORDERED
    is_wide = n_columns >= _LEAST_WIDE_COLUMNS and n_columns >= _WIDE_CELLS_PER_STEP * trees.n_steps
    return IN_PLACE if is_wide and not is_sparse else COPIED


def _pack_categories(trees: Topology, table: NodeTable, places: Array, first_listed: int) -> None:
    """Put in place of its threshold each split's categories, as bits or as a sorted list."""
    assert table.flags is not None
    on_categories = trees.n_listed > 0
    places, counts = places[trees.feature != LEAF][on_categories], trees.n_listed[on_categories]
    starts = starts_of(counts)[:-1]
    codes = trees.listed[np.lexsort((trees.listed, np.repeat(starts, counts)))]
    table.listed[first_listed : first_listed + len(codes)] = codes
    bits = np.bitwise_or.reduceat(np.uint64(1) << (codes & 63).astype(np.uint64), starts)
    spans = ((starts + first_listed) << layout.COUNT_BITS | counts).astype(np.uint64)
    fit_in_word = codes[starts + counts - 1] < layout.WORD_CODES
    table.words[places] = np.where(fit_in_word, bits, spans)
    kinds = np.where(fit_in_word, layout.LISTED_IN_WORD, layout.LISTED_APART)
    table.flags[places] |= kinds.astype(np.uint8)


class Walker:
    """With `are_votes`, a leaf puts out its values' shares of their sum, and infinity is refused.

    Otherwise a leaf has one value, and infinity is a number like any other.
    """

    def __init__(
        self,
        topology: Topology,
        leaves: LeafValues,
        n_outputs: int,
        are_votes: bool,
        n_jobs: int | None,
    ) -> None:
        self._topology, self._leaves = topology, leaves
        self._n_outputs, self._are_votes = n_outputs, are_votes
        self.table = self._pack(n_jobs)
        # Steps are quicker without flags, which only categories and missing values need.
        self._usual = self.table if len(topology.listed) else self.table._replace(flags=None)
        n_trees = len(topology.n_splits)
        n_steps = n_trees * ((len(leaves.n_entries) // n_trees).bit_length() + 2)
        is_large = n_trees >= 8 and len(self.table.words) > _CACHED_WORDS
        self._shape = TreeShape(n_trees, n_steps, is_large)
        self._node_numbers: Array | None = None

    def _pack(self, n_jobs: int | None, node_numbers: Array | None = None) -> NodeTable:
        """`node_numbers` gets, at each place, its node's number in its tree."""
        topology, (n_entries, output, value) = self._topology, self._leaves
        n_words = _WORDS_PER_LEAF * len(n_entries)
        if n_words >= 2**32:
            raise ValueError("The trees have over a billion leaves; raise min_samples_leaf.")
        bounds, first_leaves = topology.batch_bounds(), topology.first_leaves()
        batches, counts = topology.parts(bounds), np.split(n_entries, first_leaves[bounds[1:-1]])
        entries = np.cumsum([0, *(part.sum(dtype=np.int64) for part in counts)])
        values = np.cumsum([0, *(np.count_nonzero(part > int(self._are_votes)) for part in counts)])
        listed = np.cumsum([0, *(len(batch.listed) for batch in batches)])
        table = NodeTable(
            np.empty(n_words, np.uint64),
            _WORDS_PER_LEAF * first_leaves[:-1],
            np.zeros((values[-1], self._n_outputs if self._are_votes else 1)),
            np.zeros(n_words, np.uint8),
            np.empty(listed[-1], np.int32),
        )

        def pack_batch(index: int, _: int) -> None:
            batch, own = batches[index].widened(), slice(entries[index], entries[index + 1])
            leaves = LeafValues[Array](
                counts[index].astype(np.int32),
                output[own].astype(np.int32),
                np.ascontiguousarray(value[own], np.float64),
            )
            root, n_nodes = table.roots[bounds[index]], len(batch.feature)
            places = np.empty(2 * n_nodes + 1, np.int64)
            splits = batch.feature, batch.threshold, batch.missing_left
            packing.pack(*splits, leaves, self._are_votes, table, root, values[index], places)
            if len(batch.listed):
                _pack_categories(batch, table, places[:n_nodes], listed[index])
            if node_numbers is not None:
                roots = batch.first_nodes()
                numbers = np.arange(n_nodes) - np.repeat(roots[:-1], np.diff(roots))
                node_numbers[places[:n_nodes]] = numbers

        run_tasks(pack_batch, len(batches), thread_count(n_jobs))
        return table

    @cached_property
    def _chains(self) -> Array:
        """For `SetWalks`. A split on categories ends a chain."""
        assert self.table.flags is not None
        thresholds, links = self.table.words[::4], self.table.words[2::4]
        leads_on = links.astype(np.uint32) == np.arange(4, 4 * len(links) + 4, 4, dtype=np.uint32)
        leads_on &= (thresholds >= layout.ZERO_KEY) & (
            self.table.flags[::4] <= layout.MISSING_RIGHT
        )
        return ((links >> 32).astype(np.uint32) + 1) * leads_on

    def classes(self, X: Rows, n_jobs: int | None) -> Array:
        """The output with the most votes."""
        codes = np.empty(X.shape[0], np.int64)
        goal = walking.LEADER if self._shape.n_trees > 1 else walking.LEADERS
        self._run(self._usual, X, goal, (codes, _NO_REAL, None), n_jobs)
        return codes

    def shares(self, X: Rows, n_jobs: int | None, left_out: Array | None = None) -> Array:
        """The mean over all trees; one whose bit for a row is set in `left_out` adds nothing."""
        shares = np.empty((X.shape[0], self._n_outputs))
        self._run(self._usual, X, walking.MEANS, (_NO_WHOLE, shares, left_out), n_jobs)
        return shares

    def add_sums(self, X: Rows, out: Array, n_jobs: int | None, trees: slice | None = None) -> None:
        """Add the trees' values to `out`, in the trees' order."""
        table = self.table if trees is None else self.table._replace(roots=self.table.roots[trees])
        self._run(table, X, walking.SUMS, (_NO_WHOLE, out, None), n_jobs)

    def leaves(self, X: Rows, n_jobs: int | None) -> Array:
        """The number of the node at which each row ends in each tree."""
        if self._node_numbers is None:
            numbers = np.empty(len(self.table.words), np.int32)
            self._pack(n_jobs, numbers)
            self._node_numbers = numbers
        places = np.empty(X.shape[0] * self._shape.n_trees, np.int64)
        self._run(self._usual, X, walking.PLACES, (places, _NO_REAL, None), n_jobs)
        places[:] = self._node_numbers[places]
        return places.reshape(-1, self._shape.n_trees)

    def _order(self, X: Rows, table: NodeTable, n_jobs: int | None) -> Array:
        keys = np.empty(X.shape[0], np.int64)
        first = table._replace(roots=table.roots[:1])
        self._run(first, X, walking.PLACES, (keys, _NO_REAL, None), n_jobs, COPIED)
        keys <<= 31
        keys |= np.arange(len(keys))
        sort_rows(keys[None])
        return (keys & (2**31 - 1)).astype(np.int32)

    def _scratch(self, X: Rows, route: str, n_rows: int, width: int) -> _Scratch:
        """For blocks of `n_rows`."""
        keys, boxes, sets = None, _NO_BOXES, None
        if type(X) is not Csr:
            keys = None if route == IN_PLACE else np.empty(n_rows * width + _PADDING, np.uint64)
        elif route == SETS:
            keys = np.empty(min(n_rows * width, len(X.data)), np.uint64)
            sets = np.zeros(width + 1, np.int64), np.empty(width + 1, np.int64), self._chains
        else:
            keys = np.full(n_rows * width, layout.ZERO_KEY, np.uint64)
        if route == ORDERED and width <= _MOST_BOXED_COLUMNS:
            boxes = np.empty((n_rows // walks.GROUP_ROWS + 2) * width * 2, np.uint64)
        indices = np.empty((4, (n_rows if n_rows > WALKS else WALKS) + _PADDING), np.uint32)
        return keys, indices, np.empty((n_rows, self._n_outputs)), boxes, sets

    def _walk(
        self,
        table: NodeTable,
        X: Rows,
        order: Array,
        goal: int,
        outputs: _Outputs,
        start: int,
        stop: int,
        scratch: _Scratch,
    ) -> None:
        found = walking.walk(table[:], X[:], order, start, stop, goal, scratch, outputs)
        if found & walks.HAS_INFINITY and self._are_votes:
            raise InfiniteCell
        if not found & walks.HAS_NAN or table.flags is not None:
            return
        if type(X) is Dense and scratch[0] is not None and stop > start + 1:
            # Only the rows with a missing cell pay for the flags.
            rows = order[start:stop] if len(order) else np.arange(start, stop, dtype=np.int32)
            cells = X.values.take(rows, 0) if len(order) else X.values[start:stop]
            has_nan = np.zeros(len(rows), bool)
            has_nan[np.flatnonzero(np.isnan(cells)) // X.shape[1]] = True
            whole, order = rows[~has_nan], rows[has_nan]
            walking.walk(table[:], X[:], whole, 0, len(whole), goal, scratch, outputs)
            start, stop = 0, len(order)
        flagged = table._replace(flags=self.table.flags)
        walking.walk(flagged[:], X[:], order, start, stop, goal, scratch, outputs)

    def _run(
        self,
        table: NodeTable,
        X: Rows,
        goal: int,
        outputs: _Outputs,
        n_jobs: int | None,
        route: str | None = None,
    ) -> None:
        (n_rows, width), shape, is_sparse = X.shape, self._shape, type(X) is Csr
        if n_rows == 1 and width <= BLOCK_CELLS:  # a served record has no time for a choice
            self._walk(table, X, _IN_ORDER, goal, outputs, 0, 1, self._scratch(X, COPIED, 1, width))
            return
        route = route or choose_route(n_rows, width, is_sparse, shape)
        order = self._order(X, table, n_jobs) if route == ORDERED else _IN_ORDER
        cells, most = _LARGE_BLOCK if shape.is_large and not is_sparse else (BLOCK_CELLS, WALKS)
        fitting = SET_ROWS if route == SETS else cells // max(width, self._n_outputs) or 1
        block = min(fitting, most, n_rows)
        row_ns = shape.n_steps * len(table.roots) / shape.n_trees
        row_ns += (0.1 if route == IN_PLACE else 0.3) * (X.row_cells if is_sparse else width)
        if n_rows * row_ns < _SMALL_JOB_NS:
            scratch = self._scratch(X, route, block, width)
            self._walk(table, X, order, goal, outputs, 0, n_rows, scratch)
            return
        # Chunks have at least a block of rows, and come to the same number for each thread.
        size, n_threads = min(block, int(_LONGEST_CHUNK_NS / row_ns) + 1), thread_count(n_jobs)
        size = -(-n_rows // (n_threads * -(-n_rows // (size * n_threads))))
        walk = partial(self._walk, table, X, order, goal, outputs)
        make_scratch = partial(self._scratch, X, route, block, width)
        map_rows(walk, n_rows, row_ns, n_jobs, least=size, scratch=make_scratch)
