"""The half-moon study: model x rows x library.

One fit can take minutes, so each cell is measured once, in a process of its own, and the five
benchmarks read their figure from that measurement.
"""

import json
import math
import multiprocessing
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import ClassVar

import numpy as np
from asv_runner.benchmarks._maxrss import get_maxrss

from fastclf._cli.study import MODELS, ROWS, fit_and_predict_seconds, moons
from fastclf.model_selection._scaling import best_seconds

from .contenders import (
    LIBRARIES,
    MOST_ROWS,
    PEER_SECONDS,
    build,
    is_offered,
    measured_in,
    skip_unless,
)

_HELD_OUT_ROWS = 10_000
_REPEATED_BELOW_SECONDS = 1.0


def _measure(model: str, rows: int, library: str, parent: Connection) -> None:
    warnings.simplefilter("ignore")
    X, y = moons(rows)
    estimator = build(library, MODELS[model])
    parent.send("started")
    fit = best_seconds(lambda: estimator.fit(X, y), most=1)
    predict = best_seconds(lambda: estimator.predict(X), most=1)
    peak = get_maxrss()
    parent.send("within the limit")
    if fit + predict < _REPEATED_BELOW_SECONDS:
        fit, predict = fit_and_predict_seconds(estimator, X, y, X)
    X_test, y_test = moons(_HELD_OUT_ROWS, seed=1)
    accuracy = float(np.mean(estimator.predict(X_test) == y_test))
    epochs = estimator.n_iter_ if model.startswith("mlp") else math.nan
    parent.send(
        {"fit": fit, "predict": predict, "peak": peak, "accuracy": accuracy, "epochs": epochs}
    )


def _measure_apart(model: str, rows: int, library: str) -> dict[str, float] | None:
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_measure, args=(model, rows, library, writer))
    child.start()
    writer.close()
    try:
        reader.recv()
        if not reader.poll(None if library == "fastclf" else PEER_SECONDS):
            return None
        reader.recv()
        return reader.recv()
    finally:
        child.kill()
        child.join()


def _cell(model: str, rows: int, library: str) -> dict[str, float] | None:
    """The figures, or None for a peer over its limit. The working folder lasts for one run."""
    path = Path(f"{model}-{rows}-{library}.json")
    if not path.exists():
        is_hopeless = False
        if library != "fastclf" and rows > ROWS[0]:
            smaller = _cell(model, rows // 10, library)
            is_hopeless = not smaller or smaller["fit"] + smaller["predict"] > PEER_SECONDS / 5
        path.write_text(json.dumps(None if is_hopeless else _measure_apart(model, rows, library)))
    return json.loads(path.read_text())


class Study:
    params: ClassVar = [list(MODELS), list(ROWS), list(LIBRARIES)]
    param_names: ClassVar = ["model", "rows", "library"]

    def setup_cache(self) -> None:
        """Its presence gives the benchmarks one working folder."""

    def setup(self, model: str, rows: int, library: str) -> None:
        skip_unless(rows <= MOST_ROWS and is_offered(library, MODELS[model]))
        self.figures = _cell(model, rows, library) or {}
        skip_unless(self.figures)

    @measured_in("seconds")
    def track_fit(self, *_: object) -> float:
        return self.figures["fit"]

    @measured_in("seconds")
    def track_predict(self, *_: object) -> float:
        return self.figures["predict"]

    @measured_in("bytes")
    def track_peak_memory(self, *_: object) -> float:
        return self.figures["peak"]

    @measured_in("share of held-out rows wrong")
    def track_error(self, *_: object) -> float:
        """One minus accuracy, because asv takes a rise for a regression."""
        return 1 - self.figures["accuracy"]

    @measured_in("epochs")
    def track_epochs(self, *_: object) -> float:
        return self.figures["epochs"]
