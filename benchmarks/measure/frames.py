"""Frames with categories and missing cells: whole, and one record at a time."""

import functools
import importlib

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import fastclf
from fastclf._cli.models import CLASSIFIERS

from ..contenders import IS_FULL, build, is_installed, is_offered
from ..worker import Figures
from .shapes import Shape, sample
from .timing import brief_seconds, fit_and_predict

_TEXTS = ["text_0", "text_1", "text_2"]
_MOST_SKLEARN_CATEGORIES = 255


def _table(rows: int, categories: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Fourteen columns of numbers with gaps, and three of up to 3, 20 and `categories` values."""
    X, y = sample(Shape(rows, columns=17))
    generator = np.random.default_rng(0)
    table = pd.DataFrame(X[:, 3:]).mask(generator.random((rows, 14)) < 0.02).add_prefix("number_")
    for name, values, count in zip(_TEXTS, X.T, (3, 20, categories), strict=False):
        codes = generator.permutation(count)[np.round(values * (count - 1)).astype(int)]
        table[name] = pd.Categorical([f"value {code}" for code in codes])
    return table, y


def with_categories(model: str, categories: int, library: str) -> Figures:
    if not is_offered(library, CLASSIFIERS[model]):
        return {}
    table, y = _table(50_000 if IS_FULL else 5_000, categories)
    if library == "sklearn" and (model == "forest" or categories > _MOST_SKLEARN_CATEGORIES):
        # It takes no such column, so it gets codes, made outside the timing.
        table = table.assign(**{name: table[name].cat.codes for name in _TEXTS})
    return fit_and_predict(build(library, CLASSIFIERS[model]), table, y, table)


def one_record(model: str, form: str, library: str) -> Figures:
    """In each form that a service might hold it; the peers get only a pandas row."""
    if library != "fastclf" and (form != "pandas" or not is_offered(library, CLASSIFIERS[model])):
        return {}
    if form == "polars" and not is_installed("polars"):
        return {}
    table, y = _table(2_000, 100)
    estimator = build(library, CLASSIFIERS[model])
    if model == "logistic":
        estimator = make_pipeline(fastclf.TablePreparer(), estimator)
    record = table[:1] if form == "pandas" else table[:1].to_dict("records")
    if form == "polars":
        record = importlib.import_module("polars").DataFrame(record)
    return {"predict": brief_seconds(functools.partial(estimator.fit(table, y).predict, record))}
