"""Atomic access to integer arrays, through which running kernels signal each other."""

import ctypes
import sys

import llvmlite.binding as llvm
from numba.core import cgutils, types

from fastclf._compute import cpu
from fastclf._compute.tracing import traced
from fastclf._compute.values import Index, Memory, Value, cast, emitter, llvm_call

# Cached code finds the system call by this name, since its address changes with each process.
_YIELD_SYMBOL = "fastclf_yield_thread"
if sys.platform == "win32":
    _system_yield = ctypes.windll.kernel32.SwitchToThread
else:
    _system_yield = ctypes.CDLL(None).sched_yield
llvm.add_symbol(_YIELD_SYMBOL, ctypes.cast(_system_yield, ctypes.c_void_p).value)


@traced
def read(array: Memory, at: Index) -> Value:
    """Also sees everything that the writer did before writing."""
    size = array.dtype.bitwidth // 8
    return Value(array.dtype, emitter.builder.load_atomic(array.address(at), "acquire", size))


@traced
def write(array: Memory, at: Index, number: Index) -> None:
    code = cast(number, array.dtype).code
    emitter.builder.atomic_rmw("xchg", array.address(at), code, "acq_rel")


@traced
def fetch_add(array: Memory, at: Index, amount: Index) -> Value:
    """Add, and return the value from before."""
    code = cast(amount, array.dtype).code
    return Value(array.dtype, emitter.builder.atomic_rmw("add", array.address(at), code, "acq_rel"))


@traced
def compare_and_swap(array: Memory, at: Index, expected: Index, new: Index) -> Value:
    """Write `new` if the element is `expected`; return whether it was."""
    codes = (cast(number, array.dtype).code for number in (expected, new))
    outcome = emitter.builder.cmpxchg(array.address(at), *codes, "acq_rel", "acquire")
    return Value(types.boolean, emitter.builder.extract_value(outcome, 1))


@traced
def is_cancelled(flag: Memory) -> Value:
    """Whether the job that owns `threads.cancel_flag()` has been stopped."""
    return read(flag, 0) != 0


@traced
def pause() -> None:
    """Tell the processor that this is a spinning wait."""
    if cpu.IS_X86:
        llvm_call("llvm.x86.sse2.pause", None)
    elif cpu.IS_ARM:
        llvm_call("llvm.aarch64.hint", None, cgutils.int32_t(1))


@traced
def yield_thread() -> None:
    """Offer the core to another thread; a spinning wait must, once threads outnumber cores."""
    llvm_call(_YIELD_SYMBOL, types.int32)
