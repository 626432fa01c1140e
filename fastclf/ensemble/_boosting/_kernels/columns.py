"""The columns that a node may split on: interaction constraints, then a random share."""

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.random import next_below
from fastclf._compute.tracing import Variable, loop, repeat_while, when
from fastclf._compute.values import Memory, Value, cast
from fastclf.ensemble._boosting._kernels.layout import Extras, TeamSpace
from fastclf.ensemble._boosting._kernels.records import BinSplit, GrowingNode


def _allow(extras: Extras[Memory], n_in_path: Value, allowed: Memory) -> None:
    """A branch may use only columns that are all in one group."""
    rules, in_path = extras.columns, extras.in_path
    n_groups, limit = rules.group_starts.size - 1, rules.most_in_path
    is_free = (n_groups == 0) & ((limit == 0) | (n_in_path < limit))
    for column in loop(0, in_path.size):
        allowed[column] = is_free | in_path[column]
    for group in loop(0, n_groups):
        members, n_shared = (rules.group_starts[group], rules.group_starts[group + 1]), Variable(0)
        for at in loop(*members):
            n_shared.value += in_path[rules.group_columns[at]]
        with when(n_shared.value == n_in_path):
            for at in loop(*members):
                allowed[rules.group_columns[at]] = True


def choose_columns(
    extras: Extras[Memory], space: TeamSpace[Memory], node: GrowingNode, side: Value
) -> None:
    in_path, is_tried = extras.in_path, extras.is_tried.view((side, 0))
    n_in_path, ancestor, n_left = Variable(0), Variable(node.parent), Variable(0)
    with repeat_while(lambda: ancestor.value >= 0):
        column = BinSplit(space.splits, ancestor.value).column
        n_in_path.value += ~in_path[column]
        in_path[column], ancestor.value = True, GrowingNode(space.nodes, ancestor.value).parent
    _allow(extras, n_in_path.value, is_tried)
    for column in loop(0, in_path.size):
        n_left.value, in_path[column] = n_left.value + is_tried[column], False
    exact = extras.columns.share * n_left.value
    n_wanted = Variable(cast(exact, types.int64) + (cast(exact, types.int64) < exact))
    for column in loop(0, simd.select(n_wanted.value < n_left.value, in_path.size, 0)):
        with when(is_tried[column]):
            is_tried[column] = next_below(extras.stream, n_left.value) < n_wanted.value
            n_left.value, n_wanted.value = n_left.value - 1, n_wanted.value - is_tried[column]
