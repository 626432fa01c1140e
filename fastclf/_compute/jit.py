"""The decorators that compile: `kernel` for Python to call, `helper` for kernels to call.

Compiled code releases the GIL, divides as NumPy does, takes C-contiguous arrays only and
cannot allocate: callers pass outputs and scratch space. Read-only and writable arrays share
one compilation, so nothing stops a kernel from writing to a read-only array; it must not.
"""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from numba.core import types
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import _FunctionCompiler
from numba.core.registry import CPUDispatcher, cpu_target

from fastclf._compute import clock, cpu
from fastclf._compute.cache import KernelCache, cache_folder, read_entry
from fastclf._compute.target import TARGET
from fastclf._compute.tracing import Compiled, traced

# For sums only. Full fast-math would also delete tests for NaN and infinity.
REORDER_SUMS = frozenset({"reassoc", "contract"})
NO_COMPILE = "FASTCLF_NO_COMPILE"

if hasattr(os, "register_at_fork"):
    # A child forked during another thread's compilation would inherit the lock, held for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=lambda: global_compiler_lock.__init__(),
    )


def _canonical(kind: types.Type) -> types.Type:
    """The one type compiled for all that differ only in being read-only or constant."""
    if isinstance(kind, types.Array):
        return kind.copy(readonly=False)
    if isinstance(kind, types.BaseTuple):
        members = [_canonical(member) for member in kind]
        return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    return types.unliteral(kind)


def _is_strided(kind: types.Type) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(_is_strided(member) for member in kind)
    return isinstance(kind, types.Array) and kind.layout != "C"


class _Helper(CPUDispatcher):
    targetdescr = TARGET

    def get_call_template(
        self, args: Iterable[types.Type], kws: Mapping[str, types.Type]
    ) -> object:
        named = {name: _canonical(kind) for name, kind in dict(kws).items()}
        return super().get_call_template(tuple(map(_canonical, args)), named)

    def _insert(self, *_: object) -> None:
        """Offer Python no entry point: without a wrapper, calling one would crash."""

    def _compile_for_args(self, *_: object) -> None:
        raise TypeError(f"{self.__name__} is a helper, callable only from compiled code")


class _Compiler(_FunctionCompiler):
    is_asked_to = False  # set only under the compiler's lock

    def compile(self, args: tuple[types.Type, ...], return_type: None) -> CompileResult:
        name = f"{self.py_func.__module__}.{self.py_func.__name__}"
        is_forbidden = os.environ.get(NO_COMPILE, "0") not in ("", "0") and not self.is_asked_to
        if is_forbidden and name.startswith("fastclf."):
            raise RuntimeError(
                f"{NO_COMPILE} is set, but {cache_folder()} lacks the kernel {name}{args} for"
                f" {cpu.NAME}. Run `python -m fastclf warmup` with the same settings, or unset it."
            )
        # Numba's runtime must start in Numba's own code generator, which the host's code uses.
        cpu_target.target_context.refresh()
        return super().compile(args, return_type)


class Kernel(CPUDispatcher):
    targetdescr = TARGET

    def compile(self, sig: Iterable[types.Type]) -> object:
        given = tuple(sig)
        if any(map(_is_strided, given)):
            raise TypeError(f"{self.__name__} takes C-contiguous arrays only, got {given}")
        canonical = tuple(map(_canonical, given))
        with global_compiler_lock, clock.paused():
            entry_point = super().compile(canonical)
            if given != canonical and given not in self._aliases:
                self._aliases.add(given)
                self._insert([kind._code for kind in given], entry_point, False)
        return entry_point

    def _compilation_chain_init_hook(self) -> None:
        """Loading a kernel needs none of the plugins that Numba would search for and import."""

    def precompile(self, arguments: tuple[types.Type, ...]) -> None:
        """Compile even where that is otherwise forbidden."""
        with global_compiler_lock:
            self._compiler.is_asked_to = True
            try:
                self.compile(arguments)
            finally:
                self._compiler.is_asked_to = False

    def is_cached(self, arguments: tuple[types.Type, ...]) -> bool:
        return read_entry(self._cache.path(arguments)) is not None

    def get_call_template(
        self, args: Iterable[types.Type], kws: Mapping[str, types.Type]
    ) -> object:
        raise TypeError(f"{self.__name__} is a kernel; compiled code may call only helpers")


def _options(fastmath: frozenset[str], **others: bool) -> dict[str, object]:
    return {
        "nopython": True,
        "error_model": "numpy",
        "fastmath": set(fastmath) or False,
        "no_cfunc_wrapper": True,
        "_nrt": False,
        **others,
    }


def kernel(
    function: Callable[..., object] | None = None, *, fastmath: frozenset[str] = frozenset()
) -> Any:
    """Compile a function on first call from Python, and keep the result on disk.

    It returns nothing, a scalar or a tuple of scalars.
    """
    if function is None:
        return lambda function: kernel(function, fastmath=fastmath)
    compiled = Kernel(function, targetoptions=_options(fastmath, nogil=True))
    if os.path.isfile(function.__code__.co_filename):  # not so for one typed at a prompt
        compiled._cache = KernelCache(function)
    compiled._aliases = set()
    compiled._compiler = _Compiler(function, TARGET, compiled.targetoptions, {}, Compiler)
    return compiled


def traced_kernel(function: Callable[..., object]) -> Compiled:
    """A kernel whose whole body is traced. Integer arguments arrive as run-time values."""
    arguments = ", ".join(inspect.signature(function).parameters)
    source = f"def entry({arguments}): return _traced_body({arguments})"
    scope: dict[str, Compiled] = {}
    names = {"__name__": function.__module__, "_traced_body": traced(function)}
    exec(compile(source, function.__code__.co_filename, "exec"), names, scope)
    entry = scope["entry"]
    entry.__name__, entry.__qualname__ = function.__name__, function.__qualname__
    entry.__doc__ = function.__doc__
    return kernel(entry)


def helper(
    function: Callable[..., object] | None = None,
    *,
    fastmath: frozenset[str] = frozenset(),
    inline: bool = False,
) -> Any:
    """Compile a function into the kernels that call it; `inline` forces LLVM to inline it."""
    if function is None:
        return lambda function: helper(function, fastmath=fastmath, inline=inline)
    options = _options(fastmath, no_cpython_wrapper=True, forceinline=inline)
    return _Helper(function, targetoptions=options)
