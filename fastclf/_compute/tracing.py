"""Python functions that run at compile time and leave straight-line code in a kernel.

A `traced` function receives stand-ins (see `values`) for its run-time arguments, and plain
numbers for integer and boolean constants. Python's loops and lists therefore unroll into
registers, `loop` and `when` become run-time control flow, and Numba has nothing to analyse,
which keeps compilation short. Kernels call it with positional arguments. docs/kernels.md is the
guide.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import base, cgutils, types
from numba.core.imputils import lower_builtin
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global, signature

from fastclf._compute.values import (
    Index,
    Memory,
    Operand,
    Value,
    Vector,
    as_value,
    broadcast,
    cast,
    emitter,
    emitting,
    llvm_call,
    llvm_type,
)

# Its callers pass arrays and numbers where its body sees their stand-ins, so no one type fits.
Compiled: TypeAlias = Callable[..., Any]


def _stand_in(kind: types.Type, code: ir.Value) -> object:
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


def _result(returned: Operand | Sequence[Operand] | None) -> tuple[types.Type, ir.Value]:
    if returned is None:
        return types.none, emitter.context.get_dummy_value()
    if isinstance(returned, Sequence):
        kinds, codes = zip(*map(_result, returned), strict=True)
        kind = types.BaseTuple.from_types(kinds)
        return kind, emitter.context.make_tuple(emitter.builder, kind, codes)
    value = as_value(returned)
    return value.kind, value.code


def _register(name: Compiled, function: Compiled, *patterns: tuple[type, ...]) -> None:
    """Make `name`, called from a kernel with arguments matching a pattern, trace `function`."""

    def trace(
        context: base.BaseContext,
        builder: ir.IRBuilder,
        kinds: Sequence[types.Type],
        codes: Sequence[ir.Value],
    ) -> tuple[types.Type, ir.Value]:
        with emitting(context, builder):
            return _result(function(*map(_stand_in, kinds, codes)))

    result_kinds: dict[tuple[types.Type, ...], types.Type] = {}

    def result_kind(kinds: tuple[types.Type, ...]) -> types.Type:
        if getattr(function, "__annotations__", {}).get("return", ...) is None:
            return types.none
        # A trial run into a throwaway function tells the type of the result.
        context = cpu_target.target_context
        shape = context.call_conv.get_function_type(types.none, ())
        builder = ir.IRBuilder(ir.Function(ir.Module(), shape, "trial").append_basic_block())
        blanks = [ir.Constant(context.get_value_type(kind), ir.Undefined) for kind in kinds]
        return trace(context, builder, kinds, blanks)[0]

    class Template(AbstractTemplate):
        key = name
        prefer_literal = True

        def generic(self, kinds: tuple[types.Type, ...], keywords: dict[str, object]) -> object:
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


def traced(function: Compiled) -> Compiled:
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

    def __init__(self, initial: Operand) -> None:
        self._first = as_value(initial)
        self._slot = cgutils.alloca_once(emitter.builder, llvm_type(self._first.kind))
        self.value = self._first

    @property
    def value(self) -> Value:
        return Value(self._first.kind, emitter.builder.load(self._slot))

    @value.setter
    def value(self, new: Operand) -> None:
        converted = broadcast(cast(new, self._first.dtype), self._first.lanes)
        emitter.builder.store(converted.code, self._slot)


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
def repeat_while(condition: Callable[[], Operand], *, unroll: bool = False) -> Iterator[None]:
    """`with repeat_while(lambda: ...)` is a run-time `while`. See `loop` for `unroll`."""
    builder = emitter.builder
    test, body, after = (builder.append_basic_block(name) for name in ("test", "body", "after"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(cast(condition(), types.boolean).code, body, after)
    builder.position_at_end(body)
    yield
    back_edge = builder.branch(test)
    if not unroll:
        _leave_as_written(back_edge)
    builder.position_at_end(after)


def loop(start: Index, stop: Index, step: Index = 1, *, unroll: bool = False) -> Iterator[Value]:
    """`for index in loop(...)` is a run-time `range`. Only a constant step may be negative.

    It runs as written, unless `unroll` lets LLVM unroll and vectorise it: that suits a long loop
    with a short body, and costs compile time and a slower start of every other.
    """
    index = Variable(cast(start, types.int64))
    descends = isinstance(step, int) and step < 0
    with repeat_while(
        lambda: index.value > stop if descends else index.value < stop, unroll=unroll
    ):
        current = index.value
        yield current
        # Numba marks its own counters so, and LLVM needs the promise to count the turns.
        following = emitter.builder.add(current.code, cast(step, types.int64).code, flags=["nsw"])
        index.value = Value(types.int64, following)


@contextlib.contextmanager
def when(condition: Operand, likely: bool | None = None) -> Iterator[None]:
    """`with when(...)` is a run-time `if`."""
    with emitter.builder.if_then(cast(condition, types.boolean).code, likely=likely):
        yield


_Branch: TypeAlias = contextlib.AbstractContextManager[None]


def either(condition: Operand) -> contextlib.AbstractContextManager[tuple[_Branch, _Branch]]:
    """`with either(...) as (then, otherwise)`, each of which is entered by a `with` of its own."""
    return emitter.builder.if_else(cast(condition, types.boolean).code)


@traced
def debug_print(*items: Operand | str) -> None:
    """Print texts, scalars and vectors on one line, each time the running kernel gets here."""
    builder, formats, codes = emitter.builder, [], []
    for item in items:
        if isinstance(item, str):
            formats.append(item.replace("%", "%%"))
            continue
        value = as_value(item)
        wide = cast(value, types.float64 if value.is_real else types.int64).code
        cells = [builder.extract_element(wide, cgutils.int32_t(i)) for i in range(value.lanes or 0)]
        codes += cells or [wide]
        text = " ".join(["%.17g" if value.is_real else "%lld"] * (len(cells) or 1))
        formats.append(f"[{text}]" if cells else text)
    cgutils.printf(builder, " ".join(formats) + "\n", *codes)
    llvm_call("fflush", types.int32, ir.Constant(cgutils.voidptr_t, None))
