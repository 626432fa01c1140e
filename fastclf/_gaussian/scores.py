"""Labels, scores and probabilities under Gaussian classes, each in one pass over X."""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import chunk_size, run_chunks, thread_count
from fastclf._estimator import features
from fastclf._estimator.state import expect
from fastclf._gaussian._kernels import density
from fastclf._gaussian._kernels.density import LABELS, LOG_PROBABILITIES, PROBABILITIES, SCORES
from fastclf._gaussian.blocks import check_finite, float_blocks, is_readable

__all__ = [
    "LABELS",
    "LOG_PROBABILITIES",
    "PROBABILITIES",
    "SCORES",
    "Gaussians",
    "evaluate",
    "new_output",
]

_SHORTEST_SHARED_NS = 100_000


class Gaussians(NamedTuple):
    """Class k scores constants[k] - distance(x - means[k]) ** 2 / 2.

    `shapes` holds each column's reciprocal variance, or a lower-triangular matrix per class that
    whitens x - means[k]. All are C-contiguous float64, in shapes that the estimator has checked.
    """

    means: Array
    shapes: Array
    constants: Array


def new_output(n_rows: int, n_classes: int, form: int) -> Array:
    return np.empty(n_rows, np.int64) if form == LABELS else np.empty((n_rows, n_classes))


def evaluate(
    X: Array, gaussians: Gaussians, form: int, n_jobs: int | None, names: Array | None
) -> Array:
    """Class codes or a matrix, as `form` says. X need not have been checked for NaN."""
    means, shapes, constants = gaussians
    (n_rows, n_features), n_classes = X.shape, len(constants)
    expect(means.shape[1] == n_features, "there is a mean for each column")
    out = new_output(n_rows, n_classes, form)
    n_scratch = (1 + n_classes + 2 * n_features) * density.BLOCK
    row_ns = 0.4 * n_features + 0.06 * means.size + 0.025 * shapes.size + 2 * n_classes * (form > 0)
    if n_rows * row_ns < _SHORTEST_SHARED_NS and is_readable(X):
        if density.evaluate(X, means, shapes, constants, np.empty(n_scratch), form, out):
            return out
    else:
        succeeded = []

        def evaluate_chunk(start: int, stop: int, _: int) -> None:
            scratch = np.empty(n_scratch)
            for rows, block in float_blocks(X, start, stop, density.BLOCK):
                succeeded.append(density.evaluate(block, *gaussians, scratch, form, out[rows]))

        size = chunk_size(n_rows, row_ns, density.BLOCK)
        run_chunks(evaluate_chunk, n_rows, size, thread_count(n_jobs))
        if all(succeeded):
            return out
    check_finite(X, names)
    at = X.argmax() if X.max() > -float(X.min()) else X.argmin()
    row, column = divmod(int(at), n_features)
    raise ValueError(
        "X lies so far from every class that the scores overflow; its largest value is"
        f" {X[row, column]:g}, in {features.column_title(column, names)}, row {row}. Rescale or"
        " clip it."
    )
