"""An estimator's state as JSON and a list of arrays; docs/model-files.md has the format."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import model_selection
from sklearn.pipeline import Pipeline

from fastclf._compute import Array
from fastclf._estimator import stored

ARRAY_KINDS = "biufUSmM"
# scikit-learn's classes whose whole state is their constructor's arguments.
PLAIN_CLASSES = {
    kind.__name__: kind
    for kind in (
        Pipeline,
        model_selection.GroupKFold,
        model_selection.GroupShuffleSplit,
        model_selection.KFold,
        model_selection.LeaveOneGroupOut,
        model_selection.LeaveOneOut,
        model_selection.PredefinedSplit,
        model_selection.RepeatedKFold,
        model_selection.RepeatedStratifiedKFold,
        model_selection.ShuffleSplit,
        model_selection.StratifiedGroupKFold,
        model_selection.StratifiedKFold,
        model_selection.StratifiedShuffleSplit,
        model_selection.TimeSeriesSplit,
    )
}


def _changed_arguments(instance: Any) -> dict[str, Any]:
    """Those that differ from their defaults, so that another scikit-learn accepts them too."""
    given = {**getattr(instance, "cvargs", {}), **vars(instance)}
    parameters = inspect.signature(type(instance)).parameters
    return {name: given[name] for name, p in parameters.items() if given[name] is not p.default}


class Encoder:
    """JSON's own values stand for themselves; any other is `{"type": ..., "value": ...}`."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def encode_model(self, model: Any) -> Any:
        last = model[-1] if type(model) is Pipeline else model
        if not stored.is_ours(last):
            raise TypeError(
                f"save takes a fitted fastclf estimator and then a path, got {type(last)}."
                " Use pickle for other models."
            )
        last._check_fitted()
        return self._encode(model, "model")

    def _encode(self, value: Any, place: str) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if type(value) is list:
            return [self._encode(member, place) for member in value]
        kind, content = self._describe(value, place)
        return {"type": kind, "value": content}

    def _describe(self, value: Any, place: str) -> tuple[str, Any]:
        def each(*members: Any) -> list[Any]:
            return [self._encode(member, place) for member in members]

        def named(members: Mapping[str, Any]) -> dict[str, Any]:
            return {key: self._encode(member, f"{place}.{key}") for key, member in members.items()}

        name = type(value).__name__
        if stored.is_ours(value):
            state = value.__getstate__()
            del state[stored.VERSION_KEY]
            return "estimator", [name, named(state)]
        if type(value) is PLAIN_CLASSES.get(name):
            return "sklearn", [name, named(_changed_arguments(value))]
        if isinstance(value, np.generic):
            return "scalar", each(np.asarray(value))
        if isinstance(value, float):
            return "float", repr(value)
        if isinstance(value, np.ma.MaskedArray):
            return "masked", each(value.data, np.ma.getmaskarray(value))
        if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
            self.arrays.append(np.asarray(value, order="C"))
            return "array", len(self.arrays) - 1
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            kind = "objects" if value.dtype.kind == "O" else "strings"
            return kind, [list(value.shape), each(*value.flat)]
        if sparse.issparse(value):
            rows = value.tocsr()
            kind = "csr_matrix" if sparse.isspmatrix(value) else "csr_array"
            return kind, each(rows.data, rows.indices, rows.indptr, *map(int, rows.shape))
        if isinstance(value, Mapping):
            return "dict", [each(*item) for item in value.items()]
        if isinstance(value, np.random.RandomState):
            return "random_state", each(*value.get_state())
        if isinstance(value, range):
            return "range", [value.start, value.stop, value.step]
        if isinstance(value, type) and value in (np.float32, np.float64, float):
            return "float_type", np.dtype(value).name
        if isinstance(value, np.dtype) and value.kind == "f":
            return "float_type", value.name
        if isinstance(value, tuple):
            return "tuple", each(*value)
        if hasattr(value, "to_list"):  # an index or a series, given as an argument
            return "tuple", each(*value.to_list())
        raise TypeError(
            f"Cannot save {place}, a {name}: a model file holds only data and fastclf's"
            " estimators. Use pickle or joblib.dump for this model."
        )
