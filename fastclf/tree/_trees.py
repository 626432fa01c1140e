"""Fitted trees as they are stored: a few flat arrays, however many trees there are."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from fastclf._compute import Array
from fastclf._estimator.state import Flags, Floats, Integers, Record, expect
from fastclf._trees.topology import LEAF, WHOLE_TYPES, Topology, check_topology, starts_of
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.layout import Trees

# What kernels read and write. Stored integers take the narrowest type that holds them.
_KERNEL_TYPES = (np.int64, np.int32, np.float64, np.bool_, *[np.int32] * 5, np.float64)
STORED_TREES = Record(
    Trees,
    sizes=Integers("trees", 4, most=2**31),
    feature=Integers(None, dtype=WHOLE_TYPES, least=LEAF),
    threshold=Floats("splits", inf=True),
    missing_left=Flags("splits"),
    n_listed=Integers(None, dtype=WHOLE_TYPES),
    listed=Integers(None, dtype=WHOLE_TYPES),
    leaf_rows=Integers("leaves", dtype=WHOLE_TYPES, least=1),
    n_leaf_classes=Integers("leaves", dtype=WHOLE_TYPES, least=1),
    leaf_class=Integers("entries", dtype=WHOLE_TYPES, most="classes - 1"),
    leaf_weight=Floats("entries", dtype=(np.float64, *WHOLE_TYPES), least=5e-324),
)


def topology_of(trees: Trees) -> Topology:
    splits = trees.feature, trees.threshold, trees.missing_left, trees.n_listed, trees.listed
    return Topology(trees.sizes[:, layout.N_SPLITS], *splits)


def blank_trees(n_trees: int, n_leaves: int, n_entries: int, n_listed: int) -> Trees:
    """Room for a kernel to write to."""
    lengths: tuple[int | tuple[int, int], ...] = (
        (n_trees, 4),
        2 * n_leaves,
        *[n_leaves] * 3,
        n_listed,
        *[n_leaves] * 2,
    )
    return Trees(*map(np.empty, (*lengths, n_entries, n_entries), _KERNEL_TYPES))


def widened(trees: Trees) -> Trees:
    return Trees(*map(np.ascontiguousarray, trees, _KERNEL_TYPES))


def narrowest(highest: float) -> type[np.integer]:
    return np.int8 if highest < 2**7 else np.int16 if highest < 2**15 else np.int32


def _extents(counts: Sequence[int], has_categories: bool) -> tuple[int, ...]:
    """The length of each array after `sizes`, for trees with these totals."""
    splits, leaves, entries, listed = counts
    by_split = splits, splits, splits * has_categories
    return splits + leaves, *by_split, listed, leaves, leaves, entries, entries


def copied_out(
    out: Trees, sizes: Array, dtypes: Sequence[DTypeLike], has_categories: bool
) -> Trees:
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


def _sums_by_tree(values: Array, counts: Array) -> Array:
    return np.diff(starts_of(values)[starts_of(counts)])


def check_trees(trees: Trees, n_classes: int, n_categories: Array) -> None:
    """Raise ValueError unless the arrays, each as `STORED_TREES` has it, form whole trees."""
    check_topology(topology_of(trees), n_categories)
    splits, leaves, entries, listed = trees.sizes.T
    expect((leaves == splits + 1).all(), "each tree has a leaf more than splits")
    expect(leaves.sum() == len(trees.leaf_rows), "each leaf has its rows")
    expect(entries.sum() == len(trees.leaf_class), "each class of a leaf has a weight")
    expect((_sums_by_tree(trees.n_leaf_classes, leaves) == entries).all(), "leaves list classes")
    owners = np.repeat(np.arange(len(trees.leaf_rows)) * n_classes, trees.n_leaf_classes)
    expect(np.diff(np.sort(owners + trees.leaf_class)).all(), "no leaf lists a class twice")
    by_tree = _sums_by_tree(trees.n_listed, splits) if len(trees.n_listed) else 0
    expect((listed == by_tree).all(), "splits list categories")
