"""Give rows the scores of their categories."""

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import loop
from fastclf._compute.values import Memory


@traced_kernel
def write_scores(
    X: Memory, columns: Memory, targets: Memory, starts: Memory, scores: Memory, out: Memory
) -> None:
    """Copy X, then write scores to `targets`. Each column's start with that of a missing cell."""
    for row in loop(0, X.shape[0]):
        for column in loop(0, X.shape[1]):
            out[row, column] = X[row, column]
        for at in loop(0, columns.size):
            code = simd.convert(simd.maximum(X[row, columns[at]], -1.0), starts)
            out[row, targets[at]] = scores[starts[at] + code + 1]
