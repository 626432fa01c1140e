"""The two ways to train: epochs of stochastic steps with a stopping rule, and L-BFGS."""

import dataclasses
import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastclf._compute import Array
from fastclf._estimator.progress import progress
from fastclf.neural_network import _lbfgs, _samples
from fastclf.neural_network._backprop import Backprop, Problem
from fastclf.neural_network._kernels.step import ADAM, SGD, Optimiser
from fastclf.neural_network._packing import Weights

MOMENT_COUNTS = {"sgd": 1, "adam": 2}
_AUTO_BATCH_ROWS = 200
_LEAST_ADAPTIVE_RATE = 1e-6
_RATE_CUT = 5
_CALLER = 6  # the stack level of the user's call to fit


class Settings(NamedTuple):
    """The estimator's parameters of the same names."""

    solver: str
    batch_size: Any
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


def _overflow(weights: Weights, settings: Settings) -> ValueError:
    cures = ["scale the features, for instance with sklearn.preprocessing.StandardScaler"]
    if settings.solver != "lbfgs":
        cures.append(f"lower the learning rate (learning_rate_init={settings.learning_rate_init})")
    if weights.shape.dtype == np.float32:
        cures.append('use dtype="float64"')
    return ValueError(
        "Training overflowed to a non-finite loss or non-finite parameter weights: "
        f"{', or '.join(cures)}."
    )


def _warn_unconverged(reason: str) -> None:
    warnings.warn(
        f"MLPClassifier has not converged: {reason}. Allow more iterations, or scale the features.",
        ConvergenceWarning,
        stacklevel=_CALLER,
    )


def fit_lbfgs(
    weights: Weights, problem: Problem, settings: Settings, n_threads: int
) -> tuple[float, int]:
    """Train `weights` in place on all rows at once; return the loss and the iterations."""
    order = _samples.counted_rows(problem)
    if len(order) <= _AUTO_BATCH_ROWS:
        problem, order = _samples.merge_repeats(problem, order)
    backprop = Backprop(weights, problem, order, len(order), n_threads)

    def objective(point: Array) -> tuple[float, Array]:
        weights.flat[...] = point
        backprop.transpose_weights()
        return backprop.run(Optimiser()), backprop.gradient.astype(np.float64)

    with progress(settings.verbose, "MLPClassifier", settings.max_iter, "iteration") as report:
        start = weights.flat.astype(np.float64)
        limits = settings.tol, settings.max_iter, settings.max_fun
        outcome = _lbfgs.minimise(objective, start, *limits, report)
    if not math.isfinite(outcome.loss):
        raise _overflow(weights, settings)
    weights.flat[...] = outcome.point
    if outcome.shortfall:
        _warn_unconverged(f"lbfgs stopped because {outcome.shortfall}")
    return outcome.loss, outcome.n_iter


def _batch_rows(batch_size: Any, n_rows: int) -> int:
    if batch_size == "auto":
        return min(_AUTO_BATCH_ROWS, n_rows)
    if batch_size > n_rows:
        warnings.warn(
            f"batch_size={batch_size} is larger than the {n_rows} training rows, and is clipped.",
            stacklevel=_CALLER,
        )
    return min(int(batch_size), n_rows)


def _optimiser(settings: Settings, history: History, momentum: Momentum, dtype: Any) -> Optimiser:
    rate = float(settings.learning_rate_init)
    if settings.solver == "adam":
        # Below this, a gradient's square underflows and would no longer bound the step.
        epsilon = max(float(settings.epsilon), math.sqrt(np.finfo(dtype).tiny))
        betas = float(settings.beta_1), float(settings.beta_2)
        return Optimiser(ADAM, rate, betas[0], False, betas[1], epsilon, momentum.n_steps)
    if settings.learning_rate == "invscaling":
        rate *= (history.n_rows_seen + 1.0) ** -float(settings.power_t)
    elif settings.learning_rate == "adaptive":
        rate *= _RATE_CUT ** -float(momentum.n_rate_cuts)
    return Optimiser(SGD, rate, float(settings.momentum), bool(settings.nesterovs_momentum))


def fit_stochastic(
    weights: Weights,
    problem: Problem,
    settings: Settings,
    history: History,
    momentum: Momentum,
    random: np.random.RandomState,
    n_threads: int,
    *,
    partial: bool,
) -> int:
    """Advance `weights`, `history` and `momentum` in place; return the number of epochs."""
    order, held, training = _samples.counted_rows(problem), None, problem
    if settings.early_stopping:
        order, held = _samples.hold_out(problem.codes, order, settings.validation_fraction, random)
    n_rows = len(order)
    batch_rows = _batch_rows(settings.batch_size, n_rows)
    if not partial and n_rows == batch_rows <= _AUTO_BATCH_ROWS:
        training, order = _samples.merge_repeats(problem, order)
    backprop = Backprop(
        weights, training, order, min(batch_rows, len(order)), n_threads, momentum.moments
    )
    best_weights = None if held is None else weights.flat.copy()
    # Higher is better for both criteria.
    best = max(history.validation_scores, default=-math.inf)
    if held is None:
        best = -min(history.losses, default=math.inf)
    is_adaptive = settings.solver == "sgd" and settings.learning_rate == "adaptive"
    max_epochs, has_stopped = 1 if partial else settings.max_iter, partial

    with progress(settings.verbose, "MLPClassifier", max_epochs, "epoch") as report:
        for epoch in range(1, max_epochs + 1):
            if settings.shuffle and backprop.n_batches > 1:
                random.shuffle(order)
            optimiser = _optimiser(settings, history, momentum, weights.shape.dtype)
            figures = {"loss": backprop.run(optimiser)}
            momentum.n_steps += backprop.n_batches
            history.n_rows_seen += n_rows
            history.losses.append(figures["loss"])
            merit = -figures["loss"]
            if held is not None:
                merit, validation_loss = _samples.validate(weights, problem, held, n_threads)
                history.validation_scores.append(merit)
                history.validation_losses.append(validation_loss)
                figures["validation_score"] = merit
            if not math.isfinite(figures["loss"] + merit):
                raise _overflow(weights, settings)
            report(epoch, **figures)

            is_stale = merit < best + settings.tol
            history.n_stale_epochs = history.n_stale_epochs + 1 if is_stale else 0
            if merit > best and best_weights is not None:
                best_weights[...] = weights.flat
            best = max(best, merit)
            if history.n_stale_epochs > settings.n_iter_no_change:
                if not is_adaptive or optimiser.rate <= _LEAST_ADAPTIVE_RATE:
                    has_stopped = True
                    break
                momentum.n_rate_cuts += 1
                history.n_stale_epochs = 0

    # A squared gradient can overflow alone, and Adam would then silently stand still.
    if not all(np.isfinite(array).all() for array in (weights.flat, *momentum.moments)):
        raise _overflow(weights, settings)
    if best_weights is not None:
        weights.flat[...] = best_weights
    if not has_stopped:
        _warn_unconverged(f"it reached max_iter={settings.max_iter}")
    return epoch
