"""Reaching a row from a kernel, in one way for `Dense` and `Csr`: each gets its own code."""

from collections.abc import Iterator
from typing import Protocol, TypeAlias

from numba.core import types
from typing_extensions import TypeIs

from fastclf._compute import linalg, simd
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Index, Memory, Operand, Value
from fastclf._data.rows import Csr


class TracedDense(Protocol):
    values: Memory


class TracedCsr(Protocol):
    data: Memory
    indices: Memory
    indptr: Memory
    n_columns: Value


TracedRows: TypeAlias = TracedDense | TracedCsr


def is_sparse(X: TracedRows) -> TypeIs[TracedCsr]:
    """Known at compile time."""
    return isinstance(X, Csr)


def row_cells(X: TracedRows, row: Index) -> Iterator[tuple[Value, Value]]:
    """For traced code: a run-time loop over the (column, value) pairs that a row stores."""
    if is_sparse(X):
        for cell in loop(X.indptr[row], X.indptr[row + 1]):
            yield simd.convert(X.indices[cell], types.int64), X.data[cell]
    else:
        for column in loop(0, X.values.shape[1]):
            yield column, X.values[row, column]


def vectors(array: Memory, at: Index, count: Value) -> Iterator[tuple[Value, Value]]:
    """For traced code: `count` cells as (offset, float64 vector) pairs, padded with zeros."""
    whole = count & -LANES
    for offset in loop(0, whole, LANES):
        yield offset, simd.convert(simd.load(array, at + offset, LANES), types.float64)
    with when(whole < count):
        rest = simd.load_first(array, at + whole, count - whole, LANES)
        yield whole, simd.convert(rest, types.float64)


def row_weight(weights: Memory, row: Index, equal: Operand = 1.0) -> Value:
    """For traced code: the row's weight, or `equal` if the weights are `UNWEIGHTED`."""
    weight = Variable(equal)
    with when(weights.size > 0):
        weight.value = weights[row]
    return weight.value


@traced
def row_dot(X: TracedRows, row: Index, vector: Memory, at: Index = 0) -> Value:
    """X[row] @ vector[at:], in float64."""
    if not is_sparse(X):
        n_columns = X.values.shape[1]
        return linalg.dot(X.values, row * n_columns, vector, at, n_columns)
    total = Variable(0.0)
    for column, value in row_cells(X, row):
        total.value = simd.fma(value, vector[at + column], total.value)
    return total.value


@traced
def row_axpy(X: TracedRows, row: Index, factor: Operand, out: Memory, at: Index = 0) -> None:
    """out[at:] += factor * X[row]."""
    if not is_sparse(X):
        n_columns = X.values.shape[1]
        linalg.axpy(out, at, factor, X.values, row * n_columns, n_columns)
        return
    for column, value in row_cells(X, row):
        out[at + column] = simd.fma(factor, value, out[at + column])
