"""A new process that imports a library, fits Iris and predicts it."""

import os
import subprocess
import sys
import tempfile
import time

from ..contenders import ESTIMATORS, IS_FULL
from ..worker import Figures

_PROGRAM = """
from sklearn.datasets import load_iris
from {package}.{module} import {name}
X, y = load_iris(return_X_y=True)
if "{name}" == "CategoricalNB":
    X = X.round()
elif "{name}" == "KNNImputer":
    X[::9, 0] = float("nan")
model = {name}().fit(X, y)
next(getattr(model, m) for m in ("predict", "transform", "kneighbors") if hasattr(model, m))(X)
"""


def _seconds(model: str, package: str, **environment: str) -> float:
    program = _PROGRAM.format(package=package, **ESTIMATORS[model]._asdict())
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-W", "ignore", "-c", program], env=os.environ | environment, check=True
    )
    return time.perf_counter() - start


def new_process(model: str, start: str) -> Figures:
    """The quick profile starts it once, and so counts on `python -m fastclf warmup`."""
    if start == "cold":
        with tempfile.TemporaryDirectory() as empty:
            return {"seconds": _seconds(model, "fastclf", FASTCLF_CACHE_DIR=empty)}
    package = "fastclf" if start == "warm" else start
    return {"seconds": min(_seconds(model, package) for _ in range(3 if IS_FULL else 1))}
