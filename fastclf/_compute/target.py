"""Our own code generator under Numba, so that a host program's Numba code keeps its settings."""

import functools

import llvmlite.binding as llvm
from numba.core import codegen
from numba.core.base import BaseContext
from numba.core.registry import cpu_target

from fastclf._compute import cpu


class _Library(codegen.JITCodeLibrary):
    """Optimised once. Numba's two earlier rounds serve reference counts, which kernels lack."""

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def serialize_using_object_code(self) -> tuple[str, str, tuple[bytes, bytes]]:
        """Of the bitcode, which is slow to load, Python's calls need only the functions' names."""
        names = [function.name for function in self.get_defined_functions()]
        stubs = "".join(f'define void @"{name}"() {{ ret void }}\n' for name in names)
        bitcode = llvm.parse_assembly(stubs).as_bitcode()
        return self.name, "object", (self._get_compiled_object(), bitcode)


class _Codegen(codegen.JITCPUCodegen):
    _library_class = _Library

    def _get_host_cpu_name(self) -> str:
        return cpu.NAME

    def _get_host_cpu_features(self) -> str:
        return cpu.FLAGS


class _Target:
    """What a dispatcher asks of `cpu_target`, with which it shares types and implementations."""

    options = cpu_target.options
    typing_context = cpu_target.typing_context
    _target_name = cpu_target._target_name

    @functools.cached_property
    def target_context(self) -> BaseContext:
        return cpu_target.target_context.subtarget(_internal_codegen=_Codegen("fastclf"))


TARGET = _Target()
