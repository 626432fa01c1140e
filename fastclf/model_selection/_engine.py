"""Cross-validation of candidates, under the searches and `cross_validate`."""

from collections import Counter
from typing import NamedTuple

from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastclf._estimator import parameters as rules
from fastclf._estimator.distribute import count_jobs, is_thread_safe, spread
from fastclf._estimator.indexing import Data, Params
from fastclf._estimator.labels import as_array
from fastclf._estimator.lazy import refuse_dask
from fastclf._estimator.progress import progress
from fastclf._estimator.state import MODEL, NUMBER
from fastclf._warnings import warn
from fastclf.model_selection._folds import Dataset, Splitter, make_folds
from fastclf.model_selection._results import Results
from fastclf.model_selection._scoring import SCORING, Scorer
from fastclf.model_selection._trials import (
    Experiment,
    Trial,
    group_candidates,
    is_routing,
    run_trials,
)

RULES = {
    "estimator": MODEL,
    "scoring": SCORING,
    "n_jobs": rules.N_JOBS,
    "verbose": rules.VERBOSE,
    "pre_dispatch": rules.integer(1) | rules.instance(str, "an expression in n_jobs"),
    "error_score": rules.one_of("raise") | NUMBER,
    "return_train_score": rules.FLAG,
}


def make_router(
    owner: str, estimator: BaseEstimator, scorers: dict[str, Scorer], cv: Splitter
) -> MetadataRouter:
    def mapping(callee: str) -> MethodMapping:
        return MethodMapping().add(caller="fit", callee=callee)

    router = MetadataRouter(owner=owner).add(estimator=estimator, method_mapping=mapping("fit"))
    router.add(splitter=cv, method_mapping=mapping("split"))
    scoring = mapping("score").add(caller="score", callee="score")
    return router.add(method_mapping=scoring, **{f"scorer {n}": s for n, s in scorers.items()})


def _route(
    owner: str, experiment: Experiment, cv: Splitter, params: Params
) -> tuple[Params, dict[str, Params], Params]:
    """Those of `params` that go to the fits, to each scorer, and to the splitter."""
    scorers = experiment.scorers
    if params and is_routing():
        router = make_router(owner, experiment.estimator, scorers, cv)
        routed = process_routing(router, "fit", **params)
        score: dict[str, Params] = {n: dict(routed[f"scorer {n}"]["score"]) for n in scorers}
        return dict(routed["estimator"]["fit"]), score, dict(routed["splitter"]["split"])
    fit = {name: value for name, value in params.items() if name != "groups"}
    weights = fit.get("sample_weight") if experiment.weighs_scores else None
    score = {} if weights is None else {name: {"sample_weight": weights} for name in scorers}
    return fit, score, {"groups": params.get("groups")}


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


class Engine(NamedTuple):
    """How the folds are made and run. It stays here, while an `Experiment` travels to workers."""

    owner: str
    cv: Splitter
    n_jobs: int | None
    pre_dispatch: int | str
    verbose: int

    def run(self, experiment: Experiment, X: Data, y: Data, params: Params) -> Results:
        refuse_dask(X, self.owner)
        fit_params, score_params, split_params = _route(self.owner, experiment, self.cv, params)
        is_columnar = type(y).__module__.startswith(("pyarrow", "polars"))
        X, y = indexable(X, as_array(y) if is_columnar else y)
        folds = make_folds(self.cv, X, y, is_classifier(experiment.estimator), split_params)
        data, groups = Dataset(X, y, fit_params, score_params), group_candidates(experiment)
        tasks = [(group, fold) for group in groups for fold in folds]
        threads = all(is_thread_safe(experiment.model(group.members[0])) for group in groups)
        n_jobs, limit = self.n_jobs, self.pre_dispatch
        if not isinstance(limit, str) and limit < count_jobs(n_jobs, threads):
            n_jobs = limit
        with progress(self.verbose, self.owner, len(tasks), "fold") as report:
            done = spread(run_trials, (experiment, data), tasks, n_jobs, report, threads=threads)
        flat = [trial for trials in done for trial in trials]
        _report_failures(flat, experiment.error_score)
        return Results(experiment, data, folds, sorted(flat, key=lambda trial: trial.candidate))
