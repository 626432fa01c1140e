"""The preparer of tables."""

from fastclf._storage.migrations import Attributes, Step
from fastclf._storage.migrations.categories import type_columns


def _without_words(attributes: Attributes) -> None:
    type_columns(attributes)
    attributes["_lexicons"] = []


FROM_1: dict[str, Step] = {"TablePreparer": _without_words}
