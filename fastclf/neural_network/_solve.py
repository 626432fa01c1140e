"""The two ways to train: epochs of stochastic steps with a stopping rule, and L-BFGS."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastclf._compute import Array
from fastclf._estimator.holdout import hold_out
from fastclf._estimator.progress import progress
from fastclf._optimize import lbfgs
from fastclf._warnings import warn
from fastclf.neural_network import _samples
from fastclf.neural_network._backprop import Backprop, TrainingSet
from fastclf.neural_network._kernels.step import ADAM, SGD, Optimiser
from fastclf.neural_network._packing import Weights

MOMENT_COUNTS = {"sgd": 1, "adam": 2}
_AUTO_BATCH_ROWS = 200
_LEAST_ADAPTIVE_RATE = 1e-6
_RATE_CUT = 5
_LEAST_DECREASE = 1e7 * np.finfo(np.float64).eps  # as in L-BFGS-B


class TrainingOptions(NamedTuple):
    """The estimator's parameters of the same names."""

    solver: str
    batch_size: int | str
    learning_rate: str
    learning_rate_init: float
    power_t: float
    max_iter: int
    shuffle: bool
    tol: float
    verbose: int
    momentum: float
    nesterovs_momentum: bool
    early_stopping: bool
    validation_fraction: float
    beta_1: float
    beta_2: float
    epsilon: float
    n_iter_no_change: float
    max_fun: int


@dataclasses.dataclass
class History:
    """What the stopping rule and the schedules have seen, over all calls."""

    losses: list[float]
    validation_scores: list[float]
    validation_losses: list[float]
    n_rows_seen: int
    n_stale_epochs: int


@dataclasses.dataclass
class Momentum:
    """What the optimiser carries from step to step."""

    moments: tuple[Array, ...]
    n_steps: int = 0
    n_rate_cuts: int = 0


def _overflow(weights: Weights, options: TrainingOptions) -> ValueError:
    cures = ["scale the features, for instance with sklearn.preprocessing.StandardScaler"]
    if options.solver != "lbfgs":
        cures.append(f"lower the learning rate (learning_rate_init={options.learning_rate_init})")
    if weights.shape.dtype == np.float32:
        cures.append('use dtype="float64"')
    return ValueError(
        "Training overflowed to a non-finite loss or non-finite parameter weights: "
        f"{', or '.join(cures)}."
    )


def _warn_unconverged(reason: str) -> None:
    message = f"MLPClassifier has not converged: {reason}."
    warn(f"{message} Allow more iterations, or scale the features.", ConvergenceWarning)


class _FullBatch:
    """The objective on all rows, as a function of the packed weights."""

    def __init__(self, weights: Weights, training: TrainingSet, n_threads: int) -> None:
        order = _samples.counted_rows(training)
        if len(order) <= _AUTO_BATCH_ROWS:
            training, order = _samples.merge_repeats(training, order)
        self._backprop = Backprop(weights, training, order, len(order), n_threads)

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        backprop = self._backprop
        backprop.weights.flat[...] = theta
        backprop.transpose_weights()
        return backprop.run(Optimiser()), backprop.gradient.astype(np.float64)


def fit_lbfgs(
    weights: Weights, training: TrainingSet, options: TrainingOptions, n_threads: int
) -> tuple[float, int]:
    """Train `weights` in place on all rows at once; return the loss and the iterations."""
    objective, previous, shortfall = _FullBatch(weights, training, n_threads), math.inf, ""
    with (
        progress(options.verbose, "MLPClassifier", options.max_iter, "iteration") as report,
        np.errstate(over="ignore", invalid="ignore"),
    ):
        for n_iter, point in enumerate(lbfgs.iterates(objective, weights.flat.astype(np.float64))):
            steepest = np.abs(point.gradient).max()
            if not math.isfinite(point.value + steepest * steepest):
                raise _overflow(weights, options)
            report(n_iter, loss=point.value)
            # No gain at all is a failed search, after which the next starts afresh.
            has_settled = 0 < previous - point.value <= _LEAST_DECREASE * max(point.value, 1)
            if steepest <= options.tol or has_settled:
                break
            if n_iter == options.max_iter or point.n_evaluations >= options.max_fun:
                limit = "max_iter" if n_iter == options.max_iter else "max_fun"
                shortfall = f"it reached {limit}={getattr(options, limit)}"
                break
            previous = point.value
        else:
            shortfall = "" if n_iter else "no step lowers the loss"
    weights.flat[...] = point.theta
    if shortfall:
        _warn_unconverged(f"lbfgs stopped because {shortfall}")
    return point.value, n_iter


