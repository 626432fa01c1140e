"""How many rows each tree of a forest draws, and what the forest remembers of the draws."""

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.features import MAX_LENGTH
from fastclf._estimator.state import DATA, Integers, Record
from fastclf._warnings import warn
from fastclf.tree._sampling import Bootstrap, Sampling, bootstrap

_MOST_COPIES = 5  # of the average row; with more, a tree would draw over 99% of the rows


def draw_count(
    max_samples: float | None, n_rows: int, sample_weight: Array | None, weights: Array | None
) -> int:
    """The size of a bootstrap sample. `weights` has the class weights in it too."""
    if max_samples is None:
        if sample_weight is None:
            return n_rows
        n_weighty, n_copies = int(np.count_nonzero(sample_weight)), sample_weight.sum()
        are_copies = n_copies <= min(_MOST_COPIES * n_weighty, MAX_LENGTH)
        is_whole = np.array_equal(sample_weight, np.rint(sample_weight))
        return int(n_copies) if are_copies and is_whole else n_weighty
    total = n_rows if weights is None else float(weights.sum())
    is_count = isinstance(max_samples, Integral)
    count = max_samples if is_count else max(max_samples * total, 1)
    if count > MAX_LENGTH:
        raise ValueError(
            f"max_samples={max_samples} asks for {count:g} draws per tree, over the limit of"
            f" {MAX_LENGTH:,}; give a smaller integer."
        )
    if not is_count and count < max(10, n_rows ** (1 / 3)):
        warn(
            f"max_samples={max_samples} of a total weight of {total:g} is a low number"
            f" ({int(count)}) of bootstrap samples; give max_samples as an integer."
        )
    return int(count)


class TreeSamples(NamedTuple):
    """What it takes to draw each tree's rows again."""

    seeds: Array
    n_rows: Array  # 0 if the sizes do not tell the sample: it is in `weighted`, or lost
    n_draws: Array  # 0 without a bootstrap
    weighted: dict[int, Bootstrap]  # by seed; never stored, since weights can tell the labels

    @classmethod
    def of(cls, seeds: Array, sampling: Sampling | None) -> "TreeSamples":
        """`sampling` is None for trees that grew outside a forest."""
        sizes, weighted = np.zeros((2, len(seeds)), np.int64), {}
        draws = sampling and sampling.draws
        if draws and not draws.is_uniform:
            weighted = dict.fromkeys(seeds.tolist(), draws)
        elif sampling:
            sizes[0], sizes[1] = len(sampling.codes), draws.n_draws if draws else 0
        return cls(seeds, sizes[0], sizes[1], weighted)

    @classmethod
    def joined(cls, parts: Sequence["TreeSamples"]) -> "TreeSamples":
        seeds, n_rows, n_draws = (np.concatenate([part[at] for part in parts]) for at in range(3))
        weighted = {seed: draws for part in parts for seed, draws in part.weighted.items()}
        return cls(seeds, n_rows, n_draws, weighted)

    def part(self, start: int, stop: int) -> "TreeSamples":
        seeds = self.seeds[start:stop]
        weighted = {seed: self.weighted[seed] for seed in seeds.tolist() if seed in self.weighted}
        return TreeSamples(seeds, self.n_rows[start:stop], self.n_draws[start:stop], weighted)

    def rows(self, tree: int) -> Array:
        seed, n_rows, n_draws = int(self.seeds[tree]), int(self.n_rows[tree]), self.n_draws[tree]
        if n_rows and not n_draws:
            return np.arange(n_rows, dtype=np.int32)
        draws = bootstrap(n_rows, int(n_draws), None) if n_rows else self.weighted.get(seed)
        if draws is None:
            raise AttributeError(
                f"estimators_samples_ is unknown for tree {tree}: it grew outside a forest, or"
                " drew its rows by weights, which a stored model leaves out. Fit again to get it."
            )
        return np.repeat(np.arange(draws.n_rows, dtype=np.int32), draws.counts(seed))


STORED_SAMPLES = Record(
    TreeSamples,
    seeds=Integers("trees"),
    n_rows=Integers("trees", most=MAX_LENGTH),
    n_draws=Integers("trees", most=MAX_LENGTH),
    weighted=DATA,
)
