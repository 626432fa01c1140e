"""Real tables. FASTCLF_BENCH_DATA is a folder of CSV files, or OpenML names joined by commas."""

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

import fastclf

from ..contenders import DATA_FILES, ESTIMATORS
from ..worker import Figures
from .timing import fit_and_predict

_BUNDLED = {"digits": datasets.load_digits, "breast_cancer": datasets.load_breast_cancer}


def _load(name: str) -> tuple[pd.DataFrame | np.ndarray, pd.Series | np.ndarray]:
    """A file's label is its only text column if it has just one, and otherwise its last."""
    if name in DATA_FILES:
        table = pd.read_csv(DATA_FILES[name])
        texts = table.select_dtypes(exclude="number").columns
        labels = table.pop(texts[0] if len(texts) == 1 else table.columns[-1])
        return table, labels
    if name in _BUNDLED:
        return _BUNDLED[name](return_X_y=True)
    return datasets.fetch_openml(name, return_X_y=True)


def on_table(model: str, data: str, library: str) -> Figures:
    table, labels = _load(data)
    X, y = fastclf.TablePreparer().fit_transform(table), pd.factorize(labels)[0]
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    estimator = ESTIMATORS[model].build(library)
    if model == "mlp":
        estimator.set_params(max_iter=10)  # the same epochs for both libraries
    seconds = fit_and_predict(estimator, X, y, X)
    return seconds | {"error": float(np.mean(estimator.predict(X_test) != y_test))}