def _penalised_as_copies(training: TrainingSet, order: Array, batch_size: int) -> TrainingSet:
    """Weigh the penalty against a batch as if each row were repeated by its weight."""
    if training.row_weights is None:
        return training
    total = math.fsum(training.row_weights[order])
    batch_weight = total * min(batch_size / len(order), 1)
    return training._replace(alpha=training.alpha * (batch_weight / min(batch_size, total)))


def _optimiser(
    options: TrainingOptions, history: History, momentum: Momentum, dtype: np.dtype
) -> Optimiser:
    rate = float(options.learning_rate_init)
    if options.solver == "adam":
        # Below this, a gradient's square underflows and would no longer bound the step.
        epsilon = max(float(options.epsilon), math.sqrt(np.finfo(dtype).tiny))
        betas = float(options.beta_1), float(options.beta_2)
        return Optimiser(ADAM, rate, betas[0], False, betas[1], epsilon, momentum.n_steps)
    if options.learning_rate == "invscaling":
        rate *= (history.n_rows_seen + 1.0) ** -float(options.power_t)
    elif options.learning_rate == "adaptive":
        rate *= _RATE_CUT ** -float(momentum.n_rate_cuts)
    return Optimiser(SGD, rate, float(options.momentum), bool(options.nesterovs_momentum))


def fit_stochastic(
    weights: Weights,
    training: TrainingSet,
    options: TrainingOptions,
    history: History,
    momentum: Momentum,
    random: np.random.RandomState,
    n_threads: int,
    *,
    partial: bool,
) -> int:
    """Advance `weights`, `history` and `momentum` in place; return the number of epochs."""
    order, held = _samples.counted_rows(training), None
    if options.early_stopping:
        order, held = hold_out(training.codes, order, options.validation_fraction, random)
    n_rows, is_auto = len(order), options.batch_size == "auto"
    batch_size = _AUTO_BATCH_ROWS if is_auto else int(options.batch_size)
    if batch_size > n_rows and not is_auto:
        warn(f"batch_size={batch_size} is larger than the {n_rows} training rows, and is clipped.")
    batches = _penalised_as_copies(training, order, batch_size)
    if not partial and n_rows <= min(batch_size, _AUTO_BATCH_ROWS):
        batches, order = _samples.merge_repeats(batches, order)
    batch_rows = min(batch_size, len(order))
    backprop = Backprop(weights, batches, order, batch_rows, n_threads, momentum.moments)
    best_weights = None if held is None else weights.flat.copy()
    # Higher is better for both criteria.
    best = max(history.validation_scores, default=-math.inf)
    if held is None:
        best = -min(history.losses, default=math.inf)
    is_adaptive = options.solver == "sgd" and options.learning_rate == "adaptive"
    max_epochs, has_stopped = 1 if partial else options.max_iter, partial

    with progress(options.verbose, "MLPClassifier", max_epochs, "epoch") as report:
        for epoch in range(1, max_epochs + 1):
            if options.shuffle and backprop.n_batches > 1:
                random.shuffle(order)
            optimiser = _optimiser(options, history, momentum, weights.shape.dtype)
            figures = {"loss": backprop.run(optimiser)}
            momentum.n_steps += backprop.n_batches
            history.n_rows_seen += n_rows
            history.losses.append(figures["loss"])
            merit = -figures["loss"]
            if held is not None:
                merit, validation_loss = _samples.validate(weights, training, held, n_threads)
                history.validation_scores.append(merit)
                history.validation_losses.append(validation_loss)
                figures["validation_score"] = merit
            if not math.isfinite(figures["loss"] + merit):
                raise _overflow(weights, options)
            report(epoch, **figures)

            is_stale = merit < best + options.tol
            history.n_stale_epochs = history.n_stale_epochs + 1 if is_stale else 0
            if merit > best and best_weights is not None:
                best_weights[...] = weights.flat
            best = max(best, merit)
            if history.n_stale_epochs > options.n_iter_no_change:
                if not is_adaptive or optimiser.rate <= _LEAST_ADAPTIVE_RATE:
                    has_stopped = True
                    break
                momentum.n_rate_cuts += 1
                history.n_stale_epochs = 0

    # A squared gradient can overflow alone, and Adam would then silently stand still.
    if not all(np.isfinite(array).all() for array in (weights.flat, *momentum.moments)):
        raise _overflow(weights, options)
    if best_weights is not None:
        weights.flat[...] = best_weights
    if not has_stopped:
        _warn_unconverged(f"it reached max_iter={options.max_iter}")
    return epoch
