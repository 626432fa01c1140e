"""Reading a fitted model, which may sit inside a pipeline or a search."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

Names: TypeAlias = Iterable[object]


def unwrap(model: BaseEstimator) -> tuple[list[BaseEstimator], BaseEstimator]:
    """The steps that prepare X, and the fitted classifier at their end."""
    steps: list[BaseEstimator] = []
    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        if isinstance(model, Pipeline):
            steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
            model = model[-1]
        else:
            model = model.best_estimator_
    check_is_fitted(model)
    return steps, model


def attribute(model: BaseEstimator, name: str, cure: str) -> Any:
    """A fitted attribute of the classifier."""
    classifier = unwrap(model)[1]
    value = getattr(classifier, name, None)
    if value is None:
        raise ValueError(f"This {type(classifier).__name__} has no {name}; {cure}.")
    return value


def given_names(names: Names, count: int, argument: str) -> list[str]:
    if isinstance(names, str) or len(names := list(names)) != count:
        raise ValueError(f"{argument} must be a list of {count} names, got {names!r:.200}.")
    return [str(name) for name in names]


def column_names(model: BaseEstimator, feature_names: Names | None, count: int) -> list[str]:
    """What the classifier's columns are called: as given, as it or its pipeline knows, or x0..."""
    if feature_names is not None:
        return given_names(feature_names, count, "feature_names")
    steps, classifier = unwrap(model)
    names = getattr(classifier, "feature_names_in_", None)
    if names is None and all(hasattr(step, "get_feature_names_out") for step in steps):
        for step in steps:
            names = step.get_feature_names_out(getattr(step, "feature_names_in_", names))
    return [f"x{at}" for at in range(count)] if names is None else [str(name) for name in names]
