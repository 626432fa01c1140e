"""Python functions that run at compile time and leave straight-line code in a kernel.

A `traced` function receives stand-ins (see `values`) for its run-time arguments, and plain
numbers for integer and boolean constants. Python's loops and lists therefore unroll into
registers, `loop` and `when` become run-time control flow, and Numba has nothing to analyse,
which keeps compilation short. Kernels call it with positional arguments.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global, signature

from fastclf._compute.values import (
    Memory,
    Value,
    Vector,
    as_value,
    broadcast,
    cast,
    emitter,
    emitting,
    llvm_type,
)


def _stand_in(kind: types.Type, code: ir.Value) -> Any:
    if isinstance(kind, types.Literal):
        return kind.literal_value
    if isinstance(kind, types.Array):
        return Memory(kind, code)
    if isinstance(kind, types.DTypeSpec):
        return kind.dtype
    if isinstance(kind, types.NoneType):
        return None
    if isinstance(kind, types.BaseTuple):
        members = map(_stand_in, kind, cgutils.unpack_tuple(emitter.builder, code, len(kind)))
        is_named = isinstance(kind, types.BaseNamedTuple)
        return kind.instance_class(*members) if is_named else tuple(members)
    return Value(kind, code)


def _result(returned: Any) -> tuple[types.Type, ir.Value]:
    if returned is None:
        return types.none, emitter.context.get_dummy_value()
    if isinstance(returned, list | tuple):
        kinds, codes = zip(*map(_result, returned), strict=True)
        kind = types.BaseTuple.from_types(kinds)
        return kind, emitter.context.make_tuple(emitter.builder, kind, codes)
    value = as_value(returned)
    return value.kind, value.code


def _register(name: Any, function: Callable[..., Any], *patterns: tuple[Any, ...]) -> None:
    """Make `name`, called from a kernel with arguments matching a pattern, trace `function`."""

    def trace(context: Any, builder: ir.IRBuilder, kinds: Any, codes: Any) -> Any:
        with emitting(context, builder):
            return _result(function(*map(_stand_in, kinds, codes)))

    result_kinds: dict[tuple[types.Type, ...], types.Type] = {}

    def result_kind(kinds: tuple[types.Type, ...]) -> types.Type:
        # A trial run into a throwaway function tells the type of the result.
        context = cpu_target.target_context
        shape = context.call_conv.get_function_type(types.none, ())
        builder = ir.IRBuilder(ir.Function(ir.Module(), shape, "trial").append_basic_block())
        blanks = [ir.Constant(context.get_value_type(kind), ir.Undefined) for kind in kinds]
        return trace(context, builder, kinds, blanks)[0]

    class Template(AbstractTemplate):
        key = name
        prefer_literal = True

        def generic(self, kinds: tuple[types.Type, ...], keywords: dict[str, Any]) -> Any:
            if keywords:
                raise TypeError(f"{function.__name__} takes positional arguments in a kernel")
            if patterns and not any(isinstance(kind, Vector) for kind in kinds):
                return None
            if kinds not in result_kinds:
                result_kinds[kinds] = result_kind(kinds)
            return signature(result_kinds[kinds], *kinds)

    infer_global(name, types.Function(Template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(name, *pattern)(
            lambda context, builder, call, codes: trace(context, builder, call.args, codes)[1]
        )


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call `function`. Other traced code calls it as the Python function it is."""
    _register(function, function)
    return function


def _register_vector_operators() -> None:
    pairs = [(Vector, Vector)]
    for scalar in (types.Number, types.Boolean):
        pairs += [(Vector, scalar), (scalar, Vector)]
    for name in ("add", "sub", "mul", "truediv", "and", "or", "xor", "lshift", "rshift"):
        plain = getattr(operator, f"__{name}__")
        _register(plain, plain, *pairs)
        _register(getattr(operator, f"i{name}"), plain, *pairs)
    for compare in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
        _register(compare, compare, *pairs)
    for unary in (operator.neg, operator.invert):
        _register(unary, unary, (Vector,))


_register_vector_operators()


class Variable:
    """A value that changes inside a `loop` or a `when`; LLVM keeps it in a register."""

    def __init__(self, initial: Any) -> None:
        self._first = as_value(initial)
        self._slot = cgutils.alloca_once(emitter.builder, llvm_type(self._first.kind))
        self.value = self._first

    @property
    def value(self) -> Any:
        return Value(self._first.kind, emitter.builder.load(self._slot))

    @value.setter
    def value(self, new: Any) -> None:
        converted = broadcast(cast(new, self._first.dtype), self._first.lanes)
        emitter.builder.store(converted.code, self._slot)


def loop(start: Any, stop: Any, step: Any = 1) -> Iterator[Any]:
    """`for index in loop(...)` emits its body once, as a run-time loop with a positive step."""
    limits = (cast(limit, types.int64).code for limit in (start, stop, step))
    with cgutils.for_range_slice(emitter.builder, *limits) as (index, _):
        yield Value(types.int64, index)


@contextlib.contextmanager
def when(condition: Any, likely: bool | None = None) -> Iterator[None]:
    """`with when(...)` emits its body under a run-time condition."""
    with emitter.builder.if_then(cast(condition, types.boolean).code, likely=likely):
        yield
