"""Two ways to take a block of rows to their leaves."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, either, loop, repeat_while, when
from fastclf._compute.values import Index, Memory, Value, cast
from fastclf._data.access import TracedRows, is_sparse, row_cells
from fastclf._trees._kernels.table import (
    MISSING_KEY,
    ZERO_KEY,
    TracedTable,
    cell_key,
    feature_at,
    is_leaf,
    step,
)

WALKS = 1024  # enough in flight to hide the ends of the loops
GROUP_ROWS = 32
SET_ROWS = 64
HAS_NAN, HAS_INFINITY = 1, 2
_ABREAST, _STEPS = 6, 4


class Scratch(NamedTuple):
    """Drivers pass a plain tuple of such arrays, which is quicker to call with."""

    # The block's cells; ZERO_KEY between uses if sparse rows are spread out there. With None,
    # dense rows are read in place, which is quicker if walks meet few of their cells.
    keys: Memory | None
    indices: Memory  # four uint32 arrays, as rows
    sums: Memory  # (row, output)
    boxes: Memory  # (group of rows, then the block; column; low or high key); may be empty
    fetched_words: Value  # trees with up to this many words for each walk are read ahead whole
    sets: Memory | None  # for `SetWalks`: (its rows, its first key) by column; zero between uses


class Block(NamedTuple):
    X: TracedRows
    order: Memory  # of the rows; empty for their own
    start: Value
    n_rows: Value

    def row_number(self, at: Index) -> Value:
        row = Variable(self.start + at)
        with when(self.order.size > 0):
            row.value = self.order[self.start + at]
        return row.value

    def cells(self) -> Iterator[tuple[Value, Value, Value]]:
        """(row in the block, column, value), row by row."""
        for at in loop(0, self.n_rows):
            for column, value in row_cells(self.X, self.row_number(at)):
                yield at, column, value


class Walks:
    """The rows of a block that are still undecided."""

    def __init__(self, table: TracedTable, block: Block, scratch: Scratch, lanes: int) -> None:
        self.table, self.block, self.memory = table, block, scratch.indices
        self.n_rows = Variable(block.n_rows)
        self._nan, self._inf = (Variable(simd.splat(types.boolean, False, lanes)) for _ in range(2))
        for at in loop(0, block.n_rows, simd.lanes(self.memory)):
            simd.store(self.memory, at, simd.lane_numbers(self.memory) + at)

    def row(self, at: Value) -> Value:
        return self.memory[at]

    def keep_rows(self, is_wanted: Callable[[Value], Value]) -> None:
        count = Variable(0)
        for at in loop(0, self.n_rows.value):
            row = self.memory[count.value] = self.row(at)
            count.value += is_wanted(row)
        self.n_rows.value = count.value

    def run(self, first_tree: Value, n_trees: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Yield (tree, row in the block, leaf's place), tree by tree."""
        raise NotImplementedError

    def finish(self) -> Value:
        """Leave the scratch space as it was found; return the HAS_ flags of the cells."""
        has_nan, has_inf = (simd.mask_bits(seen.value) != 0 for seen in (self._nan, self._inf))
        return simd.select(has_nan, HAS_NAN, 0) | simd.select(has_inf, HAS_INFINITY, 0)

    def _note(self, values: Value) -> None:
        self._nan.value |= values != values
        self._inf.value |= simd.absolute(values) == math.inf


class _Range:
    def __init__(self) -> None:
        self.low, self.high = (Variable(cast(key, types.uint64)) for key in (MISSING_KEY, 0))

    def include(self, key: Value) -> None:
        self.low.value = simd.minimum(key, self.low.value)
        self.high.value = simd.maximum(key, self.high.value)

    def store(self, boxes: Memory, at: Value) -> None:
        boxes[at], boxes[at + 1] = self.low.value, self.high.value


