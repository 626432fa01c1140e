"""Steps that bring the fits of earlier formats up to date, in files and in pickles alike.

A step changes the dict of attributes that it is given, and never writes into their arrays. It
sees fitted models only, with all of today's arguments, and with any inner models already migrated.
It leaves a `Record` as a dict. A file's attributes are checked only afterwards, so a step must
neither hand them to a kernel nor allocate on their word.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastclf._estimator.cells import Kind

Attributes: TypeAlias = dict[str, Any]


def _kind(known: object) -> Kind:
    """Format 1 listed the numbers and dates of a mixed column as text, and matched them so."""
    if not isinstance(known, np.ndarray) or (known.size and known.dtype != object):
        return Kind.NUMBERS
    texts = [str(value) for value in known.flat]
    is_mixed = any(t.lstrip("-")[:1].isdecimal() or t in ("True", "False") for t in texts)
    return Kind.MIXED if is_mixed or not texts else Kind.TEXT


def _type_columns(attributes: Attributes) -> None:
    kinds = list(map(_kind, attributes["categories_"]))
    attributes.update(_kinds=np.array(kinds, np.int8), _is_abridged=np.zeros(len(kinds), bool))


def _without_words(attributes: Attributes) -> None:
    _type_columns(attributes)
    attributes["_lexicons"] = []


def _without_scored_columns(attributes: Attributes) -> None:
    """Format 1 listed the categories of every split, however many a column had."""
    _type_columns(attributes)
    attributes["_scored"] = []


def _forget_row_weights(attributes: Attributes) -> None:
    """Under `class_weight`, they told each training row's label."""
    _without_scored_columns(attributes)
    seeds, weights = attributes.pop("_seeds"), attributes.pop("_draw_weights")
    is_uniform = weights is None or np.ptp(weights) == 0
    n_rows, n_draws = (
        np.full(len(seeds), attributes.pop(name), np.int64) * is_uniform
        for name in ("_n_rows", "_n_draws")
    )
    attributes["_samples"] = {"seeds": seeds, "n_rows": n_rows, "n_draws": n_draws, "weighted": {}}


def _name_the_kernel(attributes: Attributes) -> None:
    if isinstance(kernel := attributes.get("_kernel"), tuple):
        parts = "name", "gamma", "coef0", "degree"
        attributes["_kernel"] = dict(zip(parts, kernel, strict=False))


# By the estimator's name, and the format that the step turns into the next.
STEPS: dict[tuple[str | None, int], Callable[[Attributes], None]] = {
    ("CategoricalNB", 1): _type_columns,
    ("DecisionTreeClassifier", 1): _without_scored_columns,
    ("RandomForestClassifier", 1): _forget_row_weights,
    ("SVC", 1): _name_the_kernel,
    ("TablePreparer", 1): _without_words,
}
