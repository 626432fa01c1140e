"""Coordinate descent on a Newton model plus an L1 penalty, through the columns of X.

`columns` has a row for each feature; dense ones are padded with zeros to a multiple of `SPAN`.
"""

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeAlias

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.lanes import fetch
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Cells, Index, Like, Memory, Value, as_value
from fastclf._data.access import TracedCsr, TracedRows, is_sparse, row_cells
from fastclf._linear._kernels.moments import INVERSE, MEAN
from fastclf._linear._kernels.products import spans
from fastclf._optimize._kernels.matrices import coordinate_step

SPAN = 4 * LANES
_BATCH = 8  # of a sparse column's cells
# Full steps make a cycle of positively correlated columns, such as words, overshoot.
_RELAXATION = 0.85


class Coordinates(NamedTuple, Generic[Cells]):
    """The parameters that may move. `gradient` and `diagonal` include the L2 penalty's part."""

    column: Cells
    output: Cells
    origin: Cells
    gradient: Cells
    ridge: Cells
    lasso: Cells
    diagonal: Cells


class Response(NamedTuple, Generic[Cells]):
    """How a step changes the rows' residuals; the first two are outputs x padded rows.

    `changes` is weight * curvature * the change of score, and `totals` its sum over a softmax's
    classes. With one output there are neither totals nor weights: `curvatures` are weighted.
    """

    curvatures: Cells
    changes: Cells
    weights: Cells | None
    totals: Cells | None


_Coordinates: TypeAlias = Coordinates[Memory]
_Response: TypeAlias = Response[Memory]


class _Cells(NamedTuple):
    """Some cells of a column: a vector of `values`, at consecutive or at listed rows."""

    rows: Value | list[Value]
    values: Value

    def read(self, array: Memory, first: Index = 0) -> Value:
        if isinstance(self.rows, list):
            return simd.convert(fetch(array, [first + row for row in self.rows]), self.values)
        return simd.convert(simd.load(array, first + self.rows, SPAN), self.values)

    def add(self, array: Memory, first: Index, terms: Value) -> None:
        total = self.read(array, first) + terms
        if isinstance(self.rows, list):
            for lane, row in enumerate(self.rows):
                array[first + row] = simd.lane(total, lane)
        else:
            simd.store(array, first + self.rows, total)


def _coupling(response: _Response) -> float:
    """Just below one, since rounded probabilities may sum to more."""
    return 1 - (2e-7 if response.curvatures.dtype == types.float32 else 1e-13)


def _cells(columns: TracedRows, column: Value, like: Like) -> Iterator[_Cells]:
    if not is_sparse(columns):
        for row in loop(0, columns.values.shape[1], SPAN):
            yield _Cells(row, simd.convert(simd.load(columns.values, (column, row), SPAN), like))
        return
    begin = columns.indptr[column]
    for offset, width in spans(columns.indptr[column + 1] - begin, _BATCH, 1):
        rows = [columns.indices[begin + offset + k] for k in range(width)]
        yield _Cells(rows, simd.convert(simd.load(columns.data, begin + offset, width), like))


def _sum(columns: TracedRows, column: Value, like: Like, term: Callable[[_Cells], Value]) -> Value:
    widths = (_BATCH, 1) if is_sparse(columns) else (SPAN,)
    sums = {width: Variable(simd.splat(like, 0, width)) for width in widths}
    for cells in _cells(columns, column, like):
        sums[cells.values.lanes].value += term(cells)
    return simd.convert(sum(simd.sum_lanes(total.value) for total in sums.values()), types.float64)


def _product(columns: TracedRows, column: Value, output: Value, response: _Response) -> Value:
    """One element of the loss's Hessian times the step so far."""
    first = output * response.changes.shape[1]

    def term(cells: _Cells) -> Value:
        change = cells.read(response.changes, first)
        if response.totals is not None:
            share = cells.read(response.curvatures, first) * _coupling(response)
            change -= share * cells.read(response.totals)
        return cells.values * change

    return _sum(columns, column, response.changes, term)


def _move(
    columns: TracedRows, column: Value, output: Value, size: Value, response: _Response
) -> None:
    first = output * response.changes.shape[1]
    for cells in _cells(columns, column, response.changes):
        change = cells.values * size * cells.read(response.curvatures, first)
        if response.totals is not None and response.weights is not None:
            change *= cells.read(response.weights)
            cells.add(response.totals, 0, change)
        cells.add(response.changes, first, change)


