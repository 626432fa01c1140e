"""Backpropagation (Rumelhart, Hinton and Williams, Nature 323, 1986) over a training set.

Each batch has the objective  (sum of weight x loss + alpha / 2 x |coefs|^2) / (sum of weights).
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from fastclf._compute import Array, simd, tile
from fastclf._compute.simd import round_up
from fastclf._compute.threads import cancel_flag, run_tasks
from fastclf.neural_network._kernels import losses
from fastclf.neural_network._kernels.binary import GRADIENT_VECTORS
from fastclf.neural_network._kernels.epoch import COUNTER_SPACING, run_epoch
from fastclf.neural_network._kernels.layout import STRIP_ROWS
from fastclf.neural_network._kernels.step import Buffers, Optimiser, Plan, Samples
from fastclf.neural_network._packing import (
    NS_PER_VECTOR,
    Architecture,
    Weights,
    aligned_zeros,
    as_rows,
    inputs_per_row,
)

LOSSES = {"log_loss": losses.LOG_LOSS, "squared_error": losses.SQUARED_ERROR}
_MOST_PASS_ROWS = 384
_UPDATE_ROWS = 25  # updating a weight costs as much as this many rows of its gradient
# What a thread must have to do in each pass and in each epoch, to repay meeting and waking.
_SEAT_PASS_NS = 25_000
_SEAT_EPOCH_NS = 150_000
_TASKS_PER_SEAT = 2
_LONGEST_WAIT_NS = 30_000_000  # for Ctrl-C
_NO_WEIGHTS = np.empty(0)


class Problem(NamedTuple):
    X: Any
    codes: Array
    row_weights: Array | None
    loss: str
    alpha: float


def _row_bounds(shape: Architecture, first_depth: float, depth: int, n_tasks: int) -> Array:
    """Cut the rows of all weights into runs of whole strips, at about equal cost."""
    costs = []
    for index, below in enumerate(shape.layers[:-1]):
        row_cost = shape.vectors[index + 1] * ((depth if index else first_depth) + _UPDATE_ROWS)
        n_rows = round_up(below.width + 1, tile.TILE_ROWS)
        costs.append(row_cost * np.minimum(np.arange(n_rows, 0, -STRIP_ROWS), STRIP_ROWS))
    cost = np.concatenate(costs)
    ends = cost.cumsum()
    shares = np.arange(n_tasks + 1) * (ends[-1] / n_tasks)
    return np.searchsorted(ends - cost / 2, shares).astype(np.int64) * STRIP_ROWS


class Backprop:
    """Runs epochs over the rows `order`, which the caller may shuffle in between."""

    def __init__(
        self,
        weights: Weights,
        problem: Problem,
        order: Array,
        batch_rows: int,
        n_threads: int,
        moments: tuple[Array, ...] = (),
    ) -> None:
        self.weights, self.problem, self.order = weights, problem, order
        self._rows = as_rows(problem.X)
        self.n_batches = -(-len(order) // batch_rows)
        self._plan, self._is_long = self._make_plan(batch_rows, n_threads)
        self._buffers = self._allocate(moments)
        self._board = np.zeros((self._plan.n_seats + 1) * COUNTER_SPACING, np.int64)
        self.gradient = self._buffers.gradient
        self.transpose_weights()

    def _make_plan(self, batch_rows: int, n_threads: int) -> tuple[Plan, bool]:
        shape, X = self.weights.shape, self.problem.X
        # Each pass visits every weight, which a few sparse rows of a wide matrix would not repay.
        most_rows = max(_MOST_PASS_ROWS, X.shape[1] if len(self._rows.starts) else 0)
        n_passes = -(-batch_rows // most_rows)
        pass_rows = -(-batch_rows // n_passes)
        inputs = inputs_per_row(X)
        update_ns = _UPDATE_ROWS * NS_PER_VECTOR * shape.n_weights / simd.lanes(shape.dtype)
        pass_ns = 3 * pass_rows * shape.forward_ns(inputs) + update_ns
        epoch_ns = pass_ns * n_passes * self.n_batches
        n_seats = max(1, int(min(n_threads, pass_ns / _SEAT_PASS_NS, epoch_ns / _SEAT_EPOCH_NS)))
        per_seat = max(_TASKS_PER_SEAT, math.ceil(pass_ns / n_seats / _LONGEST_WAIT_NS / 2))
        bounds = _row_bounds(shape, pass_rows * inputs / X.shape[1], pass_rows, n_seats * per_seat)
        loss, alpha = LOSSES[self.problem.loss], float(self.problem.alpha)
        plan = Plan(batch_rows, pass_rows, n_passes, n_seats, per_seat, bounds, loss, alpha)
        return plan, epoch_ns / n_seats > _LONGEST_WAIT_NS

    def _allocate(self, moments: tuple[Array, ...]) -> Buffers:
        shape, plan = self.weights.shape, self._plan
        unused = np.empty(0, shape.dtype)
        row_size = shape.inner_values if len(self._rows.starts) else shape.all_values
        slack = GRADIENT_VECTORS * simd.lanes(shape.dtype)
        keeps_gradient = plan.passes_per_batch > 1 or not moments
        velocities, squares = (*moments, unused, unused)[:2]
        return Buffers(
            values=simd.aligned_empty(plan.pass_rows * row_size + slack, shape.dtype),
            deltas=simd.aligned_empty(plan.pass_rows * shape.inner_values, shape.dtype),
            transposed=aligned_zeros(shape.n_transposed, shape.dtype),
            pass_gradient=simd.aligned_empty(shape.n_weights, shape.dtype),
            gradient=shape.pack() if keeps_gradient else unused,
            velocities=velocities,
            squares=squares,
            losses=np.zeros(plan.pass_rows),
            penalties=np.zeros(shape.n_weight_rows),
        )

    def transpose_weights(self) -> None:
        """Call this after changing the weights from outside."""
        pairs = itertools.pairwise(self.weights.shape.layers[1:])
        for coef, (below, layer) in zip(self.weights.coefs[1:], pairs, strict=True):
            flat = self._buffers.transposed[layer.transposed_at :]
            matrix = flat[: layer.width * below.weight_step].reshape(layer.width, -1)
            matrix[:, : below.width] = coef.T

    def _samples(self) -> Samples:
        row_weights = self.problem.row_weights
        if row_weights is None:
            return Samples(self.order, self.problem.codes, _NO_WEIGHTS, _NO_WEIGHTS)
        starts = np.arange(0, len(self.order), self._plan.batch_rows)
        totals = np.add.reduceat(row_weights[self.order], starts)
        return Samples(self.order, self.problem.codes, row_weights, totals)

    def run(self, optimiser: Optimiser) -> float:
        """One epoch; return the batches' objectives, averaged by their numbers of rows."""
        buffers, plan, board = self._buffers, self._plan, self._board
        for totals in (board, buffers.losses, buffers.penalties):
            totals.fill(0)
        work = self.weights.network, self._rows, self._samples(), buffers, plan, optimiser
        run_tasks(
            lambda seat, _: run_epoch(seat, board, cancel_flag(), *work),
            plan.n_seats,
            plan.n_seats,
            long=self._is_long,
        )
        with np.errstate(over="ignore", invalid="ignore"):
            return float(buffers.losses.sum() + buffers.penalties.sum()) / len(self.order)
