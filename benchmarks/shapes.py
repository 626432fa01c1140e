"""How the times grow with features, classes and threads, and what one row costs."""

import warnings
from typing import Any, ClassVar

from sklearn.datasets import make_classification
from sklearn.preprocessing import minmax_scale

from fastclf._cli.race import MODELS
from fastclf._compute.threads import permitted_threads

from .contenders import MOST_ROWS, skip_unless

FAMILIES = ["tree", "forest", "knn", "logistic", "gaussian-nb", "qda", "svc", "mlp"]
_ROWS = min(MOST_ROWS // 5, 10_000)


def fitted(model: str, library: str, X: Any, y: Any, **parameters: Any) -> Any:
    """Fitted and used once, which keeps compilation out of the timings."""
    warnings.simplefilter("ignore")
    estimator = MODELS[model].build(library).set_params(**parameters)
    if model == "mlp":
        estimator.set_params(max_iter=10)  # the same epochs for both libraries
    estimator.fit(X, y).predict(X)
    return estimator


def _clusters(rows: int, features: int = 20, classes: int = 2) -> tuple[Any, Any]:
    informative = min(features, 10)
    X, y = make_classification(
        rows, features, n_informative=informative, n_redundant=0, n_classes=classes, random_state=0
    )
    return minmax_scale(X), y


class _FitAndPredict:
    rounds = 1
    repeat = (1, 10, 1.0)
    warmup_time = 0
    estimator: Any
    data: tuple[Any, Any]

    def time_fit(self, *_: object) -> None:
        self.estimator.fit(*self.data)

    def time_predict(self, *_: object) -> None:
        self.estimator.predict(self.data[0])


class Features(_FitAndPredict):
    params: ClassVar = [FAMILIES, [4, 32, 256], ["fastclf", "sklearn"]]
    param_names: ClassVar = ["model", "features", "library"]

    def setup(self, model: str, features: int, library: str) -> None:
        self.data = _clusters(_ROWS, features=features)
        self.estimator = fitted(model, library, *self.data)


class Classes(_FitAndPredict):
    params: ClassVar = [FAMILIES, [2, 10, 50], ["fastclf", "sklearn"]]
    param_names: ClassVar = ["model", "classes", "library"]

    def setup(self, model: str, classes: int, library: str) -> None:
        self.data = _clusters(_ROWS, classes=classes)
        self.estimator = fitted(model, library, *self.data)


class Threads(_FitAndPredict):
    params: ClassVar = [FAMILIES, [1, 2, 4, 8, 16]]
    param_names: ClassVar = ["model", "threads"]

    def setup(self, model: str, threads: int) -> None:
        skip_unless(threads <= permitted_threads())
        self.data = _clusters(3 * _ROWS)
        self.estimator = fitted(model, "fastclf", *self.data, n_jobs=threads)


class Latency:
    params: ClassVar = [FAMILIES, ["fastclf", "sklearn"]]
    param_names: ClassVar = ["model", "library"]
    rounds = 1
    repeat = 3

    def setup(self, model: str, library: str) -> None:
        X, y = _clusters(1_000)
        # Threads only slow scikit-learn down on one row, so it keeps its default of none.
        threads = {"n_jobs": None} if model in ("forest", "knn") else {}
        self.estimator, self.row = fitted(model, library, X, y, **threads), X[:1]

    def time_one_row(self, *_: object) -> None:
        self.estimator.predict(self.row)
