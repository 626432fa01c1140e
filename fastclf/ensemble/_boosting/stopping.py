"""Early stopping: the rows to hold out, how to score them, and when to stop."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from fastclf._compute import Array
from fastclf._compute.softmax import softmax_rows
from fastclf._estimator.labels import decode_labels
from fastclf.ensemble._boosting.binning import Part

Scorer: TypeAlias = Callable[..., float]
SCORED_ROWS = 10_000  # of the training rows, where a scorer is called in each round


def stratified_sample(labels: Array, size: int, seed: int) -> Array:
    """Mark up to `size` rows, from each class in proportion, but never the last of a class."""
    counts = np.bincount(labels)
    quotas = counts * size / len(labels)
    taken = np.minimum(quotas.astype(np.int64), np.maximum(counts - 1, 0))
    claims = np.argsort(taken - quotas, kind="stable")
    taken[claims[(taken < counts - 1)[claims]][: size - taken.sum()]] += 1
    by_class = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")
    generator, is_chosen = np.random.default_rng(seed), np.zeros(len(labels), bool)
    for rows, count in zip(np.split(by_class, np.cumsum(counts)[:-1]), taken, strict=True):
        is_chosen[rows[generator.choice(len(rows), count, replace=False, shuffle=False)]] = True
    return is_chosen


def split_part(part: Part, fraction: float, seed: int) -> list[Part]:
    """Training and validation rows. An integer is a number of rows."""
    n_rows = len(part.labels)
    size = int(fraction) if isinstance(fraction, int | np.integer) else math.ceil(fraction * n_rows)
    if size >= n_rows or not (is_held := stratified_sample(part.labels, size, seed)).any():
        raise ValueError(
            f"validation_fraction={fraction} cannot divide these {n_rows} rows into training and"
            " validation rows; lower it, or set early_stopping=False."
        )
    return [part.subset(~is_held), part.subset(is_held)]


def should_stop(scores: Sequence[float], patience: int, tol: float) -> bool:
    """Whether none of the last `patience` scores beats the one before them by more than `tol`."""
    if len(scores) <= patience:
        return False
    return not any(score > scores[-patience - 1] + tol for score in scores[-patience:])


def as_labels(scores: Array, classes: Array) -> Array:
    codes = (scores[:, 0] > 0).astype(np.int64) if scores.shape[1] == 1 else scores.argmax(axis=1)
    return decode_labels(classes, codes)


def as_decisions(scores: Array) -> Array:
    return scores[:, 0] if scores.shape[1] == 1 else scores


def as_probabilities(scores: Array, n_classes: int, n_jobs: int | None) -> Array:
    """May write to `scores`."""
    if n_classes == 2:
        scores, second = np.zeros((len(scores), 2)), scores
        scores[:, 1:] = second
    return softmax_rows(scores, n_jobs)


class KnownScores(ClassifierMixin, BaseEstimator):
    """For a named scorer: a classifier whose X is the scores that the fit already has."""

    def __init__(self, classes: Array) -> None:
        self.classes = self.classes_ = classes

    def predict(self, X: Array) -> Array:
        return as_labels(X, self.classes_)

    def decision_function(self, X: Array) -> Array:
        return as_decisions(X)

    def predict_proba(self, X: Array) -> Array:
        return as_probabilities(np.array(X, order="C"), len(self.classes_), 1)
