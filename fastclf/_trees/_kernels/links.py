"""Find the links between nodes in preorder, where a split's left child is the next node."""

from fastclf._compute import Array
from fastclf._compute.jit import kernel


@kernel
def link(is_leaf: Array, ends: Array, depths: Array) -> None:
    """`ends` gets the node after each subtree; `depths` must start as zeros."""
    for node in range(len(is_leaf) - 1, -1, -1):
        ends[node] = node + 1 if is_leaf[node] else ends[ends[node + 1]]
    for node in range(len(is_leaf)):
        if not is_leaf[node]:
            depths[node + 1] = depths[ends[node + 1]] = depths[node] + 1
