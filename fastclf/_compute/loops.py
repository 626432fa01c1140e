"""Run-time loops for traced code, beyond the plain ones of `tracing`."""

from collections.abc import Iterator

from fastclf._compute import atomics, simd
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Memory, Value


def each_bit(bits: Value) -> Iterator[Value]:
    """The positions of the set bits, lowest first."""
    rest = Variable(bits)
    for _ in loop(0, simd.count_bits(bits)):
        position = simd.lowest_bit(rest.value)
        rest.value &= rest.value - 1
        yield position


def until_cancelled(count: Index, cancel: Memory) -> Iterator[Value]:
    """`range(count)`, skipping the remaining turns once the job is cancelled."""
    for index in loop(0, count):
        with when(~atomics.is_cancelled(cancel), likely=True):
            yield index
