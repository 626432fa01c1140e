"""A tree's splits in words, with the names of its columns, categories and classes."""

import math
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.cells import level_text
from fastclf.tree._classifier import DecisionTreeClassifier

Names: TypeAlias = Collection[object] | Array | None


class Condition(NamedTuple):
    """What one feature may be: above `low` and up to `high`, or among `categories`."""

    feature: int
    low: float
    high: float
    categories: list[Hashable] | None
    or_missing: bool

    def __and__(self, other: "Condition") -> "Condition":
        categories = self.categories
        if categories is not None:
            allowed = set(other.categories or ())
            categories = [category for category in categories if category in allowed]
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Condition(self.feature, low, high, categories, self.or_missing and other.or_missing)


def _names(given: Names, count: int, argument: str) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Collection):
        raise TypeError(f"{argument} must be a list of names, got {given!r}.")
    if len(given) != count:
        raise ValueError(f"{argument} must contain {count} elements, got {len(given)}.")
    return [str(name) for name in given]


class Wording:
    def __init__(
        self, model: DecisionTreeClassifier, feature_names: Names, class_names: Names, unnamed: str
    ) -> None:
        if not isinstance(model, DecisionTreeClassifier):
            raise TypeError(
                f"decision_tree must be fastclf's DecisionTreeClassifier, got {type(model)}."
                " For a forest, pass one of its estimators_."
            )
        self.model, self.tree = model, model.tree_
        if feature_names is None:
            numbered = map(unnamed.format, range(model.n_features_in_))
            feature_names = list(getattr(model, "feature_names_in_", numbered))
        self.features = _names(feature_names, model.n_features_in_, "feature_names")
        class_names = model.classes_ if class_names is None else class_names
        self.classes = _names(class_names, len(model.classes_), "class_names")

    def is_leaf(self, node: int) -> bool:
        return bool(self.tree.children_left[node] < 0)

    def verdict(self, node: int) -> str:
        return self.classes[np.argmax(self.tree.value[node])]

    def class_weights(self, node: int) -> Array:
        return self.tree.value[node, 0] * self.tree.weighted_n_node_samples[node]

    def branches(self, node: int) -> list[tuple[int, Condition]]:
        """The left and the right child, each with the condition for reaching it.

        Missing values are mentioned only for columns in which the fit saw some.
        """
        tree, feature = self.tree, int(self.tree.feature[node])
        had_missing = bool(self.model._had_missing[feature])
        goes_left = bool(tree.missing_go_to_left[node])
        left = Condition(feature, -math.inf, math.inf, None, had_missing and goes_left)
        right = left._replace(or_missing=had_missing and not goes_left)
        if (known := self.model.categories_[feature]) is None:
            threshold = float(tree.threshold[node])
            left, right = left._replace(high=threshold), right._replace(low=threshold)
        else:
            on_left = np.asarray(tree.left_categories(node)).tolist()
            taken = set(on_left)
            left = left._replace(categories=on_left)
            right = right._replace(categories=[c for c in known.tolist() if c not in taken])
        return [(int(tree.children_left[node]), left), (int(tree.children_right[node]), right)]

    def descend(self, max_depth: int | None) -> Iterator[tuple[int, int, int, Condition | None]]:
        """(node, depth, parent, condition) in preorder, down to `max_depth`."""
        waiting: list[tuple[int, int, int, Condition | None]] = [(0, 0, -1, None)]
        while waiting:
            yield (entry := waiting.pop())
            node, depth = entry[:2]
            if not self.is_leaf(node) and depth != max_depth:
                waiting += [(child, depth + 1, node, c) for child, c in self.branches(node)[::-1]]

    def phrase(self, condition: Condition, number: Callable[[float], str], above: str = ">") -> str:
        feature, low, high, categories, or_missing = condition
        name = self.features[feature]

        def shown(value: float) -> str:
            return self.model._time_text(feature, value) or number(value)

        if categories == [] or low >= high:
            return f"{name} is missing"
        if categories is not None:
            text = f"{name} in {{{', '.join(map(level_text, categories))}}}"
        elif low == -math.inf and high == math.inf:
            return f"{name} is not missing"
        elif low == -math.inf:
            text = f"{name} <= {shown(high)}"
        elif high == math.inf:
            text = f"{name} {above} {shown(low)}"
        else:
            text = f"{shown(low)} < {name} <= {shown(high)}"
        return f"{text} or missing" if or_missing else text
