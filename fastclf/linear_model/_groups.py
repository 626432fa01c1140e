"""Binary models in groups that share their passes over the rows: see `_kernels.groups`."""

from collections.abc import Sequence

import numpy as np

from fastclf._compute import Array
from fastclf._compute.routes import RouteChoice
from fastclf._compute.simd import LANES, aligned_empty, round_up
from fastclf._data import Csr, Rows
from fastclf.linear_model._kernels.groups import WIDTH

_FEWEST_GROUPED = 5  # models; fewer run sooner each on its own


@RouteChoice
def choose_route(n_models: int) -> int:
    """The number of models in a group."""
    return WIDTH if n_models >= _FEWEST_GROUPED else 1


def form_groups(n_models: int) -> Array:
    """A row of model numbers for each group. The last model fills any places left."""
    width = choose_route(n_models)
    return np.minimum(np.arange(round_up(n_models, width)), n_models - 1).reshape(-1, width)


def sweep_batches(values: Sequence[object], n_outputs: int) -> list[range]:
    """Positions of as many values of a parameter as fill a group with their models."""
    size = max(WIDTH // n_outputs, 1)
    return [range(len(values))[first : first + size] for first in range(0, len(values), size)]


def new_coefficients(n_features: int, members: Array, source: Array | None = None) -> Array:
    """A group's array: zeros, or the members' rows of `source`, which repeats for each batch."""
    shape = (n_features, WIDTH) if len(members) > 1 else (round_up(n_features, LANES),)
    array = aligned_empty(shape, np.float64)
    array.fill(0)
    if source is not None:
        for row, member in zip(by_model(array, n_features), members, strict=True):
            row[:] = source[member % len(source)]
    return array


def by_model(array: Array, n_features: int) -> Array:
    """A group's array as a view of models x features."""
    return array.T if array.ndim == 2 else array[None, :n_features]


def new_result(X: Rows, n_models: int) -> Array:
    """Models x features, laid out as scoring such rows wants it."""
    return np.zeros((n_models, X.shape[1]), order="F" if isinstance(X, Csr) else "C")


def copy_out(array: Array, members: Array, result: Array) -> None:
    """Write a group's array to its members' rows."""
    first, stop = members[0], members[-1] + 1
    result[first:stop] = by_model(array, result.shape[1])[: stop - first]
