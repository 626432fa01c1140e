"""Decision trees."""

from fastclf._storage.migrations import Attributes, Step
from fastclf._storage.migrations.categories import type_columns


def without_scored_columns(attributes: Attributes) -> None:
    """Format 1 listed the categories of every split, however many a column had."""
    type_columns(attributes)
    attributes["_scored"] = []


FROM_1: dict[str, Step] = {"DecisionTreeClassifier": without_scored_columns}
