"""Warnings that point at the user's line, however deep in the package they arise."""

import inspect
import traceback
import warnings

# Decorators and pipelines stand between the user's call and ours.
_PASSED_OVER = ("fastclf", "sklearn", "joblib", "contextlib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    level = 1
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _PASSED_OVER:
            break
        level += 1
    warnings.warn(message, category, stacklevel=level)
