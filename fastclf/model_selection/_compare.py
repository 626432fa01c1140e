"""Cross-validating every family on one table."""

import math
import pickle
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags, indexable

import fastclf
from fastclf import metrics
from fastclf._compute import Array, clock
from fastclf._compute.threads import OutOfTime, raise_if_cancelled, time_limit
from fastclf._estimator import parameters as rules
from fastclf._estimator.distribute import on_cluster, spread
from fastclf._estimator.labels import as_labels, encode_labels
from fastclf._estimator.progress import Report, progress
from fastclf._estimator.tables import TableEstimator
from fastclf.model_selection._comparison import METRICS, Comparison, Outcome
from fastclf.model_selection._folds import Fold, Rows, split_rows
from fastclf.model_selection._prepare import TablePreparer


def _every_family(is_sparse: bool, seed: int, n_jobs: int | None) -> list[Any]:
    """The quick ones first, so that what they leave of a time budget goes to the slow ones."""
    families = [
        fastclf.MultinomialNB() if is_sparse else fastclf.GaussianNB(),
        fastclf.LinearDiscriminantAnalysis(),
        fastclf.QuadraticDiscriminantAnalysis(reg_param=0.01),  # indicators are collinear
        fastclf.DecisionTreeClassifier(random_state=seed),
        fastclf.LogisticRegression(),
        fastclf.KNeighborsClassifier(),
        fastclf.RandomForestClassifier(random_state=seed),
        fastclf.MLPClassifier(random_state=seed),
        fastclf.SVC(),
    ]
    return [family.set_params(n_jobs=n_jobs) for family in families]


def _with_preparation(estimator: Any) -> Pipeline:
    if isinstance(estimator, Pipeline):
        return estimator
    needs = get_tags(estimator).input_tags
    if isinstance(estimator, TableEstimator) or needs.pairwise:
        return Pipeline([("model", estimator)])
    return Pipeline(
        [("prepare", TablePreparer(scale=not needs.positive_only)), ("model", estimator)]
    )


def _named_pipelines(estimators: Any) -> dict[str, Pipeline]:
    is_named = isinstance(estimators, Mapping)
    models = list(estimators.values() if is_named else estimators)
    if not models or not all(hasattr(m, "fit") and not isinstance(m, type) for m in models):
        raise ValueError("estimators must be a list or a dict of estimators, such as [SVC()].")
    pipelines = [_with_preparation(model) for model in models]
    if is_named:
        return dict(zip(map(str, estimators), pipelines, strict=True))
    names = [type(pipeline[-1]).__name__ for pipeline in pipelines]
    return {
        name if names.count(name) == 1 else f"{name} {names[: at + 1].count(name)}": pipelines[at]
        for at, name in enumerate(names)
    }


def _macro_auc(model: Pipeline, test: Rows) -> float:
    """The mean one-vs-rest AUC over the classes that the fold can judge."""
    method = getattr(model, "predict_proba", None) or getattr(model, "decision_function", None)
    if method is None:
        return math.nan
    scores = method(test.X)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    if scores.shape[1] != len(model.classes_):
        return math.nan
    areas = [
        metrics.roc_auc_score(is_member, column)
        for label, column in zip(model.classes_, scores.T, strict=True)
        if 0 < (is_member := test.y == label).sum() < len(test.y)
    ]
    return float(np.mean(areas)) if areas else math.nan


class _Task(NamedTuple):
    pipeline: Pipeline
    fold: Fold
    seconds: float


def _measure(pipeline: Pipeline, train: Rows, test: Rows, scorer: Any) -> dict[str, float]:
    start = clock.seconds()
    raise_if_cancelled()
    model = clone(pipeline).fit(train.X, train.y)
    fitted = clock.seconds()
    predicted = model.predict(test.X)
    figures = {"fit_seconds": fitted - start, "predict_seconds": clock.seconds() - fitted}
    if scorer is not None:
        figures["score"] = scorer(model, test.X, test.y)
    try:
        figures["size_bytes"] = len(pickle.dumps(model))
    except (AttributeError, TypeError, pickle.PicklingError):
        figures["size_bytes"] = math.nan
    return figures | {
        "accuracy": metrics.accuracy_score(test.y, predicted),
        "f1_macro": metrics.f1_score(test.y, predicted, average="macro", zero_division=0),
        "mcc": metrics.matthews_corrcoef(test.y, predicted),
        "auc": _macro_auc(model, test),
    }


def _run_fold(data: Rows, scorer: Any, task: _Task) -> Outcome:
    try:
        with (
            warnings.catch_warnings(record=True, action="always") as caught,
            time_limit(task.seconds),
        ):
            figures = _measure(task.pipeline, *split_rows(task.pipeline, data, task.fold), scorer)
    except OutOfTime:
        return Outcome("out of time", {}, "Stopped at its share of time_budget.")
    except Exception as error:
        return Outcome("failed", {}, f"{type(error).__name__}: {error}")
    return Outcome(
        "ok", figures, f"{caught[0].category.__name__}: {caught[0].message}" if caught else ""
    )


