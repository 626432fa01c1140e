"""Backpropagation (Rumelhart, Hinton and Williams, Nature 323, 1986) over a training set.

Each batch has the objective  (sum of weight x loss + alpha / 2 x |coefs|^2) / (expected weight).
The batch's own weight would be the wrong divisor: a rare, heavy row would then count for little
more than its one batch, and not as so many copies do.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array, simd, tile
from fastclf._compute.routes import RouteChoice
from fastclf._compute.simd import round_up
from fastclf._compute.threads import cancel_flag, run_tasks
from fastclf._data import Csr, Rows
from fastclf._data.rows import UNWEIGHTED
from fastclf.neural_network import _packing
from fastclf.neural_network._kernels import backward
from fastclf.neural_network._kernels.epoch import COUNTER_SPACING, run_epoch
from fastclf.neural_network._kernels.layout import STRIP_ROWS
from fastclf.neural_network._kernels.product import GRADIENT_VECTORS
from fastclf.neural_network._kernels.step import Buffers, Epoch, EpochRows, Optimiser, Schedule
from fastclf.neural_network._packing import NS_PER_VECTOR, Architecture, Weights, aligned_zeros

LOSSES = {"log_loss": backward.LOG_LOSS, "squared_error": backward.SQUARED_ERROR}
_MOST_PASS_ROWS = 384
_UPDATE_ROWS = 25  # updating a weight costs as much as this many rows of its gradient
# What a thread must have to do in each pass and in each epoch, to repay meeting and waking.
_WORKER_PASS_NS = 25_000
_WORKER_EPOCH_NS = 150_000
_TASKS_PER_WORKER = 2
_LONGEST_WAIT_NS = 30_000_000  # for Ctrl-C


class TrainingSet(NamedTuple):
    X: Rows
    codes: Array
    row_weights: Array | None
    loss: str
    alpha: float


@RouteChoice
def choose_route(pass_ns: float, epoch_ns: float) -> int:
    """The most workers that the work repays."""
    return max(1, int(min(pass_ns / _WORKER_PASS_NS, epoch_ns / _WORKER_EPOCH_NS)))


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
        training: TrainingSet,
        order: Array,
        batch_rows: int,
        n_threads: int,
        moments: Sequence[Array] = (),
    ) -> None:
        self.weights, self.training, self.order = weights, training, order
        self.n_batches, given = -(-len(order) // batch_rows), training.row_weights
        samples = EpochRows(order, training.codes, UNWEIGHTED, 1.0)
        if given is not None:
            samples = samples._replace(weights=given, mean_weight=float(given[order].mean()))
        schedule, self._is_long = self._make_schedule(batch_rows, n_threads)
        buffers, inputs = self._allocate(schedule, moments), _packing.as_inputs(training.X)
        self._epoch = Epoch(weights.network, inputs, samples, buffers, schedule)
        self._counters = np.zeros((schedule.n_workers + 1) * COUNTER_SPACING, np.int64)
        self._transpose_weights()

    def _make_schedule(self, batch_rows: int, n_threads: int) -> tuple[Schedule, bool]:
        shape, X = self.weights.shape, self.training.X
        # Each pass visits every weight, which a few sparse rows of a wide matrix would not repay.
        most_rows = max(_MOST_PASS_ROWS, X.shape[1] if isinstance(X, Csr) else 0)
        n_passes = -(-batch_rows // most_rows)
        pass_rows = -(-batch_rows // n_passes)
        update_ns = _UPDATE_ROWS * NS_PER_VECTOR * shape.n_weights / simd.lanes(shape.dtype)
        pass_ns = 3 * pass_rows * shape.forward_ns(X) + update_ns
        epoch_ns = pass_ns * n_passes * self.n_batches
        n_workers = min(n_threads, choose_route(pass_ns, epoch_ns))
        per_worker = max(_TASKS_PER_WORKER, math.ceil(pass_ns / n_workers / _LONGEST_WAIT_NS / 2))
        first_depth = pass_rows * _packing.inputs_per_row(X) / X.shape[1]
        bounds = _row_bounds(shape, first_depth, pass_rows, n_workers * per_worker)
        loss, alpha = LOSSES[self.training.loss], float(self.training.alpha)
        schedule = Schedule(
            batch_rows, pass_rows, n_passes, n_workers, per_worker, bounds, loss, alpha
        )
        return schedule, epoch_ns / n_workers > _LONGEST_WAIT_NS

    def _allocate(self, schedule: Schedule, moments: Sequence[Array]) -> Buffers:
        shape, lanes = self.weights.shape, simd.lanes(self.weights.flat)
        unused, n_tasks = np.empty(0, shape.dtype), len(schedule.row_bounds) - 1
        n_values = schedule.pass_rows * shape.values_per_row(self.training.X)
        n_scores = round_up((self.weights.n_classes + lanes) * lanes, 32)  # whole cache lines
        keeps_gradient = schedule.passes_per_batch > 1 or not moments
        velocities, squares = (*moments, unused, unused)[:2]
        return Buffers(
            values=simd.aligned_empty(n_values + GRADIENT_VECTORS * lanes, shape.dtype),
            deltas=simd.aligned_empty(schedule.pass_rows * shape.inner_values, shape.dtype),
            scores=simd.aligned_empty((n_tasks, n_scores), shape.dtype),
            transposed=aligned_zeros(shape.n_transposed, shape.dtype),
            pass_gradient=simd.aligned_empty(shape.n_weights, shape.dtype),
            gradient=shape.pack() if keeps_gradient else unused,
            velocities=velocities,
            squares=squares,
            losses=np.zeros(schedule.pass_rows),
            penalties=np.zeros(shape.n_weight_rows),
        )

    def _transpose_weights(self) -> None:
        for coef, layer in zip(self.weights.coefs[1:], self.weights.shape.layers[2:], strict=True):
            flat = self._epoch.buffers.transposed[layer.transposed_at :]
            matrix = flat[: layer.width * layer.transposed_step].reshape(layer.width, -1)
            matrix[:, : layer.depth] = coef.T

    def run(self, optimiser: Optimiser) -> float:
        """One epoch; return the batches' objectives, averaged by their numbers of rows."""
        buffers, schedule, counters = self._epoch.buffers, self._epoch.schedule, self._counters
        for totals in (counters, buffers.losses, buffers.penalties):
            totals.fill(0)
        run_tasks(
            lambda worker, _: run_epoch(worker, counters, cancel_flag(), self._epoch, optimiser),
            schedule.n_workers,
            schedule.n_workers,
            long=self._is_long,
        )
        with np.errstate(over="ignore", invalid="ignore"):
            return float(buffers.losses.sum() + buffers.penalties.sum()) / len(self.order)

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        """The objective and its gradient at other packed weights, if all rows are one batch."""
        self.weights.flat[...] = theta
        self._transpose_weights()
        return self.run(Optimiser()), self._epoch.buffers.gradient.astype(np.float64)
