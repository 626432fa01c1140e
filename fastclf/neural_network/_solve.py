"""The two ways to train: epochs of stochastic steps with a stopping rule, and L-BFGS."""

import math
from typing import TypedDict

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastclf._compute import Array
from fastclf._estimator.holdout import hold_out
from fastclf._estimator.progress import progress
from fastclf._optimize import lbfgs
from fastclf._warnings import warn
from fastclf.neural_network import _samples
from fastclf.neural_network._backprop import Backprop, TrainingSet
from fastclf.neural_network._fitted import FittedNetwork
from fastclf.neural_network._kernels.step import ADAM, SGD, Optimiser
from fastclf.neural_network._packing import Weights

_MOMENT_COUNTS = {"sgd": 1, "adam": 2}
_CURVES = "loss_curve_", "validation_scores_", "validation_loss_curve_"
_AUTO_BATCH_ROWS = 200
_LEAST_ADAPTIVE_RATE = 1e-6
_RATE_CUT = 5
_LEAST_DECREASE = 1e7 * np.finfo(np.float64).eps  # as in L-BFGS-B


class Momentum(TypedDict):
    """What the optimiser carries from step to step, and from one `partial_fit` to the next."""

    moments: list[list[Array]]
    n_steps: int
    n_rate_cuts: int


def _warn_unconverged(reason: str) -> None:
    message = f"MLPClassifier has not converged: {reason}."
    warn(f"{message} Allow more iterations, or scale the features.", ConvergenceWarning)


