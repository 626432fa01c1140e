"""Grid search and random search, with scikit-learn's interface."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid, ParameterSampler

from fastclf._estimator import parameters as rules
from fastclf._typing import Seed
from fastclf.model_selection._folds import Splitter
from fastclf.model_selection._scoring import Scoring
from fastclf.model_selection._search_base import BaseSearch, Refit
from fastclf.model_selection._trials import Candidate

Space: TypeAlias = Mapping[str, object] | Sequence[Mapping[str, object]]

_SPACE = rules.instance((Mapping, list), "a dict or a list of dicts")


class GridSearchCV(BaseSearch):
    """Cross-validate every combination of parameter values, sharing work between them.

    When the estimator, or a pipeline's last step, is fastclf's, one fit serves a whole axis of
    the grid where its family allows. The scores are those of separate fits, to the solver's
    tolerance.

    Parameters
    ----------
    estimator : estimator
        Any estimator or pipeline.
    param_grid : dict or list of dicts
        The values to try for each parameter name.
    scoring : str, callable, list, tuple or dict, default=None
        One scorer or several: scikit-learn's, "auc" or "mcc". None uses the estimator's `score`.
    n_jobs : int, default=None
        Threads; None uses all permitted cores.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows; with several scorers, the one that
        decides; or a function from `cv_results_` to the best index.
    cv : int, splitter or iterable, default=None
        The folds; None means five, stratified for a classifier.
    verbose : int, default=0
        Show a progress bar.
    pre_dispatch : int or str, default="2*n_jobs"
        An upper limit on the folds held in memory. Only running folds are held, so an integer
        limits the number of jobs.
    error_score : "raise" or float, default=nan
        The score of a candidate whose fit fails.
    return_train_score : bool, default=False
        Also score the training rows.

    Attributes
    ----------
    cv_results_ : dict of arrays
        As scikit-learn's. The time of a shared fit is divided equally among its candidates.
    best_estimator_, best_score_, best_params_, best_index_
        The winner, refitted on all rows, with its mean score, parameters and position.
    scorer_, n_splits_, refit_time_, multimetric_, classes_, n_features_in_, feature_names_in_
        As scikit-learn's.
    """

    _rules: ClassVar = BaseSearch._rules | {"param_grid": _SPACE}

    def __init__(
        self,
        estimator: BaseEstimator,
        param_grid: Space,
        *,
        scoring: Scoring = None,
        n_jobs: int | None = None,
        refit: Refit = True,
        cv: Splitter = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.refit = refit
        self.cv = cv
        self.verbose = verbose
        self.pre_dispatch = pre_dispatch
        self.error_score = error_score
        self.return_train_score = return_train_score

    def _candidates(self) -> list[Candidate]:
        return list(ParameterGrid(self.param_grid))


class RandomizedSearchCV(BaseSearch):
    """Cross-validate combinations of parameter values that are drawn at random.

    The draws are scikit-learn's for the same `random_state`. Candidates share work as in
    `GridSearchCV`.

    Parameters
    ----------
    estimator : estimator
        Any estimator or pipeline.
    param_distributions : dict or list of dicts
        For each parameter name, a list of values or a distribution of `scipy.stats`.
    n_iter : int, default=10
        The number of candidates.
    random_state : int, RandomState or None, default=None
        Seeds the draws.
    scoring, n_jobs, refit, cv, verbose, pre_dispatch, error_score, return_train_score
        As for `GridSearchCV`, whose attributes it has too.
    """

    _rules: ClassVar = BaseSearch._rules | {
        "param_distributions": _SPACE,
        "n_iter": rules.integer(1),
        "random_state": rules.RANDOM_STATE,
    }

    def __init__(
        self,
        estimator: BaseEstimator,
        param_distributions: Space,
        *,
        n_iter: int = 10,
        scoring: Scoring = None,
        n_jobs: int | None = None,
        refit: Refit = True,
        cv: Splitter = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Seed = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.random_state = random_state
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.refit = refit
        self.cv = cv
        self.verbose = verbose
        self.pre_dispatch = pre_dispatch
        self.error_score = error_score
        self.return_train_score = return_train_score

    def _candidates(self) -> list[Candidate]:
        space, seed = self.param_distributions, self.random_state
        return list(ParameterSampler(space, self.n_iter, random_state=seed))
