"""Whole fits of many pairs of small classes in one call.

This is the path of a first small fit, and traced it compiles in a quarter of the time.
"""

import copy
import math
from typing import Generic, NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, either, loop, repeat_while, when
from fastclf._compute.values import Cells, Index, Memory, Operand, Value
from fastclf.svm._kernels import smo
from fastclf.svm._kernels.functions import Function
from fastclf.svm._kernels.panels import panel_width
from fastclf.svm._kernels.platt import N_FOLDS
from fastclf.svm._kernels.smo import Dual, Workspace
from fastclf.svm._kernels.votes import pair_index

N_VECTORS = 5  # those of `Dual`, and one to spare
_CELLS_A_CALL = 20_000_000


class ClassBlock(NamedTuple, Generic[Cells]):
    """Some classes, with their rows end to end."""

    cells: Cells  # the rows as sources for a kernel function; without one, their kernel matrix
    diagonal: Cells
    origin_values: Cells  # what a unit of each row's coefficient takes off the intercept
    columns: Cells  # each row's place in the dual coefficients, the weights and the folds
    classes: Cells
    starts: Cells  # of each class, in these rows


class PairTerms(NamedTuple, Generic[Cells]):
    C: float
    weights: Cells
    folds: Cells
    tol: float
    most_steps: int


class PairScratch(NamedTuple, Generic[Cells]):
    space: Workspace[Cells]
    panels: Cells
    vectors: Cells
    members: Cells


class PairSolutions(NamedTuple, Generic[Cells]):
    """For one C. `dual` is LIBSVM's layout, with a column for each row of positive weight."""

    dual: Cells
    held_out: Cells  # in that layout, each row's decision values without its fold; or empty
    intercepts: Cells
    violations: Cells
    n_iter: Cells
    routes: Cells
    sigmoids: Cells


def _first(array: Memory, count: Value) -> Memory:
    head = copy.copy(array)
    head.shape = [count, *array.shape[1:]]
    head.size = math.prod(head.shape[1:], start=count)
    return head


def _load_rows(
    function: Function | None, block: ClassBlock[Memory], count: Value, scratch: PairScratch[Memory]
) -> None:
    """Pack the members into panels and empty the cache; without a function, fill the cache."""
    space, members, width = scratch.space, scratch.members, panel_width(scratch.panels)
    for i in loop(0, count):
        row = members[i]
        space.lines[smo.DIAGONAL, i] = block.diagonal[row]
        space.slot_of[i], space.owners[i] = i if function is None else -1, -1
        if function is None:
            for j in loop(0, count):
                space.cache[i, j] = block.cells[row, members[j]]
        else:
            for column in loop(0, block.cells.shape[1]):
                scratch.panels[i // width, column, i % width] = block.cells[row, column]
    space.owners[space.cache.shape[0]] = 0


def _solve(
    function: Function | None,
    dual: Dual[Memory],
    scratch: PairScratch[Memory],
    tol: Operand,
    most: Index,
) -> tuple[Value, Value, Value]:
    """Return the steps, the violation and the intercept."""
    count, width = dual.beta.size, panel_width(scratch.panels)
    panels, snapped = _first(scratch.panels, -(-count // width)), scratch.vectors.view((4, 0))
    space = scratch.space._replace(
        slot_of=_first(scratch.space.slot_of, simd.round_up(count, simd.LANES))
    )
    steps = smo.descend(function, panels, dual, space, tol, most)[0]
    with when(smo.snap_to_bounds(dual, _first(snapped, count)) > 0):
        for i in loop(0, count):
            with when(snapped[i] != dual.beta[i]):
                slot = smo.cached_row(function, panels, space, i, -1)
                for j in loop(0, count):
                    dual.residual[j] -= (snapped[i] - dual.beta[i]) * space.cache[slot, j]
                dual.beta[i] = snapped[i]
    high, low, intercept, _ = smo.measure(dual, _first(snapped, count * 0))
    violation = simd.select(simd.absolute(intercept) < math.inf, high - low, math.inf)
    return steps, simd.maximum(violation, 0.0), intercept


@traced_kernel
def solve_pairs(
    function: Function | None,
    block: ClassBlock[Memory],
    pairs: Memory,
    terms: PairTerms[Memory],
    scratch: PairScratch[Memory],
    out: PairSolutions[Memory],
) -> Value:
    """Solve the first of some pairs of the block's classes, and return how many.

    A pair that needs more steps, or one of whose folds does, keeps a violation above `tol`.
    """
    (C, weights, folds, tol, most_steps), members, starts = terms, scratch.members, block.starts
    done, cells = Variable(0), Variable(0)
    with repeat_while(lambda: (done.value < pairs.shape[0]) & (cells.value < _CELLS_A_CALL)):
        a, b = pairs[done.value, 0], pairs[done.value, 1]
        first, second, cut = block.classes[a], block.classes[b], starts[a + 1] - starts[a]
        pair = pair_index(first, second, out.dual.shape[0] + 1)
        count = cut + starts[b + 1] - starts[b]
        for i in loop(0, count):
            members[i] = simd.select(i < cut, starts[a], starts[b] - cut) + i
        _load_rows(function, block, count, scratch)
        dual = Dual(*(_first(scratch.vectors.view((line, 0)), count) for line in range(4)))
        fold, n_folds = Variable(-1), Variable(simd.select(out.held_out.size > 0, N_FOLDS, 0))
        with repeat_while(lambda: fold.value < n_folds.value):
            for i in loop(0, count):
                column, sign = block.columns[members[i]], simd.select(i < cut, 1.0, -1.0)
                is_held_out = simd.convert(folds[column], types.int64) == fold.value
                bound = simd.select(is_held_out, 0.0, sign * C * weights[column])
                dual.beta[i], dual.residual[i] = 0.0, sign
                dual.lower[i], dual.upper[i] = simd.minimum(bound, 0.0), simd.maximum(bound, 0.0)
            allowed = most_steps * simd.select(fold.value < 0, 1, 3)
            steps, violation, intercept = _solve(function, dual, scratch, tol, allowed)
            shifted = Variable(intercept)
            for i in loop(0, count):
                column, sign = block.columns[members[i]], simd.select(i < cut, 1.0, -1.0)
                place = simd.select(i < cut, second - 1, first), column
                with either(fold.value < 0) as (whole, part):
                    with whole:
                        out.dual[place] = dual.beta[i]
                        shifted.value -= dual.beta[i] * block.origin_values[members[i]]
                    with part, when(folds[column] == fold.value):
                        out.held_out[place] = sign - dual.residual[i] + intercept
            with when(fold.value < 0):
                out.intercepts[pair], out.violations[pair] = shifted.value, violation
                out.n_iter[pair] = steps
            with when(violation > tol):
                out.violations[pair], n_folds.value = violation, 0
            cells.value += (steps + count) * (count + 100)
            fold.value += 1
        done.value += 1
    return done.value
