"""Fitting and scoring candidates on one fold, sharing work where a family offers to."""

import logging
import traceback
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

from fastclf._compute import clock
from fastclf._estimator import stored
from fastclf._warnings import warn
from fastclf.model_selection._folds import Dataset, Fold
from fastclf.model_selection._scoring import Scorer, apply_scorer, sees_only_predictions

Candidate: TypeAlias = dict[str, object]  # values by parameter name

_log = logging.getLogger(__name__)


class CandidateGroup(NamedTuple):
    """Candidates that differ only in `parameter`, along which one fit can serve them all."""

    parameter: str
    members: list[int]


class Experiment(NamedTuple):
    estimator: BaseEstimator
    candidates: list[Candidate]
    scorers: dict[str, Scorer]
    scores_training_rows: bool
    error_score: float | str
    weighs_scores: bool = False  # by the fits' `sample_weight`, unless metadata is routed
    keeps_models: bool = False

    def model(self, index: int) -> BaseEstimator:
        return clone(self.estimator).set_params(**clone(self.candidates[index], safe=False))


class Trial(NamedTuple):
    candidate: int
    fit_seconds: float
    score_seconds: float
    scores: dict[str, dict[str, float]]  # by side, "test" or "train", then by scorer
    error: str | None = None
    model: BaseEstimator | None = None


def is_routing() -> bool:
    return sklearn.get_config()["enable_metadata_routing"]


def _last_step(estimator: BaseEstimator) -> tuple[str, BaseEstimator]:
    """The prefix of the final estimator's parameters, and that estimator."""
    if type(estimator) is Pipeline:
        return f"{estimator.steps[-1][0]}__", estimator.steps[-1][1]
    return "", estimator


def _identity(value: object) -> Hashable:
    return repr(value) if np.isscalar(value) else id(value)


def group_candidates(experiment: Experiment) -> list[CandidateGroup]:
    """Group by the most varied of the parameters that the final estimator can sweep."""
    values = defaultdict(set)
    for candidate in experiment.candidates:
        for name, value in candidate.items():
            values[name].add(_identity(value))
    groups: dict[Hashable, CandidateGroup] = {}
    for index, candidate in enumerate(experiment.candidates):
        prefix, last = _last_step(experiment.model(index))
        sweepable = [
            prefix + name
            for name in (last._sweep_parameters if stored.is_ours(last) else ())
            if prefix + name in candidate and last._rules[name].accepts(candidate[prefix + name])
        ]
        swept = max(sweepable, key=lambda name: len(values[name]), default="")
        others = [(name, _identity(value)) for name, value in candidate.items() if name != swept]
        key = (swept, *others) if swept else index
        groups.setdefault(key, CandidateGroup(swept, [])).members.append(index)
    return list(groups.values())


def _scores(
    scorers: dict[str, Scorer], model: BaseEstimator, data: Dataset, strict: bool
) -> dict[str, float]:
    scores = {}
    are_plain = not data.score_params and all(map(sees_only_predictions, scorers.values()))
    if len(scorers) > 1 and are_plain:
        # Together they ask the model once. One that fails gives text, and is tried again below.
        together = check_scoring(scoring=scorers, raise_exc=strict)
        found = together(model, data.X, *(() if data.y is None else (data.y,)))
        scores = {name: score for name, score in found.items() if not isinstance(score, str)}
    for name, scorer in scorers.items():
        if name in scores:
            continue
        try:
            score = apply_scorer(scorer, model, data.X, data.y, data.score_params.get(name, {}))
        except Exception:
            if strict:
                raise
            warn(f"Scoring failed, so {name} is error_score here:\n{traceback.format_exc()}")
        else:
            scores.update(score if isinstance(score, dict) else {name: score})
    for name, score in scores.items():
        if np.asarray(score).dtype.kind not in "biuf" or np.size(score) != 1:
            raise ValueError(f"scoring must return a number, got {score!r} for {name}.")
    return {name: float(np.asarray(score).item()) for name, score in scores.items()}


def _judge(
    experiment: Experiment, index: int, model: BaseEstimator, train: Dataset, test: Dataset
) -> Trial:
    start, strict = clock.seconds(), experiment.error_score == "raise"
    scores = {"test": _scores(experiment.scorers, model, test, strict)}
    seconds = clock.seconds() - start
    if experiment.scores_training_rows:
        scores["train"] = _scores(experiment.scorers, model, train, strict)
    return Trial(index, 0.0, seconds, scores)


def _plain_trial(experiment: Experiment, index: int, data: Dataset, fold: Fold) -> Trial:
    model = experiment.model(index)
    train, test = data.split(model, fold)
    start = clock.seconds()
    try:
        train.fit(model)
    except Exception:
        if experiment.error_score == "raise":
            raise
        trial = Trial(index, clock.seconds() - start, 0.0, {}, traceback.format_exc())
    else:
        seconds = clock.seconds() - start
        trial = _judge(experiment, index, model, train, test)._replace(fit_seconds=seconds)
    return trial._replace(model=model) if experiment.keeps_models else trial


def _shared_trials(
    experiment: Experiment, group: CandidateGroup, data: Dataset, fold: Fold
) -> Iterator[Trial]:
    whole = experiment.model(group.members[0])
    train, test = data.split(whole, fold)
    prefix, last = _last_step(whole)
    own = {k.removeprefix(prefix): v for k, v in train.fit_params.items() if k.startswith(prefix)}
    others = {k: v for k, v in train.fit_params.items() if not k.startswith(prefix)}
    start = clock.seconds()
    X, earlier_steps = train.X, None
    if prefix:
        earlier_steps = Pipeline([*whole.steps[:-1], ("last", "passthrough")])
        X = earlier_steps.fit_transform(X, train.y, **others)
        if all(map(sees_only_predictions, experiment.scorers.values())):
            test = test._replace(X=earlier_steps.transform(test.X))
            if experiment.scores_training_rows:
                train = train._replace(X=earlier_steps.transform(train.X))
            earlier_steps = None
    values = [experiment.candidates[at][group.parameter] for at in group.members]
    models = last._sweep(group.parameter.removeprefix(prefix), values, X, train.y, **own)
    for position, model in models:
        seconds = clock.seconds() - start
        if earlier_steps is not None:
            model = Pipeline([*earlier_steps.steps[:-1], (whole.steps[-1][0], model)])
        trial = _judge(experiment, group.members[position], model, train, test)
        yield trial._replace(fit_seconds=seconds)
        start = clock.seconds()


def run_trials(
    experiment: Experiment, data: Dataset, task: tuple[CandidateGroup, Fold]
) -> list[Trial]:
    group, fold = task
    is_routed = data.fit_params and is_routing()
    failure = None
    # Which steps get a routed argument, only the pipeline's own fit can tell.
    if len(group.members) > 1 and not (is_routed and type(experiment.estimator) is Pipeline):
        try:
            strict = experiment._replace(error_score="raise")
            trials = list(_shared_trials(strict, group, data, fold))
        except Exception as error:
            failure = error  # plain fits find out which candidates are at fault, and report it
        else:
            share = sum(trial.fit_seconds for trial in trials) / len(trials)
            return [trial._replace(fit_seconds=share) for trial in trials]
    trials = [_plain_trial(experiment, index, data, fold) for index in group.members]
    n_scorers = len(experiment.scorers)
    is_explained = any(t.error or min(map(len, t.scores.values())) < n_scorers for t in trials)
    if failure and not (is_explained and isinstance(failure, ValueError | TypeError)):
        _log.warning("A shared fit failed, so its candidates were fitted apart.", exc_info=failure)
    return trials
