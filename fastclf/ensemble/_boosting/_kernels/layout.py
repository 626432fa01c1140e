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

from typing import Generic, NamedTuple, TypeVar

from fastclf._compute import Array
from fastclf._compute.values import Cells, Value

BINS = 256
SCAN_BINS = 4  # a column's histogram ends in empty bins, so that it can be read in whole vectors
BUNDLE_STRIDE = 292  # room for a bundle's bins, and such that bundles share the cache evenly
PADDING = 32  # spare elements after whatever else is
MOST_SHARD_ROWS = 2**15
NO_NODE, WHOLE_TREE = -1, -2
RENEW_SHARDS, SPLIT_SHARDS, SEARCH_COLUMNS, UPDATE_SHARDS = range(4)  # the kinds of jobs
ABSOLUTE_GRADIENTS, HESSIANS, SQUARED_GRADIENTS = range(3)  # the last axis of `ScoredRows.sums`


Count = TypeVar("Count", Array, Value)


def padded_bins(n_bins: Count) -> Count:
    """What a column takes of a histogram: an even number, with the bin of missing values."""
    return 2 + (n_bins + (SCAN_BINS - 1) & -SCAN_BINS)


class DenseCells(NamedTuple, Generic[Cells]):
    by_column: Cells  # (column, row)
    by_row: Cells  # (training row, bundle); see `bundles`
    bundle_starts: Cells  # in `digits`, and then its length
    digits: Cells  # each bundle's, from the highest: (column, its lowest bin, radix, place value)


class SparseBins(NamedTuple, Generic[Cells]):
    """The stored cells alone. Those left out are in their column's common bin."""

    row_starts: Cells
    row_bins: Cells  # positions in a histogram
    column_starts: Cells
    column_rows: Cells
    column_bins: Cells


class Binned(NamedTuple, Generic[Cells]):
    first_bins: Cells  # where each column starts in a histogram, and then its length
    n_bins: Cells  # without that of missing values
    common_bins: Cells
    cells: DenseCells[Cells] | SparseBins[Cells]


class ScoredRows(NamedTuple, Generic[Cells]):
    shards: Cells  # the first row of each, and then the number of rows
    n_training_shards: int
    labels: Cells
    weights: Cells  # float32, at most 2; empty if all are 1
    scores: Cells  # (output, row)
    gradients: Cells  # float32 (output, training row, gradient or hessian)
    sums: Cells  # (output, training shard, 3)


class SplitRules(NamedTuple):
    max_leaves: int
    max_depth: int
    min_rows: int
    min_hessian: float
    l2: float
    learning_rate: float
    count_bits: int
    row_cells: float


class ColumnRules(NamedTuple, Generic[Cells]):
    """Which columns a node may split on."""

    share: float
    seed: int
    most_in_path: int  # 0 for any number
    group_starts: Cells  # of the groups that may interact; just one element without groups
    group_columns: Cells


class Extras(NamedTuple, Generic[Cells]):
    """For categories and constraints. Where there are none, their code is not compiled."""

    is_categorical: Cells
    directions: Cells  # of the monotonic constraints; empty without any
    columns: ColumnRules[Cells]
    is_tried: Cells  # (built node or sibling, column); empty if all are tried
    in_path: Cells  # by column; false between uses
    stream: Cells
    goes_left: Cells  # by bin, for the split on categories that is being made
    ranking: Cells  # by worker: room to sort categories


class TeamSpace(NamedTuple, Generic[Cells]):
    """A team's, for one tree at a time. Arrays "by worker" have a row for each of its threads."""

    board: Cells
    job: Cells
    nodes: Cells
    splits: Cells  # each node's best
    open_nodes: Cells  # a heap, with the highest gain on top
    free_slots: Cells
    histograms: Cells
    partials: Cells  # by worker: a histogram, of bundles if cells are dense; zero between uses
    offers: Cells  # by worker: its best split for the built node, and for the sibling
    order: Cells  # uint16: each shard's rows, leaf by leaf
    ranges: Cells  # (leaf, shard, start or stop) in the shard's part of `order`
    totals: Cells  # (training shard, 2), as in a histogram
    covers: Cells  # (training shard, leaf); empty without weights
    blocks: Cells  # by worker: room for a softmax
    spare_rows: Cells  # by worker
    spread_bins: Cells  # by worker: a sparse column in one shard; zero between uses


class GrownTrees(NamedTuple, Generic[Cells]):
    """A row for each tree, with its nodes in preorder."""

    n_nodes: Cells
    column: Cells  # -1 for a leaf
    last_left_bin: Cells
    missing_left: Cells
    amount: Cells  # a split's gain, or a leaf's value
    cover: Cells  # of a leaf
    left_bins: Cells  # with a third axis; empty if no column is categorical


class Rounds(NamedTuple, Generic[Cells]):
    """One kernel call's work, as numbered *tickets* that the teams' leaders draw.

    Each round has `n_renewals` tickets to renew the gradients of some shards, and then one for each
    tree. Renewals also follow the last round, so that a later call can skip the first ones.
    """

    first_round: int  # its number in the whole model
    n_rounds: int
    n_renewals: int
    tickets: Cells  # how many were drawn, and at the far end how many are finished
    losses: Cells  # (before each round and after the last, shard); empty if they are not wanted
    trees: GrownTrees[Cells]
