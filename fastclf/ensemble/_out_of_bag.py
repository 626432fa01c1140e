"""Judge each tree by the training rows that it never drew."""

import inspect
import itertools
from collections.abc import Callable

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import cancel_flag, run_tasks, thread_count
from fastclf._data import Rows
from fastclf._trees.walker import Walker
from fastclf._warnings import warn
from fastclf.tree._kernels.permuting import add_losses
from fastclf.tree._nodes import FittedTrees, Nodes
from fastclf.tree._sampling import Bootstrap
from fastclf.tree._trees import some_trees

_LEAVES_AT_ONCE = 2**22


def drawn_bits(draws: Bootstrap, seeds: Array, n_jobs: int | None) -> Array:
    """A row of bits for each tree, set for the rows that it drew."""
    bits = np.empty((len(seeds), -(-draws.n_rows // 8)), np.uint8)

    def mark(tree: int, _: int) -> None:
        bits[tree] = np.packbits(draws.counts(int(seeds[tree])) > 0, bitorder="little")

    is_long = draws.n_draws > 10**6
    run_tasks(mark, len(seeds), thread_count(n_jobs) if draws.n_draws > 10**4 else 1, long=is_long)
    return bits


def grew_on(model: FittedTrees, X: Rows, drawn: Array, n_jobs: int | None) -> bool:
    """Whether the rows marked as drawn fill each leaf just as its training rows did."""
    bounds = [*range(0, len(drawn), max(_LEAVES_AT_ONCE // X.shape[0], 1)), len(drawn)]
    parts = zip(some_trees(model.trees, bounds), itertools.pairwise(bounds), strict=True)
    for trees, (start, stop) in parts:
        nodes = Nodes(model._replace(trees=trees))
        reached = nodes.model.walker(n_jobs).leaves(X, n_jobs) + nodes.bounds[:-1]
        is_drawn = np.unpackbits(drawn[start:stop], 1, X.shape[0], "little").view(bool)
        counts = np.bincount(reached[is_drawn.T], minlength=len(nodes.ends))
        if not np.array_equal(counts[nodes.is_leaf], trees.leaf_rows):
            return False
    return True


def shares(walker: Walker, X: Rows, drawn: Array, n_jobs: int | None) -> Array:
    """Each row's class probabilities by the trees that left it out; zeros if none did."""
    votes = walker.shares(X, n_jobs, drawn)
    totals = votes.sum(axis=1, keepdims=True)
    return np.divide(votes, totals, out=votes, where=totals > 0)


def score(
    shares: Array, codes: Array, weights: Array | None, scorer: bool | Callable[..., float]
) -> float:
    """Over the rows that have a weight and that some tree left out; NaN if there are none."""
    counts = np.ones(len(codes), bool) if weights is None else weights > 0
    is_scored = counts & shares.any(axis=1)
    if n_unscored := counts.sum() - is_scored.sum():
        warn(
            f"Some inputs do not have OOB scores: every tree drew {n_unscored} of the"
            f" {counts.sum()} rows, which oob_score_ leaves out. Grow more trees, or draw fewer"
            " rows for each with max_samples."
        )
    if not is_scored.any():
        return np.nan
    truth, guess = codes[is_scored], shares.argmax(axis=1)[is_scored]
    weights = None if weights is None else weights[is_scored]
    if not callable(scorer):
        return float(np.average(truth == guess, weights=weights))
    if weights is not None and "sample_weight" in inspect.signature(scorer).parameters:
        return scorer(truth, guess, sample_weight=weights)
    return scorer(truth, guess)


def permutation_importances(
    walker: Walker,
    X: Rows,
    codes: Array,
    weights: Array | None,
    drawn: Array,
    seeds: Array,
    n_jobs: int | None,
) -> Array:
    """The fall in a tree's out-of-bag accuracy when a feature is shuffled, averaged over trees."""
    falls: dict[int, tuple[Array, Array]] = {}
    table, weights = walker.table, np.ones(len(codes)) if weights is None else weights

    def judge(tree: int, _: int) -> None:
        rows = np.flatnonzero(np.unpackbits(~drawn[tree], count=len(codes), bitorder="little"))
        if len(rows := rows[weights[rows] > 0]):
            donors = np.random.default_rng(seeds[tree]).permutation(rows)
            losses, tried_for = np.zeros(X.shape[1]), np.full(X.shape[1], -1)
            add_losses(
                table, tree, X, codes, weights, rows, donors, tried_for, losses, cancel_flag()
            )
            falls[tree] = np.flatnonzero(losses), losses[losses != 0] / weights[rows].sum()

    run_tasks(judge, len(seeds), thread_count(n_jobs), long=True)
    total = np.zeros(X.shape[1])
    for tree in sorted(falls):
        features, fall = falls[tree]
        total[features] += fall
    return total / max(len(falls), 1)
