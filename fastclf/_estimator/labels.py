"""Class labels to int32 codes and back."""

import functools
import operator

import numpy as np
from sklearn.utils import column_or_1d

from fastclf._compute import Array
from fastclf._compute.threads import map_rows
from fastclf._data.rows import contiguous
from fastclf._estimator._kernels import scan
from fastclf._estimator.cells import is_missing
from fastclf._estimator.indexing import Data
from fastclf._warnings import warn

_FEW_LABELS = 500  # up to here, sorting is as quick as hashing and needs no compilation
_MOST_HASHED = 4096


def as_array(y: Data) -> Array:
    """NumPy's own conversion gives a null in Arrow's dictionaries the value of some class."""
    if not type(y).__module__.startswith(("pyarrow", "polars")):
        return np.asarray(y)
    if hasattr(y, "columns"):
        columns = y.get_columns() if hasattr(y, "get_columns") else y.columns
        return np.column_stack([as_array(column) for column in columns])
    if hasattr(y, "to_pylist"):
        if hasattr(y.type, "index_type") and not y.null_count and len(y):
            chunks = getattr(y, "chunks", [y])
            return np.concatenate([as_array(c.dictionary)[np.asarray(c.indices)] for c in chunks])
        return np.array(y.to_pylist(), object) if y.null_count else np.asarray(y)
    return np.array(y.to_list(), object) if "128" in str(y.dtype) else np.asarray(y)


def as_labels(y: Data, name: str = "y") -> Array:
    """One label per row, as a one-dimensional array of the caller's own type."""
    if type(y) is np.ndarray and y.ndim == 1:
        return y
    if y is None:
        raise ValueError(f"This requires {name} to be passed, but the target {name} is None.")
    if np.ma.is_masked(y):
        raise ValueError(f"{name} has masked labels; drop those rows or label them.")
    if hasattr(y, "toarray"):
        raise ValueError(f"{name} is sparse; give one label per row, in a dense array.")
    if hasattr(y, "factorize") and y.dtype.kind in "OU" and y.dtype != object and len(y) > 4000:
        # Converting pandas' own text or categories would make a new string for every row.
        codes, values = y.factorize(use_na_sentinel=False)
        return np.asarray(values).take(codes)
    labels = as_array(y)
    if labels.dtype.kind in "US" and isinstance(y, list | tuple):
        # NumPy would turn the number or the NaN in a list of strings into text.
        objects = np.asarray(y, dtype=object)
        if not all(isinstance(label, str | bytes) for label in objects.flat):
            labels = objects
    if labels.ndim == 2 and labels.shape[1] > 1:
        raise ValueError(
            f"{name} should be a 1d array of labels, got shape {labels.shape}. Multi-output and"
            " multilabel targets are not supported: fit one model per column, for instance with"
            " sklearn.multioutput.MultiOutputClassifier."
        )
    return labels if labels.ndim == 1 else column_or_1d(labels, warn=True)


def _refuse_missing(name: str, row: int, label: object) -> None:
    raise ValueError(
        f"Input {name} contains NaN, infinity or a missing label ({label} in row {row});"
        " drop those rows or label them."
    )


def _code_small_integers(labels: Array, n_threads: int) -> tuple[Array, Array] | None:
    wide = contiguous(labels, np.int64)
    codes = np.empty(len(wide), np.int32)
    found: list[int] = map_rows(
        lambda start, stop: scan.copy_small_labels(wide, start, stop, codes),
        len(wide),
        0.25,
        n_threads,
        multiple=16,
    )
    seen = functools.reduce(operator.or_, found, 0)
    if seen < 0:
        return None
    values = [value for value in range(seen.bit_length()) if seen >> value & 1]
    if len(values) < seen.bit_length():
        scan.recode(codes, np.searchsorted(values, range(values[-1] + 1)).astype(np.int32))
    return np.array(values, labels.dtype), codes


