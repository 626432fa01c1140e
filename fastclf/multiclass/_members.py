"""Fitting and questioning the member models of a wrapper, which may be any estimators."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin, clone, is_regressor
from sklearn.utils import _safe_indexing  # public in spite of its name

from fastclf._compute import Array
from fastclf._estimator.base import Classifier
from fastclf._estimator.state import expect


class Batch(NamedTuple):
    """What all members are fitted on."""

    X: Any
    y: Any  # class codes, or a multilabel target with columns that are cheap to take
    classes: Array
    params: dict[str, Any]
    is_pairwise: bool
    is_partial: bool


class Question(NamedTuple):
    """A member learns to give `answers[i]` for class `classes[i]`, and sees no other class."""

    estimator: Any
    classes: Sequence[int] | Array  # ascending
    answers: Sequence[int] | Array


def count_rows(X: Any) -> int:
    try:
        return X.shape[0] if hasattr(X, "shape") else len(X)
    except (TypeError, IndexError):
        raise ValueError(f"X must hold one entry per row, got {X!r}.") from None


def take_rows(X: Any, rows: Array) -> Any:
    return X.take(rows, axis=0) if type(X) is np.ndarray else _safe_indexing(X, rows)


def take_columns(X: Any, columns: Array) -> Any:
    return _safe_indexing(np.asarray(X) if isinstance(X, list | tuple) else X, columns, axis=1)


def _is_per_row(value: Any, n_rows: int) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == n_rows
    return getattr(value, "shape", ())[:1] == (n_rows,)


class ConstantClassifier(Classifier):
    """Stands in for a member whose target never varies, which most estimators would refuse."""

    answer_: int

    @classmethod
    def answering(cls, answer: int) -> "ConstantClassifier":
        constant = cls()
        constant.answer_, constant.classes_ = answer, np.arange(2)
        return constant

    def predict(self, X: Any) -> Array:
        return np.full(count_rows(X), self.answer_)

    def decision_function(self, X: Any) -> Array:
        return self.predict(X).astype(np.float64)

    def predict_proba(self, X: Any) -> Array:
        return np.eye(2)[self.predict(X)]

    def _check_state(self) -> None:
        expect(self.answer_ in (0, 1), "a constant member answers 0 or 1")


def _fit(batch: Batch, estimator: Any, X: Any, answers: Array, params: dict[str, Any]) -> Any:
    if batch.is_partial:
        member = copy.deepcopy(estimator)  # the earlier fit must survive an error
        if len(answers):
            member.partial_fit(X, answers, classes=np.arange(2), **params)
    elif answers.min() == answers.max():
        member = ConstantClassifier.answering(int(answers[0]))
    else:
        member = clone(estimator)
        member.fit(X, answers, **params)
    return member


def fit_question(batch: Batch, question: Question) -> Any:
    X, codes, params = batch.X, batch.y, batch.params
    answer_of = np.full(question.classes[-1] + 2, -1)  # greater codes are clipped to the last
    answer_of[question.classes] = question.answers
    answers = answer_of.take(codes, mode="clip")
    if answers.min() < 0:
        rows = np.flatnonzero(answers >= 0)
        X, answers = take_rows(X, rows), answers[rows]
        if batch.is_pairwise:
            X = take_columns(X, rows)
        params = {
            name: take_rows(value, rows) if _is_per_row(value, len(codes)) else value
            for name, value in params.items()
        }
    try:
        return _fit(batch, question.estimator, X, answers, params)
    except ValueError as error:
        labels, known_as = batch.classes[question.classes[:10]], np.asarray(question.answers[:10])
        error.add_note(
            f"This is the member for the classes {labels.tolist()}. It knows them as"
            f" {known_as.tolist()}, and its row numbers count only their rows."
        )
        raise


def fit_against_rest(batch: Batch, task: tuple[Any, int]) -> Any:
    estimator, code = task
    marks = batch.y == code if batch.y.ndim == 1 else batch.y[:, [code]].toarray().ravel()
    try:
        return _fit(batch, estimator, batch.X, marks.astype(np.int64), batch.params)
    except ValueError as error:
        error.add_note(f"This is the member that knows {batch.classes[code]} as 1, the rest as 0.")
        raise


def score_of(member: Any, X: Any) -> tuple[Array, float]:
    """How strongly a binary member leans to class 1, and the score at which it is undecided."""
    # Reading an estimator's tags takes as long as one of ours does to score a row.
    if hasattr(member, "decision_function") and (
        isinstance(member, ClassifierMixin) or not is_regressor(member)
    ):
        return member.decision_function(X).ravel(), 0.0
    if hasattr(member, "predict_proba"):
        return member.predict_proba(X)[:, 1], 0.5
    return np.ravel(member.predict(X)), 0.5
