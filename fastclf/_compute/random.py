"""Seeded random streams, one per task, so that no result depends on the thread that ran it.

The generator is SplitMix64 (Steele, Lea and Flood, OOPSLA 2014). A stream is a uint64 array of
one element, which a kernel starts with `stream[0] = derive_seed(seed, task)`.
"""

from numba.core import types

from fastclf._compute import Array
from fastclf._compute.jit import helper
from fastclf._compute.tracing import traced
from fastclf._compute.values import Index, Memory, Value, cast

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15


def _scramble(bits: Value) -> Value:
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


@traced
def derive_seed(seed: Index, task: Index) -> Value:
    """An unrelated uint64 seed for each pair of integers."""
    return _scramble(_scramble(cast(seed, types.uint64) + _GOLDEN_GAMMA) + cast(task, types.uint64))


@traced
def next_bits(stream: Memory) -> Value:
    state = stream[0] + _GOLDEN_GAMMA
    stream[0] = state
    return _scramble(state)


@traced
def next_below(stream: Memory, bound: Index) -> Value:
    """An int64 in [0, bound), for a bound below 2 ** 32: the top of a 64 x 32-bit product."""
    bits, bound = next_bits(stream), cast(bound, types.uint64)
    carry = ((bits & 0xFFFFFFFF) * bound) >> 32
    return cast(((bits >> 32) * bound + carry) >> 32, types.int64)


@helper
def shuffle(stream: Array, items: Array) -> None:
    for last in range(len(items) - 1, 0, -1):
        other = next_below(stream, last + 1)
        items[last], items[other] = items[other], items[last]
