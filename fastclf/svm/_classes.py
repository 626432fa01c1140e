"""The training rows, grouped by class."""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array


class Classes(NamedTuple):
    """The rows of positive weight, grouped by class."""

    rows: Array
    starts: Array
    weights: Array | None  # the factors on C
    sample_weights: Array | None  # without the classes' factors


def group_by_class(
    codes: Array, n_classes: int, weights: Array | None, sample_weights: Array | None
) -> Classes:
    keys = codes.astype(np.min_scalar_type(n_classes))  # narrow keys get a radix sort
    if weights is not None:
        keys[weights == 0] = n_classes
    rows = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys, np.arange(n_classes + 1, dtype=keys.dtype), sorter=rows)
    rows = rows[: starts[-1]]
    return Classes(rows, starts, *(w if w is None else w[rows] for w in (weights, sample_weights)))
