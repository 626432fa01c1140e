"""Read `monotonic_cst`."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._data.checks import column_title

Monotonic: TypeAlias = Sequence[int] | Array | Mapping[str, int] | None


def _by_position(given: Mapping[str, int], names: Array | None) -> list[int]:
    if names is None:
        raise ValueError(
            "monotonic_cst is a dict, but the model was not fitted on data with feature names."
            " Pass monotonic_cst as an integer array instead."
        )
    if unknown := sorted(map(str, given.keys() - set(names))):
        raise ValueError(
            f"monotonic_cst contains {len(unknown)} unexpected feature names: {unknown[:10]}."
        )
    return [given.get(name, 0) for name in names]


def read_directions(
    given: Monotonic, is_categorical: Array, names: Array | None, n_classes: int
) -> Array:
    """1 where the score may only rise with a feature, -1 where it may only fall, else 0."""
    if given is None:
        return np.zeros(len(is_categorical), np.int8)
    if n_classes > 2:
        raise ValueError(
            "monotonic constraints are not supported for multiclass classification; leave"
            " monotonic_cst as None."
        )
    directions = np.asarray(_by_position(given, names) if isinstance(given, Mapping) else given)
    if directions.shape != is_categorical.shape:
        raise ValueError(
            f"monotonic_cst has shape {directions.shape} but the input data X has"
            f" {len(is_categorical)} features; give one entry per column."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be an array-like of -1, 0 or 1, but got {given}.")
    if len(clashes := np.flatnonzero((directions != 0) & is_categorical)):
        raise ValueError(
            "Categorical features cannot have monotonic constraints, so monotonic_cst must be 0 for"
            f" {column_title(clashes[0], names)}: categories have no order."
        )
    return directions.astype(np.int8)
