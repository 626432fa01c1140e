"""The training rows of a linear model, and the model that is fitted to them."""

import operator
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import round_up
from fastclf._data import Csr, Rows
from fastclf._data.checks import ColumnNames, as_csr, check_finite
from fastclf._estimator.blocks import Blocks, Combine, Result, Task
from fastclf._linear._kernels.link import Targets
from fastclf._linear._kernels.sparse import has_repeats

NOTHING = np.empty(0)
NO_OFFSETS = np.empty((0, 0))
NO_CURVATURES = np.empty((0, 0), np.float32)


class Model(NamedTuple):
    coef: Array  # outputs x features
    intercept: Array


class Fit(NamedTuple):
    model: Model
    n_iter: int
    is_converged: bool


def without_repeats(X: Csr) -> Csr:
    """No row then has a column twice. Vectorisers leave rows unsorted, which needs no copy."""
    return as_csr(X.to_matrix()) if has_repeats(X, np.zeros(X.n_columns, np.int32)) else X


class Samples(NamedTuple):
    """Weights are positive and sum to one, or are empty if all are equal.

    X may hold NaN or infinity: whoever reads it first calls `check_finite` if it may.
    """

    X: Rows
    codes: Array
    n_classes: int
    weights: Array
    total_weight: float  # before they were normalised
    n_jobs: int | None = 1
    names: ColumnNames = None

    @classmethod
    def of(
        cls,
        X: Rows,
        codes: Array,
        n_classes: int,
        weights: Array | None = None,
        n_jobs: int | None = 1,
        names: ColumnNames = None,
    ) -> "Samples":
        """Without the rows of weight zero, which then count in no statistic."""
        if weights is None:
            return cls(X, codes, n_classes, NOTHING, float(len(codes)), n_jobs, names)
        total = float(weights.sum())
        samples = cls(X, codes, n_classes, weights / total, total, n_jobs, names)
        if samples.weights.all():
            return samples
        samples.check_finite()
        return samples.take(np.flatnonzero(samples.weights))

    @property
    def n_outputs(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def n_padded(self) -> int:
        """The length of arrays with a cell for each row, which kernels read in whole vectors."""
        return round_up(len(self.codes), 32)

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.X, Csr)

    def class_totals(self) -> Array:
        """Of the weights, or the counts if those are empty."""
        return np.bincount(self.codes, self.weights if len(self.weights) else None, self.n_classes)

    def reduce(self, task: Task[Result], combine: Combine[Result] = operator.add) -> Result:
        """As `SampleBlocks.reduce`, for one block."""
        return task(self.X, self.codes, self.weights)

    def check_finite(self) -> None:
        check_finite(self.X, self.names, n_jobs=self.n_jobs)

    def row_weights(self) -> Array:
        return self.weights if len(self.weights) else np.full(len(self.codes), 1 / len(self.codes))

    def targets(self) -> Targets:
        return Targets(self.codes, self.weights, 1 / len(self.codes), NO_OFFSETS, NO_CURVATURES)

    def take(self, chosen: Array) -> "Samples":
        weights, share = self.weights, len(chosen) / len(self.codes)
        if len(weights):
            share = float(weights[chosen].sum())
            weights = weights[chosen] / share
        X, codes, total = self.X.take(chosen), self.codes.take(chosen), self.total_weight * share
        return self._replace(X=X, codes=codes, weights=weights, total_weight=total)

    def against_rest(self, code: int) -> "Samples":
        return self._replace(codes=(self.codes == code).astype(np.int32), n_classes=2)


class SampleBlocks(NamedTuple):
    """The same for a Dask collection. Rows of weight zero remain, and all are finite."""

    blocks: Blocks
    head: Rows
    total_weight: float
    n_jobs: int | None

    @property
    def n_classes(self) -> int:
        return len(self.blocks.class_totals)

    @property
    def n_outputs(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks.shape

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.head, Csr)

    def class_totals(self) -> Array:
        return self.blocks.class_totals

    def reduce(self, task: Task[Result], combine: Combine[Result] = operator.add) -> Result:
        """`task(X, codes, weights)` of each block, combined."""
        return self.blocks.reduce(task, combine)