class TrainableNetwork(FittedNetwork):
    """Trains packed weights in place, as the parameters say, and records how that went."""

    t_: int
    _n_stale_epochs: int
    _optimiser: Momentum | None

    def _overflow(self, weights: Weights) -> ValueError:
        cures = ["scale the features, for instance with sklearn.preprocessing.StandardScaler"]
        if self.solver != "lbfgs":
            cures.append(f"lower the learning rate (learning_rate_init={self.learning_rate_init})")
        if weights.shape.dtype == np.float32:
            cures.append('use dtype="float64"')
        return ValueError(
            "Training overflowed to a non-finite loss or non-finite parameter weights: "
            f"{', or '.join(cures)}."
        )

    def _fit_lbfgs(self, weights: Weights, training: TrainingSet) -> None:
        order, previous, shortfall = _samples.counted_rows(training), math.inf, ""
        if len(order) <= _AUTO_BATCH_ROWS:
            training, order = _samples.merge_repeats(training, order)
        backprop = Backprop(weights, training, order, len(order), self._thread_count())
        with (
            progress(self.verbose, "MLPClassifier", self.max_iter, "iteration") as report,
            np.errstate(over="ignore", invalid="ignore"),
        ):
            for n_iter, point in enumerate(lbfgs.iterates(backprop, weights.flat.astype(float))):
                steepest = np.abs(point.gradient).max()
                if not math.isfinite(point.value + steepest * steepest):
                    raise self._overflow(weights)
                report(n_iter, loss=point.value)
                # No gain at all is a failed search, after which the next starts afresh.
                has_settled = 0 < previous - point.value <= _LEAST_DECREASE * max(point.value, 1)
                if steepest <= self.tol or has_settled:
                    break
                if n_iter == self.max_iter or point.n_evaluations >= self.max_fun:
                    limit = "max_iter" if n_iter == self.max_iter else "max_fun"
                    shortfall = f"it reached {limit}={getattr(self, limit)}"
                    break
                previous = point.value
            else:
                shortfall = "" if n_iter else "no step lowers the loss"
        weights.flat[...] = point.theta
        self.loss_, self.n_iter_, self._optimiser = point.value, n_iter, None
        if shortfall:
            _warn_unconverged(f"lbfgs stopped because {shortfall}")

    def _resume(self, weights: Weights, partial: bool) -> tuple[Momentum, list[Array]]:
        """The optimiser's state, and the packed moments of which it holds views."""
        stored, n_moments = self.__dict__.get("_optimiser"), _MOMENT_COUNTS[self.solver]
        if not partial or stored is None or len(stored["moments"]) != n_moments:
            stored = Momentum(moments=[[]] * n_moments, n_steps=0, n_rate_cuts=0)
        moments, momentum = list(map(weights.shape.pack, stored["moments"])), stored.copy()
        momentum["moments"] = list(map(weights.shape.matrices, moments))
        return momentum, moments

    def _step_rule(self, momentum: Momentum, dtype: np.dtype) -> Optimiser:
        rate = float(self.learning_rate_init)
        if self.solver == "adam":
            # Below this, a gradient's square underflows and would no longer bound the step.
            epsilon = max(float(self.epsilon), math.sqrt(np.finfo(dtype).tiny))
            betas = float(self.beta_1), float(self.beta_2)
            return Optimiser(ADAM, rate, betas[0], False, betas[1], epsilon, momentum["n_steps"])
        if self.learning_rate == "invscaling":
            rate *= (self.t_ + 1.0) ** -float(self.power_t)
        elif self.learning_rate == "adaptive":
            rate *= _RATE_CUT ** -float(momentum["n_rate_cuts"])
        return Optimiser(SGD, rate, float(self.momentum), bool(self.nesterovs_momentum))

    def _fit_stochastic(
        self, weights: Weights, training: TrainingSet, random: np.random.RandomState, partial: bool
    ) -> None:
        order, held, n_threads = _samples.counted_rows(training), None, self._thread_count()
        if self.early_stopping:
            order, held = hold_out(training.codes, order, self.validation_fraction, random)
        n_rows, is_auto = len(order), self.batch_size == "auto"
        size = _AUTO_BATCH_ROWS if is_auto else int(self.batch_size)
        if size > n_rows and not is_auto:
            warn(f"batch_size={size} is larger than the {n_rows} training rows, and is clipped.")
        batches = _samples.penalised_as_copies(training, order, size)
        if not partial and n_rows <= min(size, _AUTO_BATCH_ROWS):
            batches, order = _samples.merge_repeats(batches, order)
        momentum, moments = self._resume(weights, partial)
        backprop = Backprop(weights, batches, order, min(size, len(order)), n_threads, moments)
        losses, scores, held_losses = (list(self.__dict__.get(name) or ()) for name in _CURVES)
        best_weights = None if held is None else weights.flat.copy()
        # Higher is better for both criteria.
        best = -min(losses, default=math.inf) if held is None else max(scores, default=-math.inf)
        is_adaptive = self.solver == "sgd" and self.learning_rate == "adaptive"
        max_epochs, has_stopped = 1 if partial else self.max_iter, partial

        with progress(self.verbose, "MLPClassifier", max_epochs, "epoch") as report:
            for epoch in range(1, max_epochs + 1):
                if self.shuffle and backprop.n_batches > 1:
                    random.shuffle(order)
                optimiser = self._step_rule(momentum, weights.shape.dtype)
                losses.append(backprop.run(optimiser))
                momentum["n_steps"] += backprop.n_batches
                self.t_ += n_rows
                merit, figures = -losses[-1], {"loss": losses[-1]}
                if held is not None:
                    merit, held_loss = _samples.validate(weights, training, held, n_threads)
                    scores.append(merit)
                    held_losses.append(held_loss)
                    figures["validation_score"] = merit
                if not math.isfinite(losses[-1] + merit):
                    raise self._overflow(weights)
                report(epoch, **figures)

                self._n_stale_epochs = self._n_stale_epochs + 1 if merit < best + self.tol else 0
                if merit > best and best_weights is not None:
                    best_weights[...] = weights.flat
                best = max(best, merit)
                if self._n_stale_epochs > self.n_iter_no_change:
                    if not is_adaptive or optimiser.rate <= _LEAST_ADAPTIVE_RATE:
                        has_stopped = True
                        break
                    momentum["n_rate_cuts"] += 1
                    self._n_stale_epochs = 0

        # A squared gradient can overflow alone, and Adam would then silently stand still.
        if not all(np.isfinite(array).all() for array in (weights.flat, *moments)):
            raise self._overflow(weights)
        if best_weights is not None:
            weights.flat[...] = best_weights
        self.loss_curve_, self.loss_, self.n_iter_ = losses, losses[-1], epoch
        self.best_loss_, self._optimiser = min(losses) if held is None else None, momentum
        self.validation_scores_ = None if held is None else scores
        self.validation_loss_curve_ = None if held is None else held_losses
        self.best_validation_score_ = None if held is None else max(scores)
        if not has_stopped:
            _warn_unconverged(f"it reached max_iter={self.max_iter}")
