"""Fitted models as scikit-learn's own. The only package that may use its private API.

A file here is named after a public module, such as `tree.py`. Its table `CONVERTERS` maps the name
of an estimator to a function from our fitted model to scikit-learn's.
"""

from sklearn.base import BaseEstimator

from fastclf._estimator import stored
from fastclf._estimator.base import Estimator


def to_sklearn(model: Estimator) -> BaseEstimator:
    name = stored.exported_name(type(model))
    family = stored.family_file(__name__, name) if name else None
    if family is None or name not in family.CONVERTERS:
        raise NotImplementedError(
            f"{type(model).__name__} has no conversion; to_sklearn covers trees, forests and the"
            " linear, naive Bayes, discriminant and MLP models."
        )
    model._check_fitted()
    return family.CONVERTERS[name](model)
