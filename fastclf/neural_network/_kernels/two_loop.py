"""The vector arithmetic of L-BFGS. BLAS would round differently on each thread count."""

from fastclf._compute import Array
from fastclf._compute.jit import REORDER_SUMS, helper, kernel


@helper(fastmath=REORDER_SUMS)
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@helper
def _add_multiple(target: Array, factor: float, source: Array) -> None:
    for at in range(len(target)):
        target[at] += factor * source[at]


@kernel
def dot(first: Array, second: Array) -> float:
    return _dot(first, second)


@kernel
def apply_inverse_hessian(
    vector: Array,
    moves: Array,
    changes: Array,
    curvatures: Array,
    n_pairs: int,
    factors: Array,
) -> None:
    """The two-loop recursion, in place. Pair i of the `n_pairs` so far is in row i % rows."""
    memory = len(moves)
    oldest = max(n_pairs - memory, 0)
    for pair in range(n_pairs - 1, oldest - 1, -1):
        slot = pair % memory
        factors[slot] = _dot(moves[slot], vector) / curvatures[slot]
        _add_multiple(vector, -factors[slot], changes[slot])
    newest = (n_pairs - 1) % memory
    scale = curvatures[newest] / _dot(changes[newest], changes[newest])
    for at in range(len(vector)):
        vector[at] *= scale
    for pair in range(oldest, n_pairs):
        slot = pair % memory
        correction = factors[slot] - _dot(changes[slot], vector) / curvatures[slot]
        _add_multiple(vector, correction, moves[slot])