def _run_in_turn(
    pipelines: list[Pipeline],
    shared: tuple[Rows, Any],
    folds: list[Fold],
    budget: float,
    report: Report,
) -> list[list[Outcome]]:
    """One fit at a time on all cores, so that the times are those a user would see."""
    end = clock.seconds() + budget
    outcomes: list[list[Outcome]] = []
    for position, pipeline in enumerate(pipelines):
        own_end = clock.seconds() + (end - clock.seconds()) / (len(pipelines) - position)
        outcomes.append([])
        for fold in folds:
            outcome = _run_fold(*shared, _Task(pipeline, fold, own_end - clock.seconds()))
            outcomes[-1].append(outcome)
            report(position * len(folds) + len(outcomes[-1]), model=type(pipeline[-1]).__name__)
            if outcome.status != "ok":
                break
    report(len(pipelines) * len(folds))
    return outcomes


def _run_on_cluster(
    pipelines: list[Pipeline],
    shared: tuple[Rows, Any],
    folds: list[Fold],
    budget: float,
    report: Report,
) -> list[list[Outcome]]:
    seconds = budget / (len(pipelines) * len(folds))
    tasks = [_Task(pipeline, fold, seconds) for pipeline in pipelines for fold in folds]
    outcomes = spread(_run_fold, shared, tasks, report=report)
    return [outcomes[at : at + len(folds)] for at in range(0, len(tasks), len(folds))]


def _make_folds(cv: Any, X: Any, codes: Array, groups: Any, seed: int) -> list[Fold]:
    if isinstance(cv, int | np.integer):
        if groups is not None:
            raise ValueError("groups needs a splitter that uses it, such as cv=GroupKFold(5).")
        cv = StratifiedKFold(cv, shuffle=True, random_state=seed)
    folds = [Fold(*sides) for sides in check_cv(cv, codes, classifier=True).split(X, codes, groups)]
    if not folds:
        raise ValueError("cv gave no folds.")
    return folds


def compare(
    X: Any,
    y: Any,
    *,
    estimators: Any = None,
    cv: Any = 5,
    groups: Any = None,
    scoring: Any = "accuracy",
    time_budget: float | None = None,
    random_state: int | np.random.RandomState | None = 0,
    n_jobs: int | None = None,
    verbose: int = 1,
) -> Comparison:
    """Cross-validate every family on a table, and rank them.

    Models that need complete, scaled numbers get a `TablePreparer`, fitted inside each fold.
    A model that fails or runs out of time stays in the table, with the reason.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        Text, categories and missing cells are welcome.
    y : array-like of shape (n_samples,)
        The class labels.
    estimators : list or dict of estimators, default=None
        The models, from any library; a dict names them. Pipelines are taken as they are.
        None means one of each family.
    cv : int, splitter or iterable, default=5
        The folds; an integer means that many, stratified and shuffled.
    groups : array-like of shape (n_samples,), default=None
        For a splitter that keeps groups together.
    scoring : str or callable, default="accuracy"
        What to rank by: "accuracy", "f1_macro", "mcc", "auc", or any scikit-learn scorer.
    time_budget : float, default=None
        Seconds for all cross-validation; each model gets an equal share of what is left.
        Compilation and the final fit do not count, and other libraries' models are stopped only
        between folds.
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
    X, y = indexable(X, as_labels(y))
    classes, codes = encode_labels(y)
    if len(classes) < 2:
        raise ValueError("y needs at least two classes for there to be anything to compare.")
    seed = rules.draw_seed(random_state)
    if estimators is None:
        TablePreparer().fit(X)  # a fault in the table is reported once, not once per model
        estimators = _every_family(sparse.issparse(X), seed, n_jobs)
    pipelines = _named_pipelines(estimators)
    scorer = None if scoring in METRICS else check_scoring(scoring=scoring)
    folds = _make_folds(cv, X, codes, groups, seed)

    run = _run_on_cluster if on_cluster() else _run_in_turn
    data = Rows(X, classes[codes], {})
    with progress(verbose, "compare", len(pipelines) * len(folds), "fold") as report:
        outcomes = run(
            list(pipelines.values()), (data, scorer), folds, time_budget or math.inf, report
        )
    ranked_by = scoring if scorer is None else "score"
    comparison = Comparison(dict(zip(pipelines, outcomes, strict=True)), ranked_by)
    if comparison.best_name_ is not None:
        comparison.best_estimator_ = clone(pipelines[comparison.best_name_]).fit(data.X, data.y)
    return comparison
