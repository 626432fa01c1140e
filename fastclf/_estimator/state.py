"""Declarations of fitted state, which say what is stored and what a loaded model must satisfy.

    class GaussianNB(Classifier):
        _state = State(
            theta_=Floats("classes", "features"),
            var_=Floats("classes", "features", least=0),
        )

A length is an integer, None for any, or a name with an optional offset, such as "classes - 1".
A name takes its size from the first attribute that has it, and later ones must agree. The base
classes give "features", "classes", "pairs" (of classes) and "scores" (1 for two classes, else one
for each). A rule of `parameters`, such as `integer(0)`, declares a scalar; `a | b` allows either.
"""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse as scipy_sparse

from fastclf._compute import Array
from fastclf._estimator.parameters import Rule

Length: TypeAlias = int | str | None
Sizes: TypeAlias = dict[str, int]
Declaration: TypeAlias = "Field | Rule"
Dtypes: TypeAlias = DTypeLike | tuple[DTypeLike, ...]
FLOATS = (np.float64, np.float32)
INDICES = (np.int64, np.int32)


class StateError(ValueError):
    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.what = what

    def __str__(self) -> str:
        return f"The model's state is inconsistent: expected that {self.what}."


def expect(condition: object, what: str) -> None:
    """`what` states what should hold, such as "children follow their parents"."""
    if not condition:
        raise StateError(what)


def _size(length: Length, sizes: Sizes, found: int | None = None) -> int | None:
    """What a length stands for. A name that is new takes its size from `found`."""
    if not isinstance(length, str):
        return found if length is None else length
    name, _, rest = length.partition(" ")
    offset = int(rest.replace(" ", "") or 0)
    if found is not None:
        sizes.setdefault(name, found - offset)
    expect(name in sizes, f"the number of {name} is known")
    return sizes[name] + offset


class Field:
    """What one attribute holds. This base accepts any data, for reports that no kernel reads."""

    def check(self, value: Any, name: str, sizes: Sizes) -> None:
        """Raise StateError unless the value is as declared."""

    def pack(self, value: Any) -> Any:
        """The value as it is stored: plain data that names no private class."""
        return value

    def unpack(self, value: Any) -> Any:
        return value

    def __or__(self, other: Declaration) -> "Field":
        return _Either(self, _field(other))

    def __ror__(self, other: Rule) -> "Field":
        return _Either(_field(other), self)


class _Scalar(Field):
    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def check(self, value: object, name: str, sizes: Sizes) -> None:
        expect(self.rule.accepts(value), f"{name} is {self.rule.description}")


def _field(declaration: Declaration) -> Field:
    return _Scalar(declaration) if isinstance(declaration, Rule) else declaration


class _Either(Field):
    def __init__(self, first: Field, second: Field) -> None:
        self.first, self.second = first, second

    def check(self, value: object, name: str, sizes: Sizes) -> None:
        failures = []
        for field in (self.first, self.second):
            trial = dict(sizes)
            try:
                field.check(value, name, trial)
            except StateError as error:
                failures.append(error.what)
            else:
                sizes.update(trial)
                return
        raise StateError(" or ".join(failures))

    def pack(self, value: object) -> object:
        return self.second.pack(self.first.pack(value))

    def unpack(self, value: object) -> object:
        return self.first.unpack(self.second.unpack(value))


class Optional(Field):
    """An attribute that only some fits set. For one that may be None, write `field | NONE`."""

    def __init__(self, declaration: Declaration) -> None:
        self.field = _field(declaration)

    def check(self, value: object, name: str, sizes: Sizes) -> None:
        self.field.check(value, name, sizes)

    def pack(self, value: object) -> object:
        return self.field.pack(value)

    def unpack(self, value: object) -> object:
        return self.field.unpack(value)


class Size(Field):
    """An integer that is the size of a dimension."""

    def __init__(self, length: str, least: int = 1, most: int = 2**31 - 1) -> None:
        self.length, self.least, self.most = length, least, most

    def check(self, value: Any, name: str, sizes: Sizes) -> None:
        is_whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
        expect(is_whole and self.least <= value <= self.most, f"{name} is a count")
        expect(value == _size(self.length, sizes, int(value)), f"{name} counts the {self.length}")


class Values(Field):
    """An array of that shape, and of any dtype unless some are given."""

    def __init__(self, *shape: Length, dtype: Dtypes | None = None, sparse: bool = False) -> None:
        self.shape, self.sparse = shape, sparse
        listed = () if dtype is None else dtype if isinstance(dtype, tuple) else (dtype,)
        self.dtypes = [np.dtype(each) for each in listed]

    def check(self, value: Any, name: str, sizes: Sizes) -> None:
        is_csr = self.sparse and scipy_sparse.issparse(value) and value.format == "csr"
        is_dense = isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray)
        expect(is_csr or is_dense, f"{name} is an array")
        if self.dtypes and value.dtype not in self.dtypes:
            raise StateError(f"{name} has type {self.dtypes[0]}")
        expect(value.ndim == len(self.shape), f"{name} has shape {self.shape}")
        shape = tuple(_size(a, sizes, b) for a, b in zip(self.shape, value.shape, strict=True))
        expect(value.shape == shape, f"{name} has shape {shape}")
        if is_csr:
            value.check_format(full_check=True)
        self._check_cells(value.data if is_csr else value, name, sizes)

    def _check_cells(self, cells: Array, name: str, sizes: Sizes) -> None:
        """Check the values of an array that has the right shape and dtype."""


