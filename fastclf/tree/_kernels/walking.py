"""Send rows down trees.

A *table* holds trees as uint64 words, four for each pair of siblings: their thresholds, then
their links (feature << 32 | left child). A node's *place* is the index of its threshold, so a
step is one comparison and one add-with-carry. Thresholds and cells are compared as ordered
integers. A leaf links to itself, under a threshold that no cell exceeds and that holds a payload.

Many walks advance a few steps at a time, and those that have reached a leaf then drop out. No
branch depends on the data, and the processor overlaps the walks' cache misses. Where rows come in
order, a group of them starts from the node at which its bounding box is first divided.
"""

from typing import Any, NamedTuple

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, traced, when
from fastclf._compute.values import Memory, Value, cast
from fastclf.tree._kernels.flow import each, either, repeat_while
from fastclf.tree._kernels.ranking import HAS_INFINITY, HAS_NAN
from fastclf.tree._kernels.vectors import LANES, ordered_bits

LEAF_MARK = 0xFFF8 << 48
ZERO_KEY = 1 << 63
_INFINITY_KEY = 0xFFF0 << 48
_MISSING_KEY = _INFINITY_KEY + 1
CLASS_BITS = 20  # a payload is (row of `Table.shares`, plus 1, or 0 if pure) | heaviest class
COUNT_BITS = 17  # a long list of categories is its start | its length

# Bits of `Table.flags`. Listed categories go the other way than missing values.
MISSING_RIGHT, LISTED_IN_WORD, LISTED_APART = 1, 2, 4

PLACES, PAYLOADS, SHARES, CLASSES = range(4)
WALKS = 1024  # enough in flight to hide the ends of the loops
_ABREAST, _STEPS = 6, 4
GROUP_ROWS = 32


class Table(NamedTuple):
    words: Array
    roots: Array
    shares: Array  # the class shares of each mixed leaf
    flags: Array | None  # by place; None if there are no categories and no cell is missing
    listed: Array


class SparseRows(NamedTuple):
    values: Array
    columns: Array
    row_starts: Array


class Scratch(NamedTuple):
    # A block of rows; all ZERO_KEY between uses, if they are sparse. With None, dense rows in
    # their own order are read in place, which is quicker if walks meet few of their cells.
    keys: Array | None
    indices: Array  # four uint32 arrays, as rows
    votes: Array
    boxes: Array  # (group of rows, then the block; column; low or high key); may be empty
    fetched_words: int  # trees with up to this many words for each walk are read ahead whole


def cell_key(values: Value) -> Value:
    return simd.select(values != values, _MISSING_KEY, ordered_bits(values))


def _is_listed(table: Any, word: Value, flags: Value, key: Value) -> Value:
    code = cast(
        simd.reinterpret(simd.minimum(key ^ ZERO_KEY, 0x40F << 52), types.float64), word.dtype
    )
    found = Variable((flags & LISTED_IN_WORD != 0) & (code < 64) & (word >> (code & 63) & 1 != 0))
    with when(flags & LISTED_APART != 0, likely=False):
        low, count = Variable(word >> COUNT_BITS), Variable(word & (1 << COUNT_BITS) - 1)
        with repeat_while(lambda: count.value > 1):
            half = count.value >> 1
            low.value += simd.select(code >= table.listed[low.value + half], half, 0)
            count.value -= half
        found.value = code == table.listed[low.value]
    return found.value


def feature_at(table: Any, place: Value) -> Value:
    return cast(_link_half(table, place, 1), types.int64)


def _link_half(table: Any, place: Value, half: int) -> Value:
    link = simd.reinterpret(simd.load(table.words, place + 2, 1), types.uint32)
    return simd.lane(link, half)


def is_leaf(table: Any, place: Value) -> Value:
    return _link_half(table, place, 0) == place


def step(table: Any, place: Value, key: Value) -> Value:
    word = table.words[place]
    goes_right = key > word
    if table.flags is not None:
        flags = table.flags[place]
        by_default = flags & MISSING_RIGHT != 0
        goes_right = simd.select(key == _MISSING_KEY, by_default, goes_right)
        by_category = by_default ^ _is_listed(table, word, flags, key)
        goes_right = simd.select(flags > MISSING_RIGHT, by_category, goes_right)
    return cast(_link_half(table, place, 0), types.int64) + goes_right