@traced_kernel
def fill_diagonal(
    columns: TracedRows, chosen: _Coordinates, response: _Response, start: Value, stop: Value
) -> None:
    for c in loop(start, stop):

        def term(cells: _Cells) -> Value:
            first = chosen.output[c] * response.changes.shape[1]
            curvature = cells.read(response.curvatures, first)
            if response.weights is not None:
                curvature *= (1.0 - curvature * _coupling(response)) * cells.read(response.weights)
            return cells.values * cells.values * curvature

        chosen.diagonal[c] = _sum(columns, chosen.column[c], types.float64, term) + chosen.ridge[c]


@traced_kernel
def sweep(
    columns: TracedRows, chosen: _Coordinates, response: _Response, order: Memory, values: Memory
) -> Value:
    """Minimise along each coordinate in `order`; return twice the gain, or less."""
    gain = Variable(0.0)
    for place in loop(0, order.size):
        c = order[place]
        column, output = chosen.column[c], chosen.output[c]
        slope = chosen.gradient[c] + chosen.ridge[c] * (values[c] - chosen.origin[c])
        slope += _product(columns, column, output, response)
        curvature = chosen.diagonal[c] / _RELAXATION
        change = coordinate_step(values[c], slope, curvature, chosen.lasso[c])
        with when(change != 0.0):
            values[c] += change
            gain.value += chosen.diagonal[c] * change * change
            _move(columns, column, output, change, response)
    return gain.value


@traced_kernel
def add_step(
    columns: TracedRows, chosen: _Coordinates, response: _Response, order: Memory, step: Memory
) -> None:
    for place in loop(0, order.size):
        c = order[place]
        with when(step[c] != 0.0):
            _move(columns, chosen.column[c], chosen.output[c], step[c], response)


@traced_kernel
def add_hessian_row(
    columns: TracedRows, chosen: _Coordinates, response: _Response, c: Value, hessian: Memory
) -> None:
    """Of the loss, up to the diagonal. The response must be that to no step."""
    _move(columns, chosen.column[c], chosen.output[c], as_value(1.0), response)
    for other in loop(0, c + 1):
        hessian[c, other] += _product(columns, chosen.column[other], chosen.output[other], response)


@kernel
def copy_columns(
    X: Array, scaling: Array, wanted: Array, out: Array, start: int, stop: int
) -> None:
    """Standardise the `wanted` columns of some rows into rows of `out`."""
    for first in range(start, stop, 16):
        for place in range(len(wanted)):
            j = wanted[place]
            for row in range(first, min(first + 16, stop)):
                is_intercept = j == X.shape[1]
                cell = 1.0 if is_intercept else (X[row, j] - scaling[MEAN, j]) * scaling[INVERSE, j]
                out[place, row] = cell


@traced_kernel
def transpose(
    X: TracedCsr, places: Memory, data: Memory, rows: Memory, start: Value, stop: Value
) -> None:
    """Append each cell of some rows to its column, whose next free place is in `places`."""
    for row in loop(start, stop):
        for column, value in row_cells(X, row):
            at = places[column]
            data[at], rows[at], places[column] = value, row, at + 1


@traced_kernel
def quadratic_form(response: _Response) -> Value:
    """The step times the loss's Hessian times the step."""
    n_outputs, n_rows = response.changes.shape
    sums = Variable(simd.splat(types.float64, 0, SPAN))
    for row in loop(0, n_rows, SPAN):
        cells, squares = _Cells(row, sums.value), Variable(simd.splat(sums.value, 0))
        for first in loop(0, n_outputs * n_rows, n_rows):
            change, curvature = (
                cells.read(part, first) for part in (response.changes, response.curvatures)
            )
            squares.value += simd.select(curvature > 0.0, change * change / curvature, 0.0)
        if response.totals is not None and response.weights is not None:
            total, weight = cells.read(response.totals), cells.read(response.weights)
            spread = squares.value - _coupling(response) * total * total
            squares.value = simd.select(weight > 0.0, spread / weight, 0.0)
        sums.value += squares.value
    return simd.sum_lanes(sums.value)
