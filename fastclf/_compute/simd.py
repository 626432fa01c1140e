"""Portable explicit vectors, as wide as the target's registers unless told otherwise.

Vectors take Python's arithmetic, bitwise and comparison operators, with each other and with
scalars. `at` is a flat offset or a tuple of indices, `like` anything that has an element type,
and `width` a constant. The lane-wise functions accept scalars too.
"""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numpy.typing import DTypeLike

from fastclf._compute import Array, cpu
from fastclf._compute.tracing import Variable, traced, when
from fastclf._compute.values import (
    Index,
    Like,
    Memory,
    Operand,
    Place,
    Value,
    Vector,
    as_value,
    broadcast,
    cast,
    dtype_of,
    emitter,
    kind_of,
    llvm_call,
    llvm_suffix,
    llvm_type,
    unify,
)

LANES = cpu.VECTOR_BYTES // 8  # of float64 or int64
_CACHE_LINE = 64

Count = TypeVar("Count", int, Value)


def aligned_empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """For Python: an array that starts on a cache line, so that no vector straddles two."""
    count = math.prod(shape) if isinstance(shape, tuple) else shape
    raw = np.empty(count * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # `raw.ctypes` is slow
    return np.ndarray(shape, dtype, raw, -address % _CACHE_LINE)


def first_aligned(scratch: Memory) -> Value:
    """For traced code: the first offset in `scratch` that starts a cache line."""
    address = Value(types.int64, emitter.builder.ptrtoint(scratch.address(0), ir.IntType(64)))
    return (-address & _CACHE_LINE - 1) // (scratch.dtype.bitwidth // 8)


def round_up(count: Count, multiple: int) -> Count:
    """For Python or traced code."""
    return (count + (multiple - 1)) // multiple * multiple


@traced
def lanes(like: Like) -> int:
    """Elements in one register. Python may call this too, with a dtype or an array."""
    return cpu.VECTOR_BYTES * 8 // dtype_of(like).bitwidth


@traced
def splat(like: Like, number: Operand, width: int | None = None) -> Value:
    """`number` in every lane."""
    width = width or getattr(like, "lanes", None) or lanes(like)
    return broadcast(cast(number, dtype_of(like)), width)


@traced
def lane_numbers(like: Like, width: int | None = None) -> Value:
    """The vector 0, 1, 2, ..."""
    kind = splat(like, 0, width).kind
    return Value(kind, ir.Constant(llvm_type(kind), list(range(kind.lanes))))


@traced
def first_lanes(like: Like, count: Index, width: int | None = None) -> Value:
    """The mask of the first `count` lanes; any count will do."""
    width = splat(like, 0, width).lanes
    return lane_numbers(types.int32, width) < minimum(maximum(count, 0), width)


def _access(array: Memory, at: Place, width: int, count: Index) -> tuple[Vector, ir.Value, int]:
    kind = Vector(array.dtype, width)
    pointer = emitter.builder.bitcast(array.address(at, count), llvm_type(kind).as_pointer())
    return kind, pointer, array.dtype.bitwidth // 8


@traced
def load(array: Memory, at: Place, width: int | None = None) -> Value:
    width = width or lanes(array)
    kind, pointer, alignment = _access(array, at, width, width)
    return Value(kind, emitter.builder.load(pointer, align=alignment))


@traced
def store(array: Memory, at: Place, vector: Value) -> None:
    """Store all lanes, converted to the array's type."""
    _, pointer, alignment = _access(array, at, vector.lanes, vector.lanes)
    emitter.builder.store(cast(vector, array.dtype).code, pointer, align=alignment)


def _load_masked(array: Memory, at: Place, count: Index, width: int) -> Value:
    kind, pointer, alignment = _access(array, at, width, minimum(count, width))
    mask, zeros = first_lanes(array, count, width), splat(array, 0, width)
    name = f"llvm.masked.load.{llvm_suffix(kind)}.p0"
    return llvm_call(name, kind, pointer, cgutils.int32_t(alignment), mask, zeros)


@traced
def load_first(array: Memory, at: Place, count: Index, width: int | None = None) -> Value:
    """Load at most `count` lanes, touching no memory beyond them; the others are zero."""
    width = width or lanes(array)
    if cpu.VECTOR_BYTES > 16:
        return _load_masked(array, at, count, width)
    # These targets have no masked loads, and test lane after lane.
    loaded = Variable(splat(array, 0, width))
    with when(count >= width):
        loaded.value = load(array, at, width)
    with when(count < width):
        loaded.value = _load_masked(array, at, count, width)
    return loaded.value


def _store_masked(array: Memory, at: Place, vector: Value, count: Index) -> None:
    kind, pointer, alignment = _access(array, at, vector.lanes, minimum(count, vector.lanes))
    name = f"llvm.masked.store.{llvm_suffix(kind)}.p0"
    mask = first_lanes(vector, count)
    llvm_call(name, None, cast(vector, array.dtype), pointer, cgutils.int32_t(alignment), mask)


@traced
def store_first(array: Memory, at: Place, vector: Value, count: Index) -> None:
    """Store at most `count` lanes."""
    if cpu.INSTRUCTION_SET == "AVX-512":
        _store_masked(array, at, vector, count)
        return
    # AMD's AVX2 takes ten times as long over a masked store, and narrower targets have none.
    with when(count >= vector.lanes):
        store(array, at, vector)
    with when(count < vector.lanes):
        _store_masked(array, at, vector, count)


@traced
def prefetch(array: Memory, at: Place) -> None:
    """Ask for the cache line at an offset, which may lie outside the array."""
    pointer = emitter.builder.bitcast(array.address(at, 0), cgutils.voidptr_t)
    llvm_call("llvm.prefetch.p0", None, pointer, *map(cgutils.int32_t, (0, 3, 1)))


@traced
def convert(value: Operand, like: Like) -> Value:
    """The same numbers in another element type, with as many lanes."""
    return cast(value, dtype_of(like))


@traced
def reinterpret(value: Value, like: Like) -> Value:
    """The same bits as another element type."""
    dtype = dtype_of(like)
    kind = kind_of(dtype, value.lanes and value.lanes * value.bits // dtype.bitwidth)
    return Value(kind, emitter.builder.bitcast(value.code, llvm_type(kind)))


@traced
def lane(vector: Value, index: Index) -> Value:
    return Value(vector.dtype, emitter.builder.extract_element(vector.code, as_value(index).code))


def shuffle(first: Value, second: Value, picks: Sequence[int]) -> Value:
    """For traced code: the lanes `picks` of two vectors laid end to end."""
    order = ir.Constant(ir.VectorType(cgutils.int32_t, len(picks)), list(picks))
    code = emitter.builder.shuffle_vector(first.code, second.code, order)
    return Value(Vector(first.dtype, len(picks)), code)


@traced
def select(mask: Operand, chosen: Operand, otherwise: Operand) -> Value:
    """`chosen if mask else otherwise`, lane by lane and without a branch."""
    mask = as_value(mask)
    chosen, otherwise = (broadcast(v, mask.lanes or v.lanes) for v in unify(chosen, otherwise))
    return Value(chosen.kind, emitter.builder.select(mask.code, chosen.code, otherwise.code))


@traced
def minimum(first: Operand, second: Operand) -> Value:
    """The lesser; `second` if either is NaN."""
    return select(first < second, first, second)


@traced
def maximum(first: Operand, second: Operand) -> Value:
    """The greater; `second` if either is NaN."""
    return select(first > second, first, second)


def _lanewise(name: str, *operands: Operand) -> Value:
    values = unify(*operands)
    return llvm_call(f"llvm.{name}.{llvm_suffix(values[0].kind)}", values[0].kind, *values)


@traced
def fma(first: Operand, second: Operand, addend: Operand) -> Value:
    """`first * second + addend`, fused where the processor can."""
    return _lanewise("fmuladd", first, second, addend)


@traced
def absolute(value: Value) -> Value:
    return _lanewise("fabs", value) if value.is_real else maximum(value, -value)


@traced
def sqrt(value: Value) -> Value:
    return _lanewise("sqrt", value)


@traced
def copysign(magnitude: Operand, sign: Operand) -> Value:
    return _lanewise("copysign", magnitude, sign)


def _fold_halves(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    while vector.lanes > 1:
        low, high = range(vector.lanes // 2), range(vector.lanes // 2, vector.lanes)
        vector = combine(shuffle(vector, vector, low), shuffle(vector, vector, high))
    return lane(vector, 0)


@traced
def sum_lanes(vector: Value) -> Value:
    return _fold_halves(vector, Value.__add__)


@traced
def min_lane(vector: Value) -> Value:
    return _fold_halves(vector, minimum)


@traced
def max_lane(vector: Value) -> Value:
    return _fold_halves(vector, maximum)


@traced
def mask_bits(mask: Value) -> Value:
    """An int64 whose bit i is lane i; zero when no lane is set."""
    packed = emitter.builder.bitcast(mask.code, ir.IntType(mask.lanes))
    return Value(types.int64, emitter.builder.zext(packed, ir.IntType(64)))


@traced
def count_bits(bits: Operand) -> Value:
    return _lanewise("ctpop", bits)


@traced
def count_lanes(mask: Value) -> Value:
    return count_bits(mask_bits(mask))


@traced
def bit_length(number: Operand) -> Value:
    """As Python's, of a 64-bit integer."""
    return 64 - llvm_call("llvm.ctlz.i64", types.int64, number, as_value(False))


@traced
def lowest_bit(bits: Operand) -> Value:
    """The position of the lowest set bit; the type's width if there is none."""
    (bits,) = unify(bits)
    return llvm_call(f"llvm.cttz.{llvm_suffix(bits.kind)}", bits.kind, bits, as_value(False))


@traced
def to_real(counts: Value) -> Value:
    """Whole numbers in [0, 2 ** 52) as float64; AVX2 cannot convert int64 vectors itself."""
    if counts.lanes and counts.dtype == types.int64 and cpu.IS_X86 and LANES < 8:
        return reinterpret(counts | 0x4330000000000000, types.float64) - 2.0**52
    return cast(counts, types.float64)


@traced
def ordered_bits(values: Value) -> Value:
    """Unsigned integers in the order of the numbers, with one key for both zeros."""
    bits = reinterpret(cast(values, types.float64) + 0.0, types.int64)
    flipped = bits ^ ((bits >> 63) | -(2**63))
    return reinterpret(flipped, types.uint64)
