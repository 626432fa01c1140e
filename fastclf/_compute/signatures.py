"""The argument types that each kernel is declared for, from which `warmup` compiles.

Each package lists its own in `kernels.signatures`, one a line, which `.ci/declare_kernels.py`
keeps up to date. An array is its type and number of dimensions:

    _data.checks._has_nonfinite(float32[1], int64, int64, bool)
"""

import ast
import importlib
from collections.abc import Sequence
from pathlib import Path

from numba.core import types

from fastclf._compute.jit import Kernel

PACKAGE = Path(__file__).parents[1]
FILE_NAME = "kernels.signatures"


def declared() -> list[str]:
    paths = sorted(PACKAGE.glob(f"*/{FILE_NAME}"))
    return [line for path in paths for line in path.read_text("ascii").splitlines()]


def spell(name: str, arguments: Sequence[types.Type]) -> str:
    """The line for a kernel's full name and its arguments."""
    return f"{name.removeprefix('fastclf.')}({', '.join(map(_spell_type, arguments))})"


def _spell_type(kind: types.Type) -> str:
    if isinstance(kind, types.Array):
        return f"{kind.dtype}[{kind.ndim}]"
    if isinstance(kind, types.BaseNamedTuple):
        return spell(f"{kind.instance_class.__module__}.{kind.instance_class.__name__}", kind)
    if isinstance(kind, types.BaseTuple):
        return f"[{', '.join(map(_spell_type, kind))}]"
    return str(kind)


def _locate(name: ast.expr) -> tuple[dict[str, object], str]:
    module, _, member = f"fastclf.{ast.unparse(name)}".rpartition(".")
    return vars(importlib.import_module(module)), member


def _read_type(node: ast.expr) -> types.Type:
    match node:
        case ast.Subscript(dtype, ast.Constant(n_dimensions)):
            return types.Array(_read_type(dtype), n_dimensions, "C")
        case ast.Call(name, members):
            scope, kind = _locate(name)
            return types.BaseTuple.from_types(list(map(_read_type, members)), scope[kind])
        case ast.List(members):
            return types.BaseTuple.from_types(list(map(_read_type, members)))
        case ast.Name("bool"):
            return types.boolean
    return getattr(types, ast.unparse(node))


def read(line: str) -> tuple[Kernel, tuple[types.Type, ...]]:
    call = ast.parse(line, mode="eval").body
    if isinstance(call, ast.Call):
        scope, name = _locate(call.func)
        # Where other kernels trace a function, its own kernel is bound to another name.
        for member in scope.values():
            if isinstance(member, Kernel) and member.__name__ == name:
                return member, tuple(map(_read_type, call.args))
    raise TypeError(f"{line} names no kernel.")
