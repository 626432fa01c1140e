"""Checks for `_check_state`: a stored model is input like any other."""

from typing import Any

import numpy as np

from fastclf._compute import Array


def expect(condition: object, what: str) -> None:
    """`what` states what should hold, such as "children follow their parents"."""
    if not condition:
        raise ValueError(f"The model's state is inconsistent: expected that {what}.")


def expect_array(
    array: Any,
    name: str,
    shape: tuple[int | None, ...],
    dtypes: Any = np.float64,
    *,
    within: tuple[float, float] | None = None,
    finite: bool = True,
) -> Array:
    """Check an array's shape (None: any length), its dtype (or a tuple) and inclusive range."""
    expect(isinstance(array, np.ndarray), f"{name} is an array")
    allowed = dtypes if isinstance(dtypes, tuple) else (dtypes,)
    expect(array.dtype in allowed, f"{name} has type {np.dtype(allowed[0])}")
    lengths_agree = all(want in (None, got) for want, got in zip(shape, array.shape, strict=False))
    expect(array.ndim == len(shape) and lengths_agree, f"{name} has shape {shape}")
    if finite and array.dtype.kind == "f":
        expect(np.isfinite(array).all(), f"{name} is finite")
    if within is not None and array.size:
        expect(within[0] <= array.min() and array.max() <= within[1], f"{name} lies in {within}")
    return array
