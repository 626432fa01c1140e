"""Binary search in traced code, with no branch on the data."""

from collections.abc import Callable

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, repeat_while
from fastclf._compute.values import Index, Value


def last_where(holds: Callable[[Value], Value], start: Index, count: Value) -> Value:
    """The last of `count` places from `start` at which a test holds, before it fails for good.

    `start` itself is never tested, and is the answer if there is no other.
    """
    low, left = Variable(start), Variable(count)
    with repeat_while(lambda: left.value > 1):
        half = left.value >> 1
        low.value += simd.select(holds(low.value + half), half, 0)
        left.value -= half
    return low.value