class RowWalks(Walks):
    """Many walks advance a few steps at a time, and those that have reached a leaf then drop out.

    No branch depends on the data, and the processor overlaps the walks' cache misses. Where rows
    come in order, a group of them starts from the node at which its bounding box is first divided.
    """

    def __init__(self, table: TracedTable, block: Block, scratch: Scratch) -> None:
        X, self._keys = block.X, scratch.keys
        lanes = 1 if is_sparse(X) else simd.lanes(X.values if self._keys is None else types.int64)
        super().__init__(table, block, scratch, lanes)
        self._fetched_words, self._boxes = scratch.fetched_words, scratch.boxes
        self._places, self._offsets, self._active = (self.memory.shape[1] * n for n in (1, 2, 3))
        if is_sparse(X):
            self._width = X.n_columns
            self._spread(cell_key)
        else:
            self._values, self._width = X.values, X.values.shape[1]
            self._read_dense(lanes)
        self._bound_groups()

    def _spread(self, key_of: Callable[[Value], Index]) -> None:
        assert self._keys is not None
        for at, column, value in self.block.cells():
            self._note(value)
            self._keys[at * self._width + column] = key_of(value)

    def _read_dense(self, lanes: int) -> None:
        block, width, is_in_order = self.block, self._width, self.block.order.size == 0
        length = simd.select(is_in_order, block.n_rows * width, width)
        for at in loop(0, simd.select(is_in_order, 1, block.n_rows)):
            source, whole = block.row_number(at) * width, length & -lanes

            def take(values: Value, column: Value) -> None:
                self._note(values)
                if self._keys is not None:
                    simd.store(self._keys, at * width + column, cell_key(values))

            for column in loop(0, whole, lanes):
                take(simd.load(self._values, source + column, lanes), column)
            with when(whole < length):
                take(simd.load_first(self._values, source + whole, length - whole, lanes), whole)

    def finish(self) -> Value:
        if is_sparse(self.block.X):
            self._spread(lambda _: ZERO_KEY)
        return super().finish()

    def _key(self, cell: Value) -> Value:
        if self._keys is None:
            return cell_key(self._values[self.block.start * self._width + cell])
        return self._keys[cell]

    def _box_at(self, first_row: Index) -> Value:
        return first_row // GROUP_ROWS * 2 * self._width

    def _bound_groups(self) -> None:
        if self.table.flags is not None:  # categories and missing values have no order
            return
        boxes, n_rows = self._boxes, self.n_rows.value
        for column in loop(0, simd.select(boxes.size > 0, self._width, 0)):
            whole = _Range()
            for first in loop(0, n_rows, GROUP_ROWS):
                own = _Range()
                for at in loop(first, simd.minimum(first + GROUP_ROWS, n_rows)):
                    own.include(self._key(self.row(at) * self._width + column))
                own.store(boxes, self._box_at(first) + 2 * column)
                whole.include(own.low.value)
                whole.include(own.high.value)
            whole.store(boxes, self._box_at(WALKS) + 2 * column)

    def _last_shared(self, start: Value, first_row: Index) -> Value:
        """The deepest place below `start` that all of a box reaches."""
        place, goes_on = Variable(start), Variable(self._boxes.size > 0)
        if self.table.flags is None:
            with repeat_while(lambda: goes_on.value):
                at = self._box_at(first_row) + 2 * feature_at(self.table, place.value)
                low, high = (step(self.table, place.value, self._boxes[at + end]) for end in (0, 1))
                goes_on.value = (low == high) & (low != place.value)
                place.value = simd.select(goes_on.value, low, place.value)
        return place.value

    def keep_rows(self, is_wanted: Callable[[Value], Value]) -> None:
        super().keep_rows(is_wanted)
        self._bound_groups()

    def run(self, first_tree: Value, n_trees: Value) -> Iterator[tuple[Value, Value, Value]]:
        memory, n_rows = self.memory, self.n_rows.value
        self._fetch(first_tree, n_trees, n_trees * n_rows)
        for tree in loop(0, n_trees):
            top = self._last_shared(self.table.roots[first_tree + tree], WALKS)
            for first in loop(0, n_rows, GROUP_ROWS):
                start = simd.splat(memory, self._last_shared(top, first))
                for at in loop(first, simd.minimum(first + GROUP_ROWS, n_rows), simd.lanes(memory)):
                    walk = tree * n_rows + at
                    simd.store(memory, self._places + walk, start)
                    simd.store(memory, self._offsets + walk, simd.load(memory, at) * self._width)
                    simd.store(memory, self._active + walk, simd.lane_numbers(memory) + walk)
        self._reach_leaves(n_trees * n_rows)
        for tree in loop(0, n_trees):
            for at in loop(0, n_rows):
                yield first_tree + tree, self.row(at), memory[self._places + tree * n_rows + at]

    def _fetch(self, first_tree: Value, n_trees: Value, n_walks: Value) -> None:
        """Stream trees into the cache, if the walks would fetch much of them line by line."""
        words, roots = self.table.words, self.table.roots
        start, stop, after = roots[first_tree], Variable(words.size), first_tree + n_trees
        with when(after < roots.size):
            stop.value = roots[after]
        with when(stop.value - start <= self._fetched_words * n_walks):
            for at in loop(start, stop.value, 8):
                simd.prefetch(words, at)

    def _reach_leaves(self, n_walks: Value) -> None:
        memory, table, n_active = self.memory, self.table, Variable(n_walks)
        abreast, n_steps = (_ABREAST, _STEPS) if table.flags is None else (4, 2)
        with repeat_while(lambda: n_active.value > 0):
            count, n_active.value = n_active.value, 0
            # The last group is filled up with a spare walk, which stands at a leaf.
            memory[self._places + n_walks], memory[self._offsets + n_walks] = 1, 0
            simd.store(memory, self._active + count, simd.splat(memory, n_walks, 8))
            for at in loop(0, count, abreast):
                walks = [memory[self._active + at + lane] for lane in range(abreast)]
                places = [cast(memory[self._places + walk], types.int64) for walk in walks]
                offsets = [memory[self._offsets + walk] for walk in walks]
                for _ in range(n_steps):
                    places = [
                        step(table, place, self._key(offset + feature_at(table, place)))
                        for place, offset in zip(places, offsets, strict=True)
                    ]
                for lane, place in enumerate(places):
                    walk = memory[self._active + at + lane]
                    memory[self._places + walk] = place
                    memory[self._active + n_active.value] = walk
                    n_active.value += ~is_leaf(table, place)


