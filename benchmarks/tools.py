"""What surrounds the classifiers: metrics, the imputer, and searches that share work."""

import importlib
from typing import ClassVar

import numpy as np
from sklearn.datasets import make_classification

from fastclf._cli.race import MODELS

from .contenders import MOST_ROWS, skip_unless

_LIBRARIES = ["fastclf", "sklearn"]
_GRIDS = {
    "knn": {"n_neighbors": list(range(1, 20, 2))},
    "tree": {"max_depth": list(range(2, 22, 2))},
    "forest": {"n_estimators": list(range(10, 110, 10))},
    "logistic": {"C": np.logspace(-3, 2, 10).tolist()},
    "svc": {"C": np.logspace(-1, 1, 10).tolist()},
}


class _Brief:
    rounds = 1
    repeat = (1, 10, 2.0)
    warmup_time = 0


class Metrics(_Brief):
    params: ClassVar = [
        ["confusion_matrix", "f1_score", "matthews_corrcoef", "roc_auc_score"],
        [1_000, 1_000_000],
        _LIBRARIES,
    ]
    param_names: ClassVar = ["metric", "rows", "library"]

    def setup(self, metric: str, rows: int, library: str) -> None:
        generator = np.random.default_rng(0)
        self.actual = generator.integers(2, size=rows)
        scores = self.actual + generator.normal(size=rows)
        self.answers = scores if metric == "roc_auc_score" else (scores > 0.5).astype(int)
        self.function = getattr(importlib.import_module(f"{library}.metrics"), metric)
        self.time_metric()

    def time_metric(self, *_: object) -> None:
        self.function(self.actual, self.answers)


class Imputer(_Brief):
    """Twenty columns, with a tenth of the cells missing."""

    params: ClassVar = [[2_000, 20_000], _LIBRARIES]
    param_names: ClassVar = ["rows", "library"]

    def setup(self, rows: int, library: str) -> None:
        skip_unless(rows <= MOST_ROWS)
        generator = np.random.default_rng(0)
        self.X = generator.normal(size=(rows, 20))
        self.X[generator.random(self.X.shape) < 0.1] = np.nan
        self.imputer = importlib.import_module(f"{library}.impute").KNNImputer()
        self.imputer.fit_transform(self.X[:500])

    def time_fit_transform(self, *_: object) -> None:
        self.imputer.fit_transform(self.X)


class Search(_Brief):
    """Each library's search, over ten values and five folds of fastclf's estimator."""

    params: ClassVar = [list(_GRIDS), _LIBRARIES]
    param_names: ClassVar = ["model", "search"]

    def setup(self, model: str, search: str) -> None:
        self.data = make_classification(5_000, 20, n_informative=10, random_state=0)
        kind = importlib.import_module(f"{search}.model_selection").GridSearchCV
        self.search = kind(MODELS[model].build(), _GRIDS[model])
        self.time_search()

    def time_search(self, *_: object) -> None:
        self.search.fit(*self.data)
