"""Estimators rebuilt from untrusted JSON and arrays, and checked before anyone can use them."""

import inspect
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from fastclf._compute import Array
from fastclf._estimator import stored
from fastclf._estimator.base import Estimator
from fastclf._estimator.state import expect
from fastclf._storage.encode import PLAIN_CLASSES


def _check_estimator(estimator: Any) -> None:
    kind, state = type(estimator), vars(estimator).keys() - {"_derived"}
    parameters = inspect.signature(kind).parameters.keys()
    expect(parameters <= state, f"{kind.__name__} has all its parameters")
    hides_method = any(callable(getattr(kind, name, None)) for name in state)
    expect(not hides_method and not {"_rules", "_state"} & state, "no attribute hides a method")
    if not stored.is_fitted(vars(estimator)):
        return  # unfitted, like a wrapper's template
    estimator._check_fitted()
    estimator._check_parameters()
    if type(estimator)._check_state is not Estimator._check_state and "n_features_in_" in state:
        Estimator._check_state(estimator)
    estimator._check_state()


def _object_array(shape: list[int], members: list[Any]) -> Array:
    return np.fromiter(members, object, len(members)).reshape(shape)


def _sparse(kind: Any, data: Array, indices: Array, indptr: Array, *shape: int) -> Any:
    matrix = kind((data, indices, indptr), shape=shape)
    matrix.check_format(full_check=True)
    return matrix


def _random_state(*state: Any) -> np.random.RandomState:
    expect(0 <= state[2] <= len(state[1]), "a RandomState's position lies inside its key")
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


_BUILDERS: dict[str, Any] = {
    "csr_array": lambda parts: _sparse(sparse.csr_array, *parts),
    "csr_matrix": lambda parts: _sparse(sparse.csr_matrix, *parts),
    "dict": dict,
    "float": float,
    "float_type": {"float32": np.float32, "float64": np.float64}.__getitem__,
    "masked": lambda parts: np.ma.MaskedArray(parts[0], parts[1]),
    "objects": lambda parts: _object_array(*parts),
    "random_state": lambda parts: _random_state(*parts),
    "range": lambda parts: range(*parts),
    "scalar": lambda parts: parts[0].reshape(())[()],
    "strings": lambda parts: _object_array(*parts).astype(np.dtypes.StringDType()),
    "tuple": tuple,
}


class Decoder:
    def __init__(self, arrays: list[Array], version: int) -> None:
        self._unused = dict(enumerate(arrays))
        self._version = version

    def decode_model(self, node: Any) -> Any:
        model = self._decode(node)
        last = model[-1] if isinstance(model, Pipeline) else model
        expect(stored.is_ours(last), "the model is one of fastclf's")
        last._check_fitted()
        return model

    def _decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self._decode(member) for member in node]
        if not isinstance(node, dict):
            return node
        kind, content = node["type"], node["value"]
        if kind == "array":
            # Each is used once, so a small file cannot stand for a huge model.
            return self._unused.pop(content)
        if kind not in ("estimator", "sklearn"):
            return _BUILDERS[kind](self._decode(content))
        name, attributes = content[0], {key: self._decode(v) for key, v in content[1].items()}
        if kind == "sklearn":
            return PLAIN_CLASSES[name](**attributes)
        estimator = stored.blank_estimator(name)
        estimator.__setstate__({**attributes, stored.VERSION_KEY: self._version})
        _check_estimator(estimator)
        return estimator
