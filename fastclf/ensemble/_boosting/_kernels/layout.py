"""What the growing kernel works on.

A column's cells are bytes: bin 0 for a missing value, and bins from 1 on in the order of the
values. A histogram has two int64 words for each bin of each column,

    gradient,    hessian << count_bits | rows

so that one vector addition enters a row. Gradients and hessians are fixed-point numbers, scaled
for each tree to fill the bits that their totals may take. Integer sums are exact: they are the
same in any order, so on any number of threads, and a histogram less one child's is the other's.

Rows are divided into *shards*, which fit in a core's cache: first the training rows, then those
held out for early stopping. Each shard keeps its own rows in the order of the leaves.
"""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array

BINS = 256
SCAN_BINS = 4  # a column's histogram ends in empty bins, so that it can be read in whole vectors
PADDING = 32  # spare elements after whatever else is
MOST_SHARD_ROWS = 2**15
NO_NODE, WHOLE_TREE = -1, -2
SPLIT_SHARDS, SEARCH_COLUMNS, UPDATE_SHARDS = range(3)
ABSOLUTE_GRADIENTS, HESSIANS, SQUARED_GRADIENTS = range(3)  # the last axis of `Samples.sums`


def _record(**kinds: object) -> np.dtype:
    return np.dtype(list(kinds.items()), align=True)


SPLIT = _record(
    score="f8",
    gain="f8",
    column="i8",
    last_left_bin="i8",
    missing_left="i8",
    left_gradient="i8",
    left_hessian="i8",  # with the rows, as in a histogram
    left_bins=("i8", BINS // 64),  # bits, for a split on categories
)
NODE = _record(
    parent="i8",
    left="i8",  # 0 for a leaf; the right child is the next node
    depth="i8",
    leaf="i8",  # its row of `Workspace.ranges`, which a left child takes over
    slot="i8",  # its row of `Workspace.histograms`, or -1
    gradient="i8",
    hessian="i8",
    value="f8",
    low="f8",  # the bounds that monotonic constraints put on values
    high="f8",
    is_open="?",  # whether the limits allow a split
    size="i8",  # of its subtree
    position="i8",  # in preorder
)
# What the team is working on.
JOB = _record(
    kind="i8",
    n_items="i8",
    output="i8",  # the class whose tree is growing
    n_nodes="i8",
    divided="i8",  # the node whose rows go to its children; WHOLE_TREE to start anew
    built="i8",  # the node whose histogram is built from its rows
    sibling="i8",  # the node that holds the parent's histogram, and gets the difference
    by_shards="?",  # whether workers build whole histograms of some rows, or some columns of all
    losses_row="i8",  # where to note losses when gradients are renewed; -1 to leave them
    gradient_unit="f8",
    hessian_unit="f8",
    noise="f8",  # the mean gain of a random split
    n_open="i8",
    n_free="i8",
)


class SparseCells(NamedTuple):
    """The stored cells alone. Those left out are in their column's `common_bins`."""

    row_starts: Array
    row_bins: Array  # positions in a histogram
    column_starts: Array
    column_rows: Array
    column_bins: Array


class Binned(NamedTuple):
    first_bins: Array  # where each column starts in a histogram, and then its length
    n_bins: Array  # without that of missing values
    common_bins: Array
    is_categorical: Array
    by_column: Array  # (column, row); empty if the cells are sparse
    by_row: Array  # (training row, column)
    sparse: SparseCells


class Samples(NamedTuple):
    shards: Array  # the first row of each, and then the number of rows
    n_training_shards: int
    labels: Array
    weights: Array  # float32, at most 2; empty if all are 1
    scores: Array  # (output, row)
    gradients: Array  # float32 (output, training row, gradient or hessian)
    sums: Array  # (output, training shard, 3)
    losses: Array  # (round, shard); empty if they are not wanted


class Rules(NamedTuple):
    max_leaves: int
    max_depth: int
    min_rows: int
    min_hessian: float
    l2: float
    learning_rate: float
    count_bits: int
    row_cells: float
    directions: Array  # of the monotonic constraints; empty without any


class ColumnRules(NamedTuple):
    """Which columns a node may split on."""

    share: float
    seed: int
    most_in_path: int  # 0 for any number
    group_starts: Array  # of the groups that may interact; just one element without groups
    group_columns: Array


class Workspace(NamedTuple):
    """For one tree at a time. Arrays "by worker" have a row for each thread of the team."""

    board: Array
    job: Array
    nodes: Array
    splits: Array  # each node's best
    open_nodes: Array  # a heap, with the highest gain on top
    free_slots: Array
    histograms: Array
    partials: Array  # by worker: a histogram, zero between uses
    offers: Array  # by worker: its best split for the built node, for the sibling, and a draft
    ranking: Array  # by worker: room to sort categories
    order: Array  # uint16: each shard's rows, leaf by leaf
    ranges: Array  # (leaf, shard, start or stop) in the shard's part of `order`
    totals: Array  # (training shard, 2), as in a histogram
    covers: Array  # (training shard, leaf)
    goes_left: Array  # by bin
    blocks: Array  # by worker: room for a softmax
    spare_rows: Array  # by worker
    spread_bins: Array  # by worker: a sparse column in one shard; zero between uses
    is_tried: Array  # (built node or sibling, column); empty if all are tried
    in_path: Array  # by column; false between uses
    stream: Array


class GrownTrees(NamedTuple):
    """A row for each tree, with its nodes in preorder."""

    n_nodes: Array
    column: Array  # -1 for a leaf
    last_left_bin: Array
    missing_left: Array
    amount: Array  # a split's gain, or a leaf's value
    cover: Array  # of a leaf
    left_bins: Array  # with a third axis; empty if no column is categorical
