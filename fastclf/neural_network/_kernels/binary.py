"""The single output unit of a two-class network.

The general code lays units across a vector, and would use one lane of it. Here the lanes hold
inputs or samples instead.
"""

from collections.abc import Callable
from typing import NamedTuple

from numba.core import types

from fastclf._compute import simd, tile, vmath
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Index, Memory, Value
from fastclf.neural_network._kernels.layout import Matrix, keep_first

GRADIENT_VECTORS = 3  # which may reach past the last input, so buffers leave room for them


def set_lane(vector: Variable, lane: Value, number: Value) -> None:
    numbers = simd.lane_numbers(types.int32, vector.value.lanes)
    is_here = numbers == simd.convert(lane, types.int32)
    vector.value = simd.select(is_here, simd.convert(number, vector.value), vector.value)


def gather(like: Memory, number_at: Callable[[Value], Value], start: Value, stop: Index) -> Value:
    """A vector of the numbers from `start` on, with zeros from `stop` on."""
    vector = Variable(simd.splat(like, 0))
    for lane in loop(0, simd.minimum(stop - start, vector.value.lanes)):
        set_lane(vector, lane, number_at(start + lane))
    return vector.value


def store_unit(matrix: Matrix, row: Value, number: Value) -> None:
    """Write a row's one number, and the zeros that pad it."""
    matrix.store(row, 0, keep_first(simd.splat(matrix.array, number), 1))


def unit_logits(out: Matrix, inputs: Matrix, weights: Matrix, count: Index, depth: Index) -> None:
    """out = inputs @ weights + bias. Each row of `out` holds its partial sums meanwhile."""
    for column in inputs.vector_columns(depth):
        factors = gather(out.array, weights.first_of, column, depth)
        for row in loop(0, count):
            earlier = simd.select(column > 0, out.load(row, 0), 0)
            out.store(row, 0, simd.fma(inputs.load(row, column), factors, earlier))
    bias = weights.first_of(depth)
    for row in loop(0, count):
        store_unit(out, row, simd.sum_lanes(out.load(row, 0)) + bias)


def unit_gradient(out: Matrix, inputs: Matrix, deltas: Matrix, width: Value, count: Value) -> None:
    """out = inputs.T @ deltas, for `width` columns of `count` samples."""
    lanes = simd.lanes(out.array)
    for first in loop(0, width, GRADIENT_VECTORS * lanes):
        left = deltas.array, [deltas.start], deltas.row_step
        right = inputs.array, inputs.at(0, first), inputs.row_step
        (sums,) = tile.multiply(*left, *right, count, GRADIENT_VECTORS)
        for index, total in enumerate(sums):
            top = first + index * lanes
            for lane in loop(0, simd.minimum(width - top, lanes)):
                store_unit(out, top + lane, simd.lane(total, lane))


class Odds(NamedTuple):
    """An event's log-odds, and the exponential of them that cannot overflow."""

    logit: Value
    power: Value

    @classmethod
    def of(cls, logit: Value) -> "Odds":
        return cls(logit, vmath.exp(-simd.absolute(logit)))

    def opposite(self) -> "Odds":
        return self._replace(logit=-self.logit)

    def probability(self) -> Value:
        return simd.select(self.logit > 0.0, 1.0, self.power) / (1.0 + self.power)

    def log_probability(self) -> Value:
        return simd.minimum(0.0, self.logit) - vmath.log1p(self.power)