def _members(rows: Value) -> Iterator[Value]:
    """Each row of a set, in a run-time loop."""
    left = Variable(rows)
    with repeat_while(lambda: left.value != 0):
        yield simd.lowest_bit(left.value)
        left.value &= left.value - 1


class SetWalks(Walks):
    """Sparse rows go down a tree together, as the bits of a word, and are never spread out.

    Trees on sparse data are long chains, which a row follows the way of zero until it meets one of
    its own columns. A set of rows passes a node in one test, unless one of them has that column.
    """

    def __init__(self, table: TracedTable, block: Block, scratch: Scratch) -> None:
        super().__init__(table, block, scratch, 1)
        assert scratch.sets is not None and scratch.keys is not None
        sets, keys = self._sets, self._keys = scratch.sets, scratch.keys
        for at, column, _ in block.cells():
            sets[2 * column] |= 1 << at
        free = Variable(0)
        for at, column, value in block.cells():
            is_first = simd.lowest_bit(sets[2 * column]) == at
            sets[2 * column + 1] = simd.select(is_first, free.value, sets[2 * column + 1])
            free.value += simd.select(is_first, simd.count_bits(sets[2 * column]), 0)
            self._note(value)
            keys[self._key_at(column, at)] = cell_key(value)

    def _key_at(self, column: Value, row: Value) -> Value:
        earlier = self._sets[2 * column] & (1 << row) - 1
        return self._sets[2 * column + 1] + simd.count_bits(earlier)

    def finish(self) -> Value:
        for _, column, _ in self.block.cells():
            self._sets[2 * column] = 0
        return super().finish()

    def run(self, first_tree: Value, n_trees: Value) -> Iterator[tuple[Value, Value, Value]]:
        table, memory, zero = self.table, self.memory, cast(ZERO_KEY, types.uint64)
        # The sets that wait their turn are disjoint, so each is noted under its lowest row.
        places, low_halves, high_halves = (memory.shape[1] * part for part in (1, 2, 3))
        everyone = Variable(0)
        for at in loop(0, self.n_rows.value):
            everyone.value |= 1 << self.row(at)
        for tree in loop(first_tree, first_tree + n_trees):
            rows, place, waiting = (
                Variable(everyone.value),
                Variable(table.roots[tree]),
                Variable(0),
            )

            def hits() -> Value:
                return self._sets[2 * feature_at(table, place.value)] & rows.value

            with repeat_while(lambda: rows.value != 0):
                with repeat_while(lambda: ~is_leaf(table, place.value) & (hits() == 0)):
                    place.value = step(table, place.value, zero)
                with either(is_leaf(table, place.value)) as (at_leaf, at_split):
                    with at_leaf:
                        for row in _members(rows.value):
                            yield tree, row, place.value
                        rows.value = 0
                    with at_split:
                        column, ahead = (
                            feature_at(table, place.value),
                            step(table, place.value, zero),
                        )
                        turning = Variable(0)
                        for row in _members(hits()):
                            child = step(table, place.value, self._keys[self._key_at(column, row)])
                            turning.value |= (child ^ ahead) << row
                        first = simd.lowest_bit(turning.value)  # 64, and spare, if none turns
                        memory[places + first] = ahead ^ 1
                        memory[low_halves + first] = turning.value
                        memory[high_halves + first] = turning.value >> 32
                        waiting.value |= turning.value & -turning.value
                        rows.value, place.value = rows.value & ~turning.value, ahead
                with when((rows.value == 0) & (waiting.value != 0)):
                    first = simd.lowest_bit(waiting.value)
                    rows.value = memory[high_halves + first] << 32 | memory[low_halves + first]
                    place.value = memory[places + first]
                    waiting.value &= waiting.value - 1
