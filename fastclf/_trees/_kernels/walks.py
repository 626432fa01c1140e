"""Two ways to take a block of rows to their leaves."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.loops import each_bit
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
_FETCHED_WORDS, _ORDERED_FETCHED_WORDS = 160, 64  # for each walk; a larger tree is not read ahead
_ABREAST, _STEPS = 6, 4


class WalkScratch(NamedTuple):
    # The block's cells; ZERO_KEY between uses if sparse rows are spread out there. With None,
    # dense rows are read in place, which is quicker if walks meet few of their cells.
    keys: Memory | None
    indices: Memory  # four uint32 arrays, as rows
    sums: Memory  # (row, output)
    boxes: Memory  # (group of rows, then the block; column; low or high key); may be empty
    sets: tuple[Memory, Memory, Memory] | None  # see `SetWalks`


class RowBlock(NamedTuple):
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

    def __init__(
        self, table: TracedTable, block: RowBlock, scratch: WalkScratch, lanes: int
    ) -> None:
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

    def finish(self) -> None:
        """Leave the scratch space as it was found."""

    def found(self) -> Value:
        """The HAS_ flags of the cells."""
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

    def __init__(self, table: TracedTable, block: RowBlock, scratch: WalkScratch) -> None:
        X, self._keys = block.X, scratch.keys
        lanes = 1 if is_sparse(X) else simd.lanes(X.values if self._keys is None else types.int64)
        super().__init__(table, block, scratch, lanes)
        self._boxes = scratch.boxes
        self._places, self._offsets, self._active = (self.memory.shape[1] * n for n in (1, 2, 3))
        self._whole = block.n_rows + GROUP_ROWS - 1  # stands for the block among the groups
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

    def finish(self) -> None:
        if is_sparse(self.block.X):
            self._spread(lambda _: ZERO_KEY)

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
            whole.store(boxes, self._box_at(self._whole) + 2 * column)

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
        """A tree serves all batches of rows in turn, and so is fetched only once."""
        self._fetch(first_tree, n_trees)
        for begin in loop(0, self.n_rows.value, WALKS):
            n_rows = simd.minimum(self.n_rows.value - begin, WALKS)
            for tree in loop(0, n_trees):
                self._start_walks(self.table.roots[first_tree + tree], begin, n_rows, tree * n_rows)
            self._reach_leaves(n_trees * n_rows)
            for tree in loop(0, n_trees):
                for at in loop(0, n_rows):
                    place = self.memory[self._places + tree * n_rows + at]
                    yield first_tree + tree, self.row(begin + at), place

    def _start_walks(self, root: Value, begin: Value, n_rows: Value, first_walk: Value) -> None:
        memory, top = self.memory, self._last_shared(root, self._whole)
        for first in loop(0, n_rows, GROUP_ROWS):
            start = simd.splat(memory, self._last_shared(top, begin + first))
            for at in loop(first, simd.minimum(first + GROUP_ROWS, n_rows), simd.lanes(memory)):
                walk, rows = first_walk + at, simd.load(memory, begin + at)
                simd.store(memory, self._places + walk, start)
                simd.store(memory, self._offsets + walk, rows * self._width)
                simd.store(memory, self._active + walk, simd.lane_numbers(memory) + walk)

    def _fetch(self, first_tree: Value, n_trees: Value) -> None:
        """Stream trees into the cache, if the walks would fetch much of them line by line."""
        words, roots = self.table.words, self.table.roots
        start, stop, after = roots[first_tree], Variable(words.size), first_tree + n_trees
        with when(after < roots.size):
            stop.value = roots[after]
        per_walk = simd.select(self.block.order.size > 0, _ORDERED_FETCHED_WORDS, _FETCHED_WORDS)
        with when(stop.value - start <= per_walk * n_trees * self.n_rows.value):
            for at in loop(start, stop.value, 8):
                simd.prefetch(words, at)

    def _reach_leaves(self, n_walks: Value) -> None:
        memory, table, n_active = self.memory, self.table, Variable(n_walks)
        with repeat_while(lambda: n_active.value > 0):
            count, n_active.value = n_active.value, 0
            # The last group is filled up with a spare walk, which stands at a leaf.
            memory[self._places + n_walks], memory[self._offsets + n_walks] = 1, 0
            simd.store(memory, self._active + count, simd.splat(memory, n_walks, 8))
            for at in loop(0, count, _ABREAST):
                walks = [memory[self._active + at + lane] for lane in range(_ABREAST)]
                places = [cast(memory[self._places + walk], types.int64) for walk in walks]
                offsets = [memory[self._offsets + walk] for walk in walks]
                for _ in range(_STEPS):
                    places = [
                        step(table, place, self._key(offset + feature_at(table, place)))
                        for place, offset in zip(places, offsets, strict=True)
                    ]
                for lane, place in enumerate(places):
                    walk = memory[self._active + at + lane]
                    memory[self._places + walk] = place
                    memory[self._active + n_active.value] = walk
                    n_active.value += ~is_leaf(table, place)


class _SetQueue:
    """A ring of sets, each with its place. They are disjoint, so `SET_ROWS` entries will do."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._head, self._tail = memory, Variable(0), Variable(0)

    def has_any(self) -> Value:
        return self._head.value < self._tail.value

    def put(self, rows: Value, place: Value) -> None:
        for part, word in enumerate((place, rows, rows >> 32), 1):
            self._memory[part, self._tail.value % SET_ROWS] = word
        self._tail.value += 1

    def take(self) -> tuple[Value, Value]:
        at = self._head.value % SET_ROWS
        place, low, high = (cast(self._memory[part, at], types.int64) for part in (1, 2, 3))
        self._head.value += 1
        return high << 32 | low, place


