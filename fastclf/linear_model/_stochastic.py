"""Stochastic gradient descent on  weighted mean loss + alpha x penalty,  a class against the rest.

The kernels cite the methods. Each group of models is a task, and all see one order of the rows, so
that neither groups nor threads change a model.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import cancel_flag, run_tasks, thread_count
from fastclf._data import Rows
from fastclf._estimator.progress import Report
from fastclf._linear.recoding import Recoding, used_columns
from fastclf._linear.samples import Model
from fastclf.linear_model import _groups
from fastclf.linear_model._kernels import sgd
from fastclf.linear_model._kernels.sgd import Labelled, Models, StepRule, StopRule

_NOTHING = np.empty(0)
_SETTLING_EPOCHS = 2
_SHORTEST_WATCHED_NS = 300_000


class Descent(NamedTuple):
    """All that decides a run, but for alpha."""

    X: Rows
    labelled: Labelled
    class_weights: Array
    order: Array  # the rows to train on
    held: Array  # and to validate on
    rule: StepRule
    stop: StopRule
    rate: float | None  # None for Bottou's schedule, which follows from alpha
    first_step: float  # its number

    @property
    def settles(self) -> bool:
        """Whether `_settle` applies. It would blur L1's zeros, and the steps that users dictate."""
        is_plain = not (self.rule.l1_share or len(self.held) or self.rule.first_averaged < math.inf)
        return is_plain and self.rate is None and self.stop.shuffles and self.stop.max_iter > 1


class Checkpoint(NamedTuple):
    """Where a run starts or has ended."""

    last: Model  # with no columns at all for a start from zeros
    mean: Model | None  # of the averaged steps
    n_averaged: float
    n_epochs: int = 0
    has_stopped: bool = False


def _start_group(descent: Descent, start: Checkpoint, alphas: Array, members: Array) -> Models:
    n_outputs, n_features = len(start.last.intercept), descent.X.shape[1]
    outputs, rule, weights = members % n_outputs, descent.rule, descent.class_weights
    given = start.last.coef if start.last.coef.size else None
    coef = _groups.new_coefficients(n_features, members, given)
    coef_sum = l1_paid = _NOTHING.reshape((0,) * coef.ndim)
    if rule.first_averaged < math.inf:
        coef_sum = _groups.new_coefficients(n_features, members, start.mean and start.mean.coef)
        coef_sum *= start.n_averaged
    if rule.l1_share:
        l1_paid = _groups.new_coefficients(n_features, members)
    models = Models(coef, coef_sum, l1_paid, *np.zeros((len(Models._fields) - 3, len(members))))
    codes = outputs + (n_outputs == 1)
    models.code[:], models.own_weight[:] = codes, weights[codes]
    models.rest_weight[:] = weights[0] if n_outputs == 1 else 1
    models.alpha[:] = alphas[members // n_outputs]
    models.intercept[:] = start.last.intercept[outputs]
    models.n_averaged[:], models.best_merit[:] = start.n_averaged, -math.inf
    if start.mean:
        models.intercept_sum[:] = start.mean.intercept[outputs] * start.n_averaged
    if descent.rate is None:  # the first step suits coefficients of the size that alpha allows
        models.rate[:], models.delay[:], models.slowing[:] = 1, models.alpha**0.25, models.alpha
    else:
        models.rate[:], models.delay[:] = descent.rate, 1
    return models


def _train(descent: Descent, models: Models) -> None:
    fixed = descent.X, descent.labelled, descent.rule, descent.stop
    rows, stream = (descent.order.copy(), descent.held), np.empty(1, np.uint64)
    if not sgd.train(*fixed, models, *rows, descent.first_step, stream, cancel_flag()):
        epoch = int(models.n_epochs.max()) + 1
        raise ValueError(
            f"Floating-point under-/overflow occurred at epoch #{epoch}. Scale X, for instance with"
            " sklearn.preprocessing.StandardScaler, or lower eta0."
        )


def _become_mean(models: Models, where: Array) -> None:
    for last, total in ((models.coef, models.coef_sum), (models.intercept, models.intercept_sum)):
        np.divide(total, models.n_averaged, last, where=where)


def _settle(descent: Descent, models: Models) -> None:
    """End each model that has stopped on the mean of some further steps.

    The stopping rule fires when the noise of the steps hides their gain, and a mean removes that
    noise (Rakhlin, Shamir and Sridharan, ICML 2012).
    """
    is_settling = (models.rate == 0) & (models.n_epochs + _SETTLING_EPOCHS <= descent.stop.max_iter)
    if not is_settling.any():
        return
    models.rate[:] = is_settling
    models.delay[:] += models.slowing * models.n_epochs * len(descent.order)
    coef_sum = _groups.new_coefficients(descent.X.shape[1], models.rate)
    models = models._replace(coef_sum=coef_sum, n_averaged=np.zeros(len(is_settling)))
    rule = descent.rule._replace(first_averaged=descent.first_step)
    stop = descent.stop._replace(max_iter=_SETTLING_EPOCHS, tol=-math.inf, seed=~descent.stop.seed)
    _train(descent._replace(rule=rule, stop=stop), models)
    _become_mean(models, where=is_settling)


def descend(
    descent: Descent, start: Checkpoint, alphas: Array, n_jobs: int | None, report: Report
) -> Iterator[Checkpoint]:
    """Continue from `start`, once for each alpha."""
    X, n_outputs = descent.X, len(start.last.intercept)
    # From zeros, the coefficients of empty columns never move.
    recoding = Recoding(X.shape[1]) if start.last.coef.size else Recoding.of_used(used_columns(X))
    descent = descent._replace(X=(X := recoding.apply(X)))
    n_models, averages = len(alphas) * n_outputs, descent.rule.first_averaged < math.inf
    groups = _groups.form_groups(n_models)
    last = Model(_groups.new_result(X, n_models), np.empty(n_models))
    mean = Model(_groups.new_result(X, n_models * averages), np.empty(n_models))
    n_averaged, n_epochs, rates = np.zeros((3, n_models))
    counters = [_NOTHING] * len(groups)

    def run_group(index: int, _: int) -> None:
        members = groups[index]
        models = _start_group(descent, start, alphas, members)
        counters[index] = models.n_epochs
        _train(descent, models)
        rates[members] = models.rate
        if descent.settles:
            _settle(descent, models)
        n_averaged[members], n_epochs[members] = models.n_averaged, models.n_epochs
        _groups.copy_out(models.coef, members, last.coef)
        last.intercept[members] = models.intercept
        if averages:  # a model that stopped before averaging began keeps its last step
            _become_mean(models, where=models.n_averaged > 0)
            _groups.copy_out(models.coef, members, mean.coef)
            mean.intercept[members] = models.intercept

    def tick() -> None:
        report(int(max(counter.max(initial=0) for counter in counters)))

    epoch_ns = len(descent.order) * (20 + X.row_cells) + X.shape[1]
    is_long = epoch_ns * descent.stop.max_iter * len(groups) > _SHORTEST_WATCHED_NS
    n_threads = thread_count(n_jobs) if is_long else 1
    run_tasks(run_group, len(groups), n_threads, long=is_long, on_tick=tick)
    tick()
    for first in range(0, n_models, n_outputs):
        own = slice(first, first + n_outputs)
        count = float(n_averaged[own].max())
        yield Checkpoint(
            last=recoding.decode(last.part(own)),
            mean=recoding.decode(mean.part(own)) if count else None,
            n_averaged=count,
            n_epochs=int(n_epochs[own].max()),
            has_stopped=not rates[own].any(),
        )
