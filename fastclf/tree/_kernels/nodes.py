"""Passes over stored trees. Nodes are in preorder, so a split's left child is the next node."""

import numpy as np

from fastclf._compute import Array
from fastclf._compute.jit import helper, kernel
from fastclf._trees.topology import LEAF
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.layout import Trees


@kernel
def measure(trees: Trees, depths: Array, is_entropy: bool, stack: Array, figures: Array) -> None:
    """Fill three rows with each node's weight, impurity and share of the last class."""
    n_classes = stack.shape[1]
    top, leaf, entry = 0, len(trees.leaf_rows), len(trees.leaf_class)
    for node in range(len(depths) - 1, -1, -1):
        if trees.feature[node] == LEAF:
            leaf -= 1
            for label in range(n_classes):
                stack[top, label] = 0.0
            for _ in range(trees.n_leaf_classes[leaf]):
                entry -= 1
                stack[top, trees.leaf_class[entry]] += trees.leaf_weight[entry]
        else:
            top -= 2
            for label in range(n_classes):
                stack[top, label] += stack[top + 1, label]
        weight = impurity = 0.0
        for label in range(n_classes):
            weight += stack[top, label]
        for label in range(n_classes):
            if 0.0 < stack[top, label] < weight:
                share = stack[top, label] / weight
                impurity += -share * np.log2(share) if is_entropy else share * (1.0 - share)
        figures[0, node], figures[1, node] = weight, impurity
        figures[2, node] = stack[top, n_classes - 1] / weight
        top += depths[node] > 0


@kernel
def bound_shares(directions: Array, ends: Array, shares: Array, low: Array, high: Array) -> None:
    """Hand down the bounds of monotonic splits; `directions` is by node, and LEAF for leaves."""
    for node in range(len(ends)):
        if directions[node] != LEAF:
            left, right = node + 1, ends[node + 1]
            low[left] = low[right] = low[node]
            high[left] = high[right] = high[node]
            mean = min(max((shares[left] + shares[right]) * 0.5, low[node]), high[node])
            if directions[node] > 0:
                high[left] = low[right] = mean
            elif directions[node] < 0:
                low[left] = high[right] = mean


@kernel
def collapse(trees: Trees, is_cut: Array, totals: Array, out: Trees) -> None:
    """Copy trees, making a leaf of each marked node. `totals` is zero for each class."""
    node = split = leaf = entry = listed = 0
    n_splits = n_leaves = n_entries = n_listed = 0
    has_categories = len(trees.n_listed) > 0
    for tree in range(len(trees.sizes)):
        stop = node + 2 * trees.sizes[tree, layout.N_SPLITS] + 1
        while node < stop:
            if trees.feature[node] != LEAF and not is_cut[node]:
                out.feature[n_splits + n_leaves] = trees.feature[node]
                out.threshold[n_splits] = trees.threshold[split]
                out.missing_left[n_splits] = trees.missing_left[split]
                if has_categories:
                    out.n_listed[n_splits] = trees.n_listed[split]
                    for _ in range(trees.n_listed[split]):
                        out.listed[n_listed] = trees.listed[listed]
                        n_listed, listed = n_listed + 1, listed + 1
                node, split, n_splits = node + 1, split + 1, n_splits + 1
                continue
            n_open, n_rows, n_present = 1, 0, 0
            while n_open:
                if trees.feature[node] == LEAF:
                    for _ in range(trees.n_leaf_classes[leaf]):
                        label = trees.leaf_class[entry]
                        if totals[label] == 0.0:
                            out.leaf_class[n_entries + n_present] = label
                            n_present += 1
                        totals[label] += trees.leaf_weight[entry]
                        entry += 1
                    n_rows, leaf, n_open = n_rows + trees.leaf_rows[leaf], leaf + 1, n_open - 1
                else:
                    listed += trees.n_listed[split] if has_categories else 0
                    split, n_open = split + 1, n_open + 1
                node += 1
            for at in range(n_entries, n_entries + n_present):
                out.leaf_weight[at] = totals[out.leaf_class[at]]
                totals[out.leaf_class[at]] = 0.0
            out.feature[n_splits + n_leaves] = LEAF
            out.leaf_rows[n_leaves], out.n_leaf_classes[n_leaves] = n_rows, n_present
            n_leaves, n_entries = n_leaves + 1, n_entries + n_present
        # Running totals, which the caller turns into sizes.
        out.sizes[tree, layout.N_SPLITS], out.sizes[tree, layout.N_LEAVES] = n_splits, n_leaves
        out.sizes[tree, layout.N_LEAF_CLASSES] = n_entries
        out.sizes[tree, layout.N_LISTED] = n_listed


@helper
def _merge(first: int, second: int, keys: Array, below: Array) -> int:
    """Join two skew heaps (Sleator and Tarjan 1986) with the greatest key on top; -1 is empty."""
    root = last = -1
    while first >= 0 or second >= 0:
        if first < 0 or (second >= 0 and keys[second] > keys[first]):
            first, second = second, first
        if last < 0:
            root = first
        else:
            below[last, 0] = first
        if second < 0:
            break
        last, first = first, below[first, 1]
        below[last, 1] = below[last, 0]
    return root


@kernel
def weakest_links(
    ends: Array, gains: Array, counts: Array, alphas: Array, heaps: Array, below: Array
) -> None:
    """The alpha at which cost-complexity pruning makes a leaf of each split.

    Splits that fall together form a block, named after its top, whose alpha is its mean gain. A
    split absorbs the blocks beneath that would outlast it. `gains` and `counts` start as each
    node's own and end as each block's; an absorbed block's count is 0. The heaps start as -1.
    """
    for node in range(len(ends) - 1, -1, -1):
        if ends[node] == node + 1:
            continue
        top = _merge(heaps[node + 1], heaps[ends[node + 1]], alphas, below)
        while top >= 0 and alphas[top] >= gains[node] / counts[node]:
            gains[node] += gains[top]
            counts[node] += counts[top]
            counts[top] = 0
            top = _merge(below[top, 0], below[top, 1], alphas, below)
        alphas[node] = gains[node] / counts[node]
        below[node, 0], heaps[node] = top, node


@kernel
def choose_best_first(
    roots: Array, ends: Array, gains: Array, n_splits: int, below: Array, is_cut: Array
) -> None:
    """Unmark, in each tree, the splits that growing the best one next would make."""
    for root in roots:
        top = root
        for _ in range(n_splits):
            if top < 0:
                break
            node, top = top, _merge(below[top, 0], below[top, 1], gains, below)
            if ends[node] > node + 1:
                is_cut[node] = False
                for child in (node + 1, ends[node + 1]):
                    if ends[child] > child + 1:
                        top = _merge(top, child, gains, below)
