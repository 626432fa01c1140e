"""The columns that a node may split on: interaction constraints, then a random share."""

import math

from fastclf._compute import Array
from fastclf._compute.jit import helper
from fastclf._compute.random import next_below
from fastclf.ensemble._boosting._kernels.layout import ColumnRules


@helper(inline=True)
def _allow(rules: ColumnRules, in_path: Array, n_in_path: int, allowed: Array) -> None:
    """A branch may use only columns that are all in one group."""
    n_groups = len(rules.group_starts) - 1
    is_free = n_groups == 0 and (rules.most_in_path == 0 or n_in_path < rules.most_in_path)
    for column in range(len(allowed)):
        allowed[column] = is_free or in_path[column]
    for group in range(n_groups):
        members = rules.group_columns[rules.group_starts[group] : rules.group_starts[group + 1]]
        n_shared = 0
        for column in members:
            n_shared += in_path[column]
        if n_shared == n_in_path:
            for column in members:
                allowed[column] = True


@helper
def choose_columns(
    rules: ColumnRules,
    nodes: Array,
    splits: Array,
    node: int,
    in_path: Array,
    stream: Array,
    is_tried: Array,
) -> None:
    n_in_path, ancestor = 0, nodes[node].parent
    while ancestor >= 0:
        n_in_path += not in_path[splits[ancestor].column]
        in_path[splits[ancestor].column], ancestor = True, nodes[ancestor].parent
    _allow(rules, in_path, n_in_path, is_tried)
    n_left = 0
    for column in range(len(is_tried)):
        n_left, in_path[column] = n_left + is_tried[column], False
    n_wanted = math.ceil(rules.share * n_left)
    for column in range(len(is_tried) if n_wanted < n_left else 0):
        if is_tried[column]:
            is_tried[column] = next_below(stream, n_left) < n_wanted
            n_left, n_wanted = n_left - 1, n_wanted - is_tried[column]
