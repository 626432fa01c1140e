"""X @ coef.T + intercept, a block of rows at a time, finished while it is in the cache.

A block's products are stored by output, so that the maximum and the softmax over outputs work on
whole vectors of rows. A row's result does not depend on the rows around it.

An int64 `out` receives each row's best class, and a float64 one the matrix that `form` names.
Each kernel returns whether every product was finite, as none is for a row with NaN or infinity.
"""

import math
from collections.abc import Callable

from numba.core import types

from fastclf._compute import simd, tile, vmath
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.softmax import write_rows
from fastclf._compute.tracing import Variable, either, loop, when
from fastclf._compute.values import Memory, Value
from fastclf._data.access import TracedCsr, row_cells, row_dot
from fastclf._linear._kernels import products
from fastclf._linear._kernels.products import RIGHT_ROWS

BLOCK = tile.TILE_VECTORS * LANES
SPARE_ROWS = 8  # of scratch: alignment, the implied output, the overhang of a column group
ONE_VS_REST = 8  # added to a form: each score is its own class's log odds against the others
_OFFSETS = range(0, BLOCK, LANES)


def _write_argmax(
    scores: Memory,
    at: Value,
    intercept: Memory,
    out: Memory,
    row: Value,
    count: Value,
    poison: list[Variable],
) -> None:
    """One output competes with an implied score of zero."""
    implied = simd.convert(intercept.size == 1, types.int64)
    floor = simd.splat(scores, simd.select(implied == 1, 0.0, -math.inf))
    best = [(Variable(floor), Variable(simd.splat(out, 0))) for _ in _OFFSETS]
    for output in loop(0, intercept.size):
        for offset, (top, code), total in zip(_OFFSETS, best, poison, strict=True):
            product = simd.load(scores, at + output * BLOCK + offset)
            score, total.value = product + intercept[output], simd.fma(product, 0.0, total.value)
            code.value = simd.select(
                score > top.value, simd.splat(out, output + implied), code.value
            )
            top.value = simd.maximum(score, top.value)
    with either(count == BLOCK) as (whole, part):
        with whole:
            for offset, (_, code) in zip(_OFFSETS, best, strict=True):
                simd.store(out, row + offset, code.value)
        with part:
            for offset, (_, code) in zip(_OFFSETS, best, strict=True):
                simd.store_first(out, row + offset, code.value, count - offset)


def _write_matrix(
    scores: Memory, at: Value, intercept: Memory, out: Memory, row: Value, count: Value, form: Value
) -> None:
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


def _apply(
    multiply: Callable[[Value, Value, Value], None],
    intercept: Memory,
    start: Value,
    stop: Value,
    scratch: Memory,
    form: Value,
    out: Memory,
) -> Value:
    """`multiply(row, count, at)` leaves a block's products in `scratch`."""
    at = simd.first_aligned(scratch) + BLOCK
    end = at + intercept.size * BLOCK
    for place in loop(at, end, LANES):
        simd.store(scratch, place, simd.splat(scratch, 0))
    poison = [Variable(simd.splat(scratch, 0)) for _ in _OFFSETS]
    for output in loop(0, intercept.size):
        poison[0].value += simd.select(intercept[output] != intercept[output], math.nan, 0.0)
    for row in loop(start, stop, BLOCK):
        count = simd.minimum(stop - row, BLOCK)
        multiply(row, count, at)
        if out.dtype == types.int64:
            _write_argmax(scratch, at, intercept, out, row, count, poison)
            continue
        for place in loop(at, end, BLOCK):
            for offset, total in zip(_OFFSETS, poison, strict=True):
                total.value = simd.fma(simd.load(scratch, place + offset), 0.0, total.value)
        _write_matrix(scratch, at, intercept, out, row, count, form)
    return simd.sum_lanes(sum(total.value for total in poison)) == 0.0


@traced_kernel
def narrow(
    X: Memory,
    coef: Memory,
    intercept: Memory,
    start: Value,
    stop: Value,
    scratch: Memory,
    form: Value,
    out: Memory,
) -> Value:
    """For few columns: each block is transposed, into the scratch that follows its products."""
    n_outputs, width = coef.shape

    def multiply(row: Value, count: Value, at: Value) -> None:
        panel = at + n_outputs * BLOCK
        # A column group overhangs into the next row, so the array's last rows go cell by cell.
        is_inner = (row + BLOCK) * width + tile.COLUMN_GROUP <= X.size
        with either(is_inner & (n_outputs == 1)) as (in_registers, through_panel):
            with in_registers:
                for offset, total in zip(_OFFSETS, _few_products(X, coef, 1, row)[0], strict=True):
                    simd.store(scratch, at + offset, total)
            with through_panel:
                _fill_panel(X, row, count, is_inner, scratch, panel)
                for outputs in products.groups(n_outputs, tile.TILE_ROWS, 2, 1):
                    starts = [k * width for k in outputs]
                    sums = tile.multiply(coef, starts, 1, scratch, panel, BLOCK, width)
                    for output, vectors in zip(outputs, sums, strict=True):
                        for offset, total in zip(_OFFSETS, vectors, strict=True):
                            simd.store(scratch, at + output * BLOCK + offset, total)

    first, is_finite = Variable(start), Variable(True)
    if out.dtype == types.int64:
        n_inner = simd.maximum(simd.minimum(stop, X.shape[0] - tile.COLUMN_GROUP) - start, 0)
        for n in (1, 2):
            with when(n_outputs == n):
                first.value = start + n_inner // BLOCK * BLOCK
                is_finite.value = _decide_two(X, coef, intercept, n, start, first.value, out)
    return _apply(multiply, intercept, first.value, stop, scratch, form, out) & is_finite.value


