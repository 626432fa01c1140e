"""The ways to grow the same trees, and which is quickest for a shape of data."""

import math
from typing import NamedTuple

from fastclf._compute.routes import RouteChoice
from fastclf.tree._kernels.layout import FEW_ITEMS

NEVER = 2**62
SCATTERED = 12  # the rows of a node with under one in this many rarely share a cache line
_LISTED_LEVELS = 300  # with fewer, a histogram is quicker
_LISTED_SHARE, _ALWAYS_LISTED_SHARE = 0.3, 0.5  # of the features, drawn at each node
_DENSE_CELLS, _DENSE_CELLS_PER_ENTRY = 2**20, 32  # up to either, sparse data is ranked as if dense
_BRANCH_CELLS = 2**16
_CACHED_ROWS = 4096


class GrowthRoute(NamedTuple):
    is_sparse: bool = False
    list_from: float = math.inf  # a numeric column with this many levels keeps a presorted list
    presorted_from: int = NEVER  # smaller nodes give the lists up
    copies_by_rows: bool = False  # whether enough trees will grow to repay a second copy of ranks
    values_below: int = 0  # smaller nodes draw random cuts on X itself, if it has many levels
    branch_cells: int = _BRANCH_CELLS  # a smaller tree or branch is not divided among threads


@RouteChoice
def choose_route(
    n_rows: int,
    n_features: int,
    n_stored: int | None,
    n_trees: int,
    n_candidates: int,
    is_random: bool,
) -> GrowthRoute:
    """`n_stored` is None for dense data.

    Every list must be divided at every split, while only the drawn features would need sorting.
    """
    if n_stored is not None and n_rows * n_features > max(
        _DENSE_CELLS, _DENSE_CELLS_PER_ENTRY * n_stored
    ):
        return GrowthRoute(is_sparse=True)
    share = n_candidates / n_features
    if is_random and n_trees * n_candidates <= n_features:  # too few cuts to repay any ranking
        return GrowthRoute(values_below=NEVER)
    if is_random:
        return GrowthRoute(copies_by_rows=True, values_below=max(_CACHED_ROWS, n_rows // SCATTERED))
    if share < _LISTED_SHARE:
        return GrowthRoute(copies_by_rows=True)
    presorted_from = 0 if share >= _ALWAYS_LISTED_SHARE else FEW_ITEMS
    return GrowthRoute(list_from=_LISTED_LEVELS, presorted_from=presorted_from)
