"""The leader's bookkeeping: the nodes of the growing tree, and the queue of their best splits."""

import numpy as np

from fastclf._compute import Array
from fastclf._compute.jit import helper
from fastclf.ensemble._boosting._kernels.layout import GrownTrees, Rules

_ROUNDING = 1e-12  # a gain below this share of the split's score is none


@helper(inline=True)
def n_rows(hessian: int, rules: Rules) -> int:
    return hessian & (1 << rules.count_bits) - 1


@helper
def start_node(
    job: np.record, nodes: Array, parent: int, gradient: int, hessian: int, rules: Rules
) -> None:
    """Append a node with these totals."""
    node, above = nodes[job.n_nodes], nodes[max(parent, 0)]
    node.low, node.high = (above.low, above.high) if parent >= 0 else (-np.inf, np.inf)
    node.depth = above.depth + 1 if parent >= 0 else 0
    node.leaf = above.leaf if job.n_nodes & 1 else job.n_nodes >> 1
    node.parent, node.left, node.slot = parent, 0, -1
    node.gradient, node.hessian = gradient, hessian
    curvature = (hessian >> rules.count_bits) * job.hessian_unit
    step = -gradient * job.gradient_unit / (curvature + rules.l2)
    node.value = min(max(step, node.low), node.high)
    n_leaves = (job.n_nodes + 1 >> 1) + 1
    node.is_open = (
        (n_rows(hessian, rules) >= 2 * rules.min_rows)
        & (curvature >= 2 * rules.min_hessian)
        & (node.depth < rules.max_depth)
        & (n_leaves < rules.max_leaves)
    )
    job.n_nodes += 1


@helper(inline=True)
def bound_children(left: np.record, right: np.record, direction: int) -> None:
    """Keep all values below a monotonic split on their own side of its children's mean."""
    middle = (left.value + right.value) / 2
    if direction > 0:
        left.high = right.low = middle
    elif direction < 0:
        left.low = right.high = middle


@helper
def take_best_offer(
    job: np.record, node: np.record, offers: Array, side: int, split: np.record, rules: Rules
) -> bool:
    """Copy the best of the workers' offers to `split`, withdraw all, and say whether it gains."""
    best = offers[0, side]
    for worker in range(1, len(offers)):
        offer = offers[worker, side]
        if offer.score > best.score or (offer.score == best.score and offer.column < best.column):
            best = offer
    split.gain = best.score + node.gradient * job.gradient_unit * node.value
    is_worthwhile = best.score > 0 and split.gain > _ROUNDING * best.score
    split.column, split.last_left_bin = best.column, best.last_left_bin
    split.left_gradient, split.left_hessian = best.left_gradient, best.left_hessian
    split.missing_left = best.missing_left
    if best.missing_left < 0:
        split.missing_left = 2 * n_rows(best.left_hessian, rules) > n_rows(node.hessian, rules)
    for word in range(len(best.left_bins)):
        split.left_bins[word] = best.left_bins[word]
    for worker in range(len(offers)):
        offers[worker, side].score = 0.0
    return is_worthwhile


@helper(inline=True)
def push(job: np.record, heap: Array, splits: Array, node: int) -> None:
    at = job.n_open
    while at > 0 and splits[heap[at - 1 >> 1]].gain < splits[node].gain:
        heap[at], at = heap[at - 1 >> 1], at - 1 >> 1
    heap[at] = node
    job.n_open += 1


@helper(inline=True)
def pop(job: np.record, heap: Array, splits: Array) -> int:
    job.n_open -= 1
    top, last, at = heap[0], heap[job.n_open], 0
    while 2 * at + 1 < job.n_open:
        child = 2 * at + 1
        child += child + 1 < job.n_open and splits[heap[child + 1]].gain > splits[heap[child]].gain
        if splits[heap[child]].gain <= splits[last].gain:
            break
        heap[at], at = heap[child], child
    heap[at] = last
    return top


@helper(inline=True)
def mark_left_bins(split: np.record, is_categorical: bool, flip: int, goes_left: Array) -> None:
    """`goes_left` is indexed by bin ^ flip."""
    if is_categorical:
        for at in range(len(goes_left)):
            goes_left[at] = split.left_bins[at >> 6] >> (at & 63) & 1
    else:
        last, flipped = np.uint8(split.last_left_bin), np.uint8(flip)
        for at in range(np.uint64(len(goes_left))):
            goes_left[at] = np.uint8(np.uint8(at) ^ flipped) <= last
        goes_left[flip] = split.missing_left


@helper
def write_tree(
    nodes: Array, splits: Array, covers: Array, rules: Rules, tree: int, out: GrownTrees
) -> None:
    """`covers` is empty if rows have no weights."""
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        node.size = 1 + nodes[node.left].size + nodes[node.left + 1].size if node.left else 1
    out.n_nodes[tree], nodes[0].position = len(nodes), 0
    for index in range(len(nodes)):
        node, split, at = nodes[index], splits[index], (tree, nodes[index].position)
        if node.left:
            nodes[node.left].position = node.position + 1
            nodes[node.left + 1].position = node.position + 1 + nodes[node.left].size
            out.column[at], out.amount[at] = split.column, split.gain
            out.last_left_bin[at], out.missing_left[at] = split.last_left_bin, split.missing_left
            for word in range(out.left_bins.shape[2]):
                out.left_bins[tree, node.position, word] = split.left_bins[word]
        else:
            cover = 0.0 if len(covers) else float(n_rows(node.hessian, rules))
            for shard in range(len(covers)):
                cover += covers[shard, node.leaf]
            out.column[at], out.cover[at] = -1, cover
            out.amount[at] = node.value * rules.learning_rate
