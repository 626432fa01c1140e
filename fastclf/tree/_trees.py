"""Fitted trees as they are stored: a few flat arrays, however many trees there are."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.categories import MAX_CATEGORIES
from fastclf._estimator.state import expect, expect_array
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.layout import LEAF, Trees

# What kernels read and write. Stored integers take the narrowest type that holds them.
_KERNEL_TYPES = (np.int64, np.int32, np.float64, np.bool_, *[np.int32] * 5, np.float64)
_WHOLE = (np.int32, np.int16, np.int8)
_BATCH_NODES = 2**17


def blank_trees(n_trees: int, n_leaves: int, n_entries: int, n_listed: int) -> Trees:
    """Room for a kernel to write to."""
    lengths: Any = (n_trees, 4), 2 * n_leaves, *[n_leaves] * 3, n_listed, *[n_leaves] * 2
    return Trees(*map(np.empty, (*lengths, n_entries, n_entries), _KERNEL_TYPES))


def widened(trees: Trees) -> Trees:
    return Trees(*map(np.ascontiguousarray, trees, _KERNEL_TYPES))


def narrowest(highest: float) -> Any:
    return np.int8 if highest < 2**7 else np.int16 if highest < 2**15 else np.int32


def _extents(counts: Sequence[int], has_categories: bool) -> tuple[int, ...]:
    """The length of each array after `sizes`, for trees with these totals."""
    splits, leaves, entries, listed = counts
    by_split = splits, splits, splits * has_categories
    return splits + leaves, *by_split, listed, leaves, leaves, entries, entries


def copied_out(out: Trees, sizes: Array, dtypes: Sequence[Any], has_categories: bool) -> Trees:
    """What a kernel wrote to `out`, in arrays of its own."""
    totals = sizes[0] if len(sizes) == 1 else sizes.sum(axis=0)
    parts = zip(out[1:], _extents(totals.tolist(), has_categories), dtypes, strict=True)
    return Trees(sizes.copy(), *[array[:length].astype(dtype) for array, length, dtype in parts])


def some_trees(trees: Trees, bounds: Sequence[int]) -> list[Trees]:
    """Views of the trees between each two consecutive `bounds`."""
    totals = np.zeros((len(trees.sizes) + 1, 4), np.int64)
    np.cumsum(trees.sizes, axis=0, out=totals[1:])
    marks = [(at, *_extents(totals[at].tolist(), len(trees.n_listed) > 0)) for at in bounds]
    return [
        Trees(*[array[start:stop] for array, start, stop in zip(trees, *pair, strict=True)])
        for pair in itertools.pairwise(marks)
    ]


def joined(parts: list[Trees]) -> Trees:
    """One after another. Empties `parts`, so that each array is freed as soon as it is copied."""
    if len(parts) == 1:
        return parts.pop()
    fields = list(zip(*parts, strict=True))
    parts.clear()
    return Trees(*[np.concatenate(fields.pop(0)) for _ in Trees._fields])


def first_nodes(trees: Trees) -> Array:
    """Each tree's root, and then the number of nodes."""
    return np.concatenate([[0], np.cumsum(2 * trees.sizes[:, layout.N_SPLITS] + 1)])


def batches_of(trees: Trees) -> list[int]:
    """Bounds that divide trees into runs of a size to work on at once."""
    groups = first_nodes(trees)[:-1] // _BATCH_NODES
    return [0, *(np.flatnonzero(np.diff(groups)) + 1).tolist(), len(groups)]


def _sums_by_tree(values: Array, counts: Array) -> Array:
    running = np.concatenate([[0], np.cumsum(values, dtype=np.int64)])
    return np.diff(running[np.cumsum(counts)], prepend=0)


def check_trees(state: Any, n_classes: int, is_categorical: Array) -> Trees:
    """Raise ValueError unless `state` holds whole trees that kernels can walk."""
    expect(isinstance(state, dict) and set(state) == set(Trees._fields), "trees have their arrays")
    trees, has_categories = Trees(**state), bool(is_categorical.any())
    sizes = expect_array(trees.sizes, "sizes", (None, 4), np.int64, within=(0, 2**31))
    splits, leaves, entries, listed = sizes.T
    expect(len(sizes) and (leaves == splits + 1).all(), "each tree has a leaf more than splits")
    kinds = {
        "feature": (_WHOLE, (LEAF, len(is_categorical) - 1)),
        "threshold": (np.float64, (-np.inf, np.inf)),
        "missing_left": (np.bool_, None),
        "n_listed": (_WHOLE, (0, MAX_CATEGORIES)),
        "listed": (_WHOLE, (0, MAX_CATEGORIES - 1)),
        "leaf_rows": (_WHOLE, (1, 2**31)),
        "n_leaf_classes": (_WHOLE, (1, n_classes)),
        "leaf_class": (_WHOLE, (0, n_classes - 1)),
        "leaf_weight": ((np.float64, *_WHOLE), (5e-324, np.finfo(float).max)),
    }
    lengths = _extents(sizes.sum(axis=0).tolist(), has_categories)
    for (name, (dtypes, within)), length in zip(kinds.items(), lengths, strict=True):
        expect_array(state[name], name, (length,), dtypes, within=within, finite=False)
    is_leaf = trees.feature == LEAF
    expect((is_leaf | (trees.feature >= 0)).all(), "each split has a feature")
    # A tree in preorder ends where its leaves first outnumber its splits.
    excess = np.maximum.accumulate(np.cumsum(np.where(is_leaf, 1, -1)))
    ends = np.searchsorted(excess, np.arange(1, len(sizes) + 1)) + 1
    expect(np.array_equal(ends, first_nodes(trees)[1:]), "nodes form trees in preorder")
    expect((_sums_by_tree(trees.n_leaf_classes, leaves) == entries).all(), "leaves list classes")
    owners = np.repeat(np.arange(len(trees.leaf_rows)) * n_classes, trees.n_leaf_classes)
    expect(np.diff(np.sort(owners + trees.leaf_class)).all(), "no leaf lists a class twice")
    if has_categories:
        expect((_sums_by_tree(trees.n_listed, splits) == listed).all(), "splits list categories")
        on_categories = is_categorical[trees.feature[~is_leaf]]
        expect(((trees.n_listed > 0) == on_categories).all(), "splits suit their columns")
    else:
        expect(not listed.any(), "numeric splits list no categories")
    return trees
