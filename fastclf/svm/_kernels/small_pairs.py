"""Whole fits of many pairs of small classes in one call, from their stored kernel matrix."""

import math
from typing import NamedTuple

from fastclf._compute import Array
from fastclf._compute.jit import helper, kernel
from fastclf._compute.simd import LANES
from fastclf.svm._kernels import platt, smo
from fastclf.svm._kernels.smo import Dual, Workspace
from fastclf.svm._kernels.votes import pair_index

# The lines of `Scratch.vectors`.
_BETA, _LOWER, _UPPER, _RESIDUAL, _SPARE, _FOLDS, _VALUES = range(7)
N_VECTORS = 7
_CELLS_A_CALL = 20_000_000


class Block(NamedTuple):
    """Some classes, with their rows end to end."""

    matrix: Array
    classes: Array
    starts: Array  # of each class, in these rows
    columns: Array  # each row's place in the dual coefficients
    costs: Array
    sample_weights: Array
    origin_values: Array  # what a unit of each row's coefficient takes off the intercept


class Scratch(NamedTuple):
    space: Workspace  # with row i cached in slot i
    vectors: Array
    members: Array
    stream: Array


class Solution(NamedTuple):
    """For one C. `dual` is LIBSVM's layout, with a column for each row of positive weight."""

    dual: Array
    intercepts: Array
    violations: Array
    n_iter: Array
    routes: Array
    sigmoids: Array


@helper
def _gather(block: Block, first: int, second: int, scratch: Scratch) -> tuple[int, int]:
    """List a pair's rows and cache their kernel; return the first class's count and the total."""
    starts, cache = block.starts, scratch.space.cache
    cut = starts[first + 1] - starts[first]
    count = cut + starts[second + 1] - starts[second]
    for i in range(count):
        row = scratch.members[i] = starts[first] + i if i < cut else starts[second] + i - cut
        left, right = block.matrix[row, starts[first] :], block.matrix[row, starts[second] :]
        head, tail = cache[i], cache[i, cut:]
        for j in range(cut):
            head[j] = left[j]
        for j in range(count - cut):
            tail[j] = right[j]
        scratch.space.lines[smo.DIAGONAL, i] = head[i]
    return cut, count


@helper
def _solve(
    costs: Array, scratch: Scratch, cut: int, count: int, fold: int, tol: float, most_steps: int
) -> tuple[int, float, float]:
    """Solve without the rows of a fold; return the steps, the violation and the intercept."""
    vectors, (lines, cache, slot_of, owners) = scratch.vectors, scratch.space
    beta, residual = vectors[_BETA, :count], vectors[_RESIDUAL, :count]
    dual = Dual(beta, vectors[_LOWER, :count], vectors[_UPPER, :count], residual)
    for i in range(count):
        sign = 1.0 if i < cut else -1.0
        bound = 0.0 if vectors[_FOLDS, i] == fold else sign * costs[scratch.members[i]]
        beta[i], residual[i] = 0.0, sign
        dual.lower[i], dual.upper[i] = min(bound, 0.0), max(bound, 0.0)
    space = Workspace(lines, cache, slot_of[: -(-count // LANES) * LANES], owners)
    steps = smo.descend(None, cache, dual, space, tol, most_steps)[0]
    snapped = vectors[_SPARE, :count]
    if smo.snap_to_bounds(dual, snapped):
        for i in range(count):
            change, beta[i] = snapped[i] - beta[i], snapped[i]
            for j in range(count if change else 0):
                residual[j] -= change * cache[i, j]
    high, low, intercept, _ = smo.measure(dual, beta[:0])
    return steps, max(high - low, 0.0) if math.isfinite(intercept) else math.inf, intercept


@kernel
def solve_pairs(
    block: Block,
    pairs: Array,
    tol: float,
    most_steps: int,
    fold_seed: int | None,
    scratch: Scratch,
    out: Solution,
) -> int:
    """Solve the first of some pairs of the block's classes, and return how many.

    A pair that `most_steps` do not settle is left with a violation above `tol`.
    """
    vectors, members, cells = scratch.vectors, scratch.members, 0
    for done in range(len(pairs)):
        cut, count = _gather(block, pairs[done, 0], pairs[done, 1], scratch)
        first, second = block.classes[pairs[done, 0]], block.classes[pairs[done, 1]]
        pair = pair_index(first, second, len(out.dual) + 1)
        steps, violation, intercept = _solve(block.costs, scratch, cut, count, -1, tol, most_steps)
        for i in range(count):
            out.dual[second - 1 if i < cut else first, block.columns[members[i]]] = vectors[
                _BETA, i
            ]
            intercept -= vectors[_BETA, i] * block.origin_values[members[i]]
        out.intercepts[pair], out.violations[pair], out.n_iter[pair] = intercept, violation, steps
        if fold_seed is not None and violation <= tol:
            folds, values = vectors[_FOLDS, :count], vectors[_VALUES, :count]
            platt.deal_folds(fold_seed, pair, scratch.stream, folds)
            for fold in range(platt.N_FOLDS):
                more, _, bias = _solve(block.costs, scratch, cut, count, fold, tol, 10 * most_steps)
                steps += more
                for i in range(count):
                    if folds[i] == fold:
                        values[i] = (1 if i < cut else -1) - vectors[_RESIDUAL, i] + bias
            weights = vectors[_SPARE, :count]
            for i in range(count):
                weights[i] = block.sample_weights[members[i]]
            out.sigmoids[0, pair], out.sigmoids[1, pair] = platt.minimise_cross_entropy(
                values, weights, cut
            )
        cells += (steps + count) * (count + 100)
        if cells > _CELLS_A_CALL:
            return done + 1
    return len(pairs)
