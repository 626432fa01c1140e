"""Vector operations that move data between lanes."""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba.core import cgutils, config, types

from fastclf._compute import simd
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import traced
from fastclf._compute.values import (
    Index,
    Memory,
    Value,
    Vector,
    emitter,
    llvm_call,
    llvm_suffix,
    llvm_type,
)


@traced
def gather(array: Memory, at: Value, dtype: types.Type = None, base: Index = 0) -> Value:
    """The elements at `base + at`, or values of a wider `dtype` that start there."""
    builder, dtype = emitter.builder, dtype or array.dtype
    if config.BOUNDSCHECK:
        for extreme in (simd.min_lane(at), simd.max_lane(at)):
            array.address(base + extreme, dtype.bitwidth // array.dtype.bitwidth)
    kind, start = Vector(dtype, at.lanes), array.address(base, 0)
    pointers = builder.gep(start, [at.code], source_etype=llvm_type(array.dtype))
    pointers.type = ir.VectorType(start.type, at.lanes)
    pointers = builder.bitcast(pointers, ir.VectorType(llvm_type(dtype).as_pointer(), at.lanes))
    name = f"llvm.masked.gather.{llvm_suffix(kind)}.v{at.lanes}p0"
    every_lane = simd.splat(types.boolean, True, at.lanes)
    zeros = simd.splat(dtype, 0, at.lanes)
    return llvm_call(name, kind, pointers, cgutils.int32_t(1), every_lane, zeros)


def vector_of(scalars: Sequence[Value]) -> Value:
    """For traced code: a vector with these lanes."""
    vector = simd.splat(scalars[0], 0, len(scalars))
    for lane, scalar in enumerate(scalars):
        code = emitter.builder.insert_element(vector.code, scalar.code, cgutils.int32_t(lane))
        vector = Value(vector.kind, code)
    return vector


def fetch(array: Memory, places: Sequence[Value]) -> Value:
    """As `gather`, but by plain loads, which are quicker if the places start out as scalars."""
    return vector_of([array[place] for place in places])


def _compressing_permutation(mask: Value) -> Value:
    """For AVX2, the int32 lanes to pick so that the chosen int64 lanes come first."""
    table = np.zeros((16, 8), np.int32)
    for bits, row in enumerate(table):
        halves = [2 * lane + half for lane in range(4) if bits >> lane & 1 for half in (0, 1)]
        row[: len(halves)] = halves
    kind = types.Array(types.int32, 2, "C")
    constant = emitter.context.make_constant_array(emitter.builder, kind, table)
    return simd.load(Memory(kind, constant), simd.mask_bits(mask) * 8, 8)


@traced
def compress(vector: Value, mask: Value) -> Value:
    """The chosen lanes of an int64 vector, moved to the front in order; the rest is undefined."""
    if LANES == 8:
        return llvm_call("llvm.x86.avx512.mask.compress.v8i64", vector.kind, vector, vector, mask)
    if LANES == 4:
        halves = simd.reinterpret(vector, types.int32)
        moved = llvm_call(
            "llvm.x86.avx2.permd", halves.kind, halves, _compressing_permutation(mask)
        )
        return simd.reinterpret(moved, vector)
    return simd.select(mask, vector, simd.shuffle(vector, vector, [1, 1]))


@traced
def first_lane_everywhere(vector: Value) -> Value:
    return simd.shuffle(vector, vector, [0] * vector.lanes)


@traced
def suffix_sums(vector: Value) -> Value:
    """Each lane plus all the higher ones."""
    zeros, width = simd.splat(vector, 0), vector.lanes
    for power in range(width.bit_length() - 1):
        vector = vector + simd.shuffle(vector, zeros, range(1 << power, width + (1 << power)))
    return vector


@traced
def prefix_sums(vector: Value) -> Value:
    """Each lane plus all the lower ones."""
    zeros, width = simd.splat(vector, 0), vector.lanes
    for power in range(width.bit_length() - 1):
        picks = range(width - (1 << power), 2 * width - (1 << power))
        vector = vector + simd.shuffle(zeros, vector, picks)
    return vector


def transpose(square: Sequence[Value]) -> list[Value]:
    """For traced code: the columns of a square. Longer vectors hold squares side by side."""
    rows, size, width = list(square), len(square), square[0].lanes
    for bit in (1 << level for level in range(size.bit_length() - 1)):
        low = [width + i - bit if i & bit else i for i in range(width)]
        high = [pick + bit for pick in low]
        rows = [
            simd.shuffle(rows[r & ~bit], rows[r | bit], high if r & bit else low)
            for r in range(size)
        ]
    return rows
