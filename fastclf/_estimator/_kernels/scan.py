"""Single passes that code labels."""

import numpy as np

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel
from fastclf._compute.random import derive_seed


@kernel
def copy_small_labels(labels: Array, start: int, stop: int, codes: Array) -> int:
    """Copy int64 labels; return a bit for each value seen, or -1 unless all are in [0, 62]."""
    seen = simd.splat(labels, 0)
    union = seen
    for at in range(start, stop, simd.lanes(labels)):
        vector = simd.load_first(labels, at, stop - at)
        simd.store_first(codes, at, vector, stop - at)
        union |= vector
        seen |= simd.select(simd.first_lanes(labels, stop - at), 1 << (vector & 63), 0)
    bits = 0
    for lane in range(simd.lanes(labels)):
        bits |= simd.lane(seen, lane)
    return -1 if bits < 0 or simd.mask_bits((union & -64) != 0) else bits


@kernel
def number_distinct_rows(words: Array, table: Array, first_rows: Array, codes: Array) -> int:
    """Number rows by first appearance; return how many differ, or -1 if `first_rows` overflows.

    `table` is a hash table filled with -1, a power of two larger than `first_rows`.
    """
    n_rows, n_words = words.shape
    n_distinct = 0
    for row in range(n_rows):
        digest = np.int64(0)
        for word in range(n_words):
            digest = digest * 1_000_003 + np.int64(words[row, word])
        slot = np.int64(derive_seed(0, digest)) & (len(table) - 1)
        while True:
            code = table[slot]
            if code < 0:
                if n_distinct == len(first_rows):
                    return -1
                code = table[slot] = n_distinct
                first_rows[code] = row
                n_distinct += 1
            differences = 0
            for word in range(n_words):
                differences |= words[row, word] ^ words[first_rows[code], word]
            if differences == 0:
                break
            slot = (slot + 1) & (len(table) - 1)
        codes[row] = code
    return n_distinct


@kernel
def recode(codes: Array, new_codes: Array) -> None:
    for row in range(len(codes)):
        codes[row] = new_codes[np.uint32(codes[row])]
