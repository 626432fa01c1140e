"""The training rows of a linear model, and the model that is fitted to them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty, round_up
from fastclf._compute.softmax import RULED_OUT
from fastclf._data import Csr, Dense, Rows
from fastclf._data.checks import ColumnNames, check_finite
from fastclf._data.rows import UNWEIGHTED
from fastclf._estimator.blocks import Combine, Result
from fastclf._linear._kernels.link import Targets

NO_OFFSETS = np.empty((0, 0))
NO_CURVATURES = np.empty((0, 0), np.float32)

_SUBSAMPLE_SHARE = 32


class Model(NamedTuple):
    coef: Array  # outputs x features
    intercept: Array

    def part(self, outputs: slice) -> "Model":
        return Model(self.coef[outputs], self.intercept[outputs])

    def ruling_out(self, is_void: Array) -> "Model":
        """A model that never predicts these classes, unless they are all."""
        if is_void.all() or not is_void.any():
            return self
        signs = np.diff(is_void * 1.0) if len(is_void) == 2 else is_void
        coef = self.coef.copy("A")
        coef[signs != 0] = 0
        return Model(coef, np.where(signs, RULED_OUT * signs, self.intercept))


class Fit(NamedTuple):
    model: Model
    n_iter: int
    is_converged: bool


def spread_sample(n_rows: int, count: int) -> Array:
    """One row from each of `count` equal stretches, at places that follow no short period."""
    order = np.arange(count)
    stretch = n_rows // count
    return order * stretch + ((order * order * 2654435761 >> 8 & 0xFFFF) * stretch >> 16)


@dataclass
class Samples:
    """Rows of positive weight. Work that goes through `reduce` also serves `SampleBlocks`.

    X may hold NaN or infinity: whoever reads it first calls `check_finite` if it may.
    """

    X: Rows
    targets: Targets
    n_classes: int
    total_weight: float  # before the weights were made to sum to one
    n_jobs: int | None = 1
    names: ColumnNames = None
    in_blocks: ClassVar[bool] = False
    overhead_ns: ClassVar[float] = 40_000  # of a pass

    @staticmethod
    def of(
        X: Rows,
        codes: Array,
        n_classes: int,
        weights: Array | None = None,
        n_jobs: int | None = 1,
        names: ColumnNames = None,
    ) -> "Samples":
        """Without the rows of weight zero, which then count in no statistic."""
        total = float(len(codes) if weights is None else weights.sum())
        weights = UNWEIGHTED if weights is None else weights / total
        targets = Targets(codes, weights, 1 / len(codes), NO_OFFSETS, NO_CURVATURES)
        samples = Samples(X, targets, n_classes, total, n_jobs, names)
        if weights is UNWEIGHTED or weights.all():
            return samples
        samples.check_finite()
        return samples.take(np.flatnonzero(weights))

    @property
    def values(self) -> Array:
        """Of dense rows."""
        assert isinstance(self.X, Dense)
        return self.X.values

    @property
    def codes(self) -> Array:
        return self.targets.codes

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

    def row_weights(self) -> Array:
        weights = self.targets.weights
        return weights if len(weights) else np.full(len(self.codes), self.targets.share)

    def class_totals(self) -> Array:
        """Of the weights, or the counts if those are empty."""
        weights = self.targets.weights
        return np.bincount(self.codes, weights if len(weights) else None, self.n_classes)

    def check_finite(self) -> None:
        check_finite(self.X, self.names, n_jobs=self.n_jobs)

    def reduce(
        self, task: Callable[..., Result], *given: object, combine: Combine[Result] = operator.add
    ) -> Result:
        """One pass: `task(samples, *given)` of each block of rows, combined. Here is one block."""
        return task(self, *given)

    def explore(
        self, task: Callable[["Samples"], Result], combine: Combine[Result]
    ) -> tuple[Self, Result]:
        """The same, and these samples made ready for `subsample` and `with_curvatures`."""
        return self, task(self)

    def changed(self, change: Callable[[Rows], Rows]) -> Self:
        """With `change(X)`, which treats each row alike, in the place of X."""
        return replace(self, X=change(self.X))

    def against_rest(self, code: int) -> Self:
        codes = (self.codes == code).astype(np.int32)
        targets = self.targets._replace(codes=codes, curvatures=NO_CURVATURES)
        return replace(self, targets=targets, n_classes=2)

    def with_curvatures(self) -> Self:
        """Passes then leave each row's second derivative, or probabilities, in the targets."""
        kept = aligned_empty((self.n_outputs, self.n_padded), np.float32)
        kept[:, -32:] = 0
        return replace(self, targets=self.targets._replace(curvatures=kept))

    def take(self, chosen: Array) -> "Samples":
        weights = self.targets.weights[chosen] if len(self.targets.weights) else None
        X, codes = self.X.take(chosen), self.codes.take(chosen)
        taken = Samples.of(X, codes, self.n_classes, weights, self.n_jobs, self.names)
        taken.total_weight *= self.total_weight * (self.targets.share if weights is None else 1)
        return taken

    def subsample(self, least: int) -> "Samples | None":
        """A small share of the rows, if that is at least so many."""
        count = len(self.codes) // _SUBSAMPLE_SHARE
        return self.take(spread_sample(len(self.codes), count)) if count >= least else None
