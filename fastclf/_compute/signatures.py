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


def _find(name: ast.expr) -> object:
    module, _, member = f"fastclf.{ast.unparse(name)}".rpartition(".")
    return getattr(importlib.import_module(module), member)


def _read_type(node: ast.expr) -> types.Type:
    match node:
        case ast.Subscript(dtype, ast.Constant(n_dimensions)):
            return types.Array(_read_type(dtype), n_dimensions, "C")
        case ast.Call(name, members):
            return types.BaseTuple.from_types(list(map(_read_type, members)), _find(name))
        case ast.List(members):
            return types.BaseTuple.from_types(list(map(_read_type, members)))
        case ast.Name("bool"):
            return types.boolean
    return getattr(types, ast.unparse(node))


def read(line: str) -> tuple[Kernel, tuple[types.Type, ...]]:
    call = ast.parse(line, mode="eval").body
    if not isinstance(call, ast.Call) or not isinstance(found := _find(call.func), Kernel):
        raise TypeError(f"{line} names no kernel.")
    return found, tuple(map(_read_type, call.args))
