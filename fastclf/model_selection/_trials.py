"""Fitting and scoring a grid's candidates on one fold, sharing work where a family offers to."""

import contextlib
import traceback
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fastclf._compute import clock
from fastclf._estimator import stored
from fastclf.model_selection._folds import Fold, Rows, split_rows


class Group(NamedTuple):
    """Candidates that differ only in `parameter`; None for one that is fitted by itself."""

    parameter: str | None
    members: list[int]


class Plan(NamedTuple):
    estimator: Any
    candidates: list[dict[str, Any]]
    scorers: dict[str, Any]
    scores_training_rows: bool
    raises: bool


class Trial(NamedTuple):
    candidate: int
    fit_seconds: float
    score_seconds: float
    test_scores: dict[str, float]
    train_scores: dict[str, float]
    error: str | None = None


def configured(estimator: Any, candidate: dict[str, Any]) -> Any:
    return clone(estimator).set_params(**clone(candidate, safe=False))


def _last_step(estimator: Any) -> tuple[str, Any]:
    """The prefix of the final estimator's parameters, and that estimator."""
    if type(estimator) is Pipeline:
        return f"{estimator.steps[-1][0]}__", estimator.steps[-1][1]
    return "", estimator


def _identity(value: Any) -> Any:
    return (type(value), value) if np.isscalar(value) else id(value)


def group_candidates(estimator: Any, candidates: list[dict[str, Any]]) -> list[Group]:
    """Group by the most varied parameter that the final estimator can sweep."""
    values = defaultdict(set)
    for candidate in candidates:
        for name, value in candidate.items():
            values[name].add(_identity(value))
    groups: dict[Any, Group] = {}
    for index, candidate in enumerate(candidates):
        prefix, last = _last_step(configured(estimator, candidate))
        sweepable = [
            prefix + name
            for name in (last._sweep_parameters if stored.is_ours(last) else ())
            if prefix + name in candidate and last._rules[name].accepts(candidate[prefix + name])
        ]
        swept = max(sweepable, key=lambda name: len(values[name]), default=None)
        others = [(name, _identity(value)) for name, value in candidate.items() if name != swept]
        key = (swept, *others) if swept else index
        groups.setdefault(key, Group(swept, [])).members.append(index)
    return list(groups.values())


def _is_builtin(scorer: Any) -> bool:
    return scorer is None or type(scorer).__module__.startswith("sklearn.")


def apply_scorer(scorer: Any, model: Any, X: Any, y: Any, **options: Any) -> Any:
    """A scorer of None stands for the model's own `score`."""
    data = (X,) if y is None else (X, y)
    return model.score(*data, **options) if scorer is None else scorer(model, *data, **options)


def _weighted_score(name: str, scorer: Any, model: Any, rows: Rows) -> Any:
    """A scorer hides its function's signature, so only a call shows whether it takes weights."""
    if (weights := rows.extras.get("sample_weight")) is not None:
        try:
            return apply_scorer(scorer, model, rows.X, rows.y, sample_weight=weights)
        except TypeError as error:
            if "unexpected keyword argument 'sample_weight'" not in str(error):
                raise
        warnings.warn(
            f"The scoring {name}={scorer or 'score()'} does not support sample_weight, so the"
            " weights count in the fits but not in its scores.",
            stacklevel=2,
        )
    return apply_scorer(scorer, model, rows.X, rows.y)


def _scores(plan: Plan, model: Any, rows: Rows, strict: bool) -> dict[str, float]:
    scores: dict[str, Any] = {}
    for name, scorer in plan.scorers.items():
        try:
            score = _weighted_score(name, scorer, model, rows)
        except Exception:
            if strict:
                raise
            warnings.warn(
                f"Scoring failed, so {name} is error_score here:\n{traceback.format_exc()}",
                stacklevel=2,
            )
        else:
            scores.update(score if isinstance(score, dict) else {name: score})
    for name, score in scores.items():
        if np.asarray(score).dtype.kind not in "biuf" or np.size(score) != 1:
            raise ValueError(f"scoring must return a number, got {score!r} for {name}.")
    return {name: float(np.asarray(score).item()) for name, score in scores.items()}


def _judge(plan: Plan, index: int, model: Any, train: Rows, test: Rows, strict: bool) -> Trial:
    start = clock.seconds()
    test_scores = _scores(plan, model, test, strict)
    seconds = clock.seconds() - start
    train_scores = _scores(plan, model, train, strict) if plan.scores_training_rows else {}
    return Trial(index, 0.0, seconds, test_scores, train_scores)


def fit_rows(model: Any, rows: Rows) -> Any:
    model.fit(*((rows.X,) if rows.y is None else (rows.X, rows.y)), **rows.extras)
    return model


def _plain_trial(plan: Plan, index: int, data: Rows, fold: Fold) -> Trial:
    model = configured(plan.estimator, plan.candidates[index])
    train, test = split_rows(model, data, fold)
    start = clock.seconds()
    try:
        fit_rows(model, train)
    except Exception:
        if plan.raises:
            raise
        return Trial(index, clock.seconds() - start, 0.0, {}, {}, traceback.format_exc())
    seconds = clock.seconds() - start
    return _judge(plan, index, model, train, test, plan.raises)._replace(fit_seconds=seconds)


def _shared_trials(plan: Plan, group: Group, data: Rows, fold: Fold) -> Iterator[Trial]:
    assert group.parameter is not None
    whole = configured(plan.estimator, plan.candidates[group.members[0]])
    train, test = split_rows(whole, data, fold)
    prefix, last = _last_step(whole)
    own = {k.removeprefix(prefix): v for k, v in train.extras.items() if k.startswith(prefix)}
    others = {k: v for k, v in train.extras.items() if not k.startswith(prefix)}
    start = clock.seconds()
    earlier_steps = Pipeline([*whole.steps[:-1], ("last", "passthrough")]) if prefix else None
    X = (
        train.X
        if earlier_steps is None
        else earlier_steps.fit_transform(train.X, train.y, **others)
    )
    # A user's scorer may look inside the pipeline or at the raw rows; the others see predictions.
    if earlier_steps is not None and all(map(_is_builtin, plan.scorers.values())):
        test = test._replace(X=earlier_steps.transform(test.X))
        if plan.scores_training_rows:
            train = train._replace(X=earlier_steps.transform(train.X))
        earlier_steps = None
    values = [plan.candidates[index][group.parameter] for index in group.members]
    for position, model in last._sweep(
        group.parameter.removeprefix(prefix), values, X, train.y, **own
    ):
        seconds = clock.seconds() - start
        if earlier_steps is not None:
            model = Pipeline([*earlier_steps.steps[:-1], (whole.steps[-1][0], model)])
        trial = _judge(plan, group.members[position], model, train, test, strict=True)
        yield trial._replace(fit_seconds=seconds)
        start = clock.seconds()


def run_trials(plan: Plan, data: Rows, task: tuple[Group, Fold]) -> list[Trial]:
    group, fold = task
    if len(group.members) > 1:
        # After any failure, plain fits find out which candidates are at fault, and report it.
        with contextlib.suppress(Exception):
            trials = list(_shared_trials(plan, group, data, fold))
            share = sum(trial.fit_seconds for trial in trials) / len(trials)
            return [trial._replace(fit_seconds=share) for trial in trials]
    return [_plain_trial(plan, index, data, fold) for index in group.members]
