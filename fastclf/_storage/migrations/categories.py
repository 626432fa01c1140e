"""The columns of estimators that read tables."""

import numpy as np

from fastclf._estimator.cells import Kind
from fastclf._storage.migrations import Attributes


def _kind(known: object) -> Kind:
    """Format 1 listed the numbers and dates of a mixed column as text, and matched them so."""
    if not isinstance(known, np.ndarray) or (known.size and known.dtype != object):
        return Kind.NUMBERS
    texts = [str(value) for value in known.flat]
    is_mixed = any(t.lstrip("-")[:1].isdecimal() or t in ("True", "False") for t in texts)
    return Kind.MIXED if is_mixed or not texts else Kind.TEXT


def type_columns(attributes: Attributes) -> None:
    kinds = list(map(_kind, attributes["categories_"]))
    attributes.update(_kinds=np.array(kinds, np.int8), _is_abridged=np.zeros(len(kinds), bool))