def _load_block(X: Any, rows: Memory, start: Value, n_rows: Value, keys: Any, width: Value) -> Any:
    """Fill `keys`; return the HAS_ flags."""
    lanes = simd.lanes(X) if keys is None else LANES
    has_nan, has_infinity = (Variable(simd.splat(types.boolean, False, lanes)) for _ in range(2))

    def note(values: Value) -> None:
        has_nan.value |= values != values
        has_infinity.value |= simd.absolute(values) == float("inf")

    if isinstance(X, Memory):
        is_in_order = rows.size == 0
        length = simd.select(is_in_order, n_rows * width, width)
        for at in each(0, simd.select(is_in_order, 1, n_rows)):
            source = _row_number(rows, start + at) * width

            def take(values: Value, column: Value) -> None:
                note(values)
                if keys is not None:
                    simd.store(keys, at * width + column, cell_key(values))

            whole = length & -lanes
            for column in each(0, whole, lanes):
                take(simd.load(X, source + column, lanes), column)
            with when(whole < length):
                take(simd.load_first(X, source + whole, length - whole, lanes), whole)
    else:
        for at, entry in _block_entries(X, rows, start, n_rows):
            note(simd.splat(X.values, X.values[entry], LANES))
            keys[at * width + X.columns[entry]] = cell_key(X.values[entry])
    return simd.select(simd.mask_bits(has_nan.value) != 0, HAS_NAN, 0) | simd.select(
        simd.mask_bits(has_infinity.value) != 0, HAS_INFINITY, 0
    )


def _row_number(rows: Memory, at: Value) -> Value:
    row = Variable(at)
    with when(rows.size > 0):
        row.value = rows[at]
    return row.value


def _block_entries(X: Any, rows: Memory, start: Value, n_rows: Value) -> Any:
    for at in each(0, n_rows):
        row = _row_number(rows, start + at)
        for entry in each(X.row_starts[row], X.row_starts[row + 1]):
            yield at, entry


class _Range:
    def __init__(self) -> None:
        self.low, self.high = (Variable(cast(key, types.uint64)) for key in (_MISSING_KEY, 0))

    def include(self, key: Value) -> None:
        self.low.value = simd.minimum(key, self.low.value)
        self.high.value = simd.maximum(key, self.high.value)

    def store(self, boxes: Memory, at: Value) -> None:
        boxes[at], boxes[at + 1] = self.low.value, self.high.value


