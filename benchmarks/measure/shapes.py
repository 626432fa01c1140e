"""Times on synthetic data of a given shape."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.preprocessing import minmax_scale
from sklearn.utils import get_tags

from fastclf._cli.models import CATEGORY_LEVELS, Contender
from fastclf._cli.samples import documents
from fastclf._compute.threads import permitted_threads

from ..contenders import ESTIMATORS
from ..worker import Figures
from .timing import brief_seconds, fit_and_predict

_MOST_QUERIES = 2_000
# Fewer rounds than the defaults, which only repeat the same work.
_FEWER_ROUNDS = {
    "forest": {"n_estimators": 10},
    "extra-trees": {"n_estimators": 10},
    "boosting": {"max_iter": 5},
    "mlp": {"max_iter": 5},
    "logistic-cv": {"Cs": 3, "cv": 3},
}
SHORTENED = {name: m.given(**_FEWER_ROUNDS.get(name, {})) for name, m in ESTIMATORS.items()}


class Shape(NamedTuple):
    rows: int = 2_000
    columns: int = 20
    classes: int = 2
    density: float = 1.0
    separation: float = 1.0  # of the classes, in standard deviations; 0 makes the labels noise


@functools.lru_cache(1)
def sample(shape: Shape) -> tuple[np.ndarray | sparse.csr_matrix, np.ndarray]:
    """Values from 0 to 1, which every estimator takes: clusters if dense, and like text if not."""
    if shape.density < 1:
        length = round(shape.density * shape.columns)
        return documents(shape.rows, shape.columns, length, shape.classes)
    X, y = make_classification(
        shape.rows,
        shape.columns,
        n_informative=min(shape.columns, 10),
        n_redundant=0,
        n_classes=shape.classes,
        n_clusters_per_class=1,
        flip_y=0.0 if shape.separation else 1.0,
        class_sep=shape.separation or 1,
        random_state=0,
    )
    return np.ascontiguousarray(minmax_scale(X).clip(0, 1)), y


def on_shape(model: Contender, shape: Shape, library: str) -> Figures:
    X, y = sample(shape)
    estimator = model.build(library)
    if sparse.issparse(X) and not get_tags(estimator).input_tags.sparse:
        return {}
    if model.name == "CategoricalNB":
        X = np.round(X * (CATEGORY_LEVELS - 1))
    elif model.name == "KNNImputer":
        X = np.where(np.random.default_rng(0).random(X.shape) < 0.2 / X.shape[1], np.nan, X)
    return fit_and_predict(estimator, X, y, X[:_MOST_QUERIES])


def over_columns(model: str, columns: int, library: str) -> Figures:
    return on_shape(SHORTENED[model], Shape(rows=200, columns=columns), library)


def over_density(model: str, density: float, library: str) -> Figures:
    return on_shape(SHORTENED[model], Shape(columns=5_000, density=density), library)


def over_classes(model: str, classes: int, library: str) -> Figures:
    return on_shape(SHORTENED[model], Shape(classes=classes), library)


def over_threads(model: str, threads: int, library: str) -> Figures:
    if threads > permitted_threads():
        return {}
    X, y = sample(Shape(rows=20_000))
    return fit_and_predict(SHORTENED[model].build(library).set_params(n_jobs=threads), X, y, X)


def one_row(model: str, library: str) -> Figures:
    X, y = sample(Shape(rows=1_000))
    estimator = (SHORTENED if model == "mlp" else ESTIMATORS)[model].build(library)
    if model in ("forest", "knn"):  # threads only slow scikit-learn down on one row
        estimator.set_params(n_jobs=None)
    return {"predict": brief_seconds(functools.partial(estimator.fit(X, y).predict, X[:1]))}
