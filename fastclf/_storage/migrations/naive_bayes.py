"""Naive Bayes."""

from fastclf._storage.migrations import Step
from fastclf._storage.migrations.categories import type_columns

FROM_1: dict[str, Step] = {"CategoricalNB": type_columns}
