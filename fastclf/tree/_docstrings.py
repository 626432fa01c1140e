"""Give an estimator the reference text of a sibling that takes the same arguments."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def documented_as(sibling: type) -> Callable[[Class], Class]:
    """Insert the sibling's parameters and attributes before the examples, with own defaults."""

    def document(own: Class) -> Class:
        if not (own.__doc__ and sibling.__doc__):  # under python -OO
            return own
        text = inspect.cleandoc(sibling.__doc__)
        text = text[text.index("Parameters\n") : text.index("Examples\n")]
        for name, parameter in inspect.signature(own).parameters.items():
            default = repr(parameter.default).replace("'", '"')
            text = re.sub(rf"(?m)^({name} : .*default=).*$", rf"\g<1>{default}", text)
        own.__doc__ = inspect.cleandoc(own.__doc__).replace("Examples\n", text + "Examples\n")
        return own

    return document
