"""From neighbours to classes or probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf._estimator import features
from fastclf.neighbors._index import Index
from fastclf.neighbors._kernels import vote


@dataclass
class Searchable:
    """The training rows that have a vote, numbered as the index numbers them."""

    index: Index
    codes: Array
    weights: Array  # empty if every row counts once
    kept: Array | None  # their positions in the training data, if any row was left out
    n_classes: int

    def training_rows(self, rows: Array) -> Array:
        return rows if self.kept is None else self.kept[rows]


def without_weightless(
    X: Any, codes: Array, weights: Array | None
) -> tuple[Any, Array, Array, Array | None]:
    """The rows of positive weight, their codes, their weights and their positions."""
    if weights is None:
        return X, codes, np.empty(0), None
    if weights.all():
        return X, codes, weights, None
    kept = np.flatnonzero(weights)
    return X[kept], codes[kept], weights[kept], kept


def call_weights(function: Callable[[Array], Any], distances: Array) -> Array:
    """The user's weights for a matrix of distances, which it may overwrite; None is uniform."""
    given = function(distances)
    weights = np.ones(distances.shape) if given is None else features.contiguous(given, np.float64)
    if weights.shape != distances.shape:
        raise ValueError(
            f"The weights function returned shape {weights.shape} for distances of shape"
            f" {distances.shape}; it must return one weight for each distance."
        )
    return weights


def check_weights(weights: Array) -> None:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            "The weights function returned a negative number, NaN or infinity; it must give"
            " finite weights >= 0, also for a distance of zero."
        )


class Election:
    """Collects `result` from chunks of neighbours: class codes, or each class's share."""

    def __init__(self, ballot: vote.Ballot, n_queries: int, n_classes: int, shares: bool) -> None:
        self._ballot, self._n_classes = ballot, n_classes
        self.result = np.empty((n_queries, n_classes)) if shares else np.empty(n_queries, np.int64)

    def count(self, where: Any, distances: Array, rows: Array) -> None:
        if self.result.ndim == 2:
            outcome: Array = np.zeros((len(rows), self._n_classes))
            is_sound = vote.share(self._ballot, distances, rows, outcome)
        else:
            outcome = np.empty(len(rows), np.int64)
            is_sound = vote.elect(self._ballot, distances, rows, np.zeros(self._n_classes), outcome)
        if not is_sound:
            raise ValueError(
                "All neighbors of some sample are getting zero weights, or weights whose sum"
                " overflows; change the weights function."
            )
        self.result[where] = outcome
