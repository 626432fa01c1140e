"""Real tables. FASTCLF_BENCH_DATA is a folder of CSV files, or OpenML names joined by commas."""

import os
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

import fastclf

from .contenders import measured_in
from .shapes import FAMILIES, _FitAndPredict, fitted

_BUNDLED = {"digits": datasets.load_digits, "breast_cancer": datasets.load_breast_cancer}
_SOURCE = os.environ.get("FASTCLF_BENCH_DATA", ",".join(_BUNDLED))
_FILES = {path.name.partition(".")[0]: path for path in sorted(Path(_SOURCE).glob("*.csv*"))}


def _load(name: str) -> tuple[Any, Any]:
    """A file's label is its only text column if it has just one, and otherwise its last."""
    if name in _FILES:
        table = pd.read_csv(_FILES[name])
        texts = table.select_dtypes(exclude="number").columns
        labels = table.pop(texts[0] if len(texts) == 1 else table.columns[-1])
        return table, labels
    if name in _BUNDLED:
        return _BUNDLED[name](return_X_y=True)
    return datasets.fetch_openml(name, return_X_y=True)


class RealData(_FitAndPredict):
    params: ClassVar = [FAMILIES, list(_FILES) or _SOURCE.split(","), ["fastclf", "sklearn"]]
    param_names: ClassVar = ["model", "data", "library"]

    def setup(self, model: str, data: str, library: str) -> None:
        table, labels = _load(data)
        X, y = fastclf.TablePreparer().fit_transform(table), pd.factorize(labels)[0]
        X, self.X_test, y, self.y_test = train_test_split(X, y, test_size=0.2, random_state=0)
        self.data = X, y
        self.estimator = fitted(model, library, X, y)

    @measured_in("share of held-out rows wrong")
    def track_error(self, *_: object) -> float:
        return float(np.mean(self.estimator.predict(self.X_test) != self.y_test))
