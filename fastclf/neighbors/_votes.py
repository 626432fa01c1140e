"""From neighbours to classes or probabilities."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fastclf._compute import Array
from fastclf._data.rows import contiguous
from fastclf._estimator import parameters
from fastclf.neighbors._kernels import vote
from fastclf.neighbors._requests import Neighbors

Weights: TypeAlias = str | Callable[[Array], ArrayLike | None] | None
WEIGHTS = parameters.one_of("uniform", "distance") | parameters.CALLABLE | parameters.NONE


def given_weights(
    function: Callable[[Array], ArrayLike | None], distances: Array, exists: Array | bool = True
) -> Array:
    """The user's weights for a matrix of distances, which it may overwrite; None is uniform."""
    given = function(distances)
    weights = np.ones(distances.shape) if given is None else np.asarray(given, np.float64)
    if weights.shape != distances.shape:
        raise ValueError(
            f"The weights function returned shape {weights.shape} for distances of shape"
            f" {distances.shape}; it must return one weight for each distance."
        )
    weights = contiguous(np.where(exists, weights, 0.0))
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            "The weights function returned a negative number, NaN or infinity; it must give"
            " finite weights >= 0, also for a distance of zero."
        )
    return weights


class Tally:
    """Collects `result` from chunks of neighbours: class codes, or each class's share."""

    def __init__(self, voters: vote.Voters, n_queries: int, n_classes: int, shares: bool) -> None:
        self._voters, self._n_classes = voters, n_classes
        self.result = np.empty((n_queries, n_classes)) if shares else np.empty(n_queries, np.int64)

    def count(self, where: slice | Array, found: Neighbors) -> None:
        given = self._voters, found.distances, found.rows
        if self.result.ndim == 2:
            outcome: Array = np.zeros((len(found.rows), self._n_classes))
            is_sound = vote.share(*given, outcome)
        else:
            outcome = np.empty(len(found.rows), np.int64)
            is_sound = vote.elect(*given, np.zeros(self._n_classes), outcome)
        if not is_sound:
            raise ValueError(
                "All neighbors of some sample are getting zero weights, or weights whose sum"
                " overflows; change the weights function."
            )
        self.result[where] = outcome
