"""The training rows of a linear model in a Dask collection.

Every value and derivative is a sum over all blocks. A bounded sample in memory serves only to find
a start and a preconditioner.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastclf._compute import Array
from fastclf._data import Dense, Rows
from fastclf._data.rows import UNWEIGHTED, contiguous
from fastclf._estimator.blocks import Block, Blocks, Combine, Result
from fastclf._linear._kernels.link import Targets
from fastclf._linear.samples import NO_CURVATURES, NO_OFFSETS, Samples, spread_sample

_SAMPLE_CELLS = 2**21
_LEAST_SAMPLE_ROWS = 64


def _without_zero_weights(X: Rows, codes: Array, weights: Array) -> Block:
    kept = np.flatnonzero(weights)
    is_mixed = 0 < len(kept) < len(weights)  # a pass skips the blocks that have no weight at all
    return (X.take(kept), codes[kept], weights[kept]) if is_mixed else (X, codes, weights)


@dataclass(kw_only=True)
class SampleBlocks(Samples):
    """`X` and `targets` are the sample, which is empty until `explore`. All rows are finite."""

    blocks: Blocks  # whose weights sum to one, or are empty
    in_blocks = True
    overhead_ns = 10**8  # what Dask spends, at the least

    @classmethod
    def over(cls, blocks: Blocks, head: Rows, total_weight: float, n_jobs: int | None) -> Self:
        X, blocks = head.take(slice(0)), blocks.map(_without_zero_weights)
        codes: Array = np.empty(0, np.int32)
        targets = Targets(codes, UNWEIGHTED, 1.0, NO_OFFSETS, NO_CURVATURES)
        return cls(X, targets, len(blocks.classes), total_weight, n_jobs, blocks=blocks)

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks.shape[0], self.X.shape[1]

    def class_totals(self) -> Array:
        return self.blocks.class_totals

    def reduce(
        self, task: Callable[..., Result], *given: object, combine: Combine[Result] = operator.add
    ) -> Result:
        """The weights that `task` sees sum to its block's share."""
        if self.targets.curvatures.size:  # a preconditioner wants the sample's at this point
            task(self, *given)
        n_classes, share, total = self.n_classes, 1 / self.shape[0], self.total_weight

        def on_block(X: Rows, codes: Array, weights: Array) -> Result:
            targets = Targets(codes, weights, share, NO_OFFSETS, NO_CURVATURES)
            # What comes over the wire may be unaligned.
            aligned = (contiguous(a) if isinstance(a, np.ndarray) else a for a in given)
            return task(Samples(X, targets, n_classes, total), *aligned)

        return self.blocks.reduce(on_block, combine)

    def explore(
        self, task: Callable[[Samples], Result], combine: Combine[Result]
    ) -> tuple[Self, Result]:
        """The same pass draws the sample of dense rows."""
        n_rows, n_features = self.shape
        share = min(max(_SAMPLE_CELLS // max(n_features, 32), _LEAST_SAMPLE_ROWS) / n_rows, 1)

        def look(block: Samples) -> tuple[list[Block], Result]:
            count, weight = len(block.codes), block.row_weights().sum()
            drawn = block.take(spread_sample(count, math.ceil(share * count)))
            # Their weights make up for rounding that count up.
            return [(drawn.X.to_array(), drawn.codes, drawn.row_weights() * weight)], task(block)

        drawn, result = self.reduce(look, combine=lambda a, b: (a[0] + b[0], combine(a[1], b[1])))
        cells, codes, weights = map(np.concatenate, zip(*drawn, strict=True))
        sample = Samples.of(Dense(cells), codes, self.n_classes, weights)
        return replace(self, X=sample.X, targets=sample.targets), result

    def changed(self, change: Callable[[Rows], Rows]) -> Self:
        blocks = self.blocks.map(lambda X, codes, weights: (change(X), codes, weights))
        return replace(super().changed(change), blocks=blocks)

    def against_rest(self, code: int) -> Self:
        return replace(super().against_rest(code), blocks=self.blocks.against_rest(code))

    def subsample(self, least: int) -> Samples:
        return Samples(self.X, self.targets, self.n_classes, self.total_weight, self.n_jobs)
