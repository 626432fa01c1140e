"""The ways to grow the same trees, and which is quickest for a shape of data."""

import math
from typing import NamedTuple

from fastclf._compute.routes import RouteChoice

_LISTED_LEVELS = 300  # with fewer, a histogram is quicker
_LISTED_SHARE = 0.5  # of the features, drawn at each node
_DENSE_CELLS = 2**20
_RANKS_PER_ENTRY, _VALUES_PER_ENTRY = 32, 10  # a dense copy takes no more than sparse ranking would
_BRANCH_CELLS = 2**16


class GrowthRoute(NamedTuple):
    is_sparse: bool = False
    list_from: float = math.inf  # a numeric column with this many levels keeps a presorted list
    transposes: bool = False  # whether enough random cuts are drawn to repay a copy by columns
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
    """`n_stored` is None for dense data. Sparse data grows as dense if it is small or fairly full.

    Every list must be divided at every split, while only the drawn features would need sorting.
    """
    per_entry = _VALUES_PER_ENTRY if is_random else _RANKS_PER_ENTRY
    if n_stored is not None and n_rows * n_features > max(_DENSE_CELLS, per_entry * n_stored):
        return GrowthRoute(is_sparse=True)
    if is_random:
        return GrowthRoute(transposes=n_trees * n_candidates > n_features)
    is_listed = n_candidates >= _LISTED_SHARE * n_features
    return GrowthRoute(list_from=_LISTED_LEVELS if is_listed else math.inf)
