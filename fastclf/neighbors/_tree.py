"""The kd-tree: built on threads, and searched a chunk at a time."""

from collections.abc import Callable

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty
from fastclf._compute.sorting import sort_rows
from fastclf._compute.threads import cancel_flag, map_rows, run_tasks, thread_count
from fastclf._data import Rows
from fastclf.neighbors._kernels import rows, tree_build, tree_search
from fastclf.neighbors._kernels.measures import BLOCK, Measure, in_summing_order
from fastclf.neighbors._kernels.shortlist import Shortlists
from fastclf.neighbors._kernels.tree_build import FAN
from fastclf.neighbors._metric import cells
from fastclf.neighbors._requests import Cost, Found, Nearest, Request, insertion_ns

_LEAST_TASK_SPAN = 4096  # rows that one task splits all the way down
_CACHED_BYTES = 2**21
_PROBES = 24


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def _arrange(X: Array, least_span: int, blocks: Array, n_threads: int) -> Array:
    """Fill `blocks` with the rows of X in the tree's order, and return keys that name them."""
    keys, span = np.arange(len(X), dtype=np.int64), _power_of_two(len(X))
    least_span = min(least_span, span)
    # Scattered over a large X, the rows of even a small span would keep missing the cache.
    is_large = X.nbytes > 2 * _CACHED_BYTES
    spare = np.empty(len(X) * is_large, np.int64)

    def halve(node: int, _: int) -> None:
        part = slice(node * span, (node + 1) * span)
        if not is_large:
            tree_build.split(X, keys[part], span, span // 2)
        elif len(keys[part]) > span // 2:
            tree_build.halve_in_order(X, keys[part], span // 2, spare[part])

    def finish(node: int, _: int) -> None:
        source = X
        part = order = keys[node * span :][:span]
        if is_large:
            members, order = part & rows.ROW_BITS, np.arange(len(part), dtype=np.int64)
            source = X.take(members, axis=0)
        tree_build.split(source, order, span, least_span)
        rows.fill_blocks(source, order, blocks[node * span // BLOCK :][: -(-len(part) // BLOCK)])
        if is_large:
            members.take(order & rows.ROW_BITS, out=part, mode="clip")

    task_span = _CACHED_BYTES // 4 // X[0].nbytes if is_large else len(X) // n_threads
    while span > max(task_span, _LEAST_TASK_SPAN, least_span):
        run_tasks(halve, -(-len(X) // span), n_threads)
        span //= 2
    run_tasks(finish, -(-len(X) // span), n_threads)
    return keys


def empty_blocks(X: Array) -> Array:
    return aligned_empty((-(-len(X) // BLOCK), X.shape[1], BLOCK), np.float64)


def tree_cost(n_rows: int, n_columns: int, k: int, visited: float) -> Cost:
    """If a search visits that share of the blocks."""
    all_blocks_ns, upkeep_ns = -(-n_rows // BLOCK) * (40 + 3.0 * n_columns), 2 * k * insertion_ns(k)
    return Cost(visited * all_blocks_ns + upkeep_ns, all_blocks_ns + upkeep_ns)


class TreeSearch:
    def __init__(self, X: Array, measure: Measure, leaf_size: int, n_jobs: int | None) -> None:
        X = np.asarray(in_summing_order(X, measure), np.float64)
        blocks = empty_blocks(X)
        keys = _arrange(X, max(BLOCK, _power_of_two(leaf_size)), blocks, thread_count(n_jobs))
        levels, count = [0], -(-len(blocks) // FAN)
        while count > 1:
            levels.append(levels[-1] + count)
            count = -(-count // FAN)
        n_nodes = levels[-1] + 1
        self._measure = measure
        self._tree = tree = tree_search.KdTree(
            blocks,
            np.empty(len(blocks) * BLOCK, np.int32),
            aligned_empty((n_nodes, X.shape[1], 2, FAN), np.float64),
            np.empty((n_nodes, FAN), np.int32),
            np.array(levels, np.int64),
            len(X),
        )
        tree_build.bound(blocks, keys, tree.levels, tree.rows, tree.boxes, tree.first_rows)
        self._visited = min(2.0 ** min(X.shape[1] - 1, 6) / len(blocks), 1)  # until it is probed

    def _fill(self, queries: Array, found: Shortlists) -> int:
        queries = in_summing_order(queries, self._measure)
        scratch = np.empty(BLOCK + FAN * len(self._tree.levels))
        return tree_search.search(self._tree, self._measure, queries, found, scratch, cancel_flag())

    def search(self, queries: Rows, request: Request[Found]) -> Found:
        return request.collect(queries.shape[0], lambda found: self._fill(cells(queries), found))

    def probe(self, X: Array, k: int) -> float:
        """Learn the share of the blocks that a search visits, from a few of the tree's own rows."""
        sample, visits = np.ascontiguousarray(X[:: -(-len(X) // _PROBES)], np.float64), []
        request = Nearest(min(k + 1, len(X)))
        request.collect(len(sample), lambda found: visits.append(self._fill(sample, found)))
        self._visited = visits[0] / len(sample) / len(self._tree.blocks)
        return self._visited

    def cost(self, k: int) -> Cost:
        return tree_cost(self._tree.n_rows, self._tree.blocks.shape[1], k, self._visited)

    def visiting_order(
        self, queries: Rows, prepare: Callable[[Rows], Rows], n_jobs: int | None
    ) -> Array | None:
        """An order in which successive queries find their blocks in the cache, if that pays."""
        blocks, n_queries = self._tree.blocks, queries.shape[0]
        if blocks.nbytes < _CACHED_BYTES or n_queries < len(blocks):
            return None
        keys = np.empty(n_queries, np.int64)

        def locate(start: int, stop: int) -> None:
            chunk = cells(prepare(queries.take(slice(start, stop))))
            ordered = in_summing_order(chunk, self._measure)
            tree_search.locate(self._tree, ordered, start, keys[start:stop])

        map_rows(locate, n_queries, 30 * blocks.shape[1], n_jobs, most=8192)
        sort_rows(keys[None])
        keys &= rows.ROW_BITS
        return keys
