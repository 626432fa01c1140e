"""Which rows each tree learns from, and how much each of them counts."""

import math
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import cancel_flag
from fastclf.tree._kernels import samples
from fastclf.tree._kernels.layout import RowSample

_NO_REALS, _NO_ROWS = np.empty(0), np.empty(0, np.int32)
_TAG_BITS, _ITEM_BITS = 31, 63
_EXACT_BITS = 52
_LONGEST_TABLE = 2**22  # entropy needs a table as long as the total count
_MOST_DRAWS_PER_ROW, _FEW_DRAWS = 16, 2**16  # past both, drawing all counts at once is quicker


class Bootstrap(NamedTuple):
    n_rows: int
    n_draws: int
    cumulative: Array
    guide: Array
    most_draws: int  # of one row; more has a probability below 1e-30
    probabilities: Array | None = None  # only where large weights ask for very many draws

    @property
    def is_uniform(self) -> bool:
        """Whether the two sizes and a seed tell all about a sample."""
        return self.probabilities is None and not len(self.cumulative)

    def counts(self, seed: int) -> Array:
        """How often the tree with this seed draws each row."""
        if self.probabilities is not None:
            return np.random.default_rng(seed).multinomial(self.n_draws, self.probabilities)
        counts = np.zeros(self.n_rows, np.int32)
        samples.count_draws(seed, self.n_draws, self.cumulative, self.guide, counts, cancel_flag())
        return counts


def bootstrap(n_rows: int, n_draws: int, weights: Array | None) -> Bootstrap:
    """Draws with replacement, with probabilities in proportion to the weights."""
    if weights is not None and n_draws > max(_MOST_DRAWS_PER_ROW * n_rows, _FEW_DRAWS):
        return Bootstrap(n_rows, n_draws, _NO_REALS, _NO_ROWS, n_draws, weights / weights.sum())
    cumulative, guide, likeliest = _NO_REALS, _NO_ROWS, 1 / n_rows
    if weights is not None and weights.min() < weights.max():
        cumulative = np.cumsum(weights)
        likeliest = weights.max() / cumulative[-1]
        cumulative /= cumulative[-1]
        n_guides = 1 << n_rows.bit_length()  # a power of two, so that no product is rounded
        points = np.arange(n_guides) / n_guides
        guide = np.searchsorted(cumulative, points, "right").astype(np.int32)
    mean = n_draws * likeliest
    most_draws = min(int(mean + 12 * math.sqrt(mean) + 50), n_draws)
    return Bootstrap(n_rows, n_draws, cumulative, guide, most_draws)


class Bag(NamedTuple):
    """A sample as the growing kernel takes it, in whole units of weight."""

    sample: RowSample
    n_draws: int
    total: float
    exponent: int  # a unit is 2 ** exponent


class Sampling(NamedTuple):
    """`weights` and `draws` exclude each other: a bootstrap draws by the weights."""

    codes: Array
    n_classes: int
    weights: Array | None = None
    draws: Bootstrap | None = None
    balances_each_tree: bool = False

    @property
    def label_bits(self) -> int:
        return (self.n_classes - 1).bit_length()

    def count_bits(self) -> int:
        """The bits an item needs to say how often its row counts; 0 if it needs real weights."""
        n_rows, weights = len(self.codes), self.weights
        room = min(_TAG_BITS, _ITEM_BITS - 2 * n_rows.bit_length()) - self.label_bits
        if room < 1 or self.n_classes > 2**20:
            raise ValueError(
                f"{n_rows:,} rows in {self.n_classes:,} classes are past the limits of a tree"
                " (rows x rows x classes up to 2 ** 59, and a million classes); use a sample."
            )
        if self.draws is not None:
            if self.draws.probabilities is not None:
                return 0
            most, total = self.draws.most_draws, self.draws.n_draws
        elif weights is None:
            return 1
        elif np.array_equal(weights, np.rint(weights)):
            most, total = int(weights.max()), int(weights.sum())
        else:
            return 0
        fits = most.bit_length() <= room and total <= max(_LONGEST_TABLE, 2 * n_rows)
        return most.bit_length() if fits and not self.balances_each_tree else 0

    def counted_bag(self) -> Bag:
        """One bag for all trees; the kernel makes each tree's draws."""
        if (draws := self.draws) is not None:
            sample = RowSample(self.codes, draws.cumulative, draws.guide, None)
            return Bag(sample, draws.n_draws, draws.n_draws, 0)
        counts = 1 if self.weights is None else self.weights.astype(np.int32)
        total = len(self.codes) if self.weights is None else self.weights.sum()
        tags = self.codes | counts << self.label_bits
        return Bag(RowSample(tags, _NO_REALS, _NO_ROWS, None), 0, total, 0)

    def weighted_bag(self, seed: int) -> Bag:
        """One tree's weights, rounded to 52 bits of their total so that every sum is exact."""
        weights = self.weights if self.draws is None else self.draws.counts(seed).astype(float)
        assert weights is not None
        if self.balances_each_tree:
            totals = np.bincount(self.codes, weights)
            weights *= (totals.sum() / np.count_nonzero(totals) / totals.clip(1))[self.codes]
        exponent = max(math.frexp(weights.sum())[1] - _EXACT_BITS, -1074)
        is_drawn = weights > 0
        units = np.maximum(np.rint(np.ldexp(weights, -exponent)), is_drawn)
        tags = self.codes | is_drawn.astype(np.int32) << self.label_bits
        return Bag(RowSample(tags, _NO_REALS, _NO_ROWS, units), 0, units.sum(), exponent)
