"""One member per pair of classes."""

import itertools
from collections.abc import Iterator
from typing import Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from fastclf._compute import Array
from fastclf._estimator.base import fitting
from fastclf._estimator.indexing import Data, take_rows
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.lazy import blockwise
from fastclf.multiclass._members import AmongClasses, ConstantClassifier, count_rows, score_of
from fastclf.multiclass._wrapper import Wrapper, members_have

MOST_CLASSES = 1000  # half a million members


class OneVsOneClassifier(Wrapper):
    """Fit a binary model for each pair of classes; most votes win, and confidence breaks ties.

    Parameters
    ----------
    estimator : estimator
        Cloned for each pair. Its confidence is `decision_function`, or else how far its
        probability is from one half.
    n_jobs : int, optional
        How many members are fitted at once; by default one per core, each on one thread.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list of estimators
        For the pairs (0, 1), (0, 2), ..., (1, 2), ... of at most 1,000 classes. Each knows its
        two as 0 and 1.
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    pairwise_indices_ : list of ndarray, or None
        Each member's training rows, if X is a precomputed kernel or distance matrix.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had names.
    """

    @fitting
    def fit(self, X: Data, y: Data, **fit_params: Data) -> Self:
        """Fit the members, passing each its rows of `fit_params`, such as `sample_weight`."""
        X, codes = self._start_fit(X, y)
        if self.n_classes_ == 1:
            raise ValueError("OneVsOneClassifier can not be fit when only one class is present.")
        questions = self._questions()
        self._fit_members(questions, X, codes, fit_params)
        self.pairwise_indices_ = self._class_rows(questions, codes)
        return self

    @available_if(members_have("partial_fit"))
    @fitting
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, **partial_fit_params: Data
    ) -> Self:
        """Fit the members further, each on its rows; the first call names all `classes`."""
        X, codes = self._start_partial_fit(X, y, classes)
        self._fit_members(self._questions(), X, codes, partial_fit_params, "partial_fit")
        self.pairwise_indices_ = None
        return self

    def _questions(self) -> list[AmongClasses]:
        if self.n_classes_ > MOST_CLASSES:
            raise ValueError(
                f"y has {self.n_classes_:,} classes, but one-vs-one takes at most {MOST_CLASSES:,},"
                " since it fits a model for every pair; use OneVsRestClassifier."
            )
        return [AmongClasses(list(pair), [0, 1]) for pair in self._pairs()]

    def _pairs(self) -> Iterator[tuple[int, int]]:
        return itertools.combinations(range(self.n_classes_), 2)

    def _votes(self, X: Data) -> Array:
        """Classes by rows. Each starts with its duels as the first class won."""
        votes = np.empty((self.n_classes_, count_rows(X)), np.int16)
        votes[:] = np.arange(self.n_classes_)[::-1, None]
        for (first, second), (member, own) in zip(self._pairs(), self._members(X), strict=True):
            second_wins = np.ravel(member.predict(own)) > 0.5
            votes[first] -= second_wins
            votes[second] += second_wins
        return votes

    def _confidence(self, X: Data) -> Array:
        """Classes by rows, squeezed into (-1/3, 1/3) so that it never outweighs a vote."""
        sums = np.zeros((self.n_classes_, count_rows(X)))
        for (first, second), (member, own) in zip(self._pairs(), self._members(X), strict=True):
            if isinstance(member, ConstantClassifier):
                continue  # one of its classes weighs nothing
            scores, undecided = score_of(member, own)
            leaning = np.clip(scores - undecided, -1e300, 1e300, dtype=np.float64)
            sums[first] -= leaning
            sums[second] += leaning
        return sums / (3 * (np.abs(sums) + 1))

    @blockwise
    def predict(self, X: Data) -> Array:
        """The class with most votes. Confidence is worked out only for the rows that are tied."""
        X = self._read_query(X)
        votes = self._votes(X)
        winners = votes.argmax(axis=0)
        tied = np.flatnonzero((votes == votes.max(axis=0)).sum(axis=0) > 1)
        if len(tied):
            winners[tied] = (votes[:, tied] + self._confidence(take_rows(X, tied))).argmax(axis=0)
        return decode_labels(self.classes_, winners)

    @blockwise
    def decision_function(self, X: Data) -> Array:
        """Votes plus under a third of a vote for confidence; for two classes, the second's only."""
        X = self._read_query(X)
        scores = self._votes(X) + self._confidence(X)
        return scores[1] if self.n_classes_ == 2 else scores.T

    def _check_invariants(self) -> None:
        super()._check_invariants()
        self._check_members(self.n_classes_ * (self.n_classes_ - 1) // 2)
