"""The choice of method for a linear model with a smooth loss."""

import enum

from fastclf._compute.routes import RouteChoice
from fastclf._linear.dense import count_pairs
from fastclf._linear.penalties import Penalty
from fastclf._linear.samples import Samples


class Route(enum.Enum):
    NEWTON = enum.auto()
    LBFGS = enum.auto()
    NEWTON_CG = enum.auto()
    WORKING_SET = enum.auto()
    ROW_SPAN = enum.auto()


# The whole Hessian is used while it has this few cells a row, or products in all.
_CHEAP_HESSIAN_ROW = 1000
_CHEAP_HESSIAN_ROW_ON_PATH = 4000  # where each fit needs few steps
_CHEAP_HESSIAN = 4_000_000
_CHEAP_HESSIAN_BLOCK_CELL = 1000  # products for each cell that a pass of Dask has to fetch
_CHEAP_PASS = 10**10  # products that take about as long as such a pass's scheduling
_FEW_LASSO_PARAMETERS = 128  # with more, a working set is quicker than the whole Hessian
_MOST_BLOCK_LASSO_PARAMETERS = 700
_LEAST_SPAN_WIDTH = 3  # columns for each row
_MOST_SPAN_ROWS = 2000


@RouteChoice
def choose_route(samples: Samples, n_classes: int, penalty: Penalty, is_on_path: bool) -> Route:
    """Only the shape and the layout of `samples` count. One model fits `n_classes` at once."""
    (n_rows, n_features), is_sparse, in_blocks = samples.shape, samples.is_sparse, samples.in_blocks
    width = n_features + 1
    cells, size = count_pairs(n_classes) * width**2, (1 if n_classes == 2 else n_classes) * width
    if penalty.l1 and in_blocks and (is_sparse or size > _MOST_BLOCK_LASSO_PARAMETERS):
        raise ValueError(
            "On a Dask collection, an L1 penalty needs dense blocks and at most"
            f" {_MOST_BLOCK_LASSO_PARAMETERS} coefficients. Use an L2 penalty, or pass X.compute()."
        )
    if penalty.l1:
        is_few = in_blocks or (not is_sparse and size <= _FEW_LASSO_PARAMETERS)
        return Route.NEWTON if is_few else Route.WORKING_SET
    if is_sparse:
        return Route.NEWTON_CG
    products = n_rows * cells + size**3
    if in_blocks:  # where a pass is so dear that a much larger Hessian pays
        is_cheap = cells <= _CHEAP_HESSIAN_BLOCK_CELL * width or products <= _CHEAP_PASS
        return Route.NEWTON if is_cheap else Route.LBFGS
    cheap_row = _CHEAP_HESSIAN_ROW_ON_PATH if is_on_path else _CHEAP_HESSIAN_ROW
    if cells <= cheap_row or products <= _CHEAP_HESSIAN:
        return Route.NEWTON
    is_wide = penalty.l2 > 0 and n_rows <= min(n_features / _LEAST_SPAN_WIDTH, _MOST_SPAN_ROWS)
    return Route.ROW_SPAN if is_wide else Route.LBFGS


@RouteChoice
def choose_dual(primal: Route, is_squared: bool) -> bool:
    """Whether a support vector machine first tries its dual, given the route for a smooth loss."""
    return not is_squared or primal not in (Route.NEWTON, Route.ROW_SPAN)
