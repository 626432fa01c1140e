"""The methods that every naive Bayes classifier has."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self, cast

from sklearn.base import clone

from fastclf._compute import Array
from fastclf._compute.softmax import SCORES
from fastclf._data import Rows
from fastclf._data.rows import UNWEIGHTED
from fastclf._estimator.base import fitting
from fastclf._estimator.blocks import Blocks, read_blocks
from fastclf._estimator.lazy import blockwise, is_dask, snapshot
from fastclf._estimator.progress import Report, progress
from fastclf._estimator.state import Floats, State
from fastclf._estimator.weights import as_sample_weight
from fastclf._gaussian.posterior import PosteriorClassifier
from fastclf._typing import MatrixLike, VectorLike


class Batch(NamedTuple):
    X: Rows
    codes: Array
    weights: Array
    is_first: bool
    report: Report | None


class NaiveBayes(PosteriorClassifier):
    """`fit` is `partial_fit` on an empty model, so the two cannot disagree."""

    _state = State(class_count_=Floats("classes", least=0))
    _fits_on_dask = True
    n_jobs: int | None
    verbose: int
    class_count_: Array

    def _read_batch(self, X: MatrixLike, is_first: bool) -> Rows:
        raise NotImplementedError

    def _absorb(self, batch: Batch) -> None:
        """Add a batch to the counts or moments."""
        raise NotImplementedError

    def _merge(self, other: Self) -> None:
        """Add what another model has absorbed, and not yet smoothed."""
        raise NotImplementedError

    def _smooth(self) -> None:
        """Finish the model from what `_absorb` left, without the rows."""
        raise NotImplementedError

    def _learn(
        self,
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        classes: Array | None = None,
    ) -> None:
        is_first = "classes_" not in self.__dict__
        if not is_first:
            self._check_state()
        if is_dask(X):
            self._learn_blocks(read_blocks(X, y, sample_weight, classes), is_first)
            return
        rows = self._read_batch(X, is_first)
        n_rows = rows.shape[0]
        codes = self._read_labels(y, n_rows, classes)
        weights = as_sample_weight(sample_weight, n_rows)
        weights = UNWEIGHTED if weights is None else weights
        with progress(self.verbose, type(self).__name__, n_rows, "row") as report:
            self._absorb(Batch(rows, codes, weights, is_first, report if self.verbose else None))

    def _learn_blocks(self, blocks: Blocks, is_first: bool) -> None:
        """Each block is absorbed by a model of its own, and those are merged."""
        self._read_batch(blocks.head, is_first)
        blank = snapshot(clone(self))
        blank.classes_ = self.classes_ = blocks.classes

        def absorb(X: MatrixLike, codes: Array, weights: Array) -> NaiveBayes:
            model = copy.copy(blank)
            model._absorb(Batch(model._read_batch(X, True), codes, weights, True, None))
            return model

        def merged(first: NaiveBayes, second: NaiveBayes) -> NaiveBayes:
            model = copy.copy(first)
            model._merge(second)
            return model

        whole = blocks.reduce(absorb, merged)
        if is_first:
            self.__dict__.update(vars(whole) | self.get_params(), _derived={})
        else:
            self._merge(cast("Self", whole))

    def _sweep(
        self,
        parameter: str,
        values: Sequence[object],
        X: MatrixLike,
        y: VectorLike,
        **fit_params: Any,
    ) -> Iterator[tuple[int, Self]]:
        unsmoothed = clone(self)
        fitting(type(self)._learn)(unsmoothed, X, y, **fit_params)
        for position, model in unsmoothed._copies(parameter, values):
            model._smooth()
            yield position, model

    @fitting
    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Learn from X and y, forgetting any earlier fit.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows. The models for counts also take a sparse matrix.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        self._forget_fit()
        self._learn(X, y, sample_weight)
        self._smooth()
        return self

    @fitting
    def partial_fit(
        self,
        X: MatrixLike,
        y: VectorLike,
        classes: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
    ) -> Self:
        """Learn from one more batch. The result is that of one `fit` on all batches so far.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The batch's rows. The models for counts also take a sparse matrix.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like of shape (n_classes,), default=None
            Every label that any batch may hold. The first call needs it.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        self._learn(X, y, sample_weight, self._partial_fit_classes(classes))
        self._smooth()
        return self

    @blockwise
    def predict_joint_log_proba(self, X: MatrixLike) -> Array:
        """log P(class) + log P(row | class), for each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._evaluate(X, SCORES)
