"""Read monotonic and interaction constraints."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._data.checks import column_title
from fastclf._trees.topology import starts_of
from fastclf.ensemble._boosting._kernels.layout import ColumnRules

Monotonic: TypeAlias = Sequence[int] | Array | Mapping[str, int] | None
Interactions: TypeAlias = str | Sequence[Iterable[int]] | None
MOST_IN_PATH = {"no_interactions": 1, "pairwise": 2}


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
            "Categorical features cannot have monotonic constraints: monotonic_cst must be 0 for"
            f" {column_title(clashes[0], names)}."
        )
    return directions.astype(np.int8)


def _read_groups(given: Sequence[Iterable[int]], n_features: int) -> list[set[int]]:
    try:
        groups = [set(group) for group in given]
    except TypeError:
        raise ValueError(
            "Interaction constraints must be a sequence of tuples or lists, but interaction_cst"
            f" is {given!r}."
        ) from None
    for group in groups:
        if not all(isinstance(at, int | np.integer) and 0 <= at < n_features for at in group):
            raise ValueError(
                "Interaction constraints must consist of integer indices in [0, n_features - 1] ="
                f" [0, {n_features - 1}], but interaction_cst has the group {group!r}."
            )
    return [*groups, set(range(n_features)).difference(*groups)]


def read_column_rules(given: Interactions, n_features: int, share: float, seed: int) -> ColumnRules:
    """Features that no group names may interact among themselves."""
    groups = [] if given is None or isinstance(given, str) else _read_groups(given, n_features)
    return ColumnRules(
        float(share),
        seed,
        MOST_IN_PATH[given] if isinstance(given, str) else 0,
        starts_of(np.array([len(group) for group in groups], np.int64)),
        np.fromiter(itertools.chain.from_iterable(groups), np.int64),
    )
