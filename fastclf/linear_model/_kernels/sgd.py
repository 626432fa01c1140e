"""Epochs of stochastic gradient descent for a group of binary models.

The coefficients are kept as a scale times a vector, and their running sum as a vector plus a
multiple of that one, so that a step touches only the row's cells (Bottou, "Stochastic gradient
descent tricks", 2012). L1 is the cumulative penalty of Tsuruoka, Tsujii and Ananiadou, ACL 2009,
and the passive-aggressive steps are those of Crammer et al., JMLR 7, 2006.
"""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple

import numpy as np
from numba.core import types

from fastclf._compute import Array, atomics, simd, vmath
from fastclf._compute.jit import helper, kernel
from fastclf._compute.random import derive_seed, shuffle
from fastclf._compute.tracing import Variable, loop, repeat_while, traced, when
from fastclf._compute.values import Cells, Memory, Value
from fastclf._data import Rows
from fastclf._data.access import TracedRows, row_weight
from fastclf._linear import losses
from fastclf._linear._kernels.products import prefetch_row, row_square
from fastclf.linear_model._kernels.groups import ModelGroup

LOSSES: dict[str, Callable[[float], losses.MarginLoss]] = {
    "hinge": lambda _: losses.Hinge(1.0),
    "log_loss": lambda _: losses.Log(),
    "modified_huber": lambda _: losses.ModifiedHuber(),
    "squared_hinge": lambda _: losses.SquaredHinge(),
    "perceptron": lambda _: losses.Hinge(0.0),
    "squared_error": lambda _: losses.SquaredError(),
    "huber": losses.Huber,
    "epsilon_insensitive": losses.EpsilonInsensitive,
    "squared_epsilon_insensitive": losses.SquaredEpsilonInsensitive,
}
GRADIENT, PASSIVE_AGGRESSIVE_1, PASSIVE_AGGRESSIVE_2 = range(3)
_STEEPEST = 1e12
_LEAST_SCALE = 1e-6  # the running sum loses as many digits
_LEAST_ADAPTIVE_RATE = 1e-6
_ROWS_AHEAD = 6
_MOST_PREFETCHED = 8  # cache lines of a dense row


class Labelled(NamedTuple, Generic[Cells]):
    codes: Cells
    weights: Cells  # empty if every row counts once


class StepRule(NamedTuple):
    loss: int  # its place in `LOSSES`
    epsilon: float
    kind: int
    l2_share: float  # of alpha
    l1_share: float
    power: float  # the rate falls with this power of the step's number
    intercept_rate: float  # relative to that of the coefficients
    first_averaged: float  # the number of a step


class StopRule(NamedTuple):
    max_iter: int
    tol: float
    patience: int
    is_adaptive: bool
    shuffles: bool
    seed: int


class Models(NamedTuple, Generic[Cells]):
    """The first three are as `ModelGroup` says, or empty; the others have a number a model."""

    coef: Cells
    coef_sum: Cells  # over the averaged steps
    l1_paid: Cells  # the shrinkage that each coefficient has had, with its sign
    code: Cells  # of the class that is pitted against the rest
    own_weight: Cells
    rest_weight: Cells
    alpha: Cells
    rate: Cells  # divided by delay + slowing x steps taken; zero once the model has stopped
    delay: Cells
    slowing: Cells
    intercept: Cells
    intercept_sum: Cells
    n_averaged: Cells
    l1_owed: Cells
    merit: Cells
    best_merit: Cells
    n_stale: Cells
    n_epochs: Cells


def _prefetch(X: TracedRows, labelled: Labelled[Memory], order: Memory, position: Value) -> None:
    near, far = (order[simd.minimum(position + n * _ROWS_AHEAD, order.size - 1)] for n in (1, 2))
    simd.prefetch(labelled.codes, near)
    simd.prefetch(labelled.weights, near)
    prefetch_row(X, near, far, _MOST_PREFETCHED)


def _target(
    group: ModelGroup, labelled: Labelled[Memory], models: Models[Memory], row: Value
) -> tuple[Value, Value]:
    """The sign and the weight that a row has for each model."""
    load = group.models.load
    is_own = load(models.code) == simd.convert(labelled.codes[row], types.float64)
    factor = simd.select(is_own, load(models.own_weight), load(models.rest_weight))
    return simd.select(is_own, group.each(1.0), -1.0), factor * row_weight(labelled.weights, row)


