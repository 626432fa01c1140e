"""Cross-validation of one estimator."""

import numpy as np
from sklearn.base import BaseEstimator

from fastclf._compute import Array
from fastclf._estimator import parameters as rules
from fastclf._estimator.indexing import Data, Params
from fastclf.model_selection._engine import RULES, Engine
from fastclf.model_selection._folds import Fold, Splitter
from fastclf.model_selection._scoring import SEVERAL, Scorer, Scoring, named_scorers
from fastclf.model_selection._trials import Experiment, is_routing

_RULES = RULES | {"return_estimator": rules.FLAG, "return_indices": rules.FLAG}


def cross_validate(
    estimator: BaseEstimator,
    X: Data,
    y: Data = None,
    *,
    groups: Data = None,
    scoring: Scoring = None,
    cv: Splitter = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Params | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = np.nan,
) -> dict[str, Data]:
    """Fit a copy of the estimator on each fold, side by side, and score it on the rows left out.

    Parameters
    ----------
    estimator : estimator
        Any estimator or pipeline.
    X, y : array-like
        The data, as the estimator takes it.
    groups : array-like of shape (n_samples,), default=None
        For a splitter that keeps groups together.
    scoring : str, callable, list, tuple or dict, default=None
        One scorer or several: scikit-learn's, "auc" or "mcc". None uses the estimator's `score`.
    cv : int, splitter or iterable, default=None
        The folds; None means five, stratified for a classifier.
    n_jobs : int, default=None
        Threads; None uses all permitted cores.
    verbose : int, default=0
        Show a progress bar.
    params : dict, default=None
        Further arguments of `fit`. With metadata routing on, also of the scorers and the splitter.
    pre_dispatch : int or str, default="2*n_jobs"
        An integer limits the folds held in memory, and so the number of jobs.
    return_train_score, return_estimator, return_indices : bool, default=False
        Also give the scores on the training rows, the fitted models, and the folds.
    error_score : "raise" or float, default=nan
        The score of a fold whose fit fails.

    Returns
    -------
    dict
        For each fold: "fit_time", "score_time", and "test_score" or, with several scorers,
        "test_" and each one's name; if asked, "train_..." likewise, "estimator" and "indices".
    """
    arguments = locals()
    for name, rule in _RULES.items():
        rule.check(name, arguments[name], "cross_validate")
    if groups is not None and is_routing():
        raise ValueError("With metadata routing on, `groups` goes into the dict `params`.")
    params = {**(params or {}), **({} if groups is None else {"groups": groups})}
    scorers = named_scorers(estimator, scoring)
    experiment = Experiment(
        estimator, [{}], scorers, return_train_score, error_score, keeps_models=return_estimator
    )
    engine = Engine("cross_validate", cv, n_jobs, pre_dispatch, verbose)
    results = engine.run(experiment, X, y, params)
    table: dict[str, Data] = {name: times[0] for name, times in results.times().items()}
    if return_estimator:
        table["estimator"] = [trial.model for trial in results.trials]
    if return_indices:
        table["indices"] = dict(zip(Fold._fields, zip(*results.folds, strict=True), strict=True))
    return table | {name: scores[0] for name, scores in results.scores().items()}


def cross_val_score(
    estimator: BaseEstimator,
    X: Data,
    y: Data = None,
    *,
    groups: Data = None,
    scoring: str | Scorer | None = None,
    cv: Splitter = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Params | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: float | str = np.nan,
) -> Array:
    """The score on each fold: `cross_validate` with one scorer, whose arguments it takes.

    Returns
    -------
    ndarray of shape (n_folds,)
    """
    if isinstance(scoring, SEVERAL):
        raise rules.ParameterError(
            "cross_val_score takes one scoring; cross_validate takes several."
        )
    table = cross_validate(
        estimator,
        X,
        y,
        groups=groups,
        scoring=scoring,
        cv=cv,
        n_jobs=n_jobs,
        verbose=verbose,
        params=params,
        pre_dispatch=pre_dispatch,
        error_score=error_score,
    )
    if "test_score" not in table:
        raise ValueError("scoring must return a number; cross_validate takes a dict of them.")
    return table["test_score"]