class _Walks:
    """The rows of a block that are still undecided, each in a few consecutive trees."""

    def __init__(self, table: Any, scratch: Any, key: Any, width: Value, n_rows: Value) -> None:
        self._fetched_words, self._boxes = scratch.fetched_words, scratch.boxes
        self.table, self.key, self.memory = table, key, scratch.indices
        self.width, self.n_rows = width, Variable(n_rows)
        self._rows, self._places, self._offsets, self._active = (
            scratch.indices.shape[1] * part for part in range(4)
        )
        for at in each(0, n_rows, simd.lanes(self.memory)):
            simd.store(self.memory, self._rows + at, simd.lane_numbers(self.memory) + at)
        self._bound_groups()

    def _box_at(self, first_row: Any) -> Any:
        return first_row // GROUP_ROWS * 2 * self.width

    def _bound_groups(self) -> None:
        if self.table.flags is not None:  # categories and missing values have no order
            return
        boxes, n_rows = self._boxes, self.n_rows.value
        for column in each(0, simd.select(boxes.size > 0, self.width, 0)):
            whole = _Range()
            for first in each(0, n_rows, GROUP_ROWS):
                own = _Range()
                for at in each(first, simd.minimum(first + GROUP_ROWS, n_rows)):
                    own.include(self.key(self.row(at) * self.width + column))
                own.store(boxes, self._box_at(first) + 2 * column)
                whole.include(own.low.value)
                whole.include(own.high.value)
            whole.store(boxes, self._box_at(WALKS) + 2 * column)

    def _last_shared(self, start: Value, first_row: Any) -> Value:
        """The deepest place below `start` that all of a box reaches."""
        place, goes_on = Variable(start), Variable(self._boxes.size > 0)
        if self.table.flags is None:
            with repeat_while(lambda: goes_on.value):
                at = self._box_at(first_row) + 2 * feature_at(self.table, place.value)
                low, high = (step(self.table, place.value, self._boxes[at + end]) for end in (0, 1))
                goes_on.value = (low == high) & (low != place.value)
                place.value = simd.select(goes_on.value, low, place.value)
        return place.value

    def row(self, at: Value) -> Value:
        return self.memory[self._rows + at]

    def keep_rows(self, is_wanted: Any) -> None:
        count = Variable(0)
        for at in each(0, self.n_rows.value):
            row = self.memory[self._rows + count.value] = self.row(at)
            count.value += is_wanted(row)
        self.n_rows.value = count.value
        self._bound_groups()

    def run(self, first_tree: Value, n_trees: Value) -> Any:
        """Yield (tree, row in the block, leaf's place), tree by tree."""
        memory, n_rows = self.memory, self.n_rows.value
        self._fetch(first_tree, n_trees, n_trees * n_rows)
        for tree in each(0, n_trees):
            top = self._last_shared(self.table.roots[first_tree + tree], WALKS)
            for first in each(0, n_rows, GROUP_ROWS):
                start = simd.splat(memory, self._last_shared(top, first))
                for at in each(first, simd.minimum(first + GROUP_ROWS, n_rows), simd.lanes(memory)):
                    walk = tree * n_rows + at
                    simd.store(memory, self._places + walk, start)
                    offsets = simd.load(memory, self._rows + at) * self.width
                    simd.store(memory, self._offsets + walk, offsets)
                    simd.store(memory, self._active + walk, simd.lane_numbers(memory) + walk)
        self._reach_leaves(n_trees * n_rows)
        for tree in each(0, n_trees):
            for at in each(0, n_rows):
                yield first_tree + tree, self.row(at), memory[self._places + tree * n_rows + at]

    def _fetch(self, first_tree: Value, n_trees: Value, n_walks: Value) -> None:
        """Stream trees into the cache, if the walks would fetch much of them line by line."""
        words, roots = self.table.words, self.table.roots
        start, stop, after = roots[first_tree], Variable(words.size), first_tree + n_trees
        with when(after < roots.size):
            stop.value = roots[after]
        with when(stop.value - start <= self._fetched_words * n_walks):
            for at in each(start, stop.value, 8):
                simd.prefetch(words, at)

    def _reach_leaves(self, n_walks: Value) -> None:
        memory, table, n_active = self.memory, self.table, Variable(n_walks)
        abreast, n_steps = (_ABREAST, _STEPS) if table.flags is None else (4, 2)
        with repeat_while(lambda: n_active.value > 0):
            count, n_active.value = n_active.value, 0
            # The last group is filled up with a spare walk, which stands at a leaf.
            memory[self._places + n_walks], memory[self._offsets + n_walks] = 1, 0
            simd.store(memory, self._active + count, simd.splat(memory, n_walks, 8))
            for at in each(0, count, abreast):
                walks = [memory[self._active + at + lane] for lane in range(abreast)]
                places = [cast(memory[self._places + walk], types.int64) for walk in walks]
                offsets = [memory[self._offsets + walk] for walk in walks]
                for _ in range(n_steps):
                    places = [
                        step(table, place, self.key(offset + feature_at(table, place)))
                        for place, offset in zip(places, offsets, strict=True)
                    ]
                for lane, place in enumerate(places):
                    walk = memory[self._active + at + lane]
                    memory[self._places + walk] = place
                    memory[self._active + n_active.value] = walk
                    n_active.value += ~is_leaf(table, place)


def _add_vote(table: Any, votes: Memory, row: Value, place: Value, factor: Any) -> None:
    n_classes, payload = votes.shape[1], cast(table.words[place] ^ LEAF_MARK, types.int64)
    mixed = payload >> CLASS_BITS
    with either(mixed == 0) as (pure, impure):
        with pure:
            votes[row * n_classes + payload] += factor
        with impure:
            for label in each(0, n_classes):
                share = table.shares[(mixed - 1) * n_classes + label]
                votes[row * n_classes + label] += share * factor


def _is_open(votes: Memory, row: Value, n_trees_left: Value) -> Value:
    """Whether the remaining trees could still change the leading class."""
    n_classes = votes.shape[1]
    first, second = Variable(0.0), Variable(0.0)
    for at in each(row * n_classes, (row + 1) * n_classes):
        second.value = simd.maximum(simd.minimum(votes[at], first.value), second.value)
        first.value = simd.maximum(votes[at], first.value)
    return first.value - second.value < n_trees_left + 0.01


def _leading_class(votes: Memory, row: Value) -> Value:
    n_classes = votes.shape[1]
    best, most = Variable(0), Variable(-1.0)
    for label in each(0, n_classes):
        own = votes[row * n_classes + label]
        best.value = simd.select(own > most.value, label, best.value)
        most.value = simd.maximum(own, most.value)
    return best.value


