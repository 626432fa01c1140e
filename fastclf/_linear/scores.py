"""Scores, decisions and probabilities of a linear model, each in one pass over X."""

import functools

import numpy as np

from fastclf._compute import Array
from fastclf._compute.softmax import SCORES, new_output
from fastclf._compute.threads import map_rows
from fastclf._compute.tracing import Compiled
from fastclf._data import Csr, Dense, Rows
from fastclf._data.checks import ColumnNames, check_finite
from fastclf._linear._kernels import apply
from fastclf._linear._kernels.apply import BLOCK, SPARE_ROWS

_MOST_NARROW = 64  # up to here, transposing a block costs less than summing lanes
_MOST_NARROW_ALONE = 20  # the same for one output
_BRIEF_NS = 20_000  # so brief a job is mostly Python's, and goes straight to its kernel


def _row_ns(X: Rows, n_outputs: int, form: int) -> float:
    products = X.row_cells * (1 + 0.2 * n_outputs if isinstance(X, Csr) else 0.04 * (n_outputs + 4))
    return 5 * isinstance(X, Csr) + products + n_outputs * (0.3 if form <= SCORES else 2.0)


def _fill(
    kernel: Compiled,
    X: Rows,
    coef: Array,
    intercept: Array,
    room: int,
    form: int,
    out: Array,
    start: int,
    stop: int,
) -> bool:
    scratch = np.empty(room)
    if isinstance(X, Csr) or X.is_ready:
        matrix = X if isinstance(X, Csr) else X.values
        return kernel(matrix, coef, intercept, start, stop, scratch, form, out)
    return all(
        kernel(block.values, coef, intercept, 0, block.shape[0], scratch, form, out[rows])
        for rows, block in X.blocks(start, stop, BLOCK)
    )


def apply_linear(
    X: Rows,
    coef: Array,
    intercept: Array,
    form: int,
    n_jobs: int | None,
    names: ColumnNames = None,
    one_vs_rest: bool = False,
) -> Array:
    """X @ coef.T + intercept in a `form` of `softmax`: LABELS gives each row's first best class.

    One output means two classes, of which the first scores zero. With `one_vs_rest`, probabilities
    are the scores' sigmoids, normalised. An intercept may be infinite. X may be unchecked, in
    blocks or in any order, and the model may come from attributes that a user has overwritten.
    """
    matrix = X.values if isinstance(X, Dense) else X
    (n_rows, n_features), coef = matrix.shape, np.asarray(coef, np.float64)
    intercept = np.ascontiguousarray(intercept, np.float64)
    n_outputs = len(intercept)
    if coef.shape != (n_outputs, n_features) or intercept.ndim != 1 or not n_outputs:
        raise ValueError(
            f"The model's coefficients have shape {coef.shape} and its intercepts"
            f" {intercept.shape}; expected (outputs, {n_features}) and (outputs,)."
        )
    out = new_output(n_rows, n_outputs if form == SCORES or n_outputs > 1 else 2, form)
    if one_vs_rest and n_outputs > 1 and form > SCORES:
        form += apply.ONE_VS_REST
    kernel, room = apply.wide, (n_outputs + SPARE_ROWS) * BLOCK
    if isinstance(matrix, Csr):
        kernel = apply.sparse
        # A few rows cannot repay the transposition of the coefficients.
        if n_outputs > 1 and (coef.flags.f_contiguous or len(matrix.data) > n_features):
            kernel, coef = apply.sparse_by_feature, coef.T
    elif n_features <= (_MOST_NARROW if n_outputs > 1 else _MOST_NARROW_ALONE):
        kernel, room = apply.narrow, room + n_features * BLOCK
    coef = np.ascontiguousarray(coef)
    is_brief = n_rows <= BLOCK or n_rows * _row_ns(X, n_outputs, form) < _BRIEF_NS
    if is_brief and (isinstance(X, Csr) or X.is_ready):
        if kernel(matrix, coef, intercept, 0, n_rows, np.empty(room), form, out):
            return out
    else:
        fill = functools.partial(_fill, kernel, X, coef, intercept, room, form, out)
        if all(map_rows(fill, n_rows, _row_ns(X, n_outputs, form), n_jobs, multiple=BLOCK)):
            return out
    check_finite(X, names, n_jobs=n_jobs)
    if not np.isfinite(coef).all():
        raise ValueError("The model's coefficients hold NaN or infinity; fit it anew.")
    if np.isnan(intercept).any():
        raise ValueError("The model's intercepts hold NaN; fit it anew.")
    raise ValueError("X is so large that the model's scores overflow; rescale or clip it.")
