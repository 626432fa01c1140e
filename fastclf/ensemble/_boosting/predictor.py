"""The scores of boosted trees for rows of X."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastclf._compute import Array
from fastclf._compute.routes import RouteChoice
from fastclf._compute.threads import map_rows
from fastclf._data import Dense, Rows
from fastclf._trees.topology import Links, starts_of
from fastclf._trees.walker import Walker
from fastclf.ensemble._boosting._kernels import lockstep
from fastclf.ensemble._boosting._kernels.layout import BINS
from fastclf.ensemble._boosting._kernels.lockstep import BLOCK_ROWS, Tests
from fastclf.ensemble._boosting.cuts import search_trees
from fastclf.ensemble._boosting.model import BoostedTrees

LOCKSTEP, WALKER = "lockstep", "walker"
_LEAVES_PER_WALK = 32  # one row's walk down a tree costs what this many splits do in lockstep
_CHANNEL_CUTS, _CHANNEL_ANSWERS = BINS - 2, 8
_SPLIT_NS, _TREE_NS, _CHANNEL_NS = 0.02, 0.4, 3


@RouteChoice
def choose_route(n_rows: int, is_dense: bool, most_leaves: int) -> str:
    suits = is_dense and most_leaves <= min(256, _LEAVES_PER_WALK * n_rows)
    return LOCKSTEP if suits else WALKER


def _channels(features: Array, width: int) -> tuple[Array, Array, Array]:
    """For items sorted by feature, up to `width` a channel: their channels, places, and firsts."""
    places = (np.arange(len(features)) - features.searchsorted(features)) % width
    return np.cumsum(places == 0) - 1, places, np.flatnonzero(places == 0)


def _pack_numbers(
    trees: BoostedTrees, splits: Array, channels: Array, operands: Array
) -> tuple[Array, Array]:
    """Returns the channels' sources and search trees."""
    thresholds, ranks = np.unique(trees.topology.threshold[splits], return_inverse=True)
    keys = trees.topology.split_features[splits].astype(np.int64) << 32 | ranks
    keys, cut_of = np.unique(keys, return_inverse=True)
    channel_of, places, firsts = _channels(keys >> 32, _CHANNEL_CUTS)
    channels[splits] = channel_of[cut_of]
    # One less takes the bin of missing values round from the lowest to the highest.
    shifts = 127 + trees.topology.missing_left[splits].astype(np.int64)
    operands[splits, lockstep.MASK], operands[splits, lockstep.SHIFT] = 255, shifts
    operands[splits, lockstep.LIMIT] = places[cut_of] + 1 + shifts
    all_cuts = np.split(thresholds[keys & 2**32 - 1], firsts)[1:]
    return keys[firsts] >> 32, search_trees(all_cuts)


def _pack_categories(
    trees: BoostedTrees, splits: Array, n_codes: Array, channels: Array, operands: Array
) -> tuple[Array, Array, Array]:
    """Returns the channels' sources, where their answers start, and the answers."""
    topology, features = trees.topology, trees.topology.split_features
    order = splits[np.argsort(features[splits], kind="stable")]
    channels[order], places, firsts = _channels(features[order], _CHANNEL_ANSWERS)
    operands[order, lockstep.MASK] = 1 << places
    operands[order, lockstep.SHIFT] = operands[order, lockstep.LIMIT] = 128
    sources, bits = features[order[firsts]], operands[splits, lockstep.MASK]
    starts = starts_of(n_codes[sources] + 1)
    defaults = np.bincount(channels[splits], bits * ~topology.missing_left[splits])
    counts = topology.n_listed[splits] if len(splits) else splits
    listed = np.repeat(starts[channels[splits]] + 1, counts) + topology.listed
    answers = np.repeat(defaults.astype(np.uint8), np.diff(starts))
    np.bitwise_xor.at(answers, listed, np.repeat(bits, counts).astype(np.uint8))
    return sources, starts, answers


def _pack(trees: BoostedTrees, n_codes: Array) -> Tests:
    topology, links = trees.topology, Links(trees.topology)
    n_splits = len(topology.threshold)
    channels, operands = np.empty(n_splits, np.int64), np.empty((n_splits, 5), np.int64)
    leaves_before = starts_of(links.is_leaf)
    first_leaves = np.repeat(topology.first_leaves()[:-1], topology.n_splits)
    operands[:, lockstep.FIRST_LEAF] = leaves_before[links.splits] - first_leaves
    operands[:, lockstep.RIGHT_LEAF] = leaves_before[links.right_children] - first_leaves
    listing = np.flatnonzero(topology.n_listed)
    cutting = np.delete(np.arange(n_splits), listing)
    numeric, cuts = _pack_numbers(trees, cutting, channels, operands)
    categorical, starts, answers = _pack_categories(trees, listing, n_codes, channels, operands)
    channels[listing] += len(numeric)
    return Tests(
        np.concatenate([numeric, categorical]),
        cuts,
        starts,
        answers,
        starts_of(topology.n_splits),
        channels.astype(np.int32),
        operands.astype(np.int8),
        np.ascontiguousarray(trees.values),
        np.ascontiguousarray(trees.baseline),
    )


class ScorePredictor:
    """Both routes add the trees in order, and so give the same bits.

    `n_codes` counts the categories of each column.
    """

    def __init__(self, trees: BoostedTrees, n_codes: Array) -> None:
        self._trees, self._n_codes = trees, n_codes
        self._most_leaves = int(trees.topology.n_splits.max(initial=0)) + 1
        self._n_outputs = len(trees.baseline)
        self._row_ns = _SPLIT_NS * len(trees.gains) + _TREE_NS * len(trees.topology.n_splits)

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self._trees.topology, self._trees.leaves(), self._n_outputs, False, 1)

    @cached_property
    def _tests(self) -> tuple[Array, ...]:
        return tuple(_pack(self._trees, self._n_codes))

    def scores(self, X: Rows, n_jobs: int | None) -> Array:
        """With a column for each output."""
        n_rows = X.shape[0]
        out = np.empty((n_rows, self._n_outputs))
        if choose_route(n_rows, isinstance(X, Dense), self._most_leaves) == WALKER:
            out[:] = self._trees.baseline
            self._walker.add_sums(X, out, n_jobs)
            return out
        assert isinstance(X, Dense)
        tests, values = self._tests, X.values

        def score(start: int, stop: int) -> None:
            channels = np.empty((len(tests[0]) + 1, BLOCK_ROWS), np.int8)
            sums = np.empty((self._n_outputs, BLOCK_ROWS))
            lockstep.score_rows(tests, values, start, stop, channels, sums, out)

        row_ns = self._row_ns + _CHANNEL_NS * len(tests[0])
        map_rows(score, n_rows, row_ns, n_jobs, multiple=BLOCK_ROWS)
        return out

    def staged_scores(self, X: Rows, n_jobs: int | None) -> Iterator[Array]:
        scores = np.tile(self._trees.baseline, (X.shape[0], 1))
        for first in range(0, len(self._trees.topology.n_splits), self._n_outputs):
            self._walker.add_sums(X, scores, n_jobs, slice(first, first + self._n_outputs))
            yield scores.copy()
