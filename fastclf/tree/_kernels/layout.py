"""The arguments of the growing kernel. A member that is None leaves its code out.

Growth never sees a feature's values, only their ranks among its distinct values (levels). A
missing value has the rank above the highest level. The rows of a node are *items*, int64 words

    rank | row | count | label

in which `count` is how often the row was drawn. Sorting items therefore sorts by rank.
"""

from typing import NamedTuple

from fastclf._compute import Array

PADDING = 16  # spare elements beside whatever is read or written in whole vectors

# The columns of `Columns.facts`, which has a row per feature.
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
RANK_IN_ROW_AT = 10  # where its first rank lies in the copy by rows, in bytes
N_LOWEST = 11  # the rows of rank 0; dense data only
N_FACTS = 12

# The words of an entry in `Work.stack`; the last three are floats.
START, STOP, DEPTH, SEED, SAVED, LOWEST_SHARE, HIGHEST_SHARE, PATH_GAIN = range(8)
ENTRY_WORDS = 8

# What `Work.saved` knows of an entry. It has the parent's totals at the right child's place, until
# the left child takes its own out of them.
NOTHING, PARENT, ITSELF = range(3)

# The columns of `Trees.sizes`, which has a row per tree.
N_SPLITS, N_LEAVES, N_LEAF_CLASSES, N_LISTED = range(4)

LEAF = -2
FEW_ITEMS = 96  # up to here, sorting compares every pair
DIGIT_BITS = 11
CANDIDATE_WORDS = 6
BUCKETS = 64
CLASS_BINS = 528  # an odd number of cache lines, so that classes do not evict each other


class Columns(NamedTuple):
    ranks: Array  # uint8; each feature packs its ranks into 1, 2 or 4 bytes
    levels: Array
    facts: Array
    orders: Array  # each list's items for all rows, without count and label
    row_bytes: int  # `ranks` may end in a copy by rows, each this long
    by_rows_below: int  # smaller nodes read that copy
    entry_rows: Array | None  # sparse data: the row of each stored rank


class Rules(NamedTuple):
    label_bits: int
    row_shift: int
    rank_shift: int
    max_depth: int
    min_split_rows: int
    min_leaf_rows: int
    n_candidates: int
    pool_size: int  # features that one tree may use
    presorted_from: int  # smaller nodes keep only their first list; over the rows if none is sorted
    unpacked_below: int  # larger nodes have a list for every feature
    n_draws: int  # 0 without bootstrap
    total: float  # the weight of the sample
    min_leaf_weight: float
    min_gain: float
    purity: float
    entropy_terms: Array | None  # w log w by weight; empty if the weights are real


class Sample(NamedTuple):
    tags: Array  # count | label for each row, before any draws
    cumulative: Array  # the rows' probabilities, summed; empty if they are equal
    guide: Array  # where to start looking in `cumulative`
    weights: Array | None  # real weights, which take the place of the counts


class Work(NamedTuple):
    items: Array  # the lists, then two buffers at `buffer_at`; zeros at first
    tags: Array  # each row's count and label while the lists fill; later, ranks or bins
    short_tags: Array  # the same memory as bytes, for tags that fit
    offsets: Array  # by item of the node: its row, scaled to find its ranks
    first_bins: Array  # by item: where its class starts in the histogram
    amounts: Array  # by item: its weight
    sides: Array  # a bit for each row on the smaller side of a split; zero between uses
    buckets: Array
    stack: Array
    saved: Array  # class totals for the first entries of the stack
    totals: Array  # the node's weight in each class; zeros pad it to whole vectors
    running: Array
    present: Array  # the node's classes
    histogram: Array  # zero between uses
    keys: Array
    pool: Array  # features, then the swaps that drew the candidates
    constant_until: Array  # per feature: it is constant in nodes that end by here
    list_length: int
    buffer_at: int


class Extras(NamedTuple):
    """For missing values, categories, sparse data and the rarer options."""

    is_random: bool
    by_ratio: bool
    category_weights: Array  # two per level; zero between uses
    category_order: Array
    places: Array  # each level's position in `category_order`
    candidates: Array
    best_gains: Array  # a heap with a place for each split that `max_leaf_nodes` allows
    row_ranks: Array  # sparse data: one column spread out; zero between uses
    row_items: Array  # sparse data: the node's items by row; zero between uses


class Trees(NamedTuple):
    """Trees in preorder, one after another. Whatever else is known of a split follows from this."""

    sizes: Array
    feature: Array  # by node; LEAF for a leaf
    threshold: Array  # by split; values up to it go left
    missing_left: Array  # by split
    n_listed: Array  # by split; empty if no column is categorical
    listed: Array  # the categories that go the other way than missing values
    leaf_rows: Array  # by leaf
    n_leaf_classes: Array  # by leaf
    leaf_class: Array  # by class of each leaf
    leaf_weight: Array