def _loss_and_slope(rule: StepRule, margin: Value) -> tuple[Value, Value]:
    """A branch for each loss costs a step nothing, and spares a compilation for each."""
    found = Variable(margin), Variable(margin)
    for index, make in enumerate(LOSSES.values()):
        with when(rule.loss == index):
            value, found[1].value, _, factor = make(rule.epsilon).at(margin)
            found[0].value = value if factor is None else value + vmath.log(factor)
    return found[0].value, found[1].value


def _fold(group: ModelGroup, models: Models[Memory], scale: Variable, carry: Variable) -> None:
    """Make the arrays hold the true coefficients and their sum."""
    for slot in group.features():
        coef = slot.load(models.coef)
        with when(models.coef_sum.size > 0):
            slot.add(models.coef_sum, carry.value, coef)
        slot.store(models.coef, coef * scale.value)
    scale.value, carry.value = 1.0, 0.0


def _penalty(group: ModelGroup, coef: Memory, rule: StepRule) -> Value:
    """Without alpha. It is NaN if a coefficient is not finite."""
    sums = group.new_sum()
    for slot in group.features():
        size = simd.absolute(slot.load(coef))
        sums.value += size * simd.fma(size, 0.5 * rule.l2_share, rule.l1_share)
    return group.total(sums)


def _passive_aggressive_step(
    X: TracedRows, row: Value, kind: int, loss: Value, rate: Value
) -> Value:
    square = row_square(X, row)
    capped = simd.select(square > 0.0, simd.minimum(rate, loss / square), 0.0)
    return simd.select(kind == PASSIVE_AGGRESSIVE_1, capped, loss / (square + 0.5 / rate))


def _truncate(
    group: ModelGroup,
    X: TracedRows,
    row: Value,
    models: Models[Memory],
    owed: Value,
    scale: Value,
    carry: Value,
) -> None:
    """Move the row's coefficients towards zero by what they still owe to the L1 penalty."""
    inverse, is_running = 1.0 / scale, group.models.load(models.rate) > 0.0
    for slot, _ in group.cells(X, row):
        coef, paid = slot.load(models.coef), slot.load(models.l1_paid)
        due = (owed + simd.select(coef > 0.0, paid, -paid)) * inverse
        shrunk = simd.copysign(simd.maximum(0.0, simd.absolute(coef) - due), coef)
        change = simd.select(is_running, simd.select(coef != 0.0, shrunk - coef, 0.0), 0.0)
        slot.store(models.coef, coef + change)
        slot.store(models.l1_paid, simd.fma(scale, change, paid))
        with when(models.coef_sum.size > 0):
            slot.add(models.coef_sum, -carry, change)


