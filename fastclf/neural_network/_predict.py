"""The forward pass over many rows, in blocks that stay in cache."""

from typing import Any

import numpy as np

from fastclf._compute import Array, simd, tile
from fastclf._compute.threads import chunk_size, run_chunks, thread_count
from fastclf.neural_network._kernels.predict import CLASSES, answer_rows
from fastclf.neural_network._packing import Weights, as_rows, inputs_per_row

_BLOCK_ROWS = 8 * tile.TILE_ROWS
_NO_CODES, _NO_SCORES = np.empty(0, np.int64), np.empty((0, 0))


def answer(weights: Weights, X: Any, wanted: int, n_jobs: int | None) -> Array | None:
    """Class codes or probabilities; None if an input or logit is not finite."""
    n_rows, shape, network, rows = X.shape[0], weights.shape, weights.network, as_rows(X)
    if wanted == CLASSES:
        out = codes = np.empty(n_rows, np.int64)
        scores = _NO_SCORES
    else:
        out = scores = np.empty((n_rows, network.n_classes))
        codes = _NO_CODES
    row_size = shape.inner_values if len(rows.starts) else shape.all_values
    if n_rows <= tile.TILE_ROWS:
        values = np.empty(n_rows * row_size, shape.dtype)
        finite = answer_rows(network, rows, 0, n_rows, values, n_rows, wanted, codes, scores)
        return out if finite else None

    size = chunk_size(n_rows, shape.forward_ns(inputs_per_row(X)), tile.TILE_ROWS)
    block_rows = min(_BLOCK_ROWS, size, n_rows)
    scratch: dict[int, Array] = {}
    faulty: list[int] = []

    def answer_chunk(start: int, stop: int, worker: int) -> None:
        if worker not in scratch:
            scratch[worker] = simd.aligned_empty(block_rows * row_size, shape.dtype)
        values = scratch[worker]
        if not answer_rows(network, rows, start, stop, values, block_rows, wanted, codes, scores):
            faulty.append(start)

    run_chunks(answer_chunk, n_rows, size, 1 if n_rows <= size else thread_count(n_jobs))
    return None if faulty else out
