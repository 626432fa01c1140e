"""The objectives over a Dask collection: weighted means of those over its blocks.

Each is the ordinary objective of a bounded sample, with its passes replaced. The sample serves
only to find a start and a preconditioner; every value and derivative comes from all rows.
"""

import copy
import functools
import math
from collections.abc import Callable
from typing import Self, cast

import numpy as np

from fastclf._compute import Array
from fastclf._data import Csr, Dense, Rows
from fastclf._data.rows import contiguous
from fastclf._estimator.blocks import Block, Blocks, Combine, Result
from fastclf._linear.dense import DenseObjective, spread_sample
from fastclf._linear.losses import Loss, Softmax
from fastclf._linear.objective import NO_INTERCEPT, LinearObjective
from fastclf._linear.penalties import Penalty
from fastclf._linear.routes import Route, choose_block_route
from fastclf._linear.samples import NOTHING, SampleBlocks, Samples
from fastclf._linear.solver import Solver, in_float64
from fastclf._linear.sparse import SparseObjective, Survey, recoded

_SAMPLE_CELLS = 2**21
_LEAST_SAMPLE_ROWS = 64
_PASS_NS = 10**8  # what Dask spends on a pass, at the least

Change = Callable[[Samples], Samples]
Moments = tuple[Array, Array]  # as `DenseObjective._measure` gives them


class _OverBlocks(LinearObjective):
    _blocks: Blocks
    _changes: tuple[Change, ...] = ()  # that the sample has had, and so each block needs

    def reduce(self, task: Callable[[Samples], Result], combine: Combine[Result]) -> Result:
        n_classes, changes = self.samples.n_classes, self._changes

        def on_block(X: Rows, codes: Array, weights: Array) -> Result:
            samples = Samples.of(X, codes, n_classes, weights if len(weights) else None)
            for change in changes:
                samples = change(samples)
            return task(samples)

        return self._blocks.reduce(on_block, combine)

    def mean(self, task: Callable[[Samples], Array]) -> Array:
        total = self._blocks.class_totals.sum()
        return self.reduce(lambda samples: task(samples) * (samples.total_weight / total), np.add)

    def class_shares(self) -> Array:
        return self._blocks.class_totals / self._blocks.class_totals.sum()

    def _sharing_columns(self, other: "_OverBlocks", code: int) -> None:
        other._blocks, other._changes = self._blocks.against_rest(code), self._changes
        other.recoding = self.recoding


def _moments_of(loss: Loss, total_weight: float, samples: Samples) -> Moments:
    """The sums are weighted by the block's share, which comes last."""
    origin, sums = DenseObjective(samples, loss, NO_INTERCEPT)._measure()
    return origin, np.append(sums, 1) * (samples.total_weight / total_weight)


def _merged_moments(first: Moments, second: Moments) -> Moments:
    """About the first origin."""
    (origin, sums), n_features = first, len(first[0])
    gaps, moved = second[0] - origin, second[1].copy()
    means, squares, sizes = moved[: 3 * n_features].reshape(3, -1)
    squares += gaps * (2 * means + gaps * moved[-1])
    means += gaps * moved[-1]
    sizes += abs(gaps)
    return origin, sums + moved


class DenseBlocks(_OverBlocks, DenseObjective):
    def __init__(
        self, blocks: Blocks, sample: Samples, loss: Loss, scale: float, as_given: bool = False
    ) -> None:
        super().__init__(sample, loss, scale, as_given)
        self._blocks = blocks

    @property
    def pass_ns(self) -> float:
        return self._blocks.shape[0] * self.row_ns + _PASS_NS

    def _measure(self) -> Moments:
        total = self._blocks.class_totals.sum()
        return self.reduce(functools.partial(_moments_of, self.loss, total), _merged_moments)

    def _recode(self, change: Callable[[Array], Array]) -> None:
        super()._recode(change)
        self._changes += (lambda own: own._replace(X=Dense(change(own.X.to_array()))),)

    def _mean_of(self, sums: Callable[[DenseObjective], Array]) -> Array:
        loss, scale, scaling = self.loss, self.intercept_scale, self.scaling

        def on_block(samples: Samples) -> Array:
            part = DenseObjective(samples, loss, scale)
            part.scaling = contiguous(scaling)
            return sums(part)

        if self.targets.curvatures.size:  # a preconditioner wants the sample's at this point
            sums(self.sample())
        return self.mean(on_block)

    def _panel_sums(self, theta: Array, with_hessian: bool) -> Array:
        return self._mean_of(lambda part: part._panel_sums(contiguous(theta), with_hessian))

    def _wide_sums(self, theta: Array) -> Array:
        return self._mean_of(lambda part: part._wide_sums(contiguous(theta)))

    def take_full_steps(self, theta: Array, limits: object) -> tuple[Array, int]:
        return theta, 0

    def sample(self) -> DenseObjective:
        part = self.on_samples(self.samples)
        part.targets = self.targets
        return part

    def against_rest(self, code: int) -> "DenseBlocks":
        samples = self.samples.against_rest(code)
        other = DenseBlocks(self._blocks, samples, self.loss, self.intercept_scale)
        self._sharing_columns(other, code)
        other._measured = self._moments
        return other