def _vote(walks: _Walks, table: Any, votes: Memory, stops_early: Value, has_say: Any) -> None:
    n_trees, n_classes = table.roots.size, votes.shape[1]
    for at in each(0, walks.n_rows.value * n_classes):
        votes[at] = 0.0
    done = Variable(0)
    pause = Variable(simd.select(stops_early, n_trees // 2 + n_trees // 32 + 1, n_trees))
    with repeat_while(lambda: (done.value < n_trees) & (walks.n_rows.value > 0)):
        count = simd.minimum(pause.value - done.value, simd.maximum(WALKS // walks.n_rows.value, 1))
        for tree, row, place in walks.run(done.value, count):
            _add_vote(table, votes, row, place, has_say(tree, row))
        done.value += count
        with when((done.value == pause.value) & (done.value < n_trees)):
            walks.keep_rows(lambda row: _is_open(votes, row, n_trees - done.value))
            pause.value = simd.minimum(pause.value + n_trees // 12 + 1, n_trees)
    for at in each(0, walks.n_rows.value):
        for cell in each(walks.row(at) * n_classes, (walks.row(at) + 1) * n_classes):
            votes[cell] /= n_trees


def _walk_block(
    table: Any, X: Any, rows: Memory, span: Any, goal: Value, scratch: Any, outputs: Any
) -> Value:
    start, n_rows, width = span
    (whole, real, in_bag), votes, n_trees = outputs, scratch.votes, table.roots.size
    found = _load_block(X, rows, start, n_rows, scratch.keys, width)

    def key(cell: Value) -> Value:
        return cell_key(X[start * width + cell]) if scratch.keys is None else scratch.keys[cell]

    walks = _Walks(table, scratch, key, width, n_rows)

    def has_say(tree: Value, row: Value) -> Any:
        if in_bag is None:
            return 1.0
        number = _row_number(rows, start + row)
        bit = in_bag[tree * in_bag.shape[1] + (number >> 3)] >> (number & 7) & 1
        return cast(1 - bit, types.float64)

    with either(goal <= PAYLOADS) as (per_tree, together):
        with per_tree:
            group = simd.maximum(WALKS // n_rows, 1)
            for first in each(0, n_trees, group):
                for tree, row, place in walks.run(first, simd.minimum(group, n_trees - first)):
                    payload = cast(table.words[place], types.int64) & (1 << CLASS_BITS) - 1
                    at = _row_number(rows, start + row) * n_trees + tree
                    whole[at] = simd.select(goal == PLACES, place, payload)
        with together:
            _vote(walks, table, votes, goal == CLASSES, has_say)
            for row in each(0, n_rows):
                number, n_classes = _row_number(rows, start + row), votes.shape[1]
                with either(goal == CLASSES) as (classes, shares):
                    with classes:
                        whole[number] = _leading_class(votes, row)
                    with shares:
                        for label in each(0, n_classes):
                            real[number * n_classes + label] = votes[row * n_classes + label]
    if not isinstance(X, Memory):
        for at, entry in _block_entries(X, rows, start, n_rows):
            scratch.keys[at * width + X.columns[entry]] = ZERO_KEY
    return found


@traced
def _walk(
    table: Any, X: Any, rows: Memory, span: Any, goal: Value, scratch: Any, outputs: Any
) -> Value:
    table, scratch = Table(*table), Scratch(*scratch)
    X = X if isinstance(X, Memory) else SparseRows(*X)
    (first, stop, block, width), found = span, Variable(0)
    for start in each(first, stop, block):
        own = start, simd.minimum(block, stop - start), width
        found.value |= _walk_block(table, X, rows, own, goal, scratch, outputs)
    return found.value


@kernel
def walk(
    table: Table,
    X: Array | SparseRows,
    rows: Array,
    span: tuple[int, int, int, int],
    goal: int,
    scratch: Scratch,
    outputs: tuple[Array, Array, Array | None],
) -> Any:
    """Walk some of `rows`, or of X if that is empty. `span` is (start, stop, block, width).

    PLACES and PAYLOADS write each tree's leaf or its class to the first output, and CLASSES the
    forest's choice; SHARES writes probabilities to the second. The third has a bit for each tree
    and row whose vote is to be left out. Returns the HAS_ flags of the cells.
    """
    return _walk(table, X, rows, span, goal, scratch, outputs)
