"""A new process that imports a library, fits Iris and predicts it."""

import os
import subprocess
import sys
import tempfile
import time
from typing import ClassVar

from fastclf._cli.race import MODELS

from .contenders import measured_in
from .shapes import FAMILIES

_PROGRAM = """
from sklearn.datasets import load_iris
from {package}.{module} import {name}
X, y = load_iris(return_X_y=True)
{name}().fit(X, y).predict(X)
"""


def _seconds(model: str, package: str, **environment: str) -> float:
    program = _PROGRAM.format(package=package, **MODELS[model]._asdict())
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-W", "ignore", "-c", program], env=os.environ | environment, check=True
    )
    return time.perf_counter() - start


class Start:
    params: ClassVar = [FAMILIES, ["cold", "warm", "sklearn"]]
    param_names: ClassVar = ["model", "start"]

    @measured_in("seconds")
    def track_process(self, model: str, start: str) -> float:
        if start == "cold":
            with tempfile.TemporaryDirectory() as empty:
                return _seconds(model, "fastclf", FASTCLF_CACHE_DIR=empty)
        return min(_seconds(model, "fastclf" if start == "warm" else start) for _ in range(3))
