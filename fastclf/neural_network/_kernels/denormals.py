"""Flush denormal numbers to zero, for the length of one kernel.

The momentum of a dead unit decays into them, and x86 processors take up to a hundred times
longer over each. Other processors keep their mode.
"""

from numba.core import cgutils, types

from fastclf._compute import cpu
from fastclf._compute.tracing import traced
from fastclf._compute.values import Index, Value, cast, constant, emitter, llvm_call

_FLUSH_RESULTS_AND_OPERANDS = 0x8040  # the FTZ and DAZ bits of MXCSR


def _exchange(instruction: str, mode: Index) -> Value:
    builder = emitter.builder
    slot = cgutils.alloca_once_value(builder, cast(mode, types.int32).code)
    llvm_call(f"llvm.x86.sse.{instruction}", None, builder.bitcast(slot, cgutils.voidptr_t))
    return Value(types.int32, builder.load(slot))


@traced
def start_flushing() -> Value:
    """Return the thread's earlier mode, for `restore_mode`."""
    if not cpu.IS_X86:
        return constant(0, types.int32)
    earlier = _exchange("stmxcsr", 0)
    _exchange("ldmxcsr", earlier | _FLUSH_RESULTS_AND_OPERANDS)
    return earlier


@traced
def restore_mode(earlier: Value) -> None:
    if cpu.IS_X86:
        _exchange("ldmxcsr", earlier)