def _few_products(X: Memory, coef: Memory, n_outputs: int, row: Value) -> list[list[Value]]:
    """Those of a block that is not among X's last rows, without leaving the registers."""
    width = coef.shape[1]
    sums = [[Variable(simd.splat(coef, 0)) for _ in _OFFSETS] for _ in range(n_outputs)]
    for column in loop(0, width, tile.COLUMN_GROUP):
        found = [tile.column_group(X, (row + offset) * width + column) for offset in _OFFSETS]
        for j in range(tile.COLUMN_GROUP):
            with when(column + j < width):
                for k, totals in enumerate(sums):
                    for total, group in zip(totals, found, strict=True):
                        cells = simd.convert(group[j], coef)
                        total.value = simd.fma(coef[k, column + j], cells, total.value)
    return [[total.value for total in totals] for totals in sums]


def _decide_two(
    X: Memory,
    coef: Memory,
    intercept: Memory,
    n_outputs: int,
    start: Value,
    stop: Value,
    out: Memory,
) -> Value:
    """Between two classes, where going through the scratch would take most of the time."""
    poison, constants = Variable(simd.splat(coef, 0)), [intercept[k] for k in range(n_outputs)]
    for row in loop(start, stop, BLOCK):
        found = _few_products(X, coef, n_outputs, row)
        poison.value += sum(vector * 0.0 for vectors in found for vector in vectors)
        for v, offset in enumerate(_OFFSETS):
            scores = [vectors[v] + c for vectors, c in zip(found, constants, strict=True)]
            is_second = scores[-1] > (scores[0] if n_outputs == 2 else 0.0)
            simd.store(out, row + offset, simd.select(is_second, simd.splat(out, 1), 0))
    return simd.sum_lanes(poison.value) == 0.0


def _fill_panel(
    X: Memory, row: Value, count: Value, is_inner: Value, scratch: Memory, panel: Value
) -> None:
    width = X.shape[1]
    with either(is_inner) as (by_groups, by_cells):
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


@traced_kernel
def wide(
    X: Memory,
    coef: Memory,
    intercept: Memory,
    start: Value,
    stop: Value,
    scratch: Memory,
    form: Value,
    out: Memory,
) -> Value:
    n_outputs, width = coef.shape

    def multiply(row: Value, count: Value, at: Value) -> None:
        for outputs in products.groups(n_outputs, *products.LEFT_ROWS):
            for first in loop(0, count, RIGHT_ROWS):
                rows = [row + simd.minimum(first + r, count - 1) for r in range(RIGHT_ROWS)]
                lefts, rights = [k * width for k in outputs], [r * width for r in rows]
                found = products.dots(coef, lefts, X, rights, width, ragged=True)
                for output, vectors in zip(outputs, found, strict=True):
                    for v, vector in enumerate(vectors):
                        simd.store(scratch, at + output * BLOCK + first + v * vector.lanes, vector)

    return _apply(multiply, intercept, start, stop, scratch, form, out)


@traced_kernel
def sparse(
    X: TracedCsr,
    coef: Memory,
    intercept: Memory,
    start: Value,
    stop: Value,
    scratch: Memory,
    form: Value,
    out: Memory,
) -> Value:
    def multiply(row: Value, count: Value, at: Value) -> None:
        for output in loop(0, intercept.size):
            for r in loop(0, count):
                scratch[at + output * BLOCK + r] = row_dot(X, row + r, coef, output * X.n_columns)

    return _apply(multiply, intercept, start, stop, scratch, form, out)


@traced_kernel
def sparse_by_feature(
    X: TracedCsr,
    coef: Memory,
    intercept: Memory,
    start: Value,
    stop: Value,
    scratch: Memory,
    form: Value,
    out: Memory,
) -> Value:
    """`coef` is features x outputs, so that a stored cell needs only a few cache lines of it."""
    n_outputs = intercept.size

    def add_outputs(row: Value, first: Value, width: int, place: Value) -> None:
        totals = Variable(simd.splat(scratch, 0, width))
        for column, value in row_cells(X, row):
            count = width if width > 4 else n_outputs - first
            weights = simd.load_first(coef, (column, first), count, width)
            totals.value = simd.fma(value, weights, totals.value)
        for k in range(width):  # the last vector's overhang falls into spare rows
            scratch[place + (first + k) * BLOCK] = simd.lane(totals.value, k)

    def multiply(row: Value, count: Value, at: Value) -> None:
        for r in loop(0, count):
            products.prefetch_weights(X, row + r + 1, coef)
            whole = n_outputs // 16 * 16
            for first in loop(0, whole, 16):
                add_outputs(row + r, first, 16, at + r)
            for first in loop(whole, n_outputs, 4):
                add_outputs(row + r, first, 4, at + r)

    return _apply(multiply, intercept, start, stop, scratch, form, out)
