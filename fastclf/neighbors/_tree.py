"""The kd-tree: built on threads, and searched a chunk at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty
from fastclf._compute.sorting import sort_rows
from fastclf._compute.threads import cancel_flag, run_chunks, run_tasks
from fastclf.neighbors._chunks import Cost
from fastclf.neighbors._kernels import rows, tree_build, tree_search
from fastclf.neighbors._kernels.measures import BLOCK
from fastclf.neighbors._kernels.tree_build import FAN
from fastclf.neighbors._shortlists import Shortlists, empty_shortlists, in_order, insertion_ns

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


class TreeSearch:
    def __init__(self, X: Array, measure: Any, leaf_size: int, n_threads: int) -> None:
        X = np.asarray(X, np.float64)
        blocks = empty_blocks(X)
        keys = _arrange(X, max(BLOCK, _power_of_two(leaf_size)), blocks, n_threads)
        levels, count = [0], -(-len(blocks) // FAN)
        while count > 1:
            levels.append(levels[-1] + count)
            count = -(-count // FAN)
        n_nodes = levels[-1] + 1
        self._measure = measure
        self._tree = tree = tree_search.Tree(
            blocks,
            np.empty(len(blocks) * BLOCK, np.int32),
            aligned_empty((n_nodes, X.shape[1], 2, FAN), np.float64),
            np.empty((n_nodes, FAN), np.int32),
            np.array(levels, np.int64),
            len(X),
        )
        tree_build.bound(blocks, keys, tree.levels, tree.rows, tree.boxes, tree.first_rows)
        self._visit_ns = 40 + 3.0 * X.shape[1]
        self._usual_visits = min(2.0 ** min(X.shape[1] - 1, 6), len(blocks))

    def _search(self, queries: Array, k: int) -> tuple[Shortlists, int]:
        found = empty_shortlists(len(queries), k)
        scratch = np.empty(BLOCK + FAN * len(self._tree.levels))
        visits = tree_search.search(
            self._tree, self._measure, queries, k, *found, scratch, cancel_flag()
        )
        return found, visits

    def nearest(self, queries: Array, k: int) -> Shortlists:
        return in_order(self._search(queries, k)[0], k)

    def probe(self, X: Array, k: int) -> None:
        """Learn how well the tree prunes, by searching for a few of its own rows."""
        sample = np.ascontiguousarray(X[:: -(-len(X) // _PROBES)], np.float64)
        self._usual_visits = self._search(sample, min(k + 1, len(X)))[1] / len(sample)

    @property
    def visited_share(self) -> float:
        return self._usual_visits / len(self._tree.blocks)

    def cost(self, k: int) -> Cost:
        upkeep = 2 * k * insertion_ns(k)
        worst = len(self._tree.blocks) * self._visit_ns
        return Cost(self._usual_visits * self._visit_ns + upkeep, worst + upkeep)

    def wants_order(self, n_queries: int) -> bool:
        return self._tree.blocks.nbytes >= _CACHED_BYTES and n_queries >= len(self._tree.blocks)

    def visiting_order(
        self, prepared: Callable[[slice], Array], n_queries: int, n_threads: int
    ) -> Array:
        """An order in which successive queries find their blocks in the cache."""
        keys = np.empty(n_queries, np.int64)

        def locate(start: int, stop: int, _: int) -> None:
            tree_search.locate(self._tree, prepared(slice(start, stop)), start, keys[start:stop])

        run_chunks(locate, n_queries, 8192, n_threads)
        sort_rows(keys[None])
        keys &= rows.ROW_BITS
        return keys
