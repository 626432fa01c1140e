"""The half-moon study."""

import math

import numpy as np
from asv_runner.benchmarks._maxrss import get_maxrss

from fastclf._cli.models import STUDIED
from fastclf._cli.samples import moons
from fastclf._cli.study import fit_and_predict_seconds

from ..contenders import IS_FULL, build
from ..worker import Figures

_HELD_OUT_ROWS = 10_000
_REPEATED_BELOW_SECONDS = 1.0 if IS_FULL else 0.1


def half_moons(model: str, rows: int, library: str) -> Figures:
    X, y = moons(rows)
    estimator = build(library, STUDIED[model])
    fit, predict = fit_and_predict_seconds(estimator, X, y, X, budget=0)
    peak = get_maxrss()
    if fit + predict < _REPEATED_BELOW_SECONDS:
        fit, predict = fit_and_predict_seconds(estimator, X, y, X, _REPEATED_BELOW_SECONDS / 5)
    X_test, y_test = moons(_HELD_OUT_ROWS, seed=1)
    return {
        "fit": fit,
        "predict": predict,
        "peak_memory": peak,
        "error": float(np.mean(estimator.predict(X_test) != y_test)),
        "epochs": estimator.n_iter_ if model.startswith("mlp") else math.nan,
    }
