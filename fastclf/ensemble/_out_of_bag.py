"""Judge each tree by the training rows that it never drew."""

from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import run_tasks, thread_count
from fastclf._data.rows import as_rows
from fastclf.tree._bags import Bootstrap
from fastclf.tree._predict import Predictor


def drawn_bits(draws: Bootstrap, seeds: Array, n_jobs: int | None) -> Array:
    """A row of bits for each tree, set for the rows that it drew."""
    bits = np.empty((len(seeds), -(-draws.n_rows // 8)), np.uint8)

    def mark(tree: int, _: int) -> None:
        bits[tree] = np.packbits(draws.counts(int(seeds[tree])) > 0, bitorder="little")

    is_long = draws.n_draws > 10**6
    run_tasks(mark, len(seeds), thread_count(n_jobs) if draws.n_draws > 10**4 else 1, long=is_long)
    return bits


def shares(predictor: Predictor, X: Any, drawn: Array, n_jobs: int | None) -> Array:
    """Each row's class probabilities by the trees that left it out; zeros if none did."""
    votes = predictor.shares(as_rows(X), n_jobs, drawn)
    totals = votes.sum(axis=1, keepdims=True)
    return np.divide(votes, totals, out=votes, where=totals > 0)


def permutation_importances(
    predictor: Predictor, X: Any, codes: Array, drawn: Array, seeds: Array, n_jobs: int | None
) -> Array:
    """The fall in a tree's out-of-bag accuracy when a feature is shuffled, averaged over trees."""
    falls: dict[int, tuple[Array, Array]] = {}

    def judge(tree: int, _: int) -> None:
        rows = np.flatnonzero(np.unpackbits(~drawn[tree], count=len(codes), bitorder="little"))
        if len(rows):
            donors = np.random.default_rng(seeds[tree]).permutation(rows)
            losses = predictor.losses(tree, as_rows(X), codes, rows, donors)
            falls[tree] = np.flatnonzero(losses), losses[losses != 0] / len(rows)

    run_tasks(judge, len(seeds), thread_count(n_jobs), long=True)
    total = np.zeros(X.shape[1])
    for tree in sorted(falls):
        features, fall = falls[tree]
        total[features] += fall
    return total / max(len(falls), 1)
