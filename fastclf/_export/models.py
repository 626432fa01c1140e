"""A whole model: its inputs, the wrappers round its classifier, and the check of the result."""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from fastclf._compute import Array
from fastclf._estimator import cells, columns
from fastclf._export.classifiers import Answers, classify, likeliest
from fastclf._export.graph import DOUBLE, INT64, ColumnRun, Graph, Tensor, refusal, session
from fastclf._export.steps import transform
from fastclf._typing import MatrixLike

# Of a probability, or relative to the scores; a float32 fit rounds as it predicts.
_TOLERANCE = 1e-3


def _column_feed(column: cells.Column) -> Array:
    if column.kind in (cells.Kind.TEXT, cells.Kind.MIXED):
        texts = ["" if level is None else cells.level_text(level) for level in column.levels or ()]
        return np.array(texts, object)[column.cells]
    if column.levels is None and column.cells.dtype.kind in "fi":
        return column.cells
    floats = cells.NumberReader(column.title, column.kind, "Give it one type.").read_column(column)
    if cells.exact_floats(floats) is None:  # unsigned or categorical integers keep their digits
        listed = cells.with_levels(column)
        exact = np.array(np.array(listed.levels, object)[listed.cells].tolist())
        return exact if exact.dtype == np.int64 else floats
    return floats


def _feeds(rows: MatrixLike, names: Array | None) -> dict[str, Array]:
    """The example rows as the graph's inputs."""
    is_flat = len(getattr(rows, "shape", [0])) == 1
    if is_flat and isinstance(rows, Iterable) and all(isinstance(row, str) for row in rows):
        return {"X": np.array(rows, object)[:, None]}
    table = None if sparse.issparse(rows) else columns.as_table(rows, names, is_new=False)
    if table is None:
        feeds = {"X": rows.toarray() if hasattr(rows, "toarray") else np.asarray(rows)}
    else:
        vectors = [_column_feed(column) for column in columns.columns_of(table)]
        is_text = {vector.dtype == object for vector in vectors}
        if table.columns is None and len(is_text) == 1:
            feeds = {"X": np.column_stack(vectors)}
        else:
            titles = table.columns or [f"x{at}" for at in range(len(vectors))]
            feeds = {str(n): vector[:, None] for n, vector in zip(titles, vectors, strict=True)}
    widened = {"b": np.float64, "i": np.int64, "u": np.float64}
    return {
        name: cell.astype(widened.get(cell.dtype.kind, cell.dtype)) for name, cell in feeds.items()
    }


def _calibrate(graph: Graph, calibrator: BaseEstimator, response: Tensor) -> Tensor:
    if not isinstance(calibrator, IsotonicRegression):
        return graph(
            "Sigmoid", graph.affine(response, np.array([[-calibrator.a_]]), -calibrator.b_)
        )
    # Interpolation, as a sum of ramps.
    knots, heights = (a.astype(float) for a in (calibrator.X_thresholds_, calibrator.y_thresholds_))
    lengths, rises = np.append(np.diff(knots), 1), np.append(np.diff(heights), 0)
    ramps = graph("Clip", graph("Div", graph("Sub", response, knots), lengths), 0.0, 1.0)
    return graph.affine(ramps, rises[:, None], heights[0])


def _calibrated(graph: Graph, model: CalibratedClassifierCV, runs: list[ColumnRun]) -> Answers:
    if model.method not in ("sigmoid", "isotonic"):
        raise refusal(model, "only the methods 'sigmoid' and 'isotonic' are translated.")
    n_classes, shares = len(model.classes_), []
    for member in model.calibrated_classifiers_:
        answers = _answer(graph, member.estimator, runs)
        response = answers.scores or str(answers.probabilities)
        own = []
        for at, calibrator in enumerate(member.calibrators):
            column = graph("Gather", response, [-1 if n_classes == 2 else at], axis=1)
            own.append(_calibrate(graph, calibrator, column))
        if n_classes == 2:
            shares.append(graph.with_complement(own[0]))
        else:
            shares.append(graph.normalised(graph.stack(own), n_classes))
    return likeliest(graph, graph("Div", graph("Sum", *shares), float(len(shares))))


