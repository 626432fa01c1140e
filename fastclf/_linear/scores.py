"""Scores, decisions and probabilities of a linear model, each in one pass over X.

X is a C-contiguous float matrix or CSR, `coef` is outputs x features, and an intercept may be
infinite. One output means two classes, of which the first scores zero. Each function returns
None if X holds NaN or infinity, for the estimator to name the cell. Shapes are checked here,
so `coef` and `intercept` may come straight from attributes that a user has overwritten.
"""

from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import chunk_size, run_chunks
from fastclf._linear._kernels import apply
from fastclf._linear._kernels.apply import BLOCK, MOST_NARROW, SPARE_ROWS

_SHORTEST_SHARED_NS = 100_000


def linear_scores(X: Any, coef: Array, intercept: Array, n_threads: int) -> Array | None:
    """X @ coef.T + intercept, as float64."""
    out = np.empty((X.shape[0], len(coef)))
    return _fill(out, apply.SCORES, X, coef, intercept, n_threads)


def linear_argmax(X: Any, coef: Array, intercept: Array, n_threads: int) -> Array | None:
    """Each row's first highest-scoring class, as int64."""
    return _fill(np.empty(X.shape[0], np.int64), 0, X, coef, intercept, n_threads)


def linear_proba(
    X: Any, coef: Array, intercept: Array, n_threads: int, log: bool = False
) -> Array | None:
    """The softmax of the scores or its logarithm, one column per class."""
    out = np.empty((X.shape[0], max(len(coef), 2)))
    form = apply.LOG_PROBABILITIES if log else apply.PROBABILITIES
    return _fill(out, form, X, coef, intercept, n_threads)


def _fill(
    out: Array, form: int, X: Any, coef: Array, intercept: Array, n_threads: int
) -> Array | None:
    n_rows, n_features = X.shape
    coef = np.asarray(coef, np.float64)
    intercept = np.ascontiguousarray(intercept, np.float64)
    n_outputs = len(intercept)
    if coef.shape != (n_outputs, n_features) or intercept.ndim != 1 or not n_outputs:
        raise ValueError(
            f"The model's coefficients have shape {coef.shape} and its intercepts"
            f" {intercept.shape}; expected (outputs, {n_features}) and (outputs,)."
        )
    scratch_rows = n_outputs + SPARE_ROWS
    if isinstance(X, np.ndarray):
        rows: Any = X
        values, row_ns = X, 0.04 * n_features * (n_outputs + 4)
        if n_features <= MOST_NARROW:
            run, scratch_rows = apply.narrow, scratch_rows + n_features
        else:
            run = apply.wide
    else:
        # Transposing puts a feature's coefficients in one cache line; a few rows cannot repay it.
        by_feature = n_outputs > 1 and (coef.flags.f_contiguous or len(X.data) > n_features)
        rows, coef = (X.data, X.indices, X.indptr, by_feature), coef.T if by_feature else coef
        run, values, row_ns = apply.sparse, X.data, len(X.data) / n_rows * (1 + 0.2 * n_outputs)
    coef = np.ascontiguousarray(coef)
    row_ns += n_outputs * (2.0 if form else 0.3)

    if n_rows * row_ns < _SHORTEST_SHARED_NS:
        if run(rows, coef, intercept, 0, n_rows, np.empty(scratch_rows * BLOCK), form, out):
            return out
    elif _run_shared(run, rows, coef, intercept, scratch_rows, form, out, row_ns, n_threads):
        return out
    if not (np.isfinite(values.min(initial=0)) and np.isfinite(values.max(initial=0))):
        return None
    if not np.isfinite(coef).all():
        raise ValueError("The model's coefficients hold NaN or infinity; fit it anew.")
    if np.isnan(intercept).any():
        raise ValueError("The model's intercepts hold NaN; fit it anew.")
    raise ValueError("X is so large that the model's scores overflow; rescale or clip it.")


def _run_shared(
    run: Any,
    rows: Any,
    coef: Array,
    intercept: Array,
    scratch_rows: int,
    form: int,
    out: Array,
    row_ns: float,
    n_threads: int,
) -> bool:
    finite = []

    def run_chunk(start: int, stop: int, _: int) -> None:
        scratch = np.empty(scratch_rows * BLOCK)
        finite.append(run(rows, coef, intercept, start, stop, scratch, form, out))

    run_chunks(run_chunk, len(out), chunk_size(len(out), row_ns, BLOCK), n_threads)
    return all(finite)
