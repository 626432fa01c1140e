"""Read the limits on the columns that a branch may use."""

import itertools
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from fastclf._trees.topology import starts_of
from fastclf.ensemble._boosting._kernels.layout import ColumnRules

Interactions: TypeAlias = str | Sequence[Iterable[int]] | None
MOST_IN_PATH = {"no_interactions": 1, "pairwise": 2}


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
