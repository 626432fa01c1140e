"""Cross-validating every family on one table."""

import functools
import math
import pickle
import re
import warnings

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.validation import has_fit_parameter

from fastclf._compute import Array, clock
from fastclf._compute.threads import OutOfTime, raise_if_cancelled, time_limit
from fastclf._estimator import parameters as rules
from fastclf._estimator.distribute import on_cluster
from fastclf._estimator.indexing import Data
from fastclf._estimator.labels import as_labels, encode_labels
from fastclf._estimator.lazy import refuse_dask
from fastclf._estimator.progress import progress
from fastclf._estimator.weights import as_sample_weight
from fastclf._typing import Seed, VectorLike
from fastclf.model_selection._comparison import METRICS, RESERVED_KEYS, Comparison, FoldOutcome
from fastclf.model_selection._folds import Dataset, Splitter, make_folds
from fastclf.model_selection._lineup import Estimators, every_family, named_pipelines
from fastclf.model_selection._prepare import TablePreparer
from fastclf.model_selection._schedule import Task, run_in_turn, run_on_cluster
from fastclf.model_selection._scoring import Figures, Scorer, apply_scorer, as_scorer


def _weights_by_step(pipeline: Pipeline, weights: Array) -> dict[str, Array]:
    """For the model, and for each earlier step that takes weights."""
    *earlier, (last, _) = pipeline.steps
    names = [name for name, step in earlier if has_fit_parameter(step, "sample_weight")]
    return {f"{name}__sample_weight": weights for name in (*names, last)}


def _fit(pipeline: Pipeline, data: Dataset) -> Pipeline:
    weights = data.fit_params.get("sample_weight")
    if weights is None:
        return clone(pipeline).fit(data.X, data.y)
    with sklearn.config_context(enable_metadata_routing=False):
        return clone(pipeline).fit(data.X, data.y, **_weights_by_step(pipeline, weights))


def _measure(
    pipeline: Pipeline, train: Dataset, test: Dataset, scorers: dict[str, Scorer]
) -> dict[str, float]:
    start = clock.seconds()
    raise_if_cancelled()
    model = _fit(pipeline, train)
    fitted = clock.seconds()
    judged = Figures(model, test.X, test.y, test.fit_params.get("sample_weight"))
    judged.answer("predict")
    figures = {"fit_seconds": fitted - start, "predict_seconds": clock.seconds() - fitted}
    try:
        figures["size_bytes"] = len(pickle.dumps(model))
    except (AttributeError, TypeError, pickle.PicklingError):
        figures["size_bytes"] = math.nan
    for name, scorer in scorers.items():
        score = apply_scorer(scorer, model, test.X, test.y, test.fit_params)
        figures[name] = np.asarray(score, float).item()
    return figures | {name: getattr(judged, name)() for name in METRICS}


def _run_fold(data: Dataset, scorers: dict[str, Scorer], task: Task) -> FoldOutcome:
    try:
        with (
            warnings.catch_warnings(record=True, action="always") as caught,
            time_limit(task.seconds),
        ):
            figures = _measure(task.pipeline, *data.split(task.pipeline, task.fold), scorers)
    except OutOfTime:
        return FoldOutcome("out of time", {}, ["It was stopped at its share of time_budget."])
    except Exception as error:
        return FoldOutcome("failed", {}, [f"{type(error).__name__}: {error}"])
    return FoldOutcome("ok", figures, [f"{w.category.__name__}: {w.message}" for w in caught])


def _scorer_name(scoring: str | Scorer) -> str:
    """A function's own name, or that of the metric in `make_scorer(metric, ...)`."""
    if isinstance(scoring, str):
        return scoring
    named = re.match(r"make_scorer\((\w+)", repr(scoring))
    name = named[1] if named else getattr(scoring, "__name__", "")
    if named and "greater_is_better=False" in repr(scoring):
        name = f"neg_{name}"
    return name if name.isidentifier() and name not in RESERVED_KEYS else "score"


