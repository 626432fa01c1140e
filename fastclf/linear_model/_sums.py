"""Sums over rows that are shared between threads, yet the same for any number of them."""

from collections.abc import Callable

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import raise_if_cancelled, run_tasks
from fastclf.linear_model._kernels.panel import BLOCK

_SHORTEST_PART_NS = 80_000
_LONGEST_CALL_NS = 30_000_000
_MOST_PARTS = 16
_PART_NS_PER_CELL = 20  # a part's work must outweigh clearing and adding up its own sums


class RowSums:
    """Fixed parts of the rows, each summed by itself; then the parts are added in order."""

    def __init__(self, n_rows: int, row_ns: float, size: int, n_threads: int) -> None:
        affordable = int(n_rows * row_ns / (_SHORTEST_PART_NS + _PART_NS_PER_CELL * size))
        # Few and long parts cost the least; a power of two divides evenly between threads.
        n_parts = min(1 << (affordable.bit_length() + 1) // 2, affordable, _MOST_PARTS)
        self.n_rows, self.n_parts = n_rows, max(n_parts & ~1, 1)
        self.n_threads = min(n_threads, self.n_parts)
        self._part_rows = -(-n_rows // (self.n_parts * BLOCK)) * BLOCK
        self._call_rows = (int(_LONGEST_CALL_NS / row_ns) // BLOCK + 1) * BLOCK
        self._size = size
        self.is_one_call = self.n_parts == 1 and n_rows <= self._call_rows

    def total(self, add: Callable[[int, int, int, Array], object]) -> Array:
        """Call `add(start, stop, worker, sums)` so as to cover every row once."""
        if self.is_one_call:
            sums = np.zeros(self._size)
            add(0, self.n_rows, 0, sums)
            raise_if_cancelled()
            return sums
        parts: dict[int, Array] = {}

        def add_part(part: int, worker: int) -> None:
            parts[part] = sums = np.zeros(self._size)
            end = min((part + 1) * self._part_rows, self.n_rows)
            for start in range(part * self._part_rows, end, self._call_rows):
                raise_if_cancelled()
                add(start, min(start + self._call_rows, end), worker, sums)

        run_tasks(add_part, self.n_parts, self.n_threads)
        sums = parts[0]
        with np.errstate(over="ignore", invalid="ignore"):  # callers test the total
            for part in range(1, self.n_parts):
                sums += parts[part]
        return sums
