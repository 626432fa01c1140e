"""X @ coef.T + intercept, a block of rows at a time, finished while it is in the cache.

A block's products are stored by output, so that the maximum and the softmax over outputs work on
whole vectors of rows. A row's result does not depend on the rows around it.

An int64 `out` receives each row's best class, and a float64 one the matrix that `form` names.
Each kernel returns whether every product was finite, as none is for a row with NaN or infinity.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from numba.core import types

from fastclf._compute import simd, tile, vmath
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.softmax import write_rows
from fastclf._compute.tracing import Compiled, Variable, either, loop, when
from fastclf._compute.values import Index, Memory, Value
from fastclf._data.access import TracedCsr, row_cells, row_dot
from fastclf._linear._kernels import products

BLOCK = tile.TILE_VECTORS * LANES
SPARE_ROWS = 8  # of scratch: alignment, the implied output, the overhang of a column group
ONE_VS_REST = 8  # added to a form: each score is its own class's log odds against the others
_OFFSETS = range(0, BLOCK, LANES)
Matrix = TypeVar("Matrix", Memory, TracedCsr)


class _Products(NamedTuple):
    """Where those of `n_rows` from `row` on go: in `scratch` from `at` on, output by output."""

    row: Value
    n_rows: Value
    scratch: Memory
    at: Value

    def store(self, output: Value, vectors: list[Value], first: Index = 0) -> None:
        for v, vector in enumerate(vectors):
            simd.store(self.scratch, self.at + output * BLOCK + first + v * vector.lanes, vector)


def _write_argmax(block: _Products, intercept: Memory, out: Memory, poison: list[Variable]) -> None:
    """One output competes with an implied score of zero."""
    row, count, scores, at = block
    implied = simd.convert(intercept.size == 1, types.int64)
    floor = simd.splat(scores, simd.select(implied == 1, 0.0, -math.inf))
    best = [(Variable(floor), Variable(simd.splat(out, 0))) for _ in _OFFSETS]
    for output in loop(0, intercept.size):
        for offset, (top, code), total in zip(_OFFSETS, best, poison, strict=True):
            product = simd.load(scores, at + output * BLOCK + offset)
            score, total.value = product + intercept[output], simd.fma(product, 0.0, total.value)
            own = simd.splat(out, output + implied)
            code.value = simd.select(score > top.value, own, code.value)
            top.value = simd.maximum(score, top.value)
    with either(count == BLOCK) as (whole, part):
        with whole:
            for offset, (_, code) in zip(_OFFSETS, best, strict=True):
                simd.store(out, row + offset, code.value)
        with part:
            for offset, (_, code) in zip(_OFFSETS, best, strict=True):
                simd.store_first(out, row + offset, code.value, count - offset)


def _write_matrix(block: _Products, intercept: Memory, out: Memory, form: Value) -> None:
    row, count, scores, at = block
    for offset in loop(0, count, LANES):
        simd.store(scores, at - BLOCK + offset, simd.splat(scores, 0))
        for output in loop(0, intercept.size):
            place = at + output * BLOCK + offset
            score = simd.load(scores, place) + intercept[output]
            simd.store(scores, place, score)
            with when(form >= ONE_VS_REST):  # the sigmoid's logarithm cannot underflow
                rest = vmath.log1p(vmath.exp(-simd.absolute(score)))
                simd.store(scores, place, simd.minimum(score, 0.0) - rest)
    # This takes in the implied output if `out` has a column for it.
    begin = at + (intercept.size - out.shape[1]) * BLOCK
    write_rows(scores, begin, BLOCK, form % ONE_VS_REST, out, row, count)


def _scoring_kernel(
    multiply: Callable[[Matrix, Memory, _Products], None], is_narrow: bool = False
) -> Compiled:
    """The kernel, of the same name, for one way to find a block's products with `coef`."""

    def score(
        X: Matrix,
        coef: Memory,
        intercept: Memory,
        start: Value,
        stop: Value,
        scratch: Memory,
        form: Value,
        out: Memory,
    ) -> Value:
        at, first = simd.first_aligned(scratch) + BLOCK, Variable(start)
        end = at + intercept.size * BLOCK
        for place in loop(at, end, LANES):
            simd.store(scratch, place, simd.splat(scratch, 0))
        poison = [Variable(simd.splat(scratch, 0)) for _ in _OFFSETS]
        for output in loop(0, intercept.size):
            poison[0].value += simd.select(intercept[output] != intercept[output], math.nan, 0.0)
        if is_narrow and isinstance(X, Memory) and out.dtype == types.int64:
            n_inner = simd.maximum(simd.minimum(stop, X.shape[0] - tile.COLUMN_GROUP) - start, 0)
            for n in (1, 2):
                with when(intercept.size == n):
                    first.value = start + n_inner // BLOCK * BLOCK
                    poison[0].value += _decide_two(X, coef, intercept, n, start, first.value, out)
        for row in loop(first.value, stop, BLOCK):
            block = _Products(row, simd.minimum(stop - row, BLOCK), scratch, at)
            multiply(X, coef, block)
            if out.dtype == types.int64:
                _write_argmax(block, intercept, out, poison)
                continue
            for place in loop(at, end, BLOCK):
                for offset, total in zip(_OFFSETS, poison, strict=True):
                    total.value = simd.fma(simd.load(scratch, place + offset), 0.0, total.value)
            _write_matrix(block, intercept, out, form)
        return simd.sum_lanes(sum(total.value for total in poison)) == 0.0

    score.__name__, score.__qualname__ = multiply.__name__, multiply.__qualname__
    return traced_kernel(score)


