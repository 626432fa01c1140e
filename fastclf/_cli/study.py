"""The timing study on half-moons, which the asv suite shares.

Models and data follow S. Herbold, Introduction to Data Science, chapter on classification.
"""

import importlib
from collections.abc import Sequence
from typing import NamedTuple

from sklearn.base import BaseEstimator
from sklearn.datasets import make_moons

from fastclf._compute import Array
from fastclf._estimator.display import format_seconds, text_row
from fastclf.model_selection._scaling import best_seconds, growth_exponent


class Model(NamedTuple):
    """An estimator that fastclf and scikit-learn have under one name."""

    module: str
    name: str
    parameters: dict[str, object]

    def build(self, package: str = "fastclf") -> BaseEstimator:
        kind = getattr(importlib.import_module(f"{package}.{self.module}"), self.name)
        estimator = kind(**self.parameters)
        if self.module in ("ensemble", "neighbors") and hasattr(estimator, "n_jobs"):
            estimator.set_params(n_jobs=-1)  # scikit-learn gets all cores wherever it can use them
        return estimator


def _svc(**parameters: object) -> Model:
    return Model("svm", "SVC", {"probability": True, "random_state": 0, **parameters})


def _mlp(activation: str) -> Model:
    network = {"hidden_layer_sizes": (100, 100, 100), "activation": activation}
    return Model(
        "neural_network", "MLPClassifier", {**network, "max_iter": 10_000, "random_state": 0}
    )


ROWS = (1_000, 10_000, 100_000, 1_000_000)
MODELS = {
    "knn": Model("neighbors", "KNeighborsClassifier", {}),
    "tree": Model("tree", "DecisionTreeClassifier", {"random_state": 0}),
    "forest": Model("ensemble", "RandomForestClassifier", {"random_state": 0}),
    "logistic": Model("linear_model", "LogisticRegression", {}),
    "gaussian-nb": Model("naive_bayes", "GaussianNB", {}),
    "multinomial-nb": Model("naive_bayes", "MultinomialNB", {}),
    "qda": Model("discriminant_analysis", "QuadraticDiscriminantAnalysis", {}),
    "svc-linear": _svc(kernel="linear", C=0.025),
    "svc-poly": _svc(kernel="poly"),
    "svc-rbf": _svc(gamma=2.0),
    **{f"mlp-{name}": _mlp(name) for name in ("identity", "logistic", "tanh", "relu")},
}


def moons(n_rows: int, seed: int = 0) -> tuple[Array, Array]:
    """Shifted by 3, since multinomial naive Bayes takes no negative values."""
    X, y = make_moons(n_rows, noise=0.3, random_state=seed)
    return X + 3, y


def fit_and_predict_seconds(
    estimator: BaseEstimator, X: Array, y: Array, X_test: Array
) -> tuple[float, float]:
    """Seconds to fit and to predict; the estimator is left fitted."""
    fit = best_seconds(lambda: estimator.fit(X, y))
    return fit, best_seconds(lambda: estimator.predict(X_test))


def run(models: Sequence[str], sizes: Sequence[int]) -> None:
    """Print each model's times as they are measured, and how they grow."""
    widths = [14, 7, *[10] * len(sizes), 8]
    print(text_row(["model", "", *(f"{size:,}" for size in sizes), "exponent"], widths))
    samples = [moons(size) for size in sizes]
    for name in models:
        times = [fit_and_predict_seconds(MODELS[name].build(), X, y, X) for X, y in samples]
        for step, seconds in zip(("fit", "predict"), zip(*times, strict=True), strict=True):
            exponent = f"{growth_exponent(sizes, seconds):.2f}" if len(sizes) > 1 else "-"
            cells = [name, step, *map(format_seconds, seconds), exponent]
            print(text_row(cells, widths), flush=True)
