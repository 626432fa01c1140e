"""Sums over rows that come out the same, bit for bit, on any number of threads."""

from collections.abc import Callable

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty
from fastclf._compute.threads import chunk_size, run_tasks
from fastclf._estimator.progress import Report

UNWEIGHTED = np.empty(0)

_CELL_NS = 15  # ten times the cost of clearing and merging one cell of a part
_LONGEST_CHUNK_NS = 200_000_000
_MOST_PARTS = 64
_MOST_PART_CELLS = 2**25
_GAP = 512  # a page between parts, so that no core prefetches what another is writing


def fold_chunks(
    fill: Callable[[int, int, Array], object],
    merge: Callable[[Array], object],
    n_rows: int,
    row_ns: float,
    part_shape: tuple[int, int],
    n_threads: int,
    report: Report | None = None,
) -> None:
    """Call `fill(start, stop, part)` on a zeroed part per chunk, then `merge(part)` in row order.

    Only a bounded number of parts exists at once, so memory does not grow with the rows.
    """
    cells = part_shape[0] * part_shape[1]
    worth_a_part = min(cells * _CELL_NS, _LONGEST_CHUNK_NS) / row_ns
    size = max(chunk_size(n_rows, row_ns), int(worth_a_part))
    n_parts = min(-(-n_rows // size), _MOST_PARTS, max(_MOST_PART_CELLS // cells, 1))
    storage = aligned_empty((n_parts, cells // 8 * 8 + _GAP), np.float64)
    parts = [line[:cells].reshape(part_shape) for line in storage]

    for first in range(0, n_rows, n_parts * size):
        starts = range(first, min(first + n_parts * size, n_rows), size)

        def fill_part(index: int, _: int, starts: range = starts) -> None:
            parts[index].fill(0)
            fill(starts[index], min(starts[index] + size, n_rows), parts[index])
            if report:
                report(starts[index])

        run_tasks(fill_part, len(starts), n_threads)
        for part in parts[: len(starts)]:
            merge(part)
    if report:
        report(n_rows)
