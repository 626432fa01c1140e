"""Depth-first search of the tree, nearest box first."""

import math
from typing import Generic, NamedTuple

import numpy as np

from fastclf._compute import Array, atomics, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.loops import each_bit
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Cells, Index, Memory, Value
from fastclf.neighbors._kernels import measures, shortlist
from fastclf.neighbors._kernels.measures import BLOCK, LARGEST, Measure
from fastclf.neighbors._kernels.shortlist import Shortlists
from fastclf.neighbors._kernels.tree_build import FAN


class KdTree(NamedTuple, Generic[Cells]):
    """Node j of a level has children FAN * j, ... in the level below; level 0 has the blocks."""

    blocks: Cells  # (block, column, slot)
    rows: Cells  # the row number in each slot
    boxes: Cells  # (node, column, low or high, child)
    first_rows: Cells  # (node, child): the lowest row number below, or NO_ROW
    levels: Cells  # each level's first node; the last level is the root
    n_rows: int


@traced
def _open(
    tree: KdTree[Memory],
    measure: Measure,
    level: Index,
    node: Index,
    queries: Memory,
    query: Index,
    scratch: Memory,
) -> None:
    """Note the bounds of a node's children, in which infinity means absent or done."""
    node = tree.levels[level] + node
    bounds = measures.box_distances(measure, tree.boxes, node, FAN, queries, query)
    exists = simd.load(tree.first_rows, node * FAN, FAN) != shortlist.NO_ROW
    bounds = simd.select(exists, simd.minimum(bounds, LARGEST), math.inf)
    simd.store(scratch, BLOCK + level * FAN, bounds)


@traced
def _take_nearest(scratch: Memory, level: Index) -> tuple[Value, Value]:
    bounds = simd.load(scratch, BLOCK + level * FAN, FAN)
    least = simd.min_lane(bounds)
    child = simd.lowest_bit(simd.mask_bits(bounds == least))
    is_taken = simd.lane_numbers(child, FAN) == child
    simd.store(scratch, BLOCK + level * FAN, simd.select(is_taken, math.inf, bounds))
    return child, least


@traced
def _visit(
    tree: KdTree[Memory],
    measure: Measure,
    block: Index,
    queries: Memory,
    query: Index,
    found: Shortlists[Memory],
    scratch: Memory,
) -> Value:
    """Offer a block's rows to the query, and return its new bound."""
    start = block * queries.shape[1] * BLOCK
    (distances,) = measures.block_distances(measure, tree.blocks, start, BLOCK, queries, [query])
    simd.store(scratch, 0, distances)
    count = simd.minimum(tree.n_rows - block * BLOCK, BLOCK)
    limit = Variable(shortlist.bound(found, query))
    is_first = (limit.value == math.inf) & (found.matches.size == 0)
    with when(is_first & (found.k <= shortlist.STEP) & (count == BLOCK)):
        limit.value = shortlist.ceiling(distances, found.k)
    for slot in each_bit(simd.mask_bits(distances <= limit.value) & ((1 << count) - 1)):
        shortlist.insert(found, query, scratch[slot], tree.rows[block * BLOCK + slot])
    return shortlist.bound(found, query)


@kernel
def search(
    tree: KdTree, measure: Measure, queries: Array, found: Shortlists, scratch: Array, cancel: Array
) -> int:
    """Fill `found`, and count the blocks visited. `scratch` holds BLOCK + FAN a level."""
    top, n_visits = len(tree.levels) - 1, 0
    for query in range(len(queries)):
        if atomics.is_cancelled(cancel):
            break
        shortlist.clear(found, query)
        level, node, worst = top, np.int64(0), shortlist.bound(found, query)
        _open(tree, measure, level, node, queries, query, scratch)
        while level <= top:
            child, bound = _take_nearest(scratch, level)
            if bound > simd.minimum(worst, LARGEST):
                level += 1
                node = node // FAN
            elif bound == worst and (
                tree.first_rows[tree.levels[level] + node, child] > shortlist.last_row(found, query)
            ):
                continue  # at best ties, which would lose: duplicates cost nothing
            elif level == 0:
                worst = _visit(tree, measure, node * FAN + child, queries, query, found, scratch)
                n_visits += 1
            else:
                level -= 1
                node = node * FAN + child
                _open(tree, measure, level, node, queries, query, scratch)
    return n_visits


@traced_kernel
def locate(tree: KdTree[Memory], queries: Memory, first: Index, keys: Memory) -> None:
    """Give each query a sort key: a node of level 0 near it, above its number."""
    for query in loop(0, keys.size):
        keys[query] = 0
    for level in loop(tree.levels.size - 1, 0, -1):
        for query in loop(0, keys.size):
            node, measure = tree.levels[level] + keys[query], measures.Manhattan()
            bounds = measures.box_distances(measure, tree.boxes, node, FAN, queries, query)
            bounds = simd.minimum(bounds, LARGEST)  # if all overflow, the first wins; it exists
            child = simd.lowest_bit(simd.mask_bits(bounds == simd.min_lane(bounds)))
            keys[query] = keys[query] * FAN + child
    for query in loop(0, keys.size):
        keys[query] = (keys[query] << 32) | (first + query)
