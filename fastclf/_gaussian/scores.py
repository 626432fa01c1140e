"""Labels, scores and probabilities under Gaussian classes, each in one pass over X."""

import functools
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.softmax import new_output
from fastclf._compute.threads import map_rows
from fastclf._data import Dense
from fastclf._data.checks import cell_title, check_finite
from fastclf._estimator.state import expect
from fastclf._gaussian._kernels import density
from fastclf._gaussian._kernels.density import BLOCK


class Gaussians(NamedTuple):
    """Class k scores constants[k] - distance(x - means[k]) ** 2 / 2.

    `shapes` holds each column's reciprocal variance, or a lower-triangular matrix per class that
    whitens x - means[k]. All are C-contiguous float64, in shapes that the estimator has checked.
    """

    means: Array
    shapes: Array
    constants: Array


def _fill(
    X: Dense, gaussians: Gaussians, room: int, form: int, out: Array, start: int, stop: int
) -> bool:
    scratch = np.empty(room)
    return all(
        density.evaluate(block.values, *gaussians, scratch, form, out[rows])
        for rows, block in X.blocks(start, stop, BLOCK)
    )


def evaluate(
    X: Dense, gaussians: Gaussians, form: int, n_jobs: int | None, names: Array | None
) -> Array:
    """Class codes or a matrix, as `form` says. X need not have been checked for NaN."""
    (means, shapes, constants), cells = gaussians, X.values
    (n_rows, n_features), n_classes = cells.shape, len(constants)
    expect(means.shape[1] == n_features, "there is a mean for each column")
    out, room = new_output(n_rows, n_classes, form), (1 + n_classes + 2 * n_features) * BLOCK
    is_short = n_rows <= BLOCK and X.is_ready  # spare a request for one row all plumbing
    if is_short and density.evaluate(cells, means, shapes, constants, np.empty(room), form, out):
        return out
    row_ns = 0.4 * n_features + 0.06 * means.size + 0.025 * shapes.size + 2 * n_classes * (form > 0)
    fill = functools.partial(_fill, X, gaussians, room, form, out)
    if all(map_rows(fill, n_rows, row_ns, n_jobs, multiple=BLOCK)):
        return out
    check_finite(X, names)
    at = int(cells.argmax() if cells.max() > -float(cells.min()) else cells.argmin())
    raise ValueError(
        "X lies so far from every class that the scores overflow; its largest value is"
        f" {cells.flat[at]:g}, in {cell_title(X, at, names)}. Rescale or clip it."
    )
