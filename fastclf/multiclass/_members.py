"""Fitting and questioning the member models of a wrapper, which may be any estimators."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_regressor

from fastclf._compute import Array
from fastclf._estimator import indexing
from fastclf._estimator.base import Classifier
from fastclf._estimator.indexing import Data, Params, take_columns, take_params, take_rows
from fastclf._estimator.state import Field, Sizes, expect


class Examples(NamedTuple):
    """What the members are fitted on, of which each one's question selects its own."""

    X: Data
    y: Data  # class codes, or a multilabel target with columns that are cheap to take
    classes: Array
    params: Params
    is_pairwise: bool
    is_partial: bool


class AmongClasses(NamedTuple):
    """A member learns to give `answers[i]` for class `classes[i]`, and sees no other class."""

    classes: Sequence[int] | Array  # ascending
    answers: Sequence[int] | Array

    def select(self, data: Examples) -> Examples:
        answer_of = np.full(self.classes[-1] + 2, -1)  # greater codes are clipped to the last
        answer_of[self.classes] = self.answers
        answers = answer_of.take(data.y, mode="clip")
        if answers.min() >= 0:
            return data._replace(y=answers)
        rows = np.flatnonzero(answers >= 0)
        X, params = take_rows(data.X, rows), take_params(data.params, rows, len(answers))
        X = take_columns(X, rows) if data.is_pairwise else X
        return data._replace(X=X, y=answers[rows], params=params)

    def note(self, labels: Array) -> str:
        return (
            f"This is the member for the classes {labels[self.classes[:10]].tolist()}. It knows"
            f" them as {np.asarray(self.answers[:10]).tolist()}, and its row numbers count only"
            " their rows."
        )


class AgainstRest(NamedTuple):
    code: int

    def select(self, data: Examples) -> Examples:
        marks = data.y == self.code if data.y.ndim == 1 else data.y[:, [self.code]].toarray()
        return data._replace(y=marks.ravel().astype(np.int64))

    def note(self, labels: Array) -> str:
        return f"This is the member that knows {labels[self.code]} as 1, the rest as 0."


Question: TypeAlias = AmongClasses | AgainstRest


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


class MemberField(Field):
    """A constant member is stored as its answer, so that no file names a private class."""

    def check(self, value: object, name: str, sizes: Sizes) -> None:
        expect(hasattr(value, "predict"), f"{name} is an estimator")

    def pack(self, value: object) -> object:
        return value.answer_ if isinstance(value, ConstantClassifier) else value

    def unpack(self, value: object) -> object:
        is_constant = type(value) is int and value in (0, 1)
        return ConstantClassifier.answering(int(value == 1)) if is_constant else value


def fit_member(data: Examples, task: tuple[BaseEstimator, Question]) -> BaseEstimator:
    estimator, question = task
    X, answers, labels, params, _, is_partial = question.select(data)
    weights = params.get("sample_weight")
    counted = answers if weights is None else answers[weights > 0]
    if not is_partial and (not len(counted) or counted.min() == counted.max()):
        return ConstantClassifier.answering(int(counted.max(initial=0)))
    # A copy even to go on with, since the earlier fit must survive an error.
    member = copy.deepcopy(estimator) if is_partial else clone(estimator)
    try:
        if not is_partial:
            member.fit(X, answers, **params)
        elif len(answers):
            member.partial_fit(X, answers, classes=np.arange(2), **params)
    except ValueError as error:
        error.add_note(question.note(labels))
        raise
    return member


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