@traced
def _epoch(
    X: TracedRows,
    labelled: Labelled[Memory],
    rule: StepRule,
    models: Models[Memory],
    order: Memory,
    first_step: Value,
    cancel: Memory,
) -> None:
    """Set `merit` to minus the objective, from the losses that the rows had before their steps."""
    group = ModelGroup(models.coef)
    load, store = group.models.load, group.models.store
    scale, carry, loss_sum = (Variable(group.each(start)) for start in (1.0, 0.0, 0.0))
    intercept, position = Variable(load(models.intercept)), Variable(0)
    is_running = simd.convert(load(models.rate) > 0.0, types.float64)
    with repeat_while(lambda: (position.value < order.size) & ~atomics.is_cancelled(cancel)):
        row, step = order[position.value], first_step + position.value
        _prefetch(X, labelled, order, position.value)
        position.value += 1
        divisor = simd.fma(load(models.slowing), step - 1.0, load(models.delay))
        rate = Variable(load(models.rate) / divisor)
        with when(rule.power != 0.0):
            rate.value *= vmath.exp(-rule.power * vmath.log(step))
        sign, weight = _target(group, labelled, models, row)
        score = simd.fma(group.dot(X, row, models.coef), scale.value, intercept.value)
        value, slope = _loss_and_slope(rule, sign * score)
        loss_sum.value = simd.fma(weight, value, loss_sum.value)
        size = Variable(-rate.value * simd.minimum(_STEEPEST, simd.maximum(-_STEEPEST, slope)))
        with when(rule.kind != GRADIENT):
            size.value = _passive_aggressive_step(X, row, rule.kind, value, rate.value)
        update, strength = size.value * sign * weight, rate.value * load(models.alpha)
        scale.value *= simd.maximum(0.0, 1.0 - strength * rule.l2_share)
        with when(group.any(scale.value < _LEAST_SCALE), likely=False):
            _fold(group, models, scale, carry)
        with when(group.any(update != 0.0)):
            intercept.value = simd.fma(update, rule.intercept_rate, intercept.value)
            factor = update * (1.0 / scale.value)
            for slot, cells in group.cells(X, row):
                slot.add(models.coef, factor, cells)
            with when(step > rule.first_averaged):
                for slot, cells in group.cells(X, row):
                    slot.add(models.coef_sum, -carry.value * factor, cells)
        with when(rule.l1_share > 0.0):
            group.models.add(models.l1_owed, strength, rule.l1_share)
            _truncate(group, X, row, models, load(models.l1_owed), scale.value, carry.value)
        with when(step >= rule.first_averaged):
            carry.value = simd.fma(scale.value, is_running, carry.value)
            group.models.add(models.intercept_sum, intercept.value, is_running)
            store(models.n_averaged, load(models.n_averaged) + is_running)
    _fold(group, models, scale, carry)
    store(models.intercept, intercept.value)
    # Passive-aggressive steps minimise no penalised objective.
    penalty = _penalty(group, models.coef, rule) * simd.select(rule.kind == GRADIENT, 1.0, 0.0)
    mean_loss = loss_sum.value / simd.convert(order.size, types.float64)
    store(models.merit, -simd.fma(penalty, load(models.alpha), mean_loss))


@traced
def _validate(
    X: TracedRows, labelled: Labelled[Memory], models: Models[Memory], rows: Memory
) -> None:
    """Set `merit` to the weighted accuracy on these rows."""
    group = ModelGroup(models.coef)
    hits, total = Variable(group.each(0.0)), Variable(0.0)
    for position in loop(0, rows.size):
        row = rows[position]
        weight = row_weight(labelled.weights, row)
        score = group.dot(X, row, models.coef) + group.models.load(models.intercept)
        is_wrong = (score > 0.0) ^ (_target(group, labelled, models, row)[0] > 0.0)
        hits.value += simd.select(is_wrong, group.each(0.0), weight)
        total.value += weight
    group.models.store(models.merit, hits.value / total.value)


@helper
def _judge(models: Models, stop: StopRule) -> bool:
    """Stop or slow the models that no longer gain; return whether any goes on."""
    goes_on = False
    for model in range(len(models.rate)):
        if models.rate[model] == 0:
            continue
        merit, best = models.merit[model], models.best_merit[model]
        models.n_epochs[model] += 1
        models.n_stale[model] = models.n_stale[model] + 1 if merit < best + stop.tol else 0
        models.best_merit[model] = max(best, merit)
        if models.n_stale[model] >= stop.patience:
            is_slowed = stop.is_adaptive and models.rate[model] > _LEAST_ADAPTIVE_RATE
            models.rate[model] = models.rate[model] / 5 if is_slowed else 0.0
            models.n_stale[model] = 0
        goes_on |= models.rate[model] > 0
    return goes_on


@kernel
def train(
    X: Rows,
    labelled: Labelled,
    rule: StepRule,
    stop: StopRule,
    models: Models,
    order: Array,
    held: Array,
    first_step: float,
    stream: Array,
    cancel: Array,
) -> bool:
    """Epochs over the rows `order`, judged on any rows `held`; False after an overflow."""
    stream[0] = derive_seed(stop.seed, np.int64(first_step))
    for epoch in range(stop.max_iter):
        if stop.shuffles:
            shuffle(stream, order)
        _epoch(X, labelled, rule, models, order, first_step + epoch * len(order), cancel)
        for model in range(len(models.merit)):
            if not math.isfinite(models.merit[model] + models.intercept[model]):
                return False
        if len(held):
            _validate(X, labelled, models, held)
        if not _judge(models, stop) or atomics.is_cancelled(cancel):
            break
    return True
