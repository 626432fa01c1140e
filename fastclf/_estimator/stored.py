"""The version and the class names under which pickles and model files keep an estimator.

Pickles refer to `blank_estimator` by this module's path, so neither may move.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import fastclf

if TYPE_CHECKING:
    from fastclf._estimator.base import Estimator

FORMAT_VERSION = 2
VERSION_KEY = "_format_version"


def estimator_class(name: str) -> "type[Estimator] | None":
    """The exported estimator of that name, if there is one: the allow-list of model files."""
    return getattr(fastclf, name) if name in fastclf._ESTIMATORS else None


def is_ours(estimator: object) -> bool:
    """Whether it is an exported estimator, as opposed to a user's subclass of one."""
    return type(estimator) is estimator_class(type(estimator).__name__)


def exported_name(kind: type) -> str | None:
    """The name of the exported estimator that the class is, or derives from."""
    return next((c.__name__ for c in kind.__mro__ if c is estimator_class(c.__name__)), None)


def blank_estimator(name: str) -> "Estimator":
    """An instance awaiting its state. Going by public name leaves private modules free to move."""
    kind = estimator_class(name)
    if kind is None:
        raise ValueError(f"fastclf {fastclf.__version__} has no estimator {name!r}; upgrade it.")
    return object.__new__(kind)


def check_version(version: object) -> int:
    if type(version) is not int or version < 1:
        raise ValueError(f"The stored model has no valid format version: {version!r}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"The model was stored in format {version}, newer than the format {FORMAT_VERSION}"
            f" that fastclf {fastclf.__version__} reads; upgrade fastclf."
        )
    return version


def is_fitted(attributes: Iterable[str]) -> bool:
    return any(name.endswith("_") and not name.startswith("_") for name in attributes)


def migrate(kind: type, attributes: dict[str, object], version: int) -> None:
    """Bring the attributes of a fit up to date, by the steps in `_storage.migrations`."""
    if version == FORMAT_VERSION or not is_fitted(attributes):
        return
    from fastclf._storage.migrations import STEPS

    for old in range(version, FORMAT_VERSION):
        if step := STEPS.get((exported_name(kind), old)):
            step(attributes)
