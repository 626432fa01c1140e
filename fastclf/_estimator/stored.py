"""The version and the class names under which pickles and model files keep an estimator.

Pickles refer to `blank_estimator` by this module's path, so neither may move.
"""

from typing import Any

import fastclf

FORMAT_VERSION = 1
VERSION_KEY = "_format_version"


def estimator_class(name: str) -> Any:
    """The exported estimator of that name, if there is one: the allow-list of model files."""
    found = getattr(fastclf, name) if name in fastclf.__all__ else None
    return found if isinstance(found, type) else None


def is_ours(estimator: object) -> bool:
    """Whether it is an exported estimator, as opposed to a user's subclass of one."""
    return type(estimator) is estimator_class(type(estimator).__name__)


def blank_estimator(name: str) -> Any:
    """An instance awaiting its state. Going by public name leaves private modules free to move."""
    kind = estimator_class(name)
    if kind is None:
        raise ValueError(f"fastclf {fastclf.__version__} has no estimator {name!r}; upgrade it.")
    return object.__new__(kind)


def check_version(version: object) -> None:
    if type(version) is not int or version < 1:
        raise ValueError(f"The stored model has no valid format version: {version!r}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"The model was stored in format {version}, newer than the format {FORMAT_VERSION}"
            f" that fastclf {fastclf.__version__} reads; upgrade fastclf."
        )


def current_state(state: dict[str, Any]) -> dict[str, Any]:
    """A stored state as today's attributes. A new format adds its migration here."""
    check_version(state.get(VERSION_KEY))
    return {name: value for name, value in state.items() if name != VERSION_KEY}
