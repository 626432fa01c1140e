"""A pytest plugin that gives an AVX2 processor AVX-512's widths, tiles and routes.

    NUMBA_BOUNDSCHECK=1 python -m pytest -p tests.as_avx512 tests/svm

LLVM splits the wide vectors, and the few instructions that kernels ask for by name are spelt out.
"""

from numba.core import types

from fastclf._compute import cpu, values

assert cpu.INSTRUCTION_SET == "AVX2"
cpu.INSTRUCTION_SET, cpu.VECTOR_BYTES, cpu.VECTOR_REGISTERS = "AVX-512", 64, 32
cpu.FEATURES |= {"avx512vnni"}  # which also sets the cache's files apart
native_call = values.llvm_call


def compress(vector, _, mask):
    code, count = vector.code, values.as_value(0)
    for lane in range(vector.lanes):
        code = values.emitter.builder.insert_element(code, simd.lane(vector, lane).code, count.code)
        count += values.cast(simd.lane(mask, lane), types.int64)
    return values.Value(vector.kind, code)


def add_byte_products(total, unsigned, signed):
    first = simd.convert(simd.reinterpret(unsigned, types.uint8), types.int32)
    products = first * simd.convert(simd.reinterpret(signed, types.int8), types.int32)
    return sum((simd.shuffle(products, products, range(at, 64, 4)) for at in range(4)), total)


def by_halves(name, kind, *operands):
    half, count = values.Vector(kind.dtype, kind.lanes // 2), operands[0].lanes
    low, high = (
        native_call(name, half, *(simd.shuffle(vector, vector, lanes) for vector in operands))
        for lanes in (range(count // 2), range(count // 2, count))
    )
    return simd.shuffle(low, high, range(kind.lanes))


def llvm_call(name, kind, *operands, **options):
    match name.removeprefix("llvm.x86.avx512."):
        case "mask.compress.v8i64":
            return compress(*operands)
        case "vpdpbusd.512":
            return add_byte_products(*operands)
        case "pmaddw.d.512":
            return by_halves("llvm.x86.avx2.pmadd.wd", kind, *operands)
        case "psad.bw.512":
            return by_halves("llvm.x86.avx2.psad.bw", kind, *operands)
    return native_call(name, kind, *operands, **options)


values.llvm_call = llvm_call
from fastclf._compute import simd  # noqa: E402