class SetWalks(Walks):
    """Sparse rows go down a tree together, as the bits of a word, and are never spread out.

    Trees on sparse data are long chains, which a row follows the way of zero until it meets one of
    its own columns. A set of rows passes a node in one test, unless one of them has that column.

    The scratch space has, at each column plus 1, the rows that store it (zero between uses) and
    the place of their first key. Its *chains* have, for each pair of siblings, the left one's
    column plus 1 if zero leads from it to the next pair, and otherwise 0, which stops every set.
    """

    def __init__(self, table: TracedTable, block: RowBlock, scratch: WalkScratch) -> None:
        super().__init__(table, block, scratch, 1)
        assert scratch.sets is not None and scratch.keys is not None
        sets, firsts, _ = self._sets, self._firsts, self._chains = scratch.sets
        self._keys, sets[0], free = scratch.keys, -1, Variable(0)
        for at, column, _ in block.cells():
            sets[column + 1] |= 1 << at
        for at, column, value in block.cells():
            is_first = simd.lowest_bit(sets[column + 1]) == at
            firsts[column + 1] = simd.select(is_first, free.value, firsts[column + 1])
            free.value += simd.select(is_first, simd.count_bits(sets[column + 1]), 0)
            self._note(value)
            scratch.keys[self._key_at(column, at)] = cell_key(value)

    def _key_at(self, column: Value, row: Value) -> Value:
        return self._firsts[column + 1] + simd.count_bits(self._sets[column + 1] & (1 << row) - 1)

    def _pass_chain(self, place: Value, rows: Value) -> Value:
        """A small array read in order, where following the links would wait for each."""
        pair = Variable(place >> 2)
        with (
            when(place & 1 == 0),
            repeat_while(lambda: self._sets[self._chains[pair.value]] & rows == 0),
        ):
            pair.value += 1
        return pair.value << 2 | place & 1

    def finish(self) -> None:
        for _, column, _ in self.block.cells():
            self._sets[column + 1] = 0

    def run(self, first_tree: Value, n_trees: Value) -> Iterator[tuple[Value, Value, Value]]:
        table, zero = self.table, cast(ZERO_KEY, types.uint64)
        queue, everyone = _SetQueue(self.memory), Variable(0)
        for at in loop(0, self.n_rows.value):
            everyone.value |= 1 << self.row(at)

        def send(rows: Value, place: Value) -> None:
            """Other sets take their turns while the node at which this one stops is fetched."""
            with when(rows != 0):
                place = self._pass_chain(place, rows)
                simd.prefetch(table.words, place)
                queue.put(rows, place)

        for tree in loop(first_tree, first_tree + n_trees):
            send(everyone.value, table.roots[tree])
            with repeat_while(queue.has_any):
                rows, place = queue.take()
                with either(is_leaf(table, place)) as (at_leaf, at_split):
                    with at_leaf:
                        for row in each_bit(rows):
                            yield tree, row, place
                    with at_split:
                        column, ahead = feature_at(table, place), step(table, place, zero)
                        turning = Variable(0)
                        for row in each_bit(self._sets[column + 1] & rows):
                            child = step(table, place, self._keys[self._key_at(column, row)])
                            turning.value |= (child ^ ahead) << row
                        send(turning.value, ahead ^ 1)
                        send(rows & ~turning.value, ahead)
