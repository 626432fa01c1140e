"""X @ coef.T + intercept, a block of rows at a time, finished while it is in the cache.

A block's products are stored by output, so that the maximum and the softmax over outputs work on
whole vectors of rows. A row's result does not depend on the rows around it.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import types

from fastclf._compute import Array, cpu, simd, tile, vmath
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value

SCORES, PROBABILITIES, LOG_PROBABILITIES = range(3)
LANES = cpu.VECTOR_BYTES // 8
BLOCK = tile.TILE_VECTORS * LANES
MOST_NARROW = 64  # up to here, transposing a block costs less than summing lanes
SPARE_ROWS = 8  # of scratch: alignment, the implied output, the overhang of a column group


def _output_groups(n_outputs: Value, size: int) -> Iterator[list[Value]]:
    whole = n_outputs // size * size
    for first in loop(0, whole, size):
        yield [first + k for k in range(size)]
    for single in loop(whole, n_outputs):
        yield [single]


def _narrow_products(
    X: Memory, coef: Memory, row: Value, last: Value, scratch: Memory, at: Value
) -> None:
    n_outputs, width = coef.shape
    panel = at + n_outputs * BLOCK
    # A column group overhangs into the next row, so the array's last rows go cell by cell.
    is_inner = (row + BLOCK) * width + tile.COLUMN_GROUP <= X.size
    with when(is_inner):
        for column in loop(0, width, tile.COLUMN_GROUP):
            for offset in range(0, BLOCK, LANES):
                for j, cells in enumerate(tile.column_group(X, (row + offset) * width + column)):
                    simd.store(scratch, panel + (column + j) * BLOCK + offset, cells)
    with when(~is_inner):
        for column in loop(0, width):
            for offset in range(0, BLOCK, LANES):
                simd.store(scratch, panel + column * BLOCK + offset, simd.splat(scratch, 0))
            for source in loop(row, last + 1):
                scratch[panel + column * BLOCK + source - row] = X[source * width + column]
    for outputs in _output_groups(n_outputs, 4):
        sums = tile.multiply(coef, [k * width for k in outputs], 1, scratch, panel, BLOCK, width)
        for output, vectors in zip(outputs, sums, strict=True):
            for v, total in enumerate(vectors):
                simd.store(scratch, at + output * BLOCK + v * LANES, total)


def _wide_products(
    X: Memory, coef: Memory, row: Value, last: Value, scratch: Memory, at: Value
) -> None:
    n_outputs, width = coef.shape
    whole = width // LANES * LANES

    def add(
        sums: list[list[Variable]], starts: list[Value], outputs: list[Value], read: Any
    ) -> None:
        cells = [simd.convert(read(X, start), scratch) for start in starts]
        for output, totals in zip(outputs, sums, strict=True):
            weights = read(coef, output * width)
            for total, vector in zip(totals, cells, strict=True):
                total.value = simd.fma(vector, weights, total.value)

    for outputs in _output_groups(n_outputs, 5 if cpu.VECTOR_REGISTERS > 16 else 2):
        for first in loop(row, last + 1, 4):
            starts = [simd.minimum(first + r, last) * width for r in range(4)]
            sums = [[Variable(simd.splat(scratch, 0)) for _ in starts] for _ in outputs]
            for j in loop(0, whole, LANES):
                add(sums, starts, outputs, lambda a, start, j=j: simd.load(a, start + j, LANES))
            with when(whole < width):
                rest = width - whole
                add(
                    sums,
                    starts,
                    outputs,
                    lambda a, s, n=rest: simd.load_first(a, s + whole, n, LANES),
                )
            for output, totals in zip(outputs, sums, strict=True):
                for r, total in enumerate(totals):
                    scratch[at + output * BLOCK + first - row + r] = simd.sum_lanes(total.value)


def _sparse_products(
    X: tuple[Memory, Memory, Memory],
    coef: Memory,
    n_outputs: Value,
    by_feature: Value,
    row: Value,
    last: Value,
    scratch: Memory,
    at: Value,
) -> None:
    data, indices, indptr = X
    for source in loop(row, last + 1):
        begin, end, place = indptr[source], indptr[source + 1], at + source - row
        with when(by_feature):
            for first in loop(0, n_outputs, LANES):
                totals, count = Variable(simd.splat(scratch, 0)), n_outputs - first
                for cell in loop(begin, end):
                    weights = simd.load_first(coef, indices[cell] * n_outputs + first, count)
                    totals.value = simd.fma(data[cell], weights, totals.value)
                for k in loop(0, simd.minimum(count, LANES)):
                    scratch[place + (first + k) * BLOCK] = simd.lane(totals.value, k)
        with when(~by_feature):
            for output in loop(0, n_outputs):
                total = Variable(0.0)
                for cell in loop(begin, end):
                    weight = coef[output * coef.shape[1] + indices[cell]]
                    total.value = simd.fma(data[cell], weight, total.value)
                scratch[place + output * BLOCK] = total.value


def _write_argmax(
    scores: Memory, at: Value, intercept: Memory, out: Memory, row: Value, count: Value
) -> None:
    """One output competes with an implied score of zero."""
    implied = simd.convert(intercept.size == 1, types.int64)
    floor = simd.splat(scores, simd.select(implied == 1, 0.0, -math.inf))
    offsets = range(0, BLOCK, LANES)
    best = [(Variable(floor), Variable(simd.splat(out, 0))) for _ in offsets]
    for output in loop(0, intercept.size):
        for offset, (top, code) in zip(offsets, best, strict=True):
            score = simd.load(scores, at + output * BLOCK + offset) + intercept[output]
            code.value = simd.select(
                score > top.value, simd.splat(out, output + implied), code.value
            )
            top.value = simd.maximum(score, top.value)
    with when(count == BLOCK):
        for offset, (_, code) in zip(offsets, best, strict=True):
            simd.store(out, row + offset, code.value)
    with when(count < BLOCK):
        for offset, (_, code) in zip(offsets, best, strict=True):
            simd.store_first(out, row + offset, code.value, count - offset)


def _softmax(scores: Memory, begin: Value, end: Value, as_log: Value) -> None:
    top, total = Variable(simd.splat(scores, -math.inf)), Variable(simd.splat(scores, 0))
    for at in loop(begin, end, BLOCK):
        top.value = simd.maximum(simd.load(scores, at), top.value)
    for at in loop(begin, end, BLOCK):
        score = simd.load(scores, at)
        below = simd.select(score == top.value, 0.0, score - top.value)  # also for infinities
        share = vmath.exp(below)
        total.value += share
        simd.store(scores, at, simd.select(as_log, below, share))
    with when(as_log):
        log_total = vmath.log(total.value)
        for at in loop(begin, end, BLOCK):
            simd.store(scores, at, simd.load(scores, at) - log_total)
    with when(~as_log):
        for at in loop(begin, end, BLOCK):
            simd.store(scores, at, simd.load(scores, at) / total.value)


def _write_matrix(
    scores: Memory, at: Value, intercept: Memory, out: Memory, row: Value, count: Value, form: Value
) -> None:
    n_columns, end = out.shape[1], at + intercept.size * BLOCK
    begin = end - n_columns * BLOCK  # takes in the implied output if `out` has a column for it
    for offset in loop(0, count, LANES):
        simd.store(scores, at - BLOCK + offset, simd.splat(scores, 0))
        for output in loop(0, intercept.size):
            place = at + output * BLOCK + offset
            simd.store(scores, place, simd.load(scores, place) + intercept[output])
        with when(form != SCORES):
            _softmax(scores, begin + offset, end, form == LOG_PROBABILITIES)
    for column in loop(0, n_columns):
        for r in loop(0, count):
            out[(row + r) * n_columns + column] = scores[begin + column * BLOCK + r]


def _apply(
    products: Callable[[Value, Value, Memory, Value], None],
    intercept: Memory,
    start: Value,
    stop: Value,
    scratch: Memory,
    form: Value,
    out: Memory,
) -> Value:
    """Whether every product was finite, which it cannot be for a row with NaN or infinity."""
    at = simd.first_aligned(scratch) + BLOCK
    end = at + intercept.size * BLOCK
    for place in loop(at, end, LANES):
        simd.store(scratch, place, simd.splat(scratch, 0))
    poison = [Variable(simd.splat(scratch, 0)) for _ in range(tile.TILE_VECTORS)]
    for output in loop(0, intercept.size):
        poison[0].value += simd.select(intercept[output] != intercept[output], math.nan, 0.0)
    for row in loop(start, stop, BLOCK):
        count = simd.minimum(stop - row, BLOCK)
        products(row, row + count - 1, scratch, at)
        for place in loop(at, end, BLOCK):
            for v, total in enumerate(poison):
                total.value = simd.fma(simd.load(scratch, place + v * LANES), 0.0, total.value)
        if out.dtype == types.int64:
            _write_argmax(scratch, at, intercept, out, row, count)
        else:
            _write_matrix(scratch, at, intercept, out, row, count, form)
    return simd.sum_lanes(sum(total.value for total in poison)) == 0.0


@traced
def _apply_narrow(X: Memory, coef: Memory, *rest: Any) -> Value:
    return _apply(lambda *block: _narrow_products(X, coef, *block), *rest)


@traced
def _apply_wide(X: Memory, coef: Memory, *rest: Any) -> Value:
    return _apply(lambda *block: _wide_products(X, coef, *block), *rest)


@traced
def _apply_sparse(X: Any, coef: Memory, intercept: Memory, *rest: Any) -> Value:
    *parts, by_feature = X
    csr = parts[0], parts[1], parts[2]
    return _apply(
        lambda *block: _sparse_products(csr, coef, intercept.size, by_feature, *block),
        intercept,
        *rest,
    )


@kernel
def narrow(
    X: Array,
    coef: Array,
    intercept: Array,
    start: int,
    stop: int,
    scratch: Array,
    form: int,
    out: Array,
) -> bool:
    """An int64 `out` receives the best output's code, a float64 one the matrix `form` names."""
    return _apply_narrow(X, coef, intercept, start, stop, scratch, form, out)


@kernel
def wide(
    X: Array,
    coef: Array,
    intercept: Array,
    start: int,
    stop: int,
    scratch: Array,
    form: int,
    out: Array,
) -> bool:
    return _apply_wide(X, coef, intercept, start, stop, scratch, form, out)


@kernel
def sparse(
    X: tuple[Array, Array, Array, bool],
    coef: Array,
    intercept: Array,
    start: int,
    stop: int,
    scratch: Array,
    form: int,
    out: Array,
) -> bool:
    """X is CSR's three arrays, and whether `coef` is transposed to features x outputs."""
    return _apply_sparse(X, coef, intercept, start, stop, scratch, form, out)