def _thresholded(graph: Graph, model: BaseEstimator, runs: list[ColumnRun]) -> Answers:
    answers = _answer(graph, getattr(model, "estimator_", model.estimator), runs)
    if isinstance(model, TunedThresholdClassifierCV):
        threshold, label = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        threshold, label = model.threshold, model.pos_label
    positive = 1 if label is None else model.classes_.tolist().index(label)
    if answers.probabilities and model.response_method != "decision_function":
        response, default = graph("Gather", answers.probabilities, [positive], axis=1), 0.5
    else:
        response, default = graph("Mul", str(answers.scores), 2.0 * positive - 1), 0.0
    is_positive = graph(
        "GreaterOrEqual", response, float(default if threshold == "auto" else threshold)
    )
    is_second = is_positive if positive else graph("Not", is_positive)
    return answers._replace(codes=graph("Cast", is_second, to=INT64))


def _answer(graph: Graph, model: BaseEstimator, runs: list[ColumnRun]) -> Answers:
    if isinstance(model, FrozenEstimator):
        return _answer(graph, model.estimator, runs)
    if isinstance(model, Pipeline):
        return _answer(graph, model[-1], transform(graph, model[:-1], runs))
    if isinstance(model, CalibratedClassifierCV):
        return _calibrated(graph, model, runs)
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return _thresholded(graph, model, runs)
    if hasattr(model, "best_estimator_"):
        return _answer(graph, model.best_estimator_, runs)
    return classify(graph, model, runs)


def _check_alike(model: BaseEstimator, ours: list[Array], theirs: list[Array]) -> None:
    (labels, values), (graph_labels, graph_values) = ours, theirs
    values = values.reshape(graph_values.shape)
    gaps = abs(values - graph_values).max(axis=1) / np.maximum(abs(values).max(axis=1), 1)
    ranked = np.sort(values if values.size > len(values) else values * [0, 1])
    is_tied = ranked[:, -1] - ranked[:, -2] <= 4 * gaps  # so that rounding decides
    differs = ~(gaps <= _TOLERANCE) | ((labels != graph_labels) & ~is_tied)
    if differs.any():
        raise refusal(
            model,
            f"the graph answers otherwise on {differs.sum()} of the {len(labels)} example rows,"
            f" first row {differs.argmax()}. ONNX cannot tell empty text from missing, and"
            " skl2onnx has its own rules for words and missing values. Clean that row, or use"
            " fastclf.save.",
        )


def export(model: BaseEstimator, rows: MatrixLike) -> onnx.ModelProto:
    if not hasattr(model, "predict"):
        raise TypeError(f"to_onnx takes a fitted classifier and then rows, got {type(model)}.")
    labels, graph = model.predict(rows), Graph()
    feeds = _feeds(rows, getattr(model, "feature_names_in_", None))
    inputs = [
        ColumnRun(name, helper.np_dtype_to_tensor_dtype(feed.dtype), feed.shape[1])
        for name, feed in feeds.items()
    ]
    answers = _answer(graph, model, inputs)
    name, tensor = "probabilities", answers.probabilities
    values = model.predict_proba(rows) if tensor else model.decision_function(rows)
    if tensor is None:
        name, tensor = "scores", str(answers.scores)
    if taken := {"label", name} & feeds.keys():
        raise refusal(model, f"the column {taken.pop()!r} has the name of an output. Rename it.")
    classes = np.array(model.classes_.tolist())
    if classes.dtype.kind not in "bifU":
        raise refusal(model, "its labels are neither numbers nor text.")
    classes = classes.astype(object) if classes.dtype.kind == "U" else classes
    label = graph("Gather", classes, graph("Reshape", answers.codes, [-1]))
    label_type = helper.np_dtype_to_tensor_dtype(classes.dtype)
    outputs = [
        (label, helper.make_tensor_value_info("label", label_type, [None])),
        (tensor, ColumnRun(name, DOUBLE, values.size // len(values)).declared()),
    ]
    exported = graph.finish(inputs, outputs)
    _check_alike(model, [labels, values], session(exported).run(None, feeds))
    return exported
