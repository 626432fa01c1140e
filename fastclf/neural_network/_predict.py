"""The forward pass over many rows, in blocks that stay in cache."""

import numpy as np

from fastclf._compute import Array, simd, tile
from fastclf._compute.simd import LANES
from fastclf._compute.softmax import LABELS, new_output
from fastclf._compute.threads import map_rows
from fastclf._data import Rows
from fastclf.neural_network._kernels.predict import BLOCK_ROWS, answer_rows
from fastclf.neural_network._packing import Weights, as_inputs

_NO_CODES, _NO_SCORES = np.empty(0, np.int64), np.empty((0, 0))


def answer(weights: Weights, X: Rows, form: int, n_jobs: int | None) -> Array | None:
    """Class codes or probabilities; None if an input or logit is not finite."""
    n_rows, shape, network, rows = X.shape[0], weights.shape, weights.network, as_inputs(X)
    out = new_output(n_rows, weights.n_classes, form)
    codes, matrix = (out, _NO_SCORES) if form == LABELS else (_NO_CODES, out)
    row_size, n_scores = shape.values_per_row(X), (weights.n_classes + LANES) * BLOCK_ROWS
    if n_rows <= tile.TILE_ROWS:  # spare a request for one row all plumbing
        values, scores = np.empty(n_rows * row_size, shape.dtype), np.empty(n_scores)
        is_finite = answer_rows(*network, rows, form, codes, matrix, 0, n_rows, values, scores)
        return out if is_finite else None
    work = *network, rows, form, codes, matrix
    finite = map_rows(
        lambda start, stop, scratch: answer_rows(*work, start, stop, *scratch),
        n_rows,
        shape.forward_ns(X),
        n_jobs,
        multiple=tile.TILE_ROWS,
        scratch=lambda: (
            simd.aligned_empty(BLOCK_ROWS * row_size, shape.dtype),
            simd.aligned_empty(n_scores, np.float64),
        ),
    )
    return out if all(finite) else None
