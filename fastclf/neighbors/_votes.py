"""From neighbours to classes or probabilities."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fastclf._compute import Array
from fastclf._compute.softmax import LABELS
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


def count_votes(voters: vote.Voters, found: Neighbors, n_classes: int, form: int) -> Array:
    """Class codes, or each class's share of the votes."""
    n_queries = len(found.rows)
    out = np.empty(n_queries, np.int64) if form == LABELS else np.zeros((n_queries, n_classes))
    if not vote.hold_votes(voters, found.distances, found.rows, np.zeros(n_classes), out):
        raise ValueError(
            "All neighbors of some sample are getting zero weights, or weights whose sum"
            " overflows; change the weights function."
        )
    return out
