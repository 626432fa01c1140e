"""The processor that kernels are compiled for: this one, or the tier in FASTCLF_TARGET."""

import os
import re
from typing import NamedTuple

import llvmlite.binding as llvm
from numba.core import codegen, config


class Tier(NamedTuple):
    title: str
    vector_bytes: int
    vector_registers: int
    llvm_name: str  # of the least processor in it
    needs: frozenset[str]


TRIPLE: str = llvm.get_process_triple()
IS_X86 = TRIPLE.startswith("x86_64")
IS_ARM = TRIPLE.startswith(("aarch64", "arm64"))

_AVX2 = frozenset({"avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"})
_AVX512 = _AVX2 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}
_TIERS = {"plain": Tier("plain", 16, 16, "generic", frozenset())}
if IS_ARM:
    _TIERS["neon"] = Tier("NEON", 16, 32, "generic", frozenset())
if IS_X86:
    _TIERS["avx2"] = Tier("AVX2", 32, 16, "x86-64-v3", _AVX2)
    _TIERS["avx512"] = Tier("AVX-512", 64, 32, "x86-64-v4", _AVX512)


def _enabled(flags: str) -> frozenset[str]:
    return frozenset(flag[1:] for flag in flags.split(",") if flag.startswith("+"))


def _tier_of_model(name: str, flags: str) -> Tier:
    """LLVM does not list a model's features, but shows them in the registers that it uses."""
    if not IS_X86:
        return list(_TIERS.values())[-1]
    codegen.initialize_llvm()
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine(name, flags)
    source = "define <64 x i8> @f(<64 x i8> %x) { %y = add <64 x i8> %x, %x ret <64 x i8> %y }"
    assembly = machine.emit_assembly(llvm.parse_assembly(source))
    widest = re.search(r"paddb\s+%(.)mm", assembly)
    return _TIERS[{"z": "avx512", "y": "avx2"}.get(widest[1] if widest else "", "plain")]


def _choose() -> tuple[str, str, Tier]:
    host_flags: str = codegen.get_host_cpu_features()
    possible = {key: tier for key, tier in _TIERS.items() if tier.needs <= _enabled(host_flags)}
    if key := os.environ.get("FASTCLF_TARGET", "").lower().replace("-", ""):
        if key not in possible:
            raise ValueError(
                f"FASTCLF_TARGET is {key!r}, but this processor runs only"
                f" {' or '.join(map(repr, possible))}; choose one of those, or unset it."
            )
        return possible[key].llvm_name, "", possible[key]
    if config.CPU_NAME or config.CPU_FEATURES is not None:
        name, flags = config.CPU_NAME or llvm.get_host_cpu_name(), config.CPU_FEATURES or ""
        return name, flags, _tier_of_model(name, flags)
    return llvm.get_host_cpu_name(), host_flags, list(possible.values())[-1]


NAME, FLAGS, _TIER = _choose()
FEATURES = _enabled(FLAGS) | _TIER.needs
INSTRUCTION_SET, VECTOR_BYTES, VECTOR_REGISTERS = _TIER[:3]