def _decide_two(
    X: Memory,
    coef: Memory,
    intercept: Memory,
    n_outputs: int,
    start: Value,
    stop: Value,
    out: Memory,
) -> Value:
    """Between two classes of narrow rows, where the scratch would take most of the time.

    The rows must not be X's last. Returns zeros, unless a product is not finite.
    """
    width, constants = coef.shape[1], [intercept[k] for k in range(n_outputs)]
    poison = Variable(simd.splat(coef, 0))
    for row in loop(start, stop, BLOCK):
        sums = [[Variable(simd.splat(coef, 0)) for _ in constants] for _ in _OFFSETS]
        for column in loop(0, width, tile.COLUMN_GROUP):
            found = [tile.column_group(X, (row + offset) * width + column) for offset in _OFFSETS]
            for j in range(tile.COLUMN_GROUP):
                with when(column + j < width):
                    for totals, group in zip(sums, found, strict=True):
                        for k, total in enumerate(totals):
                            cells = simd.convert(group[j], coef)
                            total.value = simd.fma(coef[k, column + j], cells, total.value)
        poison.value += sum(total.value * 0.0 for totals in sums for total in totals)
        for offset, totals in zip(_OFFSETS, sums, strict=True):
            scores = [total.value + c for total, c in zip(totals, constants, strict=True)]
            is_second = scores[-1] > (scores[0] if n_outputs == 2 else 0.0)
            simd.store(out, row + offset, simd.select(is_second, simd.splat(out, 1), 0))
    return poison.value


@functools.partial(_scoring_kernel, is_narrow=True)
def narrow(X: Memory, coef: Memory, block: _Products) -> None:
    """For few columns: each block is transposed, into the scratch that follows its products."""
    (n_outputs, width), (row, count, scratch, at) = coef.shape, block
    panel = at + n_outputs * BLOCK
    # A column group overhangs into the next row, so the array's last rows go cell by cell.
    with either((row + BLOCK) * width + tile.COLUMN_GROUP <= X.size) as (by_groups, by_cells):
        with by_groups:
            for column in loop(0, width, tile.COLUMN_GROUP):
                for offset in _OFFSETS:
                    group = tile.column_group(X, (row + offset) * width + column)
                    for j, cells in enumerate(group):
                        simd.store(scratch, panel + (column + j) * BLOCK + offset, cells)
        with by_cells:
            for column in loop(0, width):
                for offset in _OFFSETS:
                    simd.store(scratch, panel + column * BLOCK + offset, simd.splat(scratch, 0))
                for r in loop(0, count):
                    scratch[panel + column * BLOCK + r] = X[row + r, column]
    for outputs in products.groups(n_outputs, tile.TILE_ROWS, 2, 1):
        sums = tile.multiply(coef, [k * width for k in outputs], 1, scratch, panel, BLOCK, width)
        for output, vectors in zip(outputs, sums, strict=True):
            block.store(output, vectors)


@_scoring_kernel
def wide(X: Memory, coef: Memory, block: _Products) -> None:
    for output, first, vectors in products.row_dots(
        coef, coef.shape[0], X, block.row, block.n_rows
    ):
        block.store(output, vectors, first)


@_scoring_kernel
def sparse(X: TracedCsr, coef: Memory, block: _Products) -> None:
    row, count, scratch, at = block
    for output in loop(0, coef.shape[0]):
        for r in loop(0, count):
            scratch[at + output * BLOCK + r] = row_dot(X, row + r, coef, output * X.n_columns)


@_scoring_kernel
def sparse_by_feature(X: TracedCsr, coef: Memory, block: _Products) -> None:
    """`coef` is features x outputs, so that a stored cell needs only a few cache lines of it."""
    n_outputs, (row, count, scratch, at) = coef.shape[1], block

    def add_outputs(r: Value, first: Value, width: int) -> None:
        totals = Variable(simd.splat(scratch, 0, width))
        for column, value in row_cells(X, row + r):
            n_left = width if width > 4 else n_outputs - first
            weights = simd.load_first(coef, (column, first), n_left, width)
            totals.value = simd.fma(value, weights, totals.value)
        for k in range(width):  # the last vector's overhang falls into spare rows
            scratch[at + (first + k) * BLOCK + r] = simd.lane(totals.value, k)

    for r in loop(0, count):
        products.prefetch_weights(X, row + r + 1, coef)
        whole = n_outputs // 16 * 16
        for first in loop(0, whole, 16):
            add_outputs(r, first, 16)
        for first in loop(whole, n_outputs, 4):
            add_outputs(r, first, 4)
