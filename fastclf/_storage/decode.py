"""Estimators rebuilt from untrusted JSON and arrays, and checked before anyone can use them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from fastclf._compute import Array
from fastclf._estimator import stored
from fastclf._estimator.base import Estimator
from fastclf._estimator.state import expect
from fastclf._storage import foreign
from fastclf._storage.encode import ARRAY_KINDS, Node, check_model_is_fitted


def _check_names(kind: type, attributes: dict[str, object]) -> None:
    hidden = {name for name in attributes if callable(getattr(kind, name, None))}
    expect(
        not hidden and not {"_rules", "_state"} & attributes.keys(), "no attribute hides a method"
    )


def _object_array(shape: list[int], members: list[object]) -> Array:
    return np.fromiter(members, object, len(members)).reshape(shape)


def _sparse(kind: type, data: Array, indices: Array, indptr: Array, *shape: int) -> object:
    matrix = kind((data, indices, indptr), shape=shape)
    matrix.check_format(full_check=True)
    return matrix


def _random_state(*state: Any) -> np.random.RandomState:
    expect(0 <= state[2] <= len(state[1]), "a RandomState's position lies inside its key")
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


def _dtype(code: str) -> np.dtype:
    expect(np.dtype(code).kind in f"{ARRAY_KINDS}O", "a dtype is a simple one")
    return np.dtype(code)


def _number(code: str, value: float) -> object:
    expect(np.dtype(code).kind in "biuf" and isinstance(value, int | float), "a number is one")
    return np.dtype(code).type(value)


def _callable(path: str) -> object:
    found = foreign.find_callable(path)
    expect(found is not None, f"{path} is a function that model files may name")
    return found


_BUILDERS: dict[str, Callable[[Any], object]] = {
    "bunch": lambda items: Bunch(**dict(items)),
    "callable": _callable,
    "csr_array": lambda parts: _sparse(sparse.csr_array, *parts),
    "csr_matrix": lambda parts: _sparse(sparse.csr_matrix, *parts),
    "dict": dict,
    "distribution": lambda parts: foreign.find_distribution(parts[0])(*parts[1], **parts[2]),
    "dtype": _dtype,
    "float": float,
    "float_type": {"float32": np.float32, "float64": np.float64}.__getitem__,
    "frozenset": frozenset,
    "masked": lambda parts: np.ma.MaskedArray(parts[0], parts[1]),
    "number": lambda parts: _number(*parts),
    "objects": lambda parts: _object_array(*parts),
    "random_state": lambda parts: _random_state(*parts),
    "range": lambda parts: range(*parts),
    "scalar": lambda parts: parts[0].reshape(())[()],
    "set": set,
    "slice": lambda parts: slice(*parts),
    "strings": lambda parts: _object_array(*parts).astype(np.dtypes.StringDType()),
    "tuple": tuple,
}


def _plain(name: str, arguments: dict[str, object]) -> object:
    return foreign.find_class(name, foreign.PLAIN_CLASSES)(**arguments)


def _fitted(name: str, attributes: dict[str, object]) -> object:
    kind = foreign.find_class(name, foreign.FITTED_CLASSES)
    _check_names(kind, attributes)
    foreign.check_attributes(name, attributes)
    instance = object.__new__(kind)
    if isinstance(instance, BaseEstimator):
        instance.__setstate__(attributes)  # which warns of another version of scikit-learn
    else:
        vars(instance).update(attributes)
    return instance


class Decoder:
    def __init__(self, arrays: list[Array], version: int) -> None:
        self._unused = dict(enumerate(arrays))
        self._version = version
        self._has_ours = False
        self._classes = {"estimator": self._ours, "sklearn": _plain, "sklearn_fitted": _fitted}

    def decode_model(self, node: Node) -> BaseEstimator:
        model = self._decode(node)
        expect(self._has_ours and isinstance(model, BaseEstimator), "the model is one of fastclf's")
        check_model_is_fitted(model)
        return model

    def _ours(self, name: str, attributes: dict[str, object]) -> Estimator:
        self._has_ours = True
        estimator = stored.blank_estimator(name)
        _check_names(type(estimator), attributes)
        estimator.__setstate__({**attributes, stored.VERSION_KEY: self._version})
        estimator.get_params(deep=False)  # raises if an argument without a default is absent
        if stored.is_fitted(vars(estimator)):  # a wrapper's template is not
            estimator._check_stored()
        return estimator

    def _decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self._decode(member) for member in node]
        if not isinstance(node, dict):
            return node
        kind, content = node["type"], node["value"]
        if kind == "array":
            # Each is used once, so a small file cannot stand for a huge model.
            return self._unused.pop(content)
        if kind not in self._classes:
            return _BUILDERS[kind](self._decode(content))
        name, attributes = content[0], {key: self._decode(v) for key, v in content[1].items()}
        requests = attributes.pop(foreign.REQUESTS, None)
        instance = self._classes[kind](name, attributes)
        if requests is not None:
            foreign.restore_requests(instance, requests)
        return instance
