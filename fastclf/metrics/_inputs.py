"""Labels, scores and probabilities as users hand them to a metric."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import map_rows, thread_count
from fastclf._data.rows import contiguous
from fastclf._estimator._kernels.scan import recode
from fastclf._estimator.labels import as_array, as_labels, encode_labels
from fastclf._estimator.weights import as_sample_weight
from fastclf._typing import Label, VectorLike
from fastclf.metrics._kernels.count import number_few

Item = TypeVar("Item")
Result = TypeVar("Result")

_FEW_ROWS, _MANY_ROWS = 4000, 100_000
_FEW_CLASSES = 32
_SAMPLE = 256
_ROUNDING = 0.005  # by which probabilities that were stored with a few digits may miss a sum of one
_WIDE_NUMBERS = (np.dtype(np.int64), np.dtype(np.float64))
_SCORE_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64))


class Coded(NamedTuple):
    classes: list[Label]  # sorted
    codes: Array


def side_by_side(
    work: Callable[[Item], Result], items: Sequence[Item], n_rows: int
) -> list[Result]:
    """The result for each item, on threads if the rows are many."""
    if n_rows <= _MANY_ROWS:
        return list(map(work, items))
    return map_rows(lambda at, _: work(items[at]), len(items), n_rows, None, most=1)


def read_target(y: VectorLike, name: str) -> Array:
    """One label per row, or a boolean matrix of rows by labels for a multilabel target."""
    if hasattr(y, "toarray"):
        y = y.toarray()
    if isinstance(y, list | tuple):
        is_table = len(y) > 0 and np.ndim(y[0]) > 0
    else:
        is_table = getattr(y, "ndim", None) == 2 or hasattr(y, "columns")
    if is_table and not np.ma.is_masked(y):
        table = as_array(y)
        target = table[:, 0] if table.shape[1:] == (1,) else _as_indicator(table, name)
    else:
        target = as_labels(y, name)
    if target.size == 0:
        raise ValueError(f"Found empty input array: {name} needs at least one row.")
    return target


def _as_indicator(table: Array, name: str) -> Array:
    if table.ndim != 2 or table.dtype.kind not in "biuf" or ((table != 0) & (table != 1)).any():
        raise ValueError(
            f"{name} has shape {table.shape}: give one label per row, or a matrix of only 0 and 1"
            " for a multilabel target. Scores and probabilities are not labels."
        )
    return table != 0


def _encode_few(target: Array) -> tuple[Array, Array] | None:
    """Quicker than hashing for a few classes other than small integers: -1 and 1, or floats."""
    if len(target) < _FEW_ROWS or target.dtype not in _WIDE_NUMBERS:
        return None
    if target.dtype.kind == "i" and 0 <= (head := target[:_FEW_ROWS]).min() <= head.max() < 63:
        return None
    found, codes = np.empty(_FEW_CLASSES, np.int64), np.empty(len(target), np.int32)
    # Starting from the sorted classes of a sample, the codes are usually final.
    sampled = np.unique(target[:: len(target) // _SAMPLE])[:_FEW_CLASSES].view(np.int64)
    found[: len(sampled)] = sampled
    count = number_few(contiguous(target).view(np.int64), found, len(sampled), codes)
    values = found[: max(count, 0)].view(target.dtype)
    if count < 0 or not np.isfinite(values).all() or (values % 1).any():
        return None
    classes, ranks = np.unique(values, return_inverse=True)
    if count > len(sampled):
        recode(codes, ranks.astype(np.int32))
    return classes, codes


def encode(target: Array, name: str) -> Coded:
    if target.ndim != 1:
        raise ValueError(
            f"The multilabel-indicator format is not supported here: give {name} one label per row."
        )
    if target.dtype.kind == "f" and np.isfinite(first := target[0]) and first % 1:
        raise ValueError(
            f"{name} is continuous (it holds {first}), but this metric needs class labels: pass"
            " the result of predict, or score >= threshold, and the actual labels first."
        )
    if target.dtype.kind == "b" and target.any() and not target.all():
        return Coded([False, True], target.astype(np.int32))
    classes, codes = _encode_few(target) or encode_labels(target, name, thread_count(None))
    return Coded(classes.tolist(), codes)


def read_truth(
    y_true: VectorLike, sample_weight: VectorLike | None, answers: Array, name: str
) -> tuple[Array, Array | None]:
    """The target and the weights, for as many rows as the answers of that name have."""
    target = read_target(y_true, "y_true")
    if len(target) != len(answers):
        raise ValueError(
            f"y_true and {name} have inconsistent numbers of samples: [{len(target)},"
            f" {len(answers)}]; give one of each per row."
        )
    return target, as_sample_weight(sample_weight, len(target))


def _in_order(labels: Iterable[Any]) -> list[Label]:
    return sorted(labels)


def united(first: list[Label], second: list[Label], names: str) -> list[Label]:
    """The sorted union of two lists of classes."""
    try:
        return _in_order({*first, *second})
    except TypeError:
        raise ValueError(
            f"Mix of label input types in {names}, such as {first[0]!r} and {second[0]!r}:"
            " use only numbers or only strings."
        ) from None


def read_labels(labels: VectorLike | None, present: list[Label]) -> list[Label]:
    """A `labels` argument, in the order given."""
    given = as_labels(list(labels) if isinstance(labels, range) else labels, "labels")
    if len(given) == 0:
        raise ValueError("'labels' should contain at least one label.")
    classes, codes = encode(given, "labels")
    if len(classes) < len(given):
        raise ValueError("Parameter 'labels' must be unique: name each class once.")
    united(present, classes, "y_true and labels")
    return [classes[code] for code in codes]


def positions(wanted: Sequence[Label], among: Sequence[Label]) -> Array:
    """Where each wanted label stands among the others; `len(among)` if it is absent."""
    place = {label: index for index, label in enumerate(among)}
    return np.array([place.get(label, len(among)) for label in wanted], np.intp)


def all_positions(present: list[Label], labels: list[Label]) -> Array:
    """`positions`, where `labels` must name every class of the data."""
    found = positions(present, labels)
    if (found == len(labels)).any():
        raise ValueError(
            f"The data contains {present[found.argmax()]!r}, which is not in labels"
            f" {labels[:20]}; name every class."
        )
    return found


def read_numbers(values: VectorLike, name: str) -> Array:
    """Finite float64, float32 or int64 numbers, in one or two dimensions; a column is flattened."""
    try:
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"got {array.dtype}")
        if array.dtype not in _SCORE_TYPES:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, none of them missing: {error}") from error
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}; give a number, or several, per row.")
    if not (finite := np.isfinite(array)).all():
        at = np.unravel_index(finite.argmin(), array.shape)
        fault = "NaN" if np.isnan(array[at]) else "infinity"
        raise ValueError(f"Input {name} contains {fault} in row {at[0]}; fill it or drop the row.")
    return array[:, 0] if array.shape[1:] == (1,) else array


def one_per_row(scores: Array, name: str) -> Array:
    if scores.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array, got shape {scores.shape}: pass the positive class's"
            " column, such as predict_proba(X)[:, 1]."
        )
    return scores


def read_probabilities(values: VectorLike, name: str) -> Array:
    proba = read_numbers(values, name)
    if (least := proba.min()) < 0 or (most := proba.max()) > 1:
        fault = f"less than 0: {least}" if least < 0 else f"greater than 1: {most}"
        raise ValueError(f"{name} contains values {fault}; pass the result of predict_proba.")
    if proba.dtype.kind != "f":
        proba = proba.astype(np.float64)
    if proba.ndim == 2:
        deviations = np.abs(np.einsum("ij->i", proba) - 1)
        if deviations.max() > _ROUNDING:
            raise ValueError(
                f"The {name} values do not sum to one (row {deviations.argmax()}); pass"
                " probabilities, with a column for every class.",
            )
    return proba


def positive_rows(actual: Coded, pos_label: Label) -> Array:
    """Which rows are of the positive class, which is 1 unless named."""
    classes = actual.classes
    if pos_label is None:
        if not (set(classes) <= {0, 1} or set(classes) <= {-1, 1}):
            raise ValueError(
                f"y_true takes value in {classes[:20]} and pos_label is not specified: name the"
                " positive class with pos_label."
            )
        pos_label = 1
    check_pos_label(pos_label, classes)
    return actual.codes == (classes.index(pos_label) if pos_label in classes else -1)


def check_pos_label(pos_label: Label, classes: list[Label]) -> None:
    """With one class in the data, the positive one may be the other."""
    if pos_label not in classes and (
        len(classes) > 1 or isinstance(pos_label, str) != isinstance(classes[0], str)
    ):
        raise ValueError(
            f"pos_label={pos_label!r} is not a valid label. It should be one of {classes[:20]}."
        )


def column_codes(actual: Coded, labels: VectorLike | None, n_columns: int, name: str) -> Array:
    """Each row's column in a table of scores, whose columns are the classes in sorted order."""
    classes, codes = actual
    if labels is not None:
        given = read_labels(labels, classes)
        classes = _in_order(given)
        if given != classes:
            raise ValueError(
                f"labels are not ordered, which leaves the order of the columns of {name} in doubt."
                f" Give them as predict_proba does, and pass labels={classes[:20]}."
            )
        codes = all_positions(actual.classes, classes)[codes]
    if len(classes) != n_columns:
        raise ValueError(
            f"{'y_true' if labels is None else 'labels'} and {name} have a different number of"
            f" classes: {len(classes)} and {n_columns}. Name the class of every column with"
            " labels=model.classes_."
        )
    return codes
