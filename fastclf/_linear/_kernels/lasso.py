"""Coordinate descent on a Newton model plus an L1 penalty, through the columns of X.

`columns` has a row for each feature; dense ones are padded with zeros to a multiple of `SPAN`.
"""

from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeAlias

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Cells, Index, Memory, Value, as_value
from fastclf._data.access import TracedCsr, TracedRows, is_sparse, row_cells
from fastclf._linear._kernels.moments import INVERSE, MEAN
from fastclf._optimize._kernels.matrices import coordinate_step

SPAN = 4 * LANES
_COUPLING = 1 - 2e-7  # rounded probabilities may sum to more than one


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


def _cells(columns: TracedRows, column: Value) -> Iterator[tuple[Value, Value]]:
    """A column's (row, value) pairs: scalars if it is sparse, else vectors."""
    if is_sparse(columns):
        for row, value in row_cells(columns, column):
            yield row, simd.convert(value, types.float64)
    else:
        for row in loop(0, columns.values.shape[1], SPAN):
            yield row, simd.convert(simd.load(columns.values, (column, row), SPAN), types.float64)


def _read(array: Memory, at: Index, like: Value) -> Value:
    return simd.convert(simd.load(array, at, like.lanes) if like.lanes else array[at], like)


def _add(array: Memory, at: Index, term: Value) -> None:
    if term.lanes:
        simd.store(array, at, _read(array, at, term) + term)
    else:
        array[at] += term


def _zero(columns: TracedRows) -> Variable:
    return Variable(0.0 if is_sparse(columns) else simd.splat(types.float64, 0, SPAN))


def _total(sums: Variable) -> Value:
    return simd.sum_lanes(sums.value) if sums.value.lanes else sums.value


def _product(columns: TracedRows, column: Value, output: Value, response: _Response) -> Value:
    """One element of the loss's Hessian times the step so far."""
    first, sums = output * response.changes.shape[1], _zero(columns)
    for row, x in _cells(columns, column):
        change = _read(response.changes, first + row, x)
        if response.totals is not None:
            probability = _read(response.curvatures, first + row, x)
            change -= probability * _COUPLING * _read(response.totals, row, x)
        sums.value = simd.fma(x, change, sums.value)
    return _total(sums)


def _move(
    columns: TracedRows, column: Value, output: Value, size: Value, response: _Response
) -> None:
    first = output * response.changes.shape[1]
    for row, x in _cells(columns, column):
        change = x * size * _read(response.curvatures, first + row, x)
        if response.totals is not None and response.weights is not None:
            change *= _read(response.weights, row, x)
            _add(response.totals, row, change)
        _add(response.changes, first + row, change)


@traced_kernel
def fill_diagonal(
    columns: TracedRows, chosen: _Coordinates, response: _Response, start: Value, stop: Value
) -> None:
    for c in loop(start, stop):
        first, sums = chosen.output[c] * response.changes.shape[1], _zero(columns)
        for row, x in _cells(columns, chosen.column[c]):
            curvature = _read(response.curvatures, first + row, x)
            if response.weights is not None:
                curvature *= (1.0 - curvature * _COUPLING) * _read(response.weights, row, x)
            sums.value = simd.fma(x * x, curvature, sums.value)
        chosen.diagonal[c] = _total(sums) + chosen.ridge[c]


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
        change = coordinate_step(values[c], slope, chosen.diagonal[c], chosen.lasso[c])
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
    X: Array, scaling: Array, wanted: Array, start: int, stop: int, out: Array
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
    X: TracedCsr, start: Value, stop: Value, places: Memory, data: Memory, rows: Memory
) -> None:
    """Append each cell of some rows to its column, whose next free place is in `places`."""
    for row in loop(start, stop):
        for column, value in row_cells(X, row):
            at = places[column]
            data[at], rows[at], places[column] = value, row, at + 1


@traced_kernel
def count_columns(indices: Memory, counts: Memory) -> None:
    for cell in loop(0, indices.size):
        counts[indices[cell]] += 1


@traced_kernel
def quadratic_form(response: _Response) -> Value:
    """The step times the loss's Hessian times the step."""
    sums = Variable(simd.splat(types.float64, 0))
    for row in loop(0, response.changes.shape[1], LANES):
        squares = Variable(simd.splat(types.float64, 0))
        for output in loop(0, response.changes.shape[0]):
            change = simd.load(response.changes, (output, row))
            curvature = _read(response.curvatures, output * response.changes.shape[1] + row, change)
            squares.value += simd.select(curvature > 0.0, change * change / curvature, 0.0)
        if response.totals is not None and response.weights is not None:
            total, weight = simd.load(response.totals, row), simd.load(response.weights, row)
            spread = squares.value - _COUPLING * total * total
            squares.value = simd.select(weight > 0.0, spread / weight, 0.0)
        sums.value += squares.value
    return _total(sums)
