"""Euclidean search of all rows, through their 16-bit codes."""

import math

import numpy as np

from fastclf._compute import Array, cpu
from fastclf._compute.simd import aligned_empty
from fastclf._compute.threads import cancel_flag, chunk_size, run_chunks
from fastclf.neighbors._chunks import Cost
from fastclf.neighbors._kernels import screen
from fastclf.neighbors._kernels.screen import GROUP, PANEL
from fastclf.neighbors._shortlists import Shortlists, empty_shortlists

_SAMPLE = 64


def _choose_coding(X: Array) -> screen.Coding:
    """A ball round the bulk of the rows. A poor choice costs time, never a neighbour."""
    sample = np.asarray(X[:: -(-len(X) // _SAMPLE)], np.float64)
    centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
    lengths = np.sort(np.linalg.norm(sample - centre, axis=1))
    extent = 3 * lengths[len(lengths) * 9 // 10] or lengths[-1] or np.ptp(X, axis=0).max()
    radius = 32_000 - math.sqrt(X.shape[1]) / 2
    # The floor keeps differences whose squares underflow below one unit of the codes.
    return screen.Coding(centre, radius / max(float(extent), 1e-140), radius)


def screening_cost(n_rows: int, n_columns: int, k: int) -> Cost:
    products = n_rows * (n_columns + 4) * 0.6 / cpu.VECTOR_BYTES
    pair_ns = 30 + n_columns / 5 + k / 4
    survivors = k * (1 + math.log(max(n_rows / k, 1)))
    return Cost(products + survivors * pair_ns, n_rows * pair_ns, 8 * GROUP, 768)


class ScreenSearch:
    def __init__(self, X: Array, n_threads: int) -> None:
        self._coding = _choose_coding(X)
        n_panels = -(-len(X) // PANEL)
        panels = aligned_empty((n_panels, -(-X.shape[1] // 2), PANEL), np.int32)
        offsets = aligned_empty(n_panels * PANEL, np.int32)
        offsets[len(X) :] = screen.LOWEST_SCORE

        def fill(start: int, stop: int, _: int) -> None:
            codes, norms = self._encode(X[start:stop], PANEL)
            screen.fill_panels(codes, panels[start // PANEL : -(-stop // PANEL)])
            offsets[start:stop] = -(norms // 2)

        size = min(chunk_size(len(X), 10 + X.shape[1], PANEL), 64 * PANEL)
        run_chunks(fill, len(X), size, n_threads)
        self._screen = screen.Screen(X, panels, offsets, self._coding.scale)

    def _encode(self, X: Array, multiple: int) -> tuple[Array, Array]:
        codes = np.zeros((-(-len(X) // multiple) * multiple, -(-X.shape[1] // 8) * 4), np.int32)
        norms = np.empty(len(X), np.int64)
        screen.encode(X, self._coding, codes, norms)
        return codes, norms

    def nearest(self, queries: Array, k: int) -> Shortlists:
        codes, norms = self._encode(queries, GROUP)
        found = empty_shortlists(len(queries), k)
        limits, scores = np.empty(len(codes), np.int32), aligned_empty(GROUP * PANEL, np.int32)
        screen.search(self._screen, queries, codes, norms, k, *found, limits, scores, cancel_flag())
        return found

    def cost(self, k: int) -> Cost:
        n_rows, n_columns = self._screen.X.shape
        return screening_cost(n_rows, n_columns, k)
