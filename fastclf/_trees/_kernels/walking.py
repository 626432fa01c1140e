"""Send rows down trees, and collect their leaves, their votes or the sums of their values."""

import typing
from collections.abc import Callable
from typing import NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, either, loop, repeat_while, when
from fastclf._compute.values import Memory, Operand, Value, cast
from fastclf._data import Csr, Dense
from fastclf._data.access import TracedRows
from fastclf._trees._kernels.table import (
    LEAF_MARK,
    OUTPUT_BITS,
    NodeTable,
    TracedTable,
    leading_output,
)
from fastclf._trees._kernels.walks import (
    HAS_NAN,
    WALKS,
    RowBlock,
    RowWalks,
    SetWalks,
    Walks,
    WalkScratch,
)

# Goals. For each tree: its leaf's place, or that leaf's leading output. For all trees together:
# the leading output, the mean of the values, or their sum, which is added to what is there.
PLACES, LEADERS, LEADER, MEANS, SUMS = range(5)


class Outputs(NamedTuple):
    whole: Memory
    real: Memory
    left_out: Memory | None  # a bit for each tree and row whose value does not count


def _add_leaf(table: TracedTable, sums: Memory, row: Value, place: Value, factor: Operand) -> None:
    entry = cast(table.words[place] ^ LEAF_MARK, types.int64) >> OUTPUT_BITS
    width, first = table.values.shape[1], row * sums.shape[1]
    with either((entry == 0) | (width == 1)) as (to_one, to_all):
        with to_one:
            amount = Variable(factor)
            with when(entry != 0):
                amount.value *= table.values[entry - 1]
            sums[first + leading_output(table, place)] += amount.value
        with to_all:
            for output in loop(0, width):
                sums[first + output] += table.values[entry - 1, output] * factor


def _is_open(votes: Memory, row: Value, n_trees_left: Value) -> Value:
    """Whether the remaining trees could still change the leading class."""
    first, second = Variable(0.0), Variable(0.0)
    for label in loop(0, votes.shape[1]):
        second.value = simd.maximum(simd.minimum(votes[row, label], first.value), second.value)
        first.value = simd.maximum(votes[row, label], first.value)
    return first.value - second.value < n_trees_left + 0.01


def _leading_class(votes: Memory, row: Value) -> Value:
    best, most = Variable(0), Variable(-1.0)
    for label in loop(0, votes.shape[1]):
        best.value = simd.select(votes[row, label] > most.value, label, best.value)
        most.value = simd.maximum(votes[row, label], most.value)
    return best.value


def _add_up(
    walks: Walks, sums: Memory, goal: Value, factor: Callable[[Value, Value], Operand]
) -> None:
    """For a LEADER, rows drop out once they are decided."""
    n_trees, done = walks.table.roots.size, Variable(0)
    pause = Variable(simd.select(goal == LEADER, n_trees // 2 + n_trees // 32 + 1, n_trees))
    with repeat_while(lambda: (done.value < n_trees) & (walks.n_rows.value > 0)):
        count = simd.minimum(pause.value - done.value, simd.maximum(WALKS // walks.n_rows.value, 1))
        for tree, row, place in walks.run(done.value, count):
            _add_leaf(walks.table, sums, row, place, factor(tree, row))
        done.value += count
        with when((done.value == pause.value) & (done.value < n_trees)):
            walks.keep_rows(lambda row: _is_open(sums, row, n_trees - done.value))
            pause.value = simd.minimum(pause.value + n_trees // 12 + 1, n_trees)
    for at in loop(0, simd.select(goal == SUMS, 0, walks.n_rows.value)):
        for output in loop(0, sums.shape[1]):
            sums[walks.row(at), output] /= n_trees


def _combine(walks: Walks, goal: Value, sums: Memory, outputs: Outputs) -> None:
    block, left_out, n_outputs = walks.block, outputs.left_out, sums.shape[1]

    def factor(tree: Value, row: Value) -> Operand:
        if left_out is None:
            return 1.0
        number = block.row_number(row)
        return cast(1 - (left_out[tree, number >> 3] >> (number & 7) & 1), types.float64)

    for at in loop(0, block.n_rows * n_outputs):
        sums[at] = 0.0
    for row in loop(0, simd.select(goal == SUMS, block.n_rows, 0)):
        number = block.row_number(row)
        for output in loop(0, n_outputs):
            sums[row, output] = outputs.real[number, output]
    _add_up(walks, sums, goal, factor)
    for row in loop(0, block.n_rows):
        number = block.row_number(row)
        with either(goal == LEADER) as (leader, values):
            with leader:
                outputs.whole[number] = _leading_class(sums, row)
            with values:
                for output in loop(0, n_outputs):
                    outputs.real[number, output] = sums[row, output]


def _list_leaves(walks: Walks, goal: Value, out: Memory) -> None:
    n_trees, group = walks.table.roots.size, simd.maximum(WALKS // walks.block.n_rows, 1)
    for first in loop(0, n_trees, group):
        for tree, row, place in walks.run(first, simd.minimum(group, n_trees - first)):
            found = simd.select(goal == PLACES, place, leading_output(walks.table, place))
            out[walks.block.row_number(row) * n_trees + tree] = found


@traced_kernel
def walk(
    table: TracedTable,
    rows: tuple[Memory, ...],
    order: Memory,
    start: Value,
    stop: Value,
    goal: Value,
    scratch: WalkScratch,
    outputs: Outputs,
) -> Value:
    """Walk a run of the rows in `order`, or of all if that is empty; return the cells' HAS_ flags.

    A table without flags walks no further once a cell is missing. Records come as plain tuples,
    which are quicker to call with.
    """
    X = typing.cast(TracedRows, (Dense if len(rows) == 1 else Csr)._make(rows))
    table, scratch, outputs = NodeTable(*table), WalkScratch(*scratch), Outputs(*outputs)
    found, size = Variable(0), scratch.sums.shape[0]
    for first in loop(start, stop, size):
        block = RowBlock(X, order, first, simd.minimum(size, stop - first))
        walks = (RowWalks if scratch.sets is None else SetWalks)(table, block, scratch)
        found.value |= walks.found()
        is_ready = table.flags is not None or found.value & HAS_NAN == 0
        with when(is_ready), either(goal <= LEADERS) as (per_tree, together):
            with per_tree:
                _list_leaves(walks, goal, outputs.whole)
            with together:
                _combine(walks, goal, scratch.sums, outputs)
        walks.finish()
    return found.value
