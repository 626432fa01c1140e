"""Compiling ahead, by fitting small models that between them reach the kernels."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

import fastclf
from fastclf._compute import Array
from fastclf._estimator.progress import progress


def _models() -> list[Any]:
    return [
        fastclf.DecisionTreeClassifier(),
    ]


def _use(model: Any, X: Any, y: Array) -> None:
    model.fit(X, y)
    for method in ("predict", "predict_proba", "decision_function", "transform"):
        if hasattr(model, method):
            getattr(model, method)(X)


def warmup(verbose: int = 1) -> None:
    """Compile the kernels now, so that no later fit or prediction has to wait for them."""
