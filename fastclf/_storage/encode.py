"""An estimator's state as JSON and a list of arrays; docs/model-files.md has the format."""

import math
from collections import UserList
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted

from fastclf._compute import Array
from fastclf._estimator import stored
from fastclf._estimator.base import Estimator
from fastclf._storage import foreign

Node: TypeAlias = "bool | int | float | str | list[Node] | dict[str, Node] | None"
ARRAY_KINDS = "biufUSmM"


def check_model_is_fitted(model: BaseEstimator) -> None:
    if isinstance(model, Estimator):
        model._check_fitted()
    else:
        check_is_fitted(model)


class Encoder:
    """JSON's own values stand for themselves; any other is `{"type": ..., "value": ...}`."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._has_ours = False

    def encode_model(self, model: BaseEstimator) -> Node:
        node = self._encode(model, "model") if hasattr(model, "fit") else None
        if not self._has_ours:
            raise TypeError(
                "save takes a fitted fastclf estimator, or a pipeline or wrapper around one, and"
                f" then a path; got {type(model)}. Use pickle for other models."
            )
        check_model_is_fitted(model)
        return node

    def _encode(self, value: Any, place: str) -> Node:
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if type(value) is list or isinstance(value, UserList):
            return [self._encode(member, place) for member in value]
        if hasattr(type(value), "to_list"):  # an index or a series, given as an argument
            return self._encode(value.to_list(), place)
        if isinstance(value, MetadataRequest):
            return self._encode(foreign.describe_requests(value), place)
        kind, content = self._describe_data(value, place) or self._describe_object(value, place)
        return {"type": kind, "value": content}

    def _describe_data(self, value: Any, place: str) -> tuple[str, Node] | None:
        def each(*members: object) -> list[Node]:
            return [self._encode(member, place) for member in members]

        if isinstance(value, np.generic):
            # A vocabulary has a million of these, too many for an array each.
            if value.dtype.kind in "biuf" and value.itemsize <= 8:
                return "number", each(value.dtype.name, value.item())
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
            kind = "bunch" if isinstance(value, Bunch) else "dict"
            return kind, [each(*item) for item in value.items()]
        if isinstance(value, np.random.RandomState):
            return "random_state", each(*value.get_state())
        if isinstance(value, range | slice):
            return type(value).__name__, each(value.start, value.stop, value.step)
        if isinstance(value, np.dtype) and value.kind in f"{ARRAY_KINDS}O":
            return "dtype", value.str
        if isinstance(value, set | frozenset):
            return type(value).__name__, each(*sorted(value, key=repr))
        return ("tuple", each(*value)) if isinstance(value, tuple) else None

    def _describe_object(self, value: Any, place: str) -> tuple[str, Node]:
        name = type(value).__name__

        def named(members: Mapping[str, object]) -> list[Node]:
            return [name, {key: self._encode(v, f"{place}.{key}") for key, v in members.items()}]

        if stored.is_ours(value):
            self._has_ours = True
            if stored.is_fitted(vars(value)):
                value._check_stored()  # so that no file is written that `load` would refuse
            state = value.__getstate__()
            del state[stored.VERSION_KEY]
            return "estimator", named(state)
        if foreign.is_listed(value, foreign.PLAIN_CLASSES):
            return "sklearn", named(foreign.changed_arguments(value))
        if foreign.is_listed(value, foreign.FITTED_CLASSES):
            state = value.__getstate__() or {}
            foreign.check_attributes(name, state)
            return "sklearn_fitted", named(state)
        if callable(value) and (path := foreign.callable_path(value)):
            return "callable", path
        if name in ("rv_continuous_frozen", "rv_discrete_frozen"):
            law = value.dist
            if type(law) is type(foreign.find_distribution(law.name)):
                return "distribution", self._encode([law.name, value.args, value.kwds], place)
        library = type(value).__module__.partition(".")[0]
        raise TypeError(
            f"Cannot save {place}, a {name} of {library}: a model file holds only data,"
            " fastclf's estimators and scikit-learn's usual steps and wrappers. Use pickle for it."
        )
