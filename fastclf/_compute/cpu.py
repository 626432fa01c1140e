"""The processor that kernels are compiled for, which NUMBA_CPU_NAME may override."""

import llvmlite.binding as llvm
from numba.core import codegen, config

NAME: str = config.CPU_NAME or llvm.get_host_cpu_name()
_FLAGS: str = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
FEATURES = frozenset(flag[1:] for flag in _FLAGS.split(",") if flag.startswith("+"))

TRIPLE: str = llvm.get_process_triple()
IS_X86 = TRIPLE.startswith("x86_64")
IS_ARM = TRIPLE.startswith(("aarch64", "arm64"))

if {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= FEATURES:
    INSTRUCTION_SET, VECTOR_BYTES, VECTOR_REGISTERS = "AVX-512", 64, 32
elif "avx2" in FEATURES:
    INSTRUCTION_SET, VECTOR_BYTES, VECTOR_REGISTERS = "AVX2", 32, 16
elif IS_ARM:
    INSTRUCTION_SET, VECTOR_BYTES, VECTOR_REGISTERS = "NEON", 16, 32
else:
    INSTRUCTION_SET, VECTOR_BYTES, VECTOR_REGISTERS = "plain", 16, 16
