"""Rules for constructor arguments, checked at the start of every fit."""

import math
from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any, NamedTuple

import numpy as np


class ParameterError(ValueError, TypeError):
    """Both, because scikit-learn's users catch either for a bad argument."""


class Rule(NamedTuple):
    description: str
    accepts: Callable[[Any], object]

    def __or__(self, other: "Rule") -> "Rule":
        if not isinstance(other, Rule):
            return NotImplemented
        first, second = self.accepts, other.accepts
        return Rule(f"{self.description} or {other.description}", lambda v: first(v) or second(v))

    def check(self, name: str, value: object, owner: str) -> None:
        if not self.accepts(value):
            raise ParameterError(
                f"The {name!r} parameter of {owner} must be {self.description}, got {value!r}."
            )


_INTEGERS = (int, np.integer)
_REALS = (float, int, np.floating, np.integer)


def integer(low: int, high: int = 2**63 - 1) -> Rule:
    span = f">= {low}" if high == 2**63 - 1 else f"in [{low}, {high}]"
    return Rule(f"an integer {span}", lambda v: isinstance(v, _INTEGERS) and low <= v <= high)


def real(low: float = -math.inf, high: float = math.inf, ends: str = "[]") -> Rule:
    """A finite number; `ends` is "[]", "(]", "[)" or "()". Add `INFINITY` to allow that too."""
    opening = "(" if low == -math.inf else ends[0]
    closing = ")" if high == math.inf else ends[1]
    return Rule(
        f"a number in {opening}{low:g}, {high:g}{closing}",
        lambda v: (
            isinstance(v, _REALS)
            and (low < v or (opening == "[" and v == low))
            and (v < high or (closing == "]" and v == high))
        ),
    )


def fraction(ends: str = "(]") -> Rule:
    """A float between 0 and 1, for arguments where an integer means a count instead."""
    inside = real(0, 1, ends).accepts
    return Rule(
        f"a float in {ends[0]}0, 1{ends[1]}", lambda v: not isinstance(v, _INTEGERS) and inside(v)
    )


def one_of(*choices: str) -> Rule:
    return Rule(" or ".join(map(repr, choices)), lambda v: isinstance(v, str) and v in choices)


def instance(kind: type | UnionType | tuple[type, ...], description: str) -> Rule:
    return Rule(description, lambda v: isinstance(v, kind))


NONE = Rule("None", lambda v: v is None)
FLAG = instance((bool, np.bool_), "a boolean")
CALLABLE = Rule("a callable", callable)
INFINITY = Rule("inf", lambda v: isinstance(v, _REALS) and v == math.inf)
ARRAY_LIKE = Rule(
    "an array-like",
    lambda v: hasattr(v, "__len__") and not isinstance(v, str | bytes | Mapping | set),
)
VERBOSE = integer(0) | FLAG
N_JOBS = NONE | Rule("a non-zero integer", lambda v: isinstance(v, _INTEGERS) and v != 0)
RANDOM_STATE = NONE | integer(0, 2**32 - 1) | instance(np.random.RandomState, "a RandomState")
CLASS_WEIGHT = NONE | one_of("balanced") | instance(Mapping, "a dict")


def draw_seed(random_state: int | np.random.RandomState | None) -> int:
    """A seed for `_compute.random`. None draws from NumPy's global state, as scikit-learn does."""
    if isinstance(random_state, _INTEGERS):
        return int(random_state)
    draw = np.random.randint if random_state is None else random_state.randint
    return int(draw(2**32, dtype=np.int64))
