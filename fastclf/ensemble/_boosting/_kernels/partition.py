"""Divide a node's rows between its children."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numba.core import types

from fastclf._compute import cpu, lanes, simd
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Index, Memory, Value, cast, emitter, llvm_call
from fastclf._trees._kernels.bisection import last_where
from fastclf.ensemble._boosting._kernels.histograms import ShardRows
from fastclf.ensemble._boosting._kernels.layout import SparseBins
from fastclf.ensemble._boosting._kernels.records import BinSplit

Test: TypeAlias = Callable[[list[Value]], Value]  # from some rows' bins to bits: which go left
_ABREAST = 8
_BYTE_SHUFFLE = (
    "llvm.aarch64.neon.tbl1.v16i8"
    if cpu.IS_ARM
    else "llvm.x86.ssse3.pshuf.b.128"
    if "ssse3" in cpu.FEATURES or "avx2" in cpu.FEATURES
    else None
)


def _byte_picks() -> Memory:
    """For each set of eight rows: the bytes that bring them to the front, and then the others."""
    is_in = np.arange(256)[:, None] >> np.arange(_ABREAST) & 1
    rows = np.argsort([1 - is_in, is_in], kind="stable").transpose(1, 0, 2)
    picks = (2 * rows[..., None] + [0, 1]).astype(np.uint8).ravel()
    kind = types.Array(types.uint8, 1, "C")
    return Memory(kind, emitter.context.make_constant_array(emitter.builder, kind, picks))


def by_cut(split: BinSplit, flip: Index) -> Test:
    """For bins ^ flip. One less takes the bin of missing values round to the highest."""
    shift, last = 1 - split.missing_left, split.last_left_bin
    return lambda bins: simd.mask_bits((lanes.vector_of(bins) ^ flip) - shift <= last - shift)


def by_table(goes_left: Memory) -> Test:
    return lambda bins: sum(
        (goes_left[at] << lane for lane, at in enumerate(bins)), cast(0, types.int64)
    )


def partition(bins: Memory, test: Test, run: ShardRows, spare: Memory) -> Value:
    """Keep the order on both sides, and return where the right one starts."""
    order, left, whole = run.order, Variable(run.start), run.start
    if _BYTE_SHUFFLE:
        whole, picks = run.start + ((run.stop - run.start) & -_ABREAST), _byte_picks()
        for at in loop(run.start, whole, _ABREAST):
            bits = test([bins[order[at + lane]] for lane in range(_ABREAST)])
            rows = simd.reinterpret(simd.load(order, at, _ABREAST), types.uint8)
            for side, (target, place) in enumerate([(order, left.value), (spare, at - left.value)]):
                chosen = simd.load(picks, 32 * bits + 16 * side, 16)
                moved = llvm_call(_BYTE_SHUFFLE, rows.kind, rows, chosen)
                simd.store(target, place, simd.reinterpret(moved, order))
            left.value += simd.count_bits(bits)
    for at in loop(whole, run.stop):
        row = order[left.value] = spare[at - left.value] = order[at]
        left.value += test([bins[row]])
    n_right = run.stop - left.value
    width = simd.lanes(order)
    for at in loop(0, n_right, width):
        # The rows after the run must stay as they are.
        is_inside = simd.lane_numbers(order) < simd.minimum(n_right - at, width)
        rows = simd.select(is_inside, simd.load(spare, at), simd.load(order, left.value + at))
        simd.store(order, left.value + at, rows)
    return left.value


def number_rows(order: Memory, count: Value) -> None:
    for at in loop(0, count, simd.lanes(order)):
        simd.store(order, at, simd.lane_numbers(order) + at)


def flip_cells(
    cells: SparseBins[Memory], column: Value, common: Value, start: Value, stop: Value, out: Memory
) -> None:
    """Flip the bits of `out` in which these rows' bins differ from the common one."""
    rows, before = cells.column_rows, cells.column_starts[column] - 1
    count = cells.column_starts[column + 1] - before
    first, end = (last_where(lambda at: rows[at] < row, before, count) + 1 for row in (start, stop))
    for at in loop(first, end):
        out[rows[at] - start] ^= cells.column_bins[at] ^ common
