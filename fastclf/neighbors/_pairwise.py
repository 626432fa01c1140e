"""The distance from every row of one matrix to every row of another."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.threads import thread_count
from fastclf._estimator import features, parameters
from fastclf.neighbors import _metric, _tables
from fastclf.neighbors._chunks import for_chunks

_OWNER = "pairwise_distances"
_KEEP_FLOAT32 = ("euclidean", "cosine", "nan_euclidean")


def _read(given: Any, name: str, missing: Any, allow_nan: bool, is_checked: bool) -> Any:
    try:
        X = features.as_matrix(given, _OWNER, accept_sparse=True)
        if missing is not None and not sparse.issparse(X):
            X = _metric.with_nan_for(missing, X)
        if is_checked:
            features.check_finite(X, allow_nan=allow_nan)
    except ValueError as error:
        raise ValueError(str(error).replace("Input X", f"Input {name}")) from None
    return X


def _by_function(X: Any, Y: Any, function: Callable[[Any, Any], float]) -> Array:
    if Y is not X:
        return _tables.FunctionTable(Y, function, allow_nan=True).measure(X)
    rows = _tables.each_row(X)
    distances = np.empty((len(rows), len(rows)))
    for first, row in enumerate(rows):
        for second in range(first, len(rows)):
            distances[first, second] = distances[second, first] = function(row, rows[second])
    return distances


def _by_name(X: Any, Y: Any, metric: _metric.Metric, n_threads: int) -> Array:
    is_narrow = X.dtype == Y.dtype == np.float32 and metric.name in _KEEP_FLOAT32
    distances = np.empty((X.shape[0], Y.shape[0]), np.float32 if is_narrow else np.float64)
    table: _tables.Table
    if sparse.issparse(X) or sparse.issparse(Y):
        table = _tables.SparseTable(Y, metric)

        def fill(start: int, stop: int) -> None:
            distances[start:stop] = table.measure(X[start:stop])

    else:
        X, Y = metric.prepare(X, are_queries=True), metric.prepare(Y, are_queries=False)
        metric = metric.suited_to(X, Y)
        table = dense = _tables.dense_table(Y, metric, n_threads)

        def fill(start: int, stop: int) -> None:
            queries, lines = np.asarray(X[start:stop], np.float64), distances[start:stop]
            found = dense.measure(queries, None if is_narrow else lines)
            metric.finish(found, X.shape[1])
            if is_narrow:
                with np.errstate(over="ignore"):
                    lines[:] = found

    for_chunks(fill, X.shape[0], table.cost(0), n_threads)
    return distances


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    **kwds: Any,
) -> Any:
    """Compute the distance from each row of X to each row of Y.

    Distances come from coordinate differences in float64, so close rows far from the origin keep
    their precision, and equal rows are at distance zero.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows_X, n_features)
    Y : array-like or sparse matrix of shape (n_rows_Y, n_features), default=None
        None means X.
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "hamming",
        "nan_euclidean", a function of two rows, or "precomputed", which returns X.
    n_jobs : int, default=None
        Threads; None and -1 mean all permitted cores.
    ensure_all_finite : bool or "allow-nan", default=True
        Whether to refuse NaN and infinity when `metric` is a function. Named metrics always
        refuse both, except that "nan_euclidean" takes NaN.
    **kwds
        `p` and column weights `w` for "minkowski", `squared` for "euclidean" and "nan_euclidean",
        `missing_values` for the latter, or keyword arguments for a function.

    Returns
    -------
    ndarray of shape (n_rows_X, n_rows_Y)
        In float64, but "euclidean", "nan_euclidean" and "cosine" keep float32 input's type.

    Examples
    --------
    >>> from fastclf.metrics import pairwise_distances
    >>> pairwise_distances([[0, 0], [6, 8]], [[3, 4]]).tolist()
    [[5.0], [5.0]]
    """
    finiteness = parameters.FLAG | parameters.one_of("allow-nan")
    finiteness.check("ensure_all_finite", ensure_all_finite, _OWNER)
    n_threads, name = thread_count(n_jobs), metric if isinstance(metric, str) else None
    squared = name in ("euclidean", "l2", "nan_euclidean") and kwds.pop("squared", False)
    missing = kwds.pop("missing_values", None) if name == "nan_euclidean" else None
    _metric.MISSING_VALUES.check("missing_values", missing, _OWNER)
    allow_nan = ensure_all_finite == "allow-nan" if name is None else name == "nan_euclidean"
    checks = missing, allow_nan, bool(name or ensure_all_finite)
    is_square = Y is None or Y is X
    rows = _read(X, "X", *checks)
    others = rows if is_square else _read(Y, "Y", *checks)
    resolved = _metric.resolve(metric, kwds, rows.shape[1])
    if name == "precomputed":
        if rows.shape[1] != others.shape[0]:
            raise ValueError(
                "Precomputed metric requires shape (n_queries, n_indexed), got"
                f" {rows.shape} for {others.shape[0]} indexed rows."
            )
        _metric.check_distances(rows)
        return rows
    if rows.shape[1] != others.shape[1]:
        raise ValueError(
            f"Incompatible dimension for X and Y matrices: X has {rows.shape[1]} columns and Y has"
            f" {others.shape[1]}; give both the same columns."
        )
    if resolved.function is not None:
        return _by_function(rows, others, resolved.function)
    distances = _by_name(rows, others, resolved, n_threads)
    if is_square and name == "cosine":
        np.fill_diagonal(distances, 0)  # also for a row of zeros
    if squared:
        with np.errstate(over="ignore"):
            np.square(distances, out=distances)
    return distances
