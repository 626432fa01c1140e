"""Stand-ins for run-time scalars, vectors and arrays, whose operators emit LLVM instructions.

See `tracing` for how a Python function of these becomes part of a kernel.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import base, cgutils, config, datamodel, types
from numba.extending import models, register_model
from numba.np.numpy_support import from_dtype
from typing_extensions import TypeVar

from fastclf._compute import Array


class Vector(types.Type):
    """Numba's type for `lanes` numbers in registers; a vector of booleans is a mask."""

    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: datamodel.DataModelManager, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


class _Emitter:
    """Where instructions go. Numba's compiler lock keeps it to one thread."""

    context: base.BaseContext = None
    builder: ir.IRBuilder = None


emitter = _Emitter()


@contextlib.contextmanager
def emitting(context: base.BaseContext, builder: ir.IRBuilder) -> Iterator[None]:
    outer = emitter.context, emitter.builder
    emitter.context, emitter.builder = context, builder
    try:
        yield
    finally:
        emitter.context, emitter.builder = outer


def kind_of(dtype: types.Type, lanes: int | None) -> types.Type:
    return dtype if lanes is None else Vector(dtype, lanes)


def llvm_type(kind: types.Type) -> ir.Type:
    return emitter.context.get_value_type(kind)


def dtype_of(like: Like) -> types.Type:
    """The element type of a value, an array or a dtype."""
    if isinstance(like, Value | Memory):
        return like.dtype
    if isinstance(like, types.Type):
        return like
    return from_dtype(like.dtype if isinstance(like, np.ndarray) else np.dtype(like))


_Operator: TypeAlias = "Callable[[Operand, Operand], Value]"


def _arithmetic(
    real: str | None, signed: str | None, unsigned: str | None = None
) -> tuple[_Operator, _Operator]:
    def forward(left: Operand, right: Operand) -> Value:
        left, right = unify(left, right)
        name = real if left.is_real else signed if left.is_signed else unsigned or signed
        if name is None:
            raise TypeError(f"{left.kind} has no {real or signed}")
        return Value(left.kind, getattr(emitter.builder, name)(left.code, right.code))

    return forward, lambda right, left: forward(left, right)


_truncated_quotient = _arithmetic(None, "sdiv", "udiv")[0]


def _floor_divide(left: Operand, right: Operand) -> Value:
    """Of integers, rounding down as Python does."""
    if isinstance(left, Value) and isinstance(right, int) and right > 0 == right & (right - 1):
        return left >> right.bit_length() - 1
    quotient = _truncated_quotient(left, right)
    if not quotient.is_signed:
        return quotient
    remainder = left - quotient * right
    return quotient - cast((remainder != 0) & ((remainder ^ right) < 0), quotient.dtype)


def _comparison(symbol: str) -> _Operator:
    def compare(left: Operand, right: Operand) -> Value:
        left, right = unify(left, right)
        builder = emitter.builder
        if left.is_real:
            emit = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            emit = builder.icmp_signed if left.is_signed else builder.icmp_unsigned
        return Value(kind_of(types.boolean, left.lanes), emit(symbol, left.code, right.code))

    return compare


class Value:
    """A scalar (`lanes` is None) or a vector. Scalars adopt the type of a vector they meet."""

    def __init__(self, kind: types.Type, code: ir.Value) -> None:
        self.kind, self.code = kind, code
        self.dtype = kind.dtype if isinstance(kind, Vector) else kind
        self.lanes: Any = kind.lanes if isinstance(kind, Vector) else None
        self.is_real = isinstance(self.dtype, types.Float)
        self.is_signed = getattr(self.dtype, "signed", False)
        self.bits: int = getattr(self.dtype, "bitwidth", 1)

    __add__, __radd__ = _arithmetic("fadd", "add")
    __sub__, __rsub__ = _arithmetic("fsub", "sub")
    __mul__, __rmul__ = _arithmetic("fmul", "mul")
    __truediv__, __rtruediv__ = _arithmetic("fdiv", None)
    __and__, __rand__ = _arithmetic(None, "and_")
    __or__, __ror__ = _arithmetic(None, "or_")
    __xor__, __rxor__ = _arithmetic(None, "xor")
    __lshift__, __rlshift__ = _arithmetic(None, "shl")
    __rshift__, __rrshift__ = _arithmetic(None, "ashr", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_comparison, ("==", "!="))  # type: ignore[assignment]

    def __floordiv__(self, other: Index) -> Value:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Index) -> Value:
        return _floor_divide(other, self)

    def __mod__(self, other: Index) -> Value:
        return self - self // other * other

    def __neg__(self) -> Value:
        return Value(self.kind, emitter.builder.fneg(self.code)) if self.is_real else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a traced value is not known until run time: use `select` or `when`")


Operand: TypeAlias = Value | float  # known at run time, or a constant
Index: TypeAlias = Value | int
Place: TypeAlias = Index | tuple[Index, ...]  # a flat offset, or an index for each dimension


def constant(number: float, dtype: types.Type) -> Value:
    as_number = float if isinstance(dtype, types.Float) else int
    return Value(dtype, ir.Constant(llvm_type(dtype), as_number(number)))


def as_value(number: Operand) -> Value:
    if isinstance(number, Value):
        return number
    dtype = {bool: types.boolean, int: types.int64}.get(type(number), types.float64)
    return constant(number, dtype)


