"""A data set, cut into the two sides of a fold."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import get_tags

from fastclf._compute import Array
from fastclf._estimator.indexing import (
    Data,
    Params,
    count_rows,
    take_columns,
    take_params,
    take_rows,
)

Splitter: TypeAlias = int | BaseCrossValidator | Iterable[tuple[Array, Array]] | None


class Fold(NamedTuple):
    train: Array
    test: Array


class Dataset(NamedTuple):
    X: Data
    y: Data
    fit_params: Params
    score_params: Mapping[str, Params]  # by the scorer's name

    def take(self, rows: Array) -> "Dataset":
        n_rows = count_rows(self.X)
        return Dataset(
            take_rows(self.X, rows),
            take_rows(self.y, rows),
            take_params(self.fit_params, rows, n_rows),
            {name: take_params(own, rows, n_rows) for name, own in self.score_params.items()},
        )

    def split(self, estimator: BaseEstimator, fold: Fold) -> tuple["Dataset", "Dataset"]:
        """The training and the test side. Precomputed distances keep the training columns only."""
        sides = self.take(fold.train), self.take(fold.test)
        if not get_tags(estimator).input_tags.pairwise:
            return sides
        if getattr(self.X, "shape", None) != (count_rows(self.X),) * 2:
            raise ValueError("X should be a square kernel matrix or distance matrix, as an array.")
        train, test = (side._replace(X=take_columns(side.X, fold.train)) for side in sides)
        return train, test

    def fit(self, model: BaseEstimator) -> BaseEstimator:
        model.fit(*((self.X,) if self.y is None else (self.X, self.y)), **self.fit_params)
        return model


def make_folds(cv: Splitter, X: Data, y: Data, is_classifier: bool, params: Params) -> list[Fold]:
    splitter = check_cv(cv, y, classifier=is_classifier)
    folds = [Fold(*sides) for sides in splitter.split(X, y, **params)]
    if not folds:
        raise ValueError("No fits were performed: cv gave no folds.")
    return folds
