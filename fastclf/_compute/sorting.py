"""A stable radix sort of int64 keys that carries a weight along with each.

A stretch is dealt into about as many buckets as it has keys, by the leading bits of each key's
distance from the least. Full buckets are dealt again, and one insertion sort finishes the rest.
Every deal settles at least five bits, so the time is linear whatever the keys.
NumPy's sort is level with this on AVX2, but five times slower on AMD's Zen 4.
"""

import numpy as np
from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.jit import helper, kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value

_MOST_BITS = 16
_SMALL_BUCKET = 16
_FEW_KEYS = 512  # too few to be worth a compilation
_NO_WEIGHTS = np.empty(0)


@traced
def _deal(
    keys: Memory,
    weights: Memory | None,
    start: Value,
    stop: Value,
    scratch: tuple[Memory, ...],
    n_pending: Value,
) -> Value:
    """Order keys[start:stop] by bucket; add the full buckets to `pending`, and return its size."""
    spare_keys, spare_weights, ends, pending = scratch
    low, high, top = Variable(keys[start]), Variable(keys[start]), Variable(n_pending)
    for at in loop(start, stop, unroll=True):
        low.value = simd.minimum(low.value, keys[at])
        high.value = simd.maximum(high.value, keys[at])
    least, span = low.value, high.value - low.value
    bits = simd.minimum(simd.bit_length(stop - start), _MOST_BITS)
    shift = simd.convert(simd.maximum(simd.bit_length(span) - bits, 0), types.uint64)

    def bucket_of(key: Value) -> Value:
        return simd.convert(simd.convert(key - least, types.uint64) >> shift, types.int64)

    with when(span != 0):
        n_buckets = bucket_of(high.value) + 1
        for bucket in loop(0, n_buckets):
            ends[bucket] = 0
        for at in loop(start, stop, unroll=True):
            spare_keys[at] = keys[at]
            if weights is not None:
                spare_weights[at] = weights[at]
        for at in loop(start, stop):
            ends[bucket_of(keys[at])] += 1
        first = Variable(start)
        for bucket in loop(0, n_buckets):
            size, ends[bucket] = ends[bucket], first.value
            with when(size > _SMALL_BUCKET, likely=False):
                pending[top.value], pending[top.value + 1] = first.value, first.value + size
                top.value += 2
            first.value += size
        for at in loop(start, stop):
            key = spare_keys[at]
            place = ends[bucket_of(key)]
            ends[bucket_of(key)], keys[place] = place + 1, key
            if weights is not None:
                weights[place] = spare_weights[at]
    return top.value


@helper(inline=True)
def _insertion_sort(keys: Array, weights: Array | None) -> None:
    one = np.uint64(1)
    for at in range(one, np.uint64(len(keys))):
        key, place = keys[at], np.uint64(at)
        weight = 0.0 if weights is None else weights[at]
        while place > 0 and keys[place - one] > key:
            keys[place] = keys[place - one]
            if weights is not None:
                weights[place] = weights[place - one]
            place -= one
        keys[place] = key
        if weights is not None:
            weights[place] = weight


@kernel
def sort(keys: Array, weights: Array | None, scratch: tuple[Array, Array, Array, Array]) -> None:
    """Sort in place, ascending."""
    pending = scratch[3]
    pending[0], pending[1] = 0, len(keys)
    top = 2 if len(keys) > _SMALL_BUCKET else 0
    while top:
        top = _deal(keys, weights, pending[top - 2], pending[top - 1], scratch, top - 2)
    _insertion_sort(keys, weights)


def scratch_around(spare_keys: Array, spare_weights: Array = _NO_WEIGHTS) -> tuple[Array, ...]:
    """What `sort` needs, given room for a copy of the keys and of any weights."""
    count = len(spare_keys)
    buckets = np.empty(min(2 * count, 2**_MOST_BITS), np.int64)
    return spare_keys, spare_weights, buckets, np.empty(2 * (count // _SMALL_BUCKET + 1), np.int64)


def sort_rows(keys: Array) -> None:
    """Sort each row of an int64 matrix in place."""
    if keys.shape[1] <= _FEW_KEYS:
        keys.sort()
        return
    scratch = scratch_around(np.empty(keys.shape[1], np.int64))
    for row in range(len(keys)):
        sort(keys[row], None, scratch)
