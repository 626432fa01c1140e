"""Depth-first search of the tree, nearest box first."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclf._compute import Array, atomics, simd
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value
from fastclf.neighbors._kernels import measures, shortlist
from fastclf.neighbors._kernels.measures import BLOCK, LARGEST
from fastclf.neighbors._kernels.tree_build import FAN


class Tree(NamedTuple):
    """Node j of a level has children FAN * j, ... in the level below; level 0 has the blocks."""

    blocks: Array  # (block, column, slot)
    rows: Array  # the row number in each slot
    boxes: Array  # (node, column, low or high, child)
    first_rows: Array  # (node, child): the lowest row number below, or NO_ROW
    levels: Array  # each level's first node; the last level is the root
    n_rows: int


@traced
def _open(
    tree: Any, measure: Any, level: Any, node: Any, queries: Memory, query: Any, scratch: Memory
) -> None:
    """Note the bounds of a node's children, in which infinity means absent or done."""
    node = tree.levels[level] + node
    bounds = measures.box_distances(measure, tree.boxes, node, FAN, queries, query)
    exists = simd.load(tree.first_rows, node * FAN, FAN) != shortlist.NO_ROW
    bounds = simd.select(exists, simd.minimum(bounds, LARGEST), math.inf)
    simd.store(scratch, BLOCK + level * FAN, bounds)


@traced
def _take_nearest(scratch: Memory, level: Any) -> tuple[Value, Value]:
    bounds = simd.load(scratch, BLOCK + level * FAN, FAN)
    least = simd.min_lane(bounds)
    child = simd.lowest_bit(simd.mask_bits(bounds == least))
    is_taken = simd.lane_numbers(child, FAN) == child
    simd.store(scratch, BLOCK + level * FAN, simd.select(is_taken, math.inf, bounds))
    return child, least


@traced
def _visit(
    tree: Any,
    measure: Any,
    block: Any,
    queries: Memory,
    query: Any,
    k: Any,
    worst: Value,
    distances: Memory,
    rows: Memory,
    scratch: Memory,
) -> Value:
    """Offer a block's rows to the shortlist, and return its new k-th distance."""
    start = block * queries.shape[1] * BLOCK
    (found,) = measures.block_distances(measure, tree.blocks, start, BLOCK, queries, [query])
    simd.store(scratch, 0, found)
    count = simd.minimum(tree.n_rows - block * BLOCK, BLOCK)
    limit = Variable(worst)
    with when((worst == math.inf) & (k <= shortlist.STEP) & (count == BLOCK)):
        limit.value = shortlist.ceiling(found, k)
    passing = Variable(simd.mask_bits(found <= limit.value) & ((1 << count) - 1))
    for _ in loop(0, simd.count_bits(passing.value)):
        slot = simd.lowest_bit(passing.value)
        passing.value &= passing.value - 1
        shortlist.insert(distances, rows, query, k, scratch[slot], tree.rows[block * BLOCK + slot])
    return distances[query * distances.shape[1] + k - 1]


@kernel
def search(
    tree: Tree,
    measure: Any,
    queries: Array,
    k: int,
    distances: Array,
    rows: Array,
    scratch: Array,
    cancel: Array,
) -> int:
    """Fill the shortlists and count the blocks visited. `scratch` holds BLOCK + FAN a level."""
    top, n_visits = len(tree.levels) - 1, 0
    for query in range(len(queries)):
        if atomics.is_cancelled(cancel):
            break
        shortlist.clear(distances, rows, query)
        level, node, worst = top, np.int64(0), math.inf
        _open(tree, measure, level, node, queries, query, scratch)
        while level <= top:
            child, bound = _take_nearest(scratch, level)
            if bound > simd.minimum(worst, LARGEST):
                level += 1
                node = np.int64(np.uint64(node) // np.uint64(FAN))
            elif (
                bound == worst
                and tree.first_rows[tree.levels[level] + node, child] > rows[query, k - 1]
            ):
                continue  # at best ties, which would lose: duplicates cost nothing
            elif level == 0:
                block = node * FAN + child
                worst = _visit(
                    tree, measure, block, queries, query, k, worst, distances, rows, scratch
                )
                n_visits += 1
            else:
                level -= 1
                node = node * FAN + child
                _open(tree, measure, level, node, queries, query, scratch)
    return n_visits


@traced
def _nearest_child(tree: Any, level: Any, node: Any, queries: Memory, query: Any) -> Value:
    node = tree.levels[level] + node
    bounds = measures.box_distances(measures.Manhattan(), tree.boxes, node, FAN, queries, query)
    bounds = simd.minimum(bounds, LARGEST)  # if all overflow, the first child wins; it exists
    return simd.lowest_bit(simd.mask_bits(bounds == simd.min_lane(bounds)))


@kernel
def locate(tree: Tree, queries: Array, first: int, keys: Array) -> None:
    """Give each query a sort key: a node of level 0 near it, above its number."""
    for query in range(len(queries)):
        keys[query] = 0
    for level in range(len(tree.levels) - 1, 0, -1):
        for query in range(len(queries)):
            node = keys[query]
            keys[query] = node * FAN + _nearest_child(tree, level, node, queries, query)
    for query in range(len(queries)):
        keys[query] = (keys[query] << 32) | (first + query)
