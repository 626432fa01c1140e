"""The steps of a pipeline that come before its classifier."""

import copy
from collections.abc import Sequence

import numpy as np
import skl2onnx
from skl2onnx.common import data_types
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder

from fastclf._estimator.base import Estimator
from fastclf._estimator.cells import is_missing
from fastclf._export.categories import MISSING, UNLISTED, category_codes
from fastclf._export.graph import DOUBLE, FLOAT, INT64, OPSETS, STRING, ColumnRun, Graph, refusal
from fastclf.model_selection import TablePreparer

_TENSOR_TYPES: dict[int, type] = {
    DOUBLE: data_types.DoubleTensorType,
    FLOAT: data_types.FloatTensorType,
    INT64: data_types.Int64TensorType,
    STRING: data_types.StringTensorType,
}
# scikit-learn's default, for the runtime's regular expressions, whose \w knows only ASCII.
_WORDS = r"[\p{L}\p{N}_][\p{L}\p{N}_]+"


def _prepare(graph: Graph, step: TablePreparer, runs: Sequence[ColumnRun]) -> list[ColumnRun]:
    if step._lexicons:
        raise refusal(step, "text_features is not translated; use a TfidfVectorizer.")
    prepared = []
    if len(step.fill_):
        X = graph.numbers(graph.select(runs, np.flatnonzero(~step.is_categorical_)))
        filled = graph("Where", graph("IsNaN", X), step.fill_, X)
        scaled = graph("Div", graph("Sub", filled, step.offset_), step.scale_)
        prepared.append(ColumnRun(scaled, DOUBLE, len(step.fill_)))
    for at, known, indicated in step._indicators():
        codes = [*range(len(known)), UNLISTED if step._is_abridged[at] else MISSING, MISSING]
        table = np.equal.outer(codes, indicated).astype(np.float64)
        rows = graph("Gather", table, category_codes(graph, graph.column(runs, at), known))
        prepared.append(ColumnRun(rows, DOUBLE, len(indicated)))
    return prepared


def _impute(graph: Graph, step: SimpleImputer, runs: Sequence[ColumnRun]) -> list[ColumnRun]:
    """skl2onnx's version takes neither float64 nor text with None or NaN in it."""
    filled, gaps = [], []
    for at, value in enumerate(step.statistics_):
        column = graph.column(runs, at)
        if column.kind == STRING:
            cells, fill = column.tensor, np.array([str(value)])
            gaps.append(graph("Equal", cells, [""]))
        else:
            cells, fill = graph.numbers([column]), np.array([float(value)])
            gaps.append(graph("IsNaN", cells))
        if not is_missing(value):  # a column without any value is dropped
            kind = STRING if column.kind == STRING else DOUBLE
            filled.append(ColumnRun(graph("Where", gaps[-1], fill, cells), kind, 1))
    marked = step.indicator_.features_ if step.add_indicator else ()
    return filled + [ColumnRun(graph("Cast", gaps[at], to=DOUBLE), DOUBLE, 1) for at in marked]


def _translate(
    graph: Graph, step: BaseEstimator, runs: Sequence[ColumnRun], real: int
) -> ColumnRun:
    """By skl2onnx, with numbers of the type `real`."""
    options = {}
    if isinstance(step, OneHotEncoder | OrdinalEncoder):
        step = copy.copy(step)
        runs = [graph.column(runs, at) for at in range(len(step.categories_))]
        step.categories_ = [
            np.array(["" if is_missing(v) else v for v in known], object)
            if run.kind == STRING
            else known
            for run, known in zip(runs, step.categories_, strict=True)
        ]
    elif isinstance(step, CountVectorizer):
        options = {"locale": "C.UTF-8"}
        if step.token_pattern == CountVectorizer().token_pattern:
            options["tokenexp"] = _WORDS
    else:
        runs = [ColumnRun(graph.numbers(runs), DOUBLE, sum(run.width for run in runs))]
    inputs, types = {}, []
    for at, (tensor, kind, width) in enumerate(runs):
        kind = kind if kind in (STRING, INT64) else real
        inputs[f"x{at}"] = tensor if kind == STRING else graph("Cast", tensor, to=kind)
        types.append((f"x{at}", _TENSOR_TYPES[kind]([None, width])))
    translated = skl2onnx.convert_sklearn(
        step,
        initial_types=types,
        target_opset=OPSETS[""],
        options={id(step): options} if options else None,
    )
    has_names = hasattr(step, "get_feature_names_out")
    width = len(step.get_feature_names_out()) if has_names else runs[0].width
    return ColumnRun(graph("Cast", graph.inline(translated, inputs), to=DOUBLE), DOUBLE, width)


def _foreign(graph: Graph, step: BaseEstimator, runs: Sequence[ColumnRun]) -> ColumnRun:
    for real in (DOUBLE, FLOAT):  # some operators exist only for float32
        try:
            return _translate(graph, step, runs, real)
        except Exception as error:  # neither library has one class for what it cannot do
            failure = error
    raise refusal(step, f"skl2onnx fails on it ({failure}).") from failure


def transform(graph: Graph, step: BaseEstimator, runs: list[ColumnRun]) -> list[ColumnRun]:
    """The columns that a fitted step, or one of a pipeline's keywords, makes of these."""
    if step in (None, "passthrough") or (type(step) is FunctionTransformer and step.func is None):
        return runs
    if step == "drop":
        return []
    if isinstance(step, FrozenEstimator):
        return transform(graph, step.estimator, runs)
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            runs = transform(graph, inner, runs)
        return runs
    if isinstance(step, ColumnTransformer | FeatureUnion):
        if step.transformer_weights:
            raise refusal(step, "transformer_weights is not translated; scale in the steps.")
        if isinstance(step, FeatureUnion):
            return [b for _, inner in step.transformer_list for b in transform(graph, inner, runs)]
        return [
            run
            for name, inner, _ in step.transformers_
            if len(columns := step._transformer_to_input_indices[name])
            for run in transform(graph, inner, graph.select(runs, columns))
        ]
    if isinstance(step, TablePreparer):
        return _prepare(graph, step, runs)
    if isinstance(step, Estimator):
        raise refusal(step, "it has no translation. Fill missing cells with TablePreparer.")
    if isinstance(step, SimpleImputer) and is_missing(step.missing_values):
        return _impute(graph, step, runs)
    return [_foreign(graph, step, runs)]
