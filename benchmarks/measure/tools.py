"""What surrounds the classifiers: metrics, the imputer, SHAP, and searches that share work."""

import functools
import importlib

import numpy as np
from sklearn.datasets import make_classification

from fastclf.model_selection._scaling import best_seconds

from ..contenders import ESTIMATORS, IS_FULL, build
from ..worker import Figures
from .timing import warm_seconds

_GRIDS = {
    "knn": {"n_neighbors": list(range(1, 20, 2))},
    "tree": {"max_depth": list(range(2, 22, 2))},
    "forest": {"n_estimators": list(range(10, 110, 10))},
    "boosting": {"max_iter": list(range(10, 110, 10))},
    "logistic": {"C": np.logspace(-3, 2, 10).tolist()},
    "svc": {"C": np.logspace(-1, 1, 10).tolist()},
}


def _clusters() -> tuple[np.ndarray, np.ndarray]:
    return make_classification(5_000 if IS_FULL else 1_000, 20, n_informative=10, random_state=0)


def metric(name: str, rows: int, library: str) -> Figures:
    generator = np.random.default_rng(0)
    actual = generator.integers(2, size=rows)
    scores = actual + generator.normal(size=rows)
    answers = scores if name == "roc_auc_score" else (scores > 0.5).astype(int)
    function = getattr(importlib.import_module(f"{library}.metrics"), name)
    function(actual, answers)
    return {"seconds": best_seconds(lambda: function(actual, answers))}


def imputer(rows: int, library: str) -> Figures:
    """Twenty columns, with a tenth of the cells missing."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(rows, 20))
    X[generator.random(X.shape) < 0.1] = np.nan
    estimator = ESTIMATORS["imputer"].build(library)
    return {"seconds": warm_seconds(lambda: estimator.fit_transform(X), estimator)}


def shap_values(model: str, library: str) -> Figures:
    """The shap package explains the very same model, and LightGBM its own trees of that size."""
    if (model, library) == ("forest", "lightgbm"):
        return {}
    X, y = _clusters()
    rows = X[: 100 if model == "forest" else 1_000]
    estimator = build("fastclf" if library == "shap" else library, ESTIMATORS[model]).fit(X, y)
    if library == "lightgbm":
        explain = functools.partial(estimator.predict, pred_contrib=True)
    elif library == "shap":
        explainer = importlib.import_module("shap").TreeExplainer(estimator.to_sklearn())
        explain = functools.partial(explainer.shap_values, check_additivity=False)
    else:
        explain = estimator.shap_values
    explain(rows[:1])
    return {"seconds": best_seconds(lambda: explain(rows), 0.5)}


def search(model: str, library: str) -> Figures:
    """The library's search, over ten values and five folds of fastclf's estimator."""
    X, y = _clusters()
    kind = importlib.import_module(f"{library}.model_selection").GridSearchCV
    grid = kind(ESTIMATORS[model].build().fit(X, y), _GRIDS[model])
    return {"seconds": warm_seconds(lambda: grid.fit(X, y), grid)}
