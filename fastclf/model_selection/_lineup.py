"""The models that `compare` tries, each behind the preparation that it needs."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

import fastclf
from fastclf._estimator.indexing import Data
from fastclf._estimator.tables import TableEstimator
from fastclf.model_selection._prepare import TablePreparer
from fastclf.model_selection._words import free_text_columns

Estimators: TypeAlias = Iterable[BaseEstimator] | Mapping[str, BaseEstimator]


def every_family(X: Data, seed: int, n_jobs: int | None) -> list[BaseEstimator]:
    """Those that suit X, the quick ones first."""
    is_sparse = sparse.issparse(X)
    if not is_sparse:
        simplest = [
            fastclf.GaussianNB(),
            fastclf.LinearDiscriminantAnalysis(),
            fastclf.QuadraticDiscriminantAnalysis(reg_param=0.01),  # indicators are collinear
        ]
    elif (X.tocsr().data < 0).any():
        simplest = [fastclf.BernoulliNB(), fastclf.RidgeClassifier()]
    else:
        simplest = [fastclf.MultinomialNB(), fastclf.ComplementNB(), fastclf.RidgeClassifier()]
    families = [
        *simplest,
        *([fastclf.LinearSVC(random_state=seed)] if is_sparse else []),
        fastclf.DecisionTreeClassifier(random_state=seed),
        fastclf.LogisticRegression(),
        fastclf.HistGradientBoostingClassifier(random_state=seed),
        fastclf.ExtraTreesClassifier(random_state=seed),
        fastclf.RandomForestClassifier(random_state=seed),
        fastclf.KNeighborsClassifier(metric="cosine" if is_sparse else "minkowski"),
        fastclf.MLPClassifier(random_state=seed),
        fastclf.SVC(),
    ]
    return [family.set_params(n_jobs=n_jobs) for family in families]


def _with_preparation(estimator: BaseEstimator, text_columns: list[int]) -> Pipeline:
    if isinstance(estimator, Pipeline):
        return estimator
    needs = get_tags(estimator).input_tags
    takes_tables = isinstance(estimator, TableEstimator) and (needs.categorical or not text_columns)
    if takes_tables or needs.pairwise:
        return Pipeline([("model", estimator)])
    preparer = TablePreparer(scale=not needs.positive_only)
    if text_columns:
        preparer.set_params(text_features=text_columns, sparse_output=needs.sparse)
    return Pipeline([("prepare", preparer), ("model", estimator)])


def named_pipelines(estimators: Estimators, X: Data) -> dict[str, Pipeline]:
    models = list(estimators.values() if isinstance(estimators, Mapping) else estimators)
    if not models or not all(hasattr(m, "fit") and not isinstance(m, type) for m in models):
        raise ValueError("estimators must be a list or a dict of estimators, such as [SVC()].")
    text_columns = [] if all(isinstance(m, Pipeline) for m in models) else free_text_columns(X)
    pipelines = [_with_preparation(model, text_columns) for model in models]
    if isinstance(estimators, Mapping):
        return dict(zip(map(str, estimators), pipelines, strict=True))
    names = [type(pipeline[-1]).__name__ for pipeline in pipelines]
    return {
        name if names.count(name) == 1 else f"{name} {names[: at + 1].count(name)}": pipelines[at]
        for at, name in enumerate(names)
    }
