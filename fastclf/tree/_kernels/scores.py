"""Give rows the extra columns that hold the scores of their categories."""

from fastclf._compute import Array
from fastclf._compute.jit import kernel


@kernel
def append_scores(X: Array, columns: Array, bounds: Array, scores: Array, out: Array) -> None:
    """Between each two `bounds` lie a column's scores by code, and last that of a missing cell."""
    width = X.shape[1]
    for row in range(len(X)):
        for column in range(width):
            out[row, column] = X[row, column]
        for at in range(len(columns)):
            code, last = X[row, columns[at]], bounds[at + 1] - 1
            out[row, width + at] = scores[bounds[at] + int(code) if code == code else last]
