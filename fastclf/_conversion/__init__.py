"""Fitted models as scikit-learn's own, through its private API where need be.

A file here is named after a public module, such as `tree.py`. Its table `CONVERTERS` maps the name
of an estimator to a function from our fitted model to scikit-learn's.
"""

import copy
from collections.abc import Iterator

from sklearn.base import BaseEstimator

from fastclf._conversion.twins import unfitted_twin
from fastclf._estimator import stored
from fastclf._estimator.base import Estimator


def _converted(model: Estimator, is_template: bool) -> BaseEstimator:
    name = stored.exported_name(type(model))
    family = stored.family_file(__name__, name) if name else None
    if family is None or name not in family.CONVERTERS:
        raise NotImplementedError(
            f"{type(model).__name__} has no conversion to scikit-learn's class; keep it with"
            " fastclf.save, or see whether fastclf.to_onnx covers it."
        )
    if is_template:
        return to_sklearn(unfitted_twin(model))
    model._check_fitted()
    return family.CONVERTERS[name](model)


def _ours_within(holder: object, seen: set[int]) -> Iterator[Estimator]:
    if id(holder) in seen:
        return
    seen.add(id(holder))
    if isinstance(holder, Estimator):
        yield holder
    elif isinstance(holder, dict | list | tuple):
        for member in holder.values() if isinstance(holder, dict) else holder:
            yield from _ours_within(member, seen)
    elif type(holder).__module__.startswith("sklearn."):
        yield from _ours_within(getattr(holder, "__dict__", None), seen)


def to_sklearn(model: BaseEstimator) -> BaseEstimator:
    """A copy of a fitted model that is scikit-learn's throughout, for tools that need that.

    Parameters
    ----------
    model : estimator
        One of ours, or a pipeline or wrapper of scikit-learn's with ours inside. A search of ours
        gives its best model.

    Returns
    -------
    estimator

    Raises
    ------
    NotImplementedError
        If some part has no conversion.
    ValueError
        If scikit-learn cannot express some part, such as a tree on categories.
    """
    if isinstance(model, Estimator):
        return _converted(model, is_template=False)
    inner = _ours_within(model, set())
    return copy.deepcopy(
        model, {id(m): _converted(m, not stored.is_fitted(vars(m))) for m in inner}
    )
