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
DOUBLE, FLOAT = TensorProto.DOUBLE, TensorProto.FLOAT
INT64, STRING = TensorProto.INT64, TensorProto.STRING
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

    def numbers(self, runs: Sequence[ColumnRun]) -> Tensor:
        """The columns as one float64 matrix."""
        if any(run.kind == STRING for run in runs):
            raise ValueError("example_rows has text in a column that the model reads as numbers.")
        parts = [b.tensor if b.kind == DOUBLE else self("Cast", b.tensor, to=DOUBLE) for b in runs]
        return parts[0] if len(parts) == 1 else self.stack(parts)

    def select(self, runs: Sequence[ColumnRun], columns: Iterable[int]) -> list[ColumnRun]:
        starts = np.cumsum([0, *(run.width for run in runs)])
        chosen = []
        for at, group in itertools.groupby(columns, lambda c: starts.searchsorted(c, "right") - 1):
            run, places = runs[at], [int(column - starts[at]) for column in group]
            if places != list(range(run.width)):
                run = ColumnRun(self("Gather", run.tensor, places, axis=1), run.kind, len(places))
            chosen.append(run)
        return chosen

    def column(self, runs: Sequence[ColumnRun], at: int) -> ColumnRun:
        return self.select(runs, [at])[0]

    def inline(self, other: onnx.ModelProto, inputs: dict[str, Tensor]) -> Tensor:
        """Add another graph, given what feeds its inputs, and give its first output."""
        session(other)  # raises if the runtime lacks one of its operators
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
            [run.declared() for run in inputs],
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
