"""The libraries that are timed, and the limits of the chosen profile."""

import importlib
import importlib.util
import os
from typing import Any

from fastclf._cli.study import Model

LIBRARIES = ("fastclf", "sklearn", "intel", "amd")
# Most rows, and seconds for a peer's first fit and prediction together.
MOST_ROWS, PEER_SECONDS = {"quick": (10_000, 5), "full": (1_000_000, 60)}[
    os.environ.get("FASTCLF_BENCH_PROFILE", "quick")
]

_INTEL_MODULES = ("ensemble", "linear_model", "neighbors", "svm")
_AMD_MODULES = {
    "ensemble": "_decision_forest",
    "linear_model": "_linear_model",
    "neighbors": "_neighbors",
    "svm": "_svm",
    "tree": "_decision_tree",
}


def is_offered(library: str, model: Model) -> bool:
    if library == "intel":
        return model.module in _INTEL_MODULES and bool(importlib.util.find_spec("sklearnex"))
    if library == "amd":
        return model.module in _AMD_MODULES and bool(importlib.util.find_spec("aoclda"))
    return True


def build(library: str, model: Model) -> Any:
    if library == "amd":
        module = importlib.import_module(f"aoclda.sklearn.{_AMD_MODULES[model.module]}")
        return getattr(module, model.name)(**model.parameters)
    return model.build("sklearnex" if library == "intel" else library)


def skip_unless(condition: object) -> None:
    """In `setup`, this is how asv is told to record a cell as not run."""
    if not condition:
        raise NotImplementedError


def measured_in(unit: str) -> Any:
    def mark(benchmark: Any) -> Any:
        benchmark.unit = unit
        return benchmark

    return mark
