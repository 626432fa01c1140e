"""Priors, and fitted attributes that users may overwrite."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.base import Classifier, declared_state
from fastclf._typing import VectorLike

Derived = TypeVar("Derived")


def read_priors(priors: VectorLike, name: str, n_classes: int) -> Array:
    """A float64 copy: one finite, non-negative number per class, not all zero."""
    try:
        values = np.array(priors, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold one number per class: {error}") from error
    if values.shape != (n_classes,):
        raise ValueError(
            f"Number of priors must match number of classes. {name} has shape {values.shape}, but"
            f" there are {n_classes} classes; give one number for each, in sorted order."
        )
    if not (values.min() >= 0 and 0 < values.sum() < np.inf):
        raise ValueError(
            f"Priors must be non-negative. {name} is {priors!r}, but priors must be non-negative,"
            " finite and not all zero."
        )
    return values


def quiet_log(values: Array) -> Array:
    """The logarithm, where zero is expected and gives minus infinity."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def read_attribute(model: Classifier, name: str) -> Array:
    """The attribute as float64, checked against its declaration. Never write to it."""
    array = np.asarray(getattr(model, name), np.float64)
    sizes = {"classes": len(model.classes_), "features": model.n_features_in_}
    kind: type = type(model)
    declared_state(kind).fields[name].check(array, name, sizes)
    return array


def derive(
    store: dict[str, Any], key: str, sources: Iterable[Array], build: Callable[[], Derived]
) -> Derived:
    """The result of `build`, kept until a source array is replaced or written to."""
    contents = [np.asarray(source).tobytes("A") for source in sources]
    kept = store.get(key)
    if kept is None or kept[0] != contents:
        kept = store[key] = contents, build()
    return kept[1]
