"""An ONNX graph under construction, and the columns that flow through it."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

import fastclf
from fastclf._compute import Array

OPSETS = {"": 21, "ai.onnx.ml": 5}  # the first whose trees compare in float64
DOUBLE, FLOAT, INT64, STRING = (
    TensorProto.DOUBLE,
    TensorProto.FLOAT,
    TensorProto.INT64,
    TensorProto.STRING,
)
UNLISTED, MISSING = -2, -1  # as indices, these name the last two rows of a table by code
_IR_VERSION = 10
_ML_OPERATORS = {"LabelEncoder", "TreeEnsemble"}

Tensor: TypeAlias = str  # its name in the graph


class ColumnRun(NamedTuple):
    """Adjacent columns of one type."""

    tensor: Tensor
    kind: int
    width: int

    def declared(self) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.tensor, self.kind, [None, self.width])


def refusal(part: object, reason: str) -> ValueError:
    return ValueError(f"ONNX cannot express this {type(part).__name__}: {reason}")


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised as well
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.opsets = dict(OPSETS)
        self._names = (f"fastclf/{number}" for number in itertools.count())

    def __call__(self, operator: str, *inputs: Tensor | ArrayLike, **attributes: object) -> Tensor:
        """Add a node, and give its output. Any input but a name becomes a constant."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        node = helper.make_node(operator, names, [next(self._names)], domain=domain)
        node.attribute.extend(itertools.starmap(helper.make_attribute, attributes.items()))
        self.nodes.append(node)
        return node.output[0]

    def _constant(self, values: ArrayLike) -> Tensor:
        array = np.asarray(values)
        array = array.astype({"f": "f8", "i": "i8", "U": "O"}.get(array.dtype.kind, array.dtype))
        self.constants.append(numpy_helper.from_array(array, next(self._names)))
        return self.constants[-1].name

    def affine(self, X: Tensor, weights: Array, offsets: ArrayLike) -> Tensor:
        return self("Add", self("MatMul", X, weights), offsets)

    def stack(self, columns: Iterable[Tensor]) -> Tensor:
        return self("Concat", *columns, axis=1)

    def normalised(self, amounts: Tensor, n_columns: int) -> Tensor:
        """Each row as shares of its sum, or as even shares if that is zero."""
        totals = self("ReduceSum", amounts, [1])
        shares = self("Div", amounts, totals)
        return self("Where", self("Greater", totals, 0.0), shares, 1 / n_columns)

    def with_complement(self, second: Tensor) -> Tensor:
        return self.stack([self("Sub", 1.0, second), second])

    def numbers(self, blocks: Sequence[ColumnRun]) -> Tensor:
        """The columns as one float64 matrix."""
        if any(block.kind == STRING for block in blocks):
            raise ValueError("example_rows has text in a column that the model reads as numbers.")
        parts = [
            b.tensor if b.kind == DOUBLE else self("Cast", b.tensor, to=DOUBLE) for b in blocks
        ]
        return parts[0] if len(parts) == 1 else self.stack(parts)

    def select(self, blocks: Sequence[ColumnRun], columns: Iterable[int]) -> list[ColumnRun]:
        starts = np.cumsum([0, *(block.width for block in blocks)])
        chosen = []
        for at, group in itertools.groupby(columns, lambda c: starts.searchsorted(c, "right") - 1):
            block, places = blocks[at], [int(column - starts[at]) for column in group]
            if places != list(range(block.width)):
                block = ColumnRun(
                    self("Gather", block.tensor, places, axis=1), block.kind, len(places)
                )
            chosen.append(block)
        return chosen

    def codes(self, column: ColumnRun, known: Array) -> Tensor:
        """A vector of each cell's position among the known values, or UNLISTED or MISSING."""
        table = dict(zip(known.tolist(), itertools.count()))
        if any(isinstance(value, str) != (column.kind == STRING) for value in table):
            raise ValueError(
                f"example_rows has another type than the fit had, in the column of {known[0]!r}."
            )
        cells = column.tensor
        if column.kind == STRING:
            table.setdefault("", MISSING)
            keys = np.array(list(table), object)
        elif column.kind == INT64 and known.dtype.kind == "i" and len(known):
            keys = known.astype(np.int64)  # which float64 might merge
        else:
            table[np.nan], cells = MISSING, self.numbers([column])
            keys = np.array(list(table), np.float64)
        return self(
            "LabelEncoder",
            self("Reshape", cells, [-1]),
            keys_tensor=numpy_helper.from_array(keys),
            values_int64s=list(table.values()),
            default_int64=UNLISTED,
        )

    def inline(self, other: onnx.ModelProto, inputs: dict[str, Tensor]) -> Tensor:
        """Add another graph, given what feeds its inputs, and give its first output."""
        prefix = f"{next(self._names)}/"
        graph = onnx.compose.add_prefix(other, prefix).graph
        for name, tensor in inputs.items():
            self.nodes.append(helper.make_node("Identity", [tensor], [prefix + name]))
        self.nodes += graph.node
        self.constants += graph.initializer
        self.opsets = {opset.domain: opset.version for opset in other.opset_import} | self.opsets
        return graph.output[0].name

    def finish(
        self, inputs: Sequence[ColumnRun], outputs: Sequence[tuple[Tensor, onnx.ValueInfoProto]]
    ) -> onnx.ModelProto:
        ends = [helper.make_node("Identity", [tensor], [info.name]) for tensor, info in outputs]
        nodes, needed = [], {info.name for _, info in outputs}
        for node in reversed([*self.nodes, *ends]):  # a wrapper may leave some outputs unused
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input)
        graph = helper.make_graph(
            nodes[::-1],
            "fastclf",
            [block.declared() for block in inputs],
            [info for _, info in outputs],
            [constant for constant in self.constants if constant.name in needed],
        )
        return helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in self.opsets.items()],
            producer_name="fastclf",
            producer_version=fastclf.__version__,
        )