def compare(
    X: Data,
    y: VectorLike,
    *,
    estimators: Estimators | None = None,
    cv: Splitter = 5,
    groups: VectorLike | None = None,
    sample_weight: VectorLike | None = None,
    scoring: str | Scorer = "accuracy",
    time_budget: float | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    verbose: int = 1,
) -> Comparison:
    """Cross-validate every family on a table, and rank them.

    Models that need complete, scaled numbers get a `TablePreparer`, fitted inside each fold.
    It also turns columns of free text into TF-IDF weights.
    A model that fails or runs out of time stays in the table, with the reason.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        Text, categories and missing cells are welcome.
    y : array-like of shape (n_samples,)
        The class labels.
    estimators : list or dict of estimators, default=None
        The models, from any library; a dict names them. Pipelines are taken as they are.
        None means one of each family that suits X.
    cv : int, splitter or iterable, default=5
        The folds; an integer means that many, stratified and shuffled.
    groups : array-like of shape (n_samples,), default=None
        For a splitter that keeps groups together.
    sample_weight : array-like of shape (n_samples,), default=None
        What each row counts for, in the fits and in the scores. Default models that take no
        weights are left out.
    scoring : str or callable, default="accuracy"
        What to rank by: "accuracy", "f1_macro", "mcc", "auc", "average_precision", or any
        scikit-learn scorer, such as "neg_log_loss".
    time_budget : float, default=None
        Seconds for all cross-validation. Fits on samples tell the quick models, which go first,
        from those that cannot finish, which are not started. Compilation and the final fit do
        not count, and other libraries' models are stopped only between fits.
    random_state : int, RandomState or None, default=0
        Seeds the folds and the default models.
    n_jobs : int, default=None
        Threads for the default models; None uses all permitted cores.
    verbose : int, default=1
        Show a progress bar.

    Returns
    -------
    Comparison
        The ranked table, and the best pipeline fitted on all rows.
    """
    (rules.NONE | rules.real(0, ends="(]")).check("time_budget", time_budget, "compare")
    (rules.CALLABLE | rules.instance(str, "a name")).check("scoring", scoring, "compare")
    rules.RANDOM_STATE.check("random_state", random_state, "compare")
    rules.N_JOBS.check("n_jobs", n_jobs, "compare")
    refuse_dask(X, "compare")
    X, labels = indexable(X, as_labels(y))
    classes, codes = encode_labels(labels)
    if len(classes) < 2:
        raise ValueError("y needs at least two classes for there to be anything to compare.")
    seed = rules.draw_seed(random_state)
    weights = as_sample_weight(sample_weight, len(codes))
    data = Dataset(X, classes[codes], {} if weights is None else {"sample_weight": weights}, {})
    if estimators is None:
        with warnings.catch_warnings(action="ignore"):  # the models' notes will have them
            TablePreparer().fit(X)  # a fault in the table is reported once, not once per model
        estimators = [
            model
            for model in every_family(X, seed, n_jobs)
            if weights is None or has_fit_parameter(model, "sample_weight")
        ]
    pipelines = named_pipelines(estimators, X)
    if isinstance(cv, int | np.integer):
        if groups is not None:
            raise ValueError("groups needs a splitter that uses it, such as cv=GroupKFold(5).")
        cv = StratifiedKFold(cv, shuffle=True, random_state=seed)
    folds = make_folds(cv, X, codes, True, {"groups": groups})
    ranked_by, commonest = _scorer_name(scoring), Pipeline([("model", DummyClassifier())])
    is_figure = ranked_by in METRICS and ranked_by != "log_loss"
    scorers = {} if is_figure else {ranked_by: as_scorer(commonest, scoring)}
    run = functools.partial(_run_fold, data, scorers)

    models, budget = list(pipelines.values()), time_budget or math.inf
    with progress(verbose, "compare", len(models) * len(folds), "fold") as report:
        if on_cluster():
            outcomes = run_on_cluster(run, models, folds, budget, report)
        else:
            outcomes = run_in_turn(run, models, folds, budget, seed, report)
    baseline = [run(Task(commonest, fold, math.inf)) for fold in folds]
    comparison = Comparison(dict(zip(pipelines, outcomes, strict=True)), baseline, ranked_by)
    if comparison.best_name_ is not None:
        comparison.best_estimator_ = _fit(pipelines[comparison.best_name_], data)
    return comparison
