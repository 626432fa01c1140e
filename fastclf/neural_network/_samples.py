"""Which rows are trained on, and which are held out."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf.neural_network._backprop import Problem
from fastclf.neural_network._kernels.predict import PROBABILITIES
from fastclf.neural_network._packing import Weights
from fastclf.neural_network._predict import answer

_BLOCK_CELLS = 2**20  # of held-out rows and their scores, copied at a time


def counted_rows(problem: Problem) -> Array:
    """Rows of weight zero are left out, since a batch of them would have no objective."""
    if problem.row_weights is None:
        return np.arange(len(problem.codes), dtype=np.int64)
    return np.flatnonzero(problem.row_weights).astype(np.int64, copy=False)


def merge_repeats(problem: Problem, order: Array) -> tuple[Problem, Array]:
    """Sort the rows of a small single batch, and merge equal ones into their total weight.

    The objective is the same, but its rounding no longer depends on the order of the rows, or
    on whether a row is repeated or weighted. Training in float32 would magnify that rounding.
    """
    X = sparse.csr_array(problem.X[order], dtype=np.float64)
    X.eliminate_zeros()
    columns, edges = X.indices.astype(np.int64), X.indptr.tolist()
    groups: dict[tuple[Any, ...], list[int]] = {}
    for row, start, stop in zip(order.tolist(), edges, edges[1:], strict=False):
        key = problem.codes[row], columns[start:stop].tobytes(), X.data[start:stop].tobytes()
        groups.setdefault(key, []).append(row)
    given, merged = problem.row_weights, np.zeros(len(problem.codes))
    for rows in groups.values():
        merged[rows[0]] = len(rows) if given is None else math.fsum(given[rows])
    distinct = np.array([groups[key][0] for key in sorted(groups)], np.int64)
    return problem._replace(row_weights=merged), distinct


def hold_out(
    codes: Array, rows: Array, fraction: float, random: np.random.RandomState
) -> tuple[Array, Array]:
    """Split `rows` for training and validation, stratified unless a class is too rare."""
    from sklearn.model_selection import train_test_split

    n_held = math.ceil(fraction * len(rows))
    if not 2 <= n_held < len(rows):
        raise ValueError(
            f"The validation set is too small, or leaves nothing to train on: {n_held} of"
            f" n_samples={len(rows)}. Change validation_fraction, or turn early_stopping off."
        )
    labels = codes[rows]
    counts = np.unique(labels, return_counts=True)[1]
    can_stratify = counts.min() > 1 and len(counts) <= min(n_held, len(rows) - n_held)
    training, held = train_test_split(
        rows, test_size=n_held, random_state=random, stratify=labels if can_stratify else None
    )
    return training, np.sort(held)


def validate(
    weights: Weights, problem: Problem, rows: Array, n_threads: int
) -> tuple[float, float]:
    """Weighted accuracy and mean loss, without the penalty; NaN if the network overflows."""
    X, n_classes = problem.X, weights.network.n_classes
    block_rows = max(1, int(_BLOCK_CELLS / (X.size / X.shape[0] + n_classes)))
    given = problem.row_weights
    total = len(rows) if given is None else given[rows].sum()
    hits = loss = 0.0
    for start in range(0, len(rows), block_rows):
        block = rows[start : start + block_rows]
        scores = answer(weights, X[block], PROBABILITIES, n_threads)
        if scores is None:
            return math.nan, math.nan
        codes = problem.codes[block]
        targets = np.arange(len(block)), codes
        if problem.loss == "log_loss":
            losses = -np.log(np.maximum(scores[targets], np.finfo(np.float64).tiny))
        else:
            errors = scores.copy()
            errors[targets] -= 1
            losses = 0.5 * np.square(errors[:, -weights.shape.widths[-1] :]).sum(axis=1)
        counts = 1.0 if given is None else given[block]
        hits += np.sum((scores.argmax(axis=1) == codes) * counts)
        loss += np.sum(losses * (counts / total))
    return float(hits / total), float(loss)
