"""Which rows are trained on, and how a network fares on those held out."""

import math

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.softmax import PROBABILITIES
from fastclf.neural_network._backprop import TrainingSet
from fastclf.neural_network._packing import Weights
from fastclf.neural_network._predict import answer

_BLOCK_CELLS = 2**20  # of held-out rows and their scores, copied at a time


def counted_rows(training: TrainingSet) -> Array:
    """Rows of weight zero are left out, since a batch of them would have no objective."""
    if training.row_weights is None:
        return np.arange(len(training.codes), dtype=np.int64)
    return np.flatnonzero(training.row_weights).astype(np.int64, copy=False)


def penalised_as_copies(training: TrainingSet, order: Array, batch_size: int) -> TrainingSet:
    """Weigh the penalty against a batch as if each row were repeated by its weight."""
    if training.row_weights is None:
        return training
    total = math.fsum(training.row_weights[order])
    batch_weight = total * min(batch_size / len(order), 1)
    return training._replace(alpha=training.alpha * (batch_weight / min(batch_size, total)))


def merge_repeats(training: TrainingSet, order: Array) -> tuple[TrainingSet, Array]:
    """Sort the rows of a small single batch, and merge equal ones into their total weight.

    The objective is the same, but its rounding no longer depends on the order of the rows, or
    on whether a row is repeated or weighted. Training in float32 would magnify that rounding.
    """
    X = sparse.csr_array(training.X.take(order).to_matrix(), dtype=np.float64)
    X.eliminate_zeros()
    columns, edges = X.indices.astype(np.int64), X.indptr.tolist()
    groups: dict[tuple[int, bytes, bytes], list[int]] = {}
    for row, start, stop in zip(order.tolist(), edges, edges[1:], strict=False):
        key = training.codes[row], columns[start:stop].tobytes(), X.data[start:stop].tobytes()
        groups.setdefault(key, []).append(row)
    given, merged = training.row_weights, np.zeros(len(training.codes))
    for rows in groups.values():
        merged[rows[0]] = len(rows) if given is None else math.fsum(given[rows])
    distinct = np.array([groups[key][0] for key in sorted(groups)], np.int64)
    return training._replace(row_weights=merged), distinct


def validate(
    weights: Weights, training: TrainingSet, rows: Array, n_threads: int
) -> tuple[float, float]:
    """Weighted accuracy and mean loss, without the penalty; NaN if the network overflows."""
    X, n_classes = training.X, weights.n_classes
    block_rows = max(1, int(_BLOCK_CELLS / (X.row_cells + n_classes)))
    given = training.row_weights
    total = len(rows) if given is None else given[rows].sum()
    hits = loss = 0.0
    for start in range(0, len(rows), block_rows):
        block = rows[start : start + block_rows]
        scores = answer(weights, X.take(block), PROBABILITIES, n_threads)
        if scores is None:
            return math.nan, math.nan
        codes = training.codes[block]
        targets = np.arange(len(block)), codes
        if training.loss == "log_loss":
            losses = -np.log(np.maximum(scores[targets], np.finfo(np.float64).tiny))
        else:
            errors = scores.copy()
            errors[targets] -= 1
            losses = 0.5 * np.square(errors[:, -weights.shape.widths[-1] :]).sum(axis=1)
        counts = 1.0 if given is None else given[block]
        hits += np.sum((scores.argmax(axis=1) == codes) * counts)
        loss += np.sum(losses * (counts / total))
    return float(hits / total), float(loss)