class Floats(Values):
    """Finite unless `inf` or `nan` allows those; `sparse` allows CSR too. Bounds are inclusive."""

    def __init__(
        self,
        *shape: Length,
        dtype: Dtypes = np.float64,
        least: float = -math.inf,
        most: float = math.inf,
        inf: bool = False,
        nan: bool = False,
        sparse: bool = False,
    ) -> None:
        super().__init__(*shape, dtype=dtype, sparse=sparse)
        self.least, self.most, self.inf, self.nan = least, most, inf, nan

    def _check_cells(self, cells: Array, name: str, sizes: Sizes) -> None:
        if not cells.size:
            return
        lowest, highest = (np.fmin, np.fmax) if self.nan else (np.minimum, np.maximum)
        low, high = float(lowest.reduce(cells, None)), float(highest.reduce(cells, None))
        expect(self.nan or not math.isnan(low), f"{name} is finite")
        expect(self.inf or not (math.isinf(low) or math.isinf(high)), f"{name} is finite")
        is_outside = low < self.least or high > self.most
        expect(not is_outside, f"{name} lies in [{self.least:g}, {self.most:g}]")


class Integers(Values):
    """From `least` to `most`, inclusive; `most="rows - 1"` declares indices of rows."""

    def __init__(
        self,
        *shape: Length,
        dtype: Dtypes = np.int64,
        least: int = 0,
        most: int | str = 2**63 - 1,
    ) -> None:
        super().__init__(*shape, dtype=dtype)
        self.least, self.most = least, most

    def _check_cells(self, cells: Array, name: str, sizes: Sizes) -> None:
        if cells.size:
            most: Any = _size(self.most, sizes)
            is_inside = self.least <= int(cells.min()) and int(cells.max()) <= most
            expect(is_inside, f"{name} lies in [{self.least}, {most}]")


class Flags(Values):
    def __init__(self, *shape: Length) -> None:
        super().__init__(*shape, dtype=np.bool_)


class Labels(Values):
    """`classes_`, which gives the sizes that depend on the number of classes."""

    def __init__(self, least: int = 1) -> None:
        super().__init__("classes")
        self.least = least

    def _check_cells(self, cells: Array, name: str, sizes: Sizes) -> None:
        count = len(cells)
        expect(count >= self.least, f"{name} holds {self.least} labels or more")
        expect(len(set(cells.tolist())) == count, f"{name} holds distinct labels")
        sizes.update(scores=1 if count == 2 else count, pairs=count * (count - 1) // 2)


class ListOf(Field):
    """Members of one kind. Where their lengths differ, declare those as None."""

    def __init__(self, member: Declaration, length: Length = None) -> None:
        self.member, self.length = _field(member), length

    def check(self, value: Any, name: str, sizes: Sizes) -> None:
        expect(isinstance(value, list | tuple), f"{name} is a list")
        length = _size(self.length, sizes, len(value))
        expect(len(value) == length, f"{name} has {length} members")
        for at, member in enumerate(value):
            self.member.check(member, f"{name}[{at}]", sizes)

    def pack(self, value: object) -> object:
        return [*map(self.member.pack, value)] if type(value) is list else value

    def unpack(self, value: object) -> object:
        return [*map(self.member.unpack, value)] if type(value) is list else value


class State:
    """The fitted attributes that a class adds to those of its bases, or declares anew."""

    def __init__(self, **fields: Declaration) -> None:
        self.fields = {name: _field(declaration) for name, declaration in fields.items()}

    def check(self, values: Mapping[str, object], prefix: str, sizes: Sizes) -> None:
        for name, field in self.fields.items():
            if name in values:
                field.check(values[name], prefix + name, sizes)
            else:
                expect(isinstance(field, Optional), f"it has {prefix}{name}")

    def pack(self, values: Mapping[str, object]) -> dict[str, Any]:
        return {name: self.fields.get(name, DATA).pack(value) for name, value in values.items()}

    def unpack(self, values: Mapping[str, object]) -> dict[str, Any]:
        return {name: self.fields.get(name, DATA).unpack(value) for name, value in values.items()}


class Record(Field):
    """A dict with these keys, or a named tuple of class `kind`, which is stored as such a dict."""

    def __init__(self, kind: type = dict, /, **fields: Declaration) -> None:
        self.kind, self.state = kind, State(**fields)

    def _members(self, value: Any) -> Mapping[str, object]:
        return value if self.kind is dict else value._asdict()

    def check(self, value: object, name: str, sizes: Sizes) -> None:
        expect(isinstance(value, self.kind), f"{name} has the parts {list(self.state.fields)}")
        members = self._members(value)
        expect(members.keys() <= self.state.fields.keys(), f"{name} has no other parts")
        self.state.check(members, f"{name}.", sizes)

    def pack(self, value: object) -> object:
        return self.state.pack(self._members(value)) if isinstance(value, self.kind) else value

    def unpack(self, value: object) -> object:
        is_record = isinstance(value, dict) and value.keys() <= self.state.fields.keys()
        return self.kind(**self.state.unpack(value)) if is_record else value  # type: ignore[arg-type]


DATA = Field()
NUMBER = Rule("a number", lambda v: isinstance(v, int | float | np.integer | np.floating))
MODEL = Rule("an estimator", lambda v: hasattr(v, "fit"))  # ours are checked as they are loaded