def cast(value: Operand, dtype: types.Type) -> Value:
    """Convert each lane as C would."""
    if not isinstance(value, Value):
        return constant(value, dtype)
    if value.dtype == dtype:
        return value
    if dtype == types.boolean:
        return value != 0
    kind = kind_of(dtype, value.lanes)
    if isinstance(dtype, types.Float):
        resize = "fpext" if dtype.bitwidth > value.bits else "fptrunc"
        name = resize if value.is_real else "sitofp" if value.is_signed else "uitofp"
    elif value.is_real:
        name = "fptosi" if dtype.signed else "fptoui"
    else:
        name = "trunc" if dtype.bitwidth < value.bits else "sext" if value.is_signed else "zext"
    return Value(kind, getattr(emitter.builder, name)(value.code, llvm_type(kind)))


def broadcast(value: Value, lanes: int | None) -> Value:
    if value.lanes == lanes:
        return value
    if value.lanes is not None or lanes is None:
        raise TypeError(f"{value.kind} does not have {lanes} lanes")
    kind = Vector(value.dtype, lanes)
    blank = ir.Constant(llvm_type(kind), ir.Undefined)
    first = emitter.builder.insert_element(blank, value.code, cgutils.int32_t(0))
    zeros = ir.Constant(ir.VectorType(cgutils.int32_t, lanes), None)
    return Value(kind, emitter.builder.shuffle_vector(first, blank, zeros))


def unify(*operands: Operand) -> list[Value]:
    """Bring operands to one type. Vectors must agree; scalar integers widen to 64 bits."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    values = values or [as_value(operand) for operand in operands]
    vectors = {value.kind for value in values if value.lanes}
    if len(vectors) > 1:
        raise TypeError(f"convert {vectors} to one type first")
    lead = max(values, key=lambda value: (bool(value.lanes), value.is_real, value.bits))
    dtype = lead.dtype
    if not lead.is_real:
        has_real = any(isinstance(o, float) or getattr(o, "is_real", False) for o in operands)
        if has_real and lead.lanes:
            raise TypeError(f"convert {lead.kind} before mixing it with real numbers")
        if has_real:
            dtype = types.float64
        elif not lead.lanes and 1 < lead.bits < 64:
            dtype = types.int64
    return [broadcast(cast(operand, dtype), lead.lanes) for operand in operands]


class Memory:
    """A C-contiguous array. `X[row, column]` is a cell; so is `X[at]`, at a flat offset."""

    def __init__(self, kind: types.Array, code: ir.Value) -> None:
        if kind.layout != "C":
            raise TypeError(f"{kind} is not C-contiguous")
        fields = emitter.context.make_array(kind)(emitter.context, emitter.builder, code)
        self.dtype, self._data = kind.dtype, fields.data
        self.size = Value(types.intp, fields.nitems)
        self.shape = [
            Value(types.intp, length)
            for length in cgutils.unpack_tuple(emitter.builder, fields.shape)
        ]

    def address(self, at: Place, count: Index = 1) -> ir.Value:
        """A pointer to `count` elements, checked under NUMBA_BOUNDSCHECK=1."""
        at = self._offset(at)
        if config.BOUNDSCHECK:
            outside = (as_value(count) > 0) & ((at < 0) | (at + count > self.size))
            with cgutils.if_unlikely(emitter.builder, outside.code):
                message = ("vector access is out of bounds",)
                emitter.context.call_conv.return_user_exc(emitter.builder, IndexError, message)
        return emitter.builder.gep(self._data, [at.code])

    def view(self, at: Place) -> Memory:
        """The flat rest of the array from a cell on, whose address is worked out only once."""
        rest = copy.copy(self)
        rest._data, rest.size = self.address(at, 0), self.size - self._offset(at)
        rest.shape = [rest.size]
        return rest

    def _offset(self, at: Place) -> Value:
        if isinstance(at, tuple):
            indices, at = at, 0
            for index, length in zip(indices, self.shape, strict=True):
                at = at * length + index
        return cast(at, types.int64)

    def __getitem__(self, at: Place) -> Value:
        code = emitter.builder.load(self.address(at))
        return cast(Value(self._stored_dtype, code), self.dtype)

    def __setitem__(self, at: Place, value: Operand) -> None:
        stored = cast(cast(value, self.dtype), self._stored_dtype)
        emitter.builder.store(stored.code, self.address(at))

    @property
    def _stored_dtype(self) -> types.Type:
        return types.uint8 if self.dtype == types.boolean else self.dtype


# For a named tuple of arrays: `Tree` in Python, and `Tree[Memory]` in traced code.
Cells = TypeVar("Cells", Array, Memory, default=Array)
Like: TypeAlias = Value | Memory | np.ndarray | np.dtype | type | types.Type  # has an element type


def llvm_suffix(kind: types.Type) -> str:
    """How LLVM spells a type in an intrinsic's name, such as v8f64."""
    if isinstance(kind, Vector):
        return f"v{kind.lanes}{llvm_suffix(kind.dtype)}"
    return f"{'f' if isinstance(kind, types.Float) else 'i'}{getattr(kind, 'bitwidth', 1)}"


def llvm_call(
    name: str, returns: types.Type | None, *arguments: ir.Value | Value, **options: object
) -> Any:
    """Call an LLVM intrinsic on values or raw LLVM operands."""
    codes = [argument.code if isinstance(argument, Value) else argument for argument in arguments]
    result = ir.VoidType() if returns is None else llvm_type(returns)
    signature = ir.FunctionType(result, [code.type for code in codes])
    function = cgutils.get_or_insert_function(emitter.builder.module, signature, name)
    code = emitter.builder.call(function, codes, **options)
    return None if returns is None else Value(returns, code)
