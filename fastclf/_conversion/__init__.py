"""Fitted models as scikit-learn's own, through its private API where need be.

Its private modules are imported where they are used, so a change there spares the other models.
"""

import copy
from collections.abc import Iterator

from sklearn.base import BaseEstimator

from fastclf._conversion.converters import CONVERTERS
from fastclf._conversion.twins import refusal, unfitted_twin
from fastclf._estimator import stored
from fastclf._estimator.base import Estimator
from fastclf.model_selection._search_base import BaseSearch


def _best(search: BaseSearch) -> BaseEstimator:
    if not hasattr(search, "best_estimator_"):
        raise refusal(search, "it kept no model. Fit with refit=True.")
    return to_sklearn(search.best_estimator_)


def _converted(model: Estimator, is_template: bool) -> BaseEstimator:
    name = stored.exported_name(type(model))
    convert = _best if isinstance(model, BaseSearch) else CONVERTERS.get(name)
    if convert is None:
        raise NotImplementedError(
            f"{type(model).__name__} has no conversion to scikit-learn's class; keep it with"
            " fastclf.save, or see whether fastclf.to_onnx covers it."
        )
    if is_template:
        return to_sklearn(unfitted_twin(model))
    model._check_fitted()
    return convert(model)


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
