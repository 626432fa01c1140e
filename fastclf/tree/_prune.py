"""Cut grown trees back: to a depth, to a number of leaves, or by cost and complexity."""

from collections.abc import Callable

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import run_tasks
from fastclf.tree._kernels import nodes as kernels
from fastclf.tree._kernels.layout import Trees
from fastclf.tree._nodes import FittedTrees, Nodes
from fastclf.tree._trees import blank_trees, copied_out, joined, some_trees, topology_of


def _collapsed(nodes: Nodes, is_cut: Array) -> Trees:
    trees, stored = nodes.trees, nodes.model.trees
    lengths = map(len, (trees.sizes, trees.leaf_rows, trees.leaf_class, trees.listed))
    out = blank_trees(*lengths)
    kernels.collapse(trees, is_cut, np.zeros(nodes.model.n_classes), out)
    sizes = np.diff(out.sizes, axis=0, prepend=0)
    return copied_out(out, sizes, [array.dtype for array in stored[1:]], len(trees.n_listed) > 0)


def cut(model: FittedTrees, mark: Callable[[Nodes], Array], n_threads: int) -> Trees:
    """The trees with a leaf in place of each node that `mark` picks."""
    batches = some_trees(model.trees, topology_of(model.trees).batch_bounds())

    def cut_batch(index: int, _: int) -> None:
        nodes = Nodes(model._replace(trees=batches[index]))
        batches[index] = _collapsed(nodes, mark(nodes))

    run_tasks(cut_batch, len(batches), n_threads)
    return joined(batches)


def beyond_best_leaves(nodes: Nodes, max_leaves: int) -> Array:
    """Mark the nodes that stay unsplit when the split of highest gain always comes next."""
    is_cut, below = np.ones(len(nodes.ends), bool), np.full((len(nodes.ends), 2), -1)
    roots = nodes.bounds[:-1]
    kernels.choose_best_first(roots, nodes.ends, nodes.gains, max_leaves - 1, below, is_cut)
    return is_cut


def _weakest_links(nodes: Nodes) -> tuple[Array, Array, Array]:
    n_nodes, counts = len(nodes.ends), 1 - nodes.is_leaf.astype(np.int64)
    gains, alphas = nodes.gains.copy(), np.zeros(n_nodes)
    heaps, below = np.full(n_nodes, -1), np.full((n_nodes, 2), -1)
    kernels.weakest_links(nodes.ends, gains, counts, alphas, heaps, below)
    return alphas, gains, counts


def too_weak(nodes: Nodes, alpha: float) -> Array:
    """Mark the nodes that minimal cost-complexity pruning (Breiman et al. 1984) makes leaves."""
    return (_weakest_links(nodes)[0] <= alpha) & (alpha > 0)


def pruning_path(nodes: Nodes) -> tuple[Array, Array]:
    """The alphas at which one tree shrinks, and the cost of its leaves from each of them on."""
    alphas, gains, counts = _weakest_links(nodes)
    steps = np.flatnonzero(counts)
    steps = steps[np.argsort(alphas[steps], kind="stable")]
    unpruned = nodes.costs[nodes.is_leaf].sum()
    return np.concatenate([[0], alphas[steps]]), np.cumsum([unpruned, *gains[steps]])
