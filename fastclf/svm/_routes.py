"""The choice among the methods for one pair of classes. Costs ignore the processor."""

import math
from collections.abc import Callable
from typing import NamedTuple

from fastclf._compute.routes import RouteChoice
from fastclf.svm._function import KernelSpec
from fastclf.svm._series import GAUSSIAN_SERIES_COLUMNS, has_short_series

ROUTES = ("smo", "low_rank", "feature_map", "coordinate_descent")
SMO, LOW_RANK, FEATURE_MAP, COORDINATE_DESCENT = range(4)
MOST_RANK = 1500
_USUAL_LANDMARKS = 200
_LEAST_LANDMARK_ROWS = 2000
_MOST_DENSIFIED_CELLS = 10**8
_MOST_PASSES = 2000
_LEAST_DESCENT_ROWS = 400  # if dense; SMO is done with fewer before descent is set up
_LEAST_PASSES = 40  # fewer hardly ever suffice
_MOST_STIFFNESS = 30.0  # of cost * |x|^2 to a column; beyond it, coordinate descent crawls


class PairShape(NamedTuple):
    kernel: KernelSpec
    n_rows: int
    n_columns: int
    row_cells: float
    is_dense: bool
    fits_cache: bool
    stiffness: Callable[[], float]  # the mean of cost * |x|^2
    count_support: Callable[[], float]  # an estimate of the support vectors, from a sample


class PairRoute(NamedTuple):
    """What to try, in this order, until the problem is solved. SMO always finishes it."""

    passes: int = 0  # of coordinate descent
    smo_steps: int = 0
    newton: int | None = None  # LOW_RANK or FEATURE_MAP


def _map_rank(shape: PairShape) -> int | None:
    """The length of the kernel's exact feature map, if it has a real one that is short enough."""
    name, _, coef0, degree = shape.kernel
    power = {"linear": 1, "poly": degree if coef0 >= 0 else 0}.get(name, 0)
    is_too_large = not shape.is_dense and shape.n_rows * shape.n_columns > _MOST_DENSIFIED_CELLS
    if is_too_large or not has_short_series(shape.n_columns, power):
        return None
    rank = math.comb(shape.n_columns + power - 1 + (name == "poly" and coef0 > 0), power)
    return rank if rank <= MOST_RANK else None


def _newton_ns(n_rows: int, rank: int) -> float:
    band = min(n_rows, 3 * math.sqrt((rank + 12) * n_rows))
    return 50 * (30_000 + rank**3 / 100 + band * rank * (0.3 + rank / 300))


def _smo_steps(shape: PairShape, newton_ns: float) -> int:
    """The SMO steps that take as long as Newton's method; 0 if they could hardly suffice."""
    n_rows = shape.n_rows
    step_ns, row_ns = 100 + 0.6 * n_rows, 0.3 * n_rows * (1 + shape.row_cells / 12)
    steps = int(newton_ns / max(step_ns, row_ns))
    if shape.fits_cache:  # no kernel row is computed twice
        steps = max(steps, int((newton_ns - n_rows * row_ns) / step_ns))
    return steps if steps > n_rows / 3 else 0


@RouteChoice
def choose_route(shape: PairShape) -> PairRoute:
    n_rows, n_columns = shape.n_rows, shape.n_columns
    if shape.kernel.name == "rbf":
        if (
            n_columns > GAUSSIAN_SERIES_COLUMNS
            or n_rows < _LEAST_LANDMARK_ROWS
            or not shape.is_dense
        ):
            return PairRoute()
        # SMO pays a kernel row for a support vector, and Newton's method about one for a landmark.
        affordable = _USUAL_LANDMARKS * n_columns**2
        steps = _smo_steps(shape, _newton_ns(n_rows, _USUAL_LANDMARKS))
        if not steps and shape.count_support() < affordable:
            steps = 20 * affordable
        return PairRoute(0, steps, LOW_RANK)
    rank, passes = _map_rank(shape), 0
    newton_ns = math.inf if rank is None else _newton_ns(n_rows, rank)
    if shape.kernel.name == "linear":
        pass_ns = n_rows * (30 + shape.row_cells * (0.4 if shape.is_dense else 2))
        passes = int(min(newton_ns / pass_ns, _MOST_PASSES))
        # With fewer dense rows than columns, SMO's kernel rows are the shorter ones.
        is_short = shape.is_dense and n_rows < max(n_columns, _LEAST_DESCENT_ROWS)
        if is_short or passes < _LEAST_PASSES or shape.stiffness() > _MOST_STIFFNESS * n_columns:
            passes = 0
    if rank is None:
        return PairRoute(passes)
    return PairRoute(passes, _smo_steps(shape, newton_ns), FEATURE_MAP)