class SparseBlocks(_OverBlocks, SparseObjective):
    def __init__(
        self, blocks: Blocks, sample: Samples, loss: Loss, scale: float, as_given: bool = False
    ) -> None:
        self._blocks = blocks
        super().__init__(sample, loss, scale, as_given)

    def _survey(self) -> Survey:
        return self.reduce(lambda samples: Survey.of(cast(Csr, samples.X)), Survey.merged)

    def _recode(self) -> None:
        super()._recode()
        self._changes = (functools.partial(recoded, recoding=self.recoding),)

    def _mean_of(self, sums: Callable[[SparseObjective], Array]) -> Array:
        loss, scale = self.loss, self.intercept_scale
        return self.mean(lambda samples: sums(SparseObjective(samples, loss, scale, as_given=True)))

    def _loss_sums(self, theta: Array) -> Array:
        return self._mean_of(lambda part: part._loss_sums(contiguous(theta)))

    def hessian_sums(self, theta: Array, vector: Array | None) -> Array:
        def on_block(part: SparseObjective) -> Array:
            part._curvatures()
            part._loss_sums(contiguous(theta))
            return part.hessian_sums(theta, None if vector is None else contiguous(vector))

        return self._mean_of(on_block)

    def against_rest(self, code: int) -> "SparseBlocks":
        samples = self.samples.against_rest(code)
        other = SparseBlocks(self._blocks, samples, self.loss, self.intercept_scale, as_given=True)
        self._sharing_columns(other, code)
        return other


def _draw(samples: Samples, share: float) -> Block:
    """About `share` of the rows. Their weights make up for rounding that count up."""
    n_rows = len(samples.codes)
    drawn = samples.take(spread_sample(n_rows, math.ceil(share * n_rows)))
    return drawn.X.to_array(), drawn.codes, drawn.row_weights() * samples.total_weight


def _first_look(data: SampleBlocks, loss: Loss) -> tuple[Samples, Moments | None]:
    """A sample with the total weight of all rows, and from the same pass the columns' moments.

    Of sparse rows only the shape and type are needed.
    """
    n_classes, total = data.n_classes, data.class_totals().sum()
    if isinstance(data.head, Csr):
        X = Csr(data.head.data[:0], data.head.indices[:0], np.zeros(2, np.int64), data.shape[1])
        return Samples(X, np.zeros(1, np.int32), n_classes, NOTHING, data.total_weight), None
    n_drawn = max(_SAMPLE_CELLS // max(data.shape[1], 32), _LEAST_SAMPLE_ROWS)
    share = min(n_drawn / data.shape[0], 1)

    def look(X: Rows, codes: Array, weights: Array) -> tuple[list[Block], Moments]:
        samples = Samples.of(X, codes, n_classes, weights if len(weights) else None)
        return [_draw(samples, share)], _moments_of(loss, total, samples)

    drawn, moments = data.reduce(look, lambda a, b: (a[0] + b[0], _merged_moments(a[1], b[1])))
    cells, codes, weights = map(np.concatenate, zip(*drawn, strict=True))
    sample = Samples.of(Dense(cells), codes, n_classes, weights, data.n_jobs)
    return sample._replace(total_weight=data.total_weight), moments


class BlockSolver(Solver):
    def __init__(self, data: SampleBlocks, loss: Loss, intercept_scale: float) -> None:
        sample, self._moments = _first_look(data, loss)
        super().__init__(sample, loss, intercept_scale)
        self._blocks, self._kind = data.blocks, SparseBlocks if data.is_sparse else DenseBlocks

    def _make_objective(self) -> LinearObjective:
        objective = self._kind(self._blocks, self.samples, self.loss, self.intercept_scale)
        if isinstance(objective, DenseBlocks):
            objective._measured = self._moments
        return objective

    def plain_objective(self) -> LinearObjective:
        objective = self._kind(self._blocks, self.samples, self.loss, self.intercept_scale, True)
        objective._changes = (in_float64,)
        return objective

    def route(self, penalty: Penalty) -> Route:
        n_classes = self.samples.n_classes if isinstance(self.loss, Softmax) else 2
        return choose_block_route(self._blocks.shape, n_classes, self.samples.is_sparse, penalty)

    def against_rest(self, code: int) -> Self:
        solver = copy.copy(self)
        solver._objective = objective = self.objective.against_rest(code)
        solver.samples, solver._path = objective.samples, []
        return solver


def make_solver(samples: Samples | SampleBlocks, loss: Loss, intercept_scale: float) -> Solver:
    if isinstance(samples, Samples):
        return Solver(samples, loss, intercept_scale)
    return BlockSolver(samples, loss, intercept_scale)