def _first_appearances(labels: Array) -> tuple[Array, Array] | None:
    """The first row of each pattern of bytes, and each row's pattern; None if it does not pay.

    An object's bytes are its address, and a long column mostly repeats a few objects.
    """
    if len(labels) <= _FEW_LABELS or labels.itemsize % 4 or labels.dtype.kind == "T":
        return None
    cells = np.frombuffer(labels.tobytes(), np.int32) if labels.dtype == object else labels
    words = contiguous(cells).view(np.int32).reshape(len(labels), -1)
    codes, first_rows = np.empty(len(labels), np.int32), np.empty(_MOST_HASHED, np.int64)
    table = np.full(4 * _MOST_HASHED, -1, np.int32)
    count = scan.number_distinct_rows(words, table, first_rows, codes)
    return (first_rows[:count], codes) if count >= 0 else None


def _code_any(labels: Array, name: str) -> tuple[Array, Array]:
    rows, codes = _first_appearances(labels) or (None, None)
    distinct = labels if rows is None else labels[rows]
    if labels.dtype.kind in "OT":
        classes, ranks = _code_objects(distinct, name, rows)
    else:
        classes, ranks = np.unique(distinct, return_inverse=True)
    if codes is None:
        return classes, ranks.astype(np.int32, copy=False)
    scan.recode(codes, ranks.astype(np.int32))
    return classes, codes


def _code_objects(labels: Array, name: str, rows: Array | None) -> tuple[Array, Array]:
    cells = labels.tolist()
    try:
        distinct = set(cells)
    except TypeError as error:
        raise ValueError(
            f"Unknown label type in {name}: give one number or string a row."
        ) from error
    if any(map(is_missing, distinct)):
        row = next(row for row, cell in enumerate(cells) if is_missing(cell))
        _refuse_missing(name, row if rows is None else rows[row], cells[row])
    numbers = [c for c in distinct if isinstance(c, int | float | np.number | np.bool_)]
    if len(numbers) < len(distinct) and not all(isinstance(c, str) for c in distinct):
        kinds = " and ".join(sorted({type(cell).__name__ for cell in distinct}))
        raise ValueError(
            f"Unknown label type in {name}, which holds {kinds}: use only numbers or only strings."
        )
    ordered = sorted(distinct)
    ranks = {label: rank for rank, label in enumerate(ordered)}
    codes = np.fromiter(map(ranks.__getitem__, cells), np.int32, len(cells))
    return np.array(ordered, None if numbers else labels.dtype), codes


def encode_labels(labels: Array, name: str = "y", n_threads: int = 1) -> tuple[Array, Array]:
    """The sorted distinct labels, and each row's position among them."""
    kind = labels.dtype.kind
    if kind in "biu" and (coded := _code_small_integers(labels, n_threads)):
        return coded
    if kind == "c":
        raise ValueError(f"Complex data not supported in {name}; use integers or strings.")
    if kind == "V":
        raise ValueError(f"Unknown label type in {name}: {labels.dtype}. Use integers or strings.")
    classes, codes = _code_any(labels, name)
    if classes.dtype.kind in "fmM" and not (finite := np.isfinite(classes)).all():
        row = int(np.argmin(finite[codes]))
        _refuse_missing(name, row, labels[row])
    if classes.dtype.kind == "f" and (fractional := classes[classes != np.floor(classes)]).size:
        raise ValueError(
            f"Unknown label type: continuous. {name} holds {fractional[0]}, but classes must be"
            " whole numbers or strings; bin the values, or use a regressor."
        )
    return classes, codes


def warn_if_mostly_distinct(classes: Array, n_rows: int) -> None:
    if n_rows > 20 and len(classes) > round(n_rows / 2):
        warn(
            f"The number of unique classes is greater than 50% of the number of samples"
            f" ({len(classes)} in {n_rows}): y may hold identifiers or a regression target."
        )


def codes_among(classes: Array, labels: Array, name: str = "y") -> Array:
    """Each label's position in `classes`, all of which are known beforehand."""
    present, codes = encode_labels(labels, name)
    positions = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in present.tolist() if label not in positions]:
        raise ValueError(
            f"{name} has labels {unknown[:10]} that are not among the classes"
            f" {classes[:20].tolist()}; name every class in the first call, or fit anew."
        )
    scan.recode(codes, np.array([positions[label] for label in present.tolist()], np.int32))
    return codes


def decode_labels(classes: Array, codes: Array) -> Array:
    """The labels for `codes`, which it may return: int64 codes of labels 0, 1, ... cost nothing."""
    is_counting = classes.dtype == codes.dtype and classes.item(0) == 0
    return codes if is_counting and classes.item(-1) == len(classes) - 1 else classes.take(codes)
