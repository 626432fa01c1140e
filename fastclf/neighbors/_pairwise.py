"""The distance from every row of one matrix to every row of another."""

import re
from collections.abc import Callable

import numpy as np

from fastclf._compute import Array
from fastclf._data import Csr, Dense, Rows
from fastclf._data.checks import check_finite
from fastclf._estimator import features, parameters
from fastclf._typing import MatrixLike
from fastclf.neighbors import _metric, _tables
from fastclf.neighbors._requests import map_queries

_OWNER = "pairwise_distances"
_KEEP_FLOAT32 = ("euclidean", "cosine", "nan_euclidean")


def _read(given: MatrixLike, name: str, missing: object, allow_nan: bool, is_checked: bool) -> Rows:
    try:
        X = features.read_rows(given, _OWNER, accept_sparse=True)
        if missing is not None and isinstance(X, Dense):
            X = Dense(_metric.with_nan_for(missing, X.values))
        if is_checked:
            check_finite(X, allow_nan=allow_nan)
        _metric.check_integers(given, _metric.Scanned.of(X, 1, 0.0).largest)
    except ValueError as error:
        raise ValueError(re.sub(r"(^|Input )X\b", rf"\1{name}", str(error))) from None
    return X


def _by_function(X: Rows, Y: Rows, function: Callable[..., float]) -> Array:
    distances = np.empty((X.shape[0], Y.shape[0]))
    if Y is not X:
        return _tables.FunctionTable(Y, function, allow_nan=True).measure(X, distances)
    rows = _tables.each_row(X)
    for first, row in enumerate(rows):
        for second in range(first, len(rows)):
            distances[first, second] = distances[second, first] = function(row, rows[second])
    return distances


def _by_name(X: Rows, Y: Rows, metric: _metric.Metric, n_jobs: int | None) -> Array:
    is_narrow = X.dtype == Y.dtype == np.float32 and metric.name in _KEEP_FLOAT32
    distances = np.empty((X.shape[0], Y.shape[0]), np.float32 if is_narrow else np.float64)
    n_columns = X.shape[1]
    if isinstance(X, Csr) or isinstance(Y, Csr):
        X, Y = _metric.as_sparse(X), _metric.as_sparse(Y)
    X, Y = metric.prepare(X, are_queries=True), metric.prepare(Y, are_queries=False)
    metric = metric.suited_to(max(_metric.Scanned.of(rows, n_jobs, 0.0).largest for rows in (X, Y)))
    table = _tables.table_of(Y, metric, n_jobs)

    def fill(start: int, stop: int) -> None:
        queries, lines = X.take(slice(start, stop)), distances[start:stop]
        queries = queries if isinstance(queries, Csr) else _metric.as_dense(queries)
        found = table.measure(queries, np.empty(lines.shape) if is_narrow else lines)
        metric.finish(found, n_columns)
        if is_narrow:
            with np.errstate(over="ignore"):
                lines[:] = found

    map_queries(fill, X.shape[0], table.cost(0), n_jobs, 0)
    return distances


def pairwise_distances(
    X: MatrixLike,
    Y: MatrixLike | None = None,
    metric: _metric.MetricLike = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    **kwds: object,
) -> Array:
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
    parameters.N_JOBS.check("n_jobs", n_jobs, _OWNER)
    name = metric if isinstance(metric, str) else None
    squared = name in ("euclidean", "l2", "nan_euclidean") and kwds.pop("squared", False)
    missing = kwds.pop("missing_values", None) if name == "nan_euclidean" else None
    _metric.MISSING_VALUES.check("missing_values", missing, _OWNER)
    allow_nan = ensure_all_finite == "allow-nan" if name is None else name == "nan_euclidean"
    checks = missing, allow_nan, bool(name or ensure_all_finite)
    rows = _read(X, "X", *checks)
    others = rows if Y is None or Y is X else _read(Y, "Y", *checks)
    resolved = _metric.resolve(metric, kwds, rows.shape[1])
    if name == "precomputed":
        if rows.shape[1] != others.shape[0]:
            raise ValueError(
                "Precomputed metric requires shape (n_queries, n_indexed), got"
                f" {rows.shape} for {others.shape[0]} indexed rows."
            )
        _metric.check_distances(rows)
        return rows.to_matrix()
    if rows.shape[1] != others.shape[1]:
        raise ValueError(
            f"Incompatible dimension for X and Y matrices: X has {rows.shape[1]} columns and Y has"
            f" {others.shape[1]}; give both the same columns."
        )
    if resolved.function is not None:
        return _by_function(rows, others, resolved.function)
    distances = _by_name(rows, others, resolved, n_jobs)
    if others is rows and name == "cosine":
        np.fill_diagonal(distances, 0)  # also for a row of zeros
    if squared:
        with np.errstate(over="ignore"):
            np.square(distances, out=distances)
    return distances
