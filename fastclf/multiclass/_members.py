"""Fitting and questioning the member models of a wrapper, which may be any estimators."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_regressor

from fastclf._compute import Array
from fastclf._estimator import indexing
from fastclf._estimator.base import Classifier
from fastclf._estimator.indexing import Data, Params, take_columns, take_params, take_rows
from fastclf._estimator.state import Field, Sizes, expect


class Batch(NamedTuple):
    """What all members are fitted on."""

    X: Data
    y: Data  # class codes, or a multilabel target with columns that are cheap to take
    classes: Array
    params: Params
    is_pairwise: bool
    is_partial: bool


class Question(NamedTuple):
    """A member learns to give `answers[i]` for class `classes[i]`, and sees no other class."""

    estimator: BaseEstimator
    classes: Sequence[int] | Array  # ascending
    answers: Sequence[int] | Array


def count_rows(X: Data) -> int:
    if (count := indexing.count_rows(X)) is None:
        raise ValueError(f"X must hold one entry per row, got {X!r}.")
    return count


class ConstantClassifier(Classifier):
    """Stands in for a member whose target never varies, which most estimators would refuse."""

    answer_: int

    @classmethod
    def answering(cls, answer: int) -> "ConstantClassifier":
        constant = cls()
        constant.answer_, constant.classes_ = answer, np.arange(2)
        return constant

    def predict(self, X: Data) -> Array:
        return np.full(count_rows(X), self.answer_)

    def decision_function(self, X: Data) -> Array:
        return self.predict(X).astype(np.float64)

    def predict_proba(self, X: Data) -> Array:
        return np.eye(2)[self.predict(X)]


class Member(Field):
    """A constant member is stored as its answer, so that no file names a private class."""

    def check(self, value: object, name: str, sizes: Sizes) -> None:
        expect(hasattr(value, "predict"), f"{name} is an estimator")

    def pack(self, value: object) -> object:
        return value.answer_ if isinstance(value, ConstantClassifier) else value

    def unpack(self, value: object) -> object:
        is_constant = type(value) is int and value in (0, 1)
        return ConstantClassifier.answering(int(value == 1)) if is_constant else value


def _fit(
    batch: Batch, estimator: BaseEstimator, X: Data, answers: Array, params: Params
) -> BaseEstimator:
    weights = params.get("sample_weight")
    counted = answers if weights is None else answers[weights > 0]
    if batch.is_partial:
        member = copy.deepcopy(estimator)  # the earlier fit must survive an error
        if len(answers):
            member.partial_fit(X, answers, classes=np.arange(2), **params)
    elif not len(counted) or counted.min() == counted.max():
        member = ConstantClassifier.answering(int(counted.max(initial=0)))
    else:
        member = clone(estimator)
        member.fit(X, answers, **params)
    return member


def fit_question(batch: Batch, question: Question) -> BaseEstimator:
    X, codes, params = batch.X, batch.y, batch.params
    answer_of = np.full(question.classes[-1] + 2, -1)  # greater codes are clipped to the last
    answer_of[question.classes] = question.answers
    answers = answer_of.take(codes, mode="clip")
    if answers.min() < 0:
        rows = np.flatnonzero(answers >= 0)
        X, answers = take_rows(X, rows), answers[rows]
        if batch.is_pairwise:
            X = take_columns(X, rows)
        params = take_params(params, rows, len(codes))
    try:
        return _fit(batch, question.estimator, X, answers, params)
    except ValueError as error:
        labels, known_as = batch.classes[question.classes[:10]], np.asarray(question.answers[:10])
        error.add_note(
            f"This is the member for the classes {labels.tolist()}. It knows them as"
            f" {known_as.tolist()}, and its row numbers count only their rows."
        )
        raise


def fit_against_rest(batch: Batch, task: tuple[BaseEstimator, int]) -> BaseEstimator:
    estimator, code = task
    marks = batch.y == code if batch.y.ndim == 1 else batch.y[:, [code]].toarray().ravel()
    try:
        return _fit(batch, estimator, batch.X, marks.astype(np.int64), batch.params)
    except ValueError as error:
        error.add_note(f"This is the member that knows {batch.classes[code]} as 1, the rest as 0.")
        raise


def score_of(member: BaseEstimator, X: Data) -> tuple[Array, float]:
    """How strongly a binary member leans to class 1, and the score at which it is undecided."""
    # Reading an estimator's tags takes as long as one of ours does to score a row.
    if hasattr(member, "decision_function") and (
        isinstance(member, ClassifierMixin) or not is_regressor(member)
    ):
        return member.decision_function(X).ravel(), 0.0
    if hasattr(member, "predict_proba"):
        return member.predict_proba(X)[:, 1], 0.5
    return np.ravel(member.predict(X)), 0.5
