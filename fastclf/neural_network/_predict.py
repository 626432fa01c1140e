"""The forward pass over many rows, in blocks that stay in cache."""

import numpy as np

from fastclf._compute import Array, simd, tile
from fastclf._compute.softmax import LABELS
from fastclf._compute.threads import map_rows
from fastclf._data import Csr, Rows
from fastclf.neural_network._kernels.predict import answer_rows
from fastclf.neural_network._packing import Weights, as_inputs, inputs_per_row

_BLOCK_ROWS = 8 * tile.TILE_ROWS
_NO_CODES, _NO_SCORES = np.empty(0, np.int64), np.empty((0, 0))


def answer(weights: Weights, X: Rows, form: int, n_jobs: int | None) -> Array | None:
    """Class codes or probabilities; None if an input or logit is not finite."""
    n_rows, shape, n_classes = X.shape[0], weights.shape, weights.n_classes
    out = np.empty(n_rows, np.int64) if form == LABELS else np.empty((n_rows, n_classes))
    outputs = (out, _NO_SCORES) if form == LABELS else (_NO_CODES, out)
    work, n_padded = (weights.network, as_inputs(X), form, *outputs), n_classes + simd.LANES
    row_size = shape.inner_values if isinstance(X, Csr) else shape.all_values
    if n_rows <= tile.TILE_ROWS:  # spare a request for one row all plumbing
        values = np.empty(n_rows * row_size, shape.dtype)
        return out if answer_rows(*work, 0, n_rows, n_rows, values, np.empty(n_padded)) else None
    finite = map_rows(
        lambda start, stop, scratch: answer_rows(*work, start, stop, _BLOCK_ROWS, *scratch),
        n_rows,
        shape.forward_ns(inputs_per_row(X)),
        n_jobs,
        multiple=tile.TILE_ROWS,
        scratch=lambda: (
            simd.aligned_empty(_BLOCK_ROWS * row_size, shape.dtype),
            np.empty(n_padded),
        ),
    )
    return out if all(finite) else None
