"""The arguments of the growing kernel. A member that is None leaves its code out.

Growth never sees a feature's values, only their ranks among its distinct values (levels). A
missing value has the rank above the highest level. The rows of a node are *items*, int64 words

    rank | row | count | label

in which `count` is how often the row was drawn. Sorting items therefore sorts by rank.
"""

from typing import Generic, NamedTuple

from fastclf._compute.values import Cells

PADDING = 16  # spare elements beside whatever is read or written in whole vectors

# The columns of `RankedColumns.info`, which has a row per feature.
RANKS_AT = 0  # where its ranks start: in bytes, or for sparse data in entries
RANK_SIZE = 1  # log2 of the bytes in a rank
LEVELS_AT = 2
N_LEVELS = 3
HAS_MISSING = 4
LIST = 5  # which of the presorted lists is its own, or -1
IS_CATEGORICAL = 6
DIRECTION = 7  # the monotonic constraint
N_ENTRIES = 8  # sparse data only
RANK_OF_ZERO = 9  # sparse data only
N_LOWEST = 10  # the rows of rank 0; dense data only
N_INFO = 11

# The words of an entry in `NodeStack.entries`; the last three are floats.
START, STOP, DEPTH, SEED, SAVED, LOWEST_SHARE, HIGHEST_SHARE, PATH_GAIN = range(8)
ENTRY_WORDS = 8

# What `NodeStack.saved` knows of an entry. It has the parent's totals at the right child's place,
# until the left child takes its own out of them.
NOTHING, PARENT, ITSELF = range(3)

# The columns of `Trees.sizes`, which has a row per tree.
N_SPLITS, N_LEAVES, N_LEAF_CLASSES, N_LISTED = range(4)

DIGIT_BITS = 11
CANDIDATE_WORDS = 7
ABREAST = 4  # features whose random cuts are tried together
BUCKETS = 64
CLASS_BINS = 528  # an odd number of cache lines, so that classes do not evict each other


class Ranking(NamedTuple, Generic[Cells]):
    row_shift: int
    rank_shift: int
    is_categorical: Cells
    list_from: float  # a numeric column with this many levels keeps a presorted list


class RankedColumns(NamedTuple, Generic[Cells]):
    ranks: Cells  # uint8; each feature packs its ranks into 1, 2 or 4 bytes
    levels: Cells
    info: Cells
    orders: Cells  # each list's items for all rows, without count and label
    n_listed: int  # features with a presorted list; without any, there is one in the order of rows


class SparseCells(NamedTuple, Generic[Cells]):
    """The cells that are not zero, by column and again by row."""

    entry_rows: Cells  # the row of each rank in `RankedColumns.ranks`
    row_starts: Cells
    row_features: Cells
    row_ranks: Cells


class Rules(NamedTuple, Generic[Cells]):
    label_bits: int
    row_shift: int
    rank_shift: int
    max_depth: int
    min_split_rows: int
    min_leaf_rows: int
    n_candidates: int
    pool_size: int  # features that one tree may use
    n_draws: int  # 0 without bootstrap
    total: float  # the weight of the sample
    min_leaf_weight: float
    min_gain: float
    purity: float
    compares_weights: bool  # not rows, to tell the larger child
    entropy_terms: Cells | None  # w log w by weight; empty if the weights are real


class RowSample(NamedTuple, Generic[Cells]):
    tags: Cells  # count | label for each row, before any draws
    cumulative: Cells  # the rows' probabilities, summed; empty if they are equal
    guide: Cells  # where to start looking in `cumulative`
    weights: Cells | None  # real weights, which take the place of the counts


class Lists(NamedTuple, Generic[Cells]):
    """A tree's rows, in which each node is a span."""

    items: Cells  # the lists, then two buffers at `buffer_at`; zeros at first
    length: int
    buffer_at: int
    sides: Cells  # a bit for each row on the smaller side of a split; zero between uses


class UnpackedRows(NamedTuple, Generic[Cells]):
    """The items of one node, spelt out."""

    tags: Cells  # each row's count and label while the lists fill; later, ranks or bins
    short_tags: Cells  # the same memory as bytes, for tags that fit
    rows: Cells
    first_bins: Cells  # where its class starts in the histogram
    amounts: Cells  # its weight


class NodeStack(NamedTuple, Generic[Cells]):
    entries: Cells
    saved: Cells  # class totals for the first entries


class ClassTotals(NamedTuple, Generic[Cells]):
    totals: Cells  # the node's weight in each class; zeros pad it to whole vectors
    running: Cells
    present: Cells  # the node's classes


class ScanSpace(NamedTuple, Generic[Cells]):
    histogram: Cells  # zero between uses
    buckets: Cells
    keys: Cells


class FeaturePool(NamedTuple, Generic[Cells]):
    features: Cells  # then the swaps that drew the candidates
    constant_until: Cells  # dense data: a feature is constant in nodes that end by here
    stored_weights: Cells  # sparse data: the weight of the node's rows that are not zero in it


class CategoryOrder(NamedTuple, Generic[Cells]):
    weights: Cells  # two per level; zero between uses
    order: Cells
    places: Cells  # each level's position in `order`


class GrowthOptions(NamedTuple, Generic[Cells]):
    """Without them the kernel knows no missing values or monotonic constraints either."""

    is_random: bool
    by_ratio: bool
    candidates: Cells  # the best split of each feature, for the gain ratio
    best_gains: Cells  # a heap with a place for each split that `max_leaf_nodes` allows


class RandomCuts(NamedTuple, Generic[Cells]):
    """For dense data. The kernel that has these knows no other cuts, and no ranks."""

    X: Cells
    by_column: Cells  # its transpose, for large nodes; may be empty
    features: Cells
    values: Cells  # by item of the node, then by feature


class Grower(NamedTuple, Generic[Cells]):
    """All that one thread reads, and the memory in which it works."""

    columns: RankedColumns[Cells]
    sparse: SparseCells[Cells] | None
    lists: Lists[Cells]
    unpacked: UnpackedRows[Cells]
    stack: NodeStack[Cells]
    classes: ClassTotals[Cells]
    scans: ScanSpace[Cells]
    pool: FeaturePool[Cells]
    categories: CategoryOrder[Cells] | None
    options: GrowthOptions[Cells] | None
    random_cuts: RandomCuts[Cells] | None


class Trees(NamedTuple, Generic[Cells]):
    """Trees in preorder, one after another. Whatever else is known of a split follows from this."""

    sizes: Cells
    feature: Cells  # by node; LEAF for a leaf
    threshold: Cells  # by split; values up to it go left
    missing_left: Cells  # by split
    n_listed: Cells  # by split; empty if no column is categorical
    listed: Cells  # the categories that go the other way than missing values
    leaf_rows: Cells  # by leaf
    n_leaf_classes: Cells  # by leaf
    leaf_class: Cells  # by class of each leaf
    leaf_weight: Cells
