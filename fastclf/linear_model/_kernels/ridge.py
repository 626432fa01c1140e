"""One step of conjugate gradients for a group of ridge models: a pass over X, then the vectors."""

from typing import Generic, NamedTuple

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Cells, Memory, Value
from fastclf._data.access import TracedCsr, TracedRows, row_cells, row_weight
from fastclf.linear_model._kernels.groups import ModelGroup, Slot

SPARE_FEATURES = 2  # rows at the end of a product, which receive the sums of W s and of s W s


class Iterates(NamedTuple, Generic[Cells]):
    """The first three are laid out as `ModelGroup` says; the others have a number a model."""

    coef: Cells
    residual: Cells
    direction: Cells
    alpha: Cells
    offset: Cells  # the direction times the columns' means
    length: Cells  # of the direction, squared
    square: Cells  # of the residual, preconditioned
    objective: Cells
    goal: Cells  # for the residual's plain square, relative to the objective
    floor: Cells  # for `square`
    is_open: Cells  # 1 until either is reached
    n_steps: Cells


def _spare(group: ModelGroup, state: Iterates[Memory], row: int) -> Slot:
    return group.models._replace(at=state.coef.size + row * group.models.width)


@traced_kernel
def multiply(
    X: TracedRows,
    weights: Memory,
    state: Iterates[Memory],
    start: Value,
    stop: Value,
    product: Memory,
) -> None:
    """Add X' W s to `product`, where s is the centred rows' scores along the direction."""
    group = ModelGroup(state.coef)
    offset = group.models.load(state.offset)
    total, squares = Variable(group.each(0.0)), Variable(group.each(0.0))
    for row in loop(start, stop):
        score = group.dot(X, row, state.direction) - offset
        weighted = score * row_weight(weights, row)
        total.value += weighted
        squares.value = simd.fma(weighted, score, squares.value)
        for slot, cells in group.cells(X, row):
            slot.add(product, weighted, cells)
    _spare(group, state, 0).add(product, total.value, 1.0)
    _spare(group, state, 1).add(product, squares.value, 1.0)


@traced_kernel
def advance(state: Iterates[Memory], product: Memory, means: Memory, squares: Memory) -> Value:
    """Step, clear `product` and find the next direction; return whether any model goes on.

    `squares` is the diagonal of the centred X' W X. From a state of zeros, with the right-hand
    sides as `residual`, this finds the first direction.
    """
    group = ModelGroup(state.coef)
    load, store = group.models.load, group.models.store
    alpha, earlier = load(state.alpha), load(state.square)
    score_sum, curvature = (_spare(group, state, row).load(product) for row in range(2))
    curvature = simd.fma(alpha, load(state.length), curvature)
    moves = (load(state.is_open) > 0.0) & (curvature > 0.0)
    size = simd.select(moves, earlier / curvature, 0.0)
    square, plain_square = group.new_sum(), group.new_sum()
    for slot in group.features():
        direction = slot.load(state.direction)
        centred = slot.load(product) - score_sum * group.of_feature(slot, means)
        residual = slot.load(state.residual) - size * simd.fma(alpha, direction, centred)
        diagonal = alpha + group.of_feature(slot, squares)
        scaled = simd.select(diagonal > 0.0, residual / diagonal, 0.0)
        slot.add(state.coef, size, direction)
        slot.store(state.residual, residual)
        slot.store(product, scaled)
        square.value = simd.fma(residual, scaled, square.value)
        plain_square.value = simd.fma(residual, residual, plain_square.value)
    store(state.square, group.total(square))
    store(state.objective, load(state.objective) - size * earlier)
    is_open = group.total(plain_square) > load(state.goal) * load(state.objective)
    is_open &= load(state.square) > load(state.floor)
    store(state.is_open, simd.convert(is_open, alpha))
    store(state.n_steps, load(state.n_steps) + simd.convert(moves, alpha))

    kept = simd.select(moves, load(state.square) / earlier, 0.0)
    offset, length = group.new_sum(), group.new_sum()
    for slot in group.features():
        direction = simd.fma(kept, slot.load(state.direction), slot.load(product))
        slot.store(state.direction, direction)
        slot.store(product, simd.splat(direction, 0))
        offset.value = simd.fma(direction, group.of_feature(slot, means), offset.value)
        length.value = simd.fma(direction, direction, length.value)
    store(state.offset, group.total(offset))
    store(state.length, group.total(length))
    for row in range(SPARE_FEATURES):
        _spare(group, state, row).store(product, group.each(0.0))
    return group.any(is_open)


@traced_kernel
def add_column_sums(X: TracedCsr, weights: Memory, centres: Memory, sums: Memory) -> None:
    """Over the stored cells, the weighted sums of 1, of x - centre and of its square."""
    for row in loop(0, X.indptr.size - 1):
        weight = row_weight(weights, row)
        for column, value in row_cells(X, row):
            gap = value - centres[column]
            for power, term in enumerate((weight, weight * gap, weight * gap * gap)):
                sums[power, column] += term


@traced_kernel
def add_targets(
    X: TracedRows, weights: Memory, codes: Memory, own: Memory, mean_targets: Memory, out: Memory
) -> None:
    """Add X' W (y - its mean), where y is 1 in each model's `own` class and -1 in the others."""
    group = ModelGroup(out)
    for row in loop(0, codes.size):
        is_own = group.models.load(own) == codes[row]
        target = simd.select(is_own, group.each(1.0), -1.0) - group.models.load(mean_targets)
        weighted = target * row_weight(weights, row)
        for slot, cells in group.cells(X, row):
            slot.add(out, weighted, cells)
