"""Cross-validation of candidates, under the searches and `cross_validate`."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastclf._compute import Array
from fastclf._estimator import parameters as rules
from fastclf._estimator.distribute import count_jobs, is_thread_safe, spread
from fastclf._estimator.indexing import Data, Params
from fastclf._estimator.labels import as_array
from fastclf._estimator.lazy import refuse_dask
from fastclf._estimator.progress import progress
from fastclf._warnings import warn
from fastclf.model_selection._folds import Dataset, Fold, Splitter, make_folds
from fastclf.model_selection._scoring import SCORING, Scorer
from fastclf.model_selection._trials import Experiment, Trial, group_candidates, run_trials

RULES = {
    "estimator": rules.Rule("an estimator", lambda value: hasattr(value, "fit")),
    "scoring": SCORING,
    "n_jobs": rules.N_JOBS,
    "verbose": rules.VERBOSE,
    "pre_dispatch": rules.integer(1) | rules.instance(str, "an expression in n_jobs"),
    "error_score": rules.one_of("raise") | rules.instance((int, float, np.number), "a number"),
    "return_train_score": rules.FLAG,
}


def is_routing() -> bool:
    return sklearn.get_config()["enable_metadata_routing"]


def make_router(
    owner: str, estimator: BaseEstimator, scorers: dict[str, Scorer], cv: Splitter
) -> MetadataRouter:
    def mapping(callee: str) -> MethodMapping:
        return MethodMapping().add(caller="fit", callee=callee)

    router = MetadataRouter(owner=owner).add(estimator=estimator, method_mapping=mapping("fit"))
    router.add(splitter=cv, method_mapping=mapping("split"))
    scoring = mapping("score").add(caller="score", callee="score")
    return router.add(method_mapping=scoring, **{f"scorer {n}": s for n, s in scorers.items()})


def prepare(
    owner: str,
    experiment: Experiment,
    X: Data,
    y: Data,
    cv: Splitter,
    params: Params,
    weigh_scores: bool,
) -> tuple[Dataset, list[Fold]]:
    """The data and its folds, with `params` shared out among the fits, the splitter and scorers."""
    refuse_dask(X, owner)
    estimator, scorers = experiment.estimator, experiment.scorers
    if params and is_routing():
        routed = process_routing(make_router(owner, estimator, scorers, cv), "fit", **params)
        fit, split = dict(routed["estimator"]["fit"]), dict(routed["splitter"]["split"])
        score = {name: dict(routed[f"scorer {name}"]["score"]) for name in scorers}
    else:
        fit = dict(params)
        split = {"groups": fit.pop("groups", None)}
        weights = fit.get("sample_weight") if weigh_scores else None
        score = {} if weights is None else {name: {"sample_weight": weights} for name in scorers}
    is_columnar = type(y).__module__.startswith(("pyarrow", "polars"))
    X, y = indexable(X, as_array(y) if is_columnar else y)
    return Dataset(X, y, fit, score), make_folds(cv, X, y, is_classifier(estimator), split)


class Results(NamedTuple):
    experiment: Experiment
    trials: list[list[Trial]]  # by candidate, then by fold

    def metrics(self, is_callable: bool) -> list[str]:
        """A function may return a dict of scores, whose names show only once it has run."""
        returned = (t.scores.get("test", ()) for row in self.trials for t in row)
        names = list(dict.fromkeys(name for scores in returned for name in scores))
        return names if is_callable and names else list(self.experiment.scorers)

    def sides(self) -> list[str]:
        return ["test", "train"] if self.experiment.scores_training_rows else ["test"]

    def scores(self, side: str, metric: str) -> Array:
        absent = self.experiment.error_score
        table = [[t.scores.get(side, {}).get(metric, absent) for t in row] for row in self.trials]
        return np.array(table, np.float64)

    def seconds(self) -> dict[str, Array]:
        times = np.array([[(t.fit_seconds, t.score_seconds) for t in row] for row in self.trials])
        return {"fit_time": times[..., 0], "score_time": times[..., 1]}


def _report_failures(trials: list[Trial], error_score: float | str) -> None:
    errors = Counter(trial.error for trial in trials if trial.error)
    details = "".join(f"\n{count} with this error:\n{error}" for error, count in errors.items())
    if errors.total() == len(trials):
        raise ValueError(f"All the {len(trials)} fits failed.{details}")
    if errors:
        warn(
            f"{errors.total()} fits failed out of a total of {len(trials)}, and score"
            f" {error_score}; error_score='raise' stops at the first.{details}",
            FitFailedWarning,
        )


def run(
    owner: str,
    experiment: Experiment,
    data: Dataset,
    folds: list[Fold],
    *,
    n_jobs: int | None,
    pre_dispatch: int | str,
    verbose: int,
) -> Results:
    groups = group_candidates(experiment)
    tasks = [(group, fold) for group in groups for fold in folds]
    threads = all(is_thread_safe(experiment.model(group.members[0])) for group in groups)
    if not isinstance(pre_dispatch, str) and pre_dispatch < count_jobs(n_jobs, threads):
        n_jobs = pre_dispatch
    with progress(verbose, owner, len(tasks), "fold") as report:
        outcomes = spread(run_trials, (experiment, data), tasks, n_jobs, report, threads=threads)
    flat = [trial for outcome in outcomes for trial in outcome]
    _report_failures(flat, experiment.error_score)
    trials: list[list[Trial]] = [[] for _ in experiment.candidates]
    for trial in flat:
        trials[trial.candidate].append(trial)
    return Results(experiment, trials)
