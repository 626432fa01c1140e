"""Control flow for traced code whose loops are vectorised by hand and often short.

LLVM would unroll and vectorise them again, which costs compile time and slows small nodes.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import types

from fastclf._compute.tracing import Variable
from fastclf._compute.values import cast, emitter


def _leave_as_written(back_edge: ir.Instruction) -> None:
    module = emitter.builder.module
    hints = [
        module.add_metadata(["llvm.loop.unroll.disable"]),
        module.add_metadata(["llvm.loop.isvectorized", ir.IntType(32)(1)]),
    ]
    # A loop's identifier must start with itself, which `add_metadata` cannot express.
    identifier = ir.MDValue(module, hints, name=str(len(module.metadata)))
    identifier.operands = (identifier, *hints)
    back_edge.set_metadata("llvm.loop", identifier)


@contextlib.contextmanager
def repeat_while(condition: Callable[[], Any]) -> Iterator[None]:
    builder = emitter.builder
    test, body, after = (builder.append_basic_block(name) for name in ("test", "body", "after"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(cast(condition(), types.boolean).code, body, after)
    builder.position_at_end(body)
    yield
    _leave_as_written(builder.branch(test))
    builder.position_at_end(after)


def each(start: Any, stop: Any, step: Any = 1) -> Iterator[Any]:
    """A run-time `range`. Only a constant step may be negative."""
    index = Variable(cast(start, types.int64))
    descends = isinstance(step, int) and step < 0
    with repeat_while(lambda: index.value > stop if descends else index.value < stop):
        yield index.value
        index.value += step


def either(condition: Any) -> Any:
    """`with either(...) as (then, otherwise)`, each of which is entered by a `with` of its own.

    A Python boolean is a constant, whose dead branch LLVM drops.
    """
    return emitter.builder.if_else(cast(condition, types.boolean).code)
