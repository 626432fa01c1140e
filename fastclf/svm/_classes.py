"""The training rows, grouped by class and dealt into folds."""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf.svm._kernels.platt import N_FOLDS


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


def draw_folds(n_rows: int, seed: int) -> Array:
    """Each run of five rows goes to five folds, so rows sorted by class come out stratified."""
    turns = np.random.default_rng(seed).integers(N_FOLDS, size=-(-n_rows // N_FOLDS))
    rotations = (np.arange(N_FOLDS)[:, None] + np.arange(N_FOLDS)).astype(np.int8) % N_FOLDS
    return rotations.take(turns, axis=0).reshape(-1)[:n_rows]
